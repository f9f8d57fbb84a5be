//! A stream that is split and joined again must not deadlock, however long it is.

use samovar::Transformation;
use samovar::steps::{Append, Compute, GroupBy, Join, JoinMethod, Lookup, Sort};

use super::support::*;

const BATCH_SIZE: usize = 4;
const CHANNEL_CAPACITY: usize = 2;
const ROWS: i64 = (1000 * CHANNEL_CAPACITY * BATCH_SIZE) as i64;

fn source() -> Transformation {
    numbers(ROWS as u64).batch_size(BATCH_SIZE).channel_capacity(CHANNEL_CAPACITY)
}

fn doubled() -> Transformation {
    source().step("doubled", Compute::new().field("double", "n * 2"))
}

fn doubles() -> Vec<(i64, i64)> {
    (1..=ROWS).map(|n| (n, n * 2)).collect()
}

fn lookup_of_totals() -> Transformation {
    source()
        .step("keyed", Compute::new().field("key", "n % 10"))
        .step("totals", GroupBy::new(["key"]).aggregate("count", "count(*)"))
        .step("rejoined", Lookup::new("totals").key("key"))
        .from(["keyed"])
}

#[test]
fn at_a_lookup() {
    let expected: Vec<_> = (1..=ROWS).map(|n| (n, n % 10, ROWS / 10)).collect();
    for (workers, chaining) in [(0, true), (2, false)] {
        let rejoined = lookup_of_totals().chaining(chaining);
        assert_eq!(block_on(workers, rows::<(i64, i64, i64)>(&rejoined)), expected);
    }
}

#[tokio::test]
async fn at_a_lookup_whose_backlog_spills() {
    let rejoined = lookup_of_totals().memory_limit(TINY_MEMORY);
    let expected: Vec<_> = (1..=ROWS).map(|n| (n, n % 10, ROWS / 10)).collect();
    assert_eq!(rows::<(i64, i64, i64)>(&rejoined).await, expected);
    assert_spills(rejoined).await;
}

#[test]
fn at_a_hash_join() {
    for (workers, copies) in [(0, 1), (2, 3)] {
        let join = Join::new("doubled").key("n");
        let rejoined = doubled().step("rejoined", join).from(["numbers"]).copies(copies);
        assert_eq!(sorted(block_on(workers, rows::<(i64, i64)>(&rejoined))), doubles());
    }
}

#[tokio::test]
async fn at_a_merge_join_with_a_sort_on_one_side() {
    let join = Join::new("sorted").key("n").method(JoinMethod::Merge);
    let rejoined = doubled().step("sorted", Sort::new(["n"])).step("rejoined", join);
    assert_eq!(rows::<(i64, i64)>(&rejoined.from(["numbers"])).await, doubles());
}

#[tokio::test]
async fn at_an_append() {
    let twice = source().step("twice", Append::new(["numbers", "numbers"]));
    assert_eq!(rows::<i64>(&twice).await, Vec::from_iter((1..=ROWS).chain(1..=ROWS)));
}
