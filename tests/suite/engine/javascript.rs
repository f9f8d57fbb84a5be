//! The `javascript` step.

use std::sync::Arc;

use samovar::steps::{Compute, JavaScript, Limit, Select, for_each};
use samovar::{ErrorKind, Transformation, Type};
use tokio::sync::Notify;

use super::support::*;
use crate::recovery::support::assert_resumes;

fn scripted(count: u64, script: JavaScript) -> Transformation {
    numbers(count).batch_size(2).step("script", script)
}

#[tokio::test]
async fn variables_last_and_rows_are_skipped_and_added() {
    let script = JavaScript::new("total += n; if (n == 2) skip(); let label = variables.tag + n")
        .start("var total = 0; emit({ label: 'start' })")
        .end("emit({ total })")
        .variable("tag", "#")
        .field("total", Type::Integer)
        .field("label", Type::String);
    let expected = ["n,total,label", ",,start", "1,1,#1", "3,6,#3", ",6,"];
    assert_eq!(table(&scripted(3, script)).await, expected);
}

#[tokio::test]
async fn every_type_passes_through_unharmed() {
    let values = [
        ("big", "9007199254740993 + n", Type::Integer),
        (
            "exact",
            "cast('1234.123456789012345678' as decimal(30, 18))",
            Type::Decimal { precision: 30, scale: 18 },
        ),
        ("moment", "timestamp '9999-12-31 23:59:59.000001'", Type::Timestamp),
        ("day", "date '1815-12-10'", Type::Date),
        ("bytes", "decode('00ff', 'hex')", Type::Binary),
        ("ratio", "n / 3.0", Type::Number),
        ("is_odd", "n % 2 = 1", Type::Boolean),
        ("text", "'é😀'", Type::String),
    ];
    let mut fields = Compute::new();
    let mut script = JavaScript::new(values.map(|it| it.0).join("; "));
    for (name, sql, kind) in values {
        (fields, script) = (fields.field(name, sql), script.field(name, kind));
    }
    let before = numbers(3).step("values", fields);
    assert_eq!(table(&before.clone().step("script", script)).await, table(&before).await);
}

#[tokio::test]
async fn a_bad_row_is_rejected_with_the_line_or_the_field() {
    let script = "var half = n / 2, big = n == 6 ? 2 ** 60 : 0;\nif (n == 2) null.length";
    let script = JavaScript::new(script).field("big", Type::Integer).field("half", Type::Integer);
    let rejected = scripted(6, script.clone()).step("why", Select::keep(["error_description"]));
    let why: Vec<String> = rows(&rejected.from(["script.errors"])).await;
    assert_eq!(why.len(), 5);
    assert!(why[0].contains("`half`") && why[4].contains("2^53"), "{why:?}");
    assert!(why[1].starts_with("line 2 of the script: TypeError"), "{why:?}");
    assert_mentions(&failure(&scripted(6, script)).await, "`half`");
}

#[tokio::test]
async fn wrong_syntax_is_found_before_the_run() {
    let error = failure(&scripted(1, JavaScript::new("n").end("\n)"))).await;
    assert_eq!(error.kind(), ErrorKind::Invalid);
    assert_mentions(&error, "line 2 of the end script");
}

#[tokio::test]
async fn memory_and_the_stack_are_limited() {
    let hoarding =
        JavaScript::new("var all = []; for (;;) all.push('x'.repeat(9999) + all.length)");
    assert_mentions(&failure(&scripted(1, hoarding.memory_limit(4 << 20))).await, "of memory");
    let recursing = JavaScript::new("function deeper() { return deeper() + 1 } deeper()");
    assert_mentions(&failure(&scripted(1, recursing)).await, "stack");
}

#[tokio::test]
async fn an_endless_script_can_be_cancelled() {
    for endless in ["for (;;) try { for (;;) {} } catch {}", "/(a+)+b/.test('a'.repeat(99))"] {
        let started = Arc::new(Notify::new());
        let seen = Arc::clone(&started);
        let script = JavaScript::new(format!("if (n == 3) {{ {endless} }}"));
        let run = scripted(3, script).step("watch", for_each(move |_: i64| seen.notify_one()));
        let run = run.execute().await.unwrap();
        finishes(started.notified()).await;
        run.kill_all_no_wait();
        let error = finishes(run.wait_until_finished()).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Cancelled);
    }
}

#[tokio::test]
async fn endless_rows_stop_when_they_are_no_longer_wanted() {
    let script = JavaScript::new("for (var i = 0; ; i++) emit({ i })").field("i", Type::Integer);
    let first = scripted(1, script).step("first", Limit::new(2));
    assert_eq!(table(&first).await, ["n,i", "1,0", "1,1"]);
}

// A paused clock would run on while the script's thread works.
#[tokio::test]
async fn a_stateless_script_resumes() {
    assert_resumes(50, |wire| {
        let script = JavaScript::new("var twice = n * 2").field("twice", Type::Integer).stateless();
        numbers(20_000).batch_size(8).step("script", script).step("wire", wire)
    })
    .await;
}
