//! The options that bring the steps close to Kettle's.

use super::Database;
use crate::engine::support::{assert_mentions, failure};

on_every_database!(
    a_table_is_made_before_it_is_looked_at_but_not_by_a_check,
    commits_fall_on_whole_numbers_of_rows,
    lenient_values_are_rounded_and_empty_strings_are_null,
    unchanged_rows_are_not_updated,
    a_late_truncation_leaves_the_table_to_be_read,
);

async fn a_table_is_made_before_it_is_looked_at_but_not_by_a_check(db: &Database) {
    let load = db.load(
        " [{ generate: 3 }, { name: load, write_table: { $db, table: t } },
           { execute_sql: { $db, when: before, sql: 'CREATE TABLE t (n bigint)' } }]",
    );
    assert_eq!(load.check().await.unwrap(), ["load"]);
    // That would fail if the check had made the table.
    load.run().await.unwrap();
    assert_eq!(db.rows("SELECT count(*) FROM t").await, ["3"]);
}

async fn commits_fall_on_whole_numbers_of_rows(db: &Database) {
    db.execute(&["CREATE TABLE t (n decimal(4, 0))"]).await;
    let load =
        db.load(" [{ generate: 20000 }, { write_table: { $db, table: t, commit_every: 300 } }]");
    assert_mentions(&failure(&load).await, "10000");
    assert_eq!(db.rows("SELECT count(*) FROM t").await, ["9900"]);
}

#[cfg(feature = "sqlite")]
#[tokio::test]
async fn sqlite_keeps_what_is_inserted_and_returned_outside_a_transaction() {
    let db = Database::new(super::Kind::Sqlite).await;
    db.execute(&["CREATE TABLE t (n bigint)"]).await;
    db.run(
        "
        - generate: 3
        - execute_sql:
            $db
            when: each_row
            sql: ['CREATE TABLE IF NOT EXISTS u (n bigint)', 'INSERT INTO t VALUES (?) RETURNING n']
            parameters: [n]
            fields: { stored: integer }
            commit_every: 1",
    )
    .await;
    assert_eq!(db.rows("SELECT n FROM t").await, ["1", "2", "3"]);
}

async fn lenient_values_are_rounded_and_empty_strings_are_null(db: &Database) {
    db.execute(&["CREATE TABLE t (n integer, price decimal(5, 2), day date, note varchar(5))"])
        .await;
    db.run(
        " [{ generate: 1 },
           { compute: { n: '2.5', price: '-1.005', day: \"timestamp '1969-12-31 23:00:00'\", note: \"''\" } },
           { write_table: { $db, table: t, lenient: true } }]",
    )
    .await;
    let rows = db.rows("SELECT n, price, day FROM t WHERE note IS NULL").await;
    assert_eq!(rows, ["3,-1.01,1969-12-31"]);
}

async fn unchanged_rows_are_not_updated(db: &Database) {
    db.execute(&["CREATE TABLE t (n bigint PRIMARY KEY, word varchar(5))"]).await;
    // Enough for a staging table, and too few.
    let some = "case when n <= 7 then 'A' else 'a' end";
    for (rows, word, updated) in [(200, "'a'", 0), (200, some, 7), (9, "'a'", 7)] {
        let report = db
            .run(&format!(
                " [{{ generate: {rows} }}, {{ compute: {{ word: \"{word}\" }} }},
                   {{ name: load, write_table: {{ $db, table: t, action: upsert, keys: [n], skip_unchanged: true }} }}]"
            ))
            .await;
        if db.kind != super::Kind::Odbc {
            assert_eq!(report.counters("load").updated, updated);
        }
    }
    assert_eq!(db.rows("SELECT count(*) FROM t").await, ["200"]);
}

async fn a_late_truncation_leaves_the_table_to_be_read(db: &Database) {
    db.execute(&["CREATE TABLE t (n bigint)", "INSERT INTO t VALUES (1), (2), (3)"]).await;
    db.run(
        " [{ name: first, generate: 1 },
           { read_table: { $db, input: first, query: 'SELECT n FROM t WHERE n > ?' } },
           { write_table: { $db, table: t, truncate: true, truncate_when: first_row } }]",
    )
    .await;
    assert_eq!(db.rows("SELECT n FROM t ORDER BY n").await, ["2", "3"]);
}
