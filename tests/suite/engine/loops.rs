//! `iterate` and `repeat`.

use samovar::Transformation;
use samovar::step::StepConfig;
use samovar::steps::{
    Compute, Filter, Generate, GroupBy, Iterate, Lookup, Repeat, Rows, Sort, Throttle, flat_map,
};

/// Each number goes round until it reaches 1.
fn collatz(count: u64, copies: u64) -> Transformation {
    let next = Compute::new()
        .field("n", "case when n % 2 = 0 then n / 2 else 3 * n + 1 end")
        .field("steps", "steps + 1");
    Transformation::new("collatz")
        .step("numbers", Generate::new(count))
        .step("start", Compute::new().field("steps", "0"))
        .step("loop", Iterate::new())
        .step("open", Filter::new("n > 1"))
        .step("next", next)
        .copies(copies)
        .step("again", Repeat::new("loop"))
        .step(
            "total",
            GroupBy::all().aggregate("numbers", "count(*)").aggregate("steps", "sum(steps)"),
        )
        .from(["open.false"])
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_loop_ends_when_it_is_empty() {
    let steps = |start| {
        std::iter::successors(Some(start), |n| {
            (*n > 1).then(|| if n % 2 == 0 { n / 2 } else { 3 * n + 1 })
        })
        .count() as i64
            - 1
    };
    let expected = (200, (1..=200i64).map(steps).sum());
    for (copies, chaining, batch_size) in [(1, true, 8192), (1, false, 7), (3, true, 16)] {
        let run =
            collatz(200, copies).chaining(chaining).batch_size(batch_size).channel_capacity(1);
        assert_eq!(run.collect::<(i64, i64)>().await.unwrap(), [expected]);
    }
    assert_eq!(collatz(0, 1).collect::<(i64, Option<i64>)>().await.unwrap(), [(0, None)]);
}

#[tokio::test]
async fn a_loop_that_multiplies_its_rows_cannot_deadlock() {
    let tree = Transformation::new("tree")
        .step("root", Rows::new().row([("value", 0.into())]))
        .step("loop", Iterate::new())
        .step("inner", Filter::new("value < 13"))
        .step("children", flat_map(|depth: i64| [depth + 1; 2]))
        .step("again", Repeat::new("loop"))
        .step("leaves", GroupBy::all().aggregate("count", "count(*)"))
        .from(["inner.false"]);
    let cramped = tree.chaining(false).batch_size(8).channel_capacity(1).memory_limit(1);
    assert_eq!(cramped.collect::<i64>().await.unwrap(), [1 << 13]);
}

/// Counts to 3, with `inside` on the way round.
fn counting(inside: impl StepConfig) -> Transformation {
    Transformation::new("counting")
        .step("table", Rows::new().row([("n", 2.into()), ("name", "two".into())]))
        .step("one", Generate::new(1))
        .step("loop", Iterate::new())
        .step("inside", inside)
        .step("next", Compute::new().field("n", "n + 1"))
        .step("low", Filter::new("n <= 3"))
        .step("again", Repeat::new("loop"))
        .step("seen", Filter::new("true"))
        .from(["inside"])
}

#[tokio::test(start_paused = true)]
async fn no_timeout_ends_a_slow_loop() {
    assert_eq!(counting(Throttle::new(0.0001)).collect::<i64>().await.unwrap(), [1, 2, 3]);
}

#[tokio::test]
async fn a_loop_can_look_things_up() {
    let named: Vec<(i64, Option<String>)> =
        counting(Lookup::new("table").key("n")).collect().await.unwrap();
    assert_eq!(named, [(1, None), (2, Some("two".into())), (3, None)]);
}

#[tokio::test]
async fn a_loop_that_could_never_end_is_refused() {
    let error = counting(Sort::new(["n"])).check().await.unwrap_err();
    assert_eq!(
        (error.step(), error.message()),
        (Some("inside"), "it cannot be inside the loop `loop`")
    );

    let open = Transformation::new("open").step("one", Generate::new(1));
    let error = open.clone().step("loop", Iterate::new()).check().await.unwrap_err();
    assert!(error.message().starts_with("a loop needs exactly one `repeat`"), "{error}");
    let error = open.step("again", Repeat::new("one")).check().await.unwrap_err();
    assert_eq!(error.message(), "there is no `iterate` step `one` before this one");
}
