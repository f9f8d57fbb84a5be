//! Steps that work on consecutive rows, and those that reshape them.

use proptest::prelude::*;
use samovar::Transformation;
use samovar::steps::{
    Compute, Filter, GroupBy, Join, JoinMethod, JoinType, Lookup, MergeSorted, Neighbours, Pivot,
    Select, Sort, Unique, Unpivot, from_iter,
};
use serde::{Deserialize, Serialize};

use super::support::{
    TINY_MEMORY, assert_mentions, assert_spills, block_on, failure, numbers, seeded, table,
};

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Item {
    key: Option<i64>,
    value: Option<i64>,
}

fn items() -> impl Strategy<Value = Vec<Item>> {
    let item = (prop::option::of(0..2i64), prop::option::of(-9..9i64), 1..5usize);
    let repeated = item.prop_map(|(key, value, times)| {
        (0..times as i64).map(move |more| Item { key, value: value.map(|it| it + more) })
    });
    prop::collection::vec(repeated, 0..12).prop_map(|runs| runs.into_iter().flatten().collect())
}

fn source(items: &[Item], batch_size: usize) -> Transformation {
    Transformation::new("test").batch_size(batch_size).step("items", from_iter(items.to_vec()))
}

/// The rows of the last step, without the names.
fn lines(transformation: Transformation) -> Vec<String> {
    block_on(0, table(&transformation)).split_off(1)
}

fn line(values: &[Option<i64>]) -> String {
    Vec::from_iter(values.iter().map(|it| it.map_or(String::new(), |it| it.to_string()))).join(",")
}

fn runs(items: &[Item]) -> impl Iterator<Item = &[Item]> {
    items.chunk_by(|a, b| a.key == b.key)
}

fn known(items: &[Item]) -> impl DoubleEndedIterator<Item = i64> {
    items.iter().filter_map(|it| it.value)
}

fn sum(items: &[Item]) -> Option<i64> {
    known(items).reduce(|a, b| a + b)
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn neighbours_agree_with_a_model(items in items(), batch_size in 1..9usize) {
        let calls = [
            "lag(value, 2)", "lead(value, 3)", "last_known(value)", "row_number()",
            "group_number()", "running_sum(value)", "running_count(value)", "moving_avg(value, 2)",
        ];
        let step = calls.iter().zip('a'..).fold(Neighbours::new(["key"]), |step, (call, name)| {
            step.field(name, *call)
        });
        let twice = Compute::new().field("h", "cast(h * 2 as integer)");
        let mut expected = Vec::new();
        for (run, group) in runs(&items).zip(1..) {
            for (at, item) in run.iter().enumerate() {
                let so_far = &run[..=at];
                let mut latest = known(so_far).rev();
                expected.push(line(&[
                    item.key,
                    item.value,
                    at.checked_sub(2).and_then(|at| run[at].value),
                    run.get(at + 3).and_then(|it| it.value),
                    known(so_far).next_back(),
                    Some(at as i64 + 1),
                    Some(group),
                    sum(so_far),
                    Some(known(so_far).count() as i64),
                    latest.next().zip(latest.next()).map(|(a, b)| a + b),
                ]));
            }
        }
        let actual = source(&items, batch_size).step("step", step).step("twice", twice);
        prop_assert_eq!(lines(actual), expected);
    }

    #[test]
    fn consecutive_groups_agree_with_a_model(items in items(), batch_size in 1..9usize) {
        let totals = || {
            GroupBy::new(["key"])
                .aggregate("total", "sum(value)")
                .aggregate("latest", "last_value(value) filter (where value > 0)")
        };
        let of = |run| [sum(run), known(run).rfind(|it| *it > 0)];
        let groups = runs(&items).map(|run| line(&[&[run[0].key][..], &of(run)].concat()));
        let rows = runs(&items)
            .flat_map(|run| run.iter().map(move |it| line(&[[it.key, it.value], of(run)].concat())));
        let firsts = runs(&items).map(|run| line(&[run[0].key, run[0].value]));
        let source = || source(&items, batch_size);
        prop_assert_eq!(lines(source().step("step", totals().consecutive())), Vec::from_iter(groups));
        prop_assert_eq!(lines(source().step("step", totals().keep_rows())), Vec::from_iter(rows));
        let unique = Unique::new(["key"]).consecutive();
        prop_assert_eq!(lines(source().step("step", unique)), Vec::from_iter(firsts));
    }

    #[test]
    fn merging_sorted_rows_equals_sorting_them(items in items(), batch_size in 1..9usize) {
        let keys = ["value desc nulls first", "key"];
        let sorted = || source(&items, batch_size).step("sorted", Sort::new(keys));
        let merged = sorted()
            .step("some", Filter::new("key = 1"))
            .step("merged", MergeSorted::new(["some.false", "some"], keys));
        prop_assert_eq!(lines(merged), lines(sorted()));
    }

    #[test]
    fn a_merge_in_any_order_equals_a_hash_join(items in items(), batch_size in 1..9usize) {
        let keys = ["value desc nulls first"];
        let joined = |join: Join| {
            let join = join.key("value").kind(JoinType::Left).nulls_match().keep_keys();
            let sorted = source(&items, batch_size).step("sorted", Sort::new(keys));
            lines(sorted.step("some", Filter::new("key = 1")).step("join", join))
        };
        let merge = Join::new("some.false").method(JoinMethod::Merge).sorted_by(keys);
        prop_assert_eq!(joined(merge), joined(Join::new("some.false")));
    }
}

#[tokio::test]
async fn a_group_whose_rows_are_kept_spills() {
    let totals = GroupBy::all().aggregate("total", "sum(n)").keep_rows();
    let kept = numbers(5000).memory_limit(TINY_MEMORY).step("step", totals);
    let rows = table(&kept).await;
    assert_eq!((rows.len(), &*rows[1], &*rows[5000]), (5001, "1,12502500", "5000,12502500"));
    assert_spills(kept).await;
}

#[tokio::test]
async fn no_input_gives_a_row_only_if_that_is_wanted() {
    let counted = |step: GroupBy| numbers(0).step("step", step.aggregate("rows", "count(*)"));
    for finish in [GroupBy::consecutive, |step| step] {
        assert_eq!(table(&counted(finish(GroupBy::all()))).await, ["rows", "0"]);
        assert_eq!(table(&counted(finish(GroupBy::all().row_if_empty(false)))).await, ["rows"]);
        let always = GroupBy::new(["n"]).row_if_empty(true);
        assert_eq!(table(&counted(finish(always))).await, ["n,rows", ",0"]);
    }
}

#[tokio::test]
async fn repeated_rows_can_be_rejected_also_past_the_memory_limit() {
    let rejected = numbers(6000)
        .batch_size(500)
        .memory_limit(TINY_MEMORY)
        .step("keyed", Compute::new().field("key", "n % 4000"))
        .step("first", Unique::new(["key"]).reject());
    assert_mentions(&failure(&rejected).await, "has come before");
    let totals = GroupBy::all().aggregate("rows", "count(*)").aggregate("least", "min(n)");
    let totals = rejected.step("totals", totals).from(["first.errors"]);
    assert_eq!(table(&totals).await, ["rows,least", "2000,4001"]);
}

#[tokio::test]
async fn pivot_undoes_unpivot() {
    let long = numbers(2)
        .batch_size(3)
        .step("wide", Compute::new().field("a", "n * 10").field("b", "nullif(n, 1)"))
        .step("long", Unpivot::new("label").value("value", ["a", "b"]).labels(["a", "it's b"]));
    assert_eq!(
        table(&long).await,
        ["n,label,value", "1,a,10", "1,it's b,", "2,a,20", "2,it's b,2"]
    );
    let pivot = Pivot::new(["n"], "label", "sum(value)").label("a").label_as("it's b", "b");
    for pivot in [pivot.clone(), pivot.consecutive()] {
        assert_eq!(table(&long.clone().step("again", pivot)).await, ["n,a,b", "1,10,", "2,20,2"]);
    }
}

#[tokio::test]
async fn a_pivot_refuses_a_value_that_its_label_would_not_hold_for() {
    let labelled = numbers(4).step("labels", Compute::new().field("label", "'q' || n % 2"));
    for value in ["round(sum(n), 2)", "sum(n) / count(*)", "sum(n) -- all of it"] {
        let pivot = Pivot::new([""; 0], "label", value).label("q0");
        let error = failure(&labelled.clone().step("pivot", pivot)).await;
        assert_mentions(&error, "one call of an aggregate");
    }
}

#[tokio::test]
async fn a_lookup_can_match_null_keys() {
    let found = numbers(2)
        .step("table", Compute::new().field("key", "nullif(n, 1)"))
        .step("keys", Select::keep(["key"]))
        .step("found", Lookup::new("table").key("key").nulls_match());
    assert_eq!(table(&found).await, ["key,n", ",1", "2,2"]);
}

#[tokio::test]
async fn mistakes_are_named() {
    for (call, words) in [
        ("n + 1", "is not a call"),
        ("leed(n)", "`leed`"),
        ("lag(n, 100001)", "100,000"),
        ("row_number(n)", "takes no value"),
        ("running_sum('a')", "needs a number"),
        ("running_sum(9223372036854775807)", "overflows"),
    ] {
        let wrong = numbers(2).step("step", Neighbours::all().field("x", call));
        assert_mentions(&failure(&wrong).await, words);
    }
    let unsorted = numbers(3).step("merged", MergeSorted::new(["numbers"], ["n desc"]));
    assert_mentions(&failure(&unsorted).await, "`numbers` is not sorted");
}
