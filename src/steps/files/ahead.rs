//! Reads files on a blocking thread, a little ahead of the stage that hands their chunks on.

use std::collections::VecDeque;
use std::pin::Pin;
use std::task::{Context, Poll};

use futures::FutureExt;
use futures::future::{MaybeDone, maybe_done};
use tokio::task::JoinHandle;

use crate::error::Result;
use crate::formats::{Files, Format, Piece, Sample};
use crate::sync::spawn_blocking;

type Pieces<F> = Vec<Result<Piece<F>>>;

pub(super) struct ReadAhead<F: Format> {
    read: VecDeque<Result<Piece<F>>>,
    /// `None` while a blocking thread has them, and after a stop or a failure.
    files: Option<Files<F>>,
    reading: MaybeDone<JoinHandle<(Files<F>, Pieces<F>)>>,
    /// The read that was under way at a stop. It keeps its file open until it has ended.
    abandoned: MaybeDone<JoinHandle<(Files<F>, Pieces<F>)>>,
    /// Whether a read always comes back soon, which that of a pipe may not.
    pub is_regular: bool,
    /// Whether the read under way waits for a server, and so may take until its timeout.
    is_remote: bool,
}

impl<F: Format> ReadAhead<F> {
    pub fn of_files(files: Files<F>) -> Self {
        Self { files: Some(files), is_regular: true, ..Self::of_pipe(None) }
    }

    /// Gives what the `sample` has read, then the rest.
    pub fn of_pipe(sample: Option<Sample<F>>) -> Self {
        let mut ahead = Self {
            read: VecDeque::new(),
            files: None,
            reading: MaybeDone::Gone,
            abandoned: MaybeDone::Gone,
            is_regular: false,
            is_remote: false,
        };
        if let Some(Sample { files, pieces, failure, .. }) = sample {
            ahead.take_back(files, pieces.into_iter().map(Ok).chain(failure.map(Err)).collect());
        }
        ahead
    }

    fn take_back(&mut self, files: Files<F>, pieces: Pieces<F>) {
        self.files = pieces.iter().all(Result::is_ok).then_some(files);
        self.read.extend(pieces);
    }

    /// The next piece that has been read. It sets the reading of more going.
    pub fn next(&mut self) -> Result<Option<Piece<F>>> {
        if let Some(finished) = Pin::new(&mut self.reading).take_output() {
            let (files, pieces) = finished?;
            self.take_back(files, pieces);
        }
        let (has_room, is_regular) = (self.read.len() <= 3, self.is_regular);
        if let Some(mut files) = self.files.take_if(|files| has_room && files.has_more()) {
            self.is_remote = files.is_remote();
            self.reading = maybe_done(spawn_blocking(move || {
                let pieces = files.next_few(is_regular);
                (files, pieces)
            }));
        }
        self.read.pop_front().transpose()
    }

    /// The files, unless they are being read or the reading has stopped.
    pub fn files(&mut self) -> Option<&mut Files<F>> {
        self.files.as_mut()
    }

    /// Whether a blocking thread is at work.
    pub fn is_reading(&self) -> bool {
        !matches!(self.reading, MaybeDone::Gone)
    }

    pub fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        if self.is_reading() { self.reading.poll_unpin(cx) } else { Poll::Pending }
    }

    /// Reads no more. What was taken from a pipe is nowhere else, so it is still given.
    pub fn stop(&mut self) {
        if let MaybeDone::Future(reading) = &mut self.reading
            && let Some(finished) = reading.now_or_never()
        {
            self.reading = MaybeDone::Done(finished);
        }
        if let Some(Ok((_, pieces))) = Pin::new(&mut self.reading).take_output() {
            self.read.extend(pieces);
        }
        self.files = None;
        if self.is_reading() {
            self.abandoned = std::mem::replace(&mut self.reading, MaybeDone::Gone);
        }
    }

    /// Waits for the blocking thread, unless it may not come back soon.
    pub async fn dispose(&mut self) {
        for reading in [&mut self.reading, &mut self.abandoned] {
            if let MaybeDone::Future(reading) = reading
                && self.is_regular
                && !self.is_remote
            {
                drop(reading.await);
            }
        }
    }
}
