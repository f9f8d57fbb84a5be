//! Finds and opens the files that a step reads.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::STANDARD_STREAM;
use super::pattern::{WILDCARDS, matching_files};
use crate::error::{Error, Result};

/// A file, or standard input.
#[derive(Clone)]
pub(crate) struct Source {
    path: Option<PathBuf>,
    /// What messages call it.
    pub name: Arc<str>,
}

/// A file's length and the time of its last change.
pub(super) type Stamp = (u64, Option<SystemTime>);

impl Source {
    pub fn file(path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        Self { name: path.display().to_string().into(), path: Some(path) }
    }

    /// The files that a path, a folder or a glob stands for, in the order of their names. Hidden
    /// files must be asked for by their dot. Blocks.
    pub fn find(pattern: &str) -> Result<Vec<Self>> {
        let path = Path::new(pattern);
        if pattern == STANDARD_STREAM {
            return Ok(vec![Self { path: None, name: "standard input".into() }]);
        }
        let glob = if path.is_dir() {
            format!("{}/*", glob::Pattern::escape(pattern.trim_end_matches('/')))
        } else if pattern.contains(WILDCARDS) && !path.exists() {
            pattern.to_owned()
        } else {
            // A file whose name only looks like a pattern, as `sales[1].csv` does, is that file.
            return Ok(vec![Self::file(path)]);
        };
        Ok(matching_files(&glob)?.into_iter().map(Self::file).collect())
    }

    /// Whether it is a pipe or a terminal, which can be read only once and may be slow. Blocks.
    pub fn is_pipe(&self) -> bool {
        self.path.as_ref().is_none_or(|path| path.metadata().is_ok_and(|it| !it.is_file()))
    }

    /// `None` if there is no such file. Blocks.
    pub(super) fn stamp(&self) -> Result<Option<Stamp>> {
        match self.path.as_ref().map(std::fs::metadata) {
            None => Ok(Some((0, None))),
            Some(Ok(metadata)) => Ok(Some((metadata.len(), metadata.modified().ok()))),
            Some(Err(why)) if why.kind() == ErrorKind::NotFound => Ok(None),
            Some(Err(why)) => Err(Error::io("open", &self.name, why)),
        }
    }

    /// Its text, [`decoded`]. Blocks.
    pub(super) fn open(&self, encoding: Option<&'static Encoding>) -> Result<Box<dyn Read + Send>> {
        Ok(match self.open_file()? {
            Some(file) => Box::new(decoded(file, encoding)),
            None => Box::new(decoded(io::stdin(), encoding)),
        })
    }

    /// Its text without the first `offset` bytes. Only UTF-8 has them where a seek finds them. Blocks.
    pub(super) fn open_at(
        &self,
        offset: u64,
        encoding: Option<&'static Encoding>,
    ) -> Result<Box<dyn Read + Send>> {
        let failure = |why| Error::io("read", &self.name, why);
        if let Some((mut file, start)) = self.open_utf8(encoding)? {
            file.seek(SeekFrom::Start(start + offset)).map_err(failure)?;
            return Ok(Box::new(file));
        }
        let mut text = self.open(encoding)?;
        io::copy(&mut (&mut text).take(offset), &mut io::sink()).map_err(failure)?;
        Ok(text)
    }

    /// Blocks.
    pub(super) fn is_transcoded(&self, encoding: Option<&'static Encoding>) -> Result<bool> {
        Ok(self.open_utf8(encoding)?.is_none())
    }

    /// The file and where its text starts, if that needs no decoding.
    fn open_utf8(&self, encoding: Option<&'static Encoding>) -> Result<Option<(File, u64)>> {
        let Some(file) = self.open_file()? else { return Ok(None) };
        let mut mark = Vec::new();
        (&file).take(3).read_to_end(&mut mark).map_err(|why| Error::io("read", &self.name, why))?;
        Ok(match Encoding::for_bom(&mark) {
            Some((marked, len)) => (marked == encoding_rs::UTF_8).then_some((file, len as u64)),
            None => encoding.is_none().then_some((file, 0)),
        })
    }

    fn open_file(&self) -> Result<Option<File>> {
        let Some(path) = &self.path else { return Ok(None) };
        File::open(path).map(Some).map_err(|why| {
            let is_lost = why.kind() == ErrorKind::NotFound && path.is_relative();
            let advice = is_lost.then_some("paths start at the current folder");
            advice.into_iter().fold(Error::io("open", &self.name, why), Error::help)
        })
    }
}

/// Refuses a path that asks for more than a local file of plain text.
pub(crate) fn check_path(path: &str) -> Result<()> {
    let is_scheme = |it: &str| it.len() > 1 && it.bytes().all(|byte| byte.is_ascii_alphanumeric());
    let refuse = |what: String, advice: &str| Err(Error::invalid(what).help(advice));
    match (path.split_once("://"), extension(path).as_str()) {
        (Some((scheme, _)), _) if is_scheme(scheme) => refuse(
            format!("`{scheme}://` paths are not supported"),
            "name a local file, or `-` to use a pipe",
        ),
        _ if path.starts_with("~/") => {
            refuse("`~` in a path is not supported".into(), "write `${env.HOME}`")
        }
        (_, extension @ ("gz" | "bz2" | "xz" | "zst" | "zip")) => refuse(
            format!("compressed files (`.{extension}`) are not supported"),
            "use `-` as the path, and pipe the text through a program for them",
        ),
        (_, extension @ ("xlsx" | "ods" | "parquet")) => refuse(
            format!("a `.{extension}` file is not plain text"),
            "use a file of CSV or JSON lines",
        ),
        _ if path.is_empty() => {
            refuse("the path is empty".into(), "name a file, or `-` to use a pipe")
        }
        _ => Ok(()),
    }
}

fn extension(path: &str) -> String {
    path.rsplit_once('.').map(|(_, it)| it.to_lowercase()).unwrap_or_default()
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
