//! gzip, zstd and zip, against the libraries' own readers and writers.

use std::io::{Cursor, Read, Write};

use proptest::prelude::*;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::{Folder, assert_says, mistake, seeded};

pub const EXTENSIONS: [&str; 3] = ["gz", "zst", "zip"];

pub fn packed(extension: &str, plain: impl AsRef<[u8]>) -> Vec<u8> {
    match extension {
        "gz" => {
            let mut encoder =
                flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
            encoder.write_all(plain.as_ref()).unwrap();
            encoder.finish().unwrap()
        }
        "zst" => {
            let mut compressor = zstd::bulk::Compressor::new(1).unwrap();
            compressor.include_checksum(true).unwrap();
            compressor.compress(plain.as_ref()).unwrap()
        }
        _ => archive(&[("in.csv", plain.as_ref())]),
    }
}

/// Of gzip, it takes one member only, as some readers do.
pub fn unpacked(extension: &str, mut packed: &[u8]) -> Vec<u8> {
    let mut plain = Vec::new();
    match extension {
        "gz" => {
            flate2::bufread::GzDecoder::new(&mut packed).read_to_end(&mut plain).unwrap();
            assert!(packed.is_empty());
        }
        "zst" => plain = zstd::decode_all(packed).unwrap(),
        _ => {
            let mut archive = ZipArchive::new(Cursor::new(packed)).unwrap();
            assert_eq!(archive.len(), 1);
            archive.by_index(0).unwrap().read_to_end(&mut plain).unwrap();
        }
    }
    plain
}

/// Every second file is stored rather than deflated.
pub fn archive(files: &[(&str, &[u8])]) -> Vec<u8> {
    let mut writer = ZipWriter::new(Cursor::new(Vec::new()));
    let methods = [CompressionMethod::Deflated, CompressionMethod::Stored].into_iter().cycle();
    for ((name, content), method) in files.iter().zip(methods) {
        writer.start_file(*name, SimpleFileOptions::default().compression_method(method)).unwrap();
        writer.write_all(content).unwrap();
    }
    writer.finish().unwrap().into_inner()
}

/// Rows of about `width` bytes that compress only so far.
pub fn table(rows: u64, width: usize) -> String {
    let row = |n: u64| {
        let noise = format!("{:x}", n.wrapping_mul(0x9e37_79b9_7f4a_7c15));
        format!("{n},x{noise}{}\n", "-".repeat(width))
    };
    std::iter::once("n,text\n".to_owned()).chain((1..=rows).map(row)).collect()
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn what_is_written_is_read_back(
        extension in prop::sample::select(&EXTENSIONS[..]),
        rows in prop_oneof![0..3u64, 0..4000u64],
        width in 0..200usize,
        batch_size in prop::sample::select(&[7, 500, 8192][..]),
    ) {
        let text = table(rows, width);
        let folder = Folder::new().with("in.csv", &text);
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let name = format!("out.csv.{extension}");
        let yaml = format!("steps: [read_csv: '${{here}}/in.csv', write_csv: '${{here}}/{name}']");
        runtime.block_on(folder.load(&yaml).unwrap().batch_size(batch_size).run()).unwrap();
        prop_assert!(unpacked(extension, &std::fs::read(folder.path(&name)).unwrap()) == text.as_bytes());
        prop_assert!(runtime.block_on(folder.copy(&name, "")).unwrap() == text);
    }
}

#[tokio::test]
async fn an_empty_file_is_valid_and_small_batches_compress_like_large_ones() {
    for extension in EXTENSIONS {
        let folder = Folder::new();
        let write = async |rows: u64, batch_size: usize| {
            let yaml =
                format!("steps: [generate: {rows}, write_json: '${{here}}/out.{extension}']");
            folder.load(&yaml).unwrap().batch_size(batch_size).run().await.unwrap();
            std::fs::read(folder.path(&format!("out.{extension}"))).unwrap()
        };
        let empty = write(0, 1).await;
        assert!(!empty.is_empty() && unpacked(extension, &empty).is_empty());
        assert!(write(8000, 2).await.len() < write(8000, 8000).await.len() * 11 / 10);
    }
}

#[tokio::test]
async fn every_member_and_frame_is_read() {
    for extension in ["gz", "zst"] {
        let pieces = ["a,b\n1,", "", "2\n3,4\n"].map(|it| packed(extension, it));
        let name = format!("in.csv.{}", extension.to_uppercase());
        let folder = Folder::new().with(&name, pieces.concat());
        assert_eq!(folder.copy(&name, "").await.unwrap(), "a,b\n1,2\n3,4\n");
    }
}

#[tokio::test]
async fn a_file_that_is_cut_or_changed_is_an_error_that_names_it() {
    for extension in EXTENSIONS {
        let (whole, name) = (packed(extension, table(300, 5)), format!("in.csv.{extension}"));
        let mut changed = whole.clone();
        changed[whole.len() / 2] ^= 4;
        let cuts = [0, 3, whole.len() / 2, whole.len() - 3].map(|len| whole[..len].to_vec());
        for damaged in cuts.into_iter().chain([changed, b"n\n1\n".into()]) {
            let folder = Folder::new().with(&name, damaged);
            assert_says(folder.copy(&name, "").await.unwrap_err(), &["cannot read", &name]);
            assert_eq!(folder.names(), [name.as_str()]);
        }
    }
}

#[tokio::test]
async fn an_archive_stands_for_its_files() {
    let files: [(&str, &[u8]); 7] = [
        ("b.csv", b"n\n2\n"),
        ("a.csv", b"n\n1\n"),
        ("more/", b""),
        ("more/c.csv.gz", &packed("gz", "n\n3\n")),
        (".hidden.csv", b"n\n4\n"),
        ("more/.git/index", b"\0"),
        ("__MACOSX/a.csv", b"\0"),
    ];
    let folder = Folder::new().with("in.zip", archive(&files)).with("real.zip/d.csv", "n\n5\n");
    let picks = [
        ("in.zip", "1\n2\n3\n"),
        ("i*.zip/*.csv", "1\n2\n"),
        ("in.zip/b.csv", "2\n"),
        ("in.zip/more", "3\n"),
        ("in.zip/.hidden.csv", "4\n"),
        ("real.zip/d.csv", "5\n"),
    ];
    for (path, rows) in picks {
        assert_eq!(folder.copy(path, "").await.unwrap(), format!("n\n{rows}"), "{path}");
    }
    assert_says(folder.copy("in.zip/z*", "").await.unwrap_err(), &["no file matches"]);
    let wrong = folder.copy("in.zip/b.csv", "fields: { n: date }").await.unwrap_err();
    assert_says(wrong, &["in.zip/b.csv:2"]);
}

#[tokio::test]
async fn an_entry_may_be_in_deflate64_but_not_encrypted() {
    // Deflate without long matches is Deflate64 too. The headers differ by two bytes at the start.
    let patched = |field: usize, value: u8| {
        let mut zip = packed("zip", "n\n1\n");
        let directory = zip.windows(4).position(|it| it == b"PK\x01\x02").unwrap();
        (zip[field], zip[directory + 2 + field]) = (value, value);
        Folder::new().with("in.zip", zip)
    };
    assert_eq!(patched(8, 9).copy("in.zip", "").await.unwrap(), "n\n1\n");
    assert_says(patched(6, 1).copy("in.zip", "").await.unwrap_err(), &["in.csv is encrypted"]);
}

#[tokio::test]
async fn limits_hold_however_much_a_file_inflates_to() {
    // A frame that asks for a window of 2 GiB, with one empty block.
    let greedy = [0x28, 0xb5, 0x2f, 0xfd, 0, 21 << 3, 1, 0, 0];
    let endless = [packed("zst", "n\n"), packed("zst", vec![b'x'; 1 << 20]).repeat(100_000)];
    let folder = Folder::new().with("greedy.zst", greedy).with("endless.zst", endless.concat());
    assert_says(folder.copy("greedy.zst", "").await.unwrap_err(), &["greedy.zst", "memory"]);
    assert_says(folder.copy("endless.zst", "").await.unwrap_err(), &["longer than 64 MiB"]);
}

#[tokio::test]
async fn what_cannot_be_done_is_refused_by_name() {
    let nested = archive(&[("inner.zip", &packed("zip", "n\n1\n"))]);
    let folder = EXTENSIONS.iter().fold(Folder::new(), |folder, extension| {
        folder.with(&format!("in.{extension}"), packed(extension, "n\n1\n"))
    });
    let folder = folder.with("nested.zip", nested).with("old/a.csv.xz", "");
    for extension in EXTENSIONS {
        let error = folder.copy(&format!("in.{extension}"), "follow: true").await.unwrap_err();
        assert_says(error, &["cannot be followed"]);
    }
    assert_says(folder.copy("nested.zip", "").await.unwrap_err(), &["inside another"]);
    assert_says(folder.copy("old", "").await.unwrap_err(), &["`.xz` files"]);
    let parts = mistake("steps: [generate: 1, write_csv: { path: out.gz, parts: true }]").await;
    assert_says(parts, &["compression: gzip"]);
}

#[cfg(feature = "cli")]
#[test]
fn standard_input_and_output_are_compressed_by_an_extension_too() {
    use std::process::Stdio;

    for extension in EXTENSIONS {
        let job = format!("steps:\n- read_csv: -.{extension}\n- write_csv: -.{extension}");
        let (folder, text) = (Folder::job(&job), table(50, 3));
        let mut command = folder.command("run job.yaml");
        let mut child = command
            .stderr(Stdio::null())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        child.stdin.take().unwrap().write_all(&packed(extension, &text)).unwrap();
        assert!(unpacked(extension, &child.wait_with_output().unwrap().stdout) == text.as_bytes());
    }
}
