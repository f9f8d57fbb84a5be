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
