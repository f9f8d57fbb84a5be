//! Tumbling and sliding windows.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use arrow::array::{RecordBatch, UInt32Array};
use arrow::buffer::BooleanBuffer;
use serde::{Deserialize, Serialize};

use super::Plan;
use super::grid::Grid;
use super::panes::Panes;
use super::top::Ranker;
use crate::error::Result;
use crate::row::{Time, batch};
use crate::state::Block;
use crate::step::{Context, Flow, Input, Output, Snapshot, Step};
use crate::steps::keyed::{Merger, Results};
use crate::steps::time::progress::Progress;

/// Some of a batch's rows.
type Indices = Vec<u32>;

pub(super) struct FixedStep {
    plan: Arc<Plan>,
    grid: Grid,
    panes: Panes,
    /// The start of the earliest window that has not fired.
    next: Progress,
    /// The window that starts there, once it is firing.
    firing: Option<Firing>,
}

struct Firing {
    /// The states that are still to be merged.
    states: VecDeque<Block>,
    merger: Merger,
    results: Option<Results>,
    ranker: Option<Ranker>,
}

/// The states of each pane are saved beside it.
#[derive(Serialize, Deserialize)]
struct Saved {
    next: Progress,
    panes: Vec<i64>,
}

impl FixedStep {
    pub fn new(plan: &Arc<Plan>, grid: Grid) -> Self {
        let (panes, next) =
            (Panes::new(&plan.grouping), Progress::new(grid.first_after(Time::MIN)));
        Self { plan: Arc::clone(plan), grid, panes, next, firing: None }
    }

    async fn add(&mut self, rows: RecordBatch, watermark: Time, output: &mut Output) -> Result<()> {
        let (rows, (least, greatest)) = output.isolate(rows, |rows| self.plan.time.range(rows))?;
        if rows.num_rows() == 0 {
            return Ok(());
        }
        let pane = self.grid.pane_of(least);
        let is_on_time = self.next.is_even() && least >= self.grid.end_before(self.next.least());
        if is_on_time && greatest < pane + self.grid.pane {
            return self.panes.add(pane, rows, output).await;
        }
        let (panes, late) = self.split(&rows)?;
        if !late.is_empty() {
            let fired = Time::from_micros(self.grid.end_before(self.next.least()));
            self.plan.late.put(batch::take(&rows, &late.into())?, watermark.max(fired), output)?;
        }
        for (pane, indices) in panes {
            self.panes.add(pane, batch::take(&rows, &UInt32Array::from(indices))?, output).await?;
        }
        Ok(())
    }

    /// Which rows each pane gets, and which are late.
    fn split(&self, rows: &RecordBatch) -> Result<(BTreeMap<i64, Indices>, Indices)> {
        let times = self.plan.time.times(rows)?;
        let next = self.next.of_rows(rows, &self.plan.shared_by)?;
        let (mut panes, mut late) = (BTreeMap::<_, Vec<u32>>::new(), Vec::new());
        // Neighbours are mostly in one pane, which saves dividing and looking it up.
        let (mut bounds, mut indices) = (0..0, &mut Vec::new());
        for (row, (time, next)) in (0..).zip(times.iter().zip(next)) {
            if *time < self.grid.end_before(next) {
                late.push(row);
                continue;
            }
            if !bounds.contains(time) {
                let pane = self.grid.pane_of(*time);
                (bounds, indices) = (pane..pane + self.grid.pane, panes.entry(pane).or_default());
            }
            indices.push(row);
        }
        Ok((panes, late))
    }

    /// Skips the windows without rows, and starts to fire the next one if its time has come.
    async fn start_firing(&mut self, watermark: Time) -> Result<()> {
        let open = self.grid.first_after(watermark);
        if open <= self.next.least() {
            return Ok(());
        }
        let first = self.panes.first().map(|pane| self.grid.first_after(Time::from_micros(pane)));
        self.next.advance(first.map_or(open, |first| first.min(open)));
        let start = self.next.least();
        if start < open {
            let is_one_pane = self.grid.size == self.grid.pane;
            let whole = if is_one_pane { self.panes.take_whole(start) } else { None };
            self.firing = Some(Firing {
                states: self.panes.states(start..start + self.grid.size).await?,
                merger: Merger::new(&self.plan.grouping, whole),
                results: None,
                ranker: self.plan.ranking.as_ref().map(Ranker::new),
            });
            self.panes.forget_before(start + self.grid.slide);
        }
        Ok(())
    }

    fn put(&self, mut rows: RecordBatch, output: &mut Output) -> Result<()> {
        let (start, time) = (self.next.least(), &self.plan.time);
        if !self.next.is_even() {
            let next = self.next.of_rows(&rows, &self.plan.shared_by)?;
            let is_unfired = BooleanBuffer::collect_bool(next.len(), |row| next[row] <= start);
            rows = batch::filter(&rows, is_unfired)?;
        }
        let count = rows.num_rows();
        let bounds = [time.repeated(start, count)?, time.repeated(start + self.grid.size, count)?];
        output.put_columns([&bounds, rows.columns()].concat(), count)
    }
}

impl Firing {
    /// One turn's work: any rows that it gives, and whether that was all.
    async fn turn(&mut self) -> Result<(Option<RecordBatch>, bool)> {
        if let Some(block) = self.states.pop_front() {
            self.merger.push(&block.load().await?).await?;
            return Ok((None, false));
        }
        let results = match &mut self.results {
            Some(results) => results,
            None => self.results.insert(self.merger.results().await?),
        };
        let rows = match &mut self.ranker {
            Some(ranker) => ranker.next(results).await?,
            None => results.next().await?,
        };
        Ok((rows, results.have_ended()))
    }
}

impl Step for FixedStep {
    async fn init(&mut self, context: &mut Context) -> Result<()> {
        let saved: Vec<Saved> = context.restored().all()?;
        self.next.restore(context.copy(), context.copies(), saved.iter().map(|it| &it.next));
        for pane in BTreeSet::from_iter(saved.into_iter().flat_map(|it| it.panes)) {
            self.panes.restore(pane, context.restored(), &self.plan.shared_by).await?;
        }
        Ok(())
    }

    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        if self.firing.is_none() {
            if input.is_flushing() {
                return Ok(Flow::Wait);
            }
            self.start_firing(input.watermark()).await?;
        }
        if let Some(firing) = &mut self.firing {
            let (rows, has_ended) = firing.turn().await?;
            rows.map_or(Ok(()), |rows| self.put(rows, output))?;
            if has_ended {
                self.firing = None;
                self.next.advance(self.next.least() + self.grid.slide);
            }
            return Ok(Flow::Continue);
        }
        output.hold_watermark(Time::from_micros(self.next.least()));
        let watermark = input.watermark();
        let Some(rows) = input.get_batch() else { return Ok(Flow::NeedInput) };
        self.add(rows, watermark, output).await?;
        Ok(if input.is_ended() { Flow::Continue } else { Flow::NeedInput })
    }

    async fn snapshot(&mut self, to: &mut Snapshot) -> Result<()> {
        let panes = self.panes.save(to).await?;
        to.put(&Saved { next: self.next.clone(), panes })
    }

    fn can_snapshot(&self) -> bool {
        self.firing.is_none()
    }
}
