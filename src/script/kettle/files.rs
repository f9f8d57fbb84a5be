//! Kettle's helpers for files. As there, a file that is not there is mostly no error.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::{Value as Json, json};

use super::natives::{Arguments, decode};
use crate::error::{Error, Result};

const LARGEST: u64 = 256 << 20;

/// Says where a path in one of Kettle's files is on this machine.
pub(crate) type Paths = Box<dyn Fn(&str) -> Result<PathBuf> + Send>;

const NAMES: [&str; 10] = [
    "stat",
    "absolute",
    "list",
    "read",
    "append",
    "touch",
    "delete",
    "createFolder",
    "copy",
    "move",
];

/// `None` if `name` is none of them. Unless it `may_write`, what would change a file does nothing.
pub(super) fn call(
    name: &str,
    arguments: Arguments,
    local: &Paths,
    may_write: bool,
) -> Result<Option<Json>> {
    if !NAMES.contains(&name) {
        return Ok(None);
    }
    let (path, other) = (&*local(arguments.text(0))?, arguments.text(1));
    let target = &*if matches!(name, "copy" | "move") { local(other)? } else { PathBuf::new() };
    let may_copy = || path.is_file() && (*arguments.get(2) == true || !target.exists());
    let opened = || File::options().create(true).append(true).open(path);
    let changed = match name {
        "stat" => return Ok(Some(describe(path).unwrap_or_default())),
        "absolute" => {
            return Ok(Some(json!(
                std::path::absolute(path).ok().as_deref().map(Path::to_string_lossy)
            )));
        }
        "list" => return Ok(Some(json!(list(path)))),
        "read" => {
            let bytes = read(path).map_err(|why| Error::io("read", path.display(), why))?;
            return decode(&bytes, other).map(Some);
        }
        "append" if may_write => opened().and_then(|mut it| it.write_all(other.as_bytes())),
        "touch" if may_write => opened().and_then(|it| it.set_modified(SystemTime::now())),
        "delete" if may_write && path.is_file() => fs::remove_file(path),
        "createFolder" if may_write => fs::create_dir_all(path),
        "copy" if may_write && may_copy() => copy(path, target),
        "move" if may_write && may_copy() => {
            match make_parent(target).and(fs::rename(path, target)) {
                Err(why) if why.kind() == io::ErrorKind::CrossesDevices => {
                    copy(path, target).and_then(|()| fs::remove_file(path))
                }
                moved => moved,
            }
        }
        _ => Ok(()),
    };
    let action = match name {
        "append" => "append to",
        "createFolder" => "create",
        other => other,
    };
    changed.map(|()| Some(Json::Null)).map_err(|why| Error::io(action, path.display(), why))
}

fn describe(path: &Path) -> Option<Json> {
    let (metadata, path) = (path.metadata().ok()?, std::path::absolute(path).ok()?);
    let modified = metadata.modified().ok()?.duration_since(UNIX_EPOCH).unwrap_or_default();
    Some(json!({
        "isFile": metadata.is_file(),
        "isFolder": metadata.is_dir(),
        "size": metadata.len(),
        "modified": modified.as_millis() as u64,
        "name": path.file_name().unwrap_or_default().to_string_lossy(),
        "extension": path.extension().unwrap_or_default().to_string_lossy(),
        "parent": path.parent().map(Path::to_string_lossy),
    }))
}

fn list(folder: &Path) -> Option<Vec<String>> {
    let name = |entry: io::Result<fs::DirEntry>| {
        Some(entry.ok()?.file_name().to_string_lossy().into_owned())
    };
    let mut names = fs::read_dir(folder).ok()?.map(name).collect::<Option<Vec<_>>>()?;
    names.sort();
    Some(names)
}

fn read(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    match File::open(path)?.take(LARGEST + 1).read_to_end(&mut bytes)? as u64 {
        ..=LARGEST => Ok(bytes),
        _ => Err(io::Error::other("a script can load at most 256 MiB")),
    }
}

fn copy(from: &Path, to: &Path) -> io::Result<()> {
    // Copying a file onto itself would empty it.
    if to.canonicalize().ok() == Some(from.canonicalize()?) {
        return Ok(());
    }
    make_parent(to).and_then(|()| fs::copy(from, to)).map(drop)
}

fn make_parent(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)
}
