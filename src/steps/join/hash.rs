//! The stages of a hash join: one builds the table, and all cores probe it.
//!
//! If the table outgrows the budget, both sides are numbered, sorted by key and merged, and the
//! result is sorted by those numbers. So the rows and their order are the same.
//!
//! A checkpoint holds no table, only the rows to build it from again.

use std::sync::Arc;

use arrow::array::RecordBatch;
use tokio::task::spawn_blocking;

use super::matching::Matching;
use super::merge::{Merger, Turn};
use super::table::{Probe, Table};
use super::{LEFT, RIGHT};
use crate::error::Result;
use crate::row::batch;
use crate::state::{Block, Merge, Numbering, Order, Sorter, Store};
use crate::step::{Bound, Context, Flow, Input, Output, Snapshot, Step};

pub(super) fn add_stages(bound: Bound, matching: Arc<Matching>, store: Store) -> Bound {
    let build = move || BuildStage {
        phase: Some(Phase::Building(Box::new(Table::new(&matching, &store)))),
        matching: Arc::clone(&matching),
        store: store.clone(),
        unsent: None,
        is_blocking: false,
        log: None,
    };
    bound.stage(build).concurrent_stage(|| ProbeStage(None))
}

/// Left rows, and the table to look them up in.
struct Question(Arc<Table>, RecordBatch);

struct BuildStage {
    matching: Arc<Matching>,
    store: Store,
    /// Taken for the length of a turn.
    phase: Option<Phase>,
    /// Numbered output that was joined on disk, in order.
    unsent: Option<Merge>,
    /// Whether it has held input rows back, also before a restore.
    is_blocking: bool,
    /// `None` without checkpoints.
    log: Option<Log>,
}

#[derive(Default)]
struct Log {
    /// Each side's rows, as they came, that may still give output.
    rows: [Vec<Block>; 2],
    /// The keys of the table that have been matched, if its other rows are wanted.
    matched: Vec<Block>,
}

enum Phase {
    Building(Box<Table>),
    Probing(Arc<Table>),
    /// Each side's numbered rows, by key.
    Sorting(Box<[(Numbering, Sorter); 2]>),
    Merging(Box<([Merge; 2], Merger, Sorter)>),
    Done,
}

impl Step for BuildStage {
    async fn init(&mut self, context: &mut Context) -> Result<()> {
        let (restored, mut log) = (context.restored(), Log::default());
        for block in restored.keyed_blocks("matched") {
            let keys = &self.matching.key_fields;
            let schema =
                self.matching.sides[LEFT].schema.project(&Vec::from_iter(0..keys.len()))?;
            let saved = restored.owned_rows(&block, keys).await?;
            self.store
                .append(&mut log.matched, batch::restored(&Arc::new(schema), &saved)?)
                .await?;
        }
        self.is_blocking = restored.all()?.contains(&true);
        self.log = context.is_checkpointed().then_some(log);
        let unsent = restored.blocks("unsent");
        if !unsent.is_empty() {
            let mut sorter = self.output_sorter()?;
            for block in unsent {
                sorter.restore(block.load().await?).await?;
            }
            self.unsent = Some(sorter.finish().await?);
        }
        Ok(())
    }

    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        if self.is_blocking {
            output.start_blocking()?;
        }
        if self.emit(output).await? {
            return Ok(Flow::Continue);
        }
        // The left side is read only when the right has ended, and the table is finished.
        let side = if input.port(RIGHT).is_ended() { LEFT } else { RIGHT };
        let is_built = matches!((&self.phase, side), (Some(Phase::Building(_)), LEFT));
        let rows = if is_built { None } else { input.port(side).get_batch() };
        if rows.is_none() && !input.is_ended() && !is_built {
            return Ok(Flow::NeedPort(side));
        }
        if let (Some(log), Some(rows)) = (&mut self.log, &rows)
            && !matches!(self.phase, Some(Phase::Probing(_)))
        {
            self.store.append(&mut log.rows[side], rows.clone()).await?;
        }
        let phase = match (self.phase.take(), rows) {
            (Some(Phase::Building(table)), Some(rows)) => self.build(table, &rows).await?,
            (Some(Phase::Building(table)), None) => self.start_probing(*table).await?,
            (Some(Phase::Probing(table)), Some(rows)) => {
                self.note_matches(&table, &rows).await?;
                output.put_item(Question(Arc::clone(&table), rows), batch::MOST_BYTES);
                Phase::Probing(table)
            }
            (Some(Phase::Probing(table)), None) => {
                if self.matching.sides[RIGHT].is_kept {
                    output.put_batch(spawn_blocking(move || table.unmatched()).await??)?;
                }
                self.finish()
            }
            (Some(Phase::Sorting(mut sides)), Some(rows)) => {
                let (numbering, sorter) = &mut sides[side];
                sorter.push(&numbering.apply(self.matching.shape(side, &rows)?)?).await?;
                Phase::Sorting(sides)
            }
            (Some(Phase::Sorting(sides)), None) => self.start_merging(*sides).await?,
            (Some(Phase::Merging(merging)), _) => self.merge(merging, output.batch_size()).await?,
            (Some(Phase::Done) | None, _) => return Ok(Flow::Done),
        };
        self.phase = Some(phase);
        Ok(Flow::Continue)
    }

    async fn snapshot(&mut self, to: &mut Snapshot) -> Result<()> {
        to.put_blocks("unsent", self.unsent.iter().flat_map(Merge::blocks));
        if let Some(Log { rows, matched }) = &self.log {
            to.put_blocks("matched", matched.iter().cloned());
            [LEFT, RIGHT]
                .into_iter()
                .for_each(|side| to.put_unread_blocks(side, rows[side].iter().cloned()));
        }
        if self.is_blocking { to.put(&true) } else { Ok(()) }
    }
}

impl BuildStage {
    async fn build(&mut self, mut table: Box<Table>, rows: &RecordBatch) -> Result<Phase> {
        // A merge knows nothing of earlier matches. The table fitted when those were made.
        let was_probed = self.log.as_ref().is_some_and(|log| !log.matched.is_empty());
        if table.add(&self.matching.shape(RIGHT, rows)?)? || was_probed {
            return Ok(Phase::Building(table));
        }
        self.is_blocking = true;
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

    async fn start_probing(&mut self, table: Table) -> Result<Phase> {
        let table = spawn_blocking(|| table.finish()).await??;
        for block in self.log.iter().flat_map(|log| &log.matched) {
            table.mark(&block.load().await?)?;
        }
        Ok(Phase::Probing(table))
    }

    /// This is done here, in order, so that a snapshot has exactly the matches before its barrier.
    async fn note_matches(&mut self, table: &Table, rows: &RecordBatch) -> Result<()> {
        if self.matching.sides[RIGHT].is_kept {
            let keys = self
                .matching
                .shape(LEFT, rows)?
                .project(&Vec::from_iter(0..self.matching.key_fields.len()))?;
            let new = table.mark(&keys)?;
            if let Some(log) = &mut self.log {
                self.store.append(&mut log.matched, new).await?;
            }
        }
        Ok(())
    }

    /// All output has been made. A table that every copy has is kept, for a restore with more.
    fn finish(&mut self) -> Phase {
        if let Some(log) = &mut self.log {
            let table = if self.matching.sides[RIGHT].is_kept {
                Vec::new()
            } else {
                std::mem::take(&mut log.rows[RIGHT])
            };
            *log = Log { rows: [Vec::new(), table], matched: Vec::new() };
        }
        Phase::Done
    }

    fn output_sorter(&self) -> Result<Sorter> {
        Ok(Sorter::new(
            &Order::ascending(&self.matching.numbered().output, self.matching.numbers())?,
            &self.store,
        ))
    }

    async fn start_merging(
        &mut self,
        [mut left, mut right]: [(Numbering, Sorter); 2],
    ) -> Result<Phase> {
        let numbered = Arc::new(self.matching.numbered());
        let merger = Merger::new(&numbered, &numbered.by_key(LEFT)?, &self.store);
        let sides = [left.1.finish().await?, right.1.finish().await?];
        Ok(Phase::Merging(Box::new((sides, merger, self.output_sorter()?))))
    }

    async fn merge(
        &mut self,
        mut merging: Box<([Merge; 2], Merger, Sorter)>,
        batch_size: usize,
    ) -> Result<Phase> {
        let (sides, merger, sorter) = &mut *merging;
        match merger.advance(batch_size).await? {
            Turn::Rows(rows) => sorter.push(&rows).await?,
            Turn::Needs(side) => merger.feed(side, sides[side].next_batch().await?)?,
            Turn::Done => {
                self.unsent = Some(sorter.finish().await?);
                return Ok(self.finish());
            }
        }
        Ok(Phase::Merging(merging))
    }

    /// Whether there was anything unsent.
    async fn emit(&mut self, output: &mut Output) -> Result<bool> {
        let Some(unsent) = &mut self.unsent else { return Ok(false) };
        match unsent.next_batch().await? {
            Some(rows) => {
                let fields: Vec<usize> = (0..rows.num_columns())
                    .filter(|it| !self.matching.numbers().contains(it))
                    .collect();
                output.put_batch(rows.project(&fields)?)?;
            }
            None => self.unsent = None,
        }
        Ok(true)
    }
}

/// Rows that are joined already pass.
struct ProbeStage(Option<Probe>);

impl Step for ProbeStage {
    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        if let Some(Question(table, rows)) = input.get_item() {
            self.0 = Some(Probe::new(table, &rows)?);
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
