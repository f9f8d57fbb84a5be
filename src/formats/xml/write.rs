//! Batches as elements, one row on each line.

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;

use crate::error::{Error, Result, every};
use crate::formats::encoder::columns_of;
use crate::formats::{Encoder, Written};
use crate::row::format::{self, Cells, Column};
use crate::text::xml::escape;

pub(crate) struct Writer {
    root: String,
    /// What starts a row, without its `>`, and what ends it.
    row: [String; 2],
    attributes: Vec<Field>,
    elements: Vec<Field>,
}

struct Field {
    position: usize,
    before: String,
    after: String,
}

impl Writer {
    /// `attributes` are positions in the schema.
    pub fn new(schema: &Schema, root: &str, row: &str, attributes: &[usize]) -> Result<Self> {
        let names = || schema.fields().iter().map(|field| field.name().as_str()).enumerate();
        every([root, row].into_iter().chain(names().map(|(_, name)| name)).map(|name| {
            // A prefix would need a namespace, and `xmlns` would declare one.
            let error = || Error::invalid(format!("`{name}` cannot be a name in XML")).about(name);
            let advice = "rename it with `select`: use letters, digits, `_`, `-` and `.`, and start with a letter";
            (is_name(name) && name != "xmlns").then_some(()).ok_or_else(|| error().help(advice))
        }))?;
        let (attributes, elements): (Vec<_>, Vec<_>) =
            names().partition(|(it, _)| attributes.contains(it));
        let attribute = |(position, name)| Field {
            position,
            before: format!(" {name}=\""),
            after: "\"".into(),
        };
        let element = |(position, name)| Field {
            position,
            before: format!("<{name}>"),
            after: format!("</{name}>"),
        };
        Ok(Self {
            root: root.to_owned(),
            row: [format!("  <{row}"), format!("</{row}>\n")],
            attributes: attributes.into_iter().map(attribute).collect(),
            elements: elements.into_iter().map(element).collect(),
        })
    }

    pub fn header(&self) -> Vec<u8> {
        format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<{}>\n", self.root).into()
    }

    fn rows(&self, batch: &RecordBatch, to: &mut Vec<u8>) -> Result<()> {
        let (fields, columns) = (batch.schema_ref().fields(), columns_of(batch)?);
        let write = |written: &[Field], row, is_attribute, to: &mut Vec<u8>| -> Result<()> {
            for Field { position, before, after } in written {
                if !columns[*position].is_null(row) {
                    to.extend_from_slice(before.as_bytes());
                    value(&columns[*position], row, is_attribute, to)
                        .map_err(|error| error.in_field(fields[*position].name()))?;
                    to.extend_from_slice(after.as_bytes());
                }
            }
            Ok(())
        };
        for row in 0..batch.num_rows() {
            to.extend_from_slice(self.row[0].as_bytes());
            write(&self.attributes, row, true, to)?;
            to.push(b'>');
            write(&self.elements, row, false, to)?;
            to.extend_from_slice(self.row[1].as_bytes());
        }
        Ok(())
    }
}

impl Encoder for Writer {
    fn encode(&self, rows: &[RecordBatch], to: &mut Vec<u8>) -> Result<Vec<u8>> {
        rows.iter().try_for_each(|rows| self.rows(rows, to)).map(|()| Vec::new())
    }

    fn trailer(&self, _: &Written) -> Result<Vec<u8>> {
        Ok(format!("</{}>\n", self.root).into())
    }
}

#[inline(always)]
fn value(column: &Column, row: usize, is_attribute: bool, to: &mut Vec<u8>) -> Result<()> {
    let start = to.len();
    match column.cells {
        Cells::Timestamp(values) if !column.is_masked() => format::timestamp(values[row], b'T', to),
        _ => column.write(row, to),
    }
    // With no branch in it, the compiler checks many bytes at once. U+FFFE and U+FFFF start with 0xef.
    let is_special =
        |byte: u8| (byte < 0x20) | matches!(byte, b'<' | b'>' | b'&' | b'"') | (byte == 0xef);
    if to[start..].iter().fold(false, |found, byte| found | is_special(*byte)) {
        let text = to.split_off(start);
        let mut escaped = String::new();
        escape(&String::from_utf8_lossy(&text), is_attribute, char::MAX, &mut escaped)?;
        to.extend_from_slice(escaped.as_bytes());
    }
    Ok(())
}

/// Whether it is a name of XML 1.0 that has no colon.
pub(super) fn is_name(text: &str) -> bool {
    text.starts_with(is_name_start) && text.chars().all(is_name_char)
}

fn is_name_start(character: char) -> bool {
    matches!(character,
        'A'..='Z' | '_' | 'a'..='z' | '\u{c0}'..='\u{d6}' | '\u{d8}'..='\u{f6}' | '\u{f8}'..='\u{2ff}'
        | '\u{370}'..='\u{37d}' | '\u{37f}'..='\u{1fff}' | '\u{200c}'..='\u{200d}'
        | '\u{2070}'..='\u{218f}' | '\u{2c00}'..='\u{2fef}' | '\u{3001}'..='\u{d7ff}'
        | '\u{f900}'..='\u{fdcf}' | '\u{fdf0}'..='\u{fffd}' | '\u{10000}'..='\u{effff}')
}

pub(super) fn is_name_char(character: char) -> bool {
    is_name_start(character)
        || matches!(character,
            '-' | '.' | '0'..='9' | '\u{b7}' | '\u{300}'..='\u{36f}' | '\u{203f}'..='\u{2040}')
}
