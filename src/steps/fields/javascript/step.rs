//! The running half, which hands batches to the script's thread and waits for its rows.

use std::sync::Arc;
use std::task::{Poll, ready};

use arrow::array::RecordBatch;
use futures::FutureExt;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::Surroundings;
use crate::error::Result;
use crate::row::Row;
use crate::script::{Piece, Program, Running};
use crate::step::{Context, Environment, Flow, Input, Outcome, Output, Step};

pub(super) struct ScriptStep {
    program: Arc<Program>,
    surroundings: Surroundings,
    kill: CancellationToken,
    environment: Option<Arc<Environment>>,
    /// From the first turn, since no script may run unless every step could initialise.
    thread: Option<Thread>,
    /// The batch that was sent last.
    batch: RecordBatch,
    is_busy: bool,
    arrived: Option<Arrival>,
}

struct Thread {
    batches: Option<mpsc::Sender<RecordBatch>>,
    pieces: mpsc::Receiver<Piece>,
    /// `None` once it has ended.
    running: Option<Running<()>>,
}

enum Arrival {
    Piece(Piece),
    End(Result<()>),
}

impl ScriptStep {
    pub fn new(program: Arc<Program>, surroundings: Surroundings) -> Self {
        let batch = RecordBatch::new_empty(Arc::clone(&program.input));
        let kill = CancellationToken::new();
        Self {
            program,
            surroundings,
            kill,
            environment: None,
            thread: None,
            batch,
            is_busy: true,
            arrived: None,
        }
    }

    fn start(&self, batch_size: usize) -> Result<Thread> {
        let ((batches, theirs), (made, pieces)) = (mpsc::channel(1), mpsc::channel(1));
        let running =
            self.program.start(self.surroundings.host(), theirs, made, batch_size, &self.kill)?;
        Ok(Thread { batches: Some(batches), pieces, running: Some(running) })
    }
}

impl Step for ScriptStep {
    async fn init(&mut self, context: &mut Context) -> Result<()> {
        self.kill = context.cancellation_token();
        self.environment = Some(Arc::clone(&context.environment));
        Ok(())
    }

    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        let Some(thread) = &mut self.thread else {
            self.thread = Some(self.start(output.batch_size())?);
            return Ok(Flow::Wait);
        };
        match self.arrived.take() {
            Some(Arrival::End(result)) => return result.map(|()| Flow::Done),
            Some(Arrival::Piece(Piece { rows, rejected, wants_more, stops })) => {
                self.environment.iter().filter(|_| stops).for_each(|it| it.stop_sources());
                for (index, error) in rejected {
                    output.put_error(Row { batch: &self.batch, index }, error)?;
                }
                output.put_batch(rows)?;
                self.is_busy = !wants_more;
            }
            None => {}
        }
        if !self.is_busy {
            match input.get_batch() {
                Some(batch) => {
                    self.batch = batch.clone();
                    // There is room, unless the script has ended; then its result says why.
                    let _ = thread.batches.as_ref().map(|it| it.try_send(batch));
                }
                None if input.is_ended() => thread.batches = None,
                None => return Ok(Flow::NeedInput),
            }
            self.is_busy = true;
        }
        Ok(Flow::Wait)
    }

    fn poll_ready(&mut self, cx: &mut std::task::Context<'_>) -> Poll<()> {
        let Some(thread) = &mut self.thread else { return Poll::Pending };
        if self.arrived.is_none() {
            self.arrived = Some(match (ready!(thread.pieces.poll_recv(cx)), &mut thread.running) {
                (Some(piece), _) => Arrival::Piece(piece),
                (None, None) => return Poll::Pending,
                (None, Some(running)) => {
                    let result = ready!(running.poll_unpin(cx));
                    thread.running = None;
                    Arrival::End(result)
                }
            });
        }
        Poll::Ready(())
    }

    fn can_snapshot(&self) -> bool {
        !self.is_busy || self.thread.as_ref().is_none_or(|it| it.running.is_none())
    }

    async fn dispose(&mut self, _: &Outcome) -> Result<()> {
        if let Some(Thread { batches, pieces, running: Some(running) }) = self.thread.take() {
            running.stop();
            // In this order, so that the script does not take it for the end of its input.
            drop((pieces, batches));
            let _ = running.await;
        }
        Ok(())
    }
}
