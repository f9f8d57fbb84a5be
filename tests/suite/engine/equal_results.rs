//! How a transformation is run never changes its result.

use proptest::prelude::*;
use samovar::Transformation;
use samovar::steps::{
    Append, Compute, Filter, GroupBy, Join, JoinMethod, JoinType, Limit, Lookup, Select, Sequence,
    Sort, Unique, flat_map, map_async,
};
use serde::{Deserialize, Serialize};

use super::support::*;

/// Every piece takes and gives rows of this shape, so any can follow any other.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Pair {
    key: Option<i64>,
    value: i64,
}

#[derive(Clone, Copy, Debug)]
enum Piece {
    Compute,
    Filter,
    Reject,
    FlatMap,
    MapAsync,
    Sort,
    Page,
    Unique,
    GroupBy,
    Lookup,
    Join(JoinMethod),
    SplitAndAppend,
}

#[derive(Clone, Debug)]
struct Settings {
    batch_size: usize,
    channel_capacity: usize,
    chaining: bool,
    memory_limit: usize,
    workers: usize,
    /// For the source, and then for each piece.
    copies: Vec<u64>,
}

const MOST_PIECES: usize = 5;

impl Piece {
    /// Adds steps that read `from`, of which the last is named `to`. Those that depend on the order
    /// of their rows sort them first.
    fn add(self, pipeline: Transformation, from: &str, to: &str, copies: u64) -> Transformation {
        let (a, b, c) = (&format!("{to}a"), &format!("{to}b"), &format!("{to}c"));
        let totals = || GroupBy::new(["key"]).aggregate("other", "sum(value) % 100");
        let mixed = Compute::new().field("value", "coalesce(value, 3) + coalesce(other, 5)");
        let pair = Select::keep(["key", "value"]);
        let copied = match self {
            Self::Compute => pipeline.step(to, Compute::new().field("key", "nullif(value % 9, 4)")),
            Self::Filter => pipeline.step(to, Filter::new("value % 5 <> 0 or key > 2")),
            Self::Reject => pipeline
                .step(a, Compute::new().field("value", "1000 / (value % 7)"))
                .copies(copies)
                .step(b, pair)
                .from([format!("{a}.errors")])
                .step(c, Append::new([b, a]))
                .step(to, Select::all()),
            Self::FlatMap => pipeline.step(
                to,
                flat_map(|Pair { key, value }| {
                    (0..value % 3).map(move |more| Pair { key, value: value + more })
                }),
            ),
            Self::MapAsync => pipeline.step(
                to,
                map_async(3, |pair: Pair| async move { Pair { value: pair.value + 1, ..pair } }),
            ),
            Self::Sort => return pipeline.step(to, Sort::new(["key desc"])),
            Self::Page => pipeline
                .step(a, Sort::new(["value", "key"]))
                .step(b, Limit::new(60).skip(2))
                .step(c, Sequence::new("other"))
                .step(format!("{to}d"), mixed)
                .step(to, pair),
            Self::Unique => pipeline.step(to, Unique::rows()),
            Self::GroupBy => {
                pipeline.step(to, GroupBy::new(["key"]).aggregate("value", "sum(value) + count(*)"))
            }
            Self::Lookup => pipeline
                .step(a, totals())
                .copies(copies)
                .step(b, Lookup::new(a).key("key"))
                .from([from])
                .copies(copies)
                .step(c, mixed)
                .step(to, pair),
            Self::Join(method) => {
                let left = &format!("{to}left");
                pipeline
                    .step(a, totals())
                    .step(left, Sort::new(["key"]))
                    .from([from])
                    .step(b, Join::new(a).key("key").kind(JoinType::Full).method(method))
                    .copies(if method == JoinMethod::Hash { copies } else { 1 })
                    .step(c, mixed)
                    .step(to, pair)
            }
            Self::SplitAndAppend => pipeline
                .step(a, Filter::new("value % 2 = 0"))
                .copies(copies)
                .step(b, Append::new([format!("{a}.false"), a.clone()]))
                .step(to, Select::all()),
        };
        copied.copies(copies)
    }
}

fn result(count: u64, pieces: &[Piece], settings: &Settings) -> Vec<Pair> {
    let pairs = Compute::new().field("key", "nullif(n % 11, 0)").field("value", "n * 37 % 101");
    let mut pipeline = numbers(count)
        .copies(settings.copies[0])
        .step("pairs", pairs)
        .step("0", Select::drop(["n"]))
        .batch_size(settings.batch_size)
        .channel_capacity(settings.channel_capacity)
        .chaining(settings.chaining)
        .memory_limit(settings.memory_limit);
    for (piece, number) in pieces.iter().zip(1..) {
        let (from, to) = ((number - 1).to_string(), number.to_string());
        pipeline = piece.add(pipeline, &from, &to, settings.copies[number]);
    }
    block_on(settings.workers, rows(&pipeline))
}

fn pieces() -> impl Strategy<Value = Vec<Piece>> {
    let piece = prop::sample::select(vec![
        Piece::Compute,
        Piece::Filter,
        Piece::Reject,
        Piece::FlatMap,
        Piece::MapAsync,
        Piece::Sort,
        Piece::Page,
        Piece::Unique,
        Piece::GroupBy,
        Piece::Lookup,
        Piece::Join(JoinMethod::Hash),
        Piece::Join(JoinMethod::Merge),
        Piece::SplitAndAppend,
    ]);
    prop::collection::vec(piece, 1..=MOST_PIECES)
}

prop_compose! {
    fn settings(most_copies: u64)(
        batch_size in prop::sample::select(vec![1, 2, 7, 64, 8192]),
        channel_capacity in 1..5usize,
        chaining in any::<bool>(),
        memory_limit in prop::sample::select(vec![TINY_MEMORY, 1 << 30]),
        workers in prop::sample::select(vec![0, 3]),
        copies in prop::collection::vec(1..=most_copies, MOST_PIECES + 1),
    ) -> Settings {
        Settings { batch_size, channel_capacity, chaining, memory_limit, workers, copies }
    }
}

fn plain() -> Settings {
    Settings {
        batch_size: 8192,
        channel_capacity: 4,
        chaining: true,
        memory_limit: 1 << 30,
        workers: 0,
        copies: vec![1; MOST_PIECES + 1],
    }
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn with_one_copy_even_the_order_is_the_same(
        count in 0..200u64,
        pieces in pieces(),
        settings in settings(1),
    ) {
        prop_assert_eq!(result(count, &pieces, &settings), result(count, &pieces, &plain()));
    }

    #[test]
    fn with_copies_the_rows_are_the_same(
        count in 0..200u64,
        pieces in pieces(),
        settings in settings(3),
    ) {
        let expected = sorted(result(count, &pieces, &plain()));
        prop_assert_eq!(sorted(result(count, &pieces, &settings)), expected);
    }
}
