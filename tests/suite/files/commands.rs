//! Each command of the binary.

use std::fs::File;

use super::binary::Ended;
use super::{Folder, assert_says};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn orders() -> Folder {
    let yaml = "\
params: { least: 2 }
steps:
  - name: orders
    read_csv: { path: in.csv, fields: { quantity: integer } }
  - name: large
    filter: quantity >= ${least}
  - write_csv: out.csv
  - name: rejects
    from: orders.errors
    log: rejected
";
    Folder::job(yaml).with("in.csv", "day,quantity\n2026-01-01,1\n2026-01-02,5\n2026-01-03,two\n")
}

#[test]
fn run_writes_the_output_and_a_summary() {
    let folder = orders();
    let ended = folder.samovar("run job.yaml").with_code(0);
    assert_eq!(folder.read("out.csv"), "day,quantity\n2026-01-02,5\n");
    assert_eq!(ended.stdout, "");
    assert_says(ended.stderr, &["rejected", "two", "large", "job: finished"]);
}

#[test]
fn run_takes_parameters_and_variables() {
    let folder = Folder::job("params: { a: ~ }\nsteps: [rows: [v: '${a} ${b}'], write_csv: '-']");
    let ended = folder.samovar("run job.yaml -q --param a=x=y --var b=z").with_code(0);
    assert_eq!((&*ended.stdout, &*ended.stderr), ("v\nx=y z\n", ""));
}

#[test]
fn run_works_as_a_filter() {
    let folder = Folder::job("steps: [read_csv: '-', sort: n desc, write_csv: '-']");
    let folder = folder.with("in.csv", "n\n2\n10\n");
    let input = File::open(folder.path("in.csv")).unwrap();
    let ended = Ended::of(folder.command("run job.yaml").stdin(input)).with_code(0);
    assert_eq!(ended.stdout, "n\n10\n2\n");
}

#[cfg(target_os = "linux")]
#[test]
fn a_file_behind_dev_stdout_is_added_to() {
    let folder = Folder::job("steps: [generate: 1, write_csv: /dev/stdout]").with("all", "old\n");
    let all = File::options().append(true).open(folder.path("all")).unwrap();
    Ended::of(folder.command("run job.yaml").stdout(all)).with_code(0);
    assert_eq!(folder.read("all"), "old\nn\n1\n");
}

#[test]
fn the_revenue_example_runs() {
    let mut command = Folder::new().command("run examples/revenue.yaml");
    let ended = Ended::of(command.current_dir(ROOT)).with_code(0);
    assert!(ended.stdout.starts_with("segment,country,orders,revenue\n"));
}

#[test]
fn check_writes_nothing() {
    let folder = orders();
    assert_eq!(folder.samovar("check job.yaml").with_code(0).stderr, "job.yaml: ok\n");
    assert_eq!(folder.names(), ["in.csv", "job.yaml"]);
}

#[test]
fn check_shows_every_mistake_in_a_folder_on_its_line() {
    let folder = orders()
        .with("more/a.yml", "steps:\n  - generate: 1\n  - filter: m > 0\n  - limit: ten\n")
        .with("more/b.yaml", "steps:\n  - genrate: 1\n");
    let stderr = folder.samovar("check .").with_code(7).stderr;
    assert_says(&stderr, &["job.yaml: ok", "a.yml:3:13", "a.yml:4:12", "b.yaml:2:5", "3 problems"]);
    assert_says(&stderr, &["- limit: ten", "^^^", "did you mean `generate`?"]);
}

#[test]
fn an_offline_check_opens_no_data() {
    let folder = Folder::job("steps: [read_csv: lost.csv, filter: n > 0]");
    assert_says(folder.samovar("check job.yaml").with_code(7).stderr, &["lost.csv"]);
    assert_says(folder.samovar("check --offline job.yaml").with_code(0).stderr, &["only in part"]);
}

#[test]
fn preview_shows_a_step_or_a_port_and_writes_nothing() {
    let folder = orders();
    let preview =
        |options| folder.samovar(&format!("preview job.yaml {options}")).with_code(0).stdout;
    assert_says(preview("--step write_csv"), &["quantity", "integer", "2026-01-02"]);
    assert_eq!(preview("--step orders --limit 1 --format csv"), "day,quantity\n2026-01-01,1\n");
    assert_eq!(
        preview("--step large --all --format jsonl"),
        "{\"day\":\"2026-01-02\",\"quantity\":5}\n"
    );
    assert_says(preview("--step orders.errors --format csv"), &["two", "in.csv:4"]);
    assert_eq!(folder.names(), ["in.csv", "job.yaml"]);
    assert_says(folder.samovar("preview job.yaml --step lagre").with_code(7).stderr, &["`large`?"]);
}

#[test]
fn preview_ends_an_endless_source() {
    let ended = Folder::job("steps: [generate]").samovar("preview job.yaml --limit 2 --format csv");
    assert_eq!(ended.with_code(0).stdout, "n\n1\n2\n");
}

#[test]
fn graph_draws_steps_and_ports() {
    let graph =
        |format| orders().samovar(&format!("graph job.yaml --format {format}")).with_code(0).stdout;
    assert_says(graph("text"), &["orders (read_csv)", "errors ─▶ rejects (log)"]);
    assert_says(graph("dot"), &["digraph", "s0 -> s3 [label=\"errors\"]"]);
    assert_says(graph("mermaid"), &["flowchart", "s0 -->|\"errors\"| s3"]);
}

#[test]
fn steps_lists_and_describes_the_types() {
    let folder = Folder::new();
    assert_says(
        folder.samovar("steps").with_code(0).stdout,
        &["read_csv", "Reads delimited text."],
    );
    assert_says(folder.samovar("steps limit").with_code(0).stdout, &["- limit: 10", "`skip`"]);
    assert_says(folder.samovar("steps limt").with_code(7).stderr, &["did you mean `limit`?"]);
}

#[test]
fn schema_prints_the_json_schema() {
    let stdout = Folder::new().samovar("schema").with_code(0).stdout;
    let schema: serde_json::Value = serde_json::from_str(&stdout).unwrap();
    assert_eq!(schema, samovar::Registry::default().json_schema());
    assert_eq!(schema["required"][0], "steps");
}

#[test]
fn the_step_reference_is_current() {
    let heading = "# Steps\n\n\
        The output of `samovar steps --all`. The options that every step takes are in\n\
        [Files](files.md#steps).\n\n";
    let page = heading.to_owned() + &Folder::new().samovar("steps --all").with_code(0).stdout;
    super::assert_is_current("docs/steps.md", &page);
}

#[test]
fn standard_input_has_one_reader() {
    let folder =
        Folder::job("steps: [read_json: { path: '-', fields: { n: integer } }, read_csv: '-']");
    let ended = folder.samovar("run job.yaml").with_code(7);
    assert_says(ended.stderr, &["`read_json` reads standard input too"]);
}

#[test]
fn a_preview_of_data_takes_xml_and_no_parameters() {
    let folder = Folder::new().with("in.xml", "<all><one n='1'/><one n='2'/></all>");
    assert_eq!(folder.samovar("preview in.xml --format csv").with_code(0).stdout, "n\n1\n2\n");
    let refused = folder.samovar("preview in.xml --param day=1").with_code(7);
    assert_says(refused.stderr, &["in.xml is data", "`--param`"]);
}
