use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

use arrow::array::{Array, BinaryArray, RecordBatch};
use arrow::compute::interleave_record_batch;
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use super::sort_key;
use crate::error::{Error, Result, every};
use crate::row::conform::{self, Conformer};
use crate::row::{Row, batch, types};
use crate::state::{CheckpointMode, Order};
use crate::step::{
    Binder, Bound, Context, Flow, Input, Output, Ports, Reads, Snapshot, Step, StepConfig,
};
use crate::steps::strings;

/// Makes one sorted stream of several, without holding their rows.
///
/// Fields are matched by name. Of rows with equal keys, those of an earlier input come first.
///
/// ```
/// use samovar::steps::MergeSorted;
///
/// let timeline = MergeSorted::new(["orders", "returns"], ["at"]);
/// ```
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MergeSorted {
    /// The steps or ports to read.
    inputs: Vec<String>,
    /// What each input is sorted by, as in a `sort` step.
    keys: Vec<String>,
    /// Pass on a row that is out of order, rather than fail. The output is then not sorted.
    #[serde(default)]
    allow_unsorted: bool,
}

impl MergeSorted {
    /// Reads these steps or ports, which are sorted by these keys.
    pub fn new(
        inputs: impl IntoIterator<Item = impl Into<String>>,
        keys: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        Self { inputs: strings(inputs), keys: strings(keys), allow_unsorted: false }
    }

    /// Passes on a row that is out of order, rather than fail.
    #[must_use]
    pub fn allow_unsorted(self) -> Self {
        Self { allow_unsorted: true, ..self }
    }
}

#[async_trait]
impl StepConfig for MergeSorted {
    fn ports(&self) -> Ports {
        self.inputs.iter().fold(Ports::source(), Ports::input)
    }

    async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
        if self.inputs.is_empty() || self.keys.is_empty() {
            return Err(Error::invalid("it needs `inputs` and `keys`"));
        }
        let names = self.inputs.iter().map(String::as_str);
        let schema = conform::unify(&Vec::from_iter(names.zip(binder.inputs().iter().cloned())))?;
        let keys =
            every(self.keys.iter().map(|it| sort_key(it, |name| types::position(&schema, name))))?;
        for (position, _) in &keys {
            for port in 0..self.inputs.len() {
                binder.field_on(port, schema.field(*position).name())?;
            }
        }
        let order = Order::new(&schema, &keys)?;
        let positions = Vec::from_iter(keys.iter().map(|(position, _)| *position));
        let bound = Bound::new(Arc::clone(&schema))
            .reads(Reads::NamedAndPassesTheRest)
            .blocking()
            .single("it reads its inputs in order");
        let bound = match binder.checkpoint_mode() {
            Some(CheckpointMode::AtLeastOnce) => {
                bound.not_resumable("in at-least-once mode rows come again, out of order")
            }
            _ => bound.resumable_as(format!("merge by {}", self.keys.join(", "))),
        };
        let config = self.clone();
        Ok(bound.stage(move || {
            let cursor = |name: &String| Cursor {
                name: name.clone(),
                conformer: Conformer::new(Arc::clone(&schema)),
                rows: RecordBatch::new_empty(Arc::clone(&schema)),
                keys: BinaryArray::new_null(0),
                next: 0,
            };
            MergeStep {
                cursors: config.inputs.iter().map(cursor).collect(),
                order: Arc::clone(&order),
                checked: (!config.allow_unsorted).then(|| positions.clone()),
            }
        }))
    }
}

struct MergeStep {
    cursors: Vec<Cursor>,
    order: Arc<Order>,
    /// The positions of the keys, if rows must be in order.
    checked: Option<Vec<usize>>,
}

struct Cursor {
    name: String,
    conformer: Conformer,
    rows: RecordBatch,
    keys: BinaryArray,
    next: usize,
}

impl MergeStep {
    fn feed(&mut self, port: usize, rows: RecordBatch) -> Result<()> {
        let cursor = &mut self.cursors[port];
        let rows = cursor.conformer.apply(rows)?;
        let keys = self.order.keys(&rows)?;
        if let Some(positions) = &self.checked
            && let Some(index) = Order::first_too_late(&cursor.keys, &keys)
        {
            let (name, row) = (&cursor.name, Row { batch: &rows.project(positions)?, index });
            let error = format!("`{name}` is not sorted by the keys: {row} comes too late");
            return Err(Error::new(error).help("put a `sort` after it"));
        }
        (cursor.rows, cursor.keys, cursor.next) = (rows, keys, 0);
        Ok(())
    }

    /// Takes rows, each as its port and its position, until one batch has none left.
    fn take(&mut self) -> Vec<(usize, usize)> {
        let head = |port: usize, row| {
            let keys = &self.cursors[port].keys;
            (row < keys.len()).then(|| Reverse((keys.value(row), port, row)))
        };
        let heads = self.cursors.iter().enumerate().filter_map(|(port, it)| head(port, it.next));
        let (mut heads, mut taken) = (BinaryHeap::from_iter(heads), Vec::new());
        while let Some(mut least) = heads.peek_mut() {
            let Reverse((_, port, row)) = *least;
            taken.push((port, row));
            let Some(next) = head(port, row + 1) else { break };
            *least = next;
        }
        taken.iter().for_each(|(port, row)| self.cursors[*port].next = row + 1);
        taken
    }
}

impl Step for MergeStep {
    async fn init(&mut self, context: &mut Context) -> Result<()> {
        for port in 0..self.cursors.len() {
            if let Some(saved) = context.restored().rows(&format!("last {port}")).await?.pop() {
                self.feed(port, batch::restored(self.cursors[port].rows.schema_ref(), &saved)?)?;
                self.cursors[port].next = 1;
            }
        }
        Ok(())
    }

    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        for port in 0..self.cursors.len() {
            if self.cursors[port].next == self.cursors[port].keys.len() {
                match input.port(port).get_batch() {
                    Some(rows) => self.feed(port, rows)?,
                    None if input.port(port).is_ended() => {}
                    None => return Ok(Flow::NeedPort(port)),
                }
            }
        }
        let taken = self.take();
        let batches = Vec::from_iter(self.cursors.iter().map(|cursor| &cursor.rows));
        if taken.is_empty() {
            return Ok(Flow::Done);
        }
        output.put_batch(interleave_record_batch(&batches, &taken)?)?;
        Ok(Flow::Continue)
    }

    async fn snapshot(&mut self, to: &mut Snapshot) -> Result<()> {
        for (port, Cursor { rows, next, .. }) in self.cursors.iter().enumerate() {
            if let Some(last) = next.checked_sub(1) {
                to.put_rows(&format!("last {port}"), rows.slice(last, 1));
            }
            to.put_unread(port, rows.slice(*next, rows.num_rows() - next));
        }
        Ok(())
    }
}
