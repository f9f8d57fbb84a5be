//! Steps that repeat, pick and hold back rows.

use proptest::prelude::*;
use samovar::steps::{Compute, Delay, Duplicate, Filter, Generate, Hold, Sample, Select, Sequence};
use tokio::time::Instant;

use super::support::{
    Journal, TINY_MEMORY, assert_mentions, assert_spills, block_on, failure, numbers, rows, seeded,
    sorted,
};

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn duplicates_follow_their_row(count in 0..40i64, most in 1..9i64, batch_size in 1..20usize) {
        let step = Duplicate::new(format!("n % {most} - 1")).field("copy");
        let actual: Vec<(i64, i64)> =
            block_on(1, rows(&numbers(count as u64).batch_size(batch_size).step("more", step)));
        let expected = (1..=count).flat_map(|n| (1..n % most).map(move |copy| (n, copy)));
        prop_assert_eq!(actual, Vec::from_iter(expected));
    }

    #[test]
    fn a_sequence_starts_again(cycle in 1..9i64, increment in -3..4i64, batch_size in 1..20usize) {
        let step = Sequence::new("i").start(5).increment(increment).cycle(cycle as u64);
        let actual: Vec<(i64, i64)> = block_on(1, rows(&numbers(30).batch_size(batch_size).step("i", step)));
        prop_assert_eq!(actual, Vec::from_iter((0..30).map(|row| (row + 1, 5 + row % cycle * increment))));
    }
}

#[tokio::test]
async fn steps_that_share_a_counter_give_each_number_once() {
    let shared = |start| {
        numbers(50)
            .batch_size(7)
            .step("one", Sequence::new("id").counter("ids"))
            .step("more", Generate::new(50))
            .step("other", Sequence::new("id").counter("ids").start(start))
            .step("ids", Select::keep(["id"]))
            .from(["one", "other"])
    };
    assert_eq!(sorted(rows::<i64>(&shared(1)).await), Vec::from_iter(1..=100));
    assert_mentions(&failure(&shared(2)).await, "another step has this counter");
}

#[tokio::test]
async fn a_sample_depends_on_its_seed_alone_and_favours_no_row() {
    let sample = |seed: i64, batch_size| {
        numbers(2000).batch_size(batch_size).step("some", Sample::new(200).seed(seed))
    };
    let chosen = rows::<i64>(&sample(1, 8192)).await;
    assert_eq!(rows::<i64>(&sample(1, 3)).await, chosen);
    assert_ne!(rows::<i64>(&sample(2, 8192)).await, chosen);
    assert_eq!(std::collections::HashSet::<&i64>::from_iter(&chosen).len(), 200);
    assert!((70..130).contains(&chosen.iter().filter(|n| **n <= 1000).count()));
    assert_eq!(rows::<i64>(&numbers(3).step("all", Sample::new(10))).await, [1, 2, 3]);
}

#[tokio::test]
async fn a_sample_that_does_not_fit_is_refused() {
    let large = numbers(100_000).memory_limit(TINY_MEMORY).step("some", Sample::new(50_000));
    assert_mentions(&failure(&large).await, "does not fit in memory");
}

#[tokio::test(start_paused = true)]
async fn rows_are_held_until_another_step_has_ended() {
    let seen = Journal::<i64>::new();
    let held = numbers(2)
        .step("slow", Delay::new("60"))
        .step("first", seen.sink())
        .step("others", Generate::new(4))
        .step("last", Filter::new("n > 2"))
        .step("held", Hold::until(["first"]))
        .step("seen", seen.sink());
    held.run().await.unwrap();
    assert_eq!(seen.entries(), [1, 2, 3, 4]);
}

#[tokio::test]
async fn rows_that_wait_for_their_own_end_spill() {
    let wide = numbers(50_000).step("wide", Compute::new().field("text", "repeat('x', 40)"));
    let held = wide.step("held", Hold::until(["wide"])).from(["wide"]);
    assert_eq!(rows::<(i64, String)>(&held).await.len(), 50_000);
    assert_spills(held.memory_limit(TINY_MEMORY)).await;
}

#[tokio::test(start_paused = true)]
async fn each_row_waits_in_its_turn() {
    let start = Instant::now();
    assert_eq!(
        rows::<i64>(&numbers(3).step("slow", Delay::new("10 * (n - 2) + 5"))).await,
        [1, 2, 3]
    );
    assert_eq!(start.elapsed().as_secs(), 5 + 15);
}
