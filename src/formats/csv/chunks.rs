//! Finds the last line end that is outside quotes.

use fearless_simd::{Level, Simd, dispatch};

use super::Dialect;
use super::scan::{BLOCK, Masks, Scanner};
use crate::formats::chunks::Framing;

pub(super) struct Records {
    line_end: u8,
    whole_blocks: Progress,
    is_inside_quotes: bool,
}

/// How far a scan has come.
#[derive(Clone, Copy)]
struct Progress {
    scanner: Scanner,
    scanned: usize,
    lines: u64,
    /// The offset after the last whole record; 0 if there is none.
    cut: usize,
}

impl Records {
    pub fn new(dialect: Dialect) -> Self {
        let whole_blocks =
            Progress { scanner: Scanner::new(dialect), scanned: 0, lines: 0, cut: 0 };
        Self { line_end: dialect.line_end, whole_blocks, is_inside_quotes: false }
    }

    /// Goes on where the last call left off, but for its last, partial block.
    #[inline(always)]
    fn scan(&mut self, simd: impl Simd, text: &[u8]) -> Progress {
        let mut progress = self.whole_blocks;
        let (blocks, tail) = text[progress.scanned..].as_chunks::<BLOCK>();
        for block in blocks {
            let masks = progress.scanner.block(simd, block);
            progress.note(&masks);
        }
        self.whole_blocks = progress;
        let masks = progress.scanner.tail(simd, tail);
        progress.note(&masks);
        progress
    }
}

impl Framing for Records {
    const ADVICE: &str =
        "look for a lone quote in this record; inside a quoted value, a quote is written twice";

    fn line_end(&self) -> u8 {
        self.line_end
    }

    fn whole_records(&mut self, text: &[u8]) -> Option<(usize, u64)> {
        let progress = dispatch!(Level::new(), simd => self.scan(simd, text));
        self.is_inside_quotes = progress.scanner.is_inside_quotes();
        (progress.cut > 0).then(|| {
            let after = memchr::memchr_iter(self.line_end, &text[progress.cut..]).count();
            (progress.cut, progress.lines - after as u64)
        })
    }

    fn is_inside_quotes(&self) -> bool {
        self.is_inside_quotes
    }
}

impl Progress {
    #[inline(always)]
    fn note(&mut self, masks: &Masks) {
        let end = self.scanned + BLOCK - masks.record_ends.leading_zeros() as usize;
        self.cut = if masks.record_ends == 0 { self.cut } else { end };
        self.lines += u64::from(masks.line_ends.count_ones());
        self.scanned += BLOCK;
    }
}
