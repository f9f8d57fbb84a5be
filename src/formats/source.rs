//! Finds and opens the files that a step reads.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::STANDARD_STREAM;
use crate::error::{Error, Result};

/// A file, or standard input.
#[derive(Clone)]
pub(crate) struct Source {
    path: Option<PathBuf>,
    /// What messages call it.
    pub name: Arc<str>,
}

impl Source {
    /// The files that a path or a glob stands for, in the order of their names. Blocks.
    pub fn find(pattern: &str) -> Result<Vec<Self>> {
        let file =
            |path: PathBuf| Self { name: path.display().to_string().into(), path: Some(path) };
        if pattern == STANDARD_STREAM {
            return Ok(vec![Self { path: None, name: "standard input".into() }]);
        }
        // A file whose name only looks like a pattern, as `sales[1].csv` does, is that file.
        if !pattern.contains(['*', '?', '[']) || Path::new(pattern).exists() {
            return Ok(vec![file(pattern.into())]);
        }
        let options =
            glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
        let paths = glob::glob_with(pattern, options).map_err(|why| {
            Error::invalid(format!("`{pattern}` is not a valid pattern: {}", why.msg))
        })?;
        let paths: Vec<PathBuf> = paths.collect::<Result<_, _>>().map_err(Error::caused_by)?;
        let files: Vec<Self> = paths.into_iter().filter(|path| !path.is_dir()).map(file).collect();
        if files.is_empty() {
            return Err(Error::new(format!("no file matches `{pattern}`"))
                .help("paths start at the current folder"));
        }
        Ok(files)
    }

    /// Whether a read always comes back soon, which that of a pipe or a terminal may not. Blocks.
    pub fn is_regular(&self) -> bool {
        self.path.as_ref().is_some_and(|path| path.is_file())
    }

    /// Its text, [`decoded`]. Blocks.
    pub fn open(&self, encoding: Option<&'static Encoding>) -> Result<Box<dyn Read + Send>> {
        let bytes: Box<dyn Read + Send> = match &self.path {
            Some(path) if path.is_dir() => {
                return Err(Error::new(format!("{} is a folder", self.name))
                    .help(format!("to read its files, write `{}`", path.join("*.csv").display())));
            }
            Some(path) => Box::new(File::open(path).map_err(|why| {
                let is_lost = why.kind() == std::io::ErrorKind::NotFound && path.is_relative();
                let advice = is_lost.then_some("paths start at the current folder");
                advice.into_iter().fold(Error::io("open", &self.name, why), Error::help)
            })?),
            None => Box::new(std::io::stdin()),
        };
        Ok(Box::new(decoded(bytes, encoding)))
    }
}

/// Text as UTF-8. A byte-order mark names the encoding; without one or an `encoding`, the bytes
/// pass as they are.
pub(crate) fn decoded<R: Read>(
    bytes: R,
    encoding: Option<&'static Encoding>,
) -> impl Read + use<R> {
    let mut decoder = DecodeReaderBytesBuilder::new();
    decoder.encoding(encoding).utf8_passthru(true).strip_bom(true).bom_override(true).build(bytes)
}

/// The encoding with this name; `None` for UTF-8, which is checked rather than decoded.
pub(crate) fn encoding(name: &str) -> Result<Option<&'static Encoding>> {
    let unknown = || {
        Error::unknown("encoding", name, ["utf-8", "utf-16le", "windows-1252", "gbk", "shift_jis"])
    };
    let encoding = Encoding::for_label_no_replacement(name.as_bytes()).ok_or_else(unknown)?;
    Ok((encoding != encoding_rs::UTF_8).then_some(encoding))
}
