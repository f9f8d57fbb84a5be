//! A preview leaves steps out, and still shows what a run would give.

use samovar::steps::{Compute, Filter, GroupBy, Iterate, Log, ReadCsv, ReadJson, Repeat, Sort};
use samovar::{ErrorHop, Transformation};
use serde::{Deserialize, Serialize};

use super::support::*;

#[derive(Serialize, Deserialize)]
struct Reject {
    error_description: String,
}

/// A file whose last line comes after the rows that types are inferred from.
fn long_file(first: &str, usual: &str, last: &str) -> (tempfile::NamedTempFile, String) {
    let file = tempfile::NamedTempFile::new().unwrap();
    let lines = usual.repeat((3 << 20) / usual.len());
    std::fs::write(&file, [first, &lines, last].concat()).unwrap();
    let path = file.path().display().to_string();
    (file, path)
}

#[tokio::test]
async fn a_row_is_rejected_for_a_field_that_only_a_step_left_out_uses() {
    let (_file, path) = long_file("id,quantity\n", "1000000,2000000\n", "3,many\n");
    let orders = Transformation::new("orders")
        .step("orders", ReadCsv::new(path))
        .step("total", GroupBy::all().aggregate("total", "sum(quantity)"))
        .step("rejects", Log::new())
        .from(["orders.errors"]);
    assert_eq!(rows::<Reject>(&orders).await.len(), 1);
    for step in ["orders.errors", "rejects"] {
        let shown = orders.preview::<Reject>(step).await.unwrap();
        assert!(matches!(&shown[..], [only] if only.error_description.contains("many")), "{step}");
    }
}

#[tokio::test]
async fn a_row_is_rejected_for_a_new_key_that_only_a_step_left_out_would_take() {
    let (_file, path) = long_file("", "{\"id\": 1000000000}\n", "{\"id\": 2, \"note\": 1}\n");
    let events = Transformation::new("events")
        .step("events", ReadJson::new(path))
        .step("all", probe(Fault::None).0)
        .step("rejects", Log::new())
        .from(["events.errors"]);
    assert_eq!(rows::<Reject>(&events).await.len(), 1);
    assert_eq!(events.preview::<Reject>("events.errors").await.unwrap().len(), 1);
}

#[tokio::test]
async fn the_rows_that_trip_a_limit_can_be_previewed() {
    let ratios = numbers(100)
        .step("ratio", Compute::new().field("ratio", "1 / (n % 10)"))
        .errors(ErrorHop::default().max(0))
        .step("rejects", Log::new())
        .from(["ratio.errors"]);
    assert_mentions(&failure(&ratios).await, "preview the step's `errors` port");
    assert_eq!(ratios.preview::<Reject>("ratio.errors").await.unwrap().len(), 10);
}

#[tokio::test]
async fn a_step_in_or_after_a_loop_gets_the_rows_that_go_round() {
    let (later, calls) = probe(Fault::None);
    let loops = numbers(3)
        .step("loop", Iterate::new())
        .step("doubled", Compute::new().field("n", "n * 2"))
        .step("small", Filter::new("n <= 10"))
        .step("again", Repeat::new("loop"))
        .step("large", Sort::new(["n"]))
        .from(["small.false"])
        .step("second loop", Iterate::new())
        .step("later", later)
        .step("none", Filter::new("n < 0"))
        .step("second again", Repeat::new("second loop"));
    assert_eq!(finishes(loops.preview::<i64>("large")).await.unwrap(), [12, 16, 16]);
    let inside = finishes(loops.preview::<i64>("small")).await.unwrap();
    assert_eq!(sorted(inside), [2, 4, 4, 6, 8, 8]);
    assert!(calls.entries().is_empty(), "a step of a later loop has run");
}
