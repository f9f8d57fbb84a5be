//! The xls format of Excel 97, as far as values, number formats and widths need it.
//!
//! Its workbook is a series of records in a compound file. One that was written here can be taken
//! apart and written again; any other has records that would be lost.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{Cursor, Read, Write};

use super::styles::FIRST_FORMAT;
use super::{Content, Filling, Look, Sheet};
use crate::error::{Error, Result};
use crate::formats::excel::area::Address;
use crate::formats::excel::book::damaged;
use crate::formats::excel::records::{BEGIN, CONTINUE, END, SHEET, STRINGS, TEXT, compound_file};

pub(super) const MOST_COLUMNS: u32 = 256;
const MOST_ROWS: u32 = 1 << 16;
const LONGEST_RECORD: usize = 8224;
const STREAM: &str = "Workbook";
/// The last author, whom any other program replaces.
const AUTHOR: &[u8] = b"\x07\0\0samovar";
/// The styles that come before the plain one for cells.
const NAMED_STYLES: u16 = 15;

// More types of record.
const FONT: u16 = 0x0031;
const WINDOW: u16 = 0x003d;
const CODE_PAGE: u16 = 0x0042;
const LAST_AUTHOR: u16 = 0x005c;
const WIDTH: u16 = 0x007d;
const STYLE: u16 = 0x00e0;
const DIMENSIONS: u16 = 0x0200;
const BLANK: u16 = 0x0201;
const NUMBER: u16 = 0x0203;
const BOOLEAN: u16 = 0x0205;
const SHEET_WINDOW: u16 = 0x023e;
const STYLE_NAME: u16 = 0x0293;
const FORMAT: u16 = 0x041e;

#[derive(Default)]
pub(super) struct Book {
    /// Each has a style of its own, after the plain one.
    formats: Vec<String>,
    /// The records of the table of strings, of which the first starts with two counts.
    strings: Vec<Vec<u8>>,
    count: u32,
    /// The strings that this run has added.
    added: HashMap<String, u32>,
    sheets: Vec<Cells>,
    /// The sheet that is being written, and the one that is shown first.
    current: usize,
    active: u16,
    height: Option<u32>,
}

#[derive(Default)]
struct Cells {
    name: String,
    /// By column, in 256ths of a character.
    widths: BTreeMap<u16, u16>,
    /// By row and column: the type of record, the style, and the value.
    cells: BTreeMap<[u16; 2], (u16, u16, [u8; 8])>,
}

impl Book {
    pub fn open(base: Option<Vec<u8>>, filling: &Filling, replaces: bool) -> Result<Self> {
        let blank = || Ok(Self { strings: vec![vec![0; 8]], ..Self::default() });
        let mut book = base.map_or_else(blank, Self::read)?;
        let name = filling.sheet.to_lowercase();
        let found = book.sheets.iter().position(|it| it.name.to_lowercase() == name);
        let new = Cells { name: filling.sheet.clone(), ..Cells::default() };
        book.current = found.unwrap_or(book.sheets.len());
        match book.sheets.get_mut(book.current) {
            Some(sheet) if replaces => *sheet = new,
            Some(sheet) => book.height = Some(sheet.height()),
            None => book.sheets.push(new),
        }
        if filling.activate {
            book.active = book.current as u16;
        }
        Ok(book)
    }

    fn read(file: Vec<u8>) -> Result<Self> {
        let mut stream = Vec::new();
        let mut file = cfb::CompoundFile::open(Cursor::new(file)).map_err(damaged)?;
        file.open_stream(STREAM).and_then(|mut it| it.read_to_end(&mut stream)).map_err(damaged)?;
        Self::of_records(&stream).filter(|book| !book.strings.is_empty()).ok_or_else(|| {
            Error::new(
                "it is an xls file that another program has saved, whose formatting would be lost",
            )
            .help("save it as xlsx, and write to that")
        })
    }

    fn of_records(mut rest: &[u8]) -> Option<Self> {
        let (mut book, mut begun, mut is_ours) = (Self::default(), 0_usize, false);
        while let Some([kind @ 1..=u16::MAX, len]) = numbers(rest) {
            let data;
            (data, rest) = rest[4..].split_at_checked(len.into())?;
            let sheet = begun.checked_sub(2).and_then(|it| book.sheets.get_mut(it));
            match kind {
                BEGIN => begun += 1,
                LAST_AUTHOR => is_ours = data.starts_with(AUTHOR),
                WINDOW => [.., book.active] = numbers::<6>(data)?,
                FORMAT => book.formats.push(decoded(data.get(5..)?)),
                SHEET => {
                    book.sheets.push(Cells { name: decoded(data.get(8..)?), ..Cells::default() })
                }
                STRINGS => {
                    book.count = u32::from_le_bytes(*data.get(4..)?.first_chunk()?);
                    book.strings.push(data.to_vec());
                }
                CONTINUE if !book.strings.is_empty() => book.strings.push(data.to_vec()),
                WIDTH => sheet?.widths.extend(numbers(data).map(|[column, _, it]| (column, it))),
                TEXT | BLANK | NUMBER | BOOLEAN => {
                    let ([row, column, style], mut value) = (numbers(data)?, [0; 8]);
                    value.get_mut(..data.len() - 6)?.copy_from_slice(&data[6..]);
                    sheet?.cells.insert([row, column], (kind, style, value));
                }
                END | FONT | CODE_PAGE | STYLE | STYLE_NAME | DIMENSIONS | SHEET_WINDOW => {}
                _ => return None,
            }
        }
        is_ours.then_some(book)
    }

    /// Its position in the table of strings.
    fn string(&mut self, text: &str) -> u32 {
        if let Some(position) = self.added.get(text) {
            return *position;
        }
        let [low, high] = (text.encode_utf16().count() as u16).to_le_bytes();
        // Its length stays in one record with its first character.
        self.room_for(7, &[]).extend([low, high, 1]);
        for character in text.chars() {
            let record = self.room_for(character.len_utf16() * 2, &[1]);
            record
                .extend(character.encode_utf16(&mut [0; 2]).iter().flat_map(|it| it.to_le_bytes()));
        }
        self.added.insert(text.to_owned(), self.count);
        self.count += 1;
        self.count - 1
    }

    /// The last record of the strings; if it is too full, a new one that begins with `start`.
    fn room_for(&mut self, len: usize, start: &[u8]) -> &mut Vec<u8> {
        if self.strings.last().is_none_or(|it| it.len() + len > LONGEST_RECORD) {
            self.strings.push(start.to_vec());
        }
        let last = self.strings.len() - 1;
        &mut self.strings[last]
    }

    /// With where each sheet's offset goes.
    fn globals(&mut self) -> (Vec<u8>, Vec<usize>) {
        let mut to = Vec::new();
        record(&mut to, BEGIN, &[0x600, 5, 0x0dbb, 0x07cc, 0, 0, 6, 0], &[]);
        record(&mut to, LAST_AUTHOR, &[], &[AUTHOR, &[b' '; 112][AUTHOR.len()..]].concat());
        record(&mut to, CODE_PAGE, &[1200], &[]);
        record(&mut to, WINDOW, &[0, 0, 16_000, 9000, 0x38, self.active, 0, 1, 600], &[]);
        for _ in 0..4 {
            record(&mut to, FONT, &[200, 0, 0x7fff, 400, 0, 0, 0], b"\x05\0Arial");
        }
        let ids = || (FIRST_FORMAT as u16..).take(self.formats.len());
        for (id, format) in ids().zip(&self.formats) {
            record(&mut to, FORMAT, &[id, format.encode_utf16().count() as u16], &encoded(format));
        }
        for _ in 0..NAMED_STYLES {
            record(&mut to, STYLE, &[0, 0, 0xfff5, 0x20, 0, 0, 0, 0, 0, 0x20c0], &[]);
        }
        for id in std::iter::once(0).chain(ids()) {
            record(&mut to, STYLE, &[0, id, 1, 0x20, 0x0400, 0, 0, 0, 0, 0x20c0], &[]);
        }
        record(&mut to, STYLE_NAME, &[0x8000, 0xff00], &[]);
        let offsets = Vec::from_iter(self.sheets.iter().map(|Cells { name, .. }| {
            let offset = to.len() + 4;
            let name = [vec![name.encode_utf16().count() as u8], encoded(name)].concat();
            record(&mut to, SHEET, &[0, 0, 0], &name);
            offset
        }));
        let cells = self.sheets.iter().flat_map(|it| it.cells.values());
        let uses = cells.filter(|(kind, ..)| *kind == TEXT).count() as u32;
        self.strings[0][..8]
            .copy_from_slice([uses, self.count].map(u32::to_le_bytes).as_flattened());
        for (position, strings) in self.strings.iter().enumerate() {
            record(&mut to, if position == 0 { STRINGS } else { CONTINUE }, &[], strings);
        }
        record(&mut to, END, &[], &[]);
        (to, offsets)
    }
}

impl Cells {
    fn height(&self) -> u32 {
        self.cells.last_key_value().map_or(0, |([row, _], _)| u32::from(*row) + 1)
    }

    fn write(&self, is_active: bool, to: &mut Vec<u8>) {
        record(to, BEGIN, &[0x600, 0x10, 0x0dbb, 0x07cc, 0, 0, 6, 0], &[]);
        for (column, width) in &self.widths {
            record(to, WIDTH, &[*column, *column, *width, NAMED_STYLES, 2, 0], &[]);
        }
        let width =
            self.cells.keys().map(|[_, column]| column.saturating_add(1)).max().unwrap_or(0);
        let (low, high) = (self.height() as u16, (self.height() >> 16) as u16);
        record(to, DIMENSIONS, &[0, 0, low, high, 0, width, 0], &[]);
        for ([row, column], (kind, style, value)) in &self.cells {
            let len = match *kind {
                NUMBER => 8,
                TEXT => 4,
                BOOLEAN => 2,
                _ => 0,
            };
            record(to, *kind, &[*row, *column, *style], &value[..len]);
        }
        record(
            to,
            SHEET_WINDOW,
            &[if is_active { 0x6b6 } else { 0xb6 }, 0, 0, 64, 0, 0, 0, 0, 0],
            &[],
        );
        record(to, END, &[], &[]);
    }
}

impl Sheet for Book {
    fn height(&self) -> Option<u32> {
        self.height
    }

    fn room(&self) -> u32 {
        MOST_ROWS
    }

    fn put(&mut self, place: Address, content: Content, look: &Look) -> Result<()> {
        let style = look.format.as_ref().map_or(0, |format| {
            self.formats.iter().position(|it| it == format).map_or_else(
                || {
                    self.formats.push(format.clone());
                    self.formats.len()
                },
                |position| position + 1,
            )
        });
        let (kind, value) = match content {
            Content::Blank => (BLANK, 0),
            Content::Text(text) | Content::Formula(text) => (TEXT, self.string(text).into()),
            Content::Number(number) => (NUMBER, number.to_bits()),
            Content::Boolean(is_true) => (BOOLEAN, is_true.into()),
        };
        let cell = (kind, NAMED_STYLES + style as u16, value.to_le_bytes());
        let entry = self.sheets[self.current].cells.entry([place.row as u16, place.column as u16]);
        entry.and_modify(|old| *old = if kind == BLANK { *old } else { cell }).or_insert(cell);
        Ok(())
    }

    fn save(mut self: Box<Self>, widths: &[(u32, usize)], to: &mut File) -> Result<()> {
        for (column, width) in widths {
            let old = self.sheets[self.current].widths.entry(*column as u16).or_default();
            *old = (*old).max(*width as u16 * 256);
        }
        let (mut stream, offsets) = self.globals();
        for ((sheet, offset), position) in self.sheets.iter().zip(offsets).zip(0..) {
            let start = stream.len() as u32;
            stream[offset..][..4].copy_from_slice(&start.to_le_bytes());
            sheet.write(position == self.active, &mut stream);
        }
        // A shorter stream would be kept in a way that not all readers know.
        stream.resize(stream.len().max(4096), 0);
        Ok(to.write_all(&compound_file(&stream)?)?)
    }
}

fn record(to: &mut Vec<u8>, kind: u16, numbers: &[u16], rest: &[u8]) {
    let head = [kind, (numbers.len() * 2 + rest.len()) as u16];
    to.extend(head.iter().chain(numbers).flat_map(|it| it.to_le_bytes()));
    to.extend_from_slice(rest);
}

/// Those that `bytes` starts with.
fn numbers<const N: usize>(bytes: &[u8]) -> Option<[u16; N]> {
    Some(bytes.as_chunks().0.first_chunk()?.map(u16::from_le_bytes))
}

/// With the flag that says that it is UTF-16.
fn encoded(text: &str) -> Vec<u8> {
    std::iter::once(1).chain(text.encode_utf16().flat_map(u16::to_le_bytes)).collect()
}

fn decoded(bytes: &[u8]) -> String {
    encoding_rs::UTF_16LE.decode_without_bom_handling(bytes).0.into_owned()
}
