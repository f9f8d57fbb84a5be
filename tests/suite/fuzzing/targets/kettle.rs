//! Kettle's files, and the two languages of expressions in them.

use futures::TryStreamExt;
use regex::Regex;
use samovar::kettle::Project;

use super::{ROOT, attempt, our_text, ours, pick, temporary};

const KINDS: [&str; 6] = ["String", "Number", "Integer", "BigNumber", "Date", "Boolean"];
/// Hop's numbers for the same.
const CODES: [&str; 6] = ["2", "1", "5", "6", "3", "4"];

const ROWS: &str = "<name>in</name><type>DataGrid</type>
    <fields>
      <field><name>name</name><type>String</type></field>
      <field><name>n</name><type>Integer</type></field>
      <field><name>price</name><type>Number</type></field>
      <field><name>big</name><type>BigNumber</type></field>
      <field><name>day</name><type>Date</type><format>yyyy-MM-dd</format></field>
      <field><name>ok</name><type>Boolean</type></field>
    </fields>
    <data>
      <line><item>Adé 😀</item><item>7</item><item>0.29</item><item>12.5</item>
        <item>2024-01-31</item><item>Y</item></line>
      <line><item>-1</item><item>0</item><item>-1E300</item><item>-99999999999999999999</item>
        <item>9999-12-31</item><item>N</item></line>
      <line><item/><item/><item/><item/><item/><item/></line>
    </data>";

/// Loads a file and checks it offline, which lowers every step. It must never be run.
pub fn file(text: &[u8]) {
    let (folder, path) = temporary("file.ktr", text);
    let children = folder.path().join("children").display().to_string();
    let project = Project::new()
        .kettle_home(folder.path())
        .map_path(children, format!("{ROOT}/tests/kettle/children"));
    _ = attempt(async {
        match project.load(&path) {
            Ok(transformation) => transformation.check_offline().await.map(drop),
            Err(_) => project.load_job(&path)?.check_offline().await.map(drop),
        }
    });
}

pub fn file_seeds() -> Vec<Vec<u8>> {
    let patterns = ["ktr", "hpl", "kjb", "hwf"].map(|it| format!("tests/kettle/**/*.{it}"));
    patterns.iter().flat_map(|it| ours(it)).chain(ours("examples/warehouse/*.k*")).collect()
}

/// The first byte chooses the result's type, and whether the formula is Kettle's or Hop's.
pub fn formula(input: &[u8]) {
    let [choice, text @ ..] = input else { return };
    let text = escaped(text);
    if *choice < 128 {
        return compute_in_kettle("Formula", &text, *choice);
    }
    let code = pick(&CODES, choice - 128);
    let options = format!(
        "<type>Formula</type><formulas><formula><field_name>result</field_name>
         <value_type>{code}</value_type><formula>{text}</formula></formula></formulas>"
    );
    compute(["pipeline", "transform"], &options);
}

/// The first byte chooses the result's type.
pub fn java(input: &[u8]) {
    let [choice, text @ ..] = input else { return };
    compute_in_kettle("Janino", &escaped(text), *choice);
}

/// With no markup left, the input cannot add a step.
fn escaped(text: &[u8]) -> String {
    String::from_utf8_lossy(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

fn compute_in_kettle(step: &str, text: &str, choice: u8) {
    let kind = pick(&KINDS, choice);
    let options = format!(
        "<type>{step}</type><formula><field_name>result</field_name>
         <value_type>{kind}</value_type><formula_string>{text}</formula_string></formula>"
    );
    compute(["transformation", "step"], &options);
}

fn compute([root, step]: [&str; 2], options: &str) {
    let text = format!(
        "<{root}><order><hop><from>in</from><to>out</to></hop></order>
         <{step}>{ROWS}</{step}><{step}><name>out</name>{options}</{step}></{root}>"
    );
    let (folder, path) = temporary("file.ktr", text);
    _ = attempt(async {
        let computing = Project::new().kettle_home(folder.path()).load(path)?;
        computing.batches().await?.1.try_collect::<Vec<_>>().await
    });
}

/// The expressions in the files of our cases.
fn written(pattern: &str) -> Vec<String> {
    let (text, section) = (our_text(pattern), Regex::new(r"(?s)CDATA\[(.*?)\]\]>").unwrap());
    section.captures_iter(&text).map(|it| it[1].to_owned()).collect()
}

/// The name and the parameters' types of each row in a table of functions.
fn declared(table: &str) -> Vec<(String, Vec<String>)> {
    let table = our_text(&format!("src/kettle/steps/scripts/{table}"));
    let row = Regex::new(r"(?m)^(?:kettle:)?([^#(\s]+)\((.*?)\)").unwrap();
    let types =
        |list: &str| list.split(", ").filter(|it| !it.is_empty()).map(String::from).collect();
    row.captures_iter(&table).map(|it| (it[1].to_owned(), types(&it[2]))).collect()
}

fn seed(choice: u8, text: &str) -> Vec<u8> {
    [&[choice], text.as_bytes()].concat()
}

pub fn formula_seeds() -> Vec<Vec<u8>> {
    let value = |kind: &String| match kind.split('=').next().unwrap() {
        "text" => "[name]",
        "date" | "moment" => "[day]",
        "boolean" => "[ok]",
        "exact" => "[big]",
        "float" => "[price]",
        _ => "2",
    };
    let mut seeds = Vec::new();
    seeds.extend(written("tests/kettle/Formula*.ktr").iter().map(|it| seed(0, it)));
    seeds.extend(written("tests/kettle/Formula*.hpl").iter().map(|it| seed(128, it)));
    let dialects = [(0, "; "), (128, ", ")].into_iter().cycle();
    for ((name, types), (choice, mark)) in declared("formula/functions.txt").iter().zip(dialects) {
        let arguments = Vec::from_iter(types.iter().map(value)).join(mark);
        seeds.push(seed(choice, &format!("{name}({arguments})")));
    }
    seeds
}

pub fn java_seeds() -> Vec<Vec<u8>> {
    let value = |kind: &str| match kind.trim_end_matches('?') {
        "long" => "2",
        "double" => "price",
        "boolean" => "ok",
        "char" => "'a'",
        "Date" => "day",
        "BigDecimal" => "big",
        "Locale" => "Locale.US",
        "RoundingMode" => "RoundingMode.HALF_UP",
        "SimpleDateFormat" => "new SimpleDateFormat(\"d MMM yy\")",
        "DecimalFormat" => "new DecimalFormat(\"#,##0.0\")",
        "StringBuilder" => "new StringBuilder(name)",
        _ => "name",
    };
    let mut texts = written("tests/kettle/Ja*.ktr");
    for (name, types) in declared("java/methods.txt") {
        let call = match (name.split_once("::"), name.split_once('.')) {
            (Some((class, "new")), _) => format!("new {class}"),
            (None, Some(("long", method))) => format!("n.{method}"),
            (None, Some((class, method))) => format!("{}.{method}", value(class)),
            _ => name.trim_start_matches(':').replace("::", "."),
        };
        let arguments = Vec::from_iter(types.iter().map(|it| value(it))).join(", ");
        texts.push(format!("\"\" + {call}({arguments})"));
    }
    texts.iter().map(|it| seed(0, it)).collect()
}
