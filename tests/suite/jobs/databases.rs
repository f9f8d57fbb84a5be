//! Entries that use a database.

use samovar::job::entries::{Query, Statements};
use samovar::steps::ReadTable;
use samovar::{Job, Transformation};

use crate::files::{Folder, assert_says};

fn url(folder: &Folder) -> String {
    format!("sqlite:{}", folder.path("warehouse.db").display())
}

#[tokio::test]
async fn a_rows_value_is_never_a_piece_of_sql() {
    let (folder, insert) = (Folder::new(), "INSERT INTO copies VALUES (${row.name})");
    let job = |copy| {
        Job::new("job")
            .set_var("db", url(&folder))
            .entry(
                "create",
                Statements::new("${db}").sql("CREATE TABLE IF NOT EXISTS copies (name TEXT)"),
            )
            .entry("list", Query::new("${db}", "SELECT 'a'');--' AS name UNION ALL SELECT 'b'"))
            .entry("copy", copy)
            .for_each_row()
            .entry("count", Query::count("${db}", "copies").test("read = 2"))
    };
    let error = job(Statements::new("${db}").sql(insert).splice()).run().await.unwrap_err();
    assert_says(error, &["a row's value cannot be a part of SQL"]);
    job(Statements::new("${db}").sql(insert)).run().await.unwrap();
    let copies =
        Transformation::new("copies").step("read", ReadTable::table(url(&folder), "copies"));
    assert_eq!(copies.collect::<String>().await.unwrap(), ["a');--", "b"]);
}

#[tokio::test]
async fn a_join_has_the_rows_that_each_branch_has_added() {
    let yaml = "
entries:
  - sql: { url: '${db}', sql: CREATE TABLE t (n INTEGER) }
  - { query: { url: '${db}', sql: SELECT 1 AS n }, parallel: true, on_success: [a, b] }
  - { name: a, query: { url: '${db}', sql: SELECT 2 AS n, rows: append }, on_success: both }
  - { name: b, query: { url: '${db}', sql: SELECT 3 AS n, rows: append } }
  - { name: both, join: true, condition: 'true' }";
    let folder = Folder::new();
    let report = Job::parse(yaml).unwrap().set_var("db", url(&folder)).run().await.unwrap();
    let rows = report.results.rows.texts().await.unwrap();
    let mut numbers = Vec::from_iter(rows.into_iter().flatten().flatten());
    numbers.sort();
    assert_eq!(numbers, ["1", "2", "3"]);
}

#[cfg(feature = "cli")]
#[tokio::test]
async fn the_warehouse_example_loads_its_tables_and_can_be_run_again() {
    let folder = Folder::new();
    for _ in 0..2 {
        let mut command = folder.command("run");
        command.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/warehouse/load.kjb"));
        crate::files::binary::Ended::of(&mut command).with_code(0);
    }
    let revenue = ReadTable::query(url(&folder), "SELECT * FROM revenue ORDER BY country");
    let rows: Vec<(String, i64, f64)> =
        Transformation::new("revenue").step("read", revenue).collect().await.unwrap();
    assert_eq!(rows, [("DE".into(), 2, 57.5), ("GB".into(), 3, 109.5)]);
}
