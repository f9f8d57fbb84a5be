//! The start of a file: its dialect, its header, and what its records look like.

use std::sync::Arc;

use encoding_rs::Encoding;

use super::chunks::Records;
use super::dialect::Dialect;
use super::layout::Lenient;
use super::lex::Lexer;
use super::report::Report;
use super::sniff::{Reading, Window};
use super::{Layout, parse, totals};
use crate::error::{Error, Result};
use crate::formats::chunks::{CTRL_Z, Chunk, Chunker, Framing};
use crate::formats::header::{Headers, LOOKAHEAD};
use crate::formats::title::most;
use crate::formats::{Sieve, Source, TextFormat, lines, units};

/// The header is looked for in fewer lines if they are longer than this together.
const WINDOW_SIZE: usize = 1 << 20;

pub(crate) type FileChunk = crate::formats::FileChunk<File>;

#[derive(Clone)]
pub(crate) struct Options {
    pub dialect: Dialect,
    /// Whether a file may show that it has a space after each delimiter.
    pub finds_spaces: bool,
    pub keeps_blank_rows: bool,
    /// The number of columns, if they go by position and nothing is found out or refused.
    pub lenient: Option<usize>,
    pub sieve: Option<Arc<Sieve>>,

    pub encoding: Option<&'static Encoding>,
}

#[derive(Clone)]
pub(crate) struct Csv {
    pub options: Options,
    pub headers: Headers,
}

/// What is known of a file once its header has been read.
pub(crate) struct File {
    pub(super) layout: Layout,
    /// Where its records have each column of the first file.
    pub(super) cells: Vec<usize>,
    /// `None` for records that are of no file.
    pub(super) report: Option<Report>,
}

impl Csv {
    /// Drops the lines before the first row. Gives the dialect, which one of them may have named;
    /// `None` if no row follows.
    fn skip(&self, chunker: &mut Chunker) -> Result<Option<Dialect>> {
        let (mut dialect, mut left) =
            (self.options.dialect.clone(), self.headers.skip.unwrap_or(0));
        let has_row = chunker.skip_lines(|line| {
            let named = named_delimiter(line).filter(|it| *it != dialect.quote);
            if let Some(named) = named.filter(|_| dialect.delimiter.is_empty()) {
                dialect.delimiter = named.into();
            }
            let is_declared = left > 0;
            left -= u64::from(is_declared);
            let is_blank = self.headers.has_header && line.trim_ascii().is_empty();
            is_declared || is_blank || named.is_some() || dialect.is_comment(line)
        })?;
        Ok(has_row.then_some(dialect))
    }

    /// Reads the first lines, and no more than settle the header, since a pipe may be slow.
    fn look(&self, chunker: &mut Chunker, dialect: &Dialect) -> Result<Reading> {
        let (file, line, mut seen) = (Arc::clone(&chunker.name), chunker.line(), 0);
        loop {
            let (all, has_ended) = chunker.peek_lines(seen)?;
            let is_last = has_ended || all.len() == seen;
            let mut ends = lines::split(all).map(|(_, next)| next).zip(1..);
            let full = ends.find(|(end, count)| *count == LOOKAHEAD || *end >= WINDOW_SIZE);
            seen = full.map_or(all.len(), |(end, _)| end);
            let mut text = all[..seen].strip_suffix(&[CTRL_Z]).unwrap_or(&all[..seen]).to_vec();
            text.extend((!matches!(text[..], [.., b'\n' | b'\r'])).then_some(b'\n'));
            let window = Window { file: &file, text, line, is_all: has_ended && seen == all.len() };
            let reading = window.read(dialect, &self.headers, self.options.finds_spaces);
            if full.is_some() || is_last || reading.as_ref().is_ok_and(|it| self.is_settled(it)) {
                return reading;
            }
        }
    }

    fn start_leniently(
        &self,
        chunker: &mut Chunker,
        width: usize,
    ) -> Result<Option<(File, Chunk)>> {
        let Options { dialect, keeps_blank_rows, .. } = self.options.clone();
        let (mut skipped, has_header) =
            (0..self.headers.skip.unwrap_or(0), self.headers.has_header);
        let is_dropped =
            |line: &[u8]| line.is_empty() && !keeps_blank_rows || skipped.next().is_some();
        if !chunker.skip_lines(is_dropped)? {
            return Ok(None);
        }
        // A header with fewer names than there are columns does not go on in the next line.
        let header = Dialect { open_cells: 0, ..dialect.clone() };
        let Some(mut chunk) = chunker.next(Records::new(&dialect))? else { return Ok(None) };
        if has_header {
            let mut lexer = Lexer::new(&header);
            while lexer.next(chunk.text(), true).is_some_and(|cell| !cell.ends_record) {}
            chunk.skip(lexer.at, lines::count(&chunk.text()[..lexer.at]));
        }
        let lenient = Some(Lenient::new(&chunker.name));
        let layout = Layout { dialect, width, widest: width, keeps_blank_rows, lenient };
        Ok(Some((File { layout, cells: (0..width).collect(), report: None }, chunk)))
    }

    /// Whether all its columns are known, and one row has shown how they are written.
    fn is_settled(&self, reading: &Reading) -> bool {
        let (known, mut rows) = (self.headers.known(), reading.table());
        let is_known = !self.headers.has_header
            || rows.next().is_some_and(|(it, _)| it.extent() == known.len() && it.has(known));
        let is_plain = rows.next().is_some_and(|(row, record)| {
            let is_open = self.headers.has_header && self.headers.has_units.is_none();
            record.flaw.is_none() && !(is_open && units::may_be_units(row) && rows.next().is_none())
        });
        !known.is_empty() && is_known && is_plain
    }
}

impl TextFormat for Csv {
    type File = File;

    fn encoding(&self) -> Option<&'static Encoding> {
        self.options.encoding
    }

    fn sieve(&self) -> Option<Arc<Sieve>> {
        self.options.sieve.clone()
    }

    fn start(&mut self, chunker: &mut Chunker) -> Result<Option<(File, Chunk)>> {
        if let Some(width) = self.options.lenient {
            return self.start_leniently(chunker, width);
        }
        let Some(dialect) = self.skip(chunker)? else { return Ok(None) };
        let (name, has_header) = (Arc::clone(&chunker.name), self.headers.has_header);
        if has_header && lines::split(chunker.peek_lines(0)?.0).take(1).any(|it| it.0.contains(&0))
        {
            let error = chunker.failure("the header holds zero bytes, so it is not UTF-8 text");
            return Err(error.help("if the file is UTF-16, set `encoding` to utf-16le or utf-16be"));
        }
        let reading = self.look(chunker, &dialect)?;
        let Some(first) = reading.first.clone()? else {
            return match chunker.skip_lines(|line| reading.dialect.is_blank(line))? {
                false => Ok(None),
                true => Err(Error::new(format!("the first lines of {name} are all blank"))
                    .help("set `skip` to the number of lines above the header")),
            };
        };
        let (row, record) = (&reading.rows[first], &reading.records[first]);
        if has_header {
            chunker.skip(record.bytes.start, row.line - chunker.line());
        }
        let Some(mut chunk) = chunker.next(Records::new(&reading.dialect))? else {
            return Ok(None);
        };
        if let Some(flaw) = record.flaw.filter(|_| has_header) {
            return Err(parse::explain(flaw, 0, 0).at(row.location(&name)));
        }
        let Some(header) = self.headers.read(&name, &reading.rows)? else { return Ok(None) };
        if has_header {
            let last = reading.records.get(first + usize::from(header.has_units));
            let len = last.map(|last| last.bytes.end - record.bytes.start);
            // No row can follow units that have no line end, which the window gives its last line.
            let has_rows = |len: &usize| !header.has_units || *len <= chunk.text().len();
            let Some(len) = len.filter(has_rows) else { return Ok(None) };
            let len = len.min(chunk.text().len());
            // A last line that ends with `\r` has been given a `\n`.
            let len = len + usize::from(chunk.text()[len.saturating_sub(1)..].starts_with(b"\r\n"));
            chunk.skip(len, lines::count(&chunk.text()[..len]));
        }

        // Delimiters after the last column are in order if the header or most rows have them.
        let (width, rows) = (header.width, || reading.table().skip(header.rows.min(1)));
        let mut lens = Vec::from_iter(rows().map(|(row, _)| row.cells.len()));
        lens.sort_unstable();
        let usual = lens.get(lens.len() / 2).copied().filter(|len| {
            most(rows().map(|(row, _)| row.cells.len() == *len && row.extent() <= width))
        });
        let widest = row.cells.len().max(usual.unwrap_or(0));
        let keeps_blank_rows = self.options.keeps_blank_rows;
        let layout =
            Layout { dialect: reading.dialect, width, widest, keeps_blank_rows, lenient: None };
        let report = Some(Report::new(name, self.headers.keeps_totals));
        Ok(Some((File { layout, cells: header.cells, report }, chunk)))
    }

    fn framing(file: &File) -> impl Framing {
        Records::new(&file.layout.dialect)
    }

    fn cut_footer(&self, chunk: &mut FileChunk, source: &Source) -> Result<bool> {
        let keeps_all = self.headers.keeps_totals || self.options.lenient.is_some();
        Ok(!keeps_all && totals::cut(self, chunk, source)?)
    }
}

/// Excel's way of naming the delimiter: `sep=;`, which it may have quoted or padded.
fn named_delimiter(line: &[u8]) -> Option<&str> {
    let line = line.trim_ascii_start();
    let (key, rest) = line.strip_prefix(b"\"").unwrap_or(line).split_at_checked(4)?;
    let rest = str::from_utf8(rest).ok().filter(|_| key.eq_ignore_ascii_case(b"sep="))?;
    let (named, padding) = rest.split_at(rest.chars().next()?.len_utf8());
    padding.chars().all(|it| named.contains(it) || "\", ".contains(it)).then_some(named)
}
