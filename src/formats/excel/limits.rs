//! Refuses a workbook that would fill the memory, before calamine starts to load it.

use std::io::{BufRead, BufReader, Read, Seek};

use bytesize::ByteSize;
use quick_xml::events::{BytesStart, Event};
use zip::ZipArchive;

use super::area::{MOST_COLUMNS, MOST_ROWS};
use crate::error::{Error, Result};

/// The most that is held of one thing: the shared strings, an xls file, or the cells of an xls or
/// ods file.
pub(super) const MOST_HELD: u64 = 512 << 20;
/// What calamine takes for a cell of an xls or ods file, and its formula.
pub(super) const CELL_SIZE: u64 = 56;
/// Styles take many times more room in memory than as text.
const MOST_STYLES: u64 = 32 << 20;
/// A sheet is streamed, but one cell could be all of it. Real sheets deflate about ten times.
const MOST_INFLATION: u64 = 100;

pub(super) fn too_large(what: &str, most: u64) -> Error {
    Error::new(format!("{what} would take more than {} of memory", ByteSize(most)))
        .with_code("limit")
        .help("split the workbook, or save the sheet as CSV")
}

pub(super) fn too_many_cells() -> Error {
    too_large("its cells, with the empty ones between them,", MOST_HELD).help("save it as xlsx")
}

/// Goes by the sizes that the archive declares, past which the zip crate does not inflate.
pub(super) fn check_parts(zip: &ZipArchive<impl Read + Seek>) -> Result<()> {
    for index in 0..zip.len() {
        let part = zip.by_index_data(index).map_err(Error::caused_by)?;
        let name = String::from_utf8_lossy(part.name_raw());
        let is = |stem| name.to_lowercase().contains(stem);
        let most = if is("styles.") { MOST_STYLES } else { MOST_HELD };
        let is_held = is("styles.") || is("sharedstrings.");
        if part.size() > most && (is_held || part.size() / MOST_INFLATION > part.compressed_size())
        {
            return Err(too_large(&format!("its part `{name}`"), most));
        }
    }
    Ok(())
}

/// An ods file can say in a few bytes that a cell repeats a billion times, and calamine lays each
/// sheet out in full.
pub(super) fn check_ods(zip: &mut ZipArchive<impl Read + Seek>) -> Result<()> {
    let content = zip.by_name("content.xml").map_err(Error::caused_by)?;
    let mut extent = Extent::default();
    // Text that is not XML is left for calamine, which knows when the cause is a password.
    _ = extent.measure(BufReader::new(content));
    if extent.size() > MOST_HELD {
        return Err(too_many_cells());
    }
    if extent.rows > MOST_ROWS.into() || extent.columns > MOST_COLUMNS.into() {
        let message = format!("a sheet has over {MOST_ROWS} rows or {MOST_COLUMNS} columns");
        return Err(Error::new(message).with_code("limit").help("save the sheet as CSV"));
    }
    Ok(())
}

/// How far the filled cells of an ods file reach.
#[derive(Default)]
struct Extent {
    /// The bytes of all texts, and of the cells of earlier sheets.
    bytes: u64,
    rows: u64,
    columns: u64,
}

impl Extent {
    fn size(&self) -> u64 {
        self.rows.saturating_mul(self.columns).saturating_mul(CELL_SIZE).saturating_add(self.bytes)
    }

    /// Stops as soon as a limit is passed.
    fn measure(&mut self, content: impl BufRead) -> quick_xml::Result<()> {
        let (mut xml, mut buffer) = (quick_xml::Reader::from_reader(content), Vec::new());
        xml.config_mut().check_end_names = false;
        // Where the current row and cell end, how often each repeats, and the copies of a text.
        let (mut row, mut column, mut rows, mut copies) = (0, 0, 0, 0);
        while self.size() <= MOST_HELD
            && self.rows <= MOST_ROWS.into()
            && self.columns <= MOST_COLUMNS.into()
        {
            buffer.clear();
            let len = match xml.read_event_into(&mut buffer)? {
                Event::Start(tag) | Event::Empty(tag) => match tag.name().as_ref() {
                    "table:table" => {
                        (*self, row) = (Self { bytes: self.size(), ..Self::default() }, 0);
                        0
                    }
                    "table:table-row" => {
                        rows = count(&tag, "table:number-rows-repeated");
                        (row, column, copies) = (row + rows, 0, 0);
                        0
                    }
                    "table:table-cell" | "table:covered-table-cell" => {
                        let columns = count(&tag, "table:number-columns-repeated");
                        (column, copies) = (column + columns, 0);
                        if tag.contains("value") || tag.contains("table:formula") {
                            (self.rows, self.columns) = (row, self.columns.max(column));
                            copies = rows * columns;
                        }
                        let has_text = tag.contains("-value") || tag.contains("table:formula");
                        if has_text { tag.len() as u64 } else { 0 }
                    }
                    "text:s" => count(&tag, "text:c"),
                    _ => 1,
                },
                Event::End(_) => 0,
                Event::Eof => break,
                text => text.len() as u64,
            };
            self.bytes = self.bytes.saturating_add(len.saturating_mul(copies));
        }
        Ok(())
    }
}

/// A count that does not parse is taken to be huge.
fn count(tag: &BytesStart, attribute: &str) -> u64 {
    let count = tag.try_get_attribute(attribute).ok().flatten();
    count.map_or(1, |it| it.value.parse().unwrap_or(u32::MAX).max(1).into())
}
