//! A batch that is kept for later: in memory while the budget lasts, and on disk after that.

use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::RecordBatch;
use tokio::task::spawn_blocking;

use super::spill::{Extent, Spill};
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
    place: Place,
    size: usize,
}

enum Place {
    Memory { batch: RecordBatch, _reservation: Reservation },
    Disk(Extent),
}

impl Store {
    pub fn new(memory_limit: usize, spill_folder: PathBuf) -> Self {
        Self { budget: Budget::new(memory_limit), spill: Arc::new(Spill::new(spill_folder)) }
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
        let place = Place::Memory { batch, _reservation: reservation };
        Ok(Ok(Block(Arc::new(Kept { place, size }))))
    }

    fn keep_on_disk(&self, batch: &RecordBatch) -> Result<Block> {
        let place = Place::Disk(self.spill.write(batch)?);
        Ok(Block(Arc::new(Kept { place, size: batch::size(batch) })))
    }
}

impl Block {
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
