//! What only a server can do: encrypt, refuse a password, and go away.

use std::time::Duration;

use samovar::steps::ReadTable;
use samovar::{Checkpoints, Transformation};

use super::transactions::{ENDLESS, started};
use super::{Database, Kind};
use crate::engine::support::{assert_mentions, failure, finishes, table};
use crate::recovery::support::in_memory;
use crate::servers::{MARIADB, PASSWORD, POSTGRES, authority};

on_the_servers!(
    sslmode_means_what_it_does_in_libpq,
    a_refused_password_is_not_shown,
    other_types_are_text,
    a_time_keeps_its_decimals_or_is_rejected
);

async fn sslmode_means_what_it_does_in_libpq(db: &Database) {
    let query = db.pick([
        "",
        "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()",
        "SELECT CASE variable_value WHEN '' THEN 'false' ELSE 'true' END \
         FROM information_schema.session_status WHERE variable_name = 'ssl_cipher'",
    ]);
    let trusted = format!("sslrootcert={}", authority().await);
    let cases = [
        ("localhost", "lock_timeout=1".to_owned(), Some("true")),
        ("localhost", "sslmode=disable".to_owned(), Some("false")),
        ("127.0.0.1", "sslmode=require".to_owned(), Some("true")),
        ("localhost", format!("sslmode=verify-ca&{trusted}"), Some("true")),
        // The MySQL driver checks the name whenever it checks the certificate.
        ("127.0.0.1", format!("sslmode=verify-ca&{trusted}"), db.pick([None, Some("true"), None])),
        ("localhost", format!("sslmode=verify-full&{trusted}"), Some("true")),
        ("127.0.0.1", format!("sslmode=verify-full&{trusted}"), None),
        ("localhost", "sslmode=verify-full".to_owned(), None),
    ];
    for (host, options, is_encrypted) in cases {
        let url = db.url_with(&options).replace("localhost", host);
        let read = Transformation::new("test").step("read", ReadTable::query(url, query));
        match is_encrypted {
            Some(expected) => assert_eq!(table(&read).await[1], expected, "{host} {options}"),
            None => assert_mentions(&failure(&read).await, "certificate"),
        }
    }
}

async fn a_refused_password_is_not_shown(db: &Database) {
    let read = ReadTable::query(db.url.replace(PASSWORD, "hunter2"), "SELECT 1");
    let error = failure(&Transformation::new("test").step("read", read)).await.to_string();
    assert!(error.contains("cannot open") && !error.contains("hunter2"), "{error}");
}

async fn other_types_are_text(db: &Database) {
    let kind = db.pick(["", "jsonb", "json"]);
    db.execute(&[&format!(
        "CREATE TABLE t (id uuid, at time, doc {kind}, raw {})",
        db.pick(["", "bytea", "blob"])
    )])
    .await;
    let line = r#"a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11,12:30:00,["a\tb"],5c00"#;
    let [id, at, doc, raw] = line.split(',').collect::<Vec<_>>()[..] else { unreachable!() };
    for action in ["insert", "upsert, keys: [id]"] {
        db.run(&format!(
            " [rows: [{{ id: {id}, at: '{at}', doc: '{doc}', raw: {raw} }}], write_table: {{ $db, table: t, action: {action} }}]"
        ))
        .await;
        assert_eq!(db.rows("SELECT * FROM t").await, [line]);
    }
}

async fn a_time_keeps_its_decimals_or_is_rejected(db: &Database) {
    db.execute(&["CREATE TABLE t (at time(1))"]).await;
    let load =
        |at| db.load(&format!(" [rows: [{{ at: '{at}' }}], write_table: {{ $db, table: t }}]"));
    load("10:00:00.500").run().await.unwrap();
    assert_mentions(&failure(&load("10:00:00.55")).await, "keeps 1 decimals of a second");
    assert_eq!(db.rows("SELECT count(*) FROM t WHERE at = '10:00:00.5'").await, ["1"]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_changes_no_address_and_rounds_no_number() {
    let db = Database::new(Kind::Postgres).await;
    let addresses = ["10.0.0.1", "10.0.0.1/24", "::1"];
    let query = format!("SELECT unnest('{{{}}}'::inet[])", addresses.join(","));
    assert_eq!(db.rows(&query).await, addresses);
    db.execute(&["CREATE TABLE t (n numeric(5, -2))"]).await;
    let load = |n| db.load(&format!(" [rows: [{{ n: {n} }}], write_table: {{ $db, table: t }}]"));
    load(12_300).run().await.unwrap();
    assert_mentions(&failure(&load(12_345)).await, "rounds away the last 2 digits");
    assert_eq!(db.rows("SELECT * FROM t").await, ["12300"]);
    db.remove().await;
}

#[cfg(feature = "cli")]
#[tokio::test]
#[ignore = "needs PostgreSQL and MariaDB"]
async fn no_password_or_value_is_logged_at_any_level() {
    let odbc = cfg!(feature = "odbc").then_some(Kind::Odbc);
    for kind in [Kind::Postgres, Kind::MariaDb].into_iter().chain(odbc) {
        let db = Database::new(kind).await;
        let folder = crate::files::Folder::job(&format!(
            r#"steps: [read_table: {{ url: &url '{}', query: "SELECT 'oolong' AS tea" }},
                 write_table: {{ url: *url, table: t, create: true }}]"#,
            db.url
        ));
        let log = folder.samovar("run job.yaml --log-level trace").with_code(0).stderr;
        assert!(
            log.contains("INFO") && !log.contains(PASSWORD) && !log.contains("oolong"),
            "{log}"
        );
        db.remove().await;
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_numerics_of_any_size_are_exact() {
    let db = Database::new(Kind::Postgres).await;
    let texts =
        ["0", "0.000", "-0.00001", "10000", "12345678901234567890123456789012345678901.50", "NaN"];
    let query = format!("SELECT unnest('{{{}}}'::numeric[]) AS v", texts.join(","));
    let read = ReadTable::query(&db.url, query).field("v", samovar::Type::String);
    assert_eq!(table(&Transformation::new("test").step("read", read)).await[1..], texts);
    let infinite = db.load(" [read_table: { $db, query: \"SELECT date 'infinity' AS day\" }]");
    assert_mentions(&failure(&infinite).await, "field `day`: a date outside");
    db.remove().await;
}

#[tokio::test]
#[ignore = "needs MariaDB"]
async fn a_mariadb_table_that_cannot_roll_back_is_refused() {
    let db = Database::new(Kind::MariaDb).await;
    db.execute(&["CREATE TABLE t (n int) ENGINE = MyISAM"]).await;
    let load = db.load(" [generate: 1, write_table: { $db, table: t }]");
    assert_mentions(&failure(&load).await, "cannot roll back");
    db.remove().await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs PostgreSQL and MariaDB"]
async fn a_restart_fails_a_run_or_is_recovered_from() {
    for (kind, server) in [(Kind::Postgres, &POSTGRES), (Kind::MariaDb, &MARIADB)] {
        let server = server.alone().await;
        let db = Database::on(kind, &server).await;
        db.numbers(100).await;
        // It goes first, since it would wait for the writer's transaction.
        let polling =
            started(db.load(" [read_table: { $db, table: numbers, keys: [n], poll_every: 10ms }]"))
                .await;
        let writing = started(db.load(ENDLESS)).await;

        let checkpoints = Checkpoints::new(in_memory()).every(Duration::from_millis(20));
        let load = db
            .load(" [generate: {}, throttle: 1000, write_table: { $db, table: t, create: true }]");
        let load =
            load.batch_size(50).checkpoints(checkpoints.restarts(100, Duration::from_millis(50)));
        let recovering = load.execute().await.unwrap();
        while recovering.report().checkpoints.unwrap().completed < 3 {
            finishes(recovering.checkpoint()).await.unwrap();
        }

        server.restart().await;
        for run in [writing, polling] {
            let error = finishes(run.wait_until_finished()).await.unwrap_err();
            assert_eq!(error.kind(), samovar::ErrorKind::Failed, "{error}");
        }
        let count = async || db.rows("SELECT count(*) FROM t").await[0].parse::<u64>().unwrap();
        let before = count().await;
        finishes(async { while count().await < before + 500 {} }).await;
        recovering.safe_stop();
        let report = finishes(recovering.wait_until_finished()).await.unwrap();
        assert!(report.checkpoints.unwrap().restarts > 0);
        let all = count().await;
        assert_eq!(
            db.rows("SELECT count(DISTINCT n), max(n) FROM t").await,
            [format!("{all},{all}")]
        );
        assert_eq!(db.rows("SELECT count(*) FROM numbers").await, ["100"]);
        db.remove().await;
    }
}
