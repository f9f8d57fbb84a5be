//! The checkpoints of one run, as the one process that may write them sees them.
//!
//! A checkpoint exists once its manifest does, and that is written last. Blocks never change, so
//! one that is stored already is only referred to.

use std::collections::{HashMap, HashSet, VecDeque};
use std::fs::{self, File, TryLockError};
use std::hash::BuildHasher;
use std::path::Path;

use tokio::task::spawn_blocking;

use super::format::{self, FINISHED, Manifest, OWNER, Part};
use super::storage::Files;
use super::{Checkpoint, CheckpointId, Storage};
use crate::error::{Error, Result};
use crate::state::{Block, Store};

/// A data file is built in memory, and stays until no kept checkpoint uses any of it.
const DATA_FILE_SIZE: usize = 16 << 20;
const LOCK: &str = "lock";

pub(crate) struct Archive {
    files: Files,
    /// The system lets go of it however the process ends.
    lock: Option<File>,
    token: u64,
    data_files: u64,
    /// The blocks of the latest checkpoint, by their ids.
    stored: HashMap<u64, Part>,
    /// The stored checkpoints, oldest first, each with its data files once they are known.
    kept: VecDeque<(CheckpointId, Option<HashSet<String>>)>,
    /// Checkpoints whose write has failed, and whose manifests may exist all the same.
    doubtful: Vec<CheckpointId>,
    /// Data files that may exist.
    known: HashSet<String>,
    has_finished: bool,
}

impl Archive {
    /// Refuses a folder that another run is using. In any other store, that run is made to fail.
    pub async fn open(storage: &Storage) -> Result<Self> {
        let folder = storage.folder().map(Path::to_owned);
        let lock = spawn_blocking(move || folder.as_deref().map(lock).transpose()).await??;
        let files = storage.open().await?;
        let token = std::hash::RandomState::new().hash_one(std::time::SystemTime::now());
        if lock.is_none() {
            files.put(OWNER, token.to_string()).await?;
        }
        let names = files.names().await?;
        Ok(Self {
            kept: files.checkpoints().await?.into_iter().map(|id| (id, None)).collect(),
            has_finished: names.iter().any(|name| name == FINISHED),
            known: names.into_iter().filter(|name| format::is_data_name(name)).collect(),
            stored: HashMap::new(),
            doubtful: Vec::new(),
            data_files: 0,
            files,
            lock,
            token,
        })
    }

    pub fn storage(&self) -> &Storage {
        &self.files.storage
    }

    pub fn latest(&self) -> Option<CheckpointId> {
        self.kept.back().map(|(id, _)| *id)
    }

    /// Whether the run has committed everything.
    pub fn has_finished(&self) -> bool {
        self.has_finished && self.latest().is_some()
    }

    /// Never falls back to an older one, whose output may have been committed over already.
    pub async fn read_latest(&mut self, store: &Store) -> Result<Option<Checkpoint>> {
        self.check_owner().await?;
        // A write that seemed to fail may have landed.
        self.kept = self.files.checkpoints().await?.into_iter().map(|id| (id, None)).collect();
        self.doubtful.clear();
        let Some(id) = self.latest() else { return Ok(None) };
        let (checkpoint, stored) = self.files.read(id, store).await.map_err(|error| {
            let advice = "restore the file, go back to an older checkpoint by running once with `--from` and `--fresh`, or start over with `--fresh`";
            error.prefixed(format_args!("checkpoint {id}")).or_help(advice)
        })?;
        self.stored = stored;
        Ok(Some(checkpoint))
    }

    /// Returns how many bytes were new.
    pub async fn write(&mut self, checkpoint: &Checkpoint) -> Result<u64> {
        if self.lock.is_none() {
            return self.put(checkpoint).await;
        }
        self.check_folder().await?;
        let (first, written) = (self.data_files + 1, self.put(checkpoint).await);
        // On a full disk, the data of one that has failed would leave no room for the next.
        let is_absent = |ids: Vec<CheckpointId>| !ids.contains(&checkpoint.id);
        if written.is_err() && self.files.checkpoints().await.is_ok_and(is_absent) {
            for number in first..=self.data_files {
                _ = self.files.delete(&format::data_name(self.token, number)).await;
            }
        }
        written
    }

    /// Has the blocks of a data file that is gone written again.
    async fn check_folder(&mut self) -> Result<()> {
        let names: HashSet<String> = self.files.names().await?.into_iter().collect();
        if !names.contains(LOCK) {
            let error = Error::new(format!("{}/{LOCK} has been removed", self.storage()));
            return Err(error.help("leave the folder of checkpoints alone while its run lasts"));
        }
        self.stored.retain(|_, part| names.contains(&part.file));
        Ok(())
    }

    async fn put(&mut self, checkpoint: &Checkpoint) -> Result<u64> {
        let mut stored = HashMap::new();
        let mut seen = HashSet::new();
        let mut new: VecDeque<Block> = VecDeque::new();
        for block in checkpoint.blocks().filter(|block| seen.insert(block.id())) {
            match self.stored.get(&block.id()) {
                Some(part) => _ = stored.insert(block.id(), part.clone()),
                None => new.push_back(block.clone()),
            }
        }
        let mut written = 0;
        while !new.is_empty() {
            self.data_files += 1;
            let name = format::data_name(self.token, self.data_files);
            self.known.insert(name.clone());
            let file = name.clone();
            let (bytes, parts);
            (bytes, parts, new) = spawn_blocking(move || pack(&file, new)).await??;
            written += bytes.len();
            self.files.put(&name, bytes).await?;
            stored.extend(parts);
        }
        let manifest = checkpoint.map(|block| stored[&block.id()].clone());
        let bytes = format::write_manifest(&manifest)?;
        written += bytes.len();
        self.check_owner().await?;
        let name = format::manifest_name(checkpoint.id);
        self.doubtful.push(checkpoint.id);
        if let Err(error) = self.files.put(&name, bytes).await {
            // It may have landed all the same. If this fails too, `retain` tries again.
            _ = self.files.delete(&name).await;
            return Err(error);
        }
        // Another run that has started meanwhile may not have seen it, so it must not be committed.
        self.check_owner().await?;
        self.doubtful.retain(|id| *id != checkpoint.id);
        self.kept.push_back((checkpoint.id, Some(data_files(&manifest))));
        self.stored = stored;
        Ok(written as u64)
    }

    /// Removes all but the latest `count` checkpoints, and then the data that none of those uses.
    /// If it fails, the next call removes what is left.
    pub async fn retain(&mut self, count: usize) -> Result<()> {
        while let Some(id) = self.doubtful.last() {
            self.files.delete(&format::manifest_name(*id)).await?;
            self.doubtful.pop();
        }
        while let Some((id, _)) = self.kept.front().filter(|_| self.kept.len() > count) {
            self.files.delete(&format::manifest_name(*id)).await?;
            self.kept.pop_front();
        }
        for (id, files) in self.kept.iter_mut().filter(|(_, files)| files.is_none()) {
            *files = Some(data_files(&self.files.manifest(*id).await?));
        }
        let is_used = |name: &String| {
            self.kept.iter().flat_map(|(_, files)| files).any(|it| it.contains(name))
        };
        for name in self.known.iter().filter(|name| !is_used(name)).cloned().collect::<Vec<_>>() {
            self.files.delete(&name).await?;
            self.known.remove(&name);
        }
        Ok(())
    }

    pub async fn set_finished(&mut self, has_finished: bool) -> Result<()> {
        match (self.has_finished, has_finished) {
            (false, true) => self.files.put(FINISHED, "").await?,
            (true, false) => self.files.delete(FINISHED).await?,
            _ => {}
        }
        self.has_finished = has_finished;
        Ok(())
    }

    async fn check_owner(&self) -> Result<()> {
        if self.lock.is_none() && self.files.get(OWNER).await? != self.token.to_string() {
            return Err(Error::new(format!("another run has taken over {}", self.storage())));
        }
        Ok(())
    }
}

fn data_files(manifest: &Manifest) -> HashSet<String> {
    manifest.blocks().map(|part| part.file.clone()).collect()
}

/// A data file's bytes, the part for each block's id, and the blocks that are left.
type Packed = (Vec<u8>, Vec<(u64, Part)>, VecDeque<Block>);

/// Blocks.
fn pack(file: &str, mut blocks: VecDeque<Block>) -> Result<Packed> {
    let (mut bytes, mut parts) = (Vec::new(), Vec::new());
    while let Some(block) = blocks.pop_front_if(|_| bytes.len() < DATA_FILE_SIZE) {
        let offset = bytes.len();
        block.encode(&mut bytes)?;
        let (len, checksum) = ((bytes.len() - offset) as u64, format::checksum(&bytes[offset..]));
        parts.push((
            block.id(),
            Part { file: file.to_owned(), offset: offset as u64, len, checksum },
        ));
    }
    Ok((bytes, parts, blocks))
}

/// Makes the folder and locks it. Blocks.
fn lock(folder: &Path) -> Result<File> {
    let failure = |why| Error::io("keep checkpoints in", folder.display(), why);
    let mut builder = fs::DirBuilder::new();
    // Checkpoints hold rows, which are for the run's owner alone.
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder).map_err(failure)?;
    let file =
        File::options().append(true).create(true).open(folder.join(LOCK)).map_err(failure)?;
    file.try_lock().map_err(|why| match why {
        TryLockError::Error(why) => failure(why),
        TryLockError::WouldBlock => {
            Error::new(format!("another run is using {}", folder.display()))
                .help("wait for it, or name another folder")
        }
    })?;
    // `object_store` writes `name#1` and renames it, so a crash can leave those.
    for entry in fs::read_dir(folder).map_err(failure)?.flatten() {
        let name = entry.file_name();
        let staged = name.to_str().and_then(|name| name.split_once('#')).map(|(name, _)| name);
        if staged
            .is_some_and(|name| format::is_data_name(name) || format::manifest_id(name).is_some())
        {
            fs::remove_file(entry.path()).map_err(failure)?;
        }
    }
    Ok(file)
}
