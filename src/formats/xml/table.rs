//! The texts of some records' fields.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

use foldhash::fast::RandomState;

use super::markup::is_blank;
use super::selection::{Field, Selection};
use super::tree::{Kind, Node, Tree};
use super::walk::Around;
use crate::error::{Error, Result};
use crate::formats::walked::{Flaw, Span};
use crate::row::format::quoted;
use crate::row::parse::Text;

/// A table takes no more elements once it has this many cells, or this much text.
const MOST_CELLS: usize = 1 << 19;
const MOST_BYTES: usize = 4 << 20;
/// One element's records can all repeat the same long value.
const MOST_REPEATED: usize = 1 << 30;

/// The children that are known not to be fields, since they have elements inside them.
pub(crate) type PassedOver = Arc<HashSet<String>>;

/// The position of each column, and whether it is wanted.
type Named = HashMap<String, (usize, bool), RandomState>;

pub(super) struct Table {
    selection: Arc<Selection>,
    names: Vec<String>,
    /// Each wanted column that has a path, with the position of that.
    paths: Vec<(usize, usize)>,
    /// The other columns.
    named: Named,
    /// Those of them that are named with a `@`, without it.
    attributes: Named,
    /// With `Some`, a record with any other attribute or child is flawed.
    passed_over: Option<PassedOver>,
    text: Vec<u8>,
    /// The length of all cells together.
    size: usize,
    cells: Vec<Cell>,
    pub rows: Vec<Row>,
}

pub(super) struct Row {
    pub span: Range<usize>,
    /// The start of the element that was held for it.
    base: usize,
    pub flaws: Vec<Flaw>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Cell {
    /// Its start and length in the table's text; `None` for null.
    text: Option<(usize, usize)>,
    is_found: bool,
    /// In the document.
    pub offset: usize,
}

impl Table {
    /// Each column comes with whether its values are wanted.
    pub fn new<'a>(
        selection: &Arc<Selection>,
        columns: impl Iterator<Item = (&'a str, bool)>,
        passed_over: Option<PassedOver>,
    ) -> Self {
        let (mut names, mut paths, mut named) = (Vec::new(), Vec::new(), Named::default());
        for (column, (name, is_wanted)) in columns.enumerate() {
            names.push(name.to_owned());
            match selection.fields.get_index_of(name) {
                Some(path) => paths.extend(is_wanted.then_some((column, path))),
                None => _ = named.insert(name.to_owned(), (column, is_wanted)),
            }
        }
        let attributes =
            named.iter().filter_map(|(name, it)| Some((name.strip_prefix('@')?.into(), *it)));
        let attributes = attributes.collect();
        let (selection, (text, size, cells, rows)) = (Arc::clone(selection), Default::default());
        Self { selection, names, paths, named, attributes, passed_over, text, size, cells, rows }
    }

    #[inline(always)]
    pub fn cell(&self, row: usize, column: usize) -> Cell {
        self.cells[row * self.names.len() + column]
    }

    #[inline(always)]
    pub fn text(&self, row: usize, column: usize) -> Option<Text<'_>> {
        self.cell(row, column).text.map(|(start, len)| Text { rest: &self.text[start..], len })
    }

    /// Replaces the rows with those of the first elements, and says how many it took.
    pub fn fill(&mut self, text: &[u8], elements: &[Span<Around>]) -> Result<usize> {
        self.text.clear();
        self.cells.clear();
        self.rows.clear();
        self.size = 0;
        let (selection, mut tree) = (Arc::clone(&self.selection), Tree::default());
        let (mut records, mut found, mut sources) = (Vec::new(), Vec::new(), Vec::new());
        for (taken, (element, around)) in elements.iter().enumerate() {
            if self.cells.len() >= MOST_CELLS || self.size >= MOST_BYTES {
                return Ok(taken);
            }
            if let Err(Flaw(offset, error)) = tree.read(&text[element.clone()]) {
                self.add_row(element.start, 0..element.len());
                self.flaw(offset, error);
                continue;
            }
            tree.select(&selection.records.held, 0, &mut records);
            sources.clear();
            sources.resize(self.paths.len(), None);
            for record in &records {
                self.add_row(element.start, tree.nodes[*record].span.clone());
                for (position, source) in sources.iter_mut().enumerate() {
                    let (column, path) = self.paths[position];
                    let field = &selection.fields[path];
                    self.follow(&tree, *record, around, (column, field), source, &mut found);
                }
                if !self.named.is_empty() {
                    members(&tree, *record).for_each(|member| self.take(&tree, *record, member));
                }
                if self.size > MOST_REPEATED {
                    return Err(Error::new(
                        "the records of one element have more than 1 GiB of text",
                    )
                    .help("read the text that they share with a step of its own"));
                }
            }
        }
        Ok(elements.len())
    }

    /// Sets a cell of the last row by its path. `source` is the node that the row before took the
    /// same cell from: many records may share one, and to search it for each would take too long.
    fn follow(
        &mut self,
        tree: &Tree,
        record: usize,
        around: &Around,
        (column, field): (usize, &Field),
        source: &mut Option<usize>,
        found: &mut Vec<usize>,
    ) {
        let mut offset = tree.nodes[record].span.start;
        let value = match field {
            Field::Outer(path) => around.get(*path).map(|value| value.map(Cow::Borrowed)),
            Field::Inner { levels, steps, reading } => {
                let from = (0..*levels).fold(record, |node, _| tree.nodes[node].parent);
                if source.replace(from) == Some(from) {
                    let (cell, last) = (self.cell(self.rows.len() - 2, column), self.last(column));
                    self.size += cell.text.map_or(0, |(_, len)| len);
                    self.cells[last] = cell;
                    return;
                }
                tree.select(steps, from, found);
                offset = found.first().map_or(offset, |node| tree.nodes[*node].span.start);
                tree.reading(*reading, found)
            }
        };
        match value {
            Ok(value) => self.set(column, value.as_deref(), offset),
            Err(error) => {
                *source = None;
                self.flaw(offset, error.in_field(&self.names[column]));
            }
        }
    }

    /// Sets the cell of the last row that is named like one of the record's [`members`].
    fn take(&mut self, tree: &Tree, record: usize, member: usize) {
        let node = &tree.nodes[member];
        let exact = match node.kind {
            Kind::Attribute => self.attributes.get(node.name),
            _ => self.named.get(node.name),
        };
        let Some(&(column, is_wanted)) = exact.or_else(|| self.named.get(local_name(node))) else {
            if self.passed_over.as_ref().is_some_and(|known| !known.contains(node.name)) {
                let what = if node.kind == Kind::Attribute { "attribute" } else { "element" };
                let Flaw(offset, error) = Flaw::stranger(node.span.start, what, local_name(node));
                self.flaw(offset, error);
            }
            return;
        };
        let (what, advice) = if !is_wanted {
            return;
        } else if self.cells[self.last(column)].is_found {
            (
                "is in the record more than once",
                "choose one under `paths`, as in `item[1]`, or make each a row with `records`",
            )
        } else if member != record && !tree.is_leaf(member) {
            ("has elements inside it", "name what is wanted of it under `paths`")
        } else {
            return self.set(column, tree.value(member).as_deref(), node.span.start);
        };
        let error = Error::new(format!("{} {what}", quoted(node.name)));
        self.flaw(
            node.span.start,
            error.in_field(&self.names[column]).with_code("layout").help(advice),
        );
    }

    fn add_row(&mut self, base: usize, span: Range<usize>) {
        self.rows.push(Row { span: base + span.start..base + span.end, base, flaws: Vec::new() });
        self.cells.resize(self.cells.len() + self.names.len(), Cell::default());
    }

    /// The position of a cell of the last row.
    fn last(&self, column: usize) -> usize {
        self.cells.len() - self.names.len() + column
    }

    /// Here and in `flaw`, `offset` is from the start of the element.
    #[inline]
    fn set(&mut self, column: usize, value: Option<&str>, offset: usize) {
        let text = value.map(|value| (self.text.len(), value.len()));
        let (last, start) = (self.last(column), self.rows[self.rows.len() - 1].base);
        self.cells[last] = Cell { text, is_found: true, offset: start + offset };
        self.text.extend_from_slice(value.unwrap_or_default().as_bytes());
        self.size += value.map_or(0, str::len);
    }

    /// One flaw is enough to reject a row, which may have thousands alike.
    fn flaw(&mut self, offset: usize, error: Error) {
        if let Some(row) = self.rows.last_mut().filter(|row| row.flaws.is_empty()) {
            row.flaws.push(Flaw(row.base + offset, error));
        }
    }
}

/// The nodes that can be fields by their names: a record's attributes and child elements, and the
/// record itself if it has text of its own.
pub(super) fn members<'a>(tree: &'a Tree, record: usize) -> impl Iterator<Item = usize> + 'a {
    let mut has_text = tree.nodes[record].kind != Kind::Element;
    let own = has_text.then_some(record);
    own.into_iter().chain(tree.children(record).filter_map(
        move |(position, node)| match node.kind {
            Kind::Text
                if is_blank(node.value.as_bytes()) || std::mem::replace(&mut has_text, true) =>
            {
                None
            }
            Kind::Text => Some(record),
            Kind::Attribute if node.name.ends_with(":nil") => None,
            _ => Some(position),
        },
    ))
}

/// What a member is called if no other has the same local name…
pub(super) fn local_name<'a>(node: &Node<'a>) -> &'a str {
    if node.kind == Kind::Text { "text" } else { node.local_name() }
}

/// …and if one has.
pub(super) fn spelling<'a>(node: &Node<'a>) -> Cow<'a, str> {
    match node.kind {
        Kind::Attribute => ["@", node.name].concat().into(),
        _ => node.name.into(),
    }
}
