//! Kettle's log tables.

use std::time::Duration;

use samovar::{LogTables, Status, Transformation};

use super::Database;
use crate::engine::support::{assert_mentions, failure, numbers};
use crate::files::assert_says;

on_every_database!(
    runs_steps_and_snapshots_are_recorded,
    a_run_deletes_only_its_own_old_rows,
    a_log_that_cannot_be_written_fails_the_run,
    a_log_table_that_is_gone_at_the_end_fails_the_run,
);

async fn runs_steps_and_snapshots_are_recorded(db: &Database) {
    let log = LogTables::new(&db.url, "runs").steps("steps").performance("snapshots");
    let log = log.lines("LINES_OUTPUT", "load").create();
    let load = db.load(" [{ name: make, generate: 5 }, { name: load, write_table: { $db, table: t, create: true, keys: [n] } }]");
    let load = load.listener(log).snapshot_every(Duration::from_millis(1));
    load.run().await.unwrap();
    // The same keys again.
    failure(&load).await;

    let runs = "SELECT id_batch, status, lines_output, lines_read, errors FROM runs ORDER BY 1";
    assert_eq!(db.rows(runs).await, ["1,end,5,0,0", "2,stop,0,0,1"]);
    let window = "SELECT b.id_batch FROM runs a JOIN runs b ON b.startdate = a.enddate WHERE b.log_field LIKE '%load%'";
    assert_eq!(db.rows(window).await, ["2"]);
    let steps =
        "SELECT stepname, lines_read, lines_written FROM steps WHERE id_batch = 1 ORDER BY 1";
    assert_eq!(db.rows(steps).await, ["load,5,5", "make,0,5"]);
    let total = "SELECT stepname FROM snapshots WHERE id_batch = 1 GROUP BY stepname HAVING sum(lines_output) = 5";
    assert_eq!(db.rows(total).await, ["load"]);
}

async fn a_run_deletes_only_its_own_old_rows(db: &Database) {
    let run = async |name: &str| {
        let tables =
            format!("{{ url: '{}', runs: {{ table: runs, keep_days: 7 }}, create: true }}", db.url);
        let yaml = format!("{{ name: {name}, log_tables: {tables}, steps: [generate: 1] }}");
        Transformation::parse(&yaml).unwrap().run().await.unwrap();
    };
    run("daily").await;
    run("monthly").await;
    let aging = " [execute_sql: { $db, sql: \"UPDATE runs SET logdate = '2001-01-01 00:00:00'\" }]";
    db.load(aging).run().await.unwrap();
    run("daily").await;
    let left = db.rows("SELECT id_batch, transname FROM runs ORDER BY 1").await;
    assert_eq!(left, ["2,monthly", "3,daily"]);
}

async fn a_log_that_cannot_be_written_fails_the_run(db: &Database) {
    db.numbers(1).await;
    let error = failure(&numbers(1).listener(LogTables::new(&db.url, "runs"))).await;
    assert_mentions(&error, "cannot write the log tables: there is no table `runs`");
}

async fn a_log_table_that_is_gone_at_the_end_fails_the_run(db: &Database) {
    numbers(1).listener(LogTables::new(&db.url, "runs").create()).run().await.unwrap();
    let dropping = db.load(" [execute_sql: { $db, sql: DROP TABLE runs }]");
    let run = dropping.listener(LogTables::new(&db.url, "runs")).execute().await.unwrap();
    assert_says(run.wait_until_finished().await.unwrap_err(), &["the log tables", "runs"]);
    assert_eq!(run.report().status, Status::Failed);
}

#[cfg(feature = "postgres")]
#[tokio::test]
async fn a_log_whose_database_hangs_up_fails_the_run() {
    let server = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("postgres://nobody@{}/log", server.local_addr().unwrap());
    let logged = numbers(1).listener(LogTables::new(&url, "runs"));
    tokio::select! {
        error = failure(&logged) => assert_says(error, &["cannot write the log tables: cannot open"]),
        () = async { while server.accept().await.is_ok() {} } => panic!("the server has failed"),
    }
}
