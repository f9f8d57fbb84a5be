//! What the entries that work on files must never do.

use std::io::{Cursor, Write};

use samovar::job::Entry;
use samovar::job::entries::{DeleteFiles, Unzip};
use samovar::{Job, Result};
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use crate::files::{Folder, assert_says};

fn zipped(members: &[(&str, &str)]) -> Vec<u8> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, text) in members {
        zip.start_file(*name, SimpleFileOptions::default()).unwrap();
        zip.write_all(text.as_bytes()).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

/// The same archive, whose directory says that its first member has this size.
fn claiming(mut zip: Vec<u8>, size: u32) -> Vec<u8> {
    let record = zip.windows(4).position(|it| it == b"PK\x01\x02").unwrap();
    zip[record + 24..][..4].copy_from_slice(&size.to_le_bytes());
    zip
}

fn text(folder: &Folder, name: &str) -> String {
    folder.path(name).display().to_string()
}

fn unzip(folder: &Folder) -> Unzip {
    Unzip::new(text(folder, "in.zip")).to(text(folder, "out"))
}

async fn run(entry: impl Entry) -> Result<()> {
    Job::new("job").entry("entry", entry).run().await.map(drop)
}

fn unpacked(folder: &Folder) -> usize {
    std::fs::read_dir(folder.path("out")).unwrap().count()
}

#[tokio::test]
async fn an_archive_past_a_limit_is_refused_before_any_of_it_is_unpacked() {
    let folder = Folder::new().with("in.zip", zipped(&[("a", "12345"), ("b", "678")]));
    let files = |most: u64| unzip(&folder).max_files(Some(most.into()));
    assert_says(run(files(1)).await.unwrap_err(), &["in.zip holds more than 1 files"]);
    let error = run(unzip(&folder).max_size("7")).await.unwrap_err();
    assert_says(error, &["would unpack to 8 B, which is more than 7 B"]);
    assert_eq!(unpacked(&folder), 0);
    run(files(2).max_size("8")).await.unwrap();
    assert_eq!(folder.read("out/b"), "678");
}

#[tokio::test]
async fn the_size_is_limited_by_default_and_an_archive_is_held_to_what_it_says() {
    for (size, message) in [(2 << 30, "more than 1.0 GiB"), (2, "in.zip")] {
        let folder = Folder::new().with("in.zip", claiming(zipped(&[("a", "12345")]), size));
        assert_says(run(unzip(&folder)).await.unwrap_err(), &[message]);
        assert_eq!(unpacked(&folder), 0);
    }
}

#[tokio::test]
async fn no_member_is_written_outside_the_folder() {
    for name in ["../escaped", "a/../../escaped", r"..\escaped", "ROOT/escaped"] {
        let folder = Folder::new();
        let name = name.replace("ROOT/", &text(&folder, ""));
        let folder = folder.with("in.zip", zipped(&[(&name, "text")]));
        // A name may also be taken for one inside the folder.
        if let Err(error) = run(unzip(&folder)).await {
            assert_says(error, &["would lie outside"]);
        }
        assert_eq!(folder.names(), ["in.zip", "out"], "{name}");
    }
}

#[cfg(unix)]
#[tokio::test]
async fn unzipping_makes_no_link_and_follows_none() {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    zip.add_symlink("link", "../kept", SimpleFileOptions::default()).unwrap();
    let folder = Folder::new().with("kept/a", "old");
    let folder = folder.with("in.zip", zip.finish().unwrap().into_inner());
    run(unzip(&folder)).await.unwrap();
    assert!(!folder.path("out/link").is_symlink());

    std::os::unix::fs::symlink("../kept", folder.path("out/door")).unwrap();
    let folder = folder.with("in.zip", zipped(&[("door/b", "new")]));
    assert_says(run(unzip(&folder)).await.unwrap_err(), &["would lie outside"]);
    assert!(!folder.path("kept/b").exists());
}

#[cfg(unix)]
#[tokio::test]
async fn deleting_follows_no_link() {
    let folder = Folder::new().with("kept/a", "old").with("work/sub/b", "");
    for link in ["work/sub/door", "door"] {
        std::os::unix::fs::symlink(folder.path("kept"), folder.path(link)).unwrap();
    }
    let delete = |name| DeleteFiles::new(text(&folder, name));
    run(delete("work").pattern(".*").recursive(true)).await.unwrap();
    assert!(!folder.path("work/sub/b").exists());
    run(delete("work").folder(true)).await.unwrap();
    run(delete("door/").folder(true)).await.unwrap();
    assert_eq!(folder.names(), ["kept"]);
    assert_eq!(folder.read("kept/a"), "old");
}
