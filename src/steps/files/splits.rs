//! Hands a step's files to its copies, in the order of their names.

use std::collections::{HashSet, VecDeque};
use std::marker::PhantomData;
use std::sync::Arc;

use tokio::task::spawn_blocking;

use super::finding::Finder;
use super::opening::Opening;
use super::reading::{ReadStage, Saved};
use crate::error::{Error, Result};
use crate::formats::{Followed, Format, Source};
use crate::step::{Coordinator, Copies, Restored};

pub(super) struct Splits<F> {
    path: Arc<str>,
    finder: Finder,
    follows: bool,
    /// The paths of the files that the run began with.
    found: HashSet<Arc<str>>,
    /// The files that no copy has got, each with its key. A file stays with the copy that gets it.
    left: VecDeque<(String, Source)>,
    followed: Arc<Followed>,
    format: PhantomData<fn(F)>,
}

/// A copy has read all that it has.
pub(super) struct WantsFile {
    /// Whether to look for new files if none is left.
    pub looks_again: bool,
    /// How many it will take.
    pub most: usize,
}

/// What a copy is told after [`WantsFile`].
pub(super) struct Answer {
    /// Its new files, each with its key.
    pub files: Vec<(String, Source)>,
    /// The paths of all the new files that the request turned up.
    pub found: Vec<String>,
    pub followed: Arc<Followed>,
    /// Whether the copy asked to look again.
    pub has_looked: bool,
}

impl<F> Splits<F> {
    pub fn new(opening: &Opening, found: &[Source]) -> Self {
        let follows = opening.poll_every.is_some();
        // Files that are followed come from its own looks.
        let left = found.iter().filter(|_| !follows);
        Self {
            path: Arc::clone(&opening.path),
            finder: opening.finder.clone(),
            follows,
            found: found.iter().map(|source| Arc::clone(&source.name)).collect(),
            left: left.map(|source| (source.name.to_string(), source.clone())).collect(),
            followed: Arc::default(),
            format: PhantomData,
        }
    }
}

impl<F: Format> Coordinator for Splits<F> {
    type Event = WantsFile;

    fn restore(&mut self, restored: &Restored) -> Result<()> {
        let (mut given, mut expected) = (HashSet::new(), Vec::new());
        for mut saved in restored.all::<Saved>()? {
            // Files are known by their paths, so under another spelling they would be read twice.
            if saved.path != *self.path {
                let (was, is) = (&saved.path, &self.path);
                return Err(Error::new(format!("the checkpoint is of `{was}`, not of `{is}`"))
                    .help("use the same path, or start over with `--fresh`"));
            }
            if !self.follows && saved.sightings.iter().any(|(key, it)| *key != it.path) {
                return Err(Error::new("files were renamed while they were followed")
                    .help("keep `follow`, or start over with `--fresh`"));
            }
            for key in saved.files.keys().filter(|_| self.follows) {
                Arc::make_mut(&mut self.followed).restore(key.clone(), saved.sightings.remove(key));
            }
            given.extend(saved.files.into_keys());
            expected.extend(saved.others);
        }
        let is_lost = |name: &&str| !self.found.contains(*name) && !given.contains(*name);
        if let Some(lost) = expected.iter().map(String::as_str).find(is_lost) {
            return Err(Error::new(format!("{lost} has gone before it was read")).help(
                "put the file back, or an empty one in its place, or start over with `--fresh`",
            ));
        }
        self.left.retain(|(key, _)| !given.contains(key));
        Ok(())
    }

    async fn event(&mut self, copy: usize, wants: WantsFile, copies: &Copies) -> Result<()> {
        let mut found = Vec::new();
        if wants.looks_again && self.left.is_empty() {
            let (path, finder) = (Arc::clone(&self.path), self.finder.clone());
            let mut followed = std::mem::take(&mut self.followed);
            let look = move || {
                let new = Arc::make_mut(&mut followed).look(|| finder.find(&path))?;
                Ok::<_, Error>((VecDeque::from(new), followed))
            };
            (self.left, self.followed) = spawn_blocking(look).await??;
            found.extend(self.left.iter().map(|(_, source)| source.name.to_string()));
        }
        let files = Vec::from_iter(self.left.drain(..wants.most.min(self.left.len())));
        let followed = Arc::clone(&self.followed);
        let answer = Answer { files, found, followed, has_looked: wants.looks_again };
        copies.execute(copy, move |stage: &mut ReadStage<F>, _| {
            stage.receive(answer);
            Ok(())
        });
        Ok(())
    }
}
