//! What `list_files` can tell of a file.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use chrono::{DateTime, Utc};
use encoding_rs::{Encoding, UTF_8};
use memchr::memmem;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::formats::Listed;
use crate::row::{Type, Value};

const LARGEST_CONTENT: u64 = 512 << 20;

/// Something that [`ListFiles`](super::ListFiles) can tell of a file or a folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum FileFact {
    /// Its absolute path.
    Path,
    /// The last part of its path.
    Name,
    /// The path of the folder that holds it.
    Folder,
    /// What follows the last dot of its name.
    Extension,
    /// `file` or `folder`.
    Type,
    /// In bytes; null for a folder.
    Size,
    /// When it was last changed, in UTC.
    Modified,
    /// Whether its name starts with a dot.
    Hidden,
    /// Whether it can be opened.
    Readable,
    /// Whether its permissions let anyone write it.
    Writable,
    /// How many files and folders a folder holds.
    Children,
    /// All that a file holds, up to 512 MiB.
    Bytes,
    /// The same as text.
    Text,
    /// How many line ends it has.
    Lines,
    /// Whether anything follows its last line end.
    Unterminated,
}

/// How the content of a file is read.
#[derive(Clone)]
pub(super) struct Content {
    pub encoding: Option<&'static Encoding>,
    pub line_end: String,
}

impl FileFact {
    pub(crate) fn kind(self) -> Type {
        match self {
            Self::Path | Self::Name | Self::Folder | Self::Extension | Self::Type | Self::Text => {
                Type::String
            }
            Self::Size | Self::Children | Self::Lines => Type::Integer,
            Self::Modified => Type::Timestamp,
            Self::Hidden | Self::Readable | Self::Writable | Self::Unterminated => Type::Boolean,
            Self::Bytes => Type::Binary,
        }
    }

    /// Blocks.
    pub(super) fn of(self, file: &Listed, content: &Content) -> Result<Value<'static>> {
        let Listed { path, metadata } = file;
        let text = |part: Option<&OsStr>| match part.map(OsStr::to_str) {
            Some(None) => Err(Error::new(format!("the name of {} is not UTF-8", path.display()))),
            text => Ok(Value::from(text.flatten().map(str::to_owned))),
        };
        let failure = |why| Error::io("read", path.display(), why);
        let name = path.file_name().unwrap_or_default();
        Ok(match self {
            Self::Path => text(Some(path.as_os_str()))?,
            Self::Name => text(Some(name))?,
            Self::Folder => text(path.parent().map(Path::as_os_str))?,
            Self::Extension => text(path.extension().filter(|it| !it.is_empty()))?,
            Self::Type => if metadata.is_dir() { "folder" } else { "file" }.into(),
            Self::Modified => {
                DateTime::<Utc>::from(metadata.modified().map_err(failure)?).naive_utc().into()
            }
            Self::Hidden => name.as_encoded_bytes().starts_with(b".").into(),
            Self::Readable if metadata.is_dir() => fs::read_dir(path).is_ok().into(),
            // Opening a pipe would wait for its writer.
            Self::Readable => (!metadata.is_file() || File::open(path).is_ok()).into(),
            Self::Writable => (!metadata.permissions().readonly()).into(),
            Self::Children => fs::read_dir(path).ok().map(|it| it.count() as i64).into(),
            _ if !metadata.is_file() => Value::Null,
            Self::Size => Value::Integer(metadata.len() as i64),
            Self::Bytes => Value::Binary(bytes(path).map_err(failure)?.into()),
            Self::Text => {
                let bytes = bytes(path).map_err(failure)?;
                let (text, encoding, is_flawed) = content.encoding.unwrap_or(UTF_8).decode(&bytes);
                if is_flawed {
                    let what = format!("{} is not {} text", path.display(), encoding.name());
                    return Err(Error::new(what).with_code("encoding").help("set `encoding`"));
                }
                text.into_owned().into()
            }
            Self::Lines => lines(path, content.line_end.as_bytes()).map_err(failure)?.0.into(),
            Self::Unterminated => {
                lines(path, content.line_end.as_bytes()).map_err(failure)?.1.into()
            }
        })
    }
}

fn bytes(path: &Path) -> io::Result<Vec<u8>> {
    let (file, mut bytes) = (File::open(path)?, Vec::new());
    if file.metadata()?.len() > LARGEST_CONTENT {
        return Err(io::Error::other("it is larger than 512 MiB"));
    }
    file.take(LARGEST_CONTENT).read_to_end(&mut bytes).map(|_| bytes)
}

/// How often a file has `end`, and whether anything follows the last.
fn lines(path: &Path, end: &[u8]) -> io::Result<(i64, bool)> {
    let mut file = BufReader::with_capacity(256 << 10, File::open(path)?);
    let (finder, mut text, mut count, mut has_rest) = (memmem::Finder::new(end), vec![], 0, false);
    while let length @ 1.. = file.fill_buf()?.len() {
        text.extend_from_slice(file.buffer());
        file.consume(length);
        let after = finder.find_iter(&text).inspect(|_| count += 1).last();
        let after = after.map_or(0, |at| at + end.len());
        has_rest = after < text.len();
        // What is kept may be the start of the next end.
        text.drain(..after.max(text.len().saturating_sub(end.len() - 1)));
    }
    Ok((count, has_rest))
}
