//! The keys of the first lines, and their types.

use arrow::datatypes::FieldRef;
use indexmap::IndexMap;

use super::object::Object;
use super::scan::Token;
use super::{FileChunk, JsonLines};
use crate::error::{Error, Result};
use crate::formats::chunks::Lines;
use crate::formats::sample::{Evidence, Sample};
use crate::row::Type;
use crate::row::infer::Inference;
use crate::row::parse::{self, Spelling, Text};

const MOST_KEYS: usize = 4096;

/// A field for each key in the order that they first appear, then for the other `declared` ones.
pub(crate) fn infer(
    declared: &IndexMap<String, Type>,
    sample: &Sample<JsonLines>,
) -> Result<Vec<FieldRef>> {
    let mut keys = IndexMap::<Vec<u8>, Evidence, foldhash::fast::RandomState>::default();
    for chunk in sample.chunks() {
        let (text, mut lines) = (chunk.chunk.padded(), Lines::new(chunk));
        for (start, object) in objects(chunk).filter(|(_, object)| object.flaw.is_none()) {
            for (key, token) in object.members {
                let position = keys.get_index_of(&*key);
                let position =
                    position.unwrap_or_else(|| keys.insert_full(key.into(), Evidence::default()).0);
                let evidence = &mut keys[position];
                if !token.is_null() && evidence.inference.kind() != Type::String {
                    observe(&mut evidence.inference, token, text);
                    evidence.is_string(token.raw(text), || lines.locate(start));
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
        keys.entry(name.clone().into()).or_default();
    }
    let field = |(key, evidence): (Vec<u8>, Evidence)| {
        let name = String::from_utf8_lossy(&key);
        evidence.field(&name, declared.get(&*name).copied(), sample.is_all())
    };
    Ok(keys.into_iter().map(field).collect())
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

fn observe(inference: &mut Inference, token: Token, text: &[u8]) {
    let value = token.parsable(text);
    if token.is_string(text) && parse::timestamp(&value, Spelling::Exact).is_none() {
        inference.observe_string();
    } else if token.is_string(text) || token.is_unusual() {
        inference.observe(Text::new(&value));
    } else {
        inference.observe(Text { rest: &text[token.start()..], len: token.len() });
    }
}
