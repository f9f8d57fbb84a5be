//! The stage that reads chunks of files, in order, while later stages parse them.

use std::collections::{BTreeSet, VecDeque};
use std::pin::Pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{MaybeDone, maybe_done};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use tokio::task::{JoinHandle, spawn_blocking};
use tokio::time::Instant;

use super::opening::Opening;
use super::splits::{Splits, WantsFile};
use crate::error::Result;
use crate::formats::{Files, Format, Piece, Position, Sample, Source};
use crate::step::{Context, Events, Flow, Input, Outcome, Output, Snapshot, Step};

/// What a copy keeps in a checkpoint.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Saved {
    /// The step's `path`.
    pub path: String,
    /// Each file that the copy has got, and where the last chunk that it put out ends.
    pub files: IndexMap<String, Position>,
    /// Other files that were found, so that none can go unnoticed: those that this copy's requests
    /// turned up, and in the first copy, those that the run began with.
    pub others: BTreeSet<String>,
}

type Pieces<F> = Vec<Result<Piece<F>>>;

pub(super) struct ReadStage<F: Format> {
    saved: Saved,
    /// The files that the run began with.
    found: Arc<[Source]>,
    read: VecDeque<Result<Piece<F>>>,
    /// `None` while a blocking thread has them, and after a stop or a failure.
    files: Option<Files<F>>,
    reading: MaybeDone<JoinHandle<(Files<F>, Pieces<F>)>>,
    /// Whether a read always comes back soon, which that of a pipe may not.
    is_regular: bool,
    splits: Option<Events<Splits<F>>>,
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
    pub fn of_files(opening: &Opening, format: F, found: &Arc<[Source]>) -> Self {
        Self {
            found: Arc::clone(found),
            files: Some(Files::new(format, opening.poll_every.is_some())),
            is_regular: true,
            next: Next::Ask { looks_again: false },
            ..Self::of_pipe(opening, None)
        }
    }

    /// Gives what the `sample` has read, then the rest.
    pub fn of_pipe(opening: &Opening, sample: Option<Sample<F>>) -> Self {
        let mut stage = Self {
            saved: Saved { path: opening.path.to_string(), ..Saved::default() },
            found: Arc::default(),
            read: VecDeque::new(),
            files: None,
            reading: MaybeDone::Gone,
            is_regular: false,
            splits: None,
            next: Next::End,
            poll_every: opening.poll_every,
            has_warned: false,
        };
        if let Some(Sample { files, pieces, failure, .. }) = sample {
            stage.take_back(files, pieces.into_iter().map(Ok).chain(failure.map(Err)).collect());
        }
        stage
    }

    /// Takes the answer to [`WantsFile`], and the names of the files that were found for it.
    pub fn receive(&mut self, source: Option<Source>, found: Vec<String>) {
        self.saved.others.extend(found);
        self.next = match (source, self.poll_every) {
            (Some(source), _) => {
                self.add(source, Position::default());
                Next::Ask { looks_again: false }
            }
            (None, Some(wait)) => Next::LookAgainAt(Instant::now() + wait),
            (None, None) => Next::End,
        };
    }

    fn add(&mut self, source: Source, position: Position) {
        self.saved.others.remove(&*source.name);
        self.saved.files.insert(source.name.to_string(), position);
        if let Some(files) = &mut self.files {
            files.add(source, position);
        }
    }

    fn take_back(&mut self, files: Files<F>, pieces: Pieces<F>) {
        self.files = pieces.iter().all(Result::is_ok).then_some(files);
        self.read.extend(pieces);
    }

    /// Sets the next piece of work going, and says what to do if nothing has been read.
    fn read_ahead(&mut self) -> Flow {
        let has_room = self.read.len() <= 1;
        if let Some(mut files) = self.files.take_if(|files| has_room && files.has_more()) {
            let is_regular = self.is_regular;
            self.reading = maybe_done(spawn_blocking(move || {
                let pieces = files.next_few(is_regular);
                (files, pieces)
            }));
        }
        let Some(files) = self.files.as_mut().filter(|files| !files.has_more()) else {
            return if matches!(self.reading, MaybeDone::Gone) { Flow::Done } else { Flow::Wait };
        };
        match self.next {
            Next::Ask { looks_again } => {
                self.splits.iter().for_each(|splits| splits.send(WantsFile { looks_again }));
                self.next = Next::AwaitAnswer;
                Flow::Wait
            }
            Next::AwaitAnswer => Flow::Wait,
            Next::LookAgainAt(time) if Instant::now() < time => Flow::Sleep(time),
            Next::LookAgainAt(_) => {
                files.look_again();
                self.next = Next::Ask { looks_again: true };
                Flow::Continue
            }
            Next::End => Flow::Done,
        }
    }

    fn put(&mut self, piece: Piece<F>, output: &mut Output) {
        if let Some(position) = self.saved.files.get_mut(&*piece.name) {
            *position = piece.position;
        }
        if let Some(chunk) = piece.chunk {
            let size = chunk.size();
            output.put_item(chunk, size);
        } else if !piece.position.is_end && !std::mem::replace(&mut self.has_warned, true) {
            tracing::warn!("the last record of {} is read once it has a line end", piece.name);
        }
    }
}

impl<F: Format> Step for ReadStage<F> {
    async fn init(&mut self, context: &mut Context) -> Result<()> {
        if self.is_regular {
            self.splits = Some(context.coordinator()?);
        }
        if context.copy() == 0 && context.is_checkpointed() {
            self.saved.others = self.found.iter().map(|source| source.name.to_string()).collect();
        }
        for saved in context.restored().dealt::<Saved>()? {
            saved.files.into_iter().for_each(|(name, it)| self.add(Source::file(name), it));
        }
        Ok(())
    }

    async fn process_row(&mut self, _: &mut Input, output: &mut Output) -> Result<Flow> {
        if let Some(finished) = Pin::new(&mut self.reading).take_output() {
            let (files, pieces) = finished?;
            self.take_back(files, pieces);
        }
        let otherwise = self.read_ahead();
        let Some(piece) = self.read.pop_front() else { return Ok(otherwise) };
        self.put(piece?, output);
        Ok(Flow::Continue)
    }

    fn poll_ready(&mut self, cx: &mut std::task::Context<'_>) -> Poll<()> {
        match &mut self.reading {
            MaybeDone::Gone => Poll::Pending,
            reading => reading.poll_unpin(cx),
        }
    }

    /// What was taken from a pipe is nowhere else, so it still goes through.
    fn stop(&mut self) -> Flow {
        if let MaybeDone::Future(reading) = &mut self.reading
            && let Some(finished) = reading.now_or_never()
        {
            self.reading = MaybeDone::Done(finished);
        }
        if let Some(Ok((_, pieces))) = Pin::new(&mut self.reading).take_output() {
            self.read.extend(pieces);
        }
        (self.files, self.reading) = (None, MaybeDone::Gone);
        Flow::Continue
    }

    async fn snapshot(&mut self, to: &mut Snapshot) -> Result<()> {
        to.put(&self.saved)
    }

    async fn dispose(&mut self, _: &Outcome) -> Result<()> {
        if let MaybeDone::Future(reading) = &mut self.reading
            && self.is_regular
        {
            drop(reading.await);
        }
        Ok(())
    }
}
