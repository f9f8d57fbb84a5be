//! `read_table`.

use futures::{StreamExt, TryStreamExt};

use super::Database;
use crate::engine::support::{assert_mentions, failure, rows, table};

on_every_database!(
    variables_are_bound,
    the_query_runs_for_each_input_row,
    polling_gives_each_new_row_once,
    keys_that_cannot_be_resumed_by_are_errors,
    a_reader_that_is_no_longer_wanted_ends,
    a_query_cannot_write,
);

async fn variables_are_bound(db: &Database) {
    db.execute(&[
        "CREATE TABLE t (n int, name varchar(30))",
        "INSERT INTO t VALUES (1, 'a'), (2, 'it''s'), (3, 'b')",
    ])
    .await;
    let read = async |query: &str, value: &str| {
        rows::<i64>(
            &db.load(&format!(" [read_table: {{ $db, query: \"{query}\" }}]")).set_var("v", value),
        )
        .await
    };
    assert_eq!(read("SELECT n FROM t WHERE name = ${v}", "it's").await, [2]);
    assert_eq!(read("SELECT n FROM t WHERE name = '${v}'", "x' OR 'a' = 'a").await, [0; 0]);
    assert_eq!(read("SELECT n FROM t WHERE name LIKE '%''${v}'; -- ${unset}", "s").await, [2]);
    assert_eq!(read("SELECT n FROM t ORDER BY n LIMIT ${v}", "2").await, [1, 2]);
    assert_eq!(read("SELECT sum(n) FROM t HAVING sum(n) > ${v}", "5").await, [6]);
}

async fn the_query_runs_for_each_input_row(db: &Database) {
    db.numbers(20_000).await;
    let read = db.load(
        "
        - { name: ranges, rows: [{ low: 5, high: 6 }, { low: 2, high: 1 }, { low: 1, high: 19000 }] }
        - read_table: { $db, input: ranges, query: 'SELECT n FROM numbers WHERE n BETWEEN ? AND ? ORDER BY n' }",
    );
    assert_eq!(rows::<i64>(&read).await, Vec::from_iter((5..=6).chain(1..=19_000)));
}

async fn polling_gives_each_new_row_once(db: &Database) {
    db.execute(&[
        "CREATE TABLE t (day date, n int)",
        "INSERT INTO t VALUES ('2026-01-02', 5), ('2026-01-01', 7)",
    ])
    .await;
    let poll = db.load(" [read_table: { $db, query: SELECT * FROM t, keys: [day, n], poll_every: 5ms }, select: [n]]");
    let mut stream = Box::pin(poll.stream::<i64>().await.unwrap());
    assert_eq!(stream.by_ref().take(2).try_collect::<Vec<_>>().await.unwrap(), [7, 5]);
    db.execute(&["INSERT INTO t VALUES ('2026-01-03', 1), ('2026-01-02', 6)"]).await;
    assert_eq!(stream.take(2).try_collect::<Vec<_>>().await.unwrap(), [6, 1]);
}

async fn keys_that_cannot_be_resumed_by_are_errors(db: &Database) {
    db.execute(&["CREATE TABLE t (a int, b int)", "INSERT INTO t VALUES (1, 1), (1, NULL)"]).await;
    let read = |key| db.load(&format!(" [read_table: {{ $db, table: t, keys: [{key}] }}]"));
    assert_mentions(&failure(&read("a")).await, "the key (a = 1) comes twice");
    assert_mentions(&failure(&read("b")).await, "field `b`: a key is null");
}

async fn a_reader_that_is_no_longer_wanted_ends(db: &Database) {
    db.numbers(1000).await;
    let trillion = "SELECT 1 AS one FROM numbers a, numbers b, numbers c, numbers d";
    let read = db.load(&format!(" [read_table: {{ $db, query: '{trillion}' }}, limit: 2]"));
    assert_eq!(table(&read).await, ["one", "1", "1"]);
    db.execute(&["DROP TABLE numbers"]).await;
}

async fn a_query_cannot_write(db: &Database) {
    db.numbers(3).await;
    let result =
        db.load(" [read_table: { $db, query: DELETE FROM numbers RETURNING n }]").run().await;
    // Through ODBC it is rolled back, not refused.
    assert!(result.is_err() || db.kind == super::Kind::Odbc);
    assert_eq!(db.rows("SELECT count(*) FROM numbers").await, ["3"]);
}
