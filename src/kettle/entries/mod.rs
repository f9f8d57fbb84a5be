//! Kettle's types of job entry, in files by family. Each is a function that lowers it.

use serde_json::Value as Json;

use super::lowering::environment_name;
use super::native::tidied;
use super::scope::Values;
use super::types::Type;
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
pub(super) const COMMON: &str = "name type description attributes attributes_kjc attributes_hac parallel \
    draw nr xloc yloc exec_per_row wait_timeout";

/// The function is called each time that the entry runs, with the variables as they are then, and
/// before that by a check. A conversion keeps variables only in what it reads as a
/// [template](Xml::template) or a [path](Xml::path).
pub(super) type EntryType = Type<OfEntry>;

#[derive(Clone, Copy)]
pub(super) struct OfEntry {
    pub lower: fn(&mut Natives, Xml<'_>) -> Result<()>,
    pub keeps_errors: bool,
    pub keeps_variables: bool,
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
        Self::of(ids, OfEntry { lower, keeps_errors: false, keeps_variables: false })
    }

    /// For a type after which an earlier error still fails the job. Any other clears it.
    const fn keeps_errors(mut self) -> Self {
        self.own.keeps_errors = true;
        self
    }

    /// Its templates keep their variables in a run too, since it changes them as it goes.
    const fn keeps_variables(mut self) -> Self {
        self.own.keeps_variables = true;
        self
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
    all().find(|kind| kind.is_named(id))
}
