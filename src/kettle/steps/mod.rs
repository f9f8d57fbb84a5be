//! Kettle's types of step, in folders by family. Each is a function that lowers it.

use std::collections::HashSet;

use futures::future::BoxFuture;

use super::document;
use super::lowering::Lowering;
use super::xml::Xml;
use crate::error::Result;

/// A [`StepType`] from its ids and an `async fn(&mut Lowering<'_>, Xml<'_>) -> Result<()>`.
macro_rules! step_type {
    ($ids:expr, $lower:expr) => {
        $crate::kettle::steps::StepType::new(&$ids, |step, xml| Box::pin($lower(step, xml)))
    };
}

mod database;
mod documents;
mod files;
mod flow;
mod results;
mod rows;
pub(super) mod scripts;
mod system;
mod text;
mod values;

const FAMILIES: &[&[StepType]] = &[
    values::TYPES,
    text::TYPES,
    rows::TYPES,
    flow::TYPES,
    scripts::TYPES,
    files::TYPES,
    documents::TYPES,
    database::TYPES,
    system::TYPES,
    results::TYPES,
];

/// What every step has, and is read elsewhere or is only for the editor.
const COMMON: &str = "description distribute custom_distribution copies partitioning \
    target_step_partitioning attributes cluster_schema remotesteps gui";

type Lower = for<'a, 'b> fn(&'a mut Lowering<'b>, Xml<'a>) -> BoxFuture<'a, Result<()>>;

/// One type of step. An option that is set, and that its function does not read, is refused.
pub(super) struct StepType {
    /// Kettle's, then any that Hop or an old version has in its place.
    pub ids: &'static [&'static str],
    pub lower: Lower,
    pub runs_without_input: bool,
    pub has_side_inputs: bool,
    pub lacks: &'static [(&'static str, &'static str)],
    pub notes: &'static [&'static str],
    harmless: &'static str,
}

impl StepType {
    const fn new(ids: &'static [&'static str], lower: Lower) -> Self {
        let (runs_without_input, has_side_inputs) = (false, false);
        Self {
            ids,
            lower,
            runs_without_input,
            has_side_inputs,
            lacks: &[],
            notes: &[],
            harmless: "",
        }
    }

    /// For a source, or a step that acts even if no hop feeds it. Any other is then left out.
    const fn runs_without_input(self) -> Self {
        Self { runs_without_input: true, ..self }
    }

    /// Its inputs are not merged before its function is called. That takes those that it names, and
    /// merges the rest.
    const fn side_inputs(self) -> Self {
        Self { has_side_inputs: true, ..self }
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

/// Those of some lists of tags, and of the options that are refused by name.
pub(super) fn harmless_keys(tags: [&str; 2], lacks: &[(&str, &str)]) -> HashSet<String> {
    let lacked = lacks.iter().flat_map(|(paths, _)| paths.split('|'));
    let lacked = lacked.filter_map(|path| path.rsplit('/').next());
    tags.into_iter().flat_map(str::split_whitespace).chain(lacked).map(document::key).collect()
}

pub(super) fn all() -> impl Iterator<Item = &'static StepType> {
    FAMILIES.iter().copied().flatten()
}

pub(super) fn find(id: &str) -> Option<&'static StepType> {
    all().find(|kind| kind.ids.iter().any(|it| it.eq_ignore_ascii_case(id)))
}
