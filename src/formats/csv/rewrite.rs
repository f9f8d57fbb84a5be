//! Rewrites a chunk of any dialect into the one form that a table reads.

use std::borrow::Cow;
use std::ops::Range;

use super::Layout;
use super::lex::{Flaw, Kind, Lexer};
use super::scan::BLOCK;

/// The quote of rewritten text. UTF-8 never has it, so nothing needs doubling.
pub(super) const MARK: u8 = 0xff;

/// What a [`Table`](super::table::Table) borrows.
#[derive(Default)]
pub(super) struct Rewritten {
    pub text: Vec<u8>,
    pub starts: Vec<u32>,
    pub origins: Vec<u32>,
    /// The cells of each, and whether it is a comment or has a flaw.
    pub records: Vec<(Range<usize>, Kind)>,
}

impl Rewritten {
    pub fn fill(&mut self, source: &[u8], layout: &Layout) {
        self.truncate(0);
        self.records.clear();
        let mut lexer = Lexer::new(&layout.dialect);
        let may_run_away = layout.dialect.multiline.is_none();
        while lexer.at < source.len() {
            let start = lexer.at;
            let (cells, mut kind) = self.record(source, &mut lexer, layout);
            let end = lexer.at;
            if may_run_away && kind == Kind::Quoted && layout.runs_away(&source[start..end]) {
                kind = Kind::Flawed(Flaw::Runaway);
            }
            if kind != Kind::Flawed(Flaw::Runaway) || layout.fits(cells.len()) {
                self.records.push((cells, kind));
                continue;
            }
            // It does not fit as one record, and each of its lines does.
            self.truncate(cells.start);
            (lexer.at, lexer.is_multiline) = (start, false);
            while lexer.at < end {
                let line = self.record(source, &mut lexer, layout);
                self.records.push(line);
            }
            lexer.is_multiline = true;
        }
        self.starts.push(self.text.len() as u32);
        self.origins.push(source.len() as u32);
        self.text.extend([0; BLOCK]);
    }

    /// Adds the cells of one record. Its kind is that of its gravest cell.
    fn record(
        &mut self,
        source: &[u8],
        lexer: &mut Lexer,
        layout: &Layout,
    ) -> (Range<usize>, Kind) {
        let (first, mut kind, dialect) = (self.starts.len(), Kind::Plain, &layout.dialect);
        let mut origin = lexer.at;
        while let Some(span) = lexer.next(source, true) {
            self.starts.push(self.text.len() as u32);
            self.origins.push(std::mem::replace(&mut origin, lexer.at) as u32);
            let mut cell = Cow::Borrowed(&source[span.bytes]);
            if let Some(lenient) = &layout.lenient
                && !cell.is_ascii()
                && let Cow::Owned(mended) = String::from_utf8_lossy(&cell)
            {
                lenient.warn_of_bytes();
                cell = mended.into_bytes().into();
            }
            let cell = &*cell;
            match span.kind {
                Kind::Plain | Kind::Escaped if dialect.is_null(cell) => {}
                Kind::Quoted | Kind::Escaped => {
                    self.text.push(MARK);
                    dialect.unquote(cell, span.kind, &mut self.text);
                    self.text.push(MARK);
                }
                Kind::Flawed(Flaw::Misquoted) if layout.lenient.is_some() => {
                    let quote = dialect.quote.as_bytes();
                    let inner = cell.strip_prefix(quote).and_then(|it| it.strip_suffix(quote));
                    self.text.extend_from_slice(inner.unwrap_or(cell));
                }
                _ => self.text.extend_from_slice(cell),
            }
            self.text.push(b',');
            kind = kind.max(span.kind);
            if span.ends_record {
                break;
            }
        }
        while layout.lenient.is_some() && self.starts.len() < first + layout.width {
            self.starts.push(self.text.len() as u32);
            self.origins.push(lexer.at as u32);
            self.text.push(b',');
        }
        (first..self.starts.len(), kind)
    }

    fn truncate(&mut self, cells: usize) {
        self.text.truncate(self.starts.get(cells).map_or(0, |start| *start as usize));
        self.starts.truncate(cells);
        self.origins.truncate(cells);
    }
}
