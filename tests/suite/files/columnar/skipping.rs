//! A `filter` after `read_parquet` has row groups passed over, and gives the same rows.

use crate::engine::support::table;
use crate::files::Folder;

/// Ten row groups, in which every field rises.
async fn rising() -> Folder {
    let (folder, yaml) = (
        Folder::new(),
        "steps:
          - generate: 100
          - compute:
              n: 1000 + n - 1
              text: concat('the row numbered ', n)
              at: to_timestamp_seconds(n)
              number: n * 0.5
              seldom: case when n >= 1090 then n end
          - write_parquet: { path: '${here}/in.parquet', row_group_rows: 10 }",
    );
    folder.load(yaml).unwrap().run().await.unwrap();
    folder
}

#[tokio::test]
async fn only_row_groups_that_can_match_are_read() {
    let folder = rising().await;
    for (condition, read) in [
        ("n = 1035", 10),
        ("n between 1015 and 1025 and n % 2 = 0", 20),
        ("1085 < n", 20),
        ("n < 0", 0),
        ("text <= 'the row numbered 1005'", 10),
        ("at >= '1970-01-01 00:18:15'", 10),
        ("seldom < 0", 90),
        ("n = 1035 or n = 1075", 100),
        ("number > 549", 100),
    ] {
        let job = |between: &str| {
            let yaml = format!(
                "steps:
                  - name: file
                    read_parquet: {{ path: '${{here}}/in.parquet', line_field: line }}
                  {between}
                  - filter: \"{condition}\""
            );
            folder.load(&yaml).unwrap()
        };
        assert_eq!(table(&job("")).await, table(&job("- limit: 100")).await, "{condition}");
        assert_eq!(job("").run().await.unwrap().counters("file").input, read, "{condition}");
    }
}

#[tokio::test]
async fn nothing_is_passed_over_that_another_step_reads() {
    let folder = rising().await;
    for from in ["file", "few.false"] {
        let yaml = format!(
            "steps:
              - {{ name: file, read_parquet: '${{here}}/in.parquet' }}
              - {{ name: few, filter: n = 0 }}
              - {{ from: {from}, select: [n] }}"
        );
        assert_eq!(folder.load(&yaml).unwrap().collect::<i64>().await.unwrap().len(), 100);
    }
}
