//! Cuts the lines of a chunk into cells, one column at a time.

use crate::error::Error;
use crate::formats::charset::not_utf8;
use crate::formats::chunks::Chunk;
use crate::formats::lines;
use crate::row::parse::Text;

/// Short lines have every column too, so a chunk of them is taken in several parts.
const MOST_CELLS: usize = 1 << 20;

/// The first lines of a chunk.
pub(super) struct Sheet<'a> {
    /// Padded.
    text: &'a [u8],
    /// The sound ones, which are UTF-8.
    pub rows: Vec<Line>,
    pub broken: Vec<(Line, Error)>,
    /// How many bytes and lines of the chunk it covers.
    pub len: usize,
    pub lines: u64,
}

/// What is left of a line.
#[derive(Clone, Copy)]
pub(super) struct Line {
    /// How many lines of the chunk come before it.
    pub number: u32,
    start: u32,
    end: u32,
    is_ascii: bool,
}

impl<'a> Sheet<'a> {
    /// Begins `from` bytes into the chunk. A line of only spaces is a row if it has the full width.
    pub fn new(chunk: &'a Chunk, from: usize, widths: &[usize]) -> Self {
        let (text, total) = (&chunk.text()[from..], widths.iter().sum::<usize>());
        let is_all_ascii = text.is_ascii();
        let (rows, broken) = Default::default();
        let mut sheet = Self { text: &chunk.padded()[from..], rows, broken, len: 0, lines: 0 };
        for (bytes, next) in lines::split(text).take(MOST_CELLS / widths.len()) {
            let (number, start) = (sheet.lines as u32, sheet.len as u32);
            let is_ascii = is_all_ascii || bytes.is_ascii();
            let line = Line { number, start, end: start + bytes.len() as u32, is_ascii };
            (sheet.len, sheet.lines) = (next, sheet.lines + 1);
            let mut rest = line;
            rest.take(text, total);
            if !is_ascii && simdutf8::basic::from_utf8(bytes).is_err() {
                sheet.broken.push((line, not_utf8()));
            } else if rest.take(text, usize::MAX).trimmed().len > 0 {
                let error = Error::new(format!("the line is longer than {total} characters"));
                let advice = "check the `widths`; if it is a title, set `skip`";
                sheet.broken.push((line, error.with_code("layout").help(advice)));
            } else if bytes.len() >= total || !bytes.trim_ascii().is_empty() {
                sheet.rows.push(line);
            }
        }
        sheet
    }

    /// Gives `each` the position and the cells of every column in turn.
    pub fn columns(&self, widths: &[usize], mut each: impl FnMut(usize, &[Text<'a>])) {
        let (mut rests, mut cells) = (self.rows.clone(), Vec::new());
        for (position, width) in widths.iter().enumerate() {
            cells.clear();
            cells.extend(rests.iter_mut().map(|rest| rest.take(self.text, *width)));
            each(position, &cells);
        }
    }

    /// The cells of one line. The last holds all that is left of it.
    pub fn cells(&self, mut line: Line, widths: &[usize]) -> Vec<Text<'a>> {
        let widths = widths[..widths.len() - 1].iter().chain([&usize::MAX]);
        widths.map(|width| line.take(self.text, *width)).collect()
    }
}

impl Line {
    /// Takes the first `width` characters, or all if there are fewer.
    #[inline(always)]
    fn take<'a>(&mut self, text: &'a [u8], width: usize) -> Text<'a> {
        let (rest, left) = (&text[self.start as usize..], (self.end - self.start) as usize);
        let len = if self.is_ascii || width >= left {
            width.min(left)
        } else {
            (0..left).filter(|at| rest[*at] & 0xc0 != 0x80).nth(width).unwrap_or(left)
        };
        self.start += len as u32;
        Text { rest, len }
    }
}

impl Text<'_> {
    /// Without the spaces around it.
    #[inline(always)]
    pub(super) fn trimmed(self) -> Self {
        let bytes = self.bytes();
        let end = bytes.iter().rposition(|byte| *byte != b' ').map_or(0, |last| last + 1);
        let start = bytes[..end].iter().position(|byte| *byte != b' ').unwrap_or(0);
        Self { rest: &self.rest[start..], len: end - start }
    }
}
