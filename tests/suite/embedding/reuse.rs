//! One transformation, run many times.

use chrono::NaiveDateTime;
use samovar::Transformation;
use samovar::steps::{Compute, Filter, GroupBy, Limit, ReadCsv, from_iter};

use crate::engine::support::{assert_mentions, failure, numbers, rows, table};
use crate::files::Folder;

#[tokio::test]
async fn each_run_has_its_own_parameters() {
    let scaled = numbers(4)
        .required_param("by")
        .step("large", Filter::new("n >= ${by}"))
        .step("total", GroupBy::all().aggregate("total", "sum(n * ${by})"))
        .step("text", Compute::new().field("text", "'by ${by}'"));
    for (by, row) in [("2", "18,by 2"), ("3", "21,by 3"), ("2", "18,by 2"), ("0.5", "5,by 0.5")] {
        assert_eq!(table(&scaled.clone().set_param("by", by)).await[1].replace(".0", ""), row);
    }
}

#[tokio::test]
async fn each_run_has_its_own_time() {
    let timed = numbers(1)
        .step("now", Compute::new().field("at", "now()"))
        .step("latest", GroupBy::new(["at"]).aggregate("latest", "max(now())"));
    let (first, later) = (
        rows::<(NaiveDateTime, NaiveDateTime)>(&timed).await[0],
        rows::<(NaiveDateTime, NaiveDateTime)>(&timed).await[0],
    );
    assert!(later.0 > first.0 && later.1 == later.0, "{first:?}, {later:?}");
}

#[tokio::test]
async fn each_run_sees_the_fields_that_its_file_has_then() {
    let folder = Folder::new().with("in.csv", "a,b\n1,2\n");
    let sum = Transformation::new("sum")
        .step("file", ReadCsv::new(folder.path("in.csv").display().to_string()))
        .step("sum", Compute::new().field("sum", "a - b"));
    assert_eq!(table(&sum).await, ["a,b,sum", "1,2,-1"]);
    let _folder = folder.with("in.csv", "b,a\n0.5,2\n");
    assert_eq!(table(&sum).await, ["b,a,sum", "0.5,2,1.5"]);
}

#[tokio::test]
async fn a_replaced_step_keeps_its_place_and_its_readers() {
    let first = numbers(9).step("odd", Filter::new("n % 2 = 1")).step("first", Limit::new(2));
    assert_eq!(rows::<i64>(&first.clone().replace("odd", Filter::new("n > 6"))).await, [7, 8]);
    assert_eq!(rows::<i64>(&first.clone().replace("odd", from_iter([4, 5, 6]))).await, [4, 5]);
    assert_mentions(&failure(&first.replace("od", from_iter([1]))).await, "`odd`");
}

#[tokio::test]
async fn an_unknown_variable_in_a_result_file_is_a_mistake() {
    assert_mentions(&failure(&numbers(1).result_file("${folder}/*.csv")).await, "`folder`");
}
