//! `dimension` and `combination`.

use super::Database;
use crate::engine::support::{rows, table};

on_every_database!(
    history_adds_versions_and_overwrites_change_all,
    a_late_row_gets_the_version_of_its_time,
    a_far_date_may_mark_the_current_version,
    each_combination_gets_one_key,
    members_are_equal_as_the_database_sees_them,
);

/// The surrogate keys of some lines of `id,city,name,day`. A rejected row has none.
async fn keys(db: &Database, lines: &str, batch_size: usize) -> Vec<i64> {
    std::fs::write(db.folder.path("in.csv"), format!("id,city,name,day\n{lines}")).unwrap();
    let load = db.load(
        "
        - read_csv: { path: '${here}/in.csv', fields: { day: date, city: string } }
        - name: shops
          dimension:
            { $db, table: shops, create: true, surrogate: sk, keys: [id], history: [city],
              overwrite: [name], at: day, version: version }
        - { from: shops.errors, log: late }
        - { from: shops, select: [sk] }",
    );
    rows(&load.batch_size(batch_size)).await
}

const CHANGES: &str = "\
1,Oslo,A,2026-01-01
2,,B,2026-01-01
1,Oslo,A,2026-01-05
1,Rome,A,2026-02-01
2,,C,2026-02-01
1,Oslo,Z,2026-03-01
";

async fn history_adds_versions_and_overwrites_change_all(db: &Database) {
    for batch_size in [1, 100] {
        db.execute(&["DROP TABLE IF EXISTS shops"]).await;
        // The second time, nothing changes.
        for _ in 0..2 {
            assert_eq!(keys(db, CHANGES, batch_size).await, [1, 2, 1, 3, 2, 4]);
            let expected = [
                "1,1,Oslo,Z,2026-01-01,2026-02-01,1",
                "2,2,,C,2026-01-01,,1",
                "3,1,Rome,Z,2026-02-01,2026-03-01,2",
                "4,1,Oslo,Z,2026-03-01,,3",
            ];
            assert_eq!(db.rows("SELECT * FROM shops ORDER BY sk").await, expected);
        }
    }
}

async fn a_late_row_gets_the_version_of_its_time(db: &Database) {
    keys(db, CHANGES, 100).await;
    let late = "1,Rome,Old,2026-02-10\n1,Bern,Old,2026-02-11\n1,Oslo,Old,2025-01-01\n3,Bern,D,\n";
    assert_eq!(keys(db, late, 100).await, [3, 1]);
    assert_eq!(db.rows("SELECT count(*) FROM shops WHERE name <> 'Old'").await, ["4"]);
}

async fn a_far_date_may_mark_the_current_version(db: &Database) {
    db.execute(&[
        "CREATE TABLE shops (sk int, id int, city char(9), name text, valid_from date, valid_to date, version int)",
        "INSERT INTO shops VALUES (7, 1, 'Oslo', 'A', '1900-01-01', '2199-12-31', 1)",
    ])
    .await;
    assert_eq!(keys(db, "1,Oslo,A,2026-01-01\n1,Rome,A,2026-01-02\n", 100).await, [7, 8]);
    assert_eq!(
        db.rows("SELECT valid_to FROM shops ORDER BY sk").await,
        ["2026-01-02", "2199-12-31"]
    );
}

async fn each_combination_gets_one_key(db: &Database) {
    let load = db.load(
        "
        - generate: 3000
        - compute: { a: 'nullif(n % 2, 0)', b: \"nullif('x' || (n % 3), 'x0')\" }
        - combination: { $db, table: flags, create: true, surrogate: id, keys: [a, b] }
        - select: [id]",
    );
    for _ in 0..2 {
        assert_eq!(rows::<i64>(&load).await, Vec::from_iter((0..3000).map(|n| n % 6 + 1)));
    }
    assert_eq!(db.rows("SELECT count(*) FROM flags").await, ["6"]);
}

async fn members_are_equal_as_the_database_sees_them(db: &Database) {
    let (kind, alike) =
        db.pick([("text COLLATE NOCASE", "A"), ("char(9)", "'a '"), ("varchar(9)", "A")]);
    db.execute(&[&format!("CREATE TABLE t (id int, k {kind})")]).await;
    let load = db.load(&format!(
        " [rows: [{{ k: a }}, {{ k: b }}, {{ k: {alike} }}], combination: {{ $db, table: t, surrogate: id, keys: [k] }}, select: [id]]"
    ));
    assert_eq!(table(&load).await, ["id", "1", "2", "1"]);
}
