//! Kettle's types of step, in folders by family. Each is a function that lowers it.

use futures::future::BoxFuture;

use super::lowering::Lowering;
use super::types::Type;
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
mod scripts;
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
pub(super) const COMMON: &str = "description distribute custom_distribution copies partitioning \
    target_step_partitioning attributes cluster_schema remotesteps gui";

type Lower = for<'a, 'b> fn(&'a mut Lowering<'b>, Xml<'a>) -> BoxFuture<'a, Result<()>>;

pub(super) type StepType = Type<OfStep>;

#[derive(Clone, Copy)]
pub(super) struct OfStep {
    pub lower: Lower,
    pub runs_without_input: bool,
    pub has_side_inputs: bool,
}

impl StepType {
    const fn new(ids: &'static [&'static str], lower: Lower) -> Self {
        Self::of(ids, OfStep { lower, runs_without_input: false, has_side_inputs: false })
    }

    /// For a source, or a step that acts even if no hop feeds it. Any other is then left out.
    const fn runs_without_input(mut self) -> Self {
        self.own.runs_without_input = true;
        self
    }

    /// Its inputs are not merged before its function is called. That takes those that it names, and
    /// merges the rest.
    const fn side_inputs(mut self) -> Self {
        self.own.has_side_inputs = true;
        self
    }
}

pub(super) fn all() -> impl Iterator<Item = &'static StepType> {
    FAMILIES.iter().copied().flatten()
}

pub(super) fn find(id: &str) -> Option<&'static StepType> {
    all().find(|kind| kind.is_named(id))
}
