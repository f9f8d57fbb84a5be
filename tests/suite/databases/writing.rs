//! `write_table` and `execute_sql`.

use std::collections::BTreeMap;

use super::{Database, Kind};
use crate::engine::support::{assert_mentions, failure, rows, table};

on_every_database!(
    rows_are_passed_on_and_counted,
    bulk_changes_equal_one_row_after_another,
    keys_are_equal_as_the_database_sees_them,
    refused_rows_go_to_the_error_hop_and_the_rest_land,
    a_refused_row_without_an_error_hop_undoes_all,
    an_upsert_may_depend_on_an_earlier_row,
    generated_keys_belong_to_their_rows,
    truncating_needs_no_rows_and_follows_foreign_keys,
    statements_run_at_the_start_for_each_row_and_at_the_end,
    a_table_that_changes_under_the_step_is_refused,
);

async fn rows_are_passed_on_and_counted(db: &Database) {
    db.execute(&["CREATE TABLE t (id int, other int DEFAULT 4)"]).await;
    for count in [0, 1, 9000] {
        let load = db.load(&format!(
            " [generate: {count}, {{ name: write, write_table: {{ $db, table: t, fields: {{ n: ID }}, truncate: true }} }}]"
        ));
        assert_eq!(rows::<i64>(&load).await, Vec::from_iter(1..=count));
        assert_eq!(load.run().await.unwrap().counters("write").output, count as u64);
        assert_eq!(db.rows("SELECT count(*) FROM t WHERE other = 4").await, [count.to_string()]);
    }
}

async fn bulk_changes_equal_one_row_after_another(db: &Database) {
    db.execute(&["CREATE TABLE t (k int, first int, last int)", "CREATE INDEX by_k ON t (k)"])
        .await;
    let mut expected = BTreeMap::new();
    // Some keys come often, and some once.
    let changes = [
        ("upsert", 1500, 499),
        ("update", 900, 701),
        ("delete", 200, 311),
        ("upsert", 30, 7),
        ("upsert", 1000, 2003),
    ];
    for (action, count, modulus) in changes {
        let only = if action == "upsert" { "insert_only: [first]" } else { "" };
        let report = db
            .run(&format!(
                "
                - generate: {count}
                - compute: {{ k: n * n % {modulus}, first: n, last: -n }}
                - select: [k, first, last]
                - {{ name: write, write_table: {{ $db, table: t, action: {action}, keys: [k], {only} }} }}"
            ))
            .await;
        let (mut inserted, mut updated) = (0, 0);
        for (n, k) in (1..=count).map(|n: i64| (n, n * n % modulus)) {
            updated += u64::from(expected.contains_key(&k));
            match (action, expected.get(&k).copied()) {
                ("upsert", None) => inserted += u64::from(expected.insert(k, (n, -n)).is_none()),
                ("upsert", Some((first, _))) => drop(expected.insert(k, (first, -n))),
                ("update", Some(_)) => drop(expected.insert(k, (n, -n))),
                _ => drop(expected.remove(&k)),
            }
        }
        let lines =
            Vec::from_iter(expected.iter().map(|(k, (first, last))| format!("{k},{first},{last}")));
        assert_eq!(db.rows("SELECT * FROM t ORDER BY k").await, lines, "{action}");
        let counters = report.counters("write");
        assert_eq!((counters.output, counters.updated), (inserted, updated), "{action}");
    }
}

async fn keys_are_equal_as_the_database_sees_them(db: &Database) {
    let kind = db.pick(["text COLLATE NOCASE", "char(9)", "varchar(9)"]);
    db.execute(&[&format!("CREATE TABLE t (k {kind}, n int)")]).await;
    let alike = db.pick(["'K' || (n - 100)", "'k' || (n - 100) || ' '", "'K' || (n - 100)"]);
    db.run(&format!(
        "
        - generate: 203
        - compute: {{ k: \"case when n <= 100 then 'k' || n when n <= 200 then {alike} end\" }}
        - write_table: {{ $db, table: t, action: upsert, keys: [k] }}"
    ))
    .await;
    assert_eq!(
        db.rows("SELECT count(*) AS n_rows, count(k), min(n) FROM t").await,
        ["103,100,101"]
    );
}

async fn refused_rows_go_to_the_error_hop_and_the_rest_land(db: &Database) {
    for action in ["insert", "upsert, keys: [n]"] {
        db.execute(&[
            "DROP TABLE IF EXISTS t",
            "CREATE TABLE t (n int PRIMARY KEY, v int UNIQUE, CONSTRAINT small CHECK (v < 9000))",
        ])
        .await;
        let load = db.load(&format!(
            "
            - generate: 500
            - compute: {{ v: 'case n when 1 then 9000 when 77 then 76 when 78 then 0.5 when 500 then 9001 else n end' }}
            - {{ name: write, write_table: {{ $db, table: t, action: {action} }} }}
            - {{ from: write.errors, select: [n, error_codes, error_description] }}"
        ));
        let rejected: Vec<(i64, String, String)> = rows(&load).await;
        let found = Vec::from_iter(rejected.iter().map(|it| (it.0, it.1.as_str())));
        assert_eq!(
            found,
            [(1, "database"), (77, "database"), (78, "conversion"), (500, "database")]
        );
        assert!(rejected[0].2.contains("small"), "{rejected:?}");
        assert_eq!(db.rows("SELECT count(*) FROM t WHERE n = v").await, ["496"]);
    }
}

async fn a_refused_row_without_an_error_hop_undoes_all(db: &Database) {
    db.execute(&["CREATE TABLE t (n int CHECK (n <> 9000))", "INSERT INTO t VALUES (-1)"]).await;
    let load = db
        .load(" [generate: 9500, { name: load, write_table: { $db, table: t, truncate: true } }]");
    assert_mentions(&failure(&load).await, "step `load`: in the row (n = 9000): ");
    assert_eq!(db.rows("SELECT n FROM t").await, ["-1"]);
}

async fn an_upsert_may_depend_on_an_earlier_row(db: &Database) {
    db.execute(&[
        "CREATE TABLE t (n int PRIMARY KEY, boss int, FOREIGN KEY (boss) REFERENCES t (n))",
        "INSERT INTO t VALUES (100, NULL)",
    ])
    .await;
    db.run(" [generate: 100, compute: { boss: 'nullif(n - 1, 0)' }, write_table: { $db, table: t, action: upsert, keys: [n] }]").await;
    assert_eq!(db.rows("SELECT count(*), max(boss) FROM t").await, ["100,99"]);
}

async fn generated_keys_belong_to_their_rows(db: &Database) {
    let load = db.load(
        "
        - generate: 300
        - compute: { v: 'case n when 150 then 1 else n end' }
        - { name: parents, write_table: { $db, table: parents, create: true, generated: id, keys: [v] } }
        - write_table: { $db, table: children, create: true }
        - { from: parents.errors, select: [n] }",
    );
    assert_eq!(rows::<i64>(&load).await, [150]);
    let matching = "SELECT count(*) FROM parents p JOIN children c ON p.id = c.id AND p.n = c.n";
    assert_eq!(db.rows(matching).await, ["299"]);
}

async fn truncating_needs_no_rows_and_follows_foreign_keys(db: &Database) {
    db.execute(&[
        "CREATE TABLE a (n int PRIMARY KEY)",
        "CREATE TABLE b (n int, FOREIGN KEY (n) REFERENCES a (n))",
    ])
    .await;
    for count in [5, 3, 0] {
        db.run(&format!(
            "
            - generate: {count}
            - write_table: {{ $db, table: a, truncate: true }}
            - write_table: {{ $db, table: b, truncate: true }}"
        ))
        .await;
        assert_eq!(db.rows("SELECT count(*) FROM b").await, [count.to_string()]);
    }
}

async fn statements_run_at_the_start_for_each_row_and_at_the_end(db: &Database) {
    db.execute(&["CREATE TABLE t (n int PRIMARY KEY, v int)", "INSERT INTO t VALUES (1, 0)"]).await;
    let load = db.load(
        "
        - generate: 3
        - name: each
          execute_sql:
            $db
            when: each_row
            sql: ['INSERT INTO t VALUES (?, ${v})', 'UPDATE t SET v = v + 1 WHERE n <= ?']
            parameters: [n, n]
        - execute_sql: { $db, when: end, sql: UPDATE t SET v = v * 10 }
        - execute_sql: { $db, sql: UPDATE t SET n = 2 }
        - { from: each.errors, select: [n] }",
    );
    assert_eq!(table(&load.set_var("v", 5)).await, ["n", "2"]);
    assert_eq!(db.rows("SELECT * FROM t ORDER BY n").await, ["1,70", "2,10", "3,60"]);
}

async fn a_table_that_changes_under_the_step_is_refused(db: &Database) {
    db.numbers(1).await;
    let load = db.load(
        "
        - execute_sql: { $db, sql: [DROP TABLE numbers, CREATE TABLE numbers (n double precision)] }
        - generate: 3
        - write_table: { $db, table: numbers }",
    );
    assert_mentions(&failure(&load).await, "is not as it was when the run was prepared");
    // MariaDB commits such statements by itself.
    assert_eq!(db.rows("SELECT n FROM numbers").await.len(), usize::from(db.kind != Kind::MariaDb));
}

mod routines {
    use super::*;
    on_the_servers!(procedures_give_their_results, sequences_number_rows, a_view_can_be_written);

    async fn procedures_give_their_results(db: &Database) {
        let body =
            db.pick(["", "LANGUAGE plpgsql AS $$ BEGIN b := a * 2; END $$", "SET b = a * 2"]);
        db.execute(&[&format!("CREATE PROCEDURE twice(IN a int, OUT b int) {body}")]).await;
        let calls =
            db.pick([&[][..], &["'CALL twice(?, NULL)'"], &["['CALL twice(?, @b)', SELECT @b]"]]);
        for sql in calls {
            let call = db.load(&format!(
                " [generate: 2, execute_sql: {{ $db, when: each_row, sql: {sql}, parameters: [n], fields: {{ b: integer }} }}]"
            ));
            assert_eq!(table(&call).await, ["n,b", "1,2", "2,4"]);
        }
    }

    async fn sequences_number_rows(db: &Database) {
        db.execute(&["CREATE SEQUENCE s START WITH 10 INCREMENT BY 5"]).await;
        let numbered = db.load(" [generate: 2, next_value: { $db, sequence: s, field: id }]");
        assert_eq!(table(&numbered).await, ["n,id", "1,10", "2,15"]);
    }

    async fn a_view_can_be_written(db: &Database) {
        db.execute(&["CREATE TABLE t (n int)", "CREATE VIEW v AS SELECT n FROM t"]).await;
        db.run(" [generate: 100, write_table: { $db, table: v }]").await;
        assert_eq!(db.rows("SELECT count(*) FROM t").await, ["100"]);
    }
}
