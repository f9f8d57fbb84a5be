//! A stable sort of any size.
//!
//! Rows are sorted into *runs* of [`Block`]s, several runs at a time, which a [`Merge`] then joins.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::RecordBatch;
use tokio::task::{JoinHandle, spawn_blocking};

use super::merge::{PIECE_ROWS, Run, cores, discard_runs};
use super::{Block, Merge, Order, Piece, Store};
use crate::error::Result;
use crate::row::batch;

/// Few enough that cutting them all stays cheap beside sorting a piece.
const MOST_RUNS: usize = 256;

/// So little is sorted sooner than a thread is woken for it.
const SMALL: usize = 32 << 10;

pub(crate) struct Sorter {
    order: Arc<Order>,
    store: Store,
    unsorted: Vec<RecordBatch>,
    unsorted_size: usize,
    /// Runs being sorted, oldest first. A run takes too long for a cooperative task.
    sorting: VecDeque<JoinHandle<Result<Run>>>,
    runs: Vec<Run>,
}

impl Sorter {
    pub fn new(order: &Arc<Order>, store: &Store) -> Self {
        Self {
            order: Arc::clone(order),
            store: store.clone(),
            unsorted: Vec::new(),
            unsorted_size: 0,
            sorting: VecDeque::new(),
            runs: Vec::new(),
        }
    }

    /// Adds rows. It waits only while as many runs are being sorted as there are cores.
    pub async fn push(&mut self, batch: &RecordBatch) -> Result<()> {
        let run_size = self.store.budget.working_size();
        for slice in batch::slices(batch, batch::rows_in(run_size, batch)) {
            self.unsorted_size += batch::size(&slice);
            self.unsorted.push(batch::compact(&slice)?);
            if self.unsorted_size >= run_size {
                self.start_run();
                self.collect_runs(cores()).await?;
            }
        }
        Ok(())
    }

    /// The rows so far, for a checkpoint. [Restoring](Self::restore) them gives the same order.
    pub async fn blocks(&mut self) -> Result<Vec<Block>> {
        self.collect_runs(0).await?;
        let unsorted = self.unsorted.iter().cloned().filter_map(Block::in_passing);
        Ok(self.runs.iter().flatten().cloned().chain(unsorted).collect())
    }

    /// Adds rows that a sorter or a merge of the same fields has saved.
    pub async fn restore(&mut self, saved: RecordBatch) -> Result<()> {
        self.push(&self.order.restored(&saved)?).await
    }

    /// Ends the input, and leaves the sorter empty.
    pub async fn finish(&mut self) -> Result<Merge> {
        if self.runs.is_empty() && self.sorting.is_empty() && self.unsorted_size <= SMALL {
            self.unsorted_size = 0;
            let sorted = Piece::of(&self.order, &std::mem::take(&mut self.unsorted))?;
            let sorted = sorted.sort_into(PIECE_ROWS).collect::<Result<Vec<_>>>()?;
            let run = sorted.into_iter().filter_map(Block::in_passing).collect();
            return Ok(Merge::new(&self.order, [run]));
        }
        self.start_run();
        self.collect_runs(0).await?;
        // A merge holds one block of each run in memory.
        let on_disk = self.runs.iter().flatten().filter(|block| block.is_on_disk());
        let room = self.store.budget.working_size() * 24;
        let width = on_disk.map(Block::size).max().map_or(MOST_RUNS, |largest| room / largest);
        let width = width.clamp(4, MOST_RUNS);
        let mut runs = VecDeque::from(std::mem::take(&mut self.runs));
        let mut merged = Vec::new();
        // Only neighbours are merged, which keeps the sort stable, and no more than need be.
        while let excess @ 1.. = (merged.len() + runs.len()).saturating_sub(width) {
            if runs.len() < 2 {
                runs = merged.drain(..).chain(runs).collect();
            }
            let group = runs.drain(..runs.len().min(width).min(excess + 1));
            merged.push(self.merge_to_run(group.collect()).await?);
        }
        Ok(Merge::new(&self.order, merged.into_iter().chain(runs)))
    }

    fn start_run(&mut self) {
        let batches = std::mem::take(&mut self.unsorted);
        let (order, store) = (Arc::clone(&self.order), self.store.clone());
        let size = std::mem::take(&mut self.unsorted_size);
        if size == 0 {
            return;
        }
        let sort = move || sort_to_run(&Piece::of(&order, &batches)?, size, &store);
        self.sorting.push_back(spawn_blocking(sort));
    }

    async fn collect_runs(&mut self, leave: usize) -> Result<()> {
        while self.sorting.len() > leave
            && let Some(run) = self.sorting.pop_front()
        {
            self.runs.push(run.await??);
        }
        Ok(())
    }

    async fn merge_to_run(&self, runs: Vec<Run>) -> Result<Run> {
        let mut merge = Merge::new(&self.order, runs);
        let (mut run, mut sorting) = (Run::new(), VecDeque::new());
        while let Some(piece) = merge.next().await? {
            let (size, store) = (piece.rows() * merge.row_size, self.store.clone());
            sorting.push_back(spawn_blocking(move || sort_to_run(&piece, size, &store)));
            if sorting.len() > cores()
                && let Some(oldest) = sorting.pop_front()
            {
                run.extend(oldest.await??);
            }
        }
        for blocks in sorting {
            run.extend(blocks.await??);
        }
        Ok(run)
    }
}

impl Drop for Sorter {
    fn drop(&mut self) {
        discard_runs(std::mem::take(&mut self.runs));
    }
}

/// Blocks. `size` is about how many bytes the piece has.
fn sort_to_run(piece: &Piece, size: usize, store: &Store) -> Result<Run> {
    let block_size = (store.budget.working_size() / 32).max(8 << 10);
    let rows = (piece.rows() * block_size / size.max(1)).max(1);
    // With every core busy, a host's tasks would otherwise wait for the kernel's next tick.
    let blocks = piece.sort_into(rows).inspect(|_| std::thread::yield_now());
    blocks.map(|batch| store.keep_blocking(&batch?)).collect()
}
