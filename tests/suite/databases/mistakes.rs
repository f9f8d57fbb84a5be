//! What is wrong in a definition.

use samovar::{ErrorKind, Transformation};

use super::Database;
use crate::engine::support::{assert_mentions, failure};

on_every_database!(mistakes_are_named);

async fn mistakes_are_named(db: &Database) {
    db.numbers(1).await;
    let cases = [
        ("write_table: { $db, table: nothing }", "there is no table `nothing`"),
        ("write_table: { $db, table: numbers, fields: { n: m } }", "there is no column `m`"),
        ("write_table: { $db, table: numbers, action: update }", "needs `keys`"),
        ("write_table: { $db, table: numbers, keys: [n] }", "is for another `action`"),
        ("write_table: { $db, table: 'a..b' }", "is not a name"),
        ("read_table: { $db }", "or else `table`"),
        ("read_table: { $db, query: SELECT m FROM numbers }", "m"),
        ("read_table: { $db, query: 'SELECT * FROM t_${db}' }", "is a value"),
        ("read_table: { $db, table: numbers, poll_every: 1s }", "needs `keys`"),
        ("join_query: { $db, query: SELECT 1, parameters: [n] }", "0 `?` for 1 parameters"),
        ("execute_sql: { $db, sql: '/* now */ commit;' }", "would break the run's transaction"),
        ("execute_sql: { $db, sql: ' ; ' }", "the SQL is empty"),
        ("dimension: { $db, table: numbers, surrogate: s, keys: [n], at: n }", "needs `history`"),
    ];
    for (step, words) in cases {
        assert_mentions(
            &db.load(&format!(" [generate: 1, {step}]")).check().await.unwrap_err(),
            words,
        );
    }
}

#[cfg(all(feature = "mysql", feature = "postgres", feature = "sqlite"))]
#[tokio::test]
async fn a_url_is_checked_offline_and_its_password_is_never_shown() {
    let cases = [
        ("oracle://u:hunter2@localhost/db", "names no kind of database"),
        ("postgres://u:hunter2/x@localhost/db", "%2F"),
        ("postgres://u:12?hunter2@localhost/db", "%3F"),
        ("mysql://u:hunter2@localhost:port/db", "is not like"),
        ("mysql://u:hunter2@/db", "is not like"),
        ("postgres://localhost/db?password=a&hunter2", "no URL option"),
        ("postgres://u:hunter2@localhost/db?sslmod=require", "did you mean `sslmode`?"),
        ("postgres://u:hunter2@localhost/db?sslmode=verify-ca", "needs a file as `sslrootcert`"),
        ("sqlite::memory:", "names no file"),
    ];
    for (url, words) in cases {
        let step = samovar::steps::ReadTable::table(url, "t");
        let shown = format!("{step:?}");
        let error =
            Transformation::new("test").step("read", step).check_offline().await.unwrap_err();
        assert_mentions(&error, words);
        assert!(!format!("{error} {shown}").contains("hunter2"), "{error}");
    }
}

#[cfg(feature = "sqlite")]
#[tokio::test]
async fn reading_and_checking_make_no_file() {
    let db = Database::new(super::Kind::Sqlite).await;
    let read = db.load(" [{ name: read, read_table: { $db, table: t } }]");
    assert_eq!(read.check_offline().await.unwrap(), ["read"]);
    assert_eq!(failure(&read).await.kind(), ErrorKind::Init);
    db.load(" [generate: 1, write_table: { $db, table: t, create: true }]").check().await.unwrap();
    assert_eq!(db.folder.names(), [""; 0]);
}
