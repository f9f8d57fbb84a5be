//! Groups of rows and their aggregates in memory, for `group_by` and `window`.
//!
//! Unfinished groups travel and are stored as *states*: rows of a key and the running values of
//! its aggregates.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, new_null_array};
use arrow::datatypes::{FieldRef, Schema, SchemaRef};
use indexmap::IndexMap;
use tokio::task::spawn_blocking;

use crate::error::{Error, Result};
use crate::expr::{Accumulators, Aggregates, Scope};
use crate::row::{batch, types};
use crate::state::{KeyTable, Order, Store};
use crate::step::{Binder, Output, Sql};

/// A step's keys and aggregates, bound to its input.
pub(crate) struct Grouping {
    pub keys: Vec<usize>,
    pub key_fields: Vec<FieldRef>,
    pub aggregates: Arc<Aggregates>,
    /// The keys, then the aggregates.
    pub results: SchemaRef,
    /// What gives its states their meaning.
    pub shape: String,
    pub store: Store,
    pub(super) states: SchemaRef,
    pub(super) states_by_key: Arc<Order>,
    pub(super) results_by_key: Arc<Order>,
}

impl Grouping {
    pub fn bind(
        binder: &mut Binder,
        keys: &[String],
        named: &IndexMap<String, Sql>,
    ) -> Result<Arc<Self>> {
        if keys.is_empty() && named.is_empty() {
            return Err(Error::invalid("there are neither `keys` nor `aggregates`"));
        }
        let (keys, key_fields) = binder.keys(keys)?;
        Self::new(binder, keys, key_fields, named)
    }

    /// The keys may be columns that the step puts after those of its input.
    pub fn new(
        binder: &mut Binder,
        keys: Vec<usize>,
        key_fields: Vec<FieldRef>,
        named: &IndexMap<String, Sql>,
    ) -> Result<Arc<Self>> {
        let compile = |scope: Scope| Aggregates::new(named, &key_fields, scope).map(Arc::new);
        let text = format!("{named:?} by {key_fields:?}");
        let aggregates =
            binder.compile(|scope| scope.remembered(&text, compile), |it| it.uses())?;
        let results =
            types::schema_of(key_fields.iter().cloned().chain(aggregates.result_fields()))?;
        let states: Vec<_> = key_fields.iter().cloned().chain(aggregates.state_fields()).collect();
        let states = Arc::new(Schema::new(states));
        let shape = format!(
            "({}) by ({})",
            Vec::from_iter(named.values().map(Sql::as_str)).join(", "),
            Vec::from_iter(key_fields.iter().map(|field| field.name().as_str())).join(", ")
        );
        Ok(Arc::new(Self {
            states_by_key: Order::ascending(&states, 0..keys.len())?,
            results_by_key: Order::ascending(&results, 0..keys.len())?,
            aggregates,
            store: binder.store(),
            keys,
            key_fields,
            states,
            results,
            shape,
        }))
    }

    /// States from a checkpoint.
    pub fn restored(&self, saved: &RecordBatch) -> Result<RecordBatch> {
        batch::restored(&self.states, saved)
    }
}

/// Groups in memory.
pub(crate) struct Groups {
    grouping: Arc<Grouping>,
    keys: KeyTable,
    accumulators: Accumulators,
}

impl Groups {
    pub fn new(grouping: &Arc<Grouping>) -> Result<Self> {
        Ok(Self {
            grouping: Arc::clone(grouping),
            keys: KeyTable::new(&grouping.key_fields),
            accumulators: grouping.aggregates.accumulators()?,
        })
    }

    /// The one group that there can be without any row. Its keys are null.
    pub fn of_nothing(grouping: &Arc<Grouping>) -> Result<Self> {
        let mut groups = Self::new(grouping)?;
        let keys = grouping.key_fields.iter().map(|key| new_null_array(key.data_type(), 1));
        groups.keys.insert(&Vec::from_iter(keys), 1)?;
        groups.accumulators.touch(1)?;
        Ok(groups)
    }

    /// The groups in `slot`, which are made if there are none.
    pub fn get<'a>(slot: &'a mut Option<Self>, grouping: &Arc<Grouping>) -> Result<&'a mut Self> {
        Ok(match slot {
            Some(groups) => groups,
            None => slot.insert(Self::new(grouping)?),
        })
    }

    /// Adds input rows, and rejects those for which an aggregate's argument fails.
    pub fn add(&mut self, rows: RecordBatch, output: &mut Output) -> Result<()> {
        let (rows, arguments) =
            output.isolate(rows, |rows| self.grouping.aggregates.arguments(rows))?;
        if rows.num_rows() == 0 {
            return Ok(());
        }
        let keys: Vec<ArrayRef> = batch::columns(&rows, &self.grouping.keys);
        let numbers = self.keys.insert(&keys, rows.num_rows())?;
        self.accumulators.update(&arguments, &numbers, self.keys.len())
    }

    pub fn merge(&mut self, states: &RecordBatch) -> Result<()> {
        let (keys, state) = states.columns().split_at(self.grouping.keys.len());
        let numbers = self.keys.insert(keys, states.num_rows())?;
        self.accumulators.merge(state, &numbers, self.keys.len())
    }

    pub fn len(&self) -> usize {
        self.keys.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// What to reserve for them.
    pub fn size(&self) -> usize {
        self.keys.size_when_grown() + 2 * self.accumulators.size()
    }

    /// Whether a cooperative task can finish and sort them in one turn.
    pub fn are_few(&self) -> bool {
        self.size() < 2 * batch::MOST_BYTES
    }

    /// Gives what `rows` makes of them, without holding up other tasks.
    pub async fn unload(self, rows: fn(Self) -> Result<RecordBatch>) -> Result<RecordBatch> {
        if self.are_few() { rows(self) } else { spawn_blocking(move || rows(self)).await? }
    }

    pub fn into_states(self) -> Result<RecordBatch> {
        let count = self.keys.len();
        let columns = [self.keys.into_columns()?, self.accumulators.take_state()?].concat();
        batch::new(Arc::clone(&self.grouping.states), columns, count)
    }

    pub fn into_results(self) -> Result<RecordBatch> {
        let count = self.keys.len();
        let columns = self.accumulators.finish(self.keys.into_columns()?, count)?;
        batch::new(Arc::clone(&self.grouping.results), columns, count)
    }
}
