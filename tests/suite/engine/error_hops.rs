//! Rejected rows: where they go, what they carry, and how many are borne.

use samovar::steps::{Compute, Log, Rows, Select};
use samovar::{ErrorHop, ErrorKind, Transformation, Type};

use super::support::*;

/// Every tenth of 100 rows divides by zero in the step `ratio`.
fn ratios() -> Transformation {
    numbers(100).step("ratio", Compute::new().field("ratio", "1 / (n % 10)"))
}

fn rejects(transformation: Transformation) -> Transformation {
    transformation.step("rejects", Log::new()).from(["ratio.errors"])
}

#[tokio::test]
async fn without_a_reader_a_bad_row_fails_the_run() {
    let error = failure(&ratios()).await;
    assert_eq!((error.step(), error.field()), (Some("ratio"), Some("ratio")));
    assert_mentions(&error, "n = 10");
}

#[tokio::test]
async fn every_row_leaves_by_exactly_one_port() {
    for (batch_size, copies) in [(1, 1), (7, 3), (1000, 1)] {
        let good = Journal::<(i64, i64)>::new();
        let split = rejects(ratios().copies(copies).step("good", good.sink())).copies(2);
        let split = split.step("n", Select::keep(["n"])).batch_size(batch_size);

        let (bad, fine): (Vec<i64>, Vec<i64>) = (1..=100).partition(|n| n % 10 == 0);
        assert_eq!(sorted(rows::<i64>(&split).await), bad);
        assert_eq!(sorted(good.entries().iter().map(|row| row.0).collect()), fine);
    }
}

#[tokio::test]
async fn a_rejected_row_is_the_input_row_and_all_its_errors() {
    let converted = Transformation::new("convert")
        .step("rows", Rows::new().row([("a", "x".into()), ("b", "y".into())]))
        .step("ratio", Select::all().convert("a", Type::Integer).convert("b", Type::Date));
    let rejected = rejects(converted);

    let header = "a,b,error_count,error_description,error_fields,error_codes";
    assert_eq!(table(&rejected).await[0], header);
    let (a, b, count, description, fields, codes): (String, String, i64, String, String, String) =
        rows(&rejected).await.remove(0);
    assert_eq!((&*a, &*b, count, &*fields), ("x", "y", 2, "a, b"));
    assert_eq!(codes, "conversion, conversion");
    assert!(description.contains("integer") && description.contains("date"), "{description}");
}

#[tokio::test]
async fn the_error_fields_can_be_renamed_or_left_out() {
    let hop = ErrorHop::default().named([None, None, Some("where"), Some("why")]);
    let rejected = table(&rejects(ratios().errors(hop))).await;
    assert_eq!(rejected[..2], ["n,where,why", "10,ratio,expression"]);
}

#[tokio::test]
async fn a_limit_trips_only_when_it_is_exceeded() {
    let hop = ErrorHop::default;
    for (limit, trips) in [
        (hop().max(10), false),
        (hop().max(9), true),
        (hop().max_percent(10.0, 0), false),
        (hop().max_percent(9.9, 100), true),
        (hop().max_percent(1.0, 101), false),
    ] {
        for batch_size in [1, 1000] {
            let result = rejects(ratios().errors(limit.clone())).batch_size(batch_size).run().await;
            let blamed = result.as_ref().err().map(|error| error.step());
            assert_eq!(blamed, trips.then_some(Some("ratio")), "{limit:?}");
        }
    }
}

#[tokio::test]
async fn a_limit_without_a_reader_is_a_mistake() {
    let error = failure(&ratios().errors(ErrorHop::default().max(5))).await;
    assert_eq!(error.kind(), ErrorKind::Invalid);
}

#[tokio::test]
async fn failed_casts_are_rejected_in_order_wherever_they_stand() {
    type Fails = fn(&i64) -> bool;
    let cases: [(&str, Fails); 3] = [
        ("text::bigint", |n| n % 3 == 0),
        ("case when n > 50 then text::bigint end", |n| *n > 50 && n % 3 == 0),
        ("text::bigint / (n % 10)", |n| n % 3 == 0 || n % 10 == 0),
    ];
    for (expression, fails) in cases {
        let rejected: Vec<i64> = numbers(100)
            .step(
                "texts",
                Compute::new().field("text", "case when n % 3 = 0 then 'x' else '7' end"),
            )
            .step("cast", Compute::new().field("value", expression))
            .step("rejects", Select::keep(["n"]))
            .from(["cast.errors"])
            .collect()
            .await
            .unwrap();
        assert_eq!(rejected, Vec::from_iter((1..=100).filter(fails)), "{expression}");
    }
}
