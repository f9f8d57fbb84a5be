//! `pan`, `check` of a folder, `convert` and `graph`.

use super::{step, transformation};
use crate::files::binary::Ended;
use crate::files::{Folder, assert_says};

const PARAMETERS: &str = "<info><parameters>
  <parameter><name>who</name><default_value>world</default_value><description>Whom to greet</description></parameter>
  <parameter><name>db_password</name><default_value>hunter2</default_value></parameter>
</parameters></info>";

/// Logs a greeting and its first argument, and then has a step of the type `last`.
fn greeting(last: &str) -> String {
    let steps = [
        step(
            "who",
            "GetVariable",
            "<fields><field><name>who</name><variable>${who}</variable></field></fields>",
        ),
        step(
            "argument",
            "SystemInfo",
            "<fields><field><name>a</name><type>command line argument 1</type></field></fields>",
        ),
        step("log", "WriteToLog", ""),
        step("last", last, ""),
    ];
    transformation(PARAMETERS, &steps)
}

fn project() -> Folder {
    Folder::new()
        .with("jobs/hello.ktr", greeting("Dummy"))
        .with("jobs/failing.ktr", greeting("Abort"))
        .with("jobs/java.ktr", greeting("UserDefinedJavaClass"))
}

fn pan(folder: &Folder, flags: &str) -> Ended {
    Ended::of(folder.command(&format!("pan {flags}")).env("KETTLE_HOME", folder.path("")))
}

#[test]
fn pan_takes_each_spelling_of_its_flags() {
    for flags in [
        "-file=jobs/hello.ktr -param:who=Ada first",
        "/file:jobs\\hello.ktr /param:who=Ada /norep first",
        "first -file jobs/hello.ktr -param who=Ada -level Basic -maxloglines=10 --memory-limit=1G",
    ] {
        assert_says(pan(&project(), flags).with_code(0).stderr, &["Ada\nfirst"]);
    }
}

#[test]
fn pan_ends_with_kettles_codes() {
    let query = step("read", "TableInput", "<connection>db</connection><sql>SELECT 1</sql>");
    let folder = project().with("query.ktr", transformation("", &[query]));
    for (flags, code) in [
        ("-file=jobs/failing.ktr", 1),
        ("-file=query.ktr --connection=db=sqlite:no/such/folder.db", 3),
        ("-version", 6),
        ("-file=nothing.ktr", 7),
        ("-file=jobs/java.ktr", 7),
        ("-file=jobs/hello.ktr -param:whom=Ada", 7),
        ("", 9),
        ("-file", 9),
        ("-file=jobs/hello.ktr -exprep", 9),
        ("-file=jobs/hello.ktr -level=Loud", 9),
    ] {
        assert_eq!(pan(&folder, flags).code, code, "{flags}");
    }
    let folder = folder.with(".kettle/kettle.properties", "KETTLE_TRANS_PAN_JVM_EXIT_CODE=42");
    pan(&folder, "-file=jobs/failing.ktr").with_code(42);
}

#[test]
fn pan_lists_parameters_and_logs_to_a_file() {
    let folder = project();
    let listed = pan(&folder, "-file=jobs/hello.ktr -listparam -param:who=Ada").with_code(7);
    assert_says(listed.stdout, &["Parameter: who=Ada, default=world : Whom to greet\n"]);
    pan(&folder, "-file=jobs/hello.ktr -logfile=pan.log").with_code(0);
    assert_says(folder.read("pan.log"), &[": world\n"]);
    assert_eq!(pan(&folder, "-file=jobs/hello.ktr -level=Nothing").with_code(0).stderr, "");
}

#[test]
fn pan_finds_a_transformation_in_a_file_repository() {
    let repositories = "<repositories>
      <repository><name>files</name><base_directory>.</base_directory></repository>
      <repository><name>server</name><connection>repo</connection></repository>
    </repositories>";
    let folder = project().with(".kettle/repositories.xml", repositories);
    pan(&folder, "-rep=files -user=admin -pass=admin -dir=/jobs -trans=hello").with_code(0);
    assert_says(
        pan(&folder, "-rep=server -trans=hello").with_code(7).stderr,
        &["export it as files"],
    );
}

#[test]
fn a_survey_ranks_blockers_and_lists_needs() {
    let read = |path| {
        let options = format!(
            "<filename>{path}</filename><fields><field><name>a</name><type>String</type></field></fields>"
        );
        transformation("", &[step("read", "CsvInput", &options)])
    };
    let both = [step("a", "SapInput", ""), step("b", "UserDefinedJavaClass", "")];
    let folder = project()
        .with("jobs/both.hpl", transformation("", &both))
        .with(
            "jobs/child.ktr",
            transformation("", &[step("sub", "Mapping", "<filename>gone.ktr</filename>")]),
        )
        .with("jobs/data.ktr", read("orders.csv"))
        .with("jobs/variable.ktr", read("${inbox}/orders.csv"))
        .with("jobs/windows.ktr", read(r"C:\etl\orders.csv"));
    let survey = folder.samovar("check --offline jobs").with_code(7).stdout;
    assert_says(
        survey.split_whitespace().collect::<Vec<_>>().join(" "),
        &[
            "jobs/hello.ktr: ok jobs/java.ktr: blocked blocker: line 9: step `last`: the step type",
            "step `sub`: there is no file gone.ktr",
            "jobs/data.ktr: ok needs: line 3: step `read`: there is no file orders.csv",
            "the variable `inbox` has no value",
            "`C:/etl/orders.csv` is a path on Windows",
            "6 of 8 files can run. files only this blocker \
         2 1 the step type `UserDefinedJavaClass` is not supported \
         1 0 the step type `SapInput` is not supported",
        ],
    );
    folder.samovar("check --offline jobs/variable.ktr").with_code(0);
    assert_says(folder.samovar("run jobs/variable.ktr").with_code(7).stderr, &["--var inbox="]);

    let folder = folder.with("here/orders.csv", "1\n");
    let mapped = folder.samovar(r"preview jobs/windows.ktr --format csv --map-path c:\ETL=here");
    assert_eq!(mapped.with_code(0).stdout, "a\n1\n");
}

#[test]
fn a_converted_file_keeps_its_parameters() {
    let folder = project();
    let yaml = folder.samovar("convert jobs/hello.ktr").with_code(0).stdout;
    assert!(!yaml.contains("hunter2"), "{yaml}");
    let ran = folder.with("hello.yaml", yaml).samovar("run hello.yaml --param who=Ada");
    assert_says(ran.with_code(0).stderr, &[": Ada\n"]);
}

/// A job whose start leads to one entry. `head` is what comes before the entries.
fn job(head: &str, kind: &str, options: &str) -> String {
    format!(
        "<job>{head}<entries>
          <entry><name>start</name><type>SPECIAL</type></entry>
          <entry><name>work</name><type>{kind}</type>{options}</entry>
        </entries><hops>
          <hop><from>start</from><to>work</to><unconditional>Y</unconditional></hop>
        </hops></job>"
    )
}

#[test]
fn a_converted_job_runs_the_children_that_were_converted_before_it() {
    let child = "<filename>${Internal.Entry.Current.Directory}/hello.ktr</filename>";
    let folder = project().with("jobs/main.kjb", job("", "TRANS", child));
    let convert = |folder: &Folder, name: &str| {
        folder.samovar(&format!("convert jobs/{name}")).with_code(0).stdout
    };
    let folder = folder.with("jobs/hello.yaml", "steps: [generate: 1]");
    assert_says(convert(&folder, "main.kjb"), &["/hello.ktr", "no conversion of it"]);

    let yaml = convert(&folder, "hello.ktr");
    let folder = folder.with("jobs/hello.yaml", yaml);
    let yaml = convert(&folder, "main.kjb");
    std::fs::remove_file(folder.path("jobs/hello.ktr")).unwrap();
    let ran = folder.with("main.yaml", yaml).samovar("run main.yaml");
    assert_says(ran.with_code(0).stderr, &[": world\n"]);
}

#[test]
fn a_child_whose_conversion_has_a_fixed_parameter_is_run_as_it_is() {
    let field = "<fields><field><name>a</name><type>String</type></field></fields>";
    let steps = [
        step("make", "RowGenerator", &format!("<limit>1</limit>{field}")),
        step("last", "DetectLastRow", "<resultfieldname>${who}</resultfieldname>"),
    ];
    let folder = Folder::new()
        .with("child.ktr", transformation(PARAMETERS, &steps))
        .with("main.kjb", job("", "TRANS", "<filename>child.ktr</filename>"));
    let yaml = folder.samovar("convert child.ktr").with_code(0).stdout;
    let yaml = folder.with("child.yaml", yaml).samovar("convert main.kjb").with_code(0).stdout;
    assert_says(yaml, &["file: child.ktr", "has a fixed parameter"]);
}

#[test]
fn a_converted_job_holds_no_password() {
    let head = "<parameters>
      <parameter><name>api_token</name><default_value>oolong1</default_value></parameter>
      <parameter><name>key</name><default_value>oolong@2</default_value></parameter>
      <parameter><name>source</name><default_value>mysql://ada:oolong3@db</default_value></parameter>
    </parameters><connection>
      <name>db</name><type>POSTGRESQL</type><username>ada</username><password>${key}</password>
    </connection>";
    let options = "<connection>db</connection><tablename>t</tablename>";
    let folder = Folder::new().with("a.kjb", job(head, "TABLE_EXISTS", options));
    let yaml = folder.samovar("convert a.kjb --var ftp.pass=oolong4").with_code(0).stdout;
    assert!(!yaml.contains("oolong"), "{yaml}");
    assert_says(yaml, &["${env.API_TOKEN}", "${env.KEY}", "${env.SOURCE}", "variable FTP_PASS to"]);
}

#[test]
fn a_password_that_a_converted_job_sets_comes_from_the_environment() {
    let field = "<fields><field>
      <variable_name>db.pass</variable_name><variable_value>oolong</variable_value>
    </field></fields>";
    let folder = Folder::new().with("a.kjb", job("", "SET_VARIABLES", field));
    let yaml = folder.samovar("convert a.kjb").with_code(0).stdout;
    assert!(yaml.contains("${env.DB_PASS}") && !yaml.contains("oolong"), "{yaml}");
    let folder = folder.with("a.yaml", yaml);
    Ended::of(folder.command("run a.yaml").env("DB_PASS", "sencha")).with_code(0);
}

#[test]
fn a_graph_shows_kettles_own_steps() {
    let drawn = project().samovar("graph jobs/java.ktr").with_code(0).stdout;
    assert_says(
        drawn,
        &["who (GetVariable)\n▼\nargument (SystemInfo)", "last (UserDefinedJavaClass)"],
    );
}

#[test]
fn hop_takes_variables_from_its_project_and_environment() {
    let fields = "<fields><field><name>v</name><variable>${a} ${b}</variable></field></fields>";
    let pipeline = transformation("", &[step("v", "GetVariable", fields)])
        .replace("transformation>", "pipeline>");
    let list = |a, b| {
        format!(
            r#"{{"variables": [{{"name": "a", "value": "{a}"}}, {{"name": "{b}", "value": "project"}}]}}"#
        )
    };
    let folder = Folder::new()
        .with("project-config.json", format!(r#"{{"config": {}}}"#, list("project", "b")))
        .with("test.json", list("environment", "c"))
        .with("pipelines/v.hpl", pipeline.replace("step>", "transform>"));
    let shown = folder.samovar("preview pipelines/v.hpl --format csv --environment test.json");
    assert_eq!(shown.with_code(0).stdout, "v\nenvironment project\n");
}

#[test]
fn hops_counts_can_come_from_parameters_but_a_converted_file_takes_digits() {
    let head = "<info><parameters>
      <parameter><name>rows</name><default_value>5</default_value></parameter>
      <parameter><name>kept</name><default_value>2</default_value></parameter>
    </parameters></info>";
    let count = "<fields><field><aggregate>n</aggregate><type>COUNT_ANY</type></field></fields>";
    let steps = [
        step("make", "RowGenerator", "<limit>${rows}</limit>"),
        step("pick", "ReservoirSampling", "<sample_size>${kept}</sample_size>"),
        step("count", "GroupBy", count),
    ];
    let pipeline = transformation(head, &steps).replace("transformation>", "pipeline>");
    let folder = Folder::new().with("a.hpl", pipeline);
    let shown = folder.samovar("preview a.hpl --format csv --param rows=10k --param kept=1.5k");
    assert_eq!(shown.with_code(0).stdout, "n\n1500\n");

    let yaml = folder.samovar("convert a.hpl").with_code(0).stdout;
    let refused = folder.with("a.yaml", yaml).samovar("run a.yaml --param rows=10k");
    assert_says(refused.with_code(7).stderr, &["expected a whole number", "10k"]);
}

#[test]
fn the_kettle_reference_is_current() {
    let heading = "# Kettle's steps and entries\n\n\
        The output of `samovar steps --kettle`. Any other type is refused, and so is an option that is\n\
        not known. [The guide](kettle.md) has the differences that all types share.\n\n";
    let page = heading.to_owned() + &Folder::new().samovar("steps --kettle").with_code(0).stdout;
    crate::files::assert_is_current("docs/kettle-steps.md", &page);
}

#[test]
fn a_check_warns_of_an_integer_that_is_divided_by_a_number() {
    let grid = "<fields>
        <field><name>i</name><type>Integer</type></field><field><name>x</name><type>Number</type></field>
      </fields><data><line><item>1</item><item>2.0</item></line></data>";
    for ([a, b], quotient, warnings) in [(["i", "x"], "0", 1), (["x", "i"], "2", 0)] {
        let divide = format!(
            "<calculation><field_name>q</field_name><calc_type>DIVIDE</calc_type><field_a>{a}</field_a>\
             <field_b>{b}</field_b><value_type>Number</value_type></calculation>"
        );
        let steps = [step("grid", "DataGrid", grid), step("divide", "Calculator", &divide)];
        let folder = Folder::new().with("a.ktr", transformation("", &steps));
        let said = folder.samovar("check a.ktr").with_code(0).stderr;
        assert_eq!(said.matches("DIVIDE works in whole numbers").count(), warnings, "{said}");
        let shown =
            folder.samovar("preview a.ktr --step divide --format jsonl").with_code(0).stdout;
        assert_says(shown, &[&format!("\"q\":{quotient}.0")]);
    }
}
