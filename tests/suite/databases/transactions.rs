//! Steps of one run share a transaction, and leave nothing behind.

use std::sync::Arc;

use samovar::steps::{ExecuteSql, When, for_each};
use samovar::{ErrorKind, Run, Transformation};
use tokio::sync::Notify;

use super::{Database, Kind};
use crate::engine::support::{TINY_MEMORY, assert_mentions, failure};

on_every_database!(
    steps_that_change_the_same_rows_do_not_deadlock,
    a_table_can_be_read_and_replaced_in_one_run,
    a_failure_elsewhere_rolls_back_every_step,
    a_killed_run_leaves_no_lock,
    a_statement_that_is_running_is_stopped,
    waiting_for_a_lock_ends,
);

/// Starts a run, and waits until a row has left its last step.
pub async fn started(transformation: Transformation) -> Run {
    let seen = Arc::new(Notify::new());
    let notify = Arc::clone(&seen);
    let watched = transformation.step("seen", for_each(move |_: i64| notify.notify_one()));
    let run = watched.execute().await.unwrap();
    tokio::select! {
        () = seen.notified() => run,
        ended = run.wait_until_finished() => panic!("it has ended: {ended:?}"),
    }
}

/// Deletes the rows of `numbers`, and never ends.
pub const ENDLESS: &str = "
    - generate: {}
    - throttle: 1000
    - execute_sql: { $db, when: each_row, sql: 'DELETE FROM numbers WHERE n = ?', parameters: [n] }";

async fn steps_that_change_the_same_rows_do_not_deadlock(db: &Database) {
    db.execute(&["CREATE TABLE t (n int PRIMARY KEY, a int, b int)"]).await;
    let load = db.load(
        "
        - { name: up, generate: 2000 }
        - compute: { a: '1' }
        - write_table: { $db, table: t, action: upsert, keys: [n] }
        - { from: up, compute: { n: 2001 - n, b: '1' } }
        - write_table: { $db, table: t, action: upsert, keys: [n] }",
    );
    load.batch_size(100).chaining(false).run().await.unwrap();
    assert_eq!(db.rows("SELECT count(*) FROM t WHERE a = b").await, ["2000"]);
}

async fn a_table_can_be_read_and_replaced_in_one_run(db: &Database) {
    db.numbers(50_000).await;
    for (truncate, expected) in [(true, "50000,100001"), (false, "100000,100001")] {
        let load = db.load(&format!(
            "
            - read_table: {{ $db, table: numbers }}
            - compute: {{ n: n + 100000 }}
            - write_table: {{ $db, table: numbers, truncate: {truncate} }}"
        ));
        load.memory_limit(TINY_MEMORY).run().await.unwrap();
        assert_eq!(db.rows("SELECT count(*), min(n) FROM numbers").await, [expected]);
    }
}

async fn a_failure_elsewhere_rolls_back_every_step(db: &Database) {
    db.numbers(3).await;
    let load = db.load(
        "
        - generate: 10
        - write_table: { $db, table: numbers, truncate: true }
        - sort: [n]
        - abort: { message: enough }",
    );
    assert_mentions(&failure(&load).await, "enough");
    assert_eq!(db.rows("SELECT count(*) FROM numbers").await, ["3"]);
}

async fn assert_is_untouched_and_free(db: &Database) {
    let update = ExecuteSql::new(db.impatient(5), "UPDATE numbers SET n = -n");
    Transformation::new("test").step("update", update).run().await.unwrap();
    assert_eq!(db.rows("SELECT count(*) FROM numbers").await, ["100"]);
}

async fn a_killed_run_leaves_no_lock(db: &Database) {
    db.numbers(100).await;
    let run = started(db.load(ENDLESS)).await;
    run.kill_all_no_wait();
    assert_eq!(run.wait_until_finished().await.unwrap_err().kind(), ErrorKind::Cancelled);
    assert_is_untouched_and_free(db).await;
    db.execute(&["UPDATE numbers SET n = -n"]).await;
    drop(started(db.load(ENDLESS)).await);
    assert_is_untouched_and_free(db).await;
}

async fn a_statement_that_is_running_is_stopped(db: &Database) {
    db.numbers(100).await;
    let slow = "SELECT sum(a.n + b.n + c.n + d.n + e.n + f.n) \
                FROM numbers a, numbers b, numbers c, numbers d, numbers e, numbers f";
    let load =
        db.load(" [generate: 1, write_table: { $db, table: numbers, action: delete, keys: [n] }]");

    let load = load.step("slow", ExecuteSql::new(&db.url, slow).when(When::End));
    let run = load.execute().await.unwrap();
    while run.report().counters("slow").read == 0 {
        tokio::task::yield_now().await;
    }
    run.kill_all_no_wait();
    run.wait_until_finished().await.unwrap_err();
    assert_is_untouched_and_free(db).await;
}

async fn waiting_for_a_lock_ends(db: &Database) {
    db.numbers(100).await;
    let run = started(db.load(ENDLESS)).await;
    let delete = ExecuteSql::new(db.impatient(1), "DELETE FROM numbers");
    let error = failure(&Transformation::new("test").step("delete", delete)).await;
    assert_mentions(
        &error,
        if db.kind == Kind::Odbc { "lock timeout" } else { "raise `lock_timeout`" },
    );
    run.kill_all_no_wait();
    run.wait_until_finished().await.unwrap_err();
}
