//! Finds and opens the files that a step reads.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::compression::{Entry, Filling};
use super::path::{check_packing, split_archive};
use super::pattern::{WILDCARDS, matching_files};
use super::s3::{Address, Buckets, Object};
use super::sieve::{Sieve, Sieved};
use super::stamp::Stamp;
use super::{Compression, Ranges, Seekable, Streams, check_format, is_standard_stream};
use crate::error::{Error, Result};
use crate::sync::Lock;

/// A file, an object in a bucket, a file in an archive, or standard input. It is read as it is
/// after any decompression. Its methods block, unless they say otherwise.
#[derive(Clone)]
pub(crate) struct Source {
    origin: Origin,
    /// What messages and checkpoints call it.
    pub name: Arc<str>,
    compression: Option<Compression>,
    /// What its text is passed through.
    pub(super) sieve: Option<Arc<Sieve>>,
    /// What a pipe gave, once that has been asked for out of order.
    spooled: Arc<Mutex<Option<Ranges>>>,
}

#[derive(Clone)]
enum Origin {
    StandardInput(Streams),
    File(PathBuf),
    Object(Arc<Object>),
    Entry(Arc<Entry>),
}

impl Source {
    fn new(origin: Origin, name: impl Into<Arc<str>>) -> Self {
        let name = name.into();
        Self {
            origin,
            compression: Compression::split(&name).1,
            name,
            sieve: None,
            spooled: Arc::default(),
        }
    }

    pub(super) fn file(path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        let name = path.display().to_string();
        Self::new(Origin::File(path), name)
    }

    /// What the names in a checkpoint stand for now. One that was not `found` has gone, though a
    /// local file may come back. It does not block.
    pub fn by_name(found: &[Self]) -> impl Fn(&str) -> Self {
        let found: std::collections::HashMap<&str, &Self> =
            found.iter().map(|source| (&*source.name, source)).collect();
        move |name| found.get(name).map_or_else(|| Self::file(name), |&source| source.clone())
    }

    /// The files that a path, a folder or a glob stands for, in the order of their names, and the
    /// pattern that it has for the files in an archive. Hidden files must be asked for by their dot.
    pub fn find<'a>(
        pattern: &'a str,
        is_literal: bool,
        buckets: &Buckets,
        streams: &Streams,
    ) -> Result<(Vec<Self>, Option<&'a str>)> {
        let (outer, inner) = split_archive(pattern);
        if is_standard_stream(outer) {
            let source = Self::new(Origin::StandardInput(streams.clone()), outer);
            return Ok((vec![Self { name: "standard input".into(), ..source }], inner));
        }
        Ok((Self::find_outside_archives(outer, is_literal, buckets)?, inner))
    }

    /// Itself or, for a zip archive, its files that `inner` picks. A `compression` takes the place
    /// of what its name says.
    pub fn unpacked(
        mut self,
        compression: Option<Compression>,
        inner: Option<&str>,
    ) -> Result<Vec<Self>> {
        self.compression = compression.or(self.compression);
        if self.compression != Some(Compression::Zip) {
            return Ok(vec![self]);
        }
        let entries = Entry::list(&self, inner.unwrap_or("**/*"))?.into_iter();
        let source = |(name, entry): (String, Entry)| {
            Self::new(Origin::Entry(entry.into()), format!("{}/{name}", self.name))
        };
        Ok(entries.map(source).collect())
    }

    pub fn exists(&self) -> Result<bool> {
        Ok(self.stamp()?.is_some())
    }

    fn find_outside_archives(
        pattern: &str,
        is_literal: bool,
        buckets: &Buckets,
    ) -> Result<Vec<Self>> {
        let path = Path::new(pattern);

        if let Some(address) = Address::parse(pattern)? {
            let objects = Object::find(buckets, address)?.into_iter();
            return Ok(objects
                .map(|(name, it)| Self::new(Origin::Object(it.into()), name))
                .collect());
        }
        let glob = if path.is_dir() && !is_literal {
            format!("{}/*", glob::Pattern::escape(pattern.trim_end_matches('/')))
        } else if pattern.contains(WILDCARDS) && !is_literal && !path.exists() {
            pattern.to_owned()
        } else {
            // A file whose name only looks like a pattern, as `sales[1].csv` does, is that file.
            return Ok(vec![Self::file(path)]);
        };
        Ok(matching_files(&glob)?.into_iter().map(Self::file).collect())
    }

    /// Whether it is a pipe or a terminal, which can be read only once and may be slow.
    pub fn is_pipe(&self) -> bool {
        match &self.origin {
            Origin::StandardInput(_) => true,
            Origin::File(path) => path.metadata().is_ok_and(|it| !it.is_file()),
            Origin::Object(_) => false,
            Origin::Entry(entry) => entry.archive.is_pipe(),
        }
    }

    /// Whether it is a file of this machine, and not in an archive.
    pub(super) fn is_local(&self) -> bool {
        matches!(self.origin, Origin::File(_))
    }

    /// Whether a read waits for a server. It does not block.
    pub(super) fn is_remote(&self) -> bool {
        match &self.origin {
            Origin::Entry(entry) => entry.archive.is_remote(),
            origin => matches!(origin, Origin::Object(_)),
        }
    }

    /// Refuses one that cannot be read as it grows. It does not block.
    pub(super) fn check_followable(&self) -> Result<()> {
        let what = match &self.origin {
            Origin::Object(_) => "is in a bucket",
            Origin::Entry(_) => "is in an archive",
            _ if self.compression.is_some() => "is compressed",
            _ => return Ok(()),
        };
        let error = Error::invalid(format!("{} {what}, so it cannot be followed", self.name));
        Err(error.about("follow").help("remove `follow`"))
    }

    /// `None` if there is no such file.
    pub(super) fn stamp(&self) -> Result<Option<Stamp>> {
        let metadata = match &self.origin {
            Origin::File(path) => path.metadata(),
            Origin::Object(object) => return Ok(Some(object.stamp())),
            Origin::Entry(entry) => return Ok(Some(entry.stamp())),
            Origin::StandardInput(_) => return Ok(Some(Stamp::default())),
        };
        match metadata {
            Ok(metadata) => Ok(Some(Stamp::of_file(&metadata))),
            Err(why) if matches!(why.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
                Ok(None)
            }
            Err(why) => Err(Error::io("open", &self.name, why)),
        }
    }

    /// Whether its path leads to the file that has this [identity](Stamp::identity).
    pub(super) fn has_identity(&self, identity: u64) -> Result<bool> {
        Ok(self.stamp()?.is_some_and(|stamp| stamp.identity == identity))
    }

    /// Its bytes; if it is packed, a guess at them.
    pub fn size(&self) -> Result<u64> {
        const PACKING: u64 = 5;
        let stored = self.stamp()?.map_or(0, |stamp| stamp.len);
        Ok(if self.compression.is_some() { stored * PACKING } else { stored })
    }

    pub(super) fn can_seek_in_text(&self, encoding: Option<&'static Encoding>) -> Result<bool> {
        Ok(self.is_stored_plain() && !self.is_transcoded(encoding)?)
    }

    /// Its text, [`decoded`].
    pub(super) fn open(&self, encoding: Option<&'static Encoding>) -> Result<Box<dyn Read + Send>> {
        check_format(&self.name, "read", "")?;
        let text = Box::new(decoded(self.bytes()?, encoding));
        Ok(match &self.sieve {
            Some(sieve) => Box::new(Sieved::new(sieve, text, &self.name)),
            None => text,
        })
    }

    /// Its text without the first `offset` bytes. Only plain UTF-8 has them where a seek finds them.
    pub(super) fn open_at(
        &self,
        offset: u64,
        encoding: Option<&'static Encoding>,
    ) -> Result<Box<dyn Read + Send>> {
        if self.is_stored_plain()
            && self.sieve.is_none()
            && let Some(start) = self.start_of_utf8(encoding)?
        {
            return self.stored(start + offset);
        }
        let mut text = self.open(encoding)?;
        io::copy(&mut (&mut text).take(offset), &mut io::sink()).map_err(self.failure())?;
        Ok(text)
    }

    pub(super) fn is_transcoded(&self, encoding: Option<&'static Encoding>) -> Result<bool> {
        Ok(self.start_of_utf8(encoding)?.is_none())
    }

    /// Its bytes, in order.
    pub fn bytes(&self) -> Result<Box<dyn Read + Send>> {
        check_packing(&self.name)?;
        let mut bytes = self.stored(0)?;
        if let Some(compression) = self.compression {
            bytes = compression.unpack(bytes).map_err(self.failure())?;
        }
        Ok(if self.is_stored_plain() || self.is_pipe() { bytes } else { Box::new(Filling(bytes)) })
    }

    /// Its bytes, in any order and from any thread. What cannot be read so is first copied to a
    /// temporary file, at each call.
    pub fn ranges(&self) -> Result<Ranges> {
        check_packing(&self.name)?;
        if self.is_stored_plain() { self.stored_ranges() } else { self.spool(Self::bytes) }
    }

    /// Its [`ranges`](Self::ranges) as a reader.
    #[cfg(feature = "excel")]
    pub fn seekable(&self) -> Result<Seekable> {
        self.ranges().map(Seekable::new)
    }

    /// Its bytes from `start` on, without undoing the compression that its name says.
    pub(super) fn stored(&self, start: u64) -> Result<Box<dyn Read + Send>> {
        Ok(match &self.origin {
            Origin::Object(object) => Box::new(object.stream(start)),
            Origin::StandardInput(streams) if start == 0 => {
                streams.input().map_err(self.failure())?
            }
            Origin::Entry(entry) if start == 0 => entry.open(&self.name)?,
            Origin::File(path) if start == 0 => Box::new(self.open_file(path)?),
            Origin::File(path) if !self.is_pipe() => self.seek(self.open_file(path)?, start)?,
            _ => self.seek(Seekable::new(self.stored_ranges()?), start)?,
        })
    }

    /// The [`stored`](Self::stored) bytes, in any order.
    pub(super) fn stored_ranges(&self) -> Result<Ranges> {
        match &self.origin {
            Origin::Object(object) => Ok(object.ranges()),
            Origin::File(path) if !self.is_pipe() => {
                Ranges::of_file(self.open_file(path)?).map_err(self.failure())
            }
            _ => self.spool(|source| source.stored(0)),
        }
    }

    fn spool(&self, open: impl Fn(&Self) -> Result<Box<dyn Read + Send>>) -> Result<Ranges> {
        let spool = || Ranges::spool(&mut open(self)?).map_err(self.failure());
        if !self.is_pipe() {
            return spool();
        }
        let mut spooled = self.spooled.locked();
        let ranges = spooled.take().map_or_else(spool, Ok)?;
        Ok(spooled.insert(ranges).clone())
    }

    pub(super) fn is_stored_plain(&self) -> bool {
        self.compression.is_none() && !matches!(self.origin, Origin::Entry(_))
    }

    /// Where its text starts, if that needs no decoding.
    fn start_of_utf8(&self, encoding: Option<&'static Encoding>) -> Result<Option<u64>> {
        if matches!(self.origin, Origin::StandardInput(_)) {
            return Ok(None);
        }
        let mut mark = Vec::new();
        self.bytes()?.take(3).read_to_end(&mut mark).map_err(self.failure())?;
        Ok(match Encoding::for_bom(&mark) {
            Some((marked, len)) => (marked == encoding_rs::UTF_8).then_some(len as u64),
            None => encoding.is_none().then_some(0),
        })
    }

    fn open_file(&self, path: &Path) -> Result<File> {
        File::open(path).map_err(|why| {
            let is_lost = why.kind() == ErrorKind::NotFound && path.is_relative();
            let advice = is_lost.then_some("paths start at the current folder");
            advice.into_iter().fold(Error::io("open", &self.name, why), Error::help)
        })
    }

    fn seek(
        &self,
        mut file: impl Read + Seek + Send + 'static,
        to: u64,
    ) -> Result<Box<dyn Read + Send>> {
        file.seek(SeekFrom::Start(to)).map_err(self.failure())?;
        Ok(Box::new(file))
    }

    fn failure(&self) -> impl Fn(io::Error) -> Error {
        |why| Error::io("read", &self.name, why)
    }
}

/// Text as UTF-8. A byte-order mark names the encoding; without one or an `encoding`, the bytes
/// pass as they are.
pub(crate) fn decoded<R: Read>(
    bytes: R,
    encoding: Option<&'static Encoding>,
) -> impl Read + use<R> {
    let mut decoder = DecodeReaderBytesBuilder::new();
    // Passing UTF-8 through would keep its mark from overriding `encoding`.
    decoder
        .encoding(encoding)
        .utf8_passthru(encoding.is_none())
        .strip_bom(true)
        .bom_override(true)
        .build(bytes)
}

/// The encoding with this name; `None` for UTF-8, which is checked rather than decoded.
pub(crate) fn encoding(name: &str) -> Result<Option<&'static Encoding>> {
    let unknown = || {
        Error::unknown("encoding", name, ["utf-8", "utf-16le", "windows-1252", "gbk", "shift_jis"])
    };
    let encoding = Encoding::for_label_no_replacement(name.as_bytes()).ok_or_else(unknown)?;
    Ok((encoding != encoding_rs::UTF_8).then_some(encoding))
}
