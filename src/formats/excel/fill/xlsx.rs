//! Merges cells into the XML of one sheet, and leaves the rest of its workbook as it is.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{BufWriter, Read, Seek, Write};

use super::package::{Package, deselect, relations_of};
use super::parts::{Element, elements, first, only, with_values};
use super::styles::Styles;
use super::{Content, Filling, Look, Sheet};
use crate::error::{Error, Result};
use crate::formats::excel::area::{Address, MOST_ROWS};

const STYLES: &str = "xl/styles.xml";
const BLANK: &str = concat!(
    r#"<?xml version="1.0" encoding="UTF-8" standalone="yes"?>"#,
    r#"<worksheet xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main">"#,
    r#"<dimension ref="A1"/><sheetData/></worksheet>"#,
);

pub(super) struct Edited {
    package: Package,
    part: String,
    styles: Styles,
    keeps_styles: bool,
    /// The style of each cell that a [`Look`] names.
    models: HashMap<String, u32>,
    /// The sheet as it was.
    xml: String,
    height: Option<u32>,
    /// Its rows that have not been written again.
    old: BTreeMap<u32, Element>,
    /// The row that is being written, and those of its old cells that are yet to come.
    row: Option<u32>,
    cells: BTreeMap<u32, Element>,
    /// The last row and the last column that have a cell.
    corner: Address,
    rows: BufWriter<File>,
}

impl Edited {
    pub fn open(base: Option<Vec<u8>>, filling: &Filling, replaces: bool) -> Result<Self> {
        let is_blank = base.is_none();
        let mut package = Package::open(base.map_or_else(|| blank(&filling.sheet), Ok)?)?;
        let found = package.sheet(&filling.sheet)?;
        let is_kept = found.is_some() && !replaces && !is_blank;
        let (position, part) = found.map_or_else(|| package.add_sheet(&filling.sheet), Ok)?;
        let xml = match &filling.template_sheet {
            _ if is_kept => package.get(&part)?,
            Some(name) => copy(&mut package, name, &part, filling.hide_template_sheet)?,
            None => {
                package.set(&relations_of(&part), None);
                BLANK.to_owned()
            }
        };
        if filling.activate || filling.hide_template_sheet {
            package.activate(position)?;
        }
        let mut models = HashMap::new();
        let looks = filling.columns.iter().flat_map(|it| [&it.look, &it.title_look]);
        for model in looks.filter_map(|look| look.like.as_ref()) {
            let style = match model.rsplit_once('!') {
                Some((sheet, cell)) => {
                    let (_, other) = package.named_sheet(sheet.trim_matches('\''))?;
                    let other = if other == part { xml.clone() } else { package.get(&other)? };
                    style_at(&other, cell.parse()?)?
                }
                None => style_at(&xml, model.parse()?)?,
            };
            models.extend(style.map(|style| (model.clone(), style)));
        }
        let old = rows(&xml)?;
        Ok(Self {
            styles: Styles::new(package.get(STYLES)?),
            keeps_styles: filling.keep_styles,
            height: is_kept.then(|| old.last_key_value().map_or(0, |(row, _)| row + 1)),
            row: None,
            cells: BTreeMap::new(),
            corner: Address { row: 0, column: 0 },
            rows: BufWriter::new(crate::formats::staged::scratch_file()?),
            package,
            part,
            models,
            xml,
            old,
        })
    }

    /// Ends the current row, writes the old ones above `row`, and starts that.
    fn go_to(&mut self, row: Option<u32>) -> Result<()> {
        loop {
            if self.row.take().is_some() {
                self.copy_cells(u32::MAX)?;
                self.rows.write_all(b"</row>")?;
            }
            let old = self.old.first_entry().filter(|it| row.is_none_or(|row| *it.key() <= row));
            let (next, tag) = match (old.map(|it| it.remove_entry()), row) {
                (Some((next, old)), _) => {
                    self.cells = cells(&self.xml, &old)?;
                    (next, with_values(old.tag(&self.xml), &[("r", ""), ("spans", "")]))
                }
                (None, Some(row)) => (row, "row".into()),
                (None, None) => return Ok(()),
            };
            write!(self.rows, r#"<{tag} r="{}">"#, next + 1)?;
            (self.row, self.corner.row) = (Some(next), next);
            if self.row == row {
                return Ok(());
            }
        }
    }

    /// Writes the row's old cells on the left of `column`.
    fn copy_cells(&mut self, column: u32) -> Result<()> {
        while let Some(cell) = self.cells.first_entry().filter(|it| *it.key() < column) {
            let (column, cell) = cell.remove_entry();
            self.corner.column = self.corner.column.max(column);
            // It may have had its place only by its order.
            let place = Address { row: self.corner.row, column }.to_string();
            self.rows.write_all(cell.changed(&self.xml, &[("r", &place)], "").as_bytes())?;
        }
        Ok(())
    }
}

impl Sheet for Edited {
    fn height(&self) -> Option<u32> {
        self.height
    }

    fn room(&self) -> u32 {
        MOST_ROWS
    }

    fn put(&mut self, place: Address, content: Content, look: &Look) -> Result<()> {
        if self.row != Some(place.row) {
            self.go_to(Some(place.row))?;
        }
        self.copy_cells(place.column)?;
        if matches!(content, Content::Blank) && self.cells.contains_key(&place.column) {
            return Ok(());
        }
        let old = self.cells.remove(&place.column).map(|it| it.number(&self.xml, "s").unwrap_or(0));
        let model = look.like.as_ref().and_then(|it| self.models.get(it).copied());
        let style = match (old, model.or(old).unwrap_or(0), &look.format) {
            (Some(old), ..) if self.keeps_styles => old,
            (_, base, Some(format)) => self.styles.with_format(base, format)?,
            (_, base, None) => base,
        };
        self.corner.column = self.corner.column.max(place.column);
        let to = &mut self.rows;
        write!(to, r#"<c r="{place}" s="{style}""#)?;
        match content {
            Content::Blank => write!(to, "/>"),
            Content::Number(number) => write!(to, "><v>{number:?}</v></c>"),
            Content::Boolean(it) => write!(to, r#" t="b"><v>{}</v></c>"#, u8::from(it)),
            Content::Formula(formula) => write!(to, "><f>{}</f></c>", Escaped(formula)),
            Content::Text(text) => {
                write!(
                    to,
                    r#" t="inlineStr"><is><t xml:space="preserve">{}</t></is></c>"#,
                    Escaped(text)
                )
            }
        }?;
        Ok(())
    }

    fn save(mut self: Box<Self>, widths: &[(u32, usize)], to: &mut File) -> Result<()> {
        self.go_to(None)?;
        let Self { mut package, part, styles, mut xml, corner, rows, .. } = *self;
        if let Some(dimension) = first(&xml, "dimension")? {
            dimension.change(&mut xml, &[("ref", &format!("A1:{corner}"))], "");
        }
        let data = only(&xml, "sheetData")?.whole;
        let mut head = xml[..data.start].to_owned();
        if !widths.is_empty() && first(&xml, "cols")?.is_none() {
            let columns = widths.iter().map(|(column, width)| {
                format!(r#"<col min="{0}" max="{0}" width="{width}" customWidth="1"/>"#, column + 1)
            });
            head += &format!("<cols>{}</cols>", String::from_iter(columns));
        }
        let (head, tail) = (head + "<sheetData>", format!("</sheetData>{}", &xml[data.end..]));
        let mut rows = rows.into_inner().map_err(|it| it.into_error())?;
        let len = rows.stream_position()?;
        rows.rewind()?;
        package.set(STYLES, Some(styles.xml));
        package.save(&part, head.as_bytes().chain(rows).chain(tail.as_bytes()), len, to)
    }
}

fn blank(sheet: &str) -> Result<Vec<u8>> {
    let mut book = rust_xlsxwriter::Workbook::new();
    book.add_worksheet().set_name(sheet)?;
    Ok(book.save_to_buffer()?)
}

/// The XML for `part` as a copy of the sheet `name`.
fn copy(package: &mut Package, name: &str, part: &str, hides: bool) -> Result<String> {
    let (position, model) = package.named_sheet(name)?;
    let relations = package.find(&relations_of(&model))?;
    let has = |kind| relations.as_ref().is_some_and(|it| it.contains(kind));
    if ["/drawing\"", "/vmlDrawing\"", "/table\"", "/pivotTable\""].into_iter().any(has) {
        let what =
            format!("the sheet `{name}` has pictures, comments or tables, which cannot be copied");
        return Err(Error::new(what).help("write into that sheet itself"));
    }
    package.set(&relations_of(part), relations);
    if hides {
        package.set_in_workbook("sheet", position, ("state", "hidden"))?;
    }
    let mut xml = package.get(&model)?;
    deselect(&mut xml).map(|()| xml)
}

/// Each by its number, from 0.
fn rows(xml: &str) -> Result<BTreeMap<u32, Element>> {
    only(xml, "sheetData")?;
    let number = |row: &Element| row.number(xml, "r")?.checked_sub(1);
    Ok(numbered(elements(xml, "row")?, number))
}

fn cells(xml: &str, row: &Element) -> Result<BTreeMap<u32, Element>> {
    let moved = |it: std::ops::Range<usize>| row.inner.start + it.start..row.inner.start + it.end;
    let cells = elements(row.content(xml), "c")?.into_iter();
    let cells = cells.map(|it| Element { whole: moved(it.whole), inner: moved(it.inner) });
    Ok(numbered(cells, |cell| Some(cell.get(xml, "r")?.parse::<Address>().ok()?.column)))
}

/// One that has no number follows the one before it.
fn numbered(
    elements: impl IntoIterator<Item = Element>,
    number: impl Fn(&Element) -> Option<u32>,
) -> BTreeMap<u32, Element> {
    let numbered = elements.into_iter().scan(0, |next, element| {
        let number = number(&element).unwrap_or(*next).min(MOST_ROWS);
        *next = number + 1;
        Some((number, element))
    });
    numbered.collect()
}

fn style_at(xml: &str, place: Address) -> Result<Option<u32>> {
    let Some(row) = rows(xml)?.remove(&place.row) else { return Ok(None) };
    Ok(cells(xml, &row)?.get(&place.column).map(|cell| cell.number(xml, "s").unwrap_or(0)))
}

/// Text as a sheet has it, where `_x0001_` stands for a character that XML cannot hold.
struct Escaped<'a>(&'a str);

impl std::fmt::Display for Escaped<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut done = 0;
        for (at, character) in self.0.char_indices() {
            let looks_escaped =
                || matches!(self.0.as_bytes()[at..], [_, b'x', _, _, _, _, b'_', ..]);
            let before = &self.0[done..at];
            match character {
                '<' | '>' | '&' | '\r' => write!(f, "{before}&#{};", u32::from(character)),
                '\t' | '\n' => continue,
                '_' if looks_escaped() => write!(f, "{before}_x005F_"),
                ..' ' | '\u{fffe}' | '\u{ffff}' => {
                    write!(f, "{before}_x{:04X}_", u32::from(character))
                }
                _ => continue,
            }?;
            done = at + character.len_utf8();
        }
        f.write_str(&self.0[done..])
    }
}
