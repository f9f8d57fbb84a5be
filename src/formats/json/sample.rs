//! The keys of the first lines, and their types.

use indexmap::IndexMap;

use super::object::Object;

use super::{FileChunk, JsonLines};
use crate::error::{Error, Result};
use crate::formats::chunks::Lines;
use crate::formats::{Evidence, Sample};
use crate::row::Declared;
use crate::row::parse::Text;

const MOST_KEYS: usize = 4096;

/// Each key in the order that they first appear, then the other `declared` ones.
pub(crate) fn observe(
    declared: &IndexMap<String, Declared>,
    sample: &Sample<JsonLines>,
) -> Result<Vec<Evidence>> {
    let column = |name: &str| Evidence::new(name, declared.get(name));
    let mut keys = IndexMap::<Vec<u8>, Evidence, foldhash::fast::RandomState>::default();
    for chunk in sample.chunks() {
        let (text, mut lines) = (chunk.chunk.padded(), Lines::new(chunk));
        for (start, object) in objects(chunk).filter(|(_, object)| object.flaw.is_none()) {
            for (key, token) in object.members {
                let position = keys.get_index_of(&*key);
                let position = position.unwrap_or_else(|| {
                    let evidence = column(&String::from_utf8_lossy(&key));
                    keys.insert_full(key.into(), evidence).0
                });
                let evidence = &mut keys[position];
                if token.is_null() || evidence.is_settled() {
                    continue;
                }
                let (value, place) = (token.parsable(text), || lines.locate(start));
                if token.is_string(text) {
                    evidence.observe_quoted(Text::new(&value), place);
                } else {
                    evidence.observe_typed(&value, place);
                }
            }
            if keys.len() > MOST_KEYS {
                return Err(Error::new(format!(
                    "the lines have more than {MOST_KEYS} different keys"
                ))
                .at(lines.locate(start))
                .help("put keys that are data, such as ids, inside a nested object"));
            }
        }
    }
    for name in declared.keys() {
        keys.entry(name.clone().into()).or_insert_with(|| column(name));
    }
    Ok(keys.into_values().collect())
}

/// What is wrong with the first broken line.
pub(crate) fn first_flaw(sample: &Sample<JsonLines>) -> Option<Error> {
    sample.chunks().find_map(|chunk| {
        objects(chunk).find_map(|(start, it)| Some(it.flaw?.at(Lines::new(chunk).locate(start))))
    })
}

/// Each line, with where it starts.
fn objects(chunk: &FileChunk) -> impl Iterator<Item = (usize, Object<'_>)> {
    let mut next = 0;
    memchr::memchr_iter(b'\n', chunk.chunk.text()).map(move |end| {
        let start = std::mem::replace(&mut next, end + 1);
        (start, Object::new(chunk.chunk.padded(), start))
    })
}
