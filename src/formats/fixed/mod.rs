//! Text with a record a line, and each column at a fixed place in it. Widths are in characters.

mod cut;
mod parse;
mod write;

use encoding_rs::Encoding;
use indexmap::IndexMap;
pub(crate) use parse::{Parser, observe};
pub(crate) use write::Writer;

use super::chunks::{Chunk, Chunker, Framing};
use super::header::MOST_COLUMNS;
use super::{TextFormat, lines};
use crate::error::{Error, Result};

const LONGEST_LINE: usize = 65_536;

#[derive(Clone)]
pub(crate) struct FixedWidth {
    /// How many lines come before the records.
    pub skip: u64,
    pub encoding: Option<&'static Encoding>,
}

pub(super) struct WholeLines;

/// The widths of the option `widths`, if they are within the limits.
pub(crate) fn widths(named: &IndexMap<String, u32>) -> Result<Vec<usize>> {
    let widths = Vec::from_iter(named.values().map(|width| *width as usize));
    let problem = match named.iter().find(|(_, width)| **width == 0) {
        Some((name, _)) => format!("the width of `{name}` is 0"),
        None if !(1..=MOST_COLUMNS).contains(&widths.len()) => {
            format!("`widths` must name 1 to {MOST_COLUMNS} columns")
        }
        None if widths.iter().sum::<usize>() > LONGEST_LINE => {
            format!("`widths` add up to more than {LONGEST_LINE} characters")
        }
        None => return Ok(widths),
    };
    Err(Error::invalid(problem).about("widths"))
}

impl TextFormat for FixedWidth {
    type File = ();

    fn encoding(&self) -> Option<&'static Encoding> {
        self.encoding
    }

    fn start(&mut self, chunker: &mut Chunker) -> Result<Option<((), Chunk)>> {
        let mut skipped = 0..self.skip;
        if !chunker.skip_lines(|_| skipped.next().is_some())? {
            return Ok(None);
        }
        Ok(chunker.next(WholeLines)?.map(|chunk| ((), chunk)))
    }

    fn framing(_: &()) -> impl Framing {
        WholeLines
    }
}

impl Framing for WholeLines {
    const ADVICE: &str = lines::ADVICE;

    fn whole_records(&mut self, text: &[u8]) -> Option<(usize, u64)> {
        let whole = lines::whole(text);
        (!whole.is_empty()).then(|| (whole.len(), lines::count(whole)))
    }
}
