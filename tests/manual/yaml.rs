//! Runs each YAML block, and sees that rows reach each of its steps.

use serde_json::Value;

use crate::folder::{Folder, ensure};
use crate::pages::{self, Block, Tried};

/// What comes before and after a fragment.
const SOURCE: &str = "- read_csv: row.csv\n";
const SINK: &str = "- { name: sink, write_json: sink.jsonl }\n";

/// For a fragment that has the first text, what stands between those, with the fragment at `…`.
const FRAMES: &[(&str, &str)] = &[
    ("parse_json:", "- read_json: bodies.jsonl\n…"),
    ("query_json:", "- read_json: bodies.jsonl\n…"),
    ("parse_xml:", "- read_csv: bodies.csv\n…"),
    ("query_xml:", "- read_csv: bodies.csv\n…"),
    ("- xml_events: { path_field: file, parts: { at", "- rows: [file: orders.xml]\n…"),
    ("- read_cells: {", "- rows: [file: prices.xlsx]\n…"),
    (
        "try_parse_date(due",
        "- select: { convert: { due: { type: string, format: d MMM yyyy } } }\n…",
    ),
    ("- write_fixed_width: {", "- select: [id, name]\n…"),
    ("- write_table: {", "- select: [id, name]\n…"),
    ("- fuzzy_match:", "- select: [city]\n…"),
    ("- unpivot:", "- select: { drop: [quarter] }\n…"),
    ("- window:", "- watermark: at\n…"),
    ("_join:", "- watermark: at\n…"),
    (
        "- iterate:",
        "…- compute: { qty: qty - 1 }\n- filter: qty > 0\n- repeat: iterate\n- { from: filter.false, limit: 1 }\n",
    ),
    (
        "- repeat:",
        "- { name: loop, iterate: {} }\n- compute: { qty: qty - 1 }\n- filter: qty > 0\n…- { from: filter.false, limit: 1 }\n",
    ),
];

/// The other steps that fragments read from, and the files that those read.
const TABLES: &[(&str, &str)] = &[
    ("customers", "matches.csv"),
    ("load_customers", "matches.csv"),
    ("cities", "cities.csv"),
    ("products", "matches.csv"),
    ("yesterday", "row.csv"),
    ("this_year", "row.csv"),
    ("last_year", "row.csv"),
    ("returns", "row.csv"),
    ("orders", "row.csv"),
    ("views", "row.csv"),
    ("payments", "matches.csv"),
    ("clicks", "matches.csv"),
];

const VARIABLES: &str = "--var most=9 --var default_domain=example.org";

#[test]
fn each_block_of_yaml_runs() {
    let inputs = Folder::with_inputs();
    pages::try_each(&pages::blocks_of("yaml"), |block| attempt(block, &inputs.copy()));
}

pub fn needs_a_server(yaml: &str) -> bool {
    let mut lines = yaml.lines().filter(|line| !line.starts_with('#'));
    lines.any(|line| line.replace("file://", "").contains("://") || line.contains("_kafka:"))
}

fn attempt(block: &Block, folder: &Folder) -> Result<Tried, String> {
    if block.text.starts_with("file:") {
        folder.write("examples/block.test.yaml", &block.text);
        return folder.samovar("test examples/block.test.yaml").map(|_| Tried::Run);
    }
    let yaml = whole(&block.text);
    folder.write("block.yaml", &yaml);
    let output = if yaml.contains("output: ~") { "--param output=out.csv" } else { "" };
    let samovar = |command: &str| folder.samovar(&format!("{command} {VARIABLES} {output}"));
    if needs_a_server(&yaml) {
        return samovar("check --offline block.yaml").map(|_| Tried::Checked);
    }
    if yaml.contains("follow: true") {
        let rows = samovar("preview block.yaml --limit 1 --format jsonl")?;
        return ensure(!rows.is_empty(), "no row came out").map(|()| Tried::Run);
    }
    let needs_a_job = yaml.contains("get_rows:") || yaml.contains("get_files:");
    let file = if needs_a_job { "with_results.yaml" } else { "block.yaml" };
    samovar(&format!("run {file} --report ran.json"))?;
    rows_have_moved(&serde_json::from_str(&folder.read("ran.json")).unwrap()).map(|()| Tried::Run)
}

/// The text of a whole file.
fn whole(block: &str) -> String {
    if block.starts_with("connection:") {
        let options = block.replace('\n', "\n    ");
        return format!(
            "steps:\n{SOURCE}- write_kafka:\n    brokers: b\n    topic: t\n    {options}"
        );
    }
    if !block.starts_with("- ") {
        return block.to_owned();
    }
    let frame = FRAMES.iter().find(|(sign, _)| block.contains(sign)).map_or("…", |it| it.1);
    let words = Vec::from_iter(block.split(|it: char| " ,[]{}\n".contains(it)));
    let tables = TABLES
        .iter()
        .filter(|(name, _)| words.contains(name))
        .map(|(name, path)| format!("- read_csv: {path}\n- {{ name: {name}, watermark: at }}\n"));
    format!("steps:\n{}{SOURCE}{}{SINK}", String::from_iter(tables), frame.replace('…', block))
}

fn rows_have_moved(report: &Value) -> Result<(), String> {
    let has = |counters: &[&str], part: &Value| counters.iter().any(|it| part[it] != 0);
    if let Some(entries) = report["entries"].as_array() {
        return ensure(entries.iter().any(|it| has(&["output"], it)), "no entry wrote a row");
    }
    let steps = report["steps"].as_array().unwrap().iter();
    let idle = steps.filter(|it| !has(&["input", "read", "written"], it));
    let idle = Vec::from_iter(idle.map(|it| it["name"].to_string()));
    ensure(idle.is_empty(), format!("no row reached {}", idle.join(", ")))
}
