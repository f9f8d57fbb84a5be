//! The groups of each pane. A row is totalled once, in its pane, however many windows it is in.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::FieldRef;

use crate::error::Result;
use crate::state::{Block, Reservation};
use crate::step::{Output, Restored, Snapshot};
use crate::steps::keyed::{Grouping, Groups, StateLog};

/// Each pane is known by its start, and may be in both maps.
pub(super) struct Panes {
    grouping: Arc<Grouping>,
    /// What each pane had when it was last unloaded.
    kept: BTreeMap<i64, StateLog>,
    /// What it has had since, with the bytes that are reserved for that.
    live: BTreeMap<i64, (Groups, usize)>,
    live_size: usize,
    reservation: Reservation,
}

impl Panes {
    pub fn new(grouping: &Arc<Grouping>) -> Self {
        Self {
            grouping: Arc::clone(grouping),
            kept: BTreeMap::new(),
            live: BTreeMap::new(),
            live_size: 0,
            reservation: grouping.store.budget.table(),
        }
    }

    pub fn first(&self) -> Option<i64> {
        self.kept.keys().next().into_iter().chain(self.live.keys().next()).min().copied()
    }

    pub async fn add(&mut self, pane: i64, rows: RecordBatch, output: &mut Output) -> Result<()> {
        /// What a pane takes before it has any groups.
        const OVERHEAD: usize = 1024;
        let (groups, size) = match self.live.entry(pane) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                // Here rather than when unloading, so that snapshots stay quick.
                if let Some(log) = self.kept.get_mut(&pane) {
                    log.compact(&self.grouping).await?;
                }
                new.insert((Groups::new(&self.grouping)?, 0))
            }
        };
        groups.add(rows, output)?;
        self.live_size -= std::mem::replace(size, groups.size() + OVERHEAD);
        self.live_size += *size;
        if !self.reservation.try_resize(self.live_size) {
            self.unload(i64::MAX).await?;
        }
        Ok(())
    }

    /// Gives up the groups of a pane that is all in memory.
    pub fn take_whole(&mut self, pane: i64) -> Option<Groups> {
        if self.kept.contains_key(&pane) { None } else { self.take_live(pane) }
    }

    /// The states of the panes that start in `window`, which must be the earliest.
    pub async fn states(&mut self, window: Range<i64>) -> Result<VecDeque<Block>> {
        self.unload(window.end).await?;
        Ok(self.kept.range(window).flat_map(|(_, log)| log.blocks.iter().cloned()).collect())
    }

    /// Forgets the panes before `start`, which have been read.
    pub fn forget_before(&mut self, start: i64) {
        self.kept = self.kept.split_off(&start);
    }

    /// Returns the panes that it has saved.
    pub async fn save(&mut self, to: &mut Snapshot) -> Result<Vec<i64>> {
        self.unload(i64::MAX).await?;
        for (pane, log) in &self.kept {
            to.put_blocks(&name(*pane), log.blocks.iter().cloned());
        }
        Ok(self.kept.keys().copied().collect())
    }

    /// `keys` are those that divide rows between copies.
    pub async fn restore(&mut self, pane: i64, from: &Restored, keys: &[FieldRef]) -> Result<()> {
        for block in from.keyed_blocks(&name(pane)) {
            let states = self.grouping.restored(&from.owned_rows(&block, keys).await?)?;
            self.keep(pane, &states).await?;
        }
        Ok(())
    }

    /// Turns the groups of the panes before `end` into blocks.
    async fn unload(&mut self, end: i64) -> Result<()> {
        let panes: Vec<i64> = self.live.range(..end).map(|(pane, _)| *pane).collect();
        for pane in panes {
            if let Some(groups) = self.take_live(pane) {
                self.keep(pane, &groups.unload(Groups::into_states).await?).await?;
            }
        }
        Ok(())
    }

    async fn keep(&mut self, pane: i64, states: &RecordBatch) -> Result<()> {
        match states.num_rows() {
            0 => Ok(()),
            _ => self.kept.entry(pane).or_default().add(states, &self.grouping).await,
        }
    }

    /// `None` too if all its rows were rejected.
    fn take_live(&mut self, pane: i64) -> Option<Groups> {
        let (groups, size) = self.live.remove(&pane)?;
        self.live_size -= size;
        _ = self.reservation.try_resize(self.live_size);
        Some(groups).filter(|groups| !groups.is_empty())
    }
}

fn name(pane: i64) -> String {
    format!("pane {pane}")
}
