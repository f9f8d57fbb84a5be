//! How far a copy of a step in event time has come.
//!
//! Copies need not have come equally far at a checkpoint. So after a rescale one copy may have keys
//! for which a window has fired, and keys for which it has not, until it has caught up.

use arrow::array::RecordBatch;
use arrow::datatypes::FieldRef;
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::row::Time;
use crate::state::key_groups::{self, KEY_GROUPS};
use crate::state::keyed::{Packed, group_hash};
use crate::step::Context;

/// A time that only rises.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Progress {
    copy: usize,
    copies: usize,
    /// What every key has reached.
    least: i64,
    /// What each key group has reached; empty if none is ahead of `least`.
    ahead: Vec<i64>,
}

/// What a step saves beside its keyed state. The input's watermark can be lower after a restore:
/// a port that was idle counts again, and a rescale starts from the slowest copy.
#[derive(Serialize, Deserialize)]
pub(super) struct SavedWatermark {
    watermark: Progress,
}

impl SavedWatermark {
    pub fn of(watermark: &Progress) -> Self {
        Self { watermark: watermark.clone() }
    }

    /// How far the keys of this copy had come.
    pub fn restore(context: &Context) -> Result<Progress> {
        let (saved, mut watermark) = (context.restored().all::<Self>()?, Progress::new(i64::MIN));
        watermark.restore(context.copy(), context.copies(), saved.iter().map(|it| &it.watermark));
        Ok(watermark)
    }
}

impl Progress {
    pub fn new(start: i64) -> Self {
        Self { copy: 0, copies: 1, least: start, ahead: Vec::new() }
    }

    /// Becomes this copy, and takes up what the old copies had reached for its keys.
    pub fn restore<'a>(
        &mut self,
        copy: usize,
        copies: usize,
        olds: impl Iterator<Item = &'a Self>,
    ) {
        (self.copy, self.copies) = (copy, copies);
        let mut ahead = vec![self.least; KEY_GROUPS];
        for old in olds {
            for group in old.groups().filter(|group| self.owns(*group)) {
                ahead[group] = old.of_group(group);
            }
        }
        let least = self.groups().map(|group| ahead[group]).min().unwrap_or(self.least);
        self.ahead = ahead;
        self.advance(least);
    }

    pub fn least(&self) -> i64 {
        self.least
    }

    pub fn is_even(&self) -> bool {
        self.ahead.is_empty()
    }

    pub fn advance(&mut self, to: i64) {
        self.least = self.least.max(to);
        if self.ahead.iter().all(|it| *it <= self.least) {
            self.ahead.clear();
        }
    }

    /// What the key of each row has reached. `keys` are those that divide rows between copies.
    pub fn of_rows(&self, rows: &RecordBatch, keys: &[FieldRef]) -> Result<Vec<i64>> {
        if self.is_even() {
            return Ok(vec![self.least; rows.num_rows()]);
        }
        let hashes = key_groups::hashes(rows, keys)?.into_iter();
        Ok(hashes.map(|hash| self.of_hash(hash)).collect())
    }

    /// The watermark that a key of keyed state has reached.
    #[inline]
    pub fn of_key(&self, key: &Packed) -> Result<Time> {
        let hash = if self.is_even() { 0 } else { group_hash(key, &mut Vec::new())? };
        Ok(Time::from_micros(self.of_hash(hash)))
    }

    /// What the key with this hash has reached.
    fn of_hash(&self, hash: u64) -> i64 {
        self.of_group((hash % KEY_GROUPS as u64) as usize)
    }

    fn of_group(&self, group: usize) -> i64 {
        self.ahead.get(group).map_or(self.least, |it| self.least.max(*it))
    }

    fn owns(&self, group: usize) -> bool {
        key_groups::owner(group as u64, self.copies) as usize == self.copy
    }

    fn groups(&self) -> impl Iterator<Item = usize> {
        (0..KEY_GROUPS).filter(|group| self.owns(*group))
    }
}
