//! What the files of transformations and of jobs share: parameters, and a list of typed items.

use std::collections::HashMap;
use std::sync::Arc;

use indexmap::IndexMap;
use serde::de::DeserializeOwned;

use super::tree::{Content, Node};
use crate::definition::parameters::{Declared, Parameters};
use crate::definition::registry::{Kind, Kinds};
use crate::error::{Error, Result};
use crate::runtime::Locate;

/// A step or an entry.
pub(crate) struct Item<T: ?Sized, O> {
    pub name: String,
    pub kind: Option<String>,
    /// `None` if there are problems.
    pub config: Option<Arc<T>>,
    pub options: O,
    pub locate: Locate,
    pub problems: Vec<Error>,
}

/// What an item can have beside its type.
pub(crate) trait ItemOptions: DeserializeOwned + Default {
    /// What an item is called, without and with an article.
    const NOUN: &str;
    const ONE: &str;
    /// One of the types.
    const EXAMPLE: &str;
    const KEYS: &[&str];

    fn name(&self) -> Option<String>;
}

/// Those of the file whose root has these `entries`.
pub(crate) fn parameters(
    entries: &[(Node, Node)],
    params: IndexMap<String, Option<String>>,
    vars: IndexMap<String, String>,
    problems: &mut Vec<Error>,
) -> Parameters {
    let mut parameters = Parameters::default();
    let params = params.into_iter().map(|(name, default)| ("params", name, default));
    let vars = vars.into_iter().map(|(name, value)| ("vars", name, Some(value)));
    let places = ["params", "vars"].map(|section| keys_of(get(entries, section)));
    for (section, name, default) in params.chain(vars) {
        let is_param = section == "params";
        let location = places[usize::from(!is_param)].get(&*name).map(|key| key.location.clone());
        let declared = Declared { is_param, default, location: location.clone() };
        if parameters.declared.insert(name.clone(), declared).is_some() {
            problems.push(
                Error::invalid(format!("`{name}` is both a parameter and a variable"))
                    .located(|_| location),
            );
        }
    }
    parameters
}

/// The items under `key`. If there are none, the error has the `problems` so far too.
pub(crate) fn list<'a>(root: &'a Node, key: &str, problems: &mut Vec<Error>) -> Result<&'a [Node]> {
    match get(root.entries().unwrap_or_default(), key) {
        Some(Node { content: Content::List(items), .. }) if !items.is_empty() => Ok(items),
        Some(other) => Err(other.expected(&format!("a list of {key}, each starting with `-`"))),
        None => {
            Error::all(problems.drain(..))?;
            Err(root.mistake(format!("`{key}` is missing")))
        }
    }
}

pub(super) fn get<'a>(entries: &'a [(Node, Node)], name: &str) -> Option<&'a Node> {
    entries.iter().find(|(key, _)| key.text() == Some(name)).map(|(_, value)| value)
}

fn keys_of(map: Option<&Node>) -> HashMap<&str, &Node> {
    let Some(Node { content: Content::Map(entries), .. }) = map else { return HashMap::new() };
    entries.iter().filter_map(|(key, _)| Some((key.text()?, key))).collect()
}

/// Reads the entries that are right. `T` must need none of them.
pub(crate) fn read_leniently<T: DeserializeOwned>(
    map: &Node,
    entries: &[(Node, Node)],
    problems: &mut Vec<Error>,
) -> Result<T> {
    let read = |entries: &[(Node, Node)]| map.with(Content::Map(entries.into())).read::<T>();
    read(entries).or_else(|_| {
        let is_right = |entry: &&(Node, Node)| {
            read(std::slice::from_ref(entry)).map_err(|it| problems.push(it)).is_ok()
        };
        read(&Vec::from_iter(entries.iter().filter(is_right).cloned()))
    })
}

/// `counts` has how many items of each type have had no name.
pub(crate) fn item<T: ?Sized, O: ItemOptions>(
    node: &Node,
    kinds: &Kinds<T>,
    counts: &mut HashMap<String, usize>,
) -> Item<T, O> {
    let (noun, one) = (O::NOUN, O::ONE);
    let mut problems = Vec::new();
    let entries = match &node.content {
        Content::Map(entries) => Arc::clone(entries),
        // A type alone, as in `- log`.
        Content::Text { .. } if !node.is_null() => {
            [(node.clone(), node.with(Content::Map([].into())))].into()
        }
        _ => [].into(),
    };
    let (common, others): (Vec<_>, Vec<_>) = entries
        .iter()
        .cloned()
        .partition(|(key, _)| key.text().is_some_and(|it| O::KEYS.contains(&it)));
    let options: O = read_leniently(node, &common, &mut problems).unwrap_or_default();

    let mut found: Option<(&str, &Kind<T>, &Node, &Node)> = None;
    for (key, value) in &others {
        let name = key.text().unwrap_or_default();
        match (kinds.get(name), found) {
            (Some(kind), None) => found = Some((name, kind, key, value)),
            (Some(_), Some((first, ..))) => problems.push(
                key.mistake(format!("{one} cannot be both `{first}` and `{name}`"))
                    .about(name)
                    .help(format!("start the next {noun} with `-`")),
            ),
            (None, _) => {
                let error = Error::unknown(
                    &format!("type of {noun} or option"),
                    name,
                    kinds.keys().map(String::as_str).chain(O::KEYS.iter().copied()),
                );
                let advice = match found {
                    Some((kind, ..)) => {
                        format!("if it is an option of `{kind}`, indent it under that")
                    }
                    None => "`samovar steps` lists the types".to_owned(),
                };
                problems.push(error.at(key.location.clone()).or_help(advice));
            }
        }
    }
    if others.is_empty() {
        problems.push(
            node.mistake(format!("the {noun} has no type, such as `{}`", O::EXAMPLE))
                .help("`samovar steps` lists the types"),
        );
    }
    let config = found.and_then(|(_, kind, key, value)| {
        config(kind, key, value).map_err(|it| problems.push(it)).ok()
    });

    let kind = found.map(|(name, ..)| name.to_owned());
    let name = options.name().unwrap_or_else(|| {
        let kind = kind.as_deref().unwrap_or(noun);
        match *counts.entry(kind.to_owned()).and_modify(|count| *count += 1).or_insert(1) {
            1 => kind.to_owned(),
            count => format!("{kind}_{count}"),
        }
    });
    // The item's own name is searched last, since it is often that of a field too.
    let parts: Vec<Node> =
        found.map(|(.., value)| value.clone()).into_iter().chain([node.clone()]).collect();
    let place = found.map_or(node, |(_, _, key, _)| key).location.clone();
    let locate = Arc::new(move |error: &Error| {
        let exact =
            error.subject().and_then(|subject| parts.iter().find_map(|part| part.find(subject)));
        exact.or_else(|| Some(place.clone()))
    });
    Item { name, kind, config: config.filter(|_| problems.is_empty()), options, locate, problems }
}

fn config<T: ?Sized>(kind: &Kind<T>, key: &Node, value: &Node) -> Result<Arc<T>> {
    (kind.load)(&match (&value.content, kind.short) {
        // An option that is missing is the type's fault, not that of the first option.
        (Content::Map(_), _) => key.with(value.content.clone()),
        (_, Some(option)) if !value.is_null() => {
            let option = key.with(Content::Text { text: option.into(), is_quoted: false });
            key.with(Content::Map([(option, value.clone())].into()))
        }
        _ => value.clone(),
    })
}
