//! Input past a stated limit is refused, and input just below one works.

use super::{Folder, assert_says, copy, mistake};

fn wide_file(columns: impl Iterator<Item = usize> + Clone) -> String {
    let line = |prefix| Vec::from_iter(columns.clone().map(|n| format!("{prefix}{n}"))).join(",");
    format!("{}\n{}\n", line("c"), line(""))
}

#[tokio::test]
async fn aliases_cannot_multiply_without_end() {
    let levels: String = (1..40).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1)).collect();
    assert_says(mistake(&format!("a0: &a0 x\n{levels}")).await, &["too many values"]);
}

#[tokio::test]
async fn variables_cannot_multiply_without_end() {
    let levels: String = (1..40).map(|n| format!("  v{n}: ${{v{0}}}${{v{0}}}\n", n - 1)).collect();
    let yaml = format!("steps: [generate: 1]\nvars:\n  v0: x\n{levels}");
    assert_says(mistake(&yaml).await, &["more than 1 MiB"]);
}

#[tokio::test]
async fn nesting_is_limited() {
    for opening in ["[", "{ a: ", "- "] {
        let yaml = format!("steps:\n  {}", opening.repeat(100_000));
        assert_says(mistake(&yaml).await, &["nested more than 64 deep"]);
    }
}

#[tokio::test]
async fn the_size_of_a_definition_is_limited() {
    assert_says(mistake(&"#".repeat(17 << 20)).await, &["larger than 16 MiB"]);
    let steps = format!("steps:\n{}", "- generate\n".repeat(10_001));
    assert_says(mistake(&steps).await, &["at most 10000 steps"]);
}

#[tokio::test]
async fn the_widest_files_are_matched_by_name() {
    let first = wide_file(0..16_384);
    let folder = Folder::new().with("a.csv", &first).with("b.csv", wide_file((0..16_384).rev()));
    let (_, row) = first.split_once('\n').unwrap();
    assert!(folder.copy("*.csv", "").await.unwrap() == format!("{first}{row}"));
}

#[tokio::test]
async fn a_wider_file_is_refused() {
    assert_says(copy(wide_file(0..16_385), "").await.unwrap_err(), &["more than 16384 columns"]);
}

#[tokio::test]
async fn an_endless_record_is_refused() {
    let text = format!("a,b\n1,\"{}", "x".repeat(65 << 20));
    assert_says(copy(text, "").await.unwrap_err(), &["in.csv:2", "longer than 64 MiB"]);
}

#[tokio::test]
async fn a_quote_that_is_open_for_longer_than_a_record_may_be_is_unclosed() {
    let text = format!("a,b\n1,\"x\n{}", format!("2,{}\n", "x".repeat(1 << 20)).repeat(65));
    assert_says(copy(text, "").await.unwrap_err(), &["in.csv:2", "never closed"]);
}

#[tokio::test]
async fn settings_and_reaches_are_limited() {
    let window = "watermark: { time: n, unit: s }, \
                  window: { sliding: 10001s, every: 1s, aggregates: { rows: count(*) } }";
    for (setting, step, message) in [
        ("batch_size: 1048577", "", "from 1 to 1048576"),
        ("channel_capacity: 65537", "", "from 1 to 65536"),
        ("", "neighbours: { fields: { a: 'lag(n, 100001)' } }", "from 1 to 100,000 rows"),
        ("", window, "the most is 10000"),
    ] {
        let yaml = format!("{setting}\nsteps: [generate: 1, {step}]");
        assert_says(mistake(&yaml).await, &[message]);
    }
}

#[tokio::test]
async fn all_variables_together_are_limited() {
    let copies: String = (0..34).map(|n| format!("  v{n}: ${{v}}\n")).collect();
    let yaml = format!("steps: [generate: 1]\nvars:\n  v: {}\n{copies}", "x".repeat(1 << 19));
    assert_says(mistake(&yaml).await, &["exceed 16 MiB"]);
}

#[tokio::test]
async fn an_expression_that_is_too_deep_or_too_long_says_so() {
    let nested = |open: &str, close: &str| format!("{}n{}", open.repeat(201), close.repeat(201));
    for sql in [
        nested("(", ")"),
        nested("abs(", ")"),
        nested("", " + n"),
        nested("case when n > 1 then ", " end"),
        format!("case {}end", "when n = 1 then 2 ".repeat(2501)),
    ] {
        let yaml = format!("steps: [generate: 1, compute: {{ a: '{sql}' }}]");
        assert_says(mistake(&yaml).await, &["nested more than 200 deep, or is too long"]);
    }
}

#[tokio::test]
async fn json_can_have_only_so_many_keys() {
    let keys = Vec::from_iter((0..4097).map(|n| format!("\"k{n}\":1"))).join(",");
    let folder = Folder::new().with("in.json", format!("{{{keys}}}\n"));
    let reading = folder.load("steps: [read_json: '${here}/in.json']").unwrap();
    assert_says(reading.run().await.unwrap_err(), &["more than 4096 different keys"]);
}

/// A test's thread has as little stack as one of tokio's workers.
#[tokio::test]
async fn the_deepest_brackets_are_parsed_on_a_small_stack() {
    let sql = format!("{}n{}", "(".repeat(198), ")".repeat(198));
    let yaml = format!("steps: [generate: 1, compute: {{ n: '{sql}' }}]");
    assert_eq!(Folder::new().load(&yaml).unwrap().collect::<i64>().await.unwrap(), [1]);
}
