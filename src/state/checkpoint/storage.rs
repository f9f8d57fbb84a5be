//! A place for checkpoints, and reading them from it.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::RecordBatch;
use bytes::Bytes;
use chrono::{DateTime, Utc};
use object_store::local::LocalFileSystem;
use object_store::{ObjectStore, ObjectStoreExt};
use tokio::task::spawn_blocking;

use super::format::{self, Manifest, Part};
use super::{Checkpoint, CheckpointId, CheckpointMode};
use crate::error::{Error, Result};
use crate::state::{Block, Store, spill};

/// Where checkpoints or a savepoint are kept: a folder, or any [`ObjectStore`].
///
/// ```
/// use samovar::Storage;
/// use samovar::object_store::memory::InMemory;
///
/// let on_disk = Storage::from("checkpoints");
/// let for_a_test = Storage::object_store(InMemory::new());
/// ```
#[derive(Clone, Debug)]
pub struct Storage(Place);

#[derive(Clone, Debug)]
enum Place {
    Folder(PathBuf),
    Store(Arc<dyn ObjectStore>),
}

/// What [`Storage::list`] says of a checkpoint.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StoredCheckpoint {
    /// Its number.
    pub id: CheckpointId,
    /// The name of the transformation.
    pub transformation: String,
    /// How it was taken.
    pub mode: CheckpointMode,
    /// Whether every step had ended.
    pub is_final: bool,
    /// When it was taken.
    pub taken_at: DateTime<Utc>,
    /// Each step, by its name.
    pub steps: BTreeMap<String, StoredStep>,
}

/// What a [`StoredCheckpoint`] holds of one step.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StoredStep {
    /// How many copies it had.
    pub copies: usize,
    /// Whether all of them had ended.
    pub is_finished: bool,
    /// The size of its state, with the rows that it had not processed.
    pub bytes: u64,
    /// The [settings](crate::step::Bound::resumable_as) that its state is for.
    pub shape: String,
}

impl StoredCheckpoint {
    /// The name of its manifest. In a folder, a run can [start from](crate::Checkpoints::start_from)
    /// that path.
    pub fn file_name(&self) -> String {
        format::manifest_name(self.id)
    }
}

impl<P: Into<PathBuf>> From<P> for Storage {
    fn from(folder: P) -> Self {
        Self(Place::Folder(folder.into()))
    }
}

impl Storage {
    /// The top level of a store. For a part of one, wrap it in a `PrefixStore`.
    pub fn object_store(store: impl ObjectStore) -> Self {
        Self(Place::Store(Arc::new(store)))
    }

    /// Its checkpoints, oldest first. Every byte is checked, and one that is damaged is an error.
    pub async fn list(&self) -> Result<Vec<Result<StoredCheckpoint>>> {
        let files = self.open().await?;
        let mut listed = Vec::new();
        let mut checked = HashSet::new();
        for id in files.checkpoints().await? {
            listed.push(files.describe(id, &mut checked).await);
        }
        Ok(listed)
    }

    /// The latest checkpoint; or, if the path is that of a manifest, that one.
    pub(crate) async fn read_latest(&self, store: &Store) -> Result<Checkpoint> {
        let named = self.folder().and_then(|path| {
            Some((path.parent()?, format::manifest_id(path.file_name()?.to_str()?)?))
        });
        let (files, id) = match named {
            Some((folder, id)) => (Self::from(Path::new(".").join(folder)).open().await?, Some(id)),
            None => (self.open().await?, None),
        };
        let id = id.or(files.checkpoints().await?.pop());
        let id =
            id.ok_or_else(|| Error::new(format!("{self} holds no savepoint or checkpoint")))?;
        Ok(files.read(id, store).await?.0)
    }

    pub(crate) fn folder(&self) -> Option<&Path> {
        match &self.0 {
            Place::Folder(folder) => Some(folder),
            Place::Store(_) => None,
        }
    }

    pub(super) async fn open(&self) -> Result<Files> {
        let store = match self.0.clone() {
            Place::Store(store) => store,
            Place::Folder(folder) => {
                let open = move || {
                    std::fs::read_dir(&folder)
                        .map_err(|why| Error::io("open", folder.display(), why))?;
                    LocalFileSystem::new_with_prefix(&folder).map_err(Error::caused_by)
                };
                Arc::new(spawn_blocking(open).await??.with_fsync(true))
            }
        };
        Ok(Files { store, storage: self.clone() })
    }
}

impl fmt::Display for Storage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Place::Folder(folder) => folder.display().fmt(f),
            Place::Store(store) => fmt::Display::fmt(store, f),
        }
    }
}

/// The files of a [`Storage`]. Each error names its file.
pub(super) struct Files {
    store: Arc<dyn ObjectStore>,
    pub storage: Storage,
}

impl Files {
    pub async fn names(&self) -> Result<Vec<String>> {
        let listed =
            self.store.list_with_delimiter(None).await.map_err(self.failure("list", ""))?;
        Ok(listed.objects.into_iter().map(|object| object.location.into()).collect())
    }

    /// Oldest first.
    pub async fn checkpoints(&self) -> Result<Vec<CheckpointId>> {
        let mut ids: Vec<_> =
            self.names().await?.iter().filter_map(|name| format::manifest_id(name)).collect();
        ids.sort_unstable();
        Ok(ids)
    }

    pub async fn get(&self, name: &str) -> Result<Bytes> {
        let read = async { self.store.get(&name.into()).await?.bytes().await };
        read.await.map_err(self.failure("read", name))
    }

    /// The file appears whole, and is durable when this returns.
    pub async fn put(&self, name: &str, bytes: impl Into<object_store::PutPayload>) -> Result<()> {
        self.store
            .put(&name.into(), bytes.into())
            .await
            .map(drop)
            .map_err(self.failure("write", name))
    }

    /// The file need not exist, since a write or a removal that fails may have worked or not.
    pub async fn delete(&self, name: &str) -> Result<()> {
        match self.store.delete(&name.into()).await {
            Err(object_store::Error::NotFound { .. }) => Ok(()),
            removed => removed.map_err(self.failure("remove", name)),
        }
    }

    pub async fn manifest(&self, id: CheckpointId) -> Result<Manifest> {
        let name = format::manifest_name(id);
        format::read_manifest(&self.get(&name).await?).map_err(self.failure("read", &name))
    }

    /// A whole checkpoint, and where each of its blocks came from.
    pub async fn read(
        &self,
        id: CheckpointId,
        store: &Store,
    ) -> Result<(Checkpoint, HashMap<u64, Part>)> {
        let manifest = self.manifest(id).await?;
        let mut blocks: HashMap<&Part, Block> = HashMap::new();
        for part in manifest.blocks() {
            if !blocks.contains_key(part) {
                blocks.insert(part, store.keep(&self.rows(part).await?).await?);
            }
        }
        let checkpoint = manifest.map(|part| blocks[part].clone());
        Ok((
            checkpoint,
            blocks.into_iter().map(|(part, block)| (block.id(), part.clone())).collect(),
        ))
    }

    async fn rows(&self, part: &Part) -> Result<RecordBatch> {
        let range = part.offset..part.offset.saturating_add(part.len);
        let bytes = self.store.get_range(&part.file.as_str().into(), range).await;
        let bytes = bytes.map_err(self.failure("read", &part.file))?;
        let checksum = part.checksum;
        let decode = move || match format::checksum(&bytes) == checksum {
            true => spill::decode(bytes.into()),
            false => Err(Error::new("it is damaged: a checksum is wrong")),
        };
        spawn_blocking(decode).await?.map_err(self.failure("read", &part.file))
    }

    async fn describe(
        &self,
        id: CheckpointId,
        checked: &mut HashSet<Part>,
    ) -> Result<StoredCheckpoint> {
        let manifest = self.manifest(id).await?;
        for part in manifest.blocks() {
            if !checked.contains(part) {
                self.rows(part)
                    .await
                    .map_err(|error| error.prefixed(format_args!("checkpoint {id}")))?;
                checked.insert(part.clone());
            }
        }
        let steps = manifest.steps.iter().map(|(name, step)| {
            let values = step.stages().filter_map(|stage| Some(stage.value.as_ref()?.len() as u64));
            let rows = step.stages().flat_map(|stage| stage.blocks()).map(|part| part.len);
            (
                name.clone(),
                StoredStep {
                    copies: step.copies.len(),
                    is_finished: step.stages().all(|it| it.is_finished),
                    bytes: values.chain(rows).sum(),
                    shape: step.shape.clone(),
                },
            )
        });
        let (steps, Manifest { transformation, mode, is_final, taken_at, .. }) =
            (steps.collect(), manifest);
        Ok(StoredCheckpoint { id, transformation, mode, is_final, taken_at, steps })
    }

    fn failure<E>(&self, action: &str, name: &str) -> impl FnOnce(E) -> Error
    where
        E: std::error::Error + Send + Sync + 'static,
    {
        move |why| {
            let error = Error::caused_by(why);
            let error = if self.storage.folder().is_some() { error.unwrapped() } else { error };
            error.prefixed(format_args!("cannot {action} {}/{name}", self.storage))
        }
    }
}
