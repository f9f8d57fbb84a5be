//! A look at the lengths in a page of strings that are encoded by their differences.

use super::thrift::Thrift;

/// Numbers in the encoding `DELTA_BINARY_PACKED`.
pub(super) struct Deltas<'a> {
    pub count: u64,
    first: i64,
    miniblocks: u64,
    per_miniblock: u64,
    blocks: Thrift<'a>,
}

impl<'a> Deltas<'a> {
    /// Reads only their header.
    pub fn new(bytes: &'a [u8]) -> Option<Self> {
        let mut blocks = Thrift(bytes);
        let (per_block, miniblocks, count) = (blocks.varint()?, blocks.varint()?, blocks.varint()?);
        let (first, per_miniblock) = (blocks.integer()?, per_block.checked_div(miniblocks)?);
        (per_miniblock > 0).then_some(Self { count, first, miniblocks, per_miniblock, blocks })
    }

    /// The sum of these lengths, and the bytes that follow them.
    pub fn sum(mut self) -> Option<(u64, &'a [u8])> {
        let mut last = self.first as i32;
        let (mut sum, mut left) = (u64::try_from(last).ok()?, self.count.saturating_sub(1));
        while left > 0 {
            let least = self.blocks.integer()? as i32;
            for width in self.blocks.0.split_off(..self.miniblocks as usize)? {
                let (width, count) = (u64::from(*width), left.min(self.per_miniblock));
                if count == 0 {
                    break;
                }
                let len = self.per_miniblock.checked_mul(width).filter(|_| width <= 32)? / 8;
                let packed = self.blocks.0.split_off(..len as usize)?;
                for at in 0..count {
                    last = last.wrapping_add(least).wrapping_add(bits(packed, at * width, width));
                    sum = sum.saturating_add(last.try_into().ok()?);
                }
                left -= count;
            }
        }
        Some((sum, self.blocks.0))
    }
}

fn bits(packed: &[u8], start: u64, width: u64) -> i32 {
    let bytes = packed.iter().skip(start as usize / 8).take(5);
    let word = bytes.rev().fold(0, |all, byte| all << 8 | u64::from(*byte));
    (word >> (start % 8) & ((1 << width) - 1)) as i32
}
