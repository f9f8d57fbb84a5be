//! A stable sort of any size.
//!
//! Rows are sorted into *runs* of [`Block`]s, several runs at a time. Merging only cuts the runs
//! at a common key, so the work on each [`Piece`] can go to any core.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::RecordBatch;
use tokio::runtime::Handle;
use tokio::task::{JoinHandle, spawn_blocking};

use super::order::keys_of;
use super::{Block, Order, Piece, Store};
use crate::error::Result;
use crate::row::batch;
use crate::sync::discard;

/// About how many rows one piece of a merge has.
const PIECE_ROWS: usize = 8192;
/// Few enough that cutting them all stays cheap beside sorting a piece.
const MOST_RUNS: usize = 256;
const MOST_SORTING: usize = 4;
/// So little is sorted sooner than a thread is woken for it.
const SMALL: usize = 32 << 10;

type Run = VecDeque<Block>;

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
        self.push(&self.order.without_keys(saved)?).await
    }

    /// Ends the input, and leaves the sorter empty.
    pub async fn finish(&mut self) -> Result<Merge> {
        if self.runs.is_empty() && self.sorting.is_empty() && self.unsorted_size <= SMALL {
            self.unsorted_size = 0;
            let piece = Piece::of(&self.order, std::mem::take(&mut self.unsorted))?;
            let sorted = piece.sort_keyed(PIECE_ROWS).collect::<Result<Vec<_>>>()?;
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
        let sort = move || sort_to_run(&Piece::of(&order, batches)?, size, &store);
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

impl Drop for Merge {
    fn drop(&mut self) {
        discard_runs(self.cursors.drain(..).map(|cursor| cursor.blocks).collect());
    }
}

/// How many runs or pieces may be left sorting.
fn cores() -> usize {
    Handle::current().metrics().num_workers().min(MOST_SORTING)
}

fn discard_runs(runs: Vec<Run>) {
    let size = runs.iter().flatten().map(Block::size).sum();
    discard(runs, size);
}

/// Blocks. `size` is about how many bytes the piece has.
fn sort_to_run(piece: &Piece, size: usize, store: &Store) -> Result<Run> {
    let block_size = (store.budget.working_size() / 32).max(8 << 10);
    let rows = (piece.rows() * block_size / size.max(1)).max(1);
    // With every core busy, a host's tasks would otherwise wait for the kernel's next tick.
    let blocks = piece.sort_keyed(rows).inspect(|_| std::thread::yield_now());
    blocks.map(|batch| store.keep_blocking(&batch?)).collect()
}

/// Sorted runs, handed out as consecutive pieces.
pub(crate) struct Merge {
    order: Arc<Order>,
    cursors: Vec<Cursor>,
    /// The bytes in a row of the block that was loaded last.
    row_size: usize,
}

struct Cursor {
    /// The block being read is the first.
    blocks: Run,
    loaded: Option<RecordBatch>,
    row: usize,
    /// Where the piece being built has `loaded`.
    in_piece: Option<usize>,
}

impl Merge {
    fn new(order: &Arc<Order>, runs: impl IntoIterator<Item = Run>) -> Self {
        let cursor = |blocks| Cursor { blocks, loaded: None, row: 0, in_piece: None };
        Self {
            order: Arc::clone(order),
            cursors: runs.into_iter().map(cursor).collect(),
            row_size: 1,
        }
    }

    /// The next rows, all of which come before those of any later piece.
    pub async fn next(&mut self) -> Result<Option<Piece>> {
        let mut piece = Piece::new(&self.order);
        self.cursors.iter_mut().for_each(|cursor| cursor.in_piece = None);
        loop {
            self.load().await?;
            let wanted = (batch::MOST_BYTES / self.row_size).clamp(1, PIECE_ROWS);
            if self.cursors.is_empty() || piece.rows() * 2 >= wanted {
                return Ok((piece.rows() > 0).then_some(piece));
            }
            self.cut(wanted, &mut piece);
        }
    }

    /// The rows that are left, as [`Sorter::blocks`] gives them.
    pub fn blocks(&self) -> Vec<Block> {
        let runs = self.cursors.iter().flat_map(|cursor| {
            let begun = cursor.loaded.as_ref().filter(|_| cursor.row > 0);
            let rest = begun
                .and_then(|it| Block::in_passing(it.slice(cursor.row, it.num_rows() - cursor.row)));
            rest.into_iter().chain(cursor.blocks.iter().skip(usize::from(begun.is_some())).cloned())
        });
        runs.collect()
    }

    /// The next rows, sorted on this core.
    pub async fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        self.next().await?.map(|piece| piece.sort()).transpose()
    }

    async fn load(&mut self) -> Result<()> {
        self.cursors.retain(|cursor| !cursor.blocks.is_empty());
        for cursor in self.cursors.iter_mut().filter(|cursor| cursor.loaded.is_none()) {
            let batch = cursor.blocks[0].load().await?;
            self.row_size = cursor.blocks[0].size() / batch.num_rows();
            cursor.loaded = Some(batch);
        }
        Ok(())
    }

    /// Looks some rows ahead in every run, and takes everything up to the least key seen there.
    fn cut(&mut self, wanted: usize, piece: &mut Piece) {
        let ahead = (wanted / self.cursors.len()).max(wanted / 32).max(1);
        let bounds = self.cursors.iter().enumerate().filter_map(|(run, cursor)| {
            let batch = cursor.loaded.as_ref()?;
            let last = batch.num_rows().min(cursor.row + ahead) - 1;
            Some((keys_of(batch).value(last), run, last))
        });
        let Some((bound, bounding_run, last)) = bounds.min() else { return };
        let bound = bound.to_vec();
        for (run, cursor) in self.cursors.iter_mut().enumerate() {
            let Some(batch) = &cursor.loaded else { continue };
            // Equal keys of later runs must wait: this run may have more of them.
            let goes = |row| match keys_of(batch).value(row) {
                _ if run == bounding_run => row <= last,
                key if run < bounding_run => key <= bound.as_slice(),
                key => key < bound.as_slice(),
            };
            let end = partition_point(cursor.row..batch.num_rows().min(cursor.row + ahead), goes);
            if end > cursor.row {
                let position =
                    *cursor.in_piece.get_or_insert_with(|| piece.add_batch(batch.clone()));
                piece.add_range(position, cursor.row..end);
                cursor.row = end;
            }
            if end == batch.num_rows() {
                cursor.blocks.pop_front();
                (cursor.loaded, cursor.row, cursor.in_piece) = (None, 0, None);
            }
        }
    }
}

/// The first of `rows` for which `goes` is false.
fn partition_point(mut rows: std::ops::Range<usize>, goes: impl Fn(usize) -> bool) -> usize {
    while !rows.is_empty() {
        let middle = rows.start.midpoint(rows.end);
        rows = if goes(middle) { middle + 1..rows.end } else { rows.start..middle };
    }
    rows.start
}
