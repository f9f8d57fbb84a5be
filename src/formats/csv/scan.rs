//! Finds the separators that are outside quotes, 64 bytes at a time. Each mask has a bit a byte.

use fearless_simd::prelude::*;
use fearless_simd::u8x64;

use super::dialect::Simple;
pub(super) use crate::formats::bits::BLOCK;
use crate::formats::bits::{equal, prefix_xor};

#[derive(Clone, Copy)]
pub(super) struct Scanner {
    delimiter: u8,
    quote: u8,
    /// All ones if the dialect has a quote.
    has_quote: u64,
    /// All ones if the last block ended inside quotes.
    inside: u64,
    /// 1 if a quote at the start of the next block would open a field, or be half of `""`.
    may_open: u64,
    /// 1 if the last block ended with a closing quote.
    has_closed: u64,
    /// 1 if the last block ended with `\r`.
    has_return: u64,
}

pub(super) struct Masks {
    /// Delimiters and line ends outside quotes.
    pub separators: u64,
    pub record_ends: u64,
    /// Line ends, also those inside quotes.
    pub line_ends: u64,
    /// Bytes that follow a closing quote and should not, or that follow `\r` and are not `\n`.
    /// From there on only a [`Lexer`](super::lex::Lexer) can tell what the text means.
    pub odd: u64,
}

impl Scanner {
    /// For text that begins with a record.
    pub fn new(Simple { delimiter, quote }: Simple) -> Self {
        let (quote, has_quote) = quote.map_or((0, 0), |quote| (quote, u64::MAX));
        Self { delimiter, quote, has_quote, inside: 0, may_open: 1, has_closed: 0, has_return: 0 }
    }

    pub fn is_inside_quotes(&self) -> bool {
        self.inside != 0
    }

    #[inline(always)]
    pub fn block(&mut self, simd: impl Simd, block: &[u8; BLOCK]) -> Masks {
        let block = u8x64::from_slice(simd, block);
        let (line_ends, returns) = (equal(block, b'\n'), equal(block, b'\r'));
        let mut odd = (returns << 1 | self.has_return) & !line_ends;
        self.has_return = returns >> 63;
        let mut separators = line_ends | equal(block, self.delimiter);
        let mut quotes = equal(block, self.quote) & self.has_quote;
        if quotes | self.inside | self.has_closed == 0 {
            self.may_open = separators >> 63;
            return Masks { separators, record_ends: line_ends, line_ends, odd };
        }
        let (inside, closers) = loop {
            let inside = prefix_xor(quotes) ^ self.inside;
            let closers = quotes & !inside;
            // A quote in the middle of a plain field, as in `5" disk`, is just a character.
            let stray = quotes & inside & !((separators | closers) << 1 | self.may_open);
            if stray == 0 {
                break (inside, closers);
            }
            quotes ^= stray & stray.wrapping_neg();
        };
        separators &= !inside;
        odd |= (closers << 1 | self.has_closed) & !(separators | quotes | returns);
        self.inside = (inside >> 63).wrapping_neg();
        self.may_open = (separators | closers) >> 63;
        self.has_closed = closers >> 63;
        Masks { separators, record_ends: line_ends & !inside, line_ends, odd }
    }

    /// Scans the last bytes of a text, which are fewer than a block.
    #[inline(always)]
    pub fn tail(&mut self, simd: impl Simd, bytes: &[u8]) -> Masks {
        let mut block = [0; BLOCK];
        block[..bytes.len()].copy_from_slice(bytes);
        let masks = self.block(simd, &block);
        Masks { odd: masks.odd & ((1 << bytes.len()) - 1), ..masks }
    }
}
