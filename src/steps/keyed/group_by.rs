use std::sync::Arc;

use async_trait::async_trait;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::grouping::{FinalStage, PartialStage, Plan};
use super::sort::GatherStage;
use crate::error::{Error, Result};
use crate::expr::Aggregates;
use crate::step::{Binder, Bound, Reads, Share, Sql, StepConfig};
use crate::steps::strings;

/// Gives one row for each key: the keys, then the aggregates.
///
/// The input need not be sorted; the output is sorted by key. Null is a key like any other. With
/// no keys there is exactly one row, even for no input.
///
/// ```
/// use samovar::steps::GroupBy;
///
/// let totals = GroupBy::new(["country"])
///     .aggregate("orders", "count(*)")
///     .aggregate("average", "round(sum(net) / count(*), 2)");
/// ```
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct GroupBy {
    /// The fields whose values make a group.
    keys: Vec<String>,
    /// New fields, each an expression over aggregates and keys.
    aggregates: IndexMap<String, Sql>,
}

impl GroupBy {
    /// Groups by these fields.
    pub fn new(keys: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { keys: strings(keys), ..Self::default() }
    }

    /// Takes all rows as one group.
    pub fn all() -> Self {
        Self::default()
    }

    /// Adds a field, such as `sum(net)`.
    #[must_use]
    pub fn aggregate(mut self, name: impl Into<String>, expression: impl Into<Sql>) -> Self {
        self.aggregates.insert(name.into(), expression.into());
        self
    }
}

#[async_trait]
impl StepConfig for GroupBy {
    async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
        if self.keys.is_empty() && self.aggregates.is_empty() {
            return Err(Error::invalid("there are neither `keys` nor `aggregates`"));
        }
        let (keys, fields) = binder.keys(&self.keys)?;
        let aggregates = binder
            .compile(|scope| Aggregates::new(&self.aggregates, &fields, scope), Aggregates::uses)?;
        let depends_on_order = aggregates.depends_on_order();
        let plan = Plan::new(keys, fields.clone(), aggregates, binder.store())?;

        let bound = Bound::new(Arc::clone(&plan.results)).reads(Reads::Named);
        let bound = match fields.is_empty() {
            true => bound.single("without keys, each would total only its share"),
            false => bound.shares([Share::Keys(fields)]),
        };
        let partial = {
            let plan = Arc::clone(&plan);
            move || PartialStage::new(&plan)
        };
        let bound =
            if depends_on_order { bound.stage(partial) } else { bound.concurrent_stage(partial) };
        Ok(bound.stage(move || FinalStage::new(&plan)).concurrent_stage(|| GatherStage))
    }
}
