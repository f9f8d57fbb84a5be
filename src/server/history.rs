//! The state folder.
//!
//! ```text
//! lock
//! schedules.json
//! runs/ID/record.json
//! runs/ID/scene.json      once it has ended
//! runs/ID/checkpoints/    for as long as it can be resumed
//! savepoints/NAME/
//! ```

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::record::Record;
use super::unblocked;
use crate::error::{Error, Result};

const RECORD: &str = "record.json";

pub(super) struct History {
    folder: PathBuf,
    lock: File,
}

impl History {
    /// Blocks.
    pub fn open(folder: PathBuf) -> Result<Self> {
        let failure =
            |why| Error::io("use", folder.display(), why).help("name another state folder");
        let mut builder = fs::DirBuilder::new();
        // It holds rows.
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        for part in ["runs", "savepoints"] {
            builder.recursive(true).create(folder.join(part)).map_err(failure)?;
        }
        let lock = File::create(folder.join("lock")).map_err(failure)?;
        match lock.try_lock() {
            Ok(()) => Ok(Self { folder, lock }),
            Err(fs::TryLockError::Error(why)) => Err(failure(why)),
            Err(fs::TryLockError::WouldBlock) => {
                Err(Error::new(format!("another server is using {}", folder.display()))
                    .help("stop it, or name another state folder"))
            }
        }
    }

    /// Lets the next server in.
    pub fn close(&self) {
        _ = self.lock.unlock();
    }

    pub fn record(&self, id: u64) -> PathBuf {
        self.run(id).join(RECORD)
    }

    pub fn scene(&self, id: u64) -> PathBuf {
        self.run(id).join("scene.json")
    }

    pub fn checkpoints(&self, id: u64) -> PathBuf {
        self.run(id).join("checkpoints")
    }

    pub fn run(&self, id: u64) -> PathBuf {
        self.folder.join("runs").join(id.to_string())
    }

    pub fn savepoints(&self) -> PathBuf {
        self.folder.join("savepoints")
    }

    pub fn schedules(&self) -> PathBuf {
        self.folder.join("schedules.json")
    }

    /// The records that can be read, and the highest id that has been used.
    pub async fn records(&self) -> Result<(Vec<Record>, u64)> {
        let names = names_in(self.folder.join("runs")).await?;
        let ids = Vec::from_iter(names.iter().filter_map(|name| name.parse::<u64>().ok()));
        let mut records = Vec::new();
        for id in &ids {
            match read::<Record>(self.record(*id)).await {
                Ok(record) => records.extend(record.filter(|it| it.id == *id)),
                Err(error) => tracing::warn!("run {id} is left out of the history: {error}"),
            }
        }
        records.sort_by_key(|record| record.id);
        Ok((records, ids.into_iter().max().unwrap_or_default()))
    }
}

/// In order.
pub(super) async fn names_in(folder: PathBuf) -> Result<Vec<String>> {
    unblocked(move || {
        let entries =
            fs::read_dir(&folder).map_err(|why| Error::io("read", folder.display(), why))?;
        let mut names =
            Vec::from_iter(entries.flatten().flat_map(|it| it.file_name().into_string()));
        names.sort();
        Ok(names)
    })
    .await
}

/// `None` if there is no such file.
pub(super) async fn read<T: DeserializeOwned + Send + 'static>(path: PathBuf) -> Result<Option<T>> {
    unblocked(move || match fs::read(&path).and_then(|bytes| Ok(serde_json::from_slice(&bytes)?)) {
        Err(why) if why.kind() == ErrorKind::NotFound => Ok(None),
        read => read.map(Some).map_err(|why| Error::io("read", path.display(), why)),
    })
    .await
}

/// Replaces the file at once.
pub(super) async fn write(path: PathBuf, value: &(impl Serialize + Sync)) -> Result<()> {
    let bytes = serde_json::to_vec(value).map_err(Error::caused_by)?;
    let replace = move |path: &Path| {
        let folder = path.parent().unwrap_or(path);
        fs::create_dir_all(folder)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(&bytes)?;
        file.as_file().sync_data()?;
        file.persist(path).map(drop).map_err(std::io::Error::from)
    };
    unblocked(move || replace(&path).map_err(|why| Error::io("write", path.display(), why))).await
}

pub(super) async fn remove(folder: PathBuf) -> Result<()> {
    unblocked(move || match fs::remove_dir_all(&folder) {
        Err(why) if why.kind() != ErrorKind::NotFound => {
            Err(Error::io("remove", folder.display(), why))
        }
        _ => Ok(()),
    })
    .await
}
