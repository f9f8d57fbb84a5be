//! Finds the number of a key that is a few words, a batch at a time.
//!
//! A large table misses the cache on most look-ups. So a batch goes through in passes whose loads
//! do not depend on each other, and the processor waits for many at once.

use std::hash::{BuildHasher, Hasher};
use std::hint::select_unpredictable;

use foldhash::fast::RandomState;

/// The number of a key that is not there.
pub(super) const ABSENT: usize = u32::MAX as usize;
const EMPTY: u64 = u32::MAX as u64;
/// A few rows do not pay for a larger table.
const FEWEST_SLOTS: usize = 16;

pub(super) struct Index {
    width: usize,
    /// The words of key `n` start at `n * width`.
    words: Vec<u64>,
    /// The high half of a key's hash, then its number. At most half are used, and a key that
    /// finds its slot taken goes to the next.
    slots: Vec<u64>,
    /// For keys that are one integer from a narrow range, as ids are: the least, and the number
    /// of each from there on. It needs no hash, and one load rather than two.
    dense: (u64, Vec<u32>),
    hasher: RandomState,
}

/// Calls `$body` with `$width` known when compiling, so that the loops over a key's words unroll.
macro_rules! with_width {
    ($index:expr, |$width:ident| $body:expr) => {
        match $index.width {
            1 => {
                let $width = 1;
                $body
            }
            2 => {
                let $width = 2;
                $body
            }
            3 => {
                let $width = 3;
                $body
            }
            4 => {
                let $width = 4;
                $body
            }
            5 => {
                let $width = 5;
                $body
            }
            $width => $body,
        }
    };
}

impl Index {
    pub fn new(width: usize) -> Self {
        Self {
            width,
            words: Vec::new(),
            slots: vec![EMPTY; FEWEST_SLOTS],
            dense: (0, Vec::new()),
            hasher: RandomState::default(),
        }
    }

    pub fn len(&self) -> usize {
        self.words.len() / self.width
    }

    pub fn size(&self) -> usize {
        8 * (self.words.len() + self.slots.len()) + 4 * self.dense.1.len()
    }

    /// In the order of their numbers.
    pub fn keys(&self) -> impl ExactSizeIterator<Item = &[u64]> + Clone {
        self.words.chunks_exact(self.width)
    }

    /// The number of each key, or [`ABSENT`].
    pub fn find(&self, keys: &[u64]) -> Vec<usize> {
        with_width!(self, |width| {
            let mut numbers = self.guess(keys, width);
            for (key, number) in
                keys.chunks_exact(width).zip(&mut numbers).filter(|(_, it)| **it == ABSENT)
            {
                *number = self.slots[self.probe(key, self.hash(key))] as u32 as usize;
            }
            numbers
        })
    }

    /// The number of each key; new keys are added.
    pub fn insert(&mut self, keys: &[u64]) -> Vec<usize> {
        with_width!(self, |width| {
            let mut numbers = self.guess(keys, width);
            for (key, number) in
                keys.chunks_exact(width).zip(&mut numbers).filter(|(_, it)| **it == ABSENT)
            {
                *number = self.find_or_add(key);
            }
            numbers
        })
    }

    /// The number of each key that is in the first place to look, and otherwise [`ABSENT`].
    #[inline(always)]
    fn guess(&self, keys: &[u64], width: usize) -> Vec<usize> {
        let keys = keys.chunks_exact(width);
        if !self.dense.1.is_empty() {
            return keys
                .map(|key| {
                    self.dense.1.get(self.dense_place(key)).map_or(ABSENT, |it| *it as usize)
                })
                .collect();
        }
        let mask = self.slots.len() - 1;
        let mut numbers = vec![0; keys.len()];
        for (key, number) in keys.clone().zip(&mut numbers) {
            let hash = self.hash(key);
            let [first, second] = [0, 1].map(|step| self.slots[(hash + step) as usize & mask]);
            let slot = select_unpredictable(first >> 32 == hash, first, second);
            *number = select_unpredictable(slot >> 32 == hash, slot, EMPTY) as u32 as usize;
        }
        for (key, number) in keys.zip(&mut numbers) {
            let stored = self.words.get(*number * width..).and_then(|words| words.get(..width));
            *number =
                if stored.is_some_and(|stored| equal(stored, key)) { *number } else { ABSENT };
        }
        numbers
    }

    #[inline(always)]
    fn find_or_add(&mut self, key: &[u64]) -> usize {
        let hash = self.hash(key);
        let place = self.probe(key, hash);
        if self.slots[place] != EMPTY {
            return self.slots[place] as u32 as usize;
        }
        let number = self.words.len() / key.len();
        self.slots[place] = hash << 32 | number as u64;
        self.words.extend_from_slice(key);
        let place = self.dense_place(key);
        if let Some(known) = self.dense.1.get_mut(place) {
            *known = number as u32;
        }
        if number * 2 >= self.slots.len() {
            self.grow();
        }
        number
    }

    /// The slot that has the key, or the empty one where it belongs.
    #[inline(always)]
    fn probe(&self, key: &[u64], hash: u64) -> usize {
        let mask = self.slots.len() - 1;
        let mut place = hash as usize & mask;
        loop {
            let slot = self.slots[place];
            if slot == EMPTY
                || slot >> 32 == hash
                    && equal(&self.words[slot as u32 as usize * key.len()..][..key.len()], key)
            {
                return place;
            }
            place = (place + 1) & mask;
        }
    }

    #[cold]
    fn grow(&mut self) {
        // Small tables grow faster, since they are cheap and a sparse one is quicker.
        let size = self.slots.len() * if self.slots.len() < 1 << 14 { 4 } else { 2 };
        for slot in std::mem::replace(&mut self.slots, vec![EMPTY; size])
            .into_iter()
            .filter(|slot| *slot != EMPTY)
        {
            let mut place = (slot >> 32) as usize & (size - 1);
            while self.slots[place] != EMPTY {
                place = (place + 1) & (size - 1);
            }
            self.slots[place] = slot;
        }
        self.dense = (0, Vec::new());
        let values =
            self.keys().filter(|key| key.len() == 2 && key[1] == 0).map(|key| key[0] as i64);
        let Some((least, most)) = values.clone().min().zip(values.max()) else { return };
        if most.abs_diff(least) < 4 * size as u64 {
            // Room for as many more as the slots can take, since ids tend to count up.
            self.dense = (least as u64, vec![u32::MAX; most.abs_diff(least) as usize + size / 2]);
            for number in 0..self.len() {
                let place = self.dense_place(&self.words[number * 2..][..2]);
                self.dense.1.get_mut(place).into_iter().for_each(|known| *known = number as u32);
            }
        }
    }

    /// Out of range for a null, whose second word is not zero.
    #[inline(always)]
    fn dense_place(&self, key: &[u64]) -> usize {
        let is_plain = key.len() == 2 && key[1] == 0;
        if is_plain {
            key[0].wrapping_sub(self.dense.0).try_into().unwrap_or(usize::MAX)
        } else {
            usize::MAX
        }
    }

    /// 32 bits.
    #[inline(always)]
    fn hash(&self, key: &[u64]) -> u64 {
        let mut hasher = self.hasher.build_hasher();
        key.iter().for_each(|word| hasher.write_u64(*word));
        let hash = hasher.finish();
        (hash ^ hash << 32) >> 32
    }
}

#[inline(always)]
fn equal(a: &[u64], b: &[u64]) -> bool {
    a.iter().zip(b).fold(0, |differ, (a, b)| differ | (a ^ b)) == 0
}
