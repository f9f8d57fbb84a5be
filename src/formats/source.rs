//! Finds and opens the files that a step reads.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::pattern::{WILDCARDS, matching_files};
use super::{Ranges, STANDARD_STREAM, Seekable, check_format};
use crate::error::{Error, Result};
use crate::sync::Lock;

/// A file, or standard input.
#[derive(Clone)]
pub(crate) struct Source {
    path: Option<PathBuf>,
    /// What messages call it.
    pub name: Arc<str>,
    /// What a pipe gave, once that has been asked for out of order.
    spooled: Arc<Mutex<Option<Ranges>>>,
}

/// A file's length and the time of its last change.
pub(super) type Stamp = (u64, Option<SystemTime>);

impl Source {
    pub fn file(path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        Self { name: path.display().to_string().into(), path: Some(path), spooled: Arc::default() }
    }

    /// The files that a path, a folder or a glob stands for, in the order of their names. Hidden
    /// files must be asked for by their dot. Blocks.
    pub fn find(pattern: &str) -> Result<Vec<Self>> {
        let path = Path::new(pattern);
        if pattern == STANDARD_STREAM {
            return Ok(vec![Self {
                path: None,
                name: "standard input".into(),
                spooled: Arc::default(),
            }]);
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
        check_format(&self.name, "read", "")?;
        Ok(Box::new(decoded(self.bytes()?, encoding)))
    }

    /// Its bytes, in order. Blocks.
    pub fn bytes(&self) -> Result<Box<dyn Read + Send>> {
        Ok(match self.open_file()? {
            Some(file) => Box::new(file),
            None => Box::new(io::stdin()),
        })
    }

    /// Its bytes, in any order and from any thread. What cannot be read so is first copied to a
    /// temporary file. Blocks.
    pub fn ranges(&self) -> Result<Ranges> {
        let failure = |why| Error::io("read", &self.name, why);
        if !self.is_pipe()
            && let Some(file) = self.open_file()?
        {
            return Ranges::of_file(file).map_err(failure);
        }
        let mut spooled = self.spooled.locked();
        let ranges = match spooled.take() {
            Some(ranges) => ranges,
            None => Ranges::spool(&mut self.bytes()?).map_err(failure)?,
        };
        Ok(spooled.insert(ranges).clone())
    }

    /// Its [`ranges`](Self::ranges) as a reader. Blocks.
    pub fn seekable(&self) -> Result<Seekable> {
        self.ranges().map(Seekable::new)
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
