//! Which entries follow which. Entries are known by their positions.

use std::collections::HashMap;

use super::builder::Declaration;
use crate::error::{Error, Result, every};

/// For each entry, those that follow its failure and its success.
pub(super) struct Hops(Vec<[Vec<usize>; 2]>);

impl Hops {
    pub fn new(entries: &[Declaration]) -> Result<Self> {
        if entries.is_empty() {
            return Err(Error::invalid("the job has no entries"));
        }
        let mut positions = HashMap::new();
        for (position, entry) in entries.iter().enumerate() {
            if positions.insert(&entry.name, position).is_some() {
                return Err(
                    entry.blame(Error::invalid("another entry has this name").about(&entry.name))
                );
            }
        }
        let find = |names: &[String]| {
            let unknown = |name| Error::unknown("entry", name, entries.iter().map(|it| &*it.name));
            every(
                names.iter().map(|name| positions.get(name).copied().ok_or_else(|| unknown(name))),
            )
        };
        let followers = |position: usize, entry: &Declaration| {
            let (always, below) = (find(&entry.always)?, position + 1);
            let on_success = match &entry.on_success {
                Some(names) => find(names)?,
                None => {
                    Vec::from_iter((always.is_empty() && below < entries.len()).then_some(below))
                }
            };
            let both =
                [find(&entry.on_failure)?, on_success].map(|it| [it, always.clone()].concat());
            Ok(if entry.aborts() { Default::default() } else { both })
        };
        let each = entries.iter().enumerate();
        every(each.map(|(at, entry)| followers(at, entry).map_err(|it| entry.blame(it)))).map(Self)
    }

    pub fn after(&self, entry: usize, has_succeeded: bool) -> &[usize] {
        &self.0[entry][usize::from(has_succeeded)]
    }

    /// Whether any hops lead from one entry to the other.
    pub fn leads(&self, from: usize, to: usize) -> bool {
        let (mut is_seen, mut unseen) = (vec![false; self.0.len()], vec![from]);
        while let Some(entry) = unseen.pop() {
            let next = self.0[entry].iter().flatten();
            unseen.extend(next.filter(|it| !std::mem::replace(&mut is_seen[**it], true)));
        }
        is_seen[to]
    }

    /// For each entry, whether a job that gets there fails whatever happens: without an error
    /// behind it, and with one.
    pub fn dooms(&self, entries: &[Declaration]) -> Vec<[bool; 2]> {
        let mut dooms = Vec::from_iter(entries.iter().map(|entry| [entry.aborts(); 2]));
        let mut has_changed = true;
        while std::mem::take(&mut has_changed) {
            for (at, entry) in entries.iter().enumerate().rev() {
                let is_doomed = |has_succeeded, has_error: bool| match self.after(at, has_succeeded)
                {
                    [] => has_error,
                    next => next.iter().any(|it| dooms[*it][usize::from(has_error)]),
                };
                let now = [false, entry.keeps_errors].map(|has_error| {
                    entry.aborts() || is_doomed(true, has_error) && is_doomed(false, true)
                });
                has_changed |= std::mem::replace(&mut dooms[at], now) != now;
            }
        }
        dooms
    }
}
