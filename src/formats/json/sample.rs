//! The keys of the first records, and their types.

use std::collections::HashMap;

use foldhash::fast::RandomState;
use indexmap::{IndexMap, IndexSet};

use super::files::{Chunk, Json};
use super::keys::{Keys, Paths};
use super::lines::{Copies, Lined};
use super::object::Object;
use super::split::Splitter;
use crate::error::{Error, Location, Result};
use crate::formats::chunks::Lines;
use crate::formats::walked::{Flaw, MOST_NAMES};
use crate::formats::{Evidence, Sample};
use crate::row::parse::Text;
use crate::row::{Declared, types};

/// Each key in the order that they first appear, the other `declared` ones, and then the paths.
pub(crate) fn names(
    declared: &IndexMap<String, Declared>,
    paths: &Paths,
    sample: &Sample<Json>,
) -> Result<IndexSet<String>> {
    let declared_keys = declared.keys().filter(|name| !paths.contains_key(*name));
    let mut names =
        Spellings::of(sample)?.names(&Vec::from_iter(declared_keys.map(String::as_str)));
    names.retain(|name| !paths.contains_key(name));
    names.extend(paths.keys().cloned());
    Ok(names)
}

/// What the sample says of each of the [`names`].
pub(crate) fn observe(
    declared: &IndexMap<String, Declared>,
    paths: &Paths,
    sample: &Sample<Json>,
) -> Result<Vec<Evidence>> {
    let names = names(declared, paths, sample)?;
    let (keys, origins) = Keys::new(names.iter().map(String::as_str), paths);
    let mut splitter = Splitter::new(&keys, paths, &origins, false);
    let slots = Vec::from_iter(origins.iter().map(|origin| splitter.slot(*origin)));
    let mut columns = Vec::from_iter(names.iter().map(|it| Evidence::new(it, declared.get(it))));
    let (mut is_found, mut has_rows) = (vec![false; columns.len()], false);
    each_batch(sample, splitter.most_lines(), |lined, locate| {
        let (table, text) = (splitter.split(lined), lined.padded);
        has_rows |= !table.starts.is_empty();
        for ((evidence, slot), is_found) in columns.iter_mut().zip(&slots).zip(&mut is_found) {
            let tokens = (0..table.starts.len()).map(|row| table.token(row, *slot));
            for token in tokens.filter(|token| !token.is_null()) {
                *is_found = true;
                if evidence.is_settled() {
                    break;
                }
                let (value, place) = (token.parsable(text), || locate(token.start()));
                if token.is_string(text) {
                    evidence.observe_quoted(Text::new(&value), place);
                } else {
                    evidence.observe_typed(&value, place);
                }
            }
        }
        Ok(())
    })?;
    let of_paths = paths.iter().zip(&is_found[columns.len() - paths.len()..]);
    for ((name, path), _) in of_paths.filter(|(_, is_found)| has_rows && !**is_found) {
        tracing::warn!("`{}` gives `{name}` no value in the first records", path.text);
    }
    Ok(columns)
}

/// What is wrong with the first broken record.
pub(crate) fn first_flaw(sample: &Sample<Json>) -> Option<Error> {
    let flaw = each_batch(sample, usize::MAX, |lined, locate| {
        let flaw = objects(lined).find_map(|object| object.flaw);
        flaw.map_or(Ok(()), |Flaw(offset, error)| Err(error.at(locate(offset))))
    });
    flaw.err()
}

/// The keys as they are written.
#[derive(Default)]
struct Spellings {
    /// Each with its family.
    keys: IndexMap<Vec<u8>, usize, RandomState>,
    /// By their [loose name](types::loose_name).
    families: IndexMap<String, Family>,
}

/// Keys that look alike. They are one column, unless a record has two of them.
#[derive(Default)]
struct Family {
    last_record: u64,
    is_divided: bool,
}

impl Spellings {
    fn of(sample: &Sample<Json>) -> Result<Self> {
        let (mut all, mut record) = (Self::default(), 0);
        each_batch(sample, usize::MAX, |lined, locate| {
            for object in objects(lined).filter(|object| object.flaw.is_none()) {
                record += 1;
                for pair in object.members {
                    let family = all.family(&pair.key);
                    family.is_divided |=
                        std::mem::replace(&mut family.last_record, record) == record;
                    if all.keys.len() > MOST_NAMES {
                        let what =
                            format!("the records have more than {MOST_NAMES} different keys");
                        let advice = "put keys that are data, such as ids, inside a nested object";
                        return Err(Error::new(what).at(locate(pair.offset)).help(advice));
                    }
                }
            }
            Ok(())
        })?;
        Ok(all)
    }

    fn family(&mut self, key: &[u8]) -> &mut Family {
        let position = self.keys.get(key).copied().unwrap_or_else(|| {
            let entry = self.families.entry(types::loose_name(&String::from_utf8_lossy(key)));
            let position = entry.index();
            entry.or_default();
            self.keys.insert(key.to_vec(), position);
            position
        });
        &mut self.families[position]
    }

    /// A column is named as it is declared, or else as it is first written.
    fn names(mut self, declared: &[&str]) -> IndexSet<String> {
        let mut chosen = HashMap::new();
        for name in declared {
            let loose = types::loose_name(name);
            let has_sibling = chosen.insert(loose.clone(), (*name).to_owned()).is_some();
            self.families.entry(loose).or_default().is_divided |= has_sibling;
        }
        let names = self.keys.iter().filter_map(|(key, family)| {
            let (key, (loose, family)) =
                (str::from_utf8(key).ok()?, self.families.get_index(*family)?);
            Some(match family.is_divided {
                true => key.to_owned(),
                false => chosen.entry(loose.clone()).or_insert_with(|| key.trim().into()).clone(),
            })
        });
        names.chain(declared.iter().map(|name| (*name).to_owned())).collect()
    }
}

/// Gives `visit` at most `most` lines at a time, and a way to place an offset in them.
fn each_batch(
    sample: &Sample<Json>,
    most: usize,
    mut visit: impl FnMut(Lined, &mut dyn FnMut(usize) -> Location) -> Result<()>,
) -> Result<()> {
    let mut copies = Copies::default();
    for chunk in sample.chunks() {
        let (text, mut lines) = (chunk.text().text(), Lines::of(chunk.text()));
        let records = match chunk {
            Chunk::Found(found) => found.records().to_vec(),
            Chunk::Lines(_) => line_spans(text).map(|line| (line, ())).collect(),
        };
        let mut rest = &records[..];
        while !rest.is_empty() {
            let lined = copies.of(text, rest, most);
            visit(lined, &mut |offset| lines.locate(lined.origin(offset)))?;
            rest = &rest[lined.lines..];
        }
    }
    Ok(())
}

fn line_spans(text: &[u8]) -> impl Iterator<Item = std::ops::Range<usize>> {
    let mut next = 0;
    memchr::memchr_iter(b'\n', text).map(move |end| std::mem::replace(&mut next, end + 1)..end)
}

fn objects(lined: Lined<'_>) -> impl Iterator<Item = Object<'_>> {
    line_spans(lined.text()).map(move |line| Object::new(lined.padded, line.start))
}
