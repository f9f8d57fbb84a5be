//! What a run's first sample showed. A run that resumes goes by that, since its own sample may be
//! of other rows.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use arrow::datatypes::Field;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::{ColumnPlan, Evidence};
use crate::error::Result;
use crate::row::Type;
use crate::row::notation::{Habits, Notation};

/// It is stored in checkpoints.
#[derive(Serialize, Deserialize)]
pub(crate) struct Findings {
    /// What was sampled. They say nothing of other files.
    pub source: String,
    columns: IndexMap<String, Column>,
}

#[derive(Serialize, Deserialize)]
struct Column {
    /// `None` for a column of only nulls.
    kind: Option<String>,
    notation: Notation,
    metadata: BTreeMap<String, String>,
}

impl Findings {
    pub fn new(source: String, plans: &[ColumnPlan]) -> Self {
        let column = |plan: &ColumnPlan| Column {
            kind: (plan.kind != Type::Null).then(|| plan.kind.to_string()),
            notation: plan.notation,
            metadata: plan.field.metadata().iter().map(|it| (it.0.clone(), it.1.clone())).collect(),
        };
        Self { source, columns: plans.iter().map(|it| (it.name.clone(), column(it))).collect() }
    }

    /// The columns that there were, and then any that have been declared since. That suits a format
    /// whose records name their values.
    pub fn arrange(&self, columns: Vec<Evidence>) -> Vec<Evidence> {
        let mut now =
            IndexMap::<_, _>::from_iter(columns.into_iter().map(|it| (it.name.clone(), it)));
        let take =
            |name: &String| now.swap_remove(name).unwrap_or_else(|| Evidence::new(name, None));
        let mut columns = Vec::from_iter(self.columns.keys().map(take));
        columns.extend(now.into_values().filter(|it| it.declared.is_some()));
        columns
    }

    /// The plan that a column had, unless it is new or its declared or stored type has changed.
    pub(super) fn plan(&self, evidence: &Evidence, given: Habits) -> Result<Option<ColumnPlan>> {
        let Some(column) = self.columns.get(&evidence.name) else { return Ok(None) };
        let kind = column.kind.as_deref().map_or(Ok(Type::Null), str::parse)?;
        if evidence.known().is_some_and(|known| known != kind) {
            return Ok(None);
        }
        let metadata = HashMap::<String, String>::from_iter(column.metadata.clone());
        let field = Field::clone(&kind.field(&evidence.name)).with_metadata(metadata);
        let notation = column.notation.unless(given, kind);
        ColumnPlan::new(Arc::new(field), evidence.declared.as_ref(), notation).map(Some)
    }
}
