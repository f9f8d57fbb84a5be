//! What a step is to write to, as it is known before anything is opened.

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use schemars::JsonSchema;
use serde::Deserialize;
use tokio_util::sync::CancellationToken;

use super::draft::FileType;
use super::outlet::{Place, Stream};
use super::s3::{Address, Buckets, Uploads};
use super::staged::{Folder, Tidying};
use super::{STANDARD_STREAM, Streams, is_standard_stream};
use crate::error::{Error, Result};

/// What the names of staged files start with.
pub(super) const STAGED: &str = ".samovar-";

#[derive(Clone)]
pub(crate) struct Target {
    pub path: String,
    pub layout: Layout,
    pub file_type: Arc<FileType>,
    pub buckets: Buckets,
    pub streams: Streams,
    /// What tells this step's staged files from all others, if they may outlive their process.
    pub owner: Option<u64>,
    /// What parts are ordered by, in place of the time.
    pub stamp: Option<String>,
    pub manner: Manner,
}

/// How its files come to be.
#[derive(Clone, Default)]
pub(crate) struct Manner {
    /// Whether they appear when the step ends.
    pub is_early: bool,
    pub appends: bool,
    pub if_empty: IfEmpty,
    pub zipped_extension: Option<String>,
    pub on_complete: Option<OnComplete>,
}

/// It is given the path of each file.
type OnComplete = Arc<dyn Fn(&str) + Send + Sync>;

/// What a step writes if no row comes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum IfEmpty {
    /// A file with its header.
    #[default]
    Header,
    /// A file without its header.
    Blank,
    /// No file. One that exists stays as it is.
    Nothing,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Layout {
    /// Standard output, a pipe or a device, from which nothing can be taken back.
    Stream,
    File,
    /// Files whose paths come with the rows.
    Named,
    /// A folder of files.
    Parts {
        size: u64,
        age: Duration,
    },
}

/// Time while the run was down does not count.
#[derive(Clone, Copy)]
pub(crate) struct Age {
    pub since: Instant,
    /// The age at `since`.
    pub earlier: Duration,
}

impl Age {
    pub fn at(self, now: Instant) -> Duration {
        self.earlier + now.saturating_duration_since(self.since)
    }
}

impl Layout {
    /// That of a path without parts.
    pub fn of(path: &str) -> Self {
        // What the shell has opened may be a file, but is not ours to replace.
        let is_inherited = ["/dev/stdout", "/dev/stderr", "/dev/fd"]
            .iter()
            .any(|it| Path::new(path).starts_with(it));
        let is_stream = is_standard_stream(path)
            || fs::metadata(path).is_ok_and(|it| is_inherited || !it.is_file() && !it.is_dir());
        if is_stream { Self::Stream } else { Self::File }
    }

    /// Whether a part of this length and age is to be closed.
    pub fn is_due(self, length: u64, lived: Duration) -> bool {
        matches!(self, Self::Parts { size, age } if length >= size || lived >= age)
    }
}

impl Target {
    pub(super) fn reach(&self, cancel: &CancellationToken) -> Result<Box<dyn Place>> {
        let (path, is_durable) = (self.path.as_str(), self.owner.is_some());
        if let Some(address) = Address::parse(path)? {
            return Ok(Box::new(Uploads::new(&self.buckets, address, cancel.clone())?));
        }
        Ok(match self.layout {
            Layout::Stream => Box::new(Stream(Some(match is_standard_stream(path) {
                true => self.streams.output(cancel)?,
                false => Box::new(fs::File::options().append(true).open(path)?),
            }))),
            Layout::File | Layout::Named => {
                Box::new(Folder::of_file(Path::new(path), is_durable, self.manner.appends)?)
            }
            Layout::Parts { .. } => Box::new(Folder::of_parts(Path::new(path), is_durable)?),
        })
    }

    /// Removes every file that its owner has staged. Blocks.
    pub fn sweep(&self) -> Result<()> {
        let (mut tidying, prefix) = (Tidying::default(), self.prefix());
        let staged = self.reach(&CancellationToken::new())?.staged(&|it| it.starts_with(&prefix));
        tidying.leftovers = staged.map_err(|why| self.failure(why))?;
        tidying.apply()
    }

    pub(super) fn note_complete(&self, part: Option<&str>) {
        match (&self.manner.on_complete, self.layout, part) {
            (None, ..) | (_, Layout::Stream, _) => {}
            (Some(note), Layout::Parts { .. }, Some(part)) => {
                note(&format!("{}/{part}", self.path))
            }
            (Some(note), _, named) => note(named.unwrap_or(&self.path)),
        }
    }

    /// Whether a file that starts now gets the header.
    pub(super) fn wants_header(&self, named: Option<&str>) -> bool {
        let is_empty = |path| fs::metadata(path).ok().is_none_or(|it| it.len() == 0);
        !self.manner.appends || is_empty(named.unwrap_or(&self.path))
    }

    /// The name of a file once it is out of its archive.
    pub(super) fn plain_name(&self, part: Option<&str>) -> String {
        let name = Path::new(part.unwrap_or(&self.path)).file_stem().unwrap_or_default();
        match (name.to_string_lossy(), self.file_type.extension) {
            (name, _) if let Some(own) = &self.manner.zipped_extension => {
                format!("{name}.{own}").trim_end_matches('.').to_owned()
            }
            (name, extension) if name == STANDARD_STREAM => format!("data.{extension}"),
            (name, _) if name.contains('.') => name.into_owned(),
            (name, extension) => format!("{name}.{extension}"),
        }
    }

    /// What the names of this step's staged files start with.
    pub(super) fn prefix(&self) -> String {
        self.owner.map_or(STAGED.into(), |owner| format!("{STAGED}{owner:016x}-"))
    }

    pub(super) fn failure(&self, why: impl Into<Error>) -> Error {
        let is_standard = is_standard_stream(&self.path);
        let name = match self.layout {
            Layout::Named => "its files",
            _ if is_standard => "standard output",
            _ => &self.path,
        };
        why.into().prefixed(format_args!("cannot write {name}"))
    }
}
