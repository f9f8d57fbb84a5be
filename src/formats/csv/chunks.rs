//! Finds where the last whole record ends.

use fearless_simd::{Level, Simd, dispatch};

use super::dialect::{Dialect, Simple};
use super::lex::Lexer;
use super::scan::{BLOCK, Masks, Scanner};
use crate::formats::chunks::Framing;
use crate::formats::lines;

/// A scan starts at least this far from the end, so that it is likely to meet the end of a record.
const TAIL: usize = 2048;

pub(super) struct Records<'a> {
    simple: Option<Simple>,
    /// The scan of the whole blocks; `None` once the lexer has taken over.
    scan: Option<Progress>,
    lexer: Lexer<'a>,
}

/// How far a scan has come.
#[derive(Clone, Copy)]
struct Progress {
    scanner: Scanner,
    scanned: usize,
    lines: u64,
    /// The offset after the last whole record; 0 if there is none.
    cut: usize,
    odd: u64,
}

impl<'a> Records<'a> {
    pub fn new(dialect: &'a Dialect) -> Self {
        let is_multiline = dialect.multiline != Some(false);
        // Where no value holds a line end, quotes make no difference.
        let simple =
            dialect.simple().map(|it| Simple { quote: it.quote.filter(|_| is_multiline), ..it });
        Self { simple, scan: simple.map(|it| Progress::after(&[], it)), lexer: Lexer::new(dialect) }
    }

    fn lex(&mut self, text: &[u8], is_all: bool) -> Option<(usize, u64)> {
        let (text, mut cut) = (lines::whole(text), None);
        while let Some(span) = self.lexer.next(text, is_all && cut.is_none()) {
            cut = span.ends_record.then_some(self.lexer.at).or(cut);
        }
        cut.map(|cut| (cut, lines::count(&text[..cut])))
    }
}

impl Framing for Records<'_> {
    const ADVICE: &'static str = lines::ADVICE;

    fn whole_records(&mut self, text: &[u8]) -> Option<(usize, u64)> {
        if let Some((simple, blocks)) = self.simple.zip(self.scan.as_mut()) {
            let scan = |it: &mut Progress| dispatch!(Level::new(), simd => it.scan(simd, text));
            let skipped = (blocks.scanned == 0).then(|| late_cell(text, simple)).flatten();
            let tail = skipped.map(|len| scan(&mut Progress::after(&text[..len], simple)));
            let all = tail.filter(|it| it.cut > 0).unwrap_or_else(|| scan(blocks));
            if all.odd == 0 {
                let after = || memchr::memchr_iter(b'\n', &text[all.cut..]).count() as u64;
                return (all.cut > 0).then(|| (all.cut, all.lines - after()));
            }
            self.scan = None;
        }
        self.lex(text, false)
    }

    /// A quote that is still open is taken to be unclosed.
    fn cut_short(&mut self, text: &[u8]) -> Option<(usize, u64)> {
        self.lex(text, true)
    }
}

/// A place near the end where a cell starts, whatever came before it.
///
/// That holds after a separator that follows a quote that follows an ordinary byte: such a quote
/// either closes a value or is a character of a plain one. It also holds before the first quote.
fn late_cell(text: &[u8], Simple { delimiter, quote }: Simple) -> Option<usize> {
    const TRIES: usize = 16;
    let head = &text[..text.len().checked_sub(TAIL)?];
    let Some(quote) = quote.filter(|quote| memchr::memrchr(*quote, head).is_some()) else {
        return memchr::memrchr(b'\n', head).map(|end| end + 1);
    };
    memchr::memrchr_iter(quote, head).take(TRIES).find_map(|at| {
        match text[at.checked_sub(1)?..] {
            [before, ..] if [delimiter, quote, b'\r', b'\n'].contains(&before) => None,
            [_, _, b'\r', b'\n', ..] => Some(at + 3),
            [_, _, after, ..] if after == delimiter || after == b'\n' => Some(at + 2),
            _ => None,
        }
    })
}

impl Progress {
    /// At the start of a cell, with no cut so far.
    fn after(text: &[u8], simple: Simple) -> Self {
        let (scanner, lines) = (Scanner::new(simple), lines::count(text));
        Self { scanner, scanned: text.len(), lines, cut: 0, odd: 0 }
    }

    /// Goes on over the whole blocks, and returns the progress with the last, partial one.
    #[inline(always)]
    fn scan(&mut self, simd: impl Simd, text: &[u8]) -> Self {
        let mut progress = *self;
        let (blocks, tail) = text[progress.scanned..].as_chunks::<BLOCK>();
        for block in blocks {
            let masks = progress.scanner.block(simd, block);
            progress.note(&masks);
        }
        *self = progress;
        let masks = progress.scanner.tail(simd, tail);
        progress.note(&masks);
        progress
    }

    #[inline(always)]
    fn note(&mut self, masks: &Masks) {
        let end = self.scanned + BLOCK - masks.record_ends.leading_zeros() as usize;
        self.cut = if masks.record_ends == 0 { self.cut } else { end };
        self.lines += u64::from(masks.line_ends.count_ones());
        self.odd |= masks.odd;
        self.scanned += BLOCK;
    }
}
