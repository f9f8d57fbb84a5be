//! Finds where an object, an array or a string ends, 64 bytes at a time, by its brackets and quotes
//! alone. Each mask has a bit a byte.

use fearless_simd::prelude::*;
use fearless_simd::u8x64;

use crate::formats::bits::{BLOCK, equal, prefix_xor};

#[derive(Clone, Copy, Default)]
pub(super) struct Skipper {
    /// From the value's start, which may move between calls.
    searched: usize,
    depth: u32,
    /// All ones if the last block ended inside a string.
    inside: u64,
    /// 1 if it ended with a backslash that escapes what follows.
    escapes: u64,
}

pub(super) enum Skipped {
    /// With the value's length.
    Whole(usize),
    /// A line ends at this offset, inside a string.
    OpenQuote(usize),
}

impl Skipper {
    /// `text` starts with the value. `None` if it ends first; the next call is given more of it.
    #[inline(always)]
    pub fn skip(&mut self, simd: impl Simd, text: &[u8]) -> Option<Skipped> {
        let is_string = text[0] == b'"';
        while let Some(block) = text[self.searched..].first_chunk() {
            if let Some(skipped) = self.block(simd, block, is_string) {
                return Some(skipped);
            }
        }
        let (rest, mut block, mut trial) = (&text[self.searched..], [0; BLOCK], *self);
        block[..rest.len()].copy_from_slice(rest);
        trial.block(simd, &block, is_string)
    }

    #[inline(always)]
    fn block(&mut self, simd: impl Simd, block: &[u8; BLOCK], is_string: bool) -> Option<Skipped> {
        let block = u8x64::from_slice(simd, block);
        let quotes = equal(block, b'"') & !self.escaped(equal(block, b'\\'));
        let inside = prefix_xor(quotes) ^ self.inside;
        // `[` and `{` differ in one bit, and so do `]` and `}`.
        let folded = block | 0x20;
        let (opens, closes) = (equal(folded, b'{') & !inside, equal(folded, b'}') & !inside);
        let end =
            if is_string { (quotes & !inside).trailing_zeros() } else { self.end(opens, closes) };
        let broken = ((equal(block, b'\n') | equal(block, b'\r')) & inside).trailing_zeros();
        if broken < end {
            return Some(Skipped::OpenQuote(self.searched + broken as usize));
        } else if end < u64::BITS {
            return Some(Skipped::Whole(self.searched + end as usize + 1));
        }
        (self.searched, self.inside) = (self.searched + BLOCK, (inside >> 63).wrapping_neg());
        None
    }

    #[inline(always)]
    fn escaped(&mut self, backslashes: u64) -> u64 {
        let mut escaped = std::mem::take(&mut self.escapes);
        let mut rest = backslashes & !escaped;
        while rest != 0 {
            let first = rest & rest.wrapping_neg();
            (escaped, self.escapes) = (escaped | first << 1, first >> 63);
            rest &= !(first | first << 1);
        }
        escaped
    }

    /// The bracket that closes the value, or 64.
    #[inline(always)]
    fn end(&mut self, opens: u64, mut closes: u64) -> u32 {
        let mut closed = 0;
        while closes != 0 {
            closed += 1;
            if self.depth + (opens & (closes ^ (closes - 1))).count_ones() == closed {
                return closes.trailing_zeros();
            }
            closes &= closes - 1;
        }
        self.depth = self.depth + opens.count_ones() - closed;
        u64::BITS
    }
}
