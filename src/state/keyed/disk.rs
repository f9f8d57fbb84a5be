//! The keys that do not fit in memory, in a B-tree in a file.
//!
//! The file has no name and is never synced: only checkpoints outlive a run.

use std::cmp::Ordering;
use std::fmt;
use std::marker::PhantomData;
use std::path::{Path, PathBuf};

use fastbloom::BloomFilter;
use foldhash::fast::RandomState;
use redb::backends::FileBackend;
use redb::{
    Database, Durability, OwnedRange, ReadOnlyTable, ReadableDatabase, ReadableTable,
    TableDefinition, TypeName,
};

use super::entry::{Heads, Saved};
use super::{Key, State};
use crate::error::{Error, Result};
use crate::row::Time;
use crate::state::{decode, encode};

type Stored = (Heads, &'static [u8]);
/// A key's first time, and the key.
type Place<K> = (i64, InOrder<K>);

const ENTRIES: TableDefinition<&[u8], Stored> = TableDefinition::new("entries");
const QUEUES: [&str; 3] = ["event", "processing", "expiry"];

pub(super) struct Disk<K: Key> {
    /// What the last write left.
    view: Option<View<K>>,
    database: Database,
    /// The keys that were ever written, so that most new ones cost no read.
    written: BloomFilter<RandomState>,
    folder: PathBuf,
    scratch: Vec<u8>,
}

struct View<K: Key> {
    entries: ReadOnlyTable<&'static [u8], Stored>,
    /// What is left of each queue. The keys before that have been taken into memory.
    queues: Vec<OwnedRange<Place<K>, ()>>,
    next: [Option<(Time, K)>; 3],
}

pub(super) struct Change {
    pub key: Box<[u8]>,
    /// `None` removes the key.
    pub entry: Option<Box<[u8]>>,
    pub heads: Heads,
}

impl<K: Key> Disk<K> {
    /// Its cache and its filter each take `size` bytes.
    pub fn create(folder: &Path, size: usize) -> Result<Self> {
        let create = || -> Result<_, redb::Error> {
            let file = FileBackend::new(tempfile::tempfile_in(folder)?);
            Ok(Database::builder().set_cache_size(size.max(1 << 20)).create_with_backend(file)?)
        };
        let database = create().map_err(|why| unwritable(folder, why))?;
        let written = BloomFilter::with_num_bits(8 * size).hasher(RandomState::default()).hashes(3);
        Ok(Self { view: None, database, written, folder: folder.into(), scratch: Vec::new() })
    }

    pub fn get<S: State>(&mut self, key: &K) -> Result<Option<Saved<S>>> {
        let Some(view) = &self.view else { return Ok(None) };
        self.scratch.clear();
        encode(key, &mut self.scratch)?;
        if !self.written.contains(self.scratch.as_slice()) {
            return Ok(None);
        }
        let found = view.entries.get(self.scratch.as_slice()).map_err(unreadable)?;
        found.map(|found| decode(found.value().1)).transpose()
    }

    /// Passes the next key of a queue, unless it comes after `limit`.
    pub fn next_before(&mut self, queue: usize, limit: Option<&(Time, K)>) -> Result<Option<K>> {
        let Some(view) = &mut self.view else { return Ok(None) };
        let passed = view.next[queue].take_if(|next| limit.is_none_or(|limit| *next <= *limit));
        if passed.is_some() {
            view.advance(queue)?;
        }
        Ok(passed.map(|(_, key)| key))
    }

    /// Gives `take` the bytes of each key and entry. Blocks.
    pub fn for_each(&self, mut take: impl FnMut(&[u8], &[u8]) -> Result<()>) -> Result<()> {
        let Some(view) = &self.view else { return Ok(()) };
        view.entries.iter().map_err(unreadable)?.try_for_each(|row| {
            let (key, stored) = row.map_err(unreadable)?;
            take(key.value(), stored.value().1)
        })
    }

    /// Afterwards each queue starts from its beginning again. Blocks.
    pub fn write(&mut self, mut changes: Vec<Change>) -> Result<()> {
        // An open view would keep the pages that are replaced from being used again.
        self.view = None;
        changes.sort_unstable_by(|a, b| a.key.cmp(&b.key));
        for change in changes.iter().filter(|it| it.entry.is_some()) {
            self.written.insert(&*change.key);
        }
        let view = self.apply(&changes).and_then(|()| self.open());
        let view = self.view.insert(view.map_err(|why| unwritable(&self.folder, why))?);
        (0..QUEUES.len()).try_for_each(|queue| view.advance(queue))
    }

    fn apply(&self, changes: &[Change]) -> Result<(), redb::Error> {
        let mut transaction = self.database.begin_write()?;
        transaction.set_durability(Durability::None)?;
        let mut entries = transaction.open_table(ENTRIES)?;
        // For each queue: a time, a key, and whether that comes rather than goes.
        let mut moves: [Vec<(i64, &[u8], bool)>; 3] = Default::default();
        for Change { key, entry, heads } in changes {
            let old = match entry {
                Some(entry) => entries.insert(&**key, (*heads, &**entry))?,
                None => entries.remove(&**key)?,
            };
            let old = old.map_or([None; 3], |old| old.value().0);
            for (moves, (old, new)) in moves.iter_mut().zip(old.into_iter().zip(*heads)) {
                moves.extend(old.filter(|_| old != new).map(|time| (time, &**key, false)));
                moves.extend(new.filter(|_| old != new).map(|time| (time, &**key, true)));
            }
        }
        drop(entries);
        for (name, mut moves) in QUEUES.into_iter().zip(moves) {
            let mut queue = transaction.open_table(Self::queue(name))?;
            moves.sort_unstable_by_key(|(time, ..)| *time);
            for (time, key, comes) in moves {
                if comes {
                    queue.insert((time, key), ())?
                } else {
                    queue.remove((time, key))?
                };
            }
        }
        Ok(transaction.commit()?)
    }

    fn open(&self) -> Result<View<K>, redb::Error> {
        let transaction = self.database.begin_read()?;
        let mut queues = Vec::new();
        for name in QUEUES {
            queues.push(transaction.open_table(Self::queue(name))?.range_owned(..)?);
        }
        Ok(View { entries: transaction.open_table(ENTRIES)?, queues, next: Default::default() })
    }

    fn queue(name: &str) -> TableDefinition<'_, Place<K>, ()> {
        TableDefinition::new(name)
    }
}

impl<K: Key> View<K> {
    fn advance(&mut self, queue: usize) -> Result<()> {
        if let Some((place, _)) = self.queues[queue].next().transpose().map_err(unreadable)? {
            let (time, key) = place.value();
            self.next[queue] = Some((Time::from_micros(time), decode(key)?));
        }
        Ok(())
    }
}

fn unwritable(folder: &Path, why: redb::Error) -> Error {
    Error::io("spill state to", folder.display(), std::io::Error::other(why.to_string()))
        .help("free some space there, name another `spill_folder`, or raise the memory limit")
}

fn unreadable(why: redb::StorageError) -> Error {
    Error::new(format!("cannot read spilled state: {why}"))
}

/// An encoded key that sorts as the key does, so that spilling cannot change the order of timers.
struct InOrder<K>(PhantomData<fn() -> K>);

impl<K> fmt::Debug for InOrder<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("InOrder")
    }
}

impl<K: Key> redb::Value for InOrder<K> {
    type SelfType<'a> = &'a [u8];
    type AsBytes<'a> = &'a [u8];

    fn fixed_width() -> Option<usize> {
        None
    }

    fn from_bytes<'a>(data: &'a [u8]) -> &'a [u8]
    where
        Self: 'a,
    {
        data
    }

    fn as_bytes<'a, 'b: 'a>(value: &'a &'b [u8]) -> &'a [u8]
    where
        Self: 'b,
    {
        value
    }

    fn type_name() -> TypeName {
        TypeName::new("samovar::InOrder")
    }
}

impl<K: Key> redb::Key for InOrder<K> {
    fn compare(a: &[u8], b: &[u8]) -> Ordering {
        // A key that cannot be decoded fails the run when it is read.
        decode::<K>(a).ok().cmp(&decode(b).ok()).then_with(|| a.cmp(b))
    }
}
