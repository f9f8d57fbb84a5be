//! Estimates the memory that keys take, from the encoded size of a few of them.

use std::mem::needs_drop;

use hashbrown::HashTable;

use super::entry::Entry;
use super::{Key, State};
use crate::error::Result;
use crate::state::encode;

const SAMPLE: usize = 128;
/// Bytes on the heap for each encoded byte: numbers are wider, and collections have spare room.
const EXPANSION: usize = 3;
/// A schedule and its place in a queue.
const SCHEDULE_SIZE: usize = 256;

#[derive(Default)]
pub(super) struct Gauge {
    /// Since the last sample.
    visits: usize,
    /// How many visits the next sample waits for.
    wait: usize,
    /// That of the key visited last, which is likely to be a busy one.
    last_hash: u64,
    /// The heap bytes of an ordinary entry, and of the largest one.
    typical: usize,
    largest: usize,
    /// The heap bytes of the largest entry that went to disk last time.
    largest_evicted: usize,
}

impl Gauge {
    /// For a table that has been emptied, and whose largest entry had this many encoded bytes.
    pub fn after_eviction(largest: usize) -> Self {
        Self { largest_evicted: largest * EXPANSION, ..Self::default() }
    }

    #[inline]
    pub fn note_visit(&mut self, hash: u64) {
        self.visits += 1;
        self.last_hash = hash;
    }

    /// Whether `size` must do whatever the budget says. A key in use is whole in memory, so a
    /// large and busy one would otherwise go to disk and back in every turn.
    pub fn tolerates(&self, size: usize) -> bool {
        size < 4 * self.largest_evicted
    }

    pub fn estimate<K: Key, S: State>(
        &mut self,
        table: &HashTable<(K, Entry<S>)>,
    ) -> Result<usize> {
        if self.visits > self.wait {
            self.sample(table)?;
        }
        // While the table grows, both it and one of twice its size exist.
        let slots = table.allocation_size().max(3 * table.len() * size_of::<(K, Entry<S>)>());
        Ok(slots + table.len().saturating_sub(1) * self.typical + self.largest)
    }

    fn sample<K: Key, S: State>(&mut self, table: &HashTable<(K, Entry<S>)>) -> Result<()> {
        let mut bytes = Vec::new();
        let mut measure = |(key, entry): &(K, Entry<S>)| -> Result<usize> {
            bytes.clear();
            if needs_drop::<(K, S)>() || entry.has_schedule() {
                encode(key, &mut bytes)?;
                entry.encode(&mut bytes)?;
            }
            Ok(bytes.len() * EXPANSION + usize::from(entry.has_schedule()) * SCHEDULE_SIZE)
        };
        // The order of a hash table is as good as random.
        let (mut total, mut largest) = (0, 0);
        for size in table.iter().take(SAMPLE).map(&mut measure) {
            let size = size?;
            (total, largest) = (total + size, largest.max(size));
        }
        let typical = (total - largest) / (table.len().clamp(2, SAMPLE) - 1);
        let busy = table.find(self.last_hash, |_| true).map_or(Ok(0), measure)?;
        let largest = largest.max(busy);

        // Samples come as seldom as they are costly, but keep up with entries that grow fast.
        let has_grown = typical > self.typical / 4 * 5 || largest > self.largest / 4 * 5;
        let wait = if has_grown { self.visits / 2 } else { self.visits * 2 };
        self.wait = wait.min((total + busy) / 16);
        (self.visits, self.typical, self.largest) = (0, typical, largest);
        Ok(())
    }
}
