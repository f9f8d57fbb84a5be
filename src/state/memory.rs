//! One memory budget for a run, which may lie within one for many runs.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

pub(crate) const DEFAULT_MEMORY_LIMIT: usize = 1 << 30;
/// What any one holder may keep whatever the budget says, so that each can make progress.
const FLOOR: usize = 16 << 10;

/// The bytes that a run's sorts, groups, joins and backlogs may hold between them.
#[derive(Debug)]
pub(crate) struct Budget {
    pub limit: usize,
    used: AtomicUsize,
    /// That of an engine. What is taken from this one is taken from that too.
    outer: Option<Arc<Budget>>,
    /// Each inner budget that is in use holds a clone.
    workers: Arc<()>,
    membership: OnceLock<Arc<()>>,
}

impl Budget {
    pub fn new(limit: usize, outer: Option<Arc<Self>>) -> Arc<Self> {
        let (used, workers, membership) = Default::default();
        let limit = outer.as_ref().map_or(limit, |outer| limit.min(outer.limit));
        Arc::new(Self { limit, used, outer, workers, membership })
    }

    /// The size of one unit of work, such as a sort run. Each step has only a few at a time, so
    /// they are not counted; the share that reservations cannot take is for them. The runs of an
    /// engine divide that share.
    pub fn working_size(&self) -> usize {
        let share = self.outer.as_ref().map_or(self.limit, |outer| {
            let workers = self.membership.get_or_init(|| Arc::clone(&outer.workers));
            outer.limit / (Arc::strong_count(workers) - 1)
        });
        (self.limit.min(share) / 64).clamp(FLOOR, 16 << 20)
    }

    /// For a table that is costly to do without.
    pub fn table(self: &Arc<Self>) -> Reservation {
        Reservation { budget: Arc::clone(self), bytes: 0, quarters: 3, floor: self.working_size() }
    }

    /// For rows that could as well be on disk. They leave room for the tables.
    pub fn cache(self: &Arc<Self>) -> Reservation {
        Reservation { budget: Arc::clone(self), bytes: 0, quarters: 2, floor: 0 }
    }

    /// The bytes that are reserved.
    pub fn used(&self) -> usize {
        self.used.load(Relaxed)
    }

    /// Fails if more than so many quarters of a limit would be used.
    fn take(&self, bytes: usize, quarters: Option<usize>) -> bool {
        let ceiling = quarters.map_or(usize::MAX, |quarters| self.limit / 4 * quarters);
        let after = |used: usize| used.checked_add(bytes).filter(|after| *after <= ceiling);
        if self.used.fetch_update(Relaxed, Relaxed, after).is_err() {
            return false;
        }
        let fits = self.outer.as_ref().is_none_or(|outer| outer.take(bytes, quarters));
        if !fits {
            self.used.fetch_sub(bytes, Relaxed);
        }
        fits
    }

    fn give_back(&self, bytes: usize) {
        self.used.fetch_sub(bytes, Relaxed);
        self.outer.iter().for_each(|outer| outer.give_back(bytes));
    }
}

/// A share of the budget, given back when dropped.
#[derive(Debug)]
pub(crate) struct Reservation {
    budget: Arc<Budget>,
    bytes: usize,
    /// It cannot grow if more than this part of the budget would then be used…
    quarters: usize,
    /// …unless it stays this small.
    floor: usize,
}

impl Reservation {
    /// Whether it now covers `bytes`. If not, the holder must spill.
    #[must_use]
    pub fn try_resize(&mut self, bytes: usize) -> bool {
        if bytes <= self.bytes {
            self.budget.give_back(self.bytes - bytes);
        } else if !self
            .budget
            .take(bytes - self.bytes, (bytes > self.floor).then_some(self.quarters))
        {
            return false;
        }
        self.bytes = bytes;
        true
    }

    /// For what cannot spill. It fails only if `bytes` would be too many with nothing else held;
    /// otherwise it is the other holders that must spill.
    #[must_use]
    pub fn claim(&mut self, bytes: usize) -> bool {
        if bytes > self.floor.max(self.budget.limit / 4 * self.quarters) {
            return false;
        }
        self.release();
        self.bytes = if self.budget.take(bytes, None) { bytes } else { 0 };
        self.bytes == bytes
    }

    pub fn release(&mut self) {
        self.budget.give_back(std::mem::take(&mut self.bytes));
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.release();
    }
}
