//! State for each key, with timers and expiry.
//!
//! Keys in use are in a hash table. When that outgrows the budget, all of it moves to `disk`, and
//! keys come back one by one as rows or timers need them. For checkpoints, what has changed is
//! added to a `log`.

mod disk;
mod entry;
mod gauge;
mod log;
mod packed;
mod saving;

use std::hash::{BuildHasher, Hash};

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use serde::Serialize;
use serde::de::DeserializeOwned;
use twox_hash::XxHash3_64;

pub use entry::Clock;
pub(crate) use entry::Slot;
pub(crate) use packed::{Packed, Packer};

use self::disk::Disk;
use self::entry::{EXPIRY, Entry, Queues};
use self::gauge::Gauge;
use self::log::Log;
use super::{Reservation, Store, encode};
use crate::error::Result;
use crate::row::Time;

/// Where a [`process`](crate::steps::process) step keeps its state. Checkpoints are the same for
/// both, so it can change between runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum StateBackend {
    /// In memory while the run's budget lasts, and then in a file in the spill folder.
    #[default]
    Embedded,
    /// In memory, even past the run's memory limit.
    Memory,
}

/// A type that state can be kept by. Equal keys must serialize to the same bytes.
pub trait Key: Hash + Ord + Clone + Serialize + DeserializeOwned + Send + 'static {}

impl<T: Hash + Ord + Clone + Serialize + DeserializeOwned + Send + 'static> Key for T {}

/// A type that can be a key's state. A new key starts with its default.
pub trait State: Default + Serialize + DeserializeOwned + Send + 'static {}

impl<T: Default + Serialize + DeserializeOwned + Send + 'static> State for T {}

/// The hash that decides a key's [group](super::key_groups). It must never change.
pub(crate) fn group_hash<K: Serialize>(key: &K, scratch: &mut Vec<u8>) -> Result<u64> {
    scratch.clear();
    encode(key, scratch)?;
    Ok(hash_encoded(scratch))
}

fn hash_encoded(key: &[u8]) -> u64 {
    XxHash3_64::oneshot(key)
}

/// One step copy's keys.
///
/// Call [`restore`](Self::restore) in `init`, and [`make_room`](Self::make_room) in each turn.
pub(crate) struct KeyedState<K: Key, S> {
    /// An entry here hides that on disk.
    entries: HashTable<(K, Entry<S>)>,
    hasher: RandomState,
    queues: Queues<K>,
    /// How many keys have state or timers, here or on disk.
    live: usize,
    disk: Option<Disk<K>>,
    /// `None` without checkpoints.
    log: Option<Log>,
    gauge: Gauge,
    reservation: Reservation,
    backend: StateBackend,
    restores_expiry: bool,
    store: Store,
}

impl<K: Key, S: State> KeyedState<K, S> {
    pub fn new(store: &Store, backend: StateBackend) -> Self {
        Self {
            entries: HashTable::new(),
            hasher: RandomState::default(),
            queues: Queues::default(),
            live: 0,
            disk: None,
            log: None,
            gauge: Gauge::default(),
            reservation: store.budget.table(),
            backend,
            restores_expiry: false,
            store: store.clone(),
        }
    }

    /// Whether restored keys keep their [expiry](Slot::expire_at). By default they lose it, since a
    /// step that sets none would never put it off.
    pub fn restoring_expiry(self, restores_expiry: bool) -> Self {
        Self { restores_expiry, ..self }
    }

    /// Lets `work` use a key. One that it leaves with neither state nor timers is forgotten.
    #[inline]
    pub fn with<R>(&mut self, key: K, work: impl FnOnce(Slot<K, S>) -> R) -> Result<R> {
        let hash = self.hasher.hash_one(&key);
        self.gauge.note_visit(hash);
        let mut found = match self.entries.find_entry(hash, |it| it.0 == key) {
            Ok(found) => found,
            Err(absent) => {
                let entry = Self::fetch(&key, self.disk.as_mut(), &mut self.queues)?;
                let rehash = |it: &(K, _)| self.hasher.hash_one(&it.0);
                absent.into_table().insert_unique(hash, (key, entry), rehash)
            }
        };
        let (key, entry) = found.get_mut();
        let was_empty = entry.is_empty();
        entry.is_dirty = true;
        let result = work(Slot { key, entry, queues: &mut self.queues });
        if was_empty || entry.is_empty() {
            self.live = self.live + usize::from(was_empty) - usize::from(entry.is_empty());
            if entry.is_empty() && !entry.is_stored {
                found.remove();
            }
        }
        Ok(result)
    }

    /// If not, the key has neither state nor timers.
    #[inline]
    pub fn may_have(&self, key: &K) -> bool {
        self.disk.is_some()
            || self.entries.find(self.hasher.hash_one(key), |it| it.0 == *key).is_some()
    }

    /// The time of the first timer.
    pub fn next_timer(&mut self, clock: Clock) -> Result<Option<Time>> {
        Ok(self.first(clock as usize)?.map(|(time, _)| *time))
    }

    /// Removes the first timer, by time and then key, if its time is at most `until`, and lets
    /// `work` use its key.
    pub fn fire<R>(
        &mut self,
        clock: Clock,
        until: Time,
        work: impl FnOnce(Time, Slot<K, S>) -> R,
    ) -> Result<Option<R>> {
        self.fire_from(clock as usize, until, work)
    }

    /// When [`expire`](Self::expire) next has something to look at.
    pub fn next_expiry(&mut self) -> Result<Option<Time>> {
        Ok(self.first(EXPIRY)?.map(|(time, _)| *time))
    }

    /// Clears one key whose state may have [expired](Slot::expire_at), if there is one.
    pub fn expire(&mut self, now: Time) -> Result<bool> {
        Ok(self.fire_from(EXPIRY, now, |_, mut slot| slot.review_expiry(now))?.is_some())
    }

    /// Moves the keys to disk if they have outgrown the budget.
    pub async fn make_room(&mut self) -> Result<()> {
        if self.entries.len() < self.entries.capacity() / 16 {
            self.entries.shrink_to(2 * self.entries.len(), |it| self.hasher.hash_one(&it.0));
        }
        let size = self.gauge.estimate(&self.entries)?;
        let fits = self.reservation.try_resize(size) || self.gauge.tolerates(size);
        if fits || self.backend == StateBackend::Memory {
            return Ok(());
        }
        self.blocking(Self::evict).await
    }

    /// Forgets everything, for a step that has ended.
    pub fn clear(&mut self) {
        self.take();
    }

    fn take(&mut self) -> Self {
        std::mem::replace(self, Self::new(&self.store, self.backend))
    }

    fn fire_from<R>(
        &mut self,
        queue: usize,
        until: Time,
        work: impl FnOnce(Time, Slot<K, S>) -> R,
    ) -> Result<Option<R>> {
        let Some((time, key)) = self.first(queue)?.filter(|it| it.0 <= until).cloned() else {
            return Ok(None);
        };
        self.with(key, |mut slot| {
            slot.unschedule(queue, time);
            Some(work(time, slot))
        })
    }

    /// The head of a queue, once no key on disk comes before it.
    fn first(&mut self, queue: usize) -> Result<Option<&(Time, K)>> {
        while let Some(disk) = &mut self.disk
            && let Some(key) = disk.next_before(queue, self.queues[queue].first())?
        {
            self.with(key, |_| ())?;
        }
        Ok(self.queues[queue].first())
    }

    /// The entry for a key that is not in memory.
    #[inline(never)]
    fn fetch(key: &K, disk: Option<&mut Disk<K>>, queues: &mut Queues<K>) -> Result<Entry<S>> {
        let Some(disk) = disk else { return Ok(Entry::default()) };
        let mut entry = Entry::default();
        if let Some(saved) = disk.get(key)? {
            entry.is_stored = true;
            Slot { key, entry: &mut entry, queues }.replace(saved);
        }
        Ok(entry)
    }
}
