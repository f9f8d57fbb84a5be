//! What the manual says that its commands and examples give.

use crate::folder::Folder;
use crate::shell::Shell;

fn query(folder: &Folder, database: &str, query: &str) -> String {
    let step = format!("read_table: {{ url: 'sqlite:{database}', query: '{query}' }}");
    folder.write("query.yaml", &format!("steps: [{step}]"));
    folder.samovar("preview query.yaml --format csv").unwrap()
}

#[test]
fn a_shell_completes_commands_and_options() {
    let folder = Folder::new();
    let mut shell = Shell::new(&folder);
    shell.run(r#"eval "$(samovar completions bash)""#).unwrap();
    for (before, start, whole) in [("", "prev", "preview"), ("run", "--memory", "--memory-limit")] {
        let line = format!(
            "COMP_WORDS=(samovar {before} {start}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))"
        );
        let offered =
            shell.run(&format!("{line}; _samovar samovar {start} ''; echo ${{COMPREPLY[*]}}"));
        assert_eq!(offered.unwrap().trim(), whole);
    }
    for name in ["zsh", "fish", "elvish", "powershell"] {
        assert!(folder.samovar(&format!("completions {name}")).unwrap().contains("memory-limit"));
    }
    assert!(folder.samovar("completions csh").unwrap_err().contains("bash"));
}

#[test]
fn a_file_of_data_is_previewed_by_its_name() {
    let folder = Folder::with_examples();
    folder.write("a ${b}.CSV", "n;price\n1;2,50\n");
    let mut shell = Shell::new(&folder);
    let shown = shell.run("samovar preview 'a ${b}.CSV' --format jsonl").unwrap();
    assert_eq!(shown.trim(), r#"{"n":1,"price":2.5}"#);

    let shown = shell.run("samovar preview examples/data/members.xlsx").unwrap();
    assert!(shown.contains("Bob Jones") && shown.contains("`--step file.errors`"), "{shown}");
    let shown = shell.run("samovar preview examples/data/members.xlsx --step file.errors").unwrap();
    assert!(shown.contains("#N/A") && !shown.contains("Bob Jones"), "{shown}");
}

#[test]
fn the_spreadsheet_is_cleaned() {
    let folder = Folder::with_examples();
    let rejects = folder.samovar("run examples/members.yaml").unwrap();
    assert!(rejects.contains("cell E10") && rejects.contains("cell B12"), "{rejects}");
    assert_eq!(
        query(&folder, "members.db", "SELECT * FROM members ORDER BY id"),
        "id,name,email,joined,fee,paid\n\
         1,Ann Smith,ann@example.org,2024-01-31,120.50,true\n\
         2,Bob Jones,bob@example.org,2025-02-14,99.00,false\n\
         3,Cleo Park,,2025-03-01,80.00,true\n\
         5,Eve,eve@example.org,2025-02-12,,true\n"
    );
}

#[test]
fn a_child_is_converted_without_the_values_that_its_job_gives() {
    let folder = Folder::with_examples();
    let survey = folder.samovar("check --offline examples/warehouse").unwrap();
    assert!(survey.contains("the parameter `file` names no file"), "{survey}");
    let failed = folder.samovar("run examples/warehouse/orders.ktr --var database=a.db");
    assert!(failed.unwrap_err().contains("--param file="));

    let convert = |name: &str| folder.samovar(&format!("convert examples/warehouse/{name}"));
    for name in ["customers", "order_files", "orders"] {
        let yaml = convert(&format!("{name}.ktr")).unwrap();
        folder.write(&format!("examples/warehouse/{name}.yaml"), &yaml);
    }
    let job = convert("load.kjb").unwrap();
    assert!(!job.contains(".ktr"), "{job}");
    folder.write("load.yaml", &job);
    folder.samovar("run load.yaml").unwrap();
    folder.samovar("run examples/warehouse/load.kjb --param database=kettle.db").unwrap();
    let orders = |database| query(&folder, database, "SELECT * FROM orders ORDER BY id");
    assert_eq!(orders("warehouse.db"), orders("kettle.db"));
    assert_eq!(orders("warehouse.db").lines().count(), 6);

    let alone = folder.samovar("run examples/warehouse/orders.yaml --var database=a.db");
    assert!(alone.unwrap_err().contains("the parameter `file` needs a value"));
}

#[test]
fn a_value_that_shapes_a_step_must_be_given_to_convert() {
    let folder = Folder::with_examples();
    let child = folder.read("examples/warehouse/customers.ktr");
    folder.write("shaped.ktr", &child.replace("<commit>1000", "<commit>${rows}"));
    assert!(folder.samovar("convert shaped.ktr").unwrap_err().contains("--var rows="));
    let yaml = folder.samovar("convert shaped.ktr --var rows=7").unwrap();
    assert!(yaml.contains("commit_every: 7") && yaml.contains("${data}/customers.csv"), "{yaml}");
}
