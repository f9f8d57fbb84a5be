//! How loads end: with their input, or stopped or cut off half way.

use samovar::steps::ExecuteSql;
use samovar::{ErrorKind, Transformation};

use super::Database;
use super::transactions::started;
use crate::engine::support::rows;

on_every_database!(
    a_load_that_is_cancelled_gives_back_what_it_truncated,
    an_upsert_that_is_cancelled_or_dropped_holds_no_row,
    a_writer_passes_all_its_rows_on,
);

async fn a_writer_passes_all_its_rows_on(db: &Database) {
    db.numbers(1).await;
    for action in ["truncate: true", "action: upsert, keys: [n]", "action: delete, keys: [n]"] {
        for count in [0, 1, 17] {
            let write = format!("write_table: {{ $db, table: numbers, {action} }}");
            let load = db.load(&format!(" [generate: {count}, {write}, filter: n > 0]"));
            assert_eq!(rows::<u64>(&load.batch_size(16)).await, Vec::from_iter(1..=count));
        }
    }
}

async fn a_load_that_is_cancelled_gives_back_what_it_truncated(db: &Database) {
    db.numbers(100).await;
    let load = db.load(
        "
        - generate: {}
        - compute: { n: -n }
        - write_table: { $db, table: numbers, truncate: true }",
    );
    let run = started(load.batch_size(100)).await;
    run.kill_all_no_wait();
    assert_eq!(run.wait_until_finished().await.unwrap_err().kind(), ErrorKind::Cancelled);
    assert!(run.report().counters("write_table").output > 0);
    assert_eq!(db.rows("SELECT count(*), min(n) FROM numbers").await, ["100,1"]);
}

async fn an_upsert_that_is_cancelled_or_dropped_holds_no_row(db: &Database) {
    db.execute(&["CREATE TABLE t (n int PRIMARY KEY, v int)", "INSERT INTO t VALUES (1, 0)"]).await;
    let upsert = db.load(
        "
        - generate: {}
        - compute: { v: '100' }
        - write_table: { $db, table: t, action: upsert, keys: [n] }
        - select: [n]",
    );
    for (is_dropped, expected) in [(false, "1,1"), (true, "1,2")] {
        let run = started(upsert.clone().batch_size(100)).await;
        if !is_dropped {
            run.kill_all_no_wait();
            run.wait_until_finished().await.unwrap_err();
        }
        drop(run);
        let update = ExecuteSql::new(db.impatient(5), "UPDATE t SET v = v + 1");
        Transformation::new("test").step("update", update).run().await.unwrap();
        assert_eq!(db.rows("SELECT n, v FROM t").await, [expected]);
    }
}

#[cfg(any(feature = "mysql", feature = "postgres"))]
mod cut_off {
    use samovar::{ErrorKind, Status};

    use crate::databases::transactions::{ENDLESS, started};
    use crate::databases::{Database, Kind};
    use crate::engine::support::Journal;

    on_the_servers!(every_listener_and_waiter_hears_of_a_lost_connection);

    /// Ends the other sessions of this test.
    async fn cut(db: &Database) {
        if db.kind == Kind::Postgres {
            let end = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE \
                       application_name = current_setting('application_name') AND pid <> pg_backend_pid()";
            return drop(db.rows(end).await);
        }
        let others = "SELECT id FROM information_schema.processlist \
                      WHERE db = database() AND id <> connection_id()";
        for id in db.rows(others).await {
            // That of an earlier statement may have ended since.
            _ = db.load(&format!(" [execute_sql: {{ $db, sql: KILL {id} }}]")).run().await;
        }
    }

    async fn every_listener_and_waiter_hears_of_a_lost_connection(db: &Database) {
        db.numbers(100).await;
        let heard = Journal::<Status>::new();
        let journal = heard.clone();
        let load = db.load(ENDLESS).on_finished(|_| panic!("broken"));
        let run = started(load.on_finished(move |report| journal.add(report.status))).await;

        let (first, second, ()) =
            tokio::join!(run.wait_until_finished(), run.wait_until_finished(), cut(db));
        for error in [first, second].map(Result::unwrap_err) {
            assert_eq!((error.kind(), error.step()), (ErrorKind::Failed, Some("execute_sql")));
        }
        assert_eq!(heard.entries(), [Status::Failed]);
        assert_eq!(db.rows("SELECT count(*) FROM numbers").await, ["100"]);
    }
}
