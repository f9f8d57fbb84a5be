//! The steps that take text apart, look for text that is like it, and check rows.

use proptest::prelude::*;
use samovar::steps::{
    Breaches, Compute, Extract, FuzzyMatch, Likeness, Log, Rule, Select, SplitRows, Validate,
    from_iter,
};
use samovar::{ErrorKind, Transformation};

use super::support::*;

/// Adds a step `name` whose field `value` has these texts.
fn texts(transformation: Transformation, name: &str, texts: &[&str]) -> Transformation {
    let texts = Vec::from_iter(texts.iter().map(|it| (*it != "null").then(|| it.to_string())));
    transformation.step(name, from_iter(texts))
}

fn start(values: &[&str]) -> Transformation {
    texts(Transformation::new("test").batch_size(2), "texts", values)
}

#[tokio::test]
async fn extract_gives_the_groups_of_the_first_match() {
    let extract = Extract::new("value", r"(\d+)(x)?", ["digits", "x"]).matched("found");
    let values = ["a12 3x", "4x", "none", "null"];
    assert_eq!(
        table(&start(&values).step("extract", extract.clone())).await,
        ["value,digits,x,found", "a12 3x,12,,true", "4x,4,x,true", "none,,,false", ",,,"]
    );
    let whole = start(&values).step("extract", extract.whole()).step("x", Select::keep(["x"]));
    assert_eq!(table(&whole).await, ["x", "", "x", "", ""]);
}

#[tokio::test]
async fn a_wrong_pattern_is_refused_before_the_run() {
    for (pattern, words) in
        [("(a", "never closed"), ("(a)(b)", "groups number 2"), (r"(\X)", r"`\X`")]
    {
        let error =
            failure(&start(&["a"]).step("extract", Extract::new("value", pattern, ["a"]))).await;
        assert_eq!(error.kind(), ErrorKind::Invalid);
        assert_mentions(&error, words);
    }
}

#[tokio::test]
async fn each_kind_of_report_names_the_broken_rules() {
    let rules = Validate::new()
        .rule(Rule::new("nullif(n, 1) > 2").field("n").code("SMALL").message("too small"))
        .rule(Rule::new("n % 2 = 1"));
    let checked = |report| numbers(4).step("check", rules.clone().report(report).separator("|"));
    let errors = |report| checked(report).step("errors", Log::new()).from(["check.errors"]);
    let (small, even) = ("2,1,too small,n,SMALL", "2,1,`n % 2 = 1` is false for n = 2,,invalid");
    let both = "2,2,too small|`n % 2 = 1` is false for n = 2,n,SMALL|invalid";
    assert_eq!(table(&errors(Breaches::All)).await[1], both);
    assert_eq!(table(&errors(Breaches::Each)).await[1..3], [small, even]);
    let first = table(&errors(Breaches::First)).await;
    assert_eq!((first.len(), &*first[1]), (3, small));

    let passed = errors(Breaches::All).step("good", Compute::new()).from(["check"]);
    assert_eq!(rows::<i64>(&passed).await, [1, 3]);
    let error = failure(&checked(Breaches::All)).await;
    assert_eq!(error.field(), Some("n"));
    assert_mentions(&error, "too small");
}

fn matched(table: &[&str], values: &[&str], step: FuzzyMatch) -> Transformation {
    let table = texts(Transformation::new("test").batch_size(2), "table", table);
    texts(table, "texts", values).step("match", step.field_as("value", "match").score("score"))
}

fn fuzzy() -> FuzzyMatch {
    FuzzyMatch::new("table", "value", "value")
}

#[tokio::test]
async fn several_matches_are_rows_or_a_list() {
    let (known, typed) = (["Bern", "null", "Berlin", "Bonn"], ["BERLN", "Oslo", "null"]);
    let near = || fuzzy().ignore_case().max(3.0).matches(2);
    assert_eq!(
        table(&matched(&known, &typed, near())).await[1..],
        ["BERLN,Bern,1", "BERLN,Berlin,1", "Oslo,,", ",,"]
    );
    assert_eq!(
        table(&matched(&known, &typed, near().separator("/"))).await[1..3],
        ["BERLN,Bern/Berlin,1/1", "Oslo,,"]
    );
}

#[tokio::test]
async fn a_fuzzy_match_says_when_its_table_does_not_fit() {
    let large = matched(&["name"; 5000], &["name"], fuzzy()).memory_limit(TINY_MEMORY);
    assert_mentions(&failure(&large).await, "does not fit the memory limit");
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn split_rows_gives_each_part(values in prop::collection::vec("[a.é]{0,8}", 1..6)) {
        let split = start(&Vec::from_iter(values.iter().map(String::as_str)))
            .step("split", SplitRows::new("value", ".", "part").position("at"));
        let parts = values.iter().flat_map(|text| {
            text.split('.').zip(1..).map(|(part, at)| (text.clone(), part.to_owned(), at))
        });
        prop_assert_eq!(block_on(2, rows::<(String, String, i64)>(&split)), Vec::from_iter(parts));
    }

    #[test]
    fn the_nearest_text_matches(
        known in prop::collection::vec("[abé]{0,6}", 1..8),
        typed in prop::collection::vec("[abé]{0,6}", 1..5),
        swaps: bool,
    ) {
        let (measure, distance): (_, fn(&str, &str) -> usize) = match swaps {
            true => (Likeness::Osa, strsim::osa_distance),
            false => (Likeness::Levenshtein, strsim::levenshtein),
        };
        let nearest = typed.iter().map(|text| {
            let scored = known.iter().map(|it| (it.clone(), distance(it, text) as i64));
            let (found, score) = scored.filter(|it| it.1 <= 3).min_by_key(|it| it.1).unzip();
            (text.clone(), found, score)
        });
        let [table, values] = [&known, &typed].map(|it| Vec::from_iter(it.iter().map(String::as_str)));
        let found = matched(&table, &values, fuzzy().measure(measure).max(3.0));
        let found = block_on(2, rows::<(String, Option<String>, Option<i64>)>(&found));
        prop_assert_eq!(found, Vec::from_iter(nearest));
    }
}
