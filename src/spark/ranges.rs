//! Dividing sort keys into ranges of about as many rows each. A bad guess costs only time.

use arrow::array::{Array, BinaryArray};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

const MOST_KEYS: usize = 256;
/// The start of a key is as good a bound as the whole.
const LONGEST_KEY: usize = 128;

/// Every so-manyth key of one task.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct KeySample {
    keys: Vec<ByteBuf>,
    /// How often it has been thinned out by half.
    halvings: u32,
    seen: u64,
}

impl KeySample {
    pub fn add(&mut self, keys: &BinaryArray) {
        let end = self.seen + keys.len() as u64;
        while let next = (self.keys.len() as u64) << self.halvings
            && next < end
        {
            let key = keys.value((next - self.seen) as usize);
            self.keys.push(ByteBuf::from(&key[..key.len().min(LONGEST_KEY)]));
            if self.keys.len() == MOST_KEYS {
                self.keys = self.keys.drain(..).step_by(2).collect();
                self.halvings += 1;
            }
        }
        self.seen = end;
    }
}

/// The first key of each range but the first, in order.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Bounds(Vec<ByteBuf>);

impl Bounds {
    /// There are fewer `ranges` if too many keys are equal.
    pub fn new<'a>(samples: impl Iterator<Item = &'a KeySample>, ranges: usize) -> Self {
        let weighted = samples.flat_map(|it| it.keys.iter().map(|key| (key, 1_u64 << it.halvings)));
        let mut weighted = Vec::from_iter(weighted);
        weighted.sort_unstable();
        let share = weighted.iter().map(|(_, rows)| rows).sum::<u64>().div_ceil(ranges as u64);
        let (mut bounds, mut before) = (Vec::new(), 0);
        for (key, rows) in weighted {
            if before >= share * (bounds.len() as u64 + 1) && bounds.last() != Some(key) {
                bounds.push(key.clone());
            }
            before += rows;
        }
        Self(bounds)
    }

    pub fn ranges(&self) -> usize {
        self.0.len() + 1
    }

    pub fn range_of(&self, key: &[u8]) -> usize {
        self.0.partition_point(|bound| bound.as_slice() <= key)
    }
}
