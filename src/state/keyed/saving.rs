//! Moving keys out of memory, to the log and to disk, and back from a checkpoint.

use tokio::task::spawn_blocking;

use super::disk::{Change, Disk};
use super::entry::{Entry, Queues, Saved};
use super::gauge::Gauge;
use super::log::{self, Log};
use super::{Key, KeyedState, State};
use crate::error::{Result, catch_panic_now};
use crate::state::{Block, decode, encode};

impl<K: Key, S: State> KeyedState<K, S> {
    /// Takes up the keys of earlier [snapshots](Self::snapshot) whose hashes it `owns`.
    pub async fn restore(
        &mut self,
        is_checkpointed: bool,
        blocks: Vec<Block>,
        owns: impl Fn(u64) -> bool,
    ) -> Result<()> {
        self.log = is_checkpointed.then(|| Log::new(&self.store));
        for block in blocks {
            let rows = block.load().await?;
            for (_, key, entry) in log::read(&rows)?.filter(|(hash, ..)| owns(*hash)) {
                let mut saved = entry.map(decode).transpose()?;
                if !self.restores_expiry {
                    saved = saved.map(Saved::without_expiry);
                }
                self.with(decode(key)?, |mut slot| match saved {
                    Some(saved) => slot.replace(saved),
                    None => slot.forget(),
                })?;
            }
            self.make_room().await?;
            tokio::task::consume_budget().await;
        }
        Ok(())
    }

    /// Blocks that hold every key. Most were in the last snapshot too.
    pub async fn snapshot(&mut self) -> Result<Vec<Block>> {
        if self.log.is_some() {
            self.blocking(Self::update_log).await?;
        }
        Ok(self.log.iter().flat_map(Log::blocks).cloned().collect())
    }

    /// Does long work off the runtime's threads.
    pub(super) async fn blocking(&mut self, work: fn(&mut Self) -> Result<()>) -> Result<()> {
        let mut moved = self.take();
        *self =
            spawn_blocking(move || catch_panic_now(|| work(&mut moved)).map(|()| moved)).await??;
        Ok(())
    }

    fn update_log(&mut self) -> Result<()> {
        let starts_again = self.log.as_ref().is_some_and(|log| log.is_wasteful(self.live));
        if starts_again && self.disk.is_some() {
            self.log = None;
            self.move_to_disk()?;
            return self.log_disk();
        }
        let Some(log) = &mut self.log else { return Ok(()) };
        if starts_again {
            *log = Log::new(&self.store);
        }
        let mut encoded = Encoded::default();
        for (key, entry) in self.entries.iter_mut().filter(|it| starts_again || it.1.is_dirty) {
            if !(starts_again && entry.is_empty()) {
                let (key, bytes) = encoded.of(key, entry)?;
                log.push(key, bytes)?;
            }
            (entry.is_dirty, entry.is_stored) = (false, true);
        }
        if self.disk.is_none() && self.entries.len() > self.live {
            self.entries.retain(|it| !it.1.is_empty());
        }
        log.flush()
    }

    pub(super) fn evict(&mut self) -> Result<()> {
        self.move_to_disk()?;
        // Otherwise the log would grow without bound between two checkpoints.
        if self.log.as_ref().is_some_and(|log| log.is_wasteful(self.live)) {
            self.log_disk()?;
        }
        Ok(())
    }

    /// Empties the table. The log then has all that the disk has.
    fn move_to_disk(&mut self) -> Result<()> {
        let working_size = self.store.budget.working_size();
        let disk = match &mut self.disk {
            Some(disk) => disk,
            None => self.disk.insert(Disk::create(self.store.spill_folder(), 4 * working_size)?),
        };
        self.queues = Queues::default();
        let (mut encoded, mut changes, mut size, mut largest) = (Encoded::default(), vec![], 0, 0);
        // In the order of the disk, so that each of its pages is written once.
        let mut entries = Vec::from_iter(std::mem::take(&mut self.entries));
        entries.sort_by_cached_key(|(key, _)| {
            encoded.key.clear();
            _ = encode(key, &mut encoded.key);
            encoded.key.resize(16, 0);
            encoded.key.first_chunk().copied().map(u128::from_be_bytes)
        });
        for (key, entry) in entries {
            let (key, bytes) = encoded.of(&key, &entry)?;
            if let Some(log) = self.log.as_mut().filter(|_| entry.is_dirty) {
                log.push(key, bytes)?;
            }
            let len = key.len() + bytes.map_or(0, <[u8]>::len);
            (size, largest) = (size + len + size_of::<Change>(), len.max(largest));
            changes.push(Change {
                key: key.into(),
                entry: bytes.map(Box::from),
                heads: entry.heads(),
            });
            if size > 4 * working_size {
                disk.write(std::mem::take(&mut changes))?;
                size = 0;
            }
        }
        disk.write(changes)?;
        self.gauge = Gauge::after_eviction(largest);
        self.reservation.release();
        self.log.as_mut().map_or(Ok(()), Log::flush)
    }

    /// Starts the log again, when every key is on disk.
    fn log_disk(&mut self) -> Result<()> {
        let log = self.log.insert(Log::new(&self.store));
        if let Some(disk) = &self.disk {
            disk.for_each(|key, entry| log.push(key, Some(entry)))?;
        }
        log.flush()
    }
}

/// Buffers to encode into.
#[derive(Default)]
struct Encoded {
    key: Vec<u8>,
    entry: Vec<u8>,
}

impl Encoded {
    /// The bytes of a key, and of its entry unless that is empty.
    fn of<S: State>(&mut self, key: &impl Key, entry: &Entry<S>) -> Result<(&[u8], Option<&[u8]>)> {
        self.key.clear();
        self.entry.clear();
        encode(key, &mut self.key)?;
        entry.encode(&mut self.entry)?;
        Ok((&self.key, (!entry.is_empty()).then_some(&self.entry)))
    }
}
