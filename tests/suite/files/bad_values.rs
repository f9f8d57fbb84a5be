//! A record that does not fit goes to the error hop, or fails the run.

use samovar::ErrorKind;

use super::{Folder, assert_says, copy};

const ORDERS: &str = "id,quantity\n\"a\nb\",1\nc,two\nd\ne,5,6\nf,7\n";

fn with_error_hop(limits: &str) -> String {
    format!(
        "steps:
          - name: orders
            read_csv: {{ path: '${{here}}/in.csv', fields: {{ quantity: integer }} }}
            errors: {{ {limits} }}
          - write_csv: ${{here}}/good.csv
          - from: orders.errors
            write_csv: ${{here}}/bad.csv"
    )
}

#[tokio::test]
async fn the_failure_names_file_line_step_field_and_value() {
    let error = copy(ORDERS, "fields: { quantity: integer }").await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Failed);
    assert_says(error, &["in.csv:4", "`read_csv`", "`quantity`", "\"two\"", "`errors`"]);
}

#[tokio::test]
async fn the_error_hop_loses_no_text() {
    let folder = Folder::new().with("in.csv", ORDERS);
    let yaml = with_error_hop("description: ~");
    let report = folder.load(&yaml).unwrap().run().await.unwrap();
    assert_eq!(folder.read("good.csv"), "id,quantity\n\"a\nb\",1\nf,7\n");
    assert_eq!(
        folder.read("bad.csv"),
        "id,quantity,error_count,error_fields,error_codes\n\
         c,two,1,quantity,conversion\n\
         d,,1,,layout\n\
         e,\"5,6\",1,,layout\n"
    );
    let counters = report.counters("orders");
    assert_eq!((counters.input, counters.written, counters.rejected), (5, 2, 3));
}

#[tokio::test]
async fn too_many_rejects_fail_the_run() {
    let folder = Folder::new().with("in.csv", ORDERS);
    let error = folder.load(&with_error_hop("max: 2")).unwrap().run().await.unwrap_err();
    assert_says(error, &["`max` is 2"]);
    assert_eq!(folder.names(), ["in.csv"]);
}

#[tokio::test]
async fn nothing_is_rounded_or_wrapped_to_fit() {
    let misfits = [
        ("1.239", "decimal(10, 2)"),
        ("1239e-3", "decimal(10, 2)"),
        ("1.5", "integer"),
        ("9223372036854775808", "integer"),
        ("1e999", "number"),
        ("2026-02-30", "date"),
        ("2026-01-02 10:00:00", "date"),
        ("maybe", "boolean"),
    ];
    for (value, kind) in misfits {
        let result = copy(format!("v\n{value}\n"), &format!("fields: {{ v: '{kind}' }}")).await;
        assert_says(result.unwrap_err(), &["in.csv:2", value]);
    }
}

#[tokio::test]
async fn a_declared_type_is_checked_even_if_no_step_uses_the_field() {
    let folder = Folder::new().with("in.csv", "id,quantity\na,two\n");
    let yaml = "steps:
      - read_csv: { path: '${here}/in.csv', fields: { quantity: integer } }
      - select: [id]";
    assert_says(folder.load(yaml).unwrap().run().await.unwrap_err(), &["in.csv:2", "two"]);
}
