//! Kettle's types of job entry, in files by family. Each is a function that lowers it.

use std::collections::HashSet;

use serde_json::Value as Json;

use super::lowering::{environment_name, tidied};
use super::scope::Values;
use super::steps::harmless_keys;
use super::xml::{Xml, verbatim};
use crate::error::Result;

/// An [`EntryType`] from its ids and a `fn(&mut Natives, Xml<'_>) -> Result<()>`.
macro_rules! entry_type {
    ($ids:expr, $lower:expr) => {
        $crate::kettle::entries::EntryType::new(&$ids, $lower)
    };
}

mod children;
mod database;
mod files;
mod flow;
mod outside;
mod values;

pub(super) use database::JOB_LOG_TABLE;

const FAMILIES: &[&[EntryType]] =
    &[flow::TYPES, children::TYPES, values::TYPES, database::TYPES, outside::TYPES, files::TYPES];

/// What every entry has, and is read elsewhere or is only for the editor.
const COMMON: &str = "name type description attributes attributes_kjc attributes_hac parallel \
    draw nr xloc yloc exec_per_row wait_timeout";

/// One type of entry. An option that is set, and that its function does not read, is refused.
///
/// The function is called each time that the entry runs, with the variables as they are then, and
/// before that by a check. A conversion keeps variables only in what it reads as a
/// [template](Xml::template) or a [path](Xml::path).
pub(super) struct EntryType {
    /// Kettle's, then any that Hop has in its place.
    pub ids: &'static [&'static str],
    pub lower: fn(&mut Natives, Xml<'_>) -> Result<()>,
    pub keeps_errors: bool,
    pub keeps_variables: bool,
    pub lacks: &'static [(&'static str, &'static str)],
    pub notes: &'static [&'static str],
    harmless: &'static str,
}

/// The native entries that do the work of one of Kettle's. Each runs if those before it succeeded.
#[derive(Default)]
pub(super) struct Natives {
    pub list: Vec<(&'static str, Json)>,
    /// In a conversion, the environment variables that stand for passwords, with their values.
    pub secrets: Option<Values>,
}

impl EntryType {
    const fn new(
        ids: &'static [&'static str],
        lower: fn(&mut Natives, Xml<'_>) -> Result<()>,
    ) -> Self {
        let (keeps_errors, keeps_variables) = (false, false);
        Self { ids, lower, keeps_errors, keeps_variables, lacks: &[], notes: &[], harmless: "" }
    }

    /// For a type after which an earlier error still fails the job. Any other clears it.
    const fn keeps_errors(self) -> Self {
        Self { keeps_errors: true, ..self }
    }

    /// Its templates keep their variables in a run too, since it changes them as it goes.
    const fn keeps_variables(self) -> Self {
        Self { keeps_variables: true, ..self }
    }

    /// Tags, parted by spaces, that with all under them change no result, or that Kettle ignores.
    const fn harmless(self, tags: &'static str) -> Self {
        Self { harmless: tags, ..self }
    }

    /// Options that are refused if they are set: a path, and what it asks for.
    const fn lacks(self, lacks: &'static [(&'static str, &'static str)]) -> Self {
        Self { lacks, ..self }
    }

    /// Sentences for the reference: what else is refused, and where results differ from Kettle's.
    const fn notes(self, notes: &'static [&'static str]) -> Self {
        Self { notes, ..self }
    }

    pub fn harmless_keys(&self) -> HashSet<String> {
        harmless_keys([COMMON, self.harmless], self.lacks)
    }
}

impl Natives {
    /// Adds one, with options as for [a step](super::lowering::Lowering::add).
    pub fn add(&mut self, kind: &'static str, options: Json) {
        self.list.push((kind, tidied(options)));
    }

    /// A template for a password. A conversion names an environment variable in its place, which
    /// is made of `name`.
    pub fn secret(&mut self, name: &str, value: &str) -> String {
        let Some(secrets) = &mut self.secrets else { return verbatim(value) };
        let name = environment_name(name, value, secrets);
        secrets.insert(name.clone(), value.to_owned());
        format!("${{{name}}}")
    }
}

pub(super) fn all() -> impl Iterator<Item = &'static EntryType> {
    FAMILIES.iter().copied().flatten()
}

pub(super) fn find(id: &str) -> Option<&'static EntryType> {
    all().find(|kind| kind.ids.iter().any(|it| it.eq_ignore_ascii_case(id)))
}
