//! Compressed files across crashes.

use std::fs;
use std::path::Path;

use samovar::steps::{Compression, Parts, ReadCsv};
use samovar::{CheckpointMode, Transformation};

use super::file_sink::{ROWS, csv, numbers, staged};
use super::support::*;
use crate::files::Folder;
use crate::files::compression::{EXTENSIONS, archive, packed, table, unpacked};

#[tokio::test(start_paused = true)]
async fn reading_and_writing_go_on_from_a_checkpoint() {
    let text = table(6000, 150);
    for (extension, mode) in EXTENSIONS.into_iter().zip(EXACTLY_ONCE.into_iter().cycle()) {
        let input = Folder::new().with(&format!("in.{extension}"), packed(extension, &text));
        let (output, storage) = (Folder::new(), in_memory());
        let path = output.path(&format!("out.csv.{extension}"));
        let job = |wire: &Tripwire| {
            let read = ReadCsv::new(input.path("").display().to_string());
            let job = Transformation::new("copy").batch_size(400).step("read", read);
            job.step("wire", wire.clone()).step("write", csv(&path))
        };
        for wire in [Tripwire::after(500), Tripwire::after(500)] {
            crash(job(&wire), &wire, on_demand(&storage, mode)).await;
            let [file] = staged(&output.path("")).try_into().unwrap();
            fs::write(&file, [fs::read(&file).unwrap(), b"half a block".into()].concat()).unwrap();
        }
        job(&Tripwire::none()).checkpoints(on_demand(&storage, mode)).run().await.unwrap();
        assert!(unpacked(extension, &fs::read(&path).unwrap()) == text.as_bytes());
    }
}

#[tokio::test(start_paused = true)]
async fn the_files_of_an_archive_are_read_once() {
    let texts = [3000, 2000, 1000].map(|rows| table(rows, 100));
    let files = [0, 1, 2].map(|it| (["a.csv", "b.csv", "c.csv"][it], texts[it].as_bytes()));
    let folder = Folder::new().with("in.zip", archive(&files));
    assert_resumes(3100, |wire| {
        let read = ReadCsv::new(folder.path("in.zip").display().to_string());
        Transformation::new("zip").batch_size(100).step("read", read).step("wire", wire)
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn each_part_is_whole_and_its_compression_cannot_change() {
    let kinds = [Compression::Gzip, Compression::Zstd, Compression::Zip];
    for (extension, compression) in EXTENSIONS.into_iter().zip(kinds) {
        let (folder, storage, wire) = (Folder::new(), in_memory(), Tripwire::after(500));
        let checkpoints = || on_demand(&storage, CheckpointMode::Aligned);
        let job = |wire: &Tripwire, parts: Parts| {
            numbers(wire).step("write", csv(&folder.path("")).without_header().parts(parts))
        };
        let parts = Parts::new().age(std::time::Duration::from_millis(40));
        let packed = parts.clone().compression(compression);
        crash(job(&wire, packed.clone()), &wire, checkpoints()).await;
        let plain = job(&Tripwire::none(), parts).checkpoints(checkpoints()).run().await;
        assert!(plain.unwrap_err().message().contains("its state in checkpoint"));
        job(&Tripwire::after(0), packed).checkpoints(checkpoints()).run().await.unwrap();

        let names = folder.names();
        assert!(
            names.len() > 1 && names.iter().all(|it| it.ends_with(&format!(".csv.{extension}")))
        );
        let read = |name: &String| unpacked(extension, &fs::read(folder.path(name)).unwrap());
        let text = String::from_utf8(names.iter().flat_map(read).collect()).unwrap();
        let mut rows: Vec<u64> = text.lines().map(|line| line.parse().unwrap()).collect();
        rows.sort_unstable();
        assert!(rows.into_iter().eq(1..=ROWS));
    }
}

#[tokio::test]
async fn a_compressed_stream_cannot_be_continued() {
    let job = numbers(&Tripwire::none()).step("write", csv(Path::new("-.gz")));
    let run = job.checkpoints(on_demand(&in_memory(), CheckpointMode::AtLeastOnce)).run().await;
    assert!(run.unwrap_err().message().contains("cannot be continued"));
}
