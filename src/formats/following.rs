//! Knows the files that a step follows, whatever they are renamed to.

use std::collections::{HashMap, HashSet};
use std::io::Read;
use std::sync::Arc;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

use super::Source;
use super::stamp::Stamp;
use crate::error::{Error, Result};

/// How many of its first bytes a file is known by. Not every file system keeps the time at which a
/// file was made, and without that a new file can have the identity of a deleted one.
const HEAD: u64 = 1024;

/// Every file that has been found. Its key is its first path, with a number if that was taken.
#[derive(Clone, Default)]
pub(crate) struct Followed(HashMap<String, Sighting>);

/// What the last look showed of a file. It is stored in checkpoints.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Sighting {
    pub path: String,
    pub(super) presence: Presence,
    pub(super) identity: u64,
    /// The hash of its first `head_len` bytes.
    head: u64,
    head_len: u64,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Presence {
    #[default]
    There,
    /// A file that comes to its path takes its place.
    Gone,
    /// It has gone, and another of the files has been renamed to its path.
    Displaced,
}

/// The files that are there, by their paths.
type Listing = IndexMap<Arc<str>, Found>;

struct Found {
    source: Source,
    stamp: Stamp,
    /// Whether it has turned out to be one of the known files.
    is_known: bool,
}

impl Followed {
    pub fn get(&self, key: &str) -> Option<&Sighting> {
        self.0.get(key)
    }

    /// Adds a file of an earlier run. If that did not follow it, it is known only by its path.
    pub fn restore(&mut self, key: String, sighting: Option<Sighting>) {
        let by_path = || Sighting { path: key.clone(), ..Sighting::default() };
        let sighting = sighting.unwrap_or_else(by_path);
        self.0.insert(key, sighting);
    }

    /// Notes what has become of the known files, and gives the new ones with their keys. If files
    /// are being renamed just now, it leaves the rest to the next look. Blocks.
    pub fn look(
        &mut self,
        find: impl Fn() -> Result<Vec<Source>>,
    ) -> Result<Vec<(String, Source)>> {
        let mut listing = list(find()?)?;
        let has_moved = |it: &Sighting| it.presence == Presence::There && !it.is_in(&listing);
        // A listing that overlaps a rename can have the file twice, or not at all.
        let is_unsteady = self.0.values().any(has_moved)
            && self.places_in(&listing) != self.places_in(&list(find()?)?);
        let mut new = Vec::new();
        if is_unsteady || !self.recognise(&mut listing)? {
            return Ok(new);
        }
        for found in listing.into_values().filter(|it| !it.is_known) {
            let Some(head) = found.head()? else { break };
            let (mut key, mut number) = (found.source.name.to_string(), 1);
            while self.0.contains_key(&key) {
                number += 1;
                key = format!("{}#{number}", found.source.name);
            }
            self.0.insert(key.clone(), Sighting::new(&found, &head));
            new.push((key, found.source));
        }
        Ok(new)
    }

    /// The paths that have the identity of a known file, each with that.
    fn places_in(&self, listing: &Listing) -> Vec<(Arc<str>, u64)> {
        let known: HashSet<u64> = self.0.values().map(|it| it.identity).collect();
        let places = listing.iter().map(|(path, found)| (Arc::clone(path), found.stamp.identity));
        places.filter(|(_, identity)| known.contains(identity)).collect()
    }

    /// Finds each known file at its path, or else under another, or else finds what has replaced it.
    /// Returns whether the listing has stayed true meanwhile.
    fn recognise(&mut self, listing: &mut Listing) -> Result<bool> {
        let (stayed, moved): (Vec<_>, Vec<_>) =
            self.0.values_mut().partition(|it| it.is_in(listing));
        for sighting in stayed {
            let found = &mut listing[&*sighting.path];
            (sighting.presence, found.is_known) = (Presence::There, true);
            if sighting.head_len < found.stamp.len.min(HEAD) {
                let Some(head) = found.head()? else { return Ok(false) };
                *sighting = Sighting::new(found, &head);
            }
        }
        let (mut others, mut missing) = (HashMap::<u64, Vec<usize>>::new(), Vec::new());
        for (at, found) in listing.values().enumerate().filter(|(_, it)| !it.is_known) {
            others.entry(found.stamp.identity).or_default().push(at);
        }
        'moved: for sighting in moved {
            for at in others.get(&sighting.identity).into_iter().flatten() {
                let found = &mut listing[*at];
                let Some(head) = found.head()? else { return Ok(false) };
                if !found.is_known && sighting.starts(&head) {
                    (*sighting, found.is_known) = (Sighting::new(found, &head), true);
                    continue 'moved;
                }
            }
            missing.push(sighting);
        }
        for sighting in missing.into_iter().filter(|it| it.presence != Presence::Displaced) {
            match listing.get_mut(&*sighting.path) {
                None => sighting.presence = Presence::Gone,
                Some(found) if found.is_known => sighting.presence = Presence::Displaced,
                // Its reader checks that this has all that was read, as a newer copy would.
                Some(found) => {
                    let Some(head) = found.head()? else { return Ok(false) };
                    (*sighting, found.is_known) = (Sighting::new(found, &head), true);
                }
            }
        }
        Ok(true)
    }
}

impl Sighting {
    fn new(found: &Found, head: &[u8]) -> Self {
        Self {
            path: found.source.name.to_string(),
            presence: Presence::There,
            identity: found.stamp.identity,
            head: XxHash3_64::oneshot(head),
            head_len: head.len() as u64,
        }
    }

    /// Whether the file is at its path.
    fn is_in(&self, listing: &Listing) -> bool {
        self.presence != Presence::Displaced
            && listing.get(&*self.path).is_some_and(|it| it.stamp.identity == self.identity)
    }

    /// Whether `head` starts as the file did.
    fn starts(&self, head: &[u8]) -> bool {
        head.get(..self.head_len as usize).is_some_and(|it| XxHash3_64::oneshot(it) == self.head)
    }
}

impl Found {
    /// Its first bytes; `None` if it is no longer at its path. Blocks.
    fn head(&self) -> Result<Option<Vec<u8>>> {
        let head = self.source.stored(0).and_then(|bytes| {
            let mut head = Vec::new();
            let read = bytes.take(HEAD).read_to_end(&mut head);
            read.map(|_| head).map_err(|why| Error::io("read", &self.source.name, why))
        });
        self.source.has_identity(self.stamp.identity)?.then_some(head).transpose()
    }
}

/// Blocks.
fn list(sources: Vec<Source>) -> Result<Listing> {
    let mut listing = Listing::new();
    for source in sources.into_iter().filter(|it| !it.is_pipe()) {
        source.check_followable()?;
        if let Some(stamp) = source.stamp()? {
            listing.insert(Arc::clone(&source.name), Found { source, stamp, is_known: false });
        }
    }
    Ok(listing)
}
