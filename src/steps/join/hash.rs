//! The stages of a hash join: one builds the table, all cores probe it, and for a right or full
//! join a last one adds the rows that were never matched.
//!
//! If the table outgrows the budget, both sides are numbered, sorted by key and merged, and the
//! result is sorted by those numbers. So the rows and their order are the same.

use std::sync::Arc;

use arrow::array::RecordBatch;
use tokio::task::spawn_blocking;

use super::matching::Matching;
use super::merge::{Merger, Turn};
use super::table::{Probe, Table};
use super::{LEFT, RIGHT};
use crate::error::Result;
use crate::row::batch;
use crate::state::{Merge, Numbering, Order, Sorter, Store};
use crate::step::{Bound, Flow, Input, Output, Step};

pub(super) fn add_stages(bound: Bound, matching: Arc<Matching>, store: Store) -> Bound {
    let keeps_right = matching.sides[RIGHT].is_kept;
    let build = move || BuildStage {
        phase: Some(Phase::Building(Table::new(&matching, &store))),
        matching: Arc::clone(&matching),
        store: store.clone(),
    };
    let bound = bound.stage(build).concurrent_stage(|| ProbeStage(None));
    if keeps_right { bound.stage(|| UnmatchedStage) } else { bound }
}

/// Left rows, and the table to look them up in.
struct Question(Arc<Table>, RecordBatch);

/// Follows the last [`Question`].
struct NoMoreQuestions(Arc<Table>);

struct BuildStage {
    matching: Arc<Matching>,
    store: Store,
    /// Taken for the length of a turn.
    phase: Option<Phase>,
}

enum Phase {
    Building(Table),
    Probing(Arc<Table>),
    /// Each side's numbered rows, by key.
    Sorting(Box<[(Numbering, Sorter); 2]>),
    Merging(Box<([Merge; 2], Merger, Sorter)>),
    Emitting(Merge),
    Done,
}

impl Step for BuildStage {
    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        // The left side is read only when the right has ended.
        let side = if input.port(RIGHT).is_ended() { LEFT } else { RIGHT };
        let rows = input.port(side).get_batch();
        if rows.is_none()
            && !input.is_ended()
            && !matches!((&self.phase, side), (Some(Phase::Building(_)), LEFT))
        {
            return Ok(Flow::NeedPort(side));
        }
        let phase = match (self.phase.take(), rows) {
            (Some(Phase::Building(table)), Some(rows)) => self.build(table, &rows).await?,
            (Some(Phase::Building(table)), None) => {
                Phase::Probing(spawn_blocking(|| table.finish()).await??)
            }
            (Some(Phase::Probing(table)), Some(rows)) => {
                output.put_item(Question(Arc::clone(&table), rows), batch::MOST_BYTES);
                Phase::Probing(table)
            }
            (Some(Phase::Probing(table)), None) => {
                if self.matching.sides[RIGHT].is_kept {
                    output.put_item(NoMoreQuestions(table), 0);
                }
                Phase::Done
            }
            (Some(Phase::Sorting(mut sides)), Some(rows)) => {
                let (numbering, sorter) = &mut sides[side];
                sorter.push(&numbering.apply(self.matching.shape(side, &rows)?)?).await?;
                Phase::Sorting(sides)
            }
            (Some(Phase::Sorting(sides)), None) => self.start_merging(*sides).await?,
            (Some(Phase::Merging(merging)), _) => merge(merging, output.batch_size()).await?,
            (Some(Phase::Emitting(merge)), _) => self.emit(merge, output).await?,
            (Some(Phase::Done) | None, _) => return Ok(Flow::Done),
        };
        self.phase = Some(phase);
        Ok(Flow::Continue)
    }
}

impl BuildStage {
    async fn build(&mut self, mut table: Table, rows: &RecordBatch) -> Result<Phase> {
        if table.add(&self.matching.shape(RIGHT, rows)?)? {
            return Ok(Phase::Building(table));
        }
        let numbered = self.matching.numbered();
        let side = |side: usize| -> Result<_> {
            let sorter = Sorter::new(&numbered.by_key(side)?, &self.store);
            Ok((Numbering::new(&self.matching.sides[side].schema), sorter))
        };
        let (left, (mut numbering, mut sorter)) = (side(LEFT)?, side(RIGHT)?);
        for rows in std::mem::take(&mut table.batches) {
            sorter.push(&numbering.apply(rows)?).await?;
        }
        Ok(Phase::Sorting(Box::new([left, (numbering, sorter)])))
    }

    /// Where the numbered output has the number of the left row and of the right one.
    fn numbers(&self) -> [usize; 2] {
        let left = self.matching.width(LEFT);
        [left, left + 1 + self.matching.width(RIGHT)]
    }

    async fn start_merging(
        &mut self,
        [mut left, mut right]: [(Numbering, Sorter); 2],
    ) -> Result<Phase> {
        let numbered = Arc::new(self.matching.numbered());
        let merger = Merger::new(&numbered, &numbered.by_key(LEFT)?, &self.store);
        let sorter = Sorter::new(&Order::ascending(&numbered.output, self.numbers())?, &self.store);
        Ok(Phase::Merging(Box::new((
            [left.1.finish().await?, right.1.finish().await?],
            merger,
            sorter,
        ))))
    }

    async fn emit(&mut self, mut merge: Merge, output: &mut Output) -> Result<Phase> {
        let Some(rows) = merge.next_batch().await? else { return Ok(Phase::Done) };
        let fields: Vec<usize> =
            (0..rows.num_columns()).filter(|it| !self.numbers().contains(it)).collect();
        output.put_batch(rows.project(&fields)?)?;
        Ok(Phase::Emitting(merge))
    }
}

async fn merge(mut merging: Box<([Merge; 2], Merger, Sorter)>, batch_size: usize) -> Result<Phase> {
    let (sides, merger, sorter) = &mut *merging;
    match merger.advance(batch_size).await? {
        Turn::Rows(rows) => sorter.push(&rows).await?,
        Turn::Needs(side) => merger.feed(side, sides[side].next_batch().await?)?,
        Turn::Done => return Ok(Phase::Emitting(sorter.finish().await?)),
    }
    Ok(Phase::Merging(merging))
}

/// Rows that were joined on disk pass.
struct ProbeStage(Option<Probe>);

impl Step for ProbeStage {
    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        if let Some(Question(table, rows)) = input.get_item() {
            self.0 = Some(Probe::new(table, &rows)?);
        } else if let Some(end) = input.get_item::<NoMoreQuestions>() {
            output.put_item(end, 0);
        } else if let Some(rows) = input.get_batch() {
            output.put_batch(rows)?;
        }
        if let Some(probe) = &mut self.0 {
            output.put_batch(probe.next(output.batch_size())?)?;
        }
        self.0.take_if(|probe| probe.is_done());
        Ok(if self.0.is_some() { Flow::Continue } else { Flow::NeedInput })
    }
}

/// The order of rows is kept, so when the end arrives here every probe has finished.
struct UnmatchedStage;

impl Step for UnmatchedStage {
    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        if let Some(NoMoreQuestions(table)) = input.get_item() {
            output.put_batch(spawn_blocking(move || table.unmatched()).await??)?;
        } else if let Some(rows) = input.get_batch() {
            output.put_batch(rows)?;
        }
        Ok(Flow::NeedInput)
    }
}
