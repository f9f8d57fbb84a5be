//! The fields of the first records, and their types.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};

use super::files::Xml;
use super::table::{self, Table};
use super::tree::{Kind, Tree};
use crate::error::{Error, Location, Result};
use crate::formats::chunks::Lines;
use crate::formats::walked::{Flaw, MOST_NAMES};
use crate::formats::{Evidence, Sample};
use crate::row::Declared;

/// The paths or else the records' members, and then the other `declared` fields.
pub(crate) fn observe(
    declared: &IndexMap<String, Declared>,
    sample: &mut Sample<Xml>,
) -> Result<Vec<Evidence>> {
    let selection = Arc::clone(&sample.files.format.selection);
    let mut names: IndexSet<String> = selection.fields.keys().cloned().collect();
    if names.is_empty() {
        let members = Members::of(sample)?;
        names = members.names();
        members.report(names.is_empty() && declared.is_empty())?;
        sample.files.format.passed_over = Arc::new(members.nested);
    }
    names.extend(declared.keys().cloned());
    let mut table = Table::new(&selection, names.iter().map(|name| (name.as_str(), true)), None);
    let mut columns = Vec::from_iter(names.iter().map(|it| Evidence::new(it, declared.get(it))));
    let (mut seen, mut has_rows) = (vec![Seen::Null; columns.len()], false);
    for found in sample.chunks() {
        let (mut rest, mut lines) = (found.records(), Lines::of(&found.chunk));
        while !rest.is_empty() {
            rest = &rest[table.fill(found.chunk.text(), rest)?..];
            has_rows |= !table.rows.is_empty();
            for (column, evidence) in columns.iter_mut().enumerate() {
                for row in 0..table.rows.len() {
                    let Some(text) = table.text(row, column) else { continue };
                    let mut place = || lines.locate(table.cell(row, column).offset);
                    match seen[column] {
                        _ if text.len > 0 => seen[column] = Seen::Text,
                        Seen::Null => seen[column] = Seen::Empty(place()),
                        _ => {}
                    }
                    if !evidence.is_settled() {
                        evidence.observe(text, place);
                    }
                }
            }
        }
    }
    if !has_rows && sample.is_all() && sample.failure.is_none() {
        tracing::warn!("`records` matches nothing");
    }
    for (evidence, seen) in columns.iter_mut().zip(seen) {
        match seen {
            // Empty text would be null in any other type.
            Seen::Empty(place) => evidence.observe_string(b"", || place),
            Seen::Null if has_rows && selection.fields.contains_key(&evidence.name) => {
                tracing::warn!(
                    "the path of `{}` gives it no value in the first records",
                    evidence.name
                );
            }
            _ => {}
        }
    }
    Ok(columns)
}

/// The most that a column has had.
#[derive(Clone)]
enum Seen {
    Null,
    Empty(Location),
    Text,
}

#[derive(Default)]
struct Members {
    /// The spelling of each, with its local name.
    all: IndexMap<String, String>,
    /// The local names that two spellings share in one record.
    shared: HashSet<String>,
    nested: HashSet<String>,
    /// The paths of what is in no field.
    left_out: IndexSet<String>,
    first_flaw: Option<Error>,
}

impl Members {
    fn of(sample: &Sample<Xml>) -> Result<Self> {
        let (mut members, mut tree, mut records) = (Self::default(), Tree::default(), Vec::new());
        for found in sample.chunks() {
            let mut lines = Lines::of(&found.chunk);
            for (span, _) in found.records() {
                if let Err(Flaw(offset, error)) = tree.read(&found.chunk.text()[span.clone()]) {
                    members
                        .first_flaw
                        .get_or_insert_with(|| error.at(lines.locate(span.start + offset)));
                    continue;
                }
                tree.select(&sample.files.format.selection.records.held, 0, &mut records);
                records.iter().for_each(|record| members.add(&tree, *record));
                if members.all.len() > MOST_NAMES {
                    let what = format!("the records have more than {MOST_NAMES} different names");
                    let advice = "choose the fields with `paths`";
                    return Err(Error::new(what).at(lines.locate(span.start)).help(advice));
                }
            }
        }
        Ok(members)
    }

    fn add(&mut self, tree: &Tree, record: usize) {
        let mut seen = HashMap::with_hasher(foldhash::fast::RandomState::default());
        for member in table::members(tree, record) {
            let node = &tree.nodes[member];
            let (local, spelling) = (table::local_name(node), table::spelling(node));
            if !self.all.contains_key(&*spelling) {
                self.all.insert(spelling.to_string(), local.into());
            }
            if *seen.entry(local).or_insert_with(|| spelling.clone()) != spelling {
                self.shared.insert(local.into());
            }
            if member == record {
                continue;
            } else if !tree.is_leaf(member) {
                self.nested.insert(node.name.into());
                self.left_out.insert(node.name.into());
                continue;
            }
            let attributes =
                tree.children(member).map(|(_, it)| it).filter(|it| it.kind == Kind::Attribute);
            for attribute in attributes.filter(|it| !it.name.ends_with(":nil")) {
                self.left_out.insert(format!("{}/@{}", node.name, attribute.name));
            }
        }
    }

    fn names(&self) -> IndexSet<String> {
        let leaves = self.all.iter().filter(|(spelling, _)| !self.nested.contains(*spelling));
        let names = leaves
            .map(|(spelling, local)| if self.shared.contains(local) { spelling } else { local });
        names.cloned().collect()
    }

    /// Tells of what is left out, which is an error if that `is_all` there is.
    fn report(&self, is_all: bool) -> Result<()> {
        const MOST_LISTED: usize = 10;
        let listed = Vec::from_iter(self.left_out.iter().take(MOST_LISTED).map(String::as_str));
        let more = if self.left_out.len() > MOST_LISTED { " and more" } else { "" };
        let listed = format!("`{}`{more}", listed.join("`, `"));
        let advice = "choose other `records`, or name the fields under `paths`";
        match (self.left_out.is_empty(), is_all) {
            (true, true) => return self.first_flaw.clone().map_or(Ok(()), Err),
            (true, false) => {}
            (false, true) => {
                return Err(Error::new(format!(
                    "the records have nothing but nested elements: {listed}"
                ))
                .help(advice));
            }
            (false, false) => {
                tracing::warn!("what is nested is in no field: {listed}; to read it, set `paths`")
            }
        }
        Ok(())
    }
}
