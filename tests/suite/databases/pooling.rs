//! Connections that the runs of an engine hand on.

use samovar::Engine;

use super::Database;
use crate::engine::support::{failure, table};

on_the_servers!(a_connection_is_used_again_as_good_as_new, one_that_has_been_cut_is_replaced);

/// The server's number for the connection that a run on `engine` gets, and a value of `sql`.
async fn ask(db: &Database, engine: &Engine, sql: &str) -> (String, String) {
    let id = db.pick(["", "pg_backend_pid()", "connection_id()"]);
    let read =
        db.load(&format!(" [read_table: {{ $db, query: 'SELECT {id} AS id, {sql} AS it' }}]"));
    let row = table(&read.engine(engine)).await.remove(1);
    row.split_once(',').map(|(id, it)| (id.into(), it.into())).unwrap()
}

async fn a_connection_is_used_again_as_good_as_new(db: &Database) {
    let engine = Engine::new();
    db.execute(&["CREATE TABLE t (n bigint)"]).await;
    let (first, _) = ask(db, &engine, "1").await;

    let untidy = db.load(
        " [{ execute_sql: { $db, when: before, sql: 'CREATE TEMPORARY TABLE t AS SELECT 1 AS n' } }]",
    );
    untidy.engine(&engine).run().await.unwrap();
    let failing = db.load(" [generate: 3, write_table: { $db, table: t }, abort: stop]");
    failure(&failing.engine(&engine)).await;
    assert_eq!(ask(db, &engine, "(SELECT count(*) FROM t)").await.1, "0");

    // A connection that has only read can write next.
    let write = db.load(" [generate: 2, write_table: { $db, table: t }]");
    write.engine(&engine).run().await.unwrap();
    let (later, count) = ask(db, &engine, "(SELECT count(*) FROM t)").await;
    assert_eq!((ask(db, &engine, "1").await.0, count), (later, "2".into()));
    assert_ne!(ask(db, &Engine::new(), "1").await.0, first);
    engine.shutdown(std::time::Duration::ZERO).await;
}

async fn one_that_has_been_cut_is_replaced(db: &Database) {
    let engine = Engine::new();
    let (id, _) = ask(db, &engine, "1").await;
    let cut =
        [String::new(), format!("SELECT pg_terminate_backend({id}, 10000)"), format!("KILL {id}")];
    db.run(&format!(" [execute_sql: {{ $db, when: before, sql: '{}' }}]", db.pick(cut))).await;
    assert_ne!(ask(db, &engine, "1").await.0, id);
}
