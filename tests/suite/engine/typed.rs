//! Closures, streams and serde types as steps and rows.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use chrono::{DateTime, NaiveDate, NaiveDateTime, Utc};
use futures::{StreamExt, stream};
use samovar::arrow::array::{ArrayRef, Int32Array, RecordBatch, StringArray};
use samovar::steps::{
    Compute, Log, Select, channel, filter, flat_map, from_batches, from_iter, from_stream, map,
    map_async, try_from_stream, try_map, try_map_async,
};
use samovar::{Error, ErrorKind, Record, Transformation, Type};
use serde::{Deserialize, Serialize};

use super::support::*;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Order {
    id: u32,
    note: Option<String>,
    weight: f32,
    due: Option<NaiveDate>,
    placed: NaiveDateTime,
    paid: DateTime<Utc>,
    state: State,
    address: Option<Address>,
    tags: Vec<String>,
    extras: BTreeMap<String, i64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum State {
    Open,
    Held { days: u8 },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Address {
    city: String,
    since: NaiveDate,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Number {
    n: i64,
}

fn orders() -> Vec<Order> {
    let plain = Order {
        id: 1,
        note: None,
        weight: 0.1,
        due: None,
        placed: "2024-02-29T12:30:00".parse().unwrap(),
        paid: "1969-12-31T23:59:59.000001Z".parse().unwrap(),
        state: State::Open,
        address: None,
        tags: Vec::new(),
        extras: BTreeMap::new(),
    };
    let full = Order {
        note: Some(String::new()),
        due: Some("9999-12-31".parse().unwrap()),
        state: State::Held { days: 3 },
        address: Some(Address { city: "Tula".into(), since: "1778-01-01".parse().unwrap() }),
        tags: vec!["a \"gift\"".into()],
        extras: [("cups".into(), 6)].into(),
        ..plain.clone()
    };
    vec![plain, full]
}

fn values<T: Record>(values: Vec<T>) -> Transformation {
    Transformation::new("typed").step("values", from_iter(values))
}

/// Values after a trip through Arrow.
async fn round_trip<T: Record>(sent: Vec<T>) -> Vec<T> {
    rows(&values(sent).step("as columns", Select::all())).await
}

async fn after_seconds(seconds: u64) -> u64 {
    tokio::time::sleep(Duration::from_secs(seconds)).await;
    seconds
}

#[tokio::test]
async fn structs_survive_a_trip_through_columns() {
    assert_eq!(round_trip(orders()).await, orders());
}

#[tokio::test]
async fn other_types_survive_it_too() {
    assert_eq!(round_trip(vec![Some(1), None]).await, [Some(1), None]);
    assert_eq!(round_trip(vec![(1, 'a')]).await, [(1, 'a')]);
    assert_eq!(round_trip(vec![vec![1u8, 2]]).await, [[1, 2]]);
    assert_eq!(round_trip(vec![f64::INFINITY]).await, [f64::INFINITY]);
    assert_eq!(round_trip(vec![Duration::new(1, 2)]).await, [Duration::new(1, 2)]);
}

#[tokio::test]
async fn types_that_take_any_shape_survive_it_too() {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    #[serde(tag = "type")]
    enum Payment {
        Card { last_digits: u16 },
    }
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Event {
        payment: Option<Payment>,
        details: serde_json::Value,
        text: String,
    }
    let payment = Payment::Card { last_digits: 1234 };
    let events = vec![
        Event { payment: None, details: "[plain".into(), text: String::new() },
        Event { payment: Some(payment.clone()), details: [1, 2].into(), text: "[1]".into() },
    ];

    assert_eq!(round_trip(events.clone()).await, events);
    assert_eq!(round_trip(vec![payment.clone()]).await, [payment]);
}

#[tokio::test]
async fn a_struct_s_fields_have_the_nearest_types() {
    use Type::*;
    let (schema, _) = values(orders()).batches().await.unwrap();
    let types: Vec<_> =
        schema.fields().iter().map(|it| Type::of(it.data_type()).unwrap()).collect();
    assert_eq!(types[..7], [Integer, String, Number, Date, Timestamp, Timestamp, String]);
}

#[tokio::test]
async fn a_value_that_does_not_fit_is_an_error_in_either_direction() {
    let too_large = values(vec![u64::MAX]).step("as columns", Select::all());
    assert_mentions(&failure(&too_large).await, "18446744073709551615");

    let error = numbers(300).collect::<u8>().await.unwrap_err();
    assert_eq!(error.field(), Some("n"));
    let nulls = numbers(1).step("null", Compute::new().field("n", "nullif(n, 1)"));
    assert_mentions(&nulls.collect::<Number>().await.unwrap_err(), "`Option`");
    assert_mentions(&numbers(1).collect::<Address>().await.unwrap_err(), "no field `city`");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 3)]
async fn closures_keep_the_order_of_rows_on_many_cores() {
    let copies = |n: i64| (0..n % 4).map(move |copy| n * 10 + copy);
    let expected: Vec<i64> = (1..=20_000).map(|n| n + 1).flat_map(copies).collect();
    let mapped = numbers(20_000)
        .step("next", map(|Number { n }| n + 1))
        .step("copies", flat_map(copies))
        .step("odd", filter(|n: &i64| n % 2 == 1));
    let expected: Vec<i64> = expected.into_iter().filter(|n| n % 2 == 1).collect();

    assert_eq!(rows::<i64>(&mapped.batch_size(500)).await, expected);
}

#[tokio::test]
async fn flat_map_reads_its_iterator_only_as_rows_are_wanted() {
    let unending = numbers(1).step("onward", flat_map(|n: i64| n..));
    let first = unending.step("first", samovar::steps::Limit::new(3));
    assert_eq!(rows::<i64>(&first).await, [1, 2, 3]);
}

#[tokio::test]
async fn a_filter_keeps_the_fields_that_its_type_lacks() {
    let squares = numbers(3).step("squares", Compute::new().field("square", "n * n"));
    let odd = squares.step("odd", filter(|row: &Number| row.n % 2 == 1));
    assert_eq!(table(&odd).await, ["n,square", "1,1", "3,9"]);
}

#[tokio::test]
async fn a_closure_s_error_fails_the_run_or_goes_to_the_error_hop() {
    let words = || values(vec!["1".to_owned(), "two".into(), "3".into()]);
    let parse = |word: String| word.parse::<i64>();
    let parsers: [&dyn Fn() -> Transformation; 2] =
        [&|| words().step("parse", try_map(parse)), &|| {
            words().step("parse", try_map_async(2, move |word| async move { parse(word) }))
        }];
    for parsed in parsers {
        assert_mentions(&failure(&parsed()).await, "invalid digit");

        let good = Journal::<i64>::new();
        let split = parsed().step("good", good.sink()).step("bad", Log::new());
        let bad = table(&split.from(["parse.errors"])).await;
        assert_eq!(bad[1..], ["two,1,invalid digit found in string,,rejected"]);
        assert_eq!(good.entries(), [1, 3]);
    }
}

#[tokio::test(start_paused = true)]
async fn map_async_keeps_the_order_unless_told_otherwise() {
    let waits = |step| values(vec![3u64, 1, 2]).step("wait", step);
    assert_eq!(rows::<u64>(&waits(map_async(3, after_seconds))).await, [3, 1, 2]);
    assert_eq!(rows::<u64>(&waits(map_async(3, after_seconds).unordered())).await, [1, 2, 3]);
}

#[tokio::test(start_paused = true)]
async fn map_async_reaches_its_bound_and_never_passes_it() {
    for is_ordered in [true, false] {
        let (under_way, counts) = (Arc::new(AtomicUsize::new(0)), Journal::<usize>::new());
        let journal = counts.clone();
        let step = map_async(4, move |n: u64| {
            journal.add(under_way.fetch_add(1, SeqCst) + 1);
            let under_way = Arc::clone(&under_way);
            async move {
                after_seconds(1 + n % 3).await;
                under_way.fetch_sub(1, SeqCst);
                n
            }
        });
        let calls = numbers(30).step("calls", if is_ordered { step } else { step.unordered() });

        assert_eq!(sorted(rows::<u64>(&calls.batch_size(3)).await), Vec::from_iter(1..=30));
        assert_eq!(counts.entries().into_iter().max(), Some(4));
    }
}

#[tokio::test(start_paused = true)]
async fn a_stream_is_polled_only_as_fast_as_rows_are_taken() {
    let polled = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&polled);
    let counting = stream::repeat_with(move || counter.fetch_add(1, SeqCst));
    let source = Transformation::new("lazy").step("source", from_stream(counting)).batch_size(10);
    let mut rows = source.stream::<usize>().await.unwrap();
    assert_eq!(rows.next().await.unwrap().unwrap(), 0);
    until_idle().await;
    assert!(polled.load(SeqCst) <= 50);

    let run = rows.run().clone();
    drop(rows);
    assert_eq!(run.wait_until_finished().await.unwrap_err().kind(), ErrorKind::Cancelled);
}

#[tokio::test]
async fn a_stream_s_error_fails_the_run_and_a_stream_serves_one_run() {
    let broken = try_from_stream(stream::iter([Ok(1), Err("the line is down")]));
    let source = Transformation::new("broken").step("source", broken);
    assert_mentions(&source.collect::<i64>().await.unwrap_err(), "the line is down");
    assert_eq!(failure(&source).await.kind(), ErrorKind::Init);
}

#[tokio::test(start_paused = true)]
async fn each_value_of_a_feed_comes_out_without_waiting_for_more() {
    let (feed, source) = channel::<i64>(1);
    let fed = Transformation::new("fed").step("fed", source);
    let doubled = fed.step("doubled", Compute::new().field("value", "value * 2")).chaining(false);
    let mut rows = doubled.stream::<i64>().await.unwrap();
    for value in 1..=3 {
        feed.send(value).await.unwrap();
        assert_eq!(finishes(rows.next()).await.unwrap().unwrap(), value * 2);
    }
    feed.finish();
    assert!(finishes(rows.next()).await.is_none());
}

#[tokio::test]
async fn a_feed_that_is_dropped_unfinished_fails_the_run() {
    let (feed, source) = channel::<i64>(1);
    drop(feed);
    let error = failure(&Transformation::new("fed").step("fed", source)).await;
    assert_mentions(&error, "dropped unfinished");
}

#[tokio::test]
async fn arrow_batches_come_in_as_the_nearest_types_and_are_counted() {
    let batch = RecordBatch::try_from_iter([
        ("id", Arc::new(Int32Array::from(vec![Some(1), None])) as ArrayRef),
        ("name", Arc::new(StringArray::from(vec!["a", "b"]))),
    ])
    .unwrap();
    let source = || {
        let batches = [batch.clone(), batch.slice(0, 0), batch.slice(1, 1)].map(Ok::<_, Error>);
        Transformation::new("arrow").step("in", from_batches(batch.schema(), stream::iter(batches)))
    };

    assert_eq!(table(&source()).await, ["id,name", "1,a", ",b", ",b"]);
    assert_eq!(source().run().await.unwrap().counters("in").input, 3);
}

#[tokio::test]
async fn batches_go_out_no_larger_than_the_batch_size() {
    let sorted = numbers(10).step("sorted", samovar::steps::Sort::new(["n desc"])).batch_size(4);
    let (_, batches) = sorted.batches().await.unwrap();
    let sizes: Vec<usize> = batches.map(|batch| batch.unwrap().num_rows()).collect().await;
    assert_eq!(sizes, [4, 4, 2]);
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Line {
    #[serde(alias = "qty", alias = "Quantity")]
    quantity: i64,
    #[serde(alias = "status")]
    state: State,
    #[serde(alias = "day")]
    due: NaiveDate,
    #[serde(alias = "to")]
    address: Option<Address>,
}

#[tokio::test]
async fn an_alias_is_another_name_to_read_a_field_by_and_no_field_itself() {
    let due = NaiveDate::from_ymd_opt(2026, 1, 31).unwrap();
    let lines = vec![Line { quantity: 3, state: State::Open, due, address: None }];
    assert_eq!(table(&values(lines.clone())).await[0], "quantity,state,due,address");
    assert_eq!(round_trip(lines.clone()).await, lines);

    let other_names = Select::all().rename("quantity", "qty").rename("due", "day");
    assert_eq!(rows::<Line>(&values(lines.clone()).step("renamed", other_names)).await, lines);
}

#[tokio::test]
async fn a_feed_may_have_any_capacity() {
    for capacity in [0, usize::MAX] {
        let (feed, source) = channel::<i64>(capacity);
        feed.send(7).await.unwrap();
        feed.finish();
        assert_eq!(rows::<i64>(&Transformation::new("fed").step("fed", source)).await, [7]);
    }
}
