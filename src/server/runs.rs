//! Every run that the server knows of.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use super::live::Live;
use super::record::{Record, State};
use super::refusal::{Answer, Refusal};
use crate::sync::Lock;

#[derive(Default)]
pub(super) struct Runs(pub Mutex<Table>);

#[derive(Default)]
pub(super) struct Table {
    pub last_id: u64,
    pub live: BTreeMap<u64, Arc<Live>>,
    /// Their scenes are on disk only.
    pub past: BTreeMap<u64, Record>,
    /// By definition and status, how many have ended under this server, and their seconds.
    pub ended: indexmap::IndexMap<(String, State), (u64, f64)>,
}

pub(super) enum Known {
    Live(Arc<Live>),
    Past(Box<Record>),
}

impl Runs {
    #[cfg(feature = "cli")]
    pub fn add(&self, run: &Arc<Live>) {
        self.0.locked().live.insert(run.id(), Arc::clone(run));
    }

    pub fn get(&self, id: u64) -> Answer<Known> {
        let table = self.0.locked();
        let past = || table.past.get(&id).cloned().map(Box::new).map(Known::Past);
        let known = table.live.get(&id).cloned().map(Known::Live).or_else(past);
        known.ok_or_else(|| Refusal::missing("run"))
    }

    pub fn live(&self) -> Vec<Arc<Live>> {
        self.0.locked().live.values().cloned().collect()
    }

    /// Newest first.
    pub fn records(&self) -> Vec<Record> {
        let table = self.0.locked();
        let live = table.live.values().map(|run| run.record());
        let mut records = Vec::from_iter(live.chain(table.past.values().cloned()));
        records.sort_by_key(|record| std::cmp::Reverse(record.id));
        records
    }

    /// Changes a run's record, and returns it.
    pub fn amend(&self, id: u64, change: impl FnOnce(&mut Record)) -> Option<Record> {
        let mut table = self.0.locked();
        if let Some(run) = table.live.get(&id) {
            run.record.send_modify(change);
            return Some(run.record());
        }
        let record = table.past.get_mut(&id)?;
        change(record);
        Some(record.clone())
    }

    pub fn end(&self, record: Record) {
        let mut table = self.0.locked();
        let sums = table.ended.entry((record.order.definition.clone(), record.status)).or_default();
        *sums = (sums.0 + 1, sums.1 + record.seconds);
        if let Some(run) = table.live.remove(&record.id) {
            run.record.send_replace(record.clone());
        }
        table.past.insert(record.id, record);
    }

    /// Forgets those that ended first, and returns them. A suspended run has yet to be finished, and
    /// the last one keeps its id from being used again.
    pub fn trim(&self, kept: usize) -> Vec<u64> {
        let mut table = self.0.locked();
        let mut over =
            Vec::from_iter(table.past.values().filter(|it| it.status != State::Suspended));
        over.sort_by_key(|record| (record.id == table.last_id, record.ended_at));
        let ids = Vec::from_iter(over.iter().take(over.len().saturating_sub(kept)).map(|it| it.id));
        ids.iter().for_each(|id| _ = table.past.remove(id));
        ids
    }
}
