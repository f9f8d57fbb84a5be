//! `sort`, `group_by` and `unique`, in memory and on disk, against the standard library.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;
use samovar::Transformation;
use samovar::step::StepConfig;
use samovar::steps::{Compute, Generate, GroupBy, Limit, Sort, Unique, from_iter};
use serde::{Deserialize, Serialize};

use super::support::*;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Sale {
    shop: Option<String>,
    day: Option<i64>,
    amount: Option<i64>,
}

/// The keys, then count(*), count, sum, max, count(distinct) and the first of `amount`.
type Total = (Option<String>, Option<i64>, usize, usize, Amount, Amount, usize, Amount);
type Amount = Option<i64>;

fn through(sales: &[Sale], step: impl StepConfig) -> Transformation {
    Transformation::new("keyed").step("sales", from_iter(sales.to_vec())).step("step", step)
}

fn sort() -> Sort {
    Sort::new(["shop", "day desc nulls first"])
}

fn sort_model(sales: &[Sale]) -> Vec<Sale> {
    let mut sales = sales.to_vec();
    sales.sort_by_key(|it| (it.shop.is_none(), it.shop.clone(), it.day.map(Reverse)));
    sales
}

fn unique() -> Unique {
    Unique::new(["shop", "day"])
}

fn unique_model(sales: &[Sale]) -> Vec<Sale> {
    let mut seen = BTreeSet::new();
    sales.iter().filter(|it| seen.insert((&it.shop, it.day))).cloned().collect()
}

fn group_by() -> GroupBy {
    GroupBy::new(["shop", "day"])
        .aggregate("rows", "count(*)")
        .aggregate("amounts", "count(amount)")
        .aggregate("sum", "sum(amount)")
        .aggregate("max", "max(amount)")
        .aggregate("different", "count(distinct amount)")
        .aggregate("first", "first_value(amount)")
}

fn group_by_model(sales: &[Sale]) -> Vec<Total> {
    let mut groups = BTreeMap::<_, Vec<&Sale>>::new();
    for sale in sales {
        let nulls_last = (sale.shop.is_none(), &sale.shop, sale.day.is_none(), sale.day);
        groups.entry(nulls_last).or_default().push(sale);
    }
    let total = |group: Vec<&Sale>| {
        let amounts = || group.iter().filter_map(|sale| sale.amount);
        let Sale { shop, day, amount: first } = group[0].clone();
        let (sum, max) = (amounts().reduce(|a, b| a + b), amounts().max());
        let different = BTreeSet::from_iter(amounts()).len();
        (shop, day, group.len(), amounts().count(), sum, max, different, first)
    };
    groups.into_values().map(total).collect()
}

fn sales() -> impl Strategy<Value = Vec<Sale>> {
    let shops = vec!["", "a", "a\0", "B", "é", "a name too long to inline", "a name too long"];
    let shop = prop::option::of(prop::sample::select(shops).prop_map(String::from));
    let day = prop::option::of(prop::sample::select(vec![i64::MIN, -1, 0, i64::MAX]));
    let sale = (shop, day, prop::option::of(-9..9i64));
    prop::collection::vec(sale.prop_map(|(shop, day, amount)| Sale { shop, day, amount }), 0..60)
}

fn many_sales() -> Vec<Sale> {
    let sale = |n: i64| Sale {
        shop: (n % 97 != 0).then(|| format!("the shop at number {}", n * 31 % 400)),
        day: (n % 13 != 0).then_some(n % 3),
        amount: (n % 7 != 0).then_some(n),
    };
    (0..4000).map(sale).collect()
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn sort_is_stable(sales in sales(), batch in 1..30usize) {
        let sorted = through(&sales, sort()).batch_size(batch);
        prop_assert_eq!(block_on(0, rows::<Sale>(&sorted)), sort_model(&sales));
    }

    #[test]
    fn unique_keeps_the_first_of_each_key(sales in sales(), batch in 1..30usize) {
        let firsts = through(&sales, unique()).batch_size(batch);
        prop_assert_eq!(block_on(0, rows::<Sale>(&firsts)), unique_model(&sales));
    }

    #[test]
    fn group_by_totals_each_key_in_order(sales in sales(), batch in 1..30usize) {
        let totals = through(&sales, group_by()).batch_size(batch);
        prop_assert_eq!(block_on(0, rows::<Total>(&totals)), group_by_model(&sales));
    }

    #[test]
    fn group_by_without_keys_totals_all_rows(sales in sales(), batch in 1..30usize) {
        let calls = ["min(shop)", "max(shop)", "min(day)", "sum(amount)", "sum(amount / 2.0)", "count(day)"];
        let all = calls.iter().fold(GroupBy::new([""; 0]), |all, call| all.aggregate(*call, *call));
        let shops = || sales.iter().filter_map(|it| it.shop.clone());
        let days = || sales.iter().filter_map(|it| it.day);
        let sum = sales.iter().filter_map(|it| it.amount).reduce(|sum, it| sum + it);
        let half = sum.map(|sum| sum as f64 / 2.0);
        let model = (shops().min(), shops().max(), days().min(), sum, half, days().count());
        let totals = through(&sales, all).batch_size(batch);
        prop_assert_eq!(vec![model], block_on(0, rows::<(_, _, _, _, _, _)>(&totals)));
    }
}

async fn assert_same_when_spilled<T, S>(step: fn() -> S, model: fn(&[Sale]) -> Vec<T>)
where
    T: samovar::Record + PartialEq + std::fmt::Debug,
    S: StepConfig,
{
    let (sales, folder) = (many_sales(), tempfile::tempdir().unwrap());
    let limited = |memory| through(&sales, step()).memory_limit(memory).batch_size(150);
    for memory in [TINY_MEMORY, 100 << 10, 1 << 30] {
        let actual: Vec<T> = rows(&limited(memory).spill_folder(folder.path())).await;
        let expected = model(&sales);
        assert_eq!(actual.len(), expected.len(), "in {memory} bytes");
        assert_eq!(actual.iter().zip(&expected).find(|(a, b)| a != b), None, "in {memory} bytes");
    }
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    assert_spills(limited(TINY_MEMORY)).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 3)]
async fn sort_spills() {
    assert_same_when_spilled(sort, sort_model).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 3)]
async fn unique_spills() {
    assert_same_when_spilled(unique, unique_model).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 3)]
async fn group_by_spills() {
    assert_same_when_spilled(group_by, group_by_model).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 3)]
async fn totals_that_are_shared_between_cores_spill() {
    let totals = GroupBy::new(["key"])
        .aggregate("mean", "avg(n)")
        .aggregate("median", "median(n)")
        .aggregate("sum", "sum(distinct n)")
        .aggregate("last", "last_value(n order by n)")
        .aggregate("least", "min('number ' || (n + 10000))");
    let keyed = numbers(3000).step("keyed", Compute::new().field("key", "(n - 1) % 1000 + 1"));
    let limited = keyed.step("totals", totals).memory_limit(TINY_MEMORY).batch_size(300);

    let total = |key| {
        let middle = key + 1000;
        (key, middle, middle, middle * 3, key + 2000, format!("number {}", key + 10_000))
    };
    let actual: Vec<(i64, i64, i64, i64, i64, String)> = rows(&limited).await;
    assert_eq!(actual, Vec::from_iter((1..=1000).map(total)));
    assert_spills(limited).await;
}

#[tokio::test]
async fn a_key_that_is_always_null_is_one_key() {
    let keyed = || numbers(3).step("keyed", Compute::new().field("key", "null"));
    let sums = GroupBy::new(["key"]).aggregate("sum", "sum(n)").aggregate("max", "max(key)");

    assert_eq!(table(&keyed().step("sums", sums).copies(2)).await[1..], [",6,"]);
    assert_eq!(table(&keyed().step("first", Unique::new(["key"]))).await[1..], ["1,"]);
    assert_eq!(table(&keyed().step("sorted", Sort::new(["key"]))).await[1..], ["1,", "2,", "3,"]);
}

#[tokio::test]
async fn without_keys_there_is_one_row_even_for_no_input() {
    let totals = GroupBy::all()
        .aggregate("rows", "count(*)")
        .aggregate("sum", "sum(n)")
        .aggregate("mean", "avg(n)")
        .aggregate("median", "median(n)")
        .aggregate("odd", "count(*) filter (where n % 2 = 1)")
        .aggregate("all", "string_agg(cast(n as text), '+')");
    type Totals = (i64, Option<i64>, Option<f64>, Option<f64>, i64, Option<String>);

    let of = |count| numbers(count).step("totals", totals.clone()).batch_size(2);
    assert_eq!(rows::<Totals>(&of(0)).await, [(0, None, None, None, 0, None)]);
    let expected = (3, Some(6), Some(2.0), Some(2.0), 2, Some("1+2+3".into()));
    assert_eq!(rows::<Totals>(&of(3)).await, [expected]);
}

#[tokio::test]
async fn keys_of_every_type_sort_and_group() {
    for key in [
        "n % 3 - 1.5",
        "cast(n % 3 as decimal(9, 2))",
        "n % 3 > 0",
        "make_date(2024, 1, 1 + n % 3)",
        "to_timestamp_seconds(n % 3)",
        "cast(cast(n % 3 as text) as bytea)",
    ] {
        let keyed = numbers(9).step("keyed", Compute::new().field("key", key));
        let sorted = table(&keyed.clone().step("sorted", Sort::new(["key"]))).await;
        assert!(sorted[1].starts_with("3,") && sorted[3].starts_with("9,"), "{key}: {sorted:?}");

        let sums = GroupBy::new(["key"]).aggregate("sum", "sum(n)");
        let sums =
            table(&keyed.step("sums", sums).copies(2).step("sorted", Sort::new(["key"]))).await;
        assert!(sums[1].ends_with(",18"), "{key}: {sums:?}");
    }
}

#[tokio::test]
async fn both_zeros_are_one_key_and_so_is_every_nan() {
    let values = from_iter([0.0, -0.0, f64::NAN, -f64::NAN, 1.0]);
    let firsts = Transformation::new("zeros").step("values", values).step("firsts", Unique::rows());
    assert_eq!(table(&firsts).await, ["value", "0.0", "NaN", "1.0"]);
}

#[tokio::test]
async fn a_sort_before_a_limit_gives_the_first_rows_of_the_whole() {
    let sales = (0..3000).map(|n: i64| Sale {
        shop: Some("x".repeat(n as usize % 7 * 50)),
        day: Some(n * 7919 % 101).filter(|day| *day != 50),
        amount: Some(n),
    });
    let sales = Vec::from_iter(sales);
    for keys in [&["day"][..], &["day desc nulls first", "shop"], &["shop desc"], &["amount desc"]]
    {
        let sorting = || through(&sales, Sort::new(keys.to_vec())).batch_size(100);
        let all: Vec<Sale> = rows(&sorting()).await;
        for (skip, count) in [(0, 0), (0, 1), (5, 40), (0, 3000)] {
            let first = sorting().step("first", Limit::new(count as u64).skip(skip as u64));
            assert_eq!(rows::<Sale>(&first).await, all[skip..][..count], "{keys:?}");
        }
    }
}

#[tokio::test]
async fn keys_that_come_again_only_late_keep_their_first_value() {
    const KEYS: i64 = 150_000;
    let totals = GroupBy::new(["key"])
        .aggregate("rows", "count(*)")
        .aggregate("first", "first_value(n)")
        .aggregate("last", "last_value(n)");
    let transformation = Transformation::new("rare")
        .step("numbers", Generate::new(3 * KEYS as u64))
        .step("keys", Compute::new().field("key", format!("n % {KEYS}")))
        .step("totals", totals)
        .memory_limit(64 << 20);
    let totals = rows::<(i64, i64, i64, i64)>(&transformation).await;
    assert_eq!(totals.len() as i64, KEYS);
    for (expected, (key, rows, first, last)) in (0..).zip(totals) {
        assert_eq!((key, rows, first % KEYS, last - first), (expected, 3, key, 2 * KEYS));
    }
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn long_keys_that_differ_late_or_little_sort_stably(
        parts in prop::collection::vec((0..3usize, "[ab]{0,3}", 0..2usize, any::<i16>()), 0..400)
    ) {
        let sale = |(row, (length, middle, end, day)): (i64, (usize, String, usize, i16))| Sale {
            shop: Some(format!("{}{middle}{}", "x".repeat(length * 21), ["", "ÿ-\0-a"][end])),
            day: Some(i64::from(day) << (day % 3 * 20).abs()),
            amount: Some(row),
        };
        let sales = Vec::from_iter((0..).zip(parts).map(sale));
        prop_assert_eq!(block_on(0, rows::<Sale>(&through(&sales, sort()))), sort_model(&sales));
    }
}
