//! Hands a step's files to its copies, in the order of their names.

use std::collections::{HashSet, VecDeque};
use std::marker::PhantomData;
use std::sync::Arc;

use tokio::task::spawn_blocking;

use super::finding::Finder;
use super::opening::Opening;
use super::reading::{ReadStage, Saved};
use crate::error::{Error, Result};
use crate::formats::{Format, Source};
use crate::step::{Coordinator, Copies, Restored};

pub(super) struct Splits<F> {
    path: Arc<str>,
    finder: Finder,
    left: VecDeque<Source>,
    /// The files that a copy has got. Each stays with that copy.
    given: HashSet<Arc<str>>,
    format: PhantomData<fn(F)>,
}

/// A copy has read all that it has.
pub(super) struct WantsFile {
    /// Whether to look for new files if none is left.
    pub looks_again: bool,
    /// How many it will take.
    pub most: usize,
}

impl<F> Splits<F> {
    pub fn new(opening: &Opening, found: &[Source]) -> Self {
        let (path, left) = (Arc::clone(&opening.path), found.iter().cloned().collect());
        Self {
            path,
            finder: opening.finder.clone(),
            left,
            given: HashSet::new(),
            format: PhantomData,
        }
    }
}

impl<F: Format> Coordinator for Splits<F> {
    type Event = WantsFile;

    fn restore(&mut self, restored: &Restored) -> Result<()> {
        let mut expected = Vec::new();
        for saved in restored.all::<Saved>()? {
            // Files are known by their paths, so under another spelling they would be read twice.
            if saved.path != *self.path {
                let (was, is) = (&saved.path, &self.path);
                return Err(Error::new(format!("the checkpoint is of `{was}`, not of `{is}`"))
                    .help("use the same path, or start over with `--fresh`"));
            }
            self.given.extend(saved.files.into_keys().map(Arc::from));
            expected.extend(saved.others);
        }
        let found: HashSet<&str> = self.left.iter().map(|source| &*source.name).collect();
        let is_lost = |name: &&str| !found.contains(name) && !self.given.contains(*name);
        if let Some(lost) = expected.iter().map(String::as_str).find(is_lost) {
            return Err(Error::new(format!("{lost} has gone before it was read")).help(
                "put the file back, or an empty one in its place, or start over with `--fresh`",
            ));
        }
        self.left.retain(|source| !self.given.contains(&source.name));
        Ok(())
    }

    async fn event(&mut self, copy: usize, wants: WantsFile, copies: &Copies) -> Result<()> {
        let mut found = Vec::new();
        if wants.looks_again && self.left.is_empty() {
            let (path, given) = (Arc::clone(&self.path), std::mem::take(&mut self.given));
            let finder = self.finder.clone();
            let look = move || {
                let is_new = |it: &Source| !given.contains(&it.name) && !it.is_pipe();
                let new = finder.find(&path)?.into_iter().filter(is_new).collect();
                Ok::<_, Error>((new, given))
            };
            (self.left, self.given) = spawn_blocking(look).await??;
            found.extend(self.left.iter().map(|source| source.name.to_string()));
        }
        let next = Vec::from_iter(self.left.drain(..wants.most.min(self.left.len())));
        self.given.extend(next.iter().map(|source| Arc::clone(&source.name)));
        copies.execute(copy, move |stage: &mut ReadStage<F>, _| {
            stage.receive(next, found);
            Ok(())
        });
        Ok(())
    }
}
