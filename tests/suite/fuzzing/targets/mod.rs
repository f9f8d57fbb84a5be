//! Each target gives any bytes to a parser, and panics if that misbehaves.
//!
//! `tests/fuzz` includes this module. No input chooses what is run or where it is written,
//! so a target starts no program, opens no connection, and writes only in a temporary folder.

mod checkpoints;
mod files;
mod kettle;
mod masks;

use std::fs;
use std::path::{Path, PathBuf};

use samovar::Result;
use tempfile::TempDir;
use tokio::runtime::{Builder, Runtime};

use super::ROOT;

pub struct Target {
    pub name: &'static str,
    pub run: fn(&[u8]),
    pub seeds: fn() -> Vec<Vec<u8>>,
}

pub const ALL: &[Target] = &[
    Target { name: "csv", run: files::csv, seeds: files::csv_seeds },
    Target { name: "json", run: files::json, seeds: files::json_seeds },
    Target { name: "masks", run: masks::both_ways, seeds: masks::seeds },
    Target { name: "formula", run: kettle::formula, seeds: kettle::formula_seeds },
    Target { name: "java", run: kettle::java, seeds: kettle::java_seeds },
    Target { name: "kettle", run: kettle::file, seeds: kettle::file_seeds },
    Target { name: "checkpoint", run: checkpoints::resume, seeds: checkpoints::seeds },
];

/// The work may fail, but not by a panic that the engine has caught.
fn attempt<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    thread_local! {
        static RUNTIME: Runtime = Builder::new_current_thread().enable_time().build().unwrap();
    }
    let result = RUNTIME.with(|runtime| runtime.block_on(work));
    if let Err(error) = &result {
        assert!(!error.to_string().contains("panicked"), "{error}");
    }
    result
}

fn pick<T: Copy>(choices: &[T], byte: u8) -> T {
    choices[usize::from(byte) % choices.len()]
}

/// The file lasts as long as its folder.
fn temporary(name: &str, content: impl AsRef<[u8]>) -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    fs::write(&path, content).unwrap();
    (folder, path)
}

/// What the project's files that match a pattern hold.
fn ours(pattern: &str) -> impl Iterator<Item = Vec<u8>> + use<> {
    let pattern = Path::new(&glob::Pattern::escape(ROOT)).join(pattern);
    glob::glob(pattern.to_str().unwrap()).unwrap().map(|path| fs::read(path.unwrap()).unwrap())
}

fn our_text(pattern: &str) -> String {
    ours(pattern).map(|bytes| String::from_utf8_lossy(&bytes).into_owned()).collect()
}
