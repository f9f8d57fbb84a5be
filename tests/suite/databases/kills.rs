//! The real binary loads a CSV file, is killed at random moments, and is resumed by the same command.
//!
//! `KILLS=100 cargo test --test suite databases::kills -- --include-ignored` sets how many kills.

use proptest::test_runner::{RngAlgorithm, TestRng};

use super::Database;
use crate::files::Folder;
use crate::recovery::kills::run_with_kills;

const ROWS: u64 = 20_000;

mod loading {
    use super::*;

    // The kills take their time, so these have no limit on it.
    #[cfg(feature = "sqlite")]
    #[tokio::test]
    async fn sqlite() {
        each_row_is_written_once(Database::new(crate::databases::Kind::Sqlite).await).await;
    }

    #[cfg(feature = "postgres")]
    #[tokio::test]
    #[ignore = "needs PostgreSQL"]
    async fn servers_postgres() {
        each_row_is_written_once(Database::new(crate::databases::Kind::Postgres).await).await;
    }

    #[cfg(feature = "mysql")]
    #[tokio::test]
    #[ignore = "needs MariaDB"]
    async fn servers_mariadb() {
        each_row_is_written_once(Database::new(crate::databases::Kind::MariaDb).await).await;
    }
}

async fn each_row_is_written_once(db: Database) {
    let wanted = std::env::var("KILLS").map_or(6, |kills| kills.parse().unwrap());
    let job = format!(
        "
batch_size: 256
steps:
  - read_csv: in.csv
  - name: events
    throttle: 20000
  - write_table: {{ url: '{0}', table: events, create: true, truncate: true }}
  - from: events
    filter: n % 10 = 0
  - write_table: {{ url: '{0}', table: latest, create: true, truncate: true, action: upsert, keys: [part] }}
",
        db.url
    );
    let lines = String::from_iter((1..=ROWS).map(|n| format!("{n},{},some text\n", n % 1000)));
    let (mut random, mut kills) = (TestRng::deterministic_rng(RngAlgorithm::ChaCha), 0);
    for mode in ["aligned", "unaligned"].iter().cycle() {
        let folder = Folder::job(&job).with("in.csv", format!("n,part,text\n{lines}"));
        kills += run_with_kills(&folder, mode, 300, &mut random);
        assert_eq!(
            db.rows("SELECT count(*) AS n_rows, count(DISTINCT n) FROM events").await,
            [format!("{ROWS},{ROWS}")]
        );
        assert_eq!(
            db.rows("SELECT count(*), min(n) FROM latest").await,
            [format!("100,{}", ROWS - 990)]
        );
        if kills >= wanted {
            break;
        }
    }
    println!("{kills} kills");
    db.remove().await;
}
