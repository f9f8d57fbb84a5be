//! The cases in tests/kettle that have a database, on each server in place of SQLite.
//!
//! A `.postgres` or a `.mariadb` file is like an `.expected` one, for that server alone.

use std::ffi::OsStr;

use super::{Database, Kind};
#[cfg(feature = "postgres")]
use crate::files::{Folder, assert_says};
use crate::kettle::cases::{CASES, check_once, files};
#[cfg(feature = "postgres")]
use crate::servers::{LOGIN, POSTGRES};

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

/// A load into the server at `localhost`, with this password.
#[cfg(feature = "postgres")]
fn load(port: &str, password: &str) -> Folder {
    let file = format!(
        "<transformation>
           <connection>
             <name>dw</name><type>POSTGRESQL</type><server>localhost</server><port>{port}</port>
             <database>samovar</database><username>{LOGIN}</username><password>{password}</password>
           </connection>
           <step><name>ask</name><type>ExecSQL</type><connection>dw</connection><sql>SELECT 1</sql></step>
         </transformation>"
    );
    Folder::new().with("load.ktr", file)
}

#[cfg(feature = "postgres")]
#[test]
fn a_conversion_holds_no_password() {
    let yaml = load("5432", "p@ss/word").samovar("convert load.ktr").with_code(0).stdout;
    assert_says(&yaml, &["postgres://samovar:${env.DW_PASSWORD}@localhost:5432/samovar"]);
    assert!(!yaml.contains("p@ss") && !yaml.contains("p%40ss"));
}

#[cfg(feature = "postgres")]
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn servers_postgres_take_an_encrypted_password() {
    let server = POSTGRES.shared().await;
    let port = server.rsplit([':', '/']).nth(1).unwrap();
    load(port, "Encrypted 2be98afc86ad39785e61fa1629386b8d5").samovar("run load.ktr").with_code(0);
    let said = load(port, "p@ss/word").samovar("run load.ktr").with_code(3).stderr;
    assert_says(&said, &["password authentication failed"]);
    assert!(!said.contains("p@ss") && !said.contains("p%40ss"));
}
