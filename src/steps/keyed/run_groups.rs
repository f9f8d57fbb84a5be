//! `group_by` for consecutive rows. Only the last group is open, and the others go on at once.

use std::collections::VecDeque;
use std::iter::repeat_n;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt32Array, new_null_array};
use arrow::compute::{concat_batches, take_arrays};
use arrow::datatypes::SchemaRef;

use super::Grouping;
use super::runs::Runs;
use crate::error::Result;
use crate::expr::Accumulators;
use crate::row::batch;
use crate::state::Block;
use crate::step::{Context, Flow, Input, Output, Snapshot, Step};

pub(super) struct RunGroups {
    grouping: Arc<Grouping>,
    runs: Runs,
    /// Whether there is a row even for no input.
    gives_a_row: bool,
    /// Those of the last group, whose number is zero.
    open: Option<Accumulators>,
    /// If the input rows are put out.
    kept: Option<Kept>,
}

struct Kept {
    input: SchemaRef,
    /// The rows of the open group.
    open: Vec<Block>,
    /// The rows of one complete group, and its aggregates as one row.
    complete: VecDeque<Block>,
    aggregates: Vec<ArrayRef>,
    /// Output that follows those.
    next: Option<RecordBatch>,
    output: SchemaRef,
}

impl RunGroups {
    /// `kept` has the input's and the output's fields, if every row is to be put out.
    pub fn new(
        grouping: &Arc<Grouping>,
        runs: &Runs,
        gives_a_row: bool,
        kept: Option<[SchemaRef; 2]>,
    ) -> Self {
        let kept = kept.map(|[input, output]| {
            let (open, complete, aggregates, next) = Default::default();
            Kept { input, output, open, complete, aggregates, next }
        });
        Self { grouping: Arc::clone(grouping), runs: runs.clone(), gives_a_row, open: None, kept }
    }

    async fn add(&mut self, rows: RecordBatch, output: &mut Output) -> Result<()> {
        let grouping = Arc::clone(&self.grouping);
        let (rows, arguments) = output.isolate(rows, |rows| grouping.aggregates.arguments(rows))?;
        let starts = self.runs.starts(&rows)?;
        // The rows before the last start complete their groups.
        let last_start = starts.set_indices().last();
        let (end, count) = (last_start.unwrap_or(0), rows.num_rows());
        if last_start.is_some() && (end > 0 || self.open.is_some()) {
            let (starts, complete) = (starts.slice(0, end), rows.slice(0, end));
            let mut groups = usize::from(self.open.is_some());
            let numbers = Vec::from_iter(starts.iter().map(|is_start| {
                groups += usize::from(is_start);
                groups - 1
            }));
            if end > 0 {
                self.accumulators()?.update_in_order(&arguments.slice(0, end), &numbers, groups)?;
            }
            let keys = batch::filter(&complete.project(&grouping.keys)?, starts)?;
            let keys = concat_batches(keys.schema_ref(), [self.runs.last(), &keys])?;
            self.put_groups(keys.into_parts().1, groups, Some((complete, numbers)), output)?;
        }
        if end < count {
            let (rest, numbers) = (arguments.slice(end, count - end), vec![0; count - end]);
            self.accumulators()?.update_in_order(&rest, &numbers, 1)?;
            if let Some(kept) = &mut self.kept {
                grouping.store.append(&mut kept.open, rows.slice(end, count - end)).await?;
            }
        }
        self.runs.pass(&rows)
    }

    fn accumulators(&mut self) -> Result<&mut Accumulators> {
        Ok(match &mut self.open {
            Some(open) => open,
            slot => slot.insert(self.grouping.aggregates.accumulators()?),
        })
    }

    /// Ends `count` groups. `rows` are those of them that have not been kept, with their groups.
    fn put_groups(
        &mut self,
        keys: Vec<ArrayRef>,
        count: usize,
        rows: Option<(RecordBatch, Vec<usize>)>,
        output: &mut Output,
    ) -> Result<()> {
        let Some(open) = self.open.take() else { return Ok(()) };
        let mut results = open.finish(keys, count)?;
        let Some(kept) = &mut self.kept else { return output.put_columns(results, count) };
        let aggregates = results.split_off(self.grouping.keys.len());
        if let Some((rows, numbers)) = rows {
            kept.next = Some(kept.beside(rows, &aggregates, numbers)?);
        }
        kept.complete = std::mem::take(&mut kept.open).into();
        kept.aggregates = aggregates;
        Ok(())
    }

    fn end(&mut self, output: &mut Output) -> Result<()> {
        let mut keys = self.runs.last().columns().to_vec();
        if self.open.is_none() {
            self.accumulators()?.touch(1)?;
            keys.iter_mut().for_each(|key| *key = new_null_array(key.data_type(), 1));
        }
        self.runs.end();
        self.put_groups(keys, 1, None, output)
    }
}

impl Kept {
    fn beside(
        &self,
        rows: RecordBatch,
        aggregates: &[ArrayRef],
        groups: impl IntoIterator<Item = usize>,
    ) -> Result<RecordBatch> {
        let groups = UInt32Array::from_iter_values(groups.into_iter().map(|it| it as u32));
        let columns = [rows.into_parts().1, take_arrays(aggregates, &groups, None)?].concat();
        batch::new(Arc::clone(&self.output), columns, groups.len())
    }

    async fn next(&mut self) -> Result<Option<RecordBatch>> {
        let Some(block) = self.complete.pop_front() else { return Ok(self.next.take()) };
        let rows = batch::restored(&self.input, &block.load().await?)?;
        let groups = repeat_n(0, rows.num_rows());
        self.beside(rows, &self.aggregates, groups).map(Some)
    }
}

impl Step for RunGroups {
    async fn init(&mut self, context: &mut Context) -> Result<()> {
        let restored = context.restored();
        if let Some(saved) = restored.rows("states").await?.pop() {
            let states = self.grouping.restored(&saved)?;
            let keys = self.grouping.keys.len();
            self.accumulators()?.merge(&states.columns()[keys..], &[0], 1)?;
        }
        if let Some(kept) = &mut self.kept {
            kept.open = restored.blocks("rows");
        }
        self.runs.restore(restored).await
    }

    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        if let Some(kept) = &mut self.kept
            && let Some(rows) = kept.next().await?
        {
            output.put_batch(rows)?;
        } else if let Some(rows) = input.get_batch() {
            self.add(rows, output).await?;
        } else if input.is_ended() && (self.open.is_some() || self.gives_a_row) {
            self.end(output)?;
            // Restored after its last row, it would give one for no input.
            if self.kept.is_none() {
                return Ok(Flow::Done);
            }
        } else {
            return Ok(Flow::NeedInput);
        }
        Ok(Flow::Continue)
    }

    fn can_snapshot(&self) -> bool {
        self.kept.as_ref().is_none_or(|kept| kept.complete.is_empty() && kept.next.is_none())
    }

    async fn snapshot(&mut self, to: &mut Snapshot) -> Result<()> {
        if let Some(open) = self.open.take() {
            let state = open.take_state()?;
            self.accumulators()?.merge(&state, &[0], 1)?;
            let columns = [self.runs.last().columns(), &state].concat();
            to.put_rows("states", batch::new(Arc::clone(&self.grouping.states), columns, 1)?);
        }
        to.put_blocks("rows", self.kept.iter().flat_map(|kept| kept.open.iter().cloned()));
        self.runs.save(to);
        Ok(())
    }
}
