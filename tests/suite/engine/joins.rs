//! Joins and lookups, against nested loops.

use proptest::prelude::*;
use samovar::Transformation;
use samovar::steps::{Duplicates, Join, JoinMethod, JoinType, Lookup, Rows, from_iter};
use serde::{Deserialize, Serialize};

use super::support::*;

type Key = Option<i64>;

/// The key, then the position of the left and of the right row.
type Joined = (Key, Option<usize>, Option<usize>);

const KEYED_TYPES: [JoinType; 4] =
    [JoinType::Inner, JoinType::Left, JoinType::Right, JoinType::Full];

#[derive(Serialize, Deserialize)]
struct Item {
    key: Key,
    position: usize,
}

/// The steps `right` and then `left`.
fn sides(left: &[Key], right: &[Key]) -> Transformation {
    let items = |keys: &[Key]| {
        from_iter(
            Vec::from(keys).into_iter().zip(0..).map(|(key, position)| Item { key, position }),
        )
    };
    Transformation::new("join").step("right", items(right)).step("left", items(left))
}

fn join(left: &[Key], right: &[Key], kind: JoinType, method: JoinMethod) -> Transformation {
    sides(left, right).step("joined", Join::new("right").key("key").kind(kind).method(method))
}

fn lookup(left: &[Key], right: &[Key], duplicates: Duplicates) -> Transformation {
    sides(left, right).step("found", Lookup::new("right").key("key").duplicates(duplicates))
}

fn matches(key: Key, others: &[Key]) -> impl Iterator<Item = usize> {
    (0..others.len()).filter(move |other| key.is_some() && others[*other] == key)
}

fn join_model(left: &[Key], right: &[Key], kind: JoinType) -> Vec<Joined> {
    let mut joined = Vec::new();
    for (position, &key) in left.iter().enumerate() {
        joined.extend(matches(key, right).map(|other| (key, Some(position), Some(other))));
        if matches!(kind, JoinType::Left | JoinType::Full) && matches(key, right).count() == 0 {
            joined.push((key, Some(position), None));
        }
    }
    for (position, &key) in right.iter().enumerate() {
        if matches!(kind, JoinType::Right | JoinType::Full) && matches(key, left).count() == 0 {
            joined.push((key, None, Some(position)));
        }
    }
    joined
}

fn lookup_model(left: &[Key], right: &[Key], duplicates: Duplicates) -> Vec<Joined> {
    let found = |key| match duplicates {
        Duplicates::First => matches(key, right).next(),
        Duplicates::Last => matches(key, right).last(),
        other => unreachable!("{other:?}"),
    };
    left.iter().zip(0..).map(|(&key, position)| (key, Some(position), found(key))).collect()
}

fn nulls_last(mut keys: Vec<Key>) -> Vec<Key> {
    keys.sort_by_key(|key| (key.is_none(), *key));
    keys
}

fn keys() -> impl Strategy<Value = Vec<Key>> {
    prop::collection::vec(prop::option::weighted(0.8, -3..4i64), 0..20)
}

/// Scattered keys from `least` up, with repeats and nulls.
fn many_keys(count: i64, least: i64) -> Vec<Key> {
    (0..count).map(|n| (n % 41 != 0).then_some(least + n * 37 % 500)).collect()
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn a_hash_join_gives_the_rows_in_order(left in keys(), right in keys(), batch in 1..9usize) {
        for kind in KEYED_TYPES {
            let joined = join(&left, &right, kind, JoinMethod::Hash).batch_size(batch);
            prop_assert_eq!(block_on(0, rows::<Joined>(&joined)), join_model(&left, &right, kind));
        }
    }

    #[test]
    fn a_merge_join_gives_the_same_rows(left in keys(), right in keys(), batch in 1..9usize) {
        let (left, right) = (nulls_last(left), nulls_last(right));
        for kind in KEYED_TYPES {
            let joined = join(&left, &right, kind, JoinMethod::Merge).batch_size(batch);
            let expected = sorted(join_model(&left, &right, kind));
            prop_assert_eq!(sorted(block_on(0, rows::<Joined>(&joined))), expected);
        }
    }

    #[test]
    fn copies_of_a_join_give_the_same_rows(left in keys(), right in keys()) {
        let joined = join(&left, &right, JoinType::Full, JoinMethod::Hash).copies(3);
        let expected = sorted(join_model(&left, &right, JoinType::Full));
        prop_assert_eq!(sorted(block_on(2, rows::<Joined>(&joined))), expected);
    }

    #[test]
    fn a_lookup_gives_one_row_for_each(left in keys(), right in keys(), batch in 1..9usize) {
        for duplicates in [Duplicates::First, Duplicates::Last] {
            let found = lookup(&left, &right, duplicates).batch_size(batch);
            let expected = lookup_model(&left, &right, duplicates);
            prop_assert_eq!(block_on(0, rows::<Joined>(&found)), expected);
        }
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_hash_join_that_spills_gives_the_same_rows_in_the_same_order() {
    let (left, right) = (many_keys(700, 0), many_keys(1200, 200));
    for kind in KEYED_TYPES {
        let joined =
            || join(&left, &right, kind, JoinMethod::Hash).memory_limit(TINY_MEMORY).batch_size(99);
        assert_eq!(rows::<Joined>(&joined()).await, join_model(&left, &right, kind), "{kind:?}");
        assert_spills(joined()).await;
    }
}

#[tokio::test]
async fn a_lookup_that_spills_gives_the_same_rows_in_the_same_order() {
    let (left, right) = (many_keys(700, 0), many_keys(1200, 200));
    for duplicates in [Duplicates::First, Duplicates::Last] {
        let found = || lookup(&left, &right, duplicates).memory_limit(TINY_MEMORY).batch_size(99);
        assert_eq!(rows::<Joined>(&found()).await, lookup_model(&left, &right, duplicates));
        assert_spills(found()).await;
    }
}

#[tokio::test]
async fn one_key_may_have_more_rows_than_fit_in_memory() {
    let (left, right) = ([Some(0), Some(1), Some(1), Some(2)], vec![Some(1); 10_000]);
    for method in [JoinMethod::Hash, JoinMethod::Merge] {
        let joined = || join(&left, &right, JoinType::Full, method).memory_limit(TINY_MEMORY);
        assert_eq!(rows::<Joined>(&joined()).await, join_model(&left, &right, JoinType::Full));
        assert_spills(joined()).await;
    }
}

#[tokio::test]
async fn a_cross_join_pairs_every_row_with_every_other() {
    for (left, right) in [(3, 1500), (0, 2), (2, 0)] {
        for method in [JoinMethod::Hash, JoinMethod::Merge] {
            for memory in [TINY_MEMORY, 1 << 30] {
                let cross = Join::new("right").kind(JoinType::Cross).method(method);
                let crossed = sides(&vec![None; left], &vec![None; right]).step("crossed", cross);
                let pairs: Vec<(Key, usize, Key, usize)> =
                    rows(&crossed.memory_limit(memory).batch_size(200)).await;

                let all = (0..left).flat_map(|a| (0..right).map(move |b| (None, a, None, b)));
                assert_eq!(pairs, Vec::from_iter(all), "{method:?} in {memory} bytes");
            }
        }
    }
}

#[tokio::test]
async fn a_merge_join_refuses_rows_out_of_order() {
    let (ordered, unordered) = ([Some(1), Some(2)], [Some(2), Some(1)]);
    for (left, right, side) in [(unordered, ordered, "input"), (ordered, unordered, "table")] {
        let joined = join(&left, &right, JoinType::Inner, JoinMethod::Merge).batch_size(1);
        assert_mentions(&failure(&joined).await, &format!("the {side} is not sorted"));
    }
}

#[tokio::test]
async fn keys_may_be_several_and_differ_in_name_and_type() {
    let price = |shop: &'static str, size: f64, price: i64| {
        [("shop", shop.into()), ("litres", size.into()), ("price", price.into())]
    };
    let order = |shop: &'static str, size: i64| [("shop", shop.into()), ("size", size.into())];
    let lookup = Lookup::new("prices").key("shop").key_pair("size", "litres");
    let priced = Transformation::new("priced")
        .step("prices", Rows::new().row(price("a", 1.0, 10)).row(price("b", 1.5, 20)))
        .step("orders", Rows::new().row(order("a", 1)).row(order("b", 1)))
        .step("priced", lookup.field_as("price", "cost").field("shop"));

    assert_eq!(table(&priced).await, ["shop,size,cost,shop_right", "a,1,10,a", "b,1,,"]);
}
