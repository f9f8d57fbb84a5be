//! A mistake in a file shows its line and what to do.

use samovar::{ErrorKind, Transformation};

use super::{Folder, assert_says, mistake};

/// The mistake in a step on line 3, after one that gives the field `amount`.
async fn in_step(step: &str) -> samovar::Error {
    mistake(&format!("steps:\n  - {{ name: sales, rows: [amount: 1] }}\n  - {step}\n")).await
}

#[tokio::test]
async fn a_misspelt_name_gets_the_near_one() {
    let steps = [
        ("filtr: amount > 0", "filter"),
        ("filter: amuont > 0", "amount"),
        ("sort: { key: amount }", "keys"),
        ("{ from: sale, limit: 1 }", "sales"),
        ("{ from: sales.error, limit: 1 }", "errors"),
        ("select: { convert: { amount: interger } }", "integer"),
    ];
    for (step, near) in steps {
        let error = in_step(step).await;
        assert_eq!(error.kind(), ErrorKind::Invalid);
        assert_says(error, &["YAML:3:", &format!("did you mean `{near}`?")]);
    }
}

#[tokio::test]
async fn a_wrong_value_says_what_is_wanted() {
    let steps = [
        ("limit: ten", "expected a whole number, but found \"ten\""),
        ("limit: -1", "from 0"),
        ("throttle: fast", "expected a number"),
        ("write_csv: { path: a.csv, header: maybe }", "expected true or false"),
        ("write_csv: { header: true }", "`path` is missing"),
        ("write_csv: { path: a.csv, delimiter: , }", "in quotes"),
        ("read_csv: { path: a.csv, skip_rows: 2 }", "there is no option `skip_rows`"),
        ("read_csv: { path: a.csv, encoding: ebcdic }", "there is no encoding `ebcdic`"),
    ];
    for (step, message) in steps {
        assert_says(in_step(step).await, &["YAML:3:", message]);
    }
}

#[tokio::test]
async fn the_traps_of_yaml_are_explained() {
    let steps = [
        ("compute: { a: coalesce(amount, 0) }", "has a comma in quotes"),
        ("read_csv: { path: a.csv, fields: { a: decimal(10, 2) } }", "has a comma in quotes"),
        ("write_csv: { path: ${out} }", "has `${…}` in quotes"),
        ("filter: \"amount\" > 0", "the other kind of quotes"),
        ("log:\n    message: hello", "indent it under"),
        ("limit: 1\n    filter: amount > 0", "start the next step with `-`"),
        ("limit: 1\n    limit: 2", "`limit` is given twice"),
        ("limit: !!int 1", "tags (`!`) are not supported"),
        ("<<: { limit: 1 }", "merge keys (`<<`) are not supported"),
    ];
    for (step, advice) in steps {
        assert_says(in_step(step).await, &[advice]);
    }
}

#[tokio::test]
async fn a_file_that_is_not_a_definition_names_the_cause() {
    let files = [
        ("# nothing\n", "is empty"),
        ("name: a\n", "`steps` is missing"),
        ("steps:\n\t- generate: 1\n", "not tabs"),
        ("```yaml\nsteps: [generate: 1]\n```\n", "Markdown"),
        ("name:\u{a0}a\nsteps: [generate: 1]\n", "no-break space"),
        ("steps: [generate: 1]\n---\nsteps: [generate: 2]\n", "a second document"),
        ("spill_folder: ${scratch}\nsteps: [generate: 1]\n", "cannot use parameters"),
    ];
    for (file, cause) in files {
        assert_says(mistake(file).await, &[cause]);
    }
}

#[tokio::test]
async fn every_mistake_is_reported_at_once() {
    let yaml = "\
nmae: sales
memory_limit: lots
steps:
  - generate: many
  - filtr: n > 0
  - sort: { key: n }
";
    let error = mistake(yaml).await;
    let lines: Vec<u64> = error.problems().map(|it| it.location().unwrap().line).collect();
    assert_eq!(lines, [1, 2, 4, 5, 6]);
}

#[tokio::test]
async fn a_file_from_windows_with_aliases_loads() {
    let yaml = "\u{feff}steps:\r\n  - generate: &count 2\r\n  - limit: *count\r\n";
    let folder = Folder::new().with("two.yaml", yaml);
    let two = Transformation::load(folder.path("two.yaml")).unwrap();
    assert_eq!(two.name(), "two");
    assert_eq!(two.collect::<i64>().await.unwrap(), [1, 2]);
}
