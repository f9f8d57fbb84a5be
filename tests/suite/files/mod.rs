//! CSV, YAML and the command line.

mod bad_values;
mod columnar;
pub mod compression;
mod csv_agreement;
mod csv_dialects;
mod csv_lenient;
mod csv_options;
mod csv_structure;
mod csv_totals;
mod documents;
mod file_options;
mod fixed_width;
mod following;
mod inference;
mod json_agreement;
mod json_documents;
mod json_lines;
mod json_messy;
mod json_output;
mod json_paths;
mod limits;
mod listing;
mod origins;
mod output;
mod parameters;
mod parts;
mod patterns;
#[cfg(feature = "xml")]
mod queries;
mod registry;
mod resuming;
mod spellings;
#[cfg(feature = "cli")]
mod testing;
#[cfg(feature = "xml")]
mod xml_limits;
#[cfg(feature = "xml")]
mod xml_output;
#[cfg(feature = "xml")]
mod xml_paths;
#[cfg(feature = "xml")]
mod xml_reading;
mod yaml_mistakes;

#[cfg(feature = "cli")]
pub mod binary;
#[cfg(feature = "cli")]
mod commands;
#[cfg(feature = "excel")]
mod excel;
#[cfg(feature = "cli")]
mod exit_codes;
#[cfg(feature = "cli")]
mod logging;

use std::fmt::Display;
use std::fs;
use std::path::PathBuf;

use proptest::test_runner::{Config, RngSeed};
use samovar::{Error, Result, Transformation};

/// A temporary folder for one test.
pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn with(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// Everything in it, hidden or not.
    pub fn names(&self) -> Vec<String> {
        let entries = fs::read_dir(&self.0).unwrap();
        let mut names: Vec<_> =
            entries.map(|it| it.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// A transformation in which `${here}` is this folder.
    pub fn load(&self, yaml: &str) -> Result<Transformation> {
        Ok(Transformation::parse(yaml)?.set_var("here", self.0.path().display()))
    }

    /// What `write_csv` writes after `read_csv` has read with these options.
    pub async fn copy(&self, pattern: &str, options: &str) -> Result<String> {
        let yaml = format!(
            "steps:
              - read_csv: {{ path: '${{here}}/{pattern}', {options} }}
              - write_csv: ${{here}}/copy.out"
        );
        self.load(&yaml)?.run().await?;
        Ok(self.read("copy.out"))
    }
}

/// [`Folder::copy`] for one file, `in.csv`.
async fn copy(content: impl AsRef<[u8]>, options: &str) -> Result<String> {
    Folder::new().with("in.csv", content).copy("in.csv", options).await
}

/// What loading or checking finds wrong.
pub async fn mistake(yaml: &str) -> Error {
    async { Transformation::parse(yaml)?.check().await }.await.unwrap_err()
}

#[track_caller]
pub fn assert_says(text: impl Display, parts: &[&str]) {
    let text = text.to_string();
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}

/// For a page of the manual that is made from the code.
pub fn assert_is_current(name: &str, page: &str) {
    let path = format!("{}/{name}", env!("CARGO_MANIFEST_DIR"));
    if std::env::var_os("UPDATE_DOCS").is_some() {
        fs::write(&path, page).unwrap();
    }
    let is_current = fs::read_to_string(&path).unwrap() == page;
    assert!(is_current, "{name} is stale; run `UPDATE_DOCS=1 cargo test reference_is_current`");
}

/// The same cases on every run.
fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}
