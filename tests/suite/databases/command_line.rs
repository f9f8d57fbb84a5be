//! The binary with a database.

use super::{Database, Kind};
use crate::files::Folder;

#[tokio::test]
async fn the_example_loads_a_star_schema() {
    let db = Database::new(Kind::Sqlite).await;
    let examples = concat!(env!("CARGO_MANIFEST_DIR"), "/examples");
    for _ in 0..2 {
        let mut command = db.folder.command("run --param database=sqlite:test.db --param");
        command.arg(format!("data={examples}/data")).arg(format!("{examples}/star_schema.yaml"));
        crate::files::binary::Ended::of(&mut command).with_code(0);
        let star = "SELECT count(*) FROM fact_order JOIN dim_sale USING (sale_key) \
                    LEFT JOIN dim_customer USING (customer_key)";
        assert_eq!(db.rows(star).await, ["199"]);
        assert_eq!(
            db.rows("SELECT count(*) FROM dim_customer WHERE valid_to NOT NULL").await,
            ["0"]
        );
    }
}

#[test]
fn a_preview_writes_nothing() {
    let folder = Folder::job(
        "steps:
          - generate: 2
          - { name: load, write_table: { url: sqlite:test.db, table: t, create: true, generated: id } }",
    );
    let shown = folder.samovar("preview job.yaml --step load --format csv").with_code(0).stdout;
    assert_eq!(shown, "n,id\n1,\n2,\n");
    assert_eq!(folder.names(), ["job.yaml"]);
}

#[test]
fn the_line_of_a_mistake_is_shown_without_its_password() {
    for url in [
        "postgres://ada:hunter2@localhost/db",
        "mysql://ada:a/hunter2@localhost",
        "postgres://localhost?password=hunter2",
    ] {
        let folder = Folder::job(&format!("steps: [read_table: {{ url: '{url}', tabel: t }}]"));
        let said = folder.samovar("check --offline job.yaml").with_code(7).stderr;
        assert!(said.contains("localhost") && !said.contains("hunter2"), "{said}");
    }
}
