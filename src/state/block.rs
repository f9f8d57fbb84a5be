//! A batch that is kept for later: in memory while the budget lasts, and on disk after that.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use tokio::task::spawn_blocking;

use super::spill::{self, Extent, Spill};
use super::{Budget, Reservation};
use crate::error::Result;
use crate::row::batch;

/// A run's budget and spill files.
#[derive(Clone)]
pub(crate) struct Store {
    pub budget: Arc<Budget>,
    spill: Arc<Spill>,
}

/// A kept batch. It never changes, and clones share it.
#[derive(Clone)]
pub(crate) struct Block(Arc<Kept>);

struct Kept {
    id: u64,
    place: Place,
    size: usize,
}

enum Place {
    Memory { batch: RecordBatch, _reservation: Option<Reservation> },
    Disk(Extent),
}

impl Store {
    pub fn new(budget: Arc<Budget>, spill_folder: PathBuf) -> Self {
        Self { budget, spill: Arc::new(Spill::new(spill_folder)) }
    }

    pub fn spill_folder(&self) -> &Path {
        &self.spill.folder
    }

    pub async fn keep(&self, batch: &RecordBatch) -> Result<Block> {
        match self.keep_in_memory(batch)? {
            Ok(block) => Ok(block),
            Err(batch) => {
                let store = self.clone();
                spawn_blocking(move || store.keep_on_disk(&batch)).await?
            }
        }
    }

    /// Adds rows to a log. Small batches are joined, so that a trickle does not make a block a row.
    pub async fn append(&self, log: &mut Vec<Block>, mut rows: RecordBatch) -> Result<()> {
        const SMALL: usize = 64 << 10;
        if rows.num_rows() == 0 {
            return Ok(());
        }
        // Joining only blocks of like size copies each row a few times at most.
        while let Some(last) =
            log.pop_if(|last| last.size() < SMALL && last.size() <= 2 * batch::size(&rows))
        {
            rows = concat_batches(rows.schema_ref(), [&last.load().await?, &rows])?;
        }
        log.push(self.keep(&rows).await?);
        Ok(())
    }

    /// [`Self::keep`] for a thread that may block.
    pub fn keep_blocking(&self, batch: &RecordBatch) -> Result<Block> {
        self.keep_in_memory(batch)?.or_else(|batch| self.keep_on_disk(&batch))
    }

    fn keep_in_memory(&self, batch: &RecordBatch) -> Result<Result<Block, RecordBatch>> {
        let batch = batch::compact(batch)?;
        let size = batch::size(&batch);
        let mut reservation = self.budget.cache();
        if !reservation.try_resize(size) {
            return Ok(Err(batch));
        }
        let place = Place::Memory { batch, _reservation: Some(reservation) };
        Ok(Ok(Block::new(place, size)))
    }

    fn keep_on_disk(&self, batch: &RecordBatch) -> Result<Block> {
        let place = Place::Disk(self.spill.write(batch)?);
        Ok(Block::new(place, batch::size(batch)))
    }
}

impl Block {
    fn new(place: Place, size: usize) -> Self {
        static MADE: AtomicU64 = AtomicU64::new(0);
        Self(Arc::new(Kept { id: MADE.fetch_add(1, Relaxed), place, size }))
    }

    /// For rows that are in memory anyway, and so are not counted. `None` if there are none.
    pub fn in_passing(batch: RecordBatch) -> Option<Self> {
        (batch.num_rows() > 0).then(|| Self::uncounted(batch))
    }

    /// One in memory that the budget does not know of.
    pub fn uncounted(batch: RecordBatch) -> Self {
        let size = batch::size(&batch);
        Self::new(Place::Memory { batch, _reservation: None }, size)
    }

    /// One that has no rows, and so keeps only their fields.
    pub fn of_fields(schema: arrow::datatypes::SchemaRef) -> Self {
        Self::new(Place::Memory { batch: RecordBatch::new_empty(schema), _reservation: None }, 0)
    }

    /// No other block of the process has it.
    pub fn id(&self) -> u64 {
        self.0.id
    }

    /// Appends it as an Arrow IPC stream. Blocks.
    pub(super) fn encode(&self, to: &mut Vec<u8>) -> Result<()> {
        match &self.0.place {
            Place::Memory { batch, .. } => spill::encode(&batch::compact(batch)?, to),
            Place::Disk(extent) => extent.copy(to),
        }
    }

    pub async fn load(&self) -> Result<RecordBatch> {
        if !self.is_on_disk() {
            return self.load_blocking();
        }
        let block = self.clone();
        spawn_blocking(move || block.load_blocking()).await?
    }

    /// [`Self::load`] for a thread that may block.
    pub fn load_blocking(&self) -> Result<RecordBatch> {
        match &self.0.place {
            Place::Memory { batch, .. } => Ok(batch.clone()),
            Place::Disk(extent) => extent.read(),
        }
    }

    pub fn is_on_disk(&self) -> bool {
        matches!(self.0.place, Place::Disk(_))
    }

    /// Its bytes when loaded.
    pub fn size(&self) -> usize {
        self.0.size
    }
}
