//! Every step lets a run end: at the end of its input, and when it is stopped.

use samovar::ErrorKind;

use crate::engine::support::{failure, rows};
use crate::files::{Folder, assert_says};

/// Each with a name for its file.
const WRITERS: &[(&str, &str, &str)] = &[
    ("write_csv", "rows.csv", ""),
    ("write_csv", "rows.csv.gz", ""),
    ("write_csv", "parts", "parts: true"),
    ("write_json", "rows.jsonl", ""),
    ("write_fixed_width", "rows.txt", "widths: { n: 9 }"),
    ("write_text", "rows.txt", ""),
    ("write_arrow", "rows.arrow", ""),
    #[cfg(feature = "parquet")]
    ("write_parquet", "rows.parquet", ""),
    #[cfg(feature = "xml")]
    ("write_xml", "rows.xml", ""),
    #[cfg(feature = "excel")]
    ("write_excel", "rows.xlsx", ""),
    #[cfg(feature = "excel")]
    ("write_cells", "rows.xlsx", ""),
];

#[tokio::test]
async fn every_writer_passes_all_its_rows_on() {
    const BATCH_SIZE: usize = 16;
    for (step, path, options) in WRITERS {
        for (count, chaining) in
            [0, 1, BATCH_SIZE + 1].into_iter().flat_map(|it| [(it, true), (it, false)])
        {
            let folder = Folder::new();
            let write = format!("{step}: {{ path: '${{here}}/{path}', {options} }}");
            let passing =
                folder.load(&format!("steps: [generate: {count}, {write}, filter: n > 0]"));
            let passing = passing.unwrap().batch_size(BATCH_SIZE).chaining(chaining);
            assert_eq!(rows::<usize>(&passing).await, Vec::from_iter(1..=count), "{write}");
        }
    }
}

#[tokio::test]
async fn steps_that_would_wait_for_each_other_are_named() {
    let yaml = "steps:
      - { name: numbers, generate: 5 }
      - { name: first, hold: [second] }
      - { name: second, from: numbers, lookup: { table: first, keys: [n] } }";
    let error = failure(&Folder::new().load(yaml).unwrap()).await;
    assert_eq!(error.kind(), ErrorKind::Invalid);
    assert_says(error, &["reads its own rows", "`first`", "`second`"]);
}

#[cfg(target_os = "linux")]
mod in_the_middle_of_a_file {
    use std::fs;

    use futures::StreamExt;
    use samovar::{Run, Status};

    use crate::engine::support::finishes;
    use crate::files::Folder;

    const ROWS: u64 = 20_000;

    fn is_open(folder: &Folder, name: &str) -> bool {
        let path = folder.path(name).canonicalize().unwrap();
        let mut descriptors = fs::read_dir("/proc/self/fd").unwrap().flatten();
        descriptors.any(|it| fs::read_link(it.path()).is_ok_and(|it| it == path))
    }

    async fn assert_stops(format: &str, name: &str, options: &str) {
        let (folder, settings) =
            (Folder::new(), format!("{{ path: '${{here}}/{name}', {options} }}"));
        let write = format!(
            "steps: [generate: {ROWS}, compute: {{ s: \"lpad(cast(n as text), 500, 'x')\" }}, \
             write_{format}: {settings}]"
        );
        folder.load(&write).unwrap().batch_size(500).run().await.unwrap();
        let read = folder.load(&format!("steps: [read_{format}: {settings}]")).unwrap();
        let stops = [
            (Run::safe_stop as fn(&_), Status::Finished),
            (Run::kill_all_no_wait, Status::Cancelled),
        ];
        for (stop, status) in stops {
            let mut rows = read.stream::<(i64, String)>().await.unwrap();
            rows.next().await.unwrap().unwrap();
            assert!(is_open(&folder, name));
            stop(rows.run());
            let count = finishes(rows.by_ref().count()).await as u64;
            assert_eq!((rows.run().report().status, is_open(&folder, name)), (status, false));
            assert!(count < ROWS - 1, "it has read to the end");
        }
    }

    #[tokio::test]
    async fn a_reader_of_text_stops_and_closes_it() {
        assert_stops("csv", "in.csv", "").await;
        assert_stops("csv", "in.csv.zst", "").await;
        assert_stops("json", "in.jsonl", "").await;
        assert_stops("fixed_width", "in.txt", "widths: { n: 9, s: 500 }").await;
        #[cfg(feature = "xml")]
        assert_stops("xml", "in.xml", "").await;
    }

    #[tokio::test]
    async fn a_reader_of_columns_stops_and_closes_it() {
        assert_stops("arrow", "in.arrow", "").await;
        #[cfg(feature = "parquet")]
        assert_stops("parquet", "in.parquet", "").await;
    }

    #[cfg(feature = "excel")]
    #[tokio::test]
    async fn a_reader_of_workbooks_stops_and_closes_it() {
        assert_stops("excel", "in.xlsx", "").await;
    }
}
