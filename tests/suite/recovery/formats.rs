//! Every format, plain and compressed, as a file and as parts, written across crashes and read back.

use std::time::Duration;

use samovar::steps::{self, Compression, Parts};
use samovar::{CheckpointMode, Transformation};

use super::file_parts::{kill, pausing_at};
use super::file_sink::{ROWS, dying_at_the_end, numbers, staged};
use super::support::*;
use crate::files::Folder;

/// A writer and its reader.
pub struct Format {
    pub extension: &'static str,
    /// The reading step, with `PATH` for its path.
    read: &'static str,
    pub write: fn(Transformation, String, Option<Parts>) -> Transformation,
}

macro_rules! format_of {
    ($extension:literal, $read:literal, $step:ident $(.$option:ident($value:expr))*) => {
        Format {
            extension: $extension,
            read: $read,
            write: |job, path, parts| {
                let step = steps::$step::new(path)$(.$option($value))*;
                job.step("write", parts.into_iter().fold(step, steps::$step::parts))
            },
        }
    };
}

pub const FORMATS: &[Format] = &[
    format_of!("json", "read_json: PATH", WriteJson.array(true)),
    format_of!("arrow", "read_arrow: PATH", WriteArrow),
    #[cfg(feature = "xml")]
    format_of!("xml", "read_xml: PATH", WriteXml),
    #[cfg(feature = "parquet")]
    format_of!("parquet", "read_parquet: PATH", WriteParquet.row_group_rows(700)),
    #[cfg(feature = "excel")]
    format_of!("xlsx", "read_excel: PATH", WriteExcel),
];

impl Format {
    /// `path` has each of the [`numbers`] once. `prepare` is applied to the job that reads it.
    pub async fn assert_whole(
        &self,
        path: &str,
        prepare: impl Fn(Transformation) -> Transformation,
    ) {
        let (read, ledger) = (self.read.replace("PATH", &format!("'{path}'")), Ledger::default());
        let job = prepare(Transformation::parse(&format!("steps: [{read}]")).unwrap());
        job.step("ledger", ledger.sink()).run().await.unwrap();
        let mut rows: Vec<u64> = ledger.rows().iter().map(|row| row.parse().unwrap()).collect();
        rows.sort_unstable();
        assert!(rows.into_iter().eq(1..=ROWS), "{path}");
    }
}

/// Crashes twice on the way, and once more after the last commit of the writer.
pub async fn write_across_crashes(
    mode: CheckpointMode,
    write: impl Fn(Transformation) -> Transformation,
) {
    let storage = in_memory();
    let job = |wire: &Tripwire, dies| dying_at_the_end(write(numbers(wire)), dies);
    for wire in [Tripwire::after(800), Tripwire::after(100)] {
        crash(job(&wire, false), &wire, on_demand(&storage, mode)).await;
    }
    let rest = |dies| job(&Tripwire::none(), dies).checkpoints(on_demand(&storage, mode));
    assert_eq!(rest(true).run().await.unwrap_err().message(), "died");
    rest(false).run().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_file_has_each_row_once_and_one_end() {
    for format in FORMATS {
        for (suffix, mode) in ["", ".gz", ".zip"].into_iter().zip(EXACTLY_ONCE.into_iter().cycle())
        {
            let (folder, name) = (Folder::new(), format!("out.{}{suffix}", format.extension));
            let path = folder.path(&name).display().to_string();
            write_across_crashes(mode, |job| (format.write)(job, path.clone(), None)).await;
            assert_eq!(folder.names(), [name]);
            format.assert_whole(&path, |job| job).await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn parts_are_closed_by_age_and_by_size() {
    let by_age = Parts::new().age(Duration::from_millis(2));
    let by_size = Parts::new().size(3000).compression(Compression::Zstd);
    for format in FORMATS {
        for (parts, mode) in [&by_age, &by_size].into_iter().zip(EXACTLY_ONCE) {
            let folder = Folder::new();
            let path = folder.path("").display().to_string();
            let write = |job| (format.write)(job, path.clone(), Some(parts.clone()));
            write_across_crashes(mode, write).await;
            assert!(staged(&folder.path("")).is_empty());
            format.assert_whole(&path, |job| job).await;
        }
    }
}

/// Rows that wait for a row group must not stay out of sight for longer than a part's age.
#[tokio::test(start_paused = true)]
async fn an_old_part_appears_at_a_checkpoint() {
    for format in FORMATS {
        let (folder, parts) = (Folder::new(), Parts::new().age(Duration::from_secs(60)));
        let job =
            (format.write)(pausing_at(10), folder.path("").display().to_string(), Some(parts));
        let checkpoints = on_demand(&in_memory(), CheckpointMode::Aligned);
        let run = job.checkpoints(checkpoints).execute().await.unwrap();
        for visible in [0, 1] {
            tokio::time::sleep(Duration::from_secs(40)).await;
            // The second is taken only after the commit of the first.
            run.checkpoint().await.unwrap();
            run.checkpoint().await.unwrap();
            let names = folder.names();
            assert_eq!(
                names.iter().filter(|it| it.starts_with("part-")).count(),
                visible,
                "{names:?}"
            );
        }
        kill(run).await;
    }
}
