//! Merging sorted runs.
//!
//! A merge only cuts the runs at a common key, so the work on each [`Piece`] can go to any core.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::{BinaryArray, RecordBatch};
use tokio::runtime::Handle;
use tokio::task::{JoinHandle, spawn_blocking};

use super::{Block, Order, Piece};
use crate::error::Result;
use crate::row::batch;
use crate::sync::discard;

/// About how many rows one piece has.
pub(super) const PIECE_ROWS: usize = 8192;
const MOST_SORTING: usize = 4;

/// Rows in order.
pub(super) type Run = VecDeque<Block>;

/// Sorted runs, handed out as consecutive pieces.
pub(crate) struct Merge {
    order: Arc<Order>,
    cursors: Vec<Cursor>,
    /// The bytes in a row of the block that was loaded last.
    pub(super) row_size: usize,
    /// The pieces that [`Self::next_batch`] has cut ahead, which other cores sort meanwhile.
    sorting: VecDeque<(Arc<Piece>, JoinHandle<Result<RecordBatch>>)>,
}

struct Cursor {
    /// The block being read is the first.
    blocks: Run,
    /// Its rows and their keys.
    loaded: Option<(RecordBatch, BinaryArray)>,
    row: usize,
    /// Where the piece being built has `loaded`.
    in_piece: Option<usize>,
}

impl Merge {
    pub(super) fn new(order: &Arc<Order>, runs: impl IntoIterator<Item = Run>) -> Self {
        let cursor = |blocks| Cursor { blocks, loaded: None, row: 0, in_piece: None };
        Self {
            order: Arc::clone(order),
            cursors: runs.into_iter().map(cursor).collect(),
            row_size: 1,
            sorting: VecDeque::new(),
        }
    }

    /// The next rows, all of which come before those of any later piece.
    pub async fn next(&mut self) -> Result<Option<Piece>> {
        let mut piece = Piece::new(&self.order);
        self.cursors.iter_mut().for_each(|cursor| cursor.in_piece = None);
        loop {
            self.load().await?;
            let wanted = (batch::MOST_BYTES / self.row_size.max(1)).clamp(1, PIECE_ROWS);
            if self.cursors.is_empty() || piece.rows() * 2 >= wanted {
                return Ok((piece.rows() > 0).then_some(piece));
            }
            self.cut(wanted, &mut piece);
        }
    }

    /// The rows that are left, as [`Sorter::blocks`](super::Sorter::blocks) gives them.
    pub fn blocks(&self) -> Vec<Block> {
        let runs = self.cursors.iter().flat_map(|cursor| {
            let begun = cursor.loaded.as_ref().filter(|_| cursor.row > 0);
            let rest = begun.and_then(|(it, _)| {
                Block::in_passing(it.slice(cursor.row, it.num_rows() - cursor.row))
            });
            rest.into_iter().chain(cursor.blocks.iter().skip(usize::from(begun.is_some())).cloned())
        });
        let cut = self.sorting.iter().flat_map(|(piece, _)| piece.slices());
        cut.filter_map(Block::in_passing).chain(runs).collect()
    }

    /// The next rows, sorted. A caller uses either this or [`Self::next`].
    pub async fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        while self.sorting.len() < cores()
            && let Some(piece) = self.next().await?
        {
            if self.sorting.is_empty() && self.cursors.is_empty() {
                return piece.sort().map(Some);
            }
            let piece = Arc::new(piece);
            self.sorting.push_back((Arc::clone(&piece), spawn_blocking(move || piece.sort())));
        }
        let Some((_, sorted)) = self.sorting.pop_front() else { return Ok(None) };
        sorted.await?.map(Some)
    }

    async fn load(&mut self) -> Result<()> {
        self.cursors.retain(|cursor| !cursor.blocks.is_empty());
        let waiting = Vec::from_iter(self.cursors.iter_mut().filter(|it| it.loaded.is_none()));
        let blocks = Vec::from_iter(waiting.iter().map(|cursor| cursor.blocks[0].clone()));
        let is_slow = blocks.iter().any(Block::is_on_disk)
            || blocks.iter().map(Block::size).sum::<usize>() > 4 * batch::MOST_BYTES;
        let order = Arc::clone(&self.order);
        let with_keys = move |rows| order.keys(&rows).map(|keys| (rows, keys));
        let load = move || -> Result<Vec<_>> {
            blocks.iter().map(|it| with_keys(it.load_blocking()?)).collect()
        };
        // Going to another thread and back costs more than loading a block, so it is done once.
        let loaded = if is_slow { spawn_blocking(load).await? } else { load() }?;
        for (cursor, loaded) in waiting.into_iter().zip(loaded) {
            self.row_size = cursor.blocks[0].size() / loaded.0.num_rows();
            cursor.loaded = Some(loaded);
        }
        Ok(())
    }

    /// Looks some rows ahead in every run, and takes everything up to the least key seen there.
    fn cut(&mut self, wanted: usize, piece: &mut Piece) {
        let ahead = (wanted / self.cursors.len()).max(wanted / 32).max(1);
        let bounds = self.cursors.iter().enumerate().filter_map(|(run, cursor)| {
            let (batch, keys) = cursor.loaded.as_ref()?;
            let last = batch.num_rows().min(cursor.row + ahead) - 1;
            Some((keys.value(last), run, last))
        });
        let Some((bound, bounding_run, last)) = bounds.min() else { return };
        let bound = bound.to_vec();
        for (run, cursor) in self.cursors.iter_mut().enumerate() {
            let Some((batch, keys)) = &cursor.loaded else { continue };
            // Equal keys of later runs must wait: this run may have more of them.
            let goes = |row| match keys.value(row) {
                _ if run == bounding_run => row <= last,
                key if run < bounding_run => key <= bound.as_slice(),
                key => key < bound.as_slice(),
            };
            let end = partition_point(cursor.row..batch.num_rows().min(cursor.row + ahead), goes);
            if end > cursor.row {
                let position = *cursor.in_piece.get_or_insert_with(|| piece.add_batch(batch, keys));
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

impl Drop for Merge {
    fn drop(&mut self) {
        discard_runs(self.cursors.drain(..).map(|cursor| cursor.blocks).collect());
    }
}

/// How many runs or pieces may be left sorting.
pub(super) fn cores() -> usize {
    Handle::current().metrics().num_workers().min(MOST_SORTING)
}

pub(super) fn discard_runs(runs: Vec<Run>) {
    let size = runs.iter().flatten().map(Block::size).sum();
    discard(runs, size);
}
