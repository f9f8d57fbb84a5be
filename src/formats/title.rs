//! Tells a table's header from the title and notes above it.
//!
//! The first row that is not blank is the header, unless a later row of names is wider than all
//! above it, and the rows below that one are as wide.

use std::sync::Arc;

use super::header::TextRow;
use crate::error::{Error, Result};

/// What counts of a row that is not blank.
struct Shape<'a> {
    row: &'a TextRow,
    /// Its position among all rows.
    at: usize,
    /// How many of its cells are not blank.
    filled: usize,
    extent: usize,
    is_names: bool,
    starts_with_value: bool,
    /// Whether its delimiters may be punctuation, since each has a space after it.
    is_prose: bool,
}

enum Verdict {
    Header,
    Data,
    Either,
}

/// Which of the rows is the header; `None` if all are blank. It is `known` to have some names.
pub(super) fn header_below(
    file: &Arc<str>,
    rows: &[TextRow],
    known: &[String],
) -> Result<Option<usize>> {
    let shapes = Vec::from_iter(rows.iter().enumerate().filter_map(Shape::new));
    let Some(first) = shapes.first() else { return Ok(None) };
    let has_known = |shape: &Shape| !known.is_empty() && shape.row.has(known);
    if first.filled == known.len() && has_known(first) {
        return Ok(Some(first.at));
    }
    let mut found: Result<&Shape, (&Shape, &Shape)> = Ok(first);
    for (index, shape) in shapes.iter().enumerate().skip(1) {
        let above = &shapes[..index];
        match verdict(above, shape, &shapes[index + 1..]) {
            Verdict::Header => found = Ok(shape),
            Verdict::Either => found = Err((found.unwrap_or_else(|(one, _)| one), shape)),
            Verdict::Data => {}
        }
    }
    let may_be_title =
        first.filled == 1 && shapes.len() > 1 && most(shapes[1..].iter().map(|it| it.filled > 2));
    let is_widest = |shape: &Shape| {
        shapes.iter().take_while(|it| it.at < shape.at).all(|it| it.filled < shape.filled)
    };
    let is_named = |it: &&Shape| (it.filled == known.len() || is_widest(it)) && has_known(it);
    let (one, other) = match found {
        Ok(header) if has_known(header) => return Ok(Some(header.at)),
        _ if let Some(header) = shapes.iter().find(is_named) => return Ok(Some(header.at)),
        Ok(header) if header.at == first.at && may_be_title => (first, &shapes[1]),
        Ok(header) => return Ok(Some(header.at)),
        Err(both) => both,
    };
    let (one, other) = (one.row, other.row);
    let error = Error::new(format!(
        "{} may be a title or the header, and line {} the header or a row",
        one.excerpt(),
        other.line
    ));
    Err(error.at(one.location(file)).help(format!(
        "set `skip: {}` if it is a title, or `skip: {}` if it is the header",
        other.line - 1,
        one.line - 1
    )))
}

/// Whether `row` is a header, with only a title and notes above it.
fn verdict(above: &[Shape], row: &Shape, below: &[Shape]) -> Verdict {
    let is_set_apart = above.last().is_some_and(|last| last.at + 1 < row.at);
    let is_sentence = |it: &Shape| it.is_prose && !row.is_prose;
    let is_note = |it: &Shape| {
        let is_other_width = it.filled < row.filled || is_set_apart && it.extent > row.len();
        is_sentence(it) || is_other_width && (it.filled == 1 || !it.starts_with_value)
    };
    if !row.is_names || !above.iter().all(is_note) {
        return Verdict::Data;
    }
    // A table with row labels leaves only its first column unnamed.
    let has_labels = |it: &Shape| it.extent == row.extent && it.row.filled().eq(1..row.extent);
    if above.last().is_some_and(has_labels) && !is_set_apart
        || !most(below.iter().map(|it| it.len() >= row.extent && it.extent <= row.len()))
    {
        return Verdict::Data;
    }
    let is_over_values = row.row.filled().any(|column| {
        let cells = below.iter().filter_map(|it| it.row.cells.get(column));
        let mut cells = cells.filter(|cell| !cell.trim().is_empty()).peekable();
        cells.peek().is_some() && most(cells.map(|cell| is_value(cell)))
    });
    let is_padded = |it: &Shape| it.len() >= row.extent;
    let is_rival = |it: &&Shape| {
        it.is_names && it.filled * 2 > row.filled || it.is_prose && it.extent == row.extent
    };
    let has_words = |it: &Shape| it.row.cells.iter().any(|it| it.split_whitespace().count() > 2);
    match above.iter().rfind(is_rival) {
        // That could be a header too, which leaves a few columns unnamed.
        Some(_) if !is_over_values => Verdict::Data,
        Some(rival) if is_padded(rival) && !is_set_apart && !is_sentence(rival) => Verdict::Either,
        Some(_) => Verdict::Header,
        None if is_over_values => Verdict::Header,
        // A lone column, whose last few values happen to hold a delimiter.
        None if above.len() > below.len() + 1 && !above.iter().all(is_padded) => Verdict::Data,
        None if is_set_apart => Verdict::Header,
        None if above.iter().any(|it| it.filled > 1) => Verdict::Either,
        None if row.filled < 3 && !above.iter().any(has_words) => Verdict::Either,
        None if below.is_empty() && !above.iter().all(is_padded) => Verdict::Either,
        None => Verdict::Header,
    }
}

impl<'a> Shape<'a> {
    fn new((at, row): (usize, &'a TextRow)) -> Option<Self> {
        let cells = || row.filled().map(|cell| row.cells[cell].trim());
        let starts_with_value = is_value(cells().next()?);
        let years = || cells().filter(|it| is_value(it)).map(|it| it.parse::<u16>().ok());
        // Years in a run name columns.
        let is_run = years().zip(years().skip(1)).all(|pair| match pair {
            (Some(year @ 1900..2200), Some(next)) => year.abs_diff(next) == 1,
            _ => false,
        });
        let is_names = !starts_with_value && years().count() != 1 && is_run;
        let (filled, extent) = (cells().count(), row.extent());
        let is_prose = extent > 1 && row.cells[1..extent].iter().all(|it| it.starts_with(' '));
        Some(Self { row, at, filled, extent, is_names, starts_with_value, is_prose })
    }

    fn len(&self) -> usize {
        self.row.cells.len()
    }
}

/// Whether a text looks like a number, a date or a boolean, in any spelling.
pub(super) fn is_value(text: &str) -> bool {
    let text = text.trim();
    let is_numeric = |it: char| it.is_ascii_digit() || "+-.,:/'% \u{a0}$€£".contains(it);
    let digits = text.trim_end_matches('Z');
    let is_stamp = digits.split_once('T').is_some_and(|(day, time)| {
        day.len() >= 8 && day.chars().chain(time.chars()).all(is_numeric)
    });
    text.contains(|it: char| it.is_ascii_digit()) && (is_stamp || text.chars().all(is_numeric))
        || ["true", "false"].iter().any(|it| text.eq_ignore_ascii_case(it))
}

/// Whether more than half are true, or there are none.
pub(super) fn most(all: impl Iterator<Item = bool>) -> bool {
    let (count, hits) = all.fold((0, 0), |(count, hits), it| (count + 1, hits + usize::from(it)));
    count == 0 || hits * 2 > count
}
