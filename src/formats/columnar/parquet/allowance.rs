//! How much memory the decoders of a row group may take. A few bytes can stand for any number of
//! values, and a process that cannot allocate is ended.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use bytesize::ByteSize;
use parquet::errors::ParquetError;

use crate::sync::Lock;

const LEAST: u64 = 512 << 20;
/// Real columns deflate about ten times.
const MOST_INFLATION: u64 = 100;

pub(super) struct Allowance {
    all: u64,
    left: AtomicU64,
}

/// What one column has of an allowance: as much as its costliest chunk of rows has taken.
pub(super) struct Meter {
    allowance: Arc<Allowance>,
    /// For the chunk in hand, and the most for any.
    taken: Mutex<(u64, u64)>,
}

impl Allowance {
    /// For columns that take so many bytes in their file.
    pub fn new(stored: u64) -> Arc<Self> {
        let all = stored.saturating_mul(MOST_INFLATION).saturating_add(LEAST);
        Arc::new(Self { all, left: all.into() })
    }

    pub fn meter(self: &Arc<Self>) -> Arc<Meter> {
        Arc::new(Meter { allowance: Arc::clone(self), taken: Mutex::default() })
    }

    /// Takes bytes for good.
    pub fn take(&self, bytes: u64) -> Result<(), ParquetError> {
        let taken = self.left.try_update(Relaxed, Relaxed, |left| left.checked_sub(bytes));
        taken.map(drop).map_err(|_| {
            ParquetError::General(format!(
                "its pages would take more than {} of memory, which is out of all proportion to \
                 their size; have the file written with smaller pages",
                ByteSize(self.all)
            ))
        })
    }
}

impl Meter {
    pub fn start_chunk(&self) {
        self.taken.locked().0 = 0;
    }

    pub fn take(&self, bytes: u64) -> Result<(), ParquetError> {
        let (now, most) = &mut *self.taken.locked();
        *now = now.saturating_add(bytes);
        self.allowance.take(now.saturating_sub(*most))?;
        *most = (*now).max(*most);
        Ok(())
    }

    /// The most that it could take now.
    pub fn left(&self) -> u64 {
        let (now, most) = *self.taken.locked();
        self.allowance.left.load(Relaxed) + most.saturating_sub(now)
    }
}
