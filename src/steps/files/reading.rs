//! The stage that reads chunks of files, in order, while later stages parse them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use tokio::time::Instant;

use super::ahead::ReadAhead;
use super::opening::Opening;
use super::parsing::Portion;
use super::splits::{Answer, Splits, WantsFile};
use crate::error::Result;
use crate::formats::{Files, Format, Piece, Position, Sample, Sighting, Source};
use crate::step::{Context, Events, Flow, Input, Outcome, Output, Snapshot, Step};

/// A copy that shares its files with no other, and saves no position in them, takes this many at
/// once. Asking for a small file takes longer than reading it.
const FILES_AT_ONCE: usize = 256;

/// What a copy keeps in a checkpoint.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Saved {
    /// The step's `path`.
    pub path: String,
    /// Each file that the copy has got, and where the last chunk that it put out ends. A file's key
    /// is its path, unless it has a sighting.
    pub files: IndexMap<String, Position>,
    /// For the keys of the files that are followed.
    #[serde(default)]
    pub sightings: BTreeMap<String, Sighting>,
    /// Other files that were found, so that none can go unnoticed: those that this copy's requests
    /// turned up, and in the first copy, those that a run that does not follow began with.
    pub others: BTreeSet<String>,
}

pub(super) struct ReadStage<F: Format> {
    saved: Saved,
    /// The files that the run began with.
    found: Arc<[Source]>,
    ahead: ReadAhead<F>,
    assumptions: Arc<[String]>,
    splits: Option<Events<Splits<F>>>,
    files_at_once: usize,
    next: Next,
    poll_every: Option<Duration>,
    has_warned: bool,
}

/// What a copy does when it has read all that it has.
enum Next {
    Ask { looks_again: bool },
    AwaitAnswer,
    LookAgainAt(Instant),
    End,
}

impl<F: Format> ReadStage<F> {
    /// Reads the files that the step's [`Splits`] give it.
    pub fn of_files(
        opening: &Opening,
        format: F,
        found: &Arc<[Source]>,
        assumptions: &Arc<[String]>,
    ) -> Self {
        let follows = opening.poll_every.is_some();
        let files = Files::new(format, follows);
        Self {
            found: Arc::clone(found),
            next: Next::Ask { looks_again: follows },
            ..Self::of_just(opening, files, assumptions)
        }
    }

    /// Reads these, and asks for no more.
    pub fn of_just(opening: &Opening, files: Files<F>, assumptions: &Arc<[String]>) -> Self {
        Self { ahead: ReadAhead::of_files(files), ..Self::of_pipe(opening, None, assumptions) }
    }

    /// Gives what the `sample` has read, then the rest.
    pub fn of_pipe(
        opening: &Opening,
        sample: Option<Sample<F>>,
        assumptions: &Arc<[String]>,
    ) -> Self {
        Self {
            saved: Saved { path: opening.path.to_string(), ..Saved::default() },
            found: Arc::default(),
            ahead: ReadAhead::of_pipe(sample),
            assumptions: Arc::clone(assumptions),
            splits: None,
            files_at_once: 1,
            next: Next::End,
            poll_every: opening.poll_every,
            has_warned: false,
        }
    }

    pub fn receive(&mut self, Answer { files, found, followed, has_looked }: Answer) {
        self.saved.others.extend(found);
        self.next = match self.poll_every {
            _ if !files.is_empty() => Next::Ask { looks_again: false },
            Some(wait) => Next::LookAgainAt(Instant::now() + wait),
            None => Next::End,
        };
        let first = if has_looked { 0 } else { self.saved.files.len() };
        files.into_iter().for_each(|(key, source)| self.add(key, source, Position::default()));
        for index in first..self.saved.files.len() {
            self.relocate(index, |key| followed.get(key));
        }
        if let Some(files) = self.ahead.files().filter(|_| has_looked) {
            files.look_again();
        }
    }

    fn add(&mut self, key: String, source: Source, position: Position) {
        self.saved.others.remove(&*source.name);
        self.saved.files.insert(key, position);
        if let Some(files) = self.ahead.files() {
            files.add(source, position);
        }
    }

    /// Notes what has become of one of its files, if that is followed.
    fn relocate<'a>(&mut self, index: usize, sighting: impl FnOnce(&str) -> Option<&'a Sighting>) {
        if let Some((key, _)) = self.saved.files.get_index(index)
            && let Some(sighting) = sighting(key)
            && self.saved.sightings.get(key) != Some(sighting)
            && let Some(files) = self.ahead.files()
        {
            files.relocate(index, sighting);
            self.saved.sightings.insert(key.clone(), sighting.clone());
        }
    }

    /// Asks for more if all has been read, and says what to do if there is no piece to put.
    fn ask_for_more(&mut self) -> Flow {
        let is_reading = self.ahead.is_reading();
        if self.ahead.files().is_none_or(|files| files.has_more()) {
            return if is_reading { Flow::Wait } else { Flow::Done };
        }
        match self.next {
            Next::Ask { looks_again } => {
                let most = self.files_at_once;
                self.splits.iter().for_each(|it| it.send(WantsFile { looks_again, most }));
                self.next = Next::AwaitAnswer;
                Flow::Wait
            }
            Next::AwaitAnswer => Flow::Wait,
            Next::LookAgainAt(time) if Instant::now() < time => Flow::Sleep(time),
            Next::LookAgainAt(_) => {
                self.next = Next::Ask { looks_again: true };
                Flow::Continue
            }
            Next::End => Flow::Done,
        }
    }

    fn put(&mut self, piece: Piece<F>, output: &mut Output) {
        if let Some((_, position)) = self.saved.files.get_index_mut(piece.index) {
            *position = piece.position;
        }
        if let Some(chunk) = piece.chunk {
            Portion { chunk, file: piece.name, row: None }.put(output);
        } else if !piece.position.is_end && !std::mem::replace(&mut self.has_warned, true) {
            tracing::warn!("the last record of {} is read once it has a line end", piece.name);
        }
    }
}

/// Tells the user, once for all copies, what was taken for granted.
pub(super) fn report(assumptions: &[String], context: &Context) {
    for assumption in assumptions.iter().filter(|_| context.copy() == 0) {
        tracing::warn!("{assumption}");
    }
}

impl<F: Format> Step for ReadStage<F> {
    async fn init(&mut self, context: &mut Context) -> Result<()> {
        report(&self.assumptions, context);
        if !matches!(self.next, Next::End) {
            self.splits = Some(context.coordinator()?);
        }
        if let Some(files) = self.ahead.files() {
            files.set_saved(context.is_checkpointed());
        }
        if context.copies() == 1 && !context.is_checkpointed() {
            self.files_at_once = FILES_AT_ONCE;
        }
        let follows = self.poll_every.is_some();
        // To a run that follows, some of these are only new names of files that it has read.
        if context.copy() == 0 && context.is_checkpointed() && !follows {
            self.saved.others = self.found.iter().map(|source| source.name.to_string()).collect();
        }
        let found = Arc::clone(&self.found);
        let source = Source::by_name(&found);
        for Saved { files, sightings, others, .. } in context.restored().dealt::<Saved>()? {
            self.saved.others.extend(others.into_iter().filter(|_| follows));
            for (key, position) in files {
                let source = source(&key);
                self.add(key, source, position);
                if follows {
                    self.relocate(self.saved.files.len() - 1, |key| sightings.get(key));
                }
            }
        }
        Ok(())
    }

    async fn process_row(&mut self, _: &mut Input, output: &mut Output) -> Result<Flow> {
        let piece = self.ahead.next()?;
        let otherwise = self.ask_for_more();
        let Some(piece) = piece else { return Ok(otherwise) };
        self.put(piece, output);
        Ok(Flow::Continue)
    }

    fn poll_ready(&mut self, cx: &mut std::task::Context<'_>) -> Poll<()> {
        self.ahead.poll_ready(cx)
    }

    fn stop(&mut self) -> Flow {
        self.ahead.stop();
        Flow::Continue
    }

    async fn snapshot(&mut self, to: &mut Snapshot) -> Result<()> {
        to.put(&self.saved)
    }

    async fn dispose(&mut self, _: &Outcome) -> Result<()> {
        self.ahead.dispose().await;
        Ok(())
    }
}
