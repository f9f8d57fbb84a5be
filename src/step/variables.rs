//! `${name}` in a step's settings.

use std::env::VarError;

use indexmap::IndexMap;

use crate::error::{Error, NO_TABLE, Result};

/// The code of an error that only says that something is not known before the run.
const UNKNOWN: &str = "unknown until the run";

const LONGEST_VALUE: usize = 1 << 20;

/// A run's parameters and variables.
#[derive(Clone, Default)]
pub(crate) struct Variables {
    /// `None` for a required parameter, while checking without it.
    values: IndexMap<String, Option<String>>,
    /// Whether a job may set others before the run, while checking.
    pub is_open: bool,
}

impl Variables {
    pub fn set(&mut self, name: &str, value: Option<String>) {
        self.values.insert(name.to_owned(), value);
    }

    pub fn contains(&self, name: &str) -> bool {
        self.values.contains_key(name)
    }

    pub fn get(&self, name: &str) -> Result<String> {
        match (self.values.get(name), name.strip_prefix("env.")) {
            (Some(Some(value)), _) => Ok(value.clone()),
            (Some(None), _) => Err(Error::not_known_yet(format!("`{name}` has no value"))),
            (None, Some(variable)) => std::env::var(variable).map_err(|why| {
                // The reason's own text would quote the value.
                let why = if why == VarError::NotPresent { "is not set" } else { "is not UTF-8" };
                Error::not_known_yet(format!("the environment variable `{variable}` {why}"))
                    .about(name)
            }),
            (None, None) if self.is_open => {
                Err(Error::not_known_yet(format!("`{name}` has no value")))
            }
            (None, None) if self.values.is_empty() => {
                Err(Error::unknown("parameter", name, []).help("declare it under `params`"))
            }
            (None, None) => {
                Err(Error::unknown("parameter", name, self.values.keys().map(String::as_str)))
            }
        }
    }

    pub fn expand(&self, text: &str) -> Result<String> {
        expand(text, &|name| self.get(name))
    }

    /// Those that have values.
    pub fn known(&self) -> impl Iterator<Item = (String, String)> {
        self.values.iter().filter_map(|(name, value)| Some((name.clone(), value.clone()?)))
    }
}

/// Replaces each `${name}`. Values are not expanded again, and `$${` stands for `${`.
pub(crate) fn expand(text: &str, get: &dyn Fn(&str) -> Result<String>) -> Result<String> {
    let mut expanded = String::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once("${") {
        expanded += before;
        if before.ends_with('$') {
            expanded.push('{');
            rest = after;
            continue;
        }
        let unclosed = || {
            Error::invalid("`${` has no closing `}`")
                .about(text)
                .help("write `$${` for a plain `${`")
        };
        let (name, after) = after.split_once('}').ok_or_else(unclosed)?;
        expanded += &get(name.trim())?;
        if expanded.len() > LONGEST_VALUE {
            return Err(Error::invalid("the text expands to more than 1 MiB").about(text));
        }
        rest = after;
    }
    Ok(expanded + rest)
}

/// A text for an option that takes variables, which then gives exactly `text`.
pub(crate) fn verbatim(text: &str) -> String {
    text.replace("${", "$${")
}

impl Error {
    pub(crate) fn not_known_yet(message: impl std::fmt::Display) -> Self {
        Self::invalid(message).with_code(UNKNOWN)
    }

    /// Whether this says that something is missing which a step may [set up](super::StepConfig::set_up).
    pub(crate) fn is_for_set_up(&self) -> bool {
        self.code() == Some(NO_TABLE)
    }

    /// Whether this only says that something is not known before the run, which `check` allows.
    pub(crate) fn is_unknown(&self) -> bool {
        self.code() == Some(UNKNOWN)
    }
}
