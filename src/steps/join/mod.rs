//! Steps that match the rows of their main input, the *left* side, with those of a table, the
//! *right* side.
//!
//! `matching` says what goes into an output row. `hash` holds the right side in a `table`; when
//! that does not fit, it sorts both sides and lets `merge` match them.

mod compare;
mod hash;
mod lookup;
mod matching;
mod merge;
mod pairs;
mod spread;
mod table;

use std::sync::Arc;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

pub use compare::Compare;
pub use lookup::{Duplicates, Lookup};
pub(super) use matching::Matching;
pub(super) use pairs::{Pairs, key_and_field_builders};

use super::keyed::sort_key;
use crate::error::{Error, Result, every};
use crate::state::{CheckpointMode, Order};
use crate::step::{Binder, Bound, Ports, Reads, Share, StepConfig};

pub(super) const LEFT: usize = 0;
pub(super) const RIGHT: usize = 1;

/// Gives a row for each pair of an input row and a table row whose keys are equal.
///
/// It has the input's fields, then the table's without its keys; one whose name is taken gets the
/// suffix `_right`. By default a null key matches nothing. Rows keep the input's order.
///
/// ```
/// use samovar::steps::{Join, JoinType};
///
/// let lines = Join::new("products").key("sku").kind(JoinType::Left);
/// ```
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Join {
    /// The step or port that gives the table.
    table: String,
    /// The fields that must be equal: a list, or a map of `input field: table field`.
    #[serde(default)]
    keys: Pairs,
    /// The table's fields to add: a list, or a map of `table field: new name`. By default, all but
    /// its keys.
    fields: Option<Pairs>,
    /// Which rows without a match are kept.
    #[serde(default, rename = "type")]
    pub(super) kind: JoinType,
    /// How matches are found.
    #[serde(default)]
    method: JoinMethod,
    /// For `method: merge`, the input's keys as a `sort` step has them, such as `id desc`. By
    /// default, ascending with nulls last.
    #[serde(default)]
    sorted_by: Vec<String>,
    /// Let a null key match a null key.
    #[serde(default)]
    nulls_match: bool,
    /// Keep the keys of each side as they are, like its other fields.
    #[serde(default)]
    keep_keys: bool,
}

/// Which rows without a match a [`Join`] keeps. The other side's fields are then null.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum JoinType {
    /// None.
    #[default]
    Inner,
    /// Those of the input.
    Left,
    /// Those of the table.
    Right,
    /// Those of both.
    Full,
    /// There are no keys: every row matches every other.
    Cross,
}

/// How a [`Join`] finds matches.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum JoinMethod {
    /// Reads the whole table first. Its rows without a match come last.
    #[default]
    Hash,
    /// Reads both sides in step. Both must be sorted by the keys; if not, the run fails.
    Merge,
}

impl JoinType {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Inner => "inner join",
            Self::Left => "left join",
            Self::Right => "right join",
            Self::Full => "full join",
            Self::Cross => "cross join",
        }
    }
}

impl Join {
    /// An inner hash join with the rows of this step or port.
    pub fn new(table: impl Into<String>) -> Self {
        let (keys, kind, method, sorted_by, nulls_match, keep_keys) = Default::default();
        Self {
            table: table.into(),
            keys,
            fields: None,
            kind,
            method,
            sorted_by,
            nulls_match,
            keep_keys,
        }
    }

    key_and_field_builders!();

    /// Sets which rows without a match are kept.
    #[must_use]
    pub fn kind(self, kind: JoinType) -> Self {
        Self { kind, ..self }
    }

    /// Sets how matches are found.
    #[must_use]
    pub fn method(self, method: JoinMethod) -> Self {
        Self { method, ..self }
    }

    /// Says how both sides of a merge are sorted, by keys such as `id desc`.
    #[must_use]
    pub fn sorted_by(self, keys: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { sorted_by: super::strings(keys), ..self }
    }

    /// Lets a null key match a null key.
    #[must_use]
    pub fn nulls_match(self) -> Self {
        Self { nulls_match: true, ..self }
    }

    /// Keeps the keys of each side as they are.
    #[must_use]
    pub fn keep_keys(self) -> Self {
        Self { keep_keys: true, ..self }
    }

    /// For a step that has the same options, and finds the matches in its own way.
    pub(super) fn of(table: &str, keys: &Pairs, fields: Option<&Pairs>, kind: JoinType) -> Self {
        Self { keys: keys.clone(), fields: fields.cloned(), kind, ..Self::new(table) }
    }

    pub(super) fn check_keys(&self) -> Result<()> {
        match (self.kind == JoinType::Cross, self.keys.0.is_empty()) {
            (true, false) => Err(Error::invalid("a cross join has no keys").about("keys")),
            (false, true) => {
                Err(Error::invalid("`keys` is missing").help("list the fields that must be equal"))
            }
            _ => Ok(()),
        }
    }

    /// The order of the sides of a merge.
    fn order(&self, matching: &Matching, binder: &mut Binder) -> Result<Arc<Order>> {
        if self.sorted_by.is_empty() {
            return matching.by_key(LEFT);
        }
        let sorted =
            every(self.sorted_by.iter().map(|it| sort_key(it, |name| binder.field(name))))?;
        let keys = every(self.keys.0.iter().map(|(name, _)| binder.field(name)))?;
        if !sorted.iter().map(|(position, _)| position).eq(&keys) {
            return Err(Error::invalid("`sorted_by` must list the input's keys, in their order")
                .about("sorted_by"));
        }
        let keys = Vec::from_iter(sorted.into_iter().map(|(_, options)| options).enumerate());
        Order::new(&matching.sides[LEFT].schema, &keys)
    }

    /// `only` picks one match of several.
    fn bind_with(&self, only: Option<Duplicates>, binder: &mut Binder) -> Result<Bound> {
        self.check_keys()?;
        let (matching, keys) = Matching::bind(self, only, binder)?;
        let (matching, store) = (Arc::new(matching), binder.store());
        let spread = spread::of_hash_join(binder, &matching, &keys);
        // A lookup's table is usually small, and its input may be skewed.
        let shares = if only.is_some() || self.kind == JoinType::Cross {
            [Share::Any, Share::All]
        } else {
            keys.map(Share::Keys)
        };
        let bound = Bound::new(Arc::clone(&matching.output))
            .reads(Reads::NamedAndPassesTheRest)
            .shares(shares);
        let keys: Vec<String> =
            self.keys.0.iter().map(|(left, right)| format!("{left} = {right}")).collect();
        let name = if only.is_some() { "lookup" } else { self.kind.name() };
        let is_merge = self.method == JoinMethod::Merge;
        let mut shape =
            format!("{name}{} on {}", if is_merge { " by merge" } else { "" }, keys.join(", "));
        if self.nulls_match {
            shape += ", where nulls match";
        }
        if !self.sorted_by.is_empty() {
            if !is_merge {
                return Err(Error::invalid("`sorted_by` means nothing without `method: merge`")
                    .about("sorted_by"));
            }
            shape += &format!(", sorted by {}", self.sorted_by.join(", "));
        }
        let bound = bound.resumable_as(shape);
        Ok(match self.method {
            JoinMethod::Hash if matching.sides[RIGHT].is_kept => {
                hash::add_stages(bound.outside_loops().spreads(spread), matching, store)
            }
            JoinMethod::Hash => hash::add_stages(bound.spreads(spread), matching, store),
            JoinMethod::Merge => {
                let order = self.order(&matching, binder)?;
                let bound = bound.outside_loops().single("a merge reads both sides in order");
                let bound = match binder.checkpoint_mode() {
                    Some(CheckpointMode::AtLeastOnce) => bound.not_resumable(
                        "in at-least-once mode rows come again, out of order; use `method: hash`",
                    ),
                    _ => bound,
                };
                bound.stage(move || merge::MergeStep(merge::Merger::new(&matching, &order, &store)))
            }
        })
    }
}

#[async_trait]
impl StepConfig for Join {
    fn ports(&self) -> Ports {
        Ports::default().input(&self.table)
    }

    async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
        self.bind_with(None, binder)
    }
}
