//! The built-in steps that take rows as they come.

use samovar::steps::{
    Abort, Append, Compute, Generate, Limit, Log, Rows, Select, Sequence, Throttle,
};
use samovar::{ErrorKind, Transformation, Type, Value};

use super::support::*;

fn person() -> Transformation {
    let row = [("id", "7".into()), ("name", "Ada".into()), ("age", 36.into())];
    Transformation::new("person").step("person", Rows::new().row(row))
}

#[tokio::test]
async fn copies_of_generate_share_the_numbers() {
    for count in [0, 2, 10] {
        let shared = numbers(count).copies(3).batch_size(2);
        assert_eq!(sorted(rows::<u64>(&shared).await), Vec::from_iter(1..=count));
    }
}

#[tokio::test]
async fn inline_rows_keep_their_values_and_lack_nothing_but_nulls() {
    let inline = Rows::new().row([("code", "007".into()), ("rate", 1.5.into())]).row([
        ("code", "${not a parameter}".into()),
        ("on", true.into()),
        ("rate", Value::Null),
    ]);
    let inline = Transformation::new("inline").step("rows", inline);
    assert_eq!(table(&inline).await, ["code,rate,on", "007,1.5,", "${not a parameter},,true"]);
}

#[tokio::test]
async fn compute_replaces_in_place_and_sees_earlier_fields() {
    let compute = Compute::new().field("age", "age + 1").field("text", "name || ' is ' || age");
    let older = person().step("older", compute);
    assert_eq!(table(&older).await, ["id,name,age,text", "7,Ada,37,Ada is 37"]);
}

#[tokio::test]
async fn select_keeps_drops_renames_and_converts() {
    for (select, expected) in [
        (Select::keep(["age", "id"]), ["age,id", "36,7"]),
        (Select::drop(["name"]), ["id,age", "7,36"]),
        (Select::all().rename("id", "age").rename("age", "id"), ["age,name,id", "7,Ada,36"]),
        (Select::keep(["id"]).convert("id", Type::Number), ["id", "7.0"]),
    ] {
        assert_eq!(table(&person().step("select", select)).await, expected);
    }
}

#[tokio::test]
async fn select_changes_no_value_silently() {
    let halves = numbers(3).step("half", Compute::new().field("half", "n / 2.0"));
    let error = failure(&halves.step("whole", Select::all().convert("half", Type::Integer))).await;
    assert_eq!(error.field(), Some("half"));
    assert_mentions(&error, "0.5");
}

#[tokio::test]
async fn a_sequence_runs_across_batches_and_does_not_wrap() {
    let lines = numbers(3).step("lines", Sequence::new("line").start(10).increment(-10));
    assert_eq!(rows::<(i64, i64)>(&lines.batch_size(2)).await, [(1, 10), (2, 0), (3, -10)]);

    let last = |count| numbers(count).step("lines", Sequence::new("line").start(i64::MAX));
    assert_eq!(rows::<(i64, i64)>(&last(1)).await, [(1, i64::MAX)]);
    assert_mentions(&failure(&last(2)).await, "largest integer");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_limit_ends_an_endless_source() {
    for chaining in [true, false] {
        let source = endless().step("same", Compute::new().field("n", "n + 0")).chaining(chaining);
        let page = source.clone().step("page", Limit::new(3).skip(15));
        assert_eq!(rows::<i64>(&page).await, [16, 17, 18]);
        assert!(rows::<i64>(&source.step("none", Limit::new(0))).await.is_empty());
    }
}

#[tokio::test]
async fn a_limit_takes_no_rows_from_a_writer_or_another_reader() {
    for chaining in [true, false] {
        let limited = numbers(100)
            .step("writer", probe(Fault::None).0)
            .step("first", Limit::new(1))
            .step("other", Log::new())
            .from(["numbers"]);
        let report = limited.batch_size(3).chaining(chaining).run().await.unwrap();
        assert_eq!((report.counters("writer").read, report.counters("other").read), (100, 100));
    }
}

#[tokio::test]
async fn append_gives_its_inputs_in_turn() {
    let appended = numbers(2)
        .step("none", Generate::new(0))
        .step("more", Generate::new(3))
        .step("all", Append::new(["more", "none", "numbers"]));
    assert_eq!(rows::<i64>(&appended.batch_size(1)).await, [1, 2, 3, 1, 2]);
}

#[tokio::test]
async fn abort_shows_the_first_row_past_its_allowance() {
    let guarded = |count| {
        numbers(count)
            .step("guard", Abort::new("too even").when("n % 2 = 0").after(2))
            .batch_size(3)
    };
    assert_eq!(rows::<i64>(&guarded(5)).await, [1, 2, 3, 4, 5]);
    assert_eq!(failure(&guarded(9)).await.message(), "too even (n = 6)");
}

#[tokio::test(start_paused = true)]
async fn copies_of_a_throttle_share_its_rate() {
    for copies in [1, 2] {
        let slow = numbers(100).step("slow", Throttle::new(10.0)).copies(copies);
        let start = tokio::time::Instant::now();
        assert_eq!(rows::<i64>(&slow).await.len(), 100);
        // The clock is virtual, and the first rows leave at once.
        assert_eq!(start.elapsed().as_secs(), 9);
    }
}

#[cfg(feature = "cli")]
#[tokio::test]
async fn log_shows_the_chosen_fields_of_the_first_rows() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let subscriber = tracing_subscriber::fmt().with_ansi(false).with_writer(file.reopen().unwrap());
    // With a single subscriber, tracing lets another test's thread decide what is enabled.
    let _second = tracing::Dispatch::new(tracing_subscriber::registry());
    let _logging = tracing::subscriber::set_default(subscriber.finish());
    let squares = numbers(5).step("squares", Compute::new().field("square", "n * n"));
    let logged = squares.step("log", Log::new().message("seen").fields(["square"]).rows(2));

    assert_eq!(rows::<(i64, i64)>(&logged).await.len(), 5);
    let log = std::fs::read_to_string(file.path()).unwrap();
    let seen: Vec<_> = log.lines().filter_map(|line| line.split("seen: ").nth(1)).collect();
    assert_eq!(seen, ["square = 1", "square = 4"]);
}

#[tokio::test]
async fn steps_whose_result_depends_on_all_rows_refuse_copies() {
    for copied in [
        numbers(1).step("step", Limit::new(1)),
        numbers(1).step("step", Sequence::new("line")),
        numbers(1).step("step", samovar::steps::Sort::new(["n"])),
    ] {
        let error = failure(&copied.copies(2)).await;
        assert_eq!(error.kind(), ErrorKind::Invalid);
        assert_mentions(&error, "it cannot have copies");
    }
}
