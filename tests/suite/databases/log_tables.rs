//! Kettle's log tables.

use std::time::Duration;

use samovar::LogTables;

use super::Database;
use crate::engine::support::{assert_mentions, failure, numbers};

on_every_database!(
    runs_steps_and_snapshots_are_recorded,
    a_log_that_cannot_be_written_fails_the_run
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

async fn a_log_that_cannot_be_written_fails_the_run(db: &Database) {
    db.numbers(1).await;
    let error = failure(&numbers(1).listener(LogTables::new(&db.url, "runs"))).await;
    assert_mentions(&error, "cannot write the log tables: there is no table `runs`");
}
