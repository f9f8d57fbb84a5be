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
fn the_kettle_reference_is_current() {
    let heading = "# Kettle's steps and entries\n\n\
        The output of `samovar steps --kettle`. Any other type is refused, and so is an option that is\n\
        not known. [The guide](kettle.md) has the differences that all types share.\n\n";
    let page = heading.to_owned() + &Folder::new().samovar("steps --kettle").with_code(0).stdout;
    crate::files::assert_is_current("docs/kettle-steps.md", &page);
}
