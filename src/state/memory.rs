//! One memory budget for a run.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// What any one holder may keep whatever the budget says, so that each can make progress.
const FLOOR: usize = 16 << 10;

/// The bytes that a run's sorts, groups, joins and backlogs may hold between them.
#[derive(Debug)]
pub(crate) struct Budget {
    pub limit: usize,
    used: AtomicUsize,
}

impl Budget {
    pub fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self { limit, used: AtomicUsize::new(0) })
    }

    /// The size of one unit of work, such as a sort run. Each step has only a few at a time, so
    /// they are not counted; the share that reservations cannot take is for them.
    pub fn working_size(&self) -> usize {
        (self.limit / 64).clamp(FLOOR, 16 << 20)
    }

    /// For a table that is costly to do without.
    pub fn table(self: &Arc<Self>) -> Reservation {
        let (ceiling, floor) = (self.limit / 4 * 3, self.working_size());
        Reservation { budget: Arc::clone(self), bytes: 0, ceiling, floor }
    }

    /// For rows that could as well be on disk. They leave room for the tables.
    pub fn cache(self: &Arc<Self>) -> Reservation {
        Reservation { budget: Arc::clone(self), bytes: 0, ceiling: self.limit / 2, floor: 0 }
    }
}

/// A share of the budget, given back when dropped.
#[derive(Debug)]
pub(crate) struct Reservation {
    budget: Arc<Budget>,
    bytes: usize,
    /// It cannot grow if the run would then use more than this…
    ceiling: usize,
    /// …unless it stays this small.
    floor: usize,
}

impl Reservation {
    /// Whether it now covers `bytes`. If not, the holder must spill.
    #[must_use]
    pub fn try_resize(&mut self, bytes: usize) -> bool {
        let resized = self.budget.used.fetch_update(Relaxed, Relaxed, |used| {
            let after = (used - self.bytes).saturating_add(bytes);
            (after <= self.ceiling || bytes <= self.bytes.max(self.floor)).then_some(after)
        });
        if resized.is_ok() {
            self.bytes = bytes;
        }
        resized.is_ok()
    }

    pub fn release(&mut self) {
        self.budget.used.fetch_sub(std::mem::take(&mut self.bytes), Relaxed);
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.release();
    }
}
