//! What is left to do in a run of a job. It is plain data, so that it can be saved, and so that a
//! loop takes no more memory the longer it runs.

use std::collections::HashSet;

use super::builder::Declaration;
use super::hops::Hops;
use crate::error::{Error, Result};
use crate::step::{ResultRows, Results};

const MOST_VISITS: usize = 10_000;

#[derive(Default)]
pub(super) struct Agenda {
    pub visits: Vec<Visit>,
    /// What the branches that have ended left.
    pub ended: Results,
    pub next_id: u64,
}

/// One turn of an entry.
#[derive(Clone, Default)]
pub(super) struct Visit {
    pub id: u64,
    pub entry: usize,
    pub given: Results,
    /// The visits that must end first, with all that follows them.
    pub waits_for: Vec<u64>,
    /// Whether it is on a branch that runs beside others.
    pub is_parallel: bool,
    /// For an entry that runs for each row, how many it has done, and what the last one left.
    pub rows_done: usize,
    pub so_far: Option<Results>,
    pub state: State,
    /// Whether it only follows up a failure, so that a resumed job does not need it.
    pub is_aftermath: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum State {
    #[default]
    Waiting,
    Running,
    /// It has made the job fail, and is kept for a run that resumes.
    Failed,
}

/// A job's entries, with what is known of its hops.
pub(super) struct Map<'a> {
    pub entries: &'a [Declaration],
    pub hops: &'a Hops,
    /// Empty without checkpoints.
    pub dooms: Vec<[bool; 2]>,
}

impl Map<'_> {
    /// Whether it was this outcome of the entry that has put the job on its way to fail.
    fn is_fatal(&self, entry: usize, results: &Results) -> bool {
        let is_doomed = |has_succeeded, has_error: bool| {
            let doom =
                |it: &usize| self.dooms.get(*it).is_some_and(|it| it[usize::from(has_error)]);
            self.hops.after(entry, has_succeeded).iter().any(doom)
        };
        let could_have_turned =
            || !self.hops.after(entry, false).is_empty() && !is_doomed(false, false);
        let aborts_next =
            || self.hops.after(entry, true).iter().any(|it| self.entries[*it].aborts());
        is_doomed(results.has_succeeded, results.error.is_some())
            && (!results.has_succeeded || could_have_turned() || aborts_next())
    }
}

impl Agenda {
    pub fn new(given: Results) -> Self {
        let ended = Results { has_succeeded: true, ..Results::default() };
        Self { visits: vec![Visit { given, ..Visit::default() }], ended, next_id: 1 }
    }

    /// The position of a visit that can start.
    pub fn ready(&self, map: &Map) -> Option<usize> {
        let is_free = |visit: &Visit| visit.state == State::Waiting && visit.waits_for.is_empty();
        let is_awaited = |join: &Visit, other: &Visit| {
            other.entry != join.entry && map.hops.leads(other.entry, join.entry)
        };
        let is_ready = |visit: &Visit| {
            is_free(visit)
                && !(map.entries[visit.entry].is_join
                    && self.visits.iter().any(|it| is_awaited(visit, it)))
        };
        // Joins in a loop can each be waiting for the other.
        let is_stuck = || self.visits.iter().all(|visit| visit.state == State::Waiting);
        let ready = self.visits.iter().position(is_ready);
        ready.or_else(|| is_stuck().then(|| self.visits.iter().position(is_free))?)
    }

    /// Replaces the visit at `at` with those that follow it.
    pub async fn finish(&mut self, at: usize, results: Results, map: &Map<'_>) -> Result<()> {
        let visit = self.visits.remove(at);
        let followers = map.hops.after(visit.entry, results.has_succeeded);
        let is_last = !visit.is_parallel && self.visits.iter().all(|it| it.state == State::Failed);
        let is_fatal = match followers {
            [] => results.error.is_some() || !results.has_succeeded && is_last,
            _ => map.is_fatal(visit.entry, &results),
        };
        let is_parallel = map.entries[visit.entry].is_parallel;
        let mut awaited = Vec::new();
        for &entry in followers {
            let is_join = map.entries[entry].is_join;
            let is_joined = |it: &Visit| is_join && it.entry == entry && it.state == State::Waiting;
            let joined = self.visits.iter().position(is_joined);
            if let Some(join) = joined {
                merge(&mut self.visits[join].given, &results).await?;
                continue;
            }
            self.visits.push(Visit {
                id: self.next_id,
                entry,
                given: results.clone(),
                waits_for: if is_parallel { Vec::new() } else { std::mem::take(&mut awaited) },
                is_parallel: !is_join && (visit.is_parallel || is_parallel),
                is_aftermath: visit.is_aftermath || is_fatal,
                ..Visit::default()
            });
            // A join waits for the branches after this one, so they cannot wait for it.
            awaited.extend((!is_join).then_some(self.next_id));
            self.next_id += 1;
        }
        for other in self.visits.iter_mut().filter(|it| it.waits_for.contains(&visit.id)) {
            other.waits_for.retain(|id| *id != visit.id);
            other.waits_for.extend(&awaited);
        }
        if followers.is_empty() {
            self.end(&visit, results).await?;
        }
        // Without checkpoints it only has to keep a join from running, so a loop need not add another.
        let is_known = |it: &Visit| it.entry == visit.entry && it.state == State::Failed;
        if is_fatal
            && !visit.is_aftermath
            && !(map.dooms.is_empty() && self.visits.iter().any(is_known))
        {
            self.visits.push(Visit { state: State::Failed, ..visit });
        }
        match self.visits.len() {
            ..=MOST_VISITS => Ok(()),
            _ => Err(Error::new(format!(
                "more than {MOST_VISITS} entries are waiting for their turn"
            ))
            .help("let the hop that closes a loop be the last one from its entry")),
        }
    }

    /// An error on any branch counts. Otherwise the last branch decides, as in Kettle.
    async fn end(&mut self, visit: &Visit, results: Results) -> Result<()> {
        let error = self.ended.error.take().or(results.error.clone());
        match visit.is_parallel {
            true => merge(&mut self.ended, &results).await?,
            false => self.ended = results,
        }
        self.ended.has_succeeded &= error.is_none();
        self.ended.error = error;
        Ok(())
    }
}

/// Adds what another branch left, but for what both were given.
async fn merge(results: &mut Results, more: &Results) -> Result<()> {
    let known = HashSet::<u64>::from_iter(results.rows.blocks.iter().map(|block| block.id()));
    let mut own = more.rows.blocks.to_vec();
    own.retain(|block| !known.contains(&block.id()));
    let added = match own.len() == more.rows.blocks.len() {
        true => more.rows.clone(),
        false => ResultRows::of(own, None).await?,
    };
    results.rows = std::mem::take(&mut results.rows).and(&added);
    results.files.extend(more.files.list());
    results.counters = results.counters.joined(more.counters, u64::max);
    Ok(())
}
