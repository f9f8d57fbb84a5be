//! The cases in tests/kettle that have a database, on each server in place of SQLite.
//!
//! A `.postgres` or a `.mariadb` file is like an `.expected` one, for that server alone.

use std::ffi::OsStr;

use super::{Database, Kind};
use crate::kettle::cases::{CASES, check_once, files};

#[cfg(feature = "postgres")]
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn servers_postgres_give_what_is_expected() {
    check_all(Kind::Postgres, "postgres").await;
}

#[cfg(feature = "mysql")]
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs MariaDB"]
async fn servers_mariadb_give_what_is_expected() {
    check_all(Kind::MariaDb, "mariadb").await;
}

async fn check_all(kind: Kind, own: &str) {
    let mut cases = files();
    cases.retain(|it| match it.extension().and_then(OsStr::to_str) {
        Some("expected") => {
            let text = std::fs::read_to_string(std::path::Path::new(CASES).join(it)).unwrap();
            text.starts_with("## sql\n") && !text.contains("\n## only sqlite")
        }
        other => other == Some(own),
    });
    assert!(!cases.is_empty());
    let mut failures = Vec::new();
    for (case, converts) in cases.iter().flat_map(|it| [(it, false), (it, true)]) {
        let database = Database::new(kind).await;
        let failure = check_once(case, Some(&database.url), converts).err();
        failures
            .extend(failure.map(|why| format!("{}, converted: {converts}: {why}", case.display())));
        database.remove().await;
    }
    assert!(failures.is_empty(), "\n{}", failures.join("\n\n"));
}
