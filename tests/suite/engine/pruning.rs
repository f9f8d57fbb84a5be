//! Fields that nothing uses are dropped early. That never changes a result.

use samovar::Transformation;
use samovar::steps::{
    Append, Compute, Filter, GroupBy, Join, JoinType, Limit, Log, Lookup, Select, Sequence, Sort,
    Switch, Unique,
};

use super::support::*;

/// The step `wide`, with the fields `n`, `a`, `b` and `c`.
fn wide() -> Transformation {
    let fields = Compute::new().field("a", "n % 3").field("b", "n % 2").field("c", "'c' || n");
    numbers(12).step("wide", fields).batch_size(5)
}

/// Reading any one field, or none, gives what reading all of them does.
async fn assert_pruning_changes_nothing(whole: Transformation) {
    let full = table(&whole).await;
    for (position, name) in full[0].split(',').enumerate() {
        let column: Vec<_> = full.iter().map(|row| row.split(',').nth(position).unwrap()).collect();
        assert_eq!(table(&whole.clone().step("one", Select::keep([name]))).await, column);
    }
    let counted = whole.step("none", GroupBy::all().aggregate("rows", "count(*)"));
    assert_eq!(rows::<usize>(&counted).await, [full.len() - 1]);
}

#[tokio::test]
async fn around_steps_that_change_fields() {
    for whole in [
        wide().step("step", Compute::new().field("a", "b + 1").field("b", "a * n")),
        wide().step("step", Compute::new().field("a", "7").field("A", "a + 1")),
        wide().step("step", Select::all().rename("a", "b").rename("b", "a")),
        wide().step("step", Select::drop(["b"]).rename("a", "b")),
        wide().step("step", Select::keep(["c", "B", "a"]).rename("c", "a").rename("a", "c")),
        wide().step("step", Select::drop(["n", "a", "b"])),
        wide().step("step", Sequence::new("line")),
        wide().step("step", GroupBy::new(["a", "b"]).aggregate("c", "max(c)")),
    ] {
        assert_pruning_changes_nothing(whole).await;
    }
}

#[tokio::test]
async fn around_steps_that_choose_rows() {
    for whole in [
        wide().step("step", Filter::new("a > 0")),
        wide().step("step", Filter::new("true")),
        wide().step("step", Filter::new("a > 0")).step("rest", Log::new()).from(["step.false"]),
        wide().step("step", Switch::new().case("odd", "b = 1")),
        wide().step("step", Sort::new(["a desc", "b"])),
        wide().step("step", Unique::new(["a"])),
        wide().step("fewer", Select::keep(["a", "b"])).step("step", Unique::rows()),
        wide().step("step", Limit::new(7).skip(2)),
    ] {
        assert_pruning_changes_nothing(whole).await;
    }
}

#[tokio::test]
async fn around_steps_with_several_inputs() {
    let other = || wide().step("other", Compute::new().field("n", "n + 6").field("a", "a / 2.0"));
    let renamed = || wide().step("other", Select::keep(["n", "c"]).rename("c", "d"));
    for whole in [
        other().step("step", Join::new("other").key("n").kind(JoinType::Full)).from(["wide"]),
        other().step("step", Join::new("other").kind(JoinType::Cross)).from(["wide"]),
        renamed().step("step", Join::new("other").key_pair("a", "n")).from(["wide"]),
        renamed().step("step", Lookup::new("other").key("n").field_as("d", "c")).from(["wide"]),
        other().step("step", Append::new(["wide", "other"])),
    ] {
        assert_pruning_changes_nothing(whole).await;
    }
}

#[tokio::test]
async fn a_backlog_without_fields_keeps_its_rows_on_disk() {
    let twice = wide().step("step", Append::new(["wide", "wide"])).batch_size(1);
    assert_pruning_changes_nothing(twice.channel_capacity(1).memory_limit(1)).await;
}

#[tokio::test]
async fn a_field_that_nothing_reads_still_rejects_its_rows() {
    let risky = wide().step("risky", Compute::new().field("ratio", "1 / a"));
    let rejects = risky.step("rejects", Log::new().rows(0)).from(["risky.errors"]);
    assert_pruning_changes_nothing(rejects.step("good", Select::all()).from(["risky"])).await;
}
