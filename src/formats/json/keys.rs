//! Which keys are which columns, and which columns come from paths.

use std::collections::HashMap;
use std::sync::Arc;

use foldhash::fast::RandomState;
use indexmap::IndexMap;

use super::path::{Form, Path, Segment};
use crate::error::{Result, every};
use crate::row::types;

/// The name and the path of each field under `paths`.
pub(crate) type Paths = Arc<IndexMap<String, Path>>;

pub(crate) fn paths(texts: &IndexMap<String, String>) -> Result<Paths> {
    let paths = texts.iter().map(|(name, text)| {
        Ok((name.clone(), Path::new(text).map_err(|error| error.in_field(name))?))
    });
    Ok(Arc::new(every(paths)?.into_iter().collect()))
}

/// The keys that a step knows, numbered from zero.
#[derive(Clone, Default)]
pub(super) struct Keys {
    exact: HashMap<Box<[u8]>, usize, RandomState>,
    /// `None` if several keys look alike.
    loose: HashMap<String, Option<usize>, RandomState>,
}

/// Where the value of a column is.
#[derive(Clone, Copy)]
pub(super) enum Origin {
    Key(usize),
    Path(usize),
}

impl Origin {
    pub fn key(&self) -> Option<usize> {
        if let Self::Key(key) = self { Some(*key) } else { None }
    }

    pub fn path(&self) -> Option<usize> {
        if let Self::Path(path) = self { Some(*path) } else { None }
    }
}

impl Keys {
    /// The keys of the columns, and the origin of each. The keys that paths start with are known
    /// too, and so is one that a path has taken the name of.
    pub fn new<'a>(columns: impl Iterator<Item = &'a str>, paths: &Paths) -> (Self, Vec<Origin>) {
        let mut keys = Self::default();
        let origins = Vec::from_iter(columns.map(|name| match paths.get_index_of(name) {
            Some(path) => Origin::Path(path),
            None => Origin::Key(keys.add(name)),
        }));
        let heads = paths.values().filter_map(Path::head);
        for name in heads.chain(paths.keys().map(String::as_str)) {
            if keys.find(name.as_bytes()).is_none() {
                keys.add(name);
            }
        }
        (keys, origins)
    }

    fn add(&mut self, name: &str) -> usize {
        let next = self.len();
        *self.exact.entry(name.as_bytes().into()).or_insert_with(|| {
            let alike = self.loose.entry(types::loose_name(name));
            alike.and_modify(|it| *it = None).or_insert(Some(next));
            next
        })
    }

    /// The key that a path starts with, which [`Self::new`] has made sure of.
    pub fn head(&self, name: &str) -> usize {
        self.find(name.as_bytes()).unwrap_or_default()
    }

    pub fn len(&self) -> usize {
        self.exact.len()
    }

    /// Spaces around a key and its letter case count only between keys that differ in no more.
    pub fn find(&self, key: &[u8]) -> Option<usize> {
        let loosely = || *self.loose.get(&types::loose_name(str::from_utf8(key).ok()?))?;
        self.exact.get(key).copied().or_else(loosely)
    }
}

impl Path {
    /// The key that a plain path starts with.
    pub(super) fn head(&self) -> Option<&str> {
        match &self.form {
            Form::Plain(segments) if let [Segment::Name(name), ..] = &segments[..] => Some(name),
            _ => None,
        }
    }
}
