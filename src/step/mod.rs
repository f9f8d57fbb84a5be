//! The contract between steps and the engine.
//!
//! A step has two halves. Its [`StepConfig`] is what the user declares; binding that to the
//! fields of its input gives a [`Bound`] step, which makes one running [`Step`] for each copy.
//! Most custom steps need only the running half: see [`custom`](crate::steps::custom).

mod bind;
mod bound;
mod context;
mod coordinator;
mod counters;
mod erased;
mod frame;
mod input;
mod journal;
mod keyed;
mod link;
mod log;
mod mail;
mod output;
mod packet;
mod rejects;
mod results;
mod setting;
mod share;
mod slice;
mod snapshot;
mod spread;
mod tap;
mod variables;
mod wants;
mod watermarks;
pub(crate) mod withheld;

use std::task::Poll;

use tokio::time::Instant;

pub use bind::{Binder, Ports, StepConfig};
pub(crate) use bind::{Needs, Purpose, Surroundings};
pub use bound::{Bound, Reads};
pub(crate) use bound::{Looping, Stage};
pub use context::Context;
pub(crate) use context::Environment;
pub use coordinator::{Coordinator, Copies, Events};
pub(crate) use coordinator::{DynCoordinator, Message};
pub(crate) use erased::DynStep;
pub(crate) use exported::*;
pub(crate) use frame::{Change, Frame, LogEntry, Values};
pub(crate) use input::InputSpec;
pub use input::{Input, InputPort};
pub(crate) use journal::Journal;
pub(crate) use link::{Call, Commons, Launch, Launcher, Link};
pub(crate) use log::Log;
pub use mail::MailboxExecutor;
pub(crate) use mail::{Errands, Letter, Post};
pub use output::Output;
pub(crate) use output::{Counts, OutputSpec, PortSpec, Staged};
pub(crate) use packet::Packet;
pub use packet::Record;
pub use rejects::ErrorHop;
pub(crate) use results::{TEXT_OF, without_texts};
pub use setting::Setting;
pub(crate) use share::KeyHasher;
pub use share::Share;
pub(crate) use slice::{Slice, TIME_SLICE};
pub use snapshot::{Restored, Snapshot};
pub(crate) use spread::*;
pub(crate) use tap::Tap;
pub(crate) use variables::{Variables, expand, verbatim};
pub(crate) use wants::Wants;
pub(crate) use watermarks::{Progress, Watermarks};

use crate::error::{Error, Result};
pub use crate::expr::{Expr, Sql};
use crate::state::CheckpointId;

/// What steps share with jobs and reports. Users find these in `job` and at the crate's root.
pub(crate) mod exported {
    pub use super::counters::Counters;
    pub use super::frame::Reach;
    pub use super::journal::LogLine;
    pub use super::link::Inherit;
    pub use super::log::Level;
    pub use super::results::{FileKind, ResultFile, ResultFiles, ResultRows, Results};
}

/// The running half of a step. Only [`process_row`](Self::process_row) is required.
///
/// ```
/// use samovar::{Flow, Input, Output, Result, Step};
///
/// struct Shout;
///
/// impl Step for Shout {
///     async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
///         let Some(row) = input.get_row() else { return Ok(Flow::NeedInput) };
///         let name: &str = row.get("name")?;
///         output.put_row(row.with(name.to_uppercase()))?;
///         Ok(Flow::Continue)
///     }
/// }
/// ```
///
/// # Waiting
///
/// [`Input`] and [`Output`] never wait, so a step is never stuck on a channel. The methods may
/// await short things such as a write, but the step's whole chain waits with them. To wait for
/// something that may take long, return [`Flow::Wait`] and use [`poll_ready`](Self::poll_ready) or
/// the [`MailboxExecutor`].
///
/// # Cancellation
///
/// When a run is cancelled or another step fails, a call to `init`, `process_row` or `snapshot`
/// that is waiting is dropped there. `dispose` is called all the same, and is never interrupted.
pub trait Step: Send + 'static {
    /// Gets ready. All steps of a run do this at the same time, and no row moves unless all
    /// succeed.
    fn init(&mut self, context: &mut Context) -> impl Future<Output = Result<()>> + Send {
        let _ = context;
        async { Ok(()) }
    }

    /// One turn of work. The task calls it in a loop until it returns [`Flow::Done`].
    fn process_row(
        &mut self,
        input: &mut Input,
        output: &mut Output,
    ) -> impl Future<Output = Result<Flow>> + Send;

    /// Polled while the step waits; `Ready` gives it another turn.
    fn poll_ready(&mut self, cx: &mut std::task::Context<'_>) -> Poll<()> {
        let _ = cx;
        Poll::Pending
    }

    /// Tells a source that the run is [stopping safely](crate::Run::safe_stop). By default it ends
    /// at once; one that holds rows that it has accepted returns [`Flow::Continue`] and ends later.
    fn stop(&mut self) -> Flow {
        Flow::Done
    }

    /// Saves its state for a checkpoint, between two turns. It must be quick: slow work goes to
    /// [`Snapshot::finish_with`]. The engine saves the rows that are still in the [`Input`].
    ///
    /// It is called once more when the step has ended, and then should save nothing that it has
    /// put out. A step that implements this must say that it is [resumable](Bound::resumable).
    fn snapshot(&mut self, to: &mut Snapshot) -> impl Future<Output = Result<()>> + Send {
        let _ = to;
        async { Ok(()) }
    }

    /// Whether it could take a snapshot now. If not, it gets more turns but no more input, and
    /// [`Input::is_flushing`] tells it to put out what it cannot save. A step with input also
    /// waits for its [mail](MailboxExecutor).
    fn can_snapshot(&self) -> bool {
        true
    }

    /// Makes visible what the step [wrote](Bound::writes) up to its snapshot for checkpoint `id`,
    /// or all of it for [`CheckpointId::END`], which follows once every step has succeeded.
    ///
    /// Ids can be skipped, and after a restore the last one comes again, so committing twice must
    /// be harmless. Whatever is likely to fail belongs earlier, since another step may have
    /// committed already.
    fn commit(&mut self, id: CheckpointId) -> impl Future<Output = Result<()>> + Send {
        let _ = id;
        async { Ok(()) }
    }

    /// Checkpoint `id` is over: it has been [committed](Self::commit), or it never will be. A step
    /// that holds its rows back after its snapshot can go on; [`poll_ready`](Self::poll_ready)
    /// follows.
    fn checkpoint_ended(&mut self, id: CheckpointId) {
        let _ = id;
    }

    /// Cleans up, and rolls back what was not committed and is in no snapshot. Called exactly once,
    /// also after an error or a panic in any other method, `init` included.
    fn dispose(&mut self, outcome: &Outcome) -> impl Future<Output = Result<()>> + Send {
        let _ = outcome;
        async { Ok(()) }
    }
}

/// What a step needs next. Mail and [`Step::poll_ready`] end any kind of waiting early.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Flow {
    /// Another turn.
    Continue,
    /// Rows on any input port. The step gets one more turn when its input ends; if it asks for
    /// input then, it is done.
    NeedInput,
    /// Rows on this port, or its end. The other ports wait.
    NeedPort(usize),
    /// A wake-up.
    Wait,
    /// Like `Wait`, but in the middle of something: until the step's next turn, its task runs only
    /// the mail of this step and of those downstream, not that of upstream steps or its own.
    Yield,
    /// A turn at this time.
    Sleep(Instant),
    /// For a source that [induces checkpoints](Bound::induces_checkpoints): its stream has
    /// brought this one's marker. Its next turn follows the snapshot.
    Checkpoint(CheckpointId),
    /// Nothing more. Rows that it has not read are no longer wanted.
    Done,
}

/// Why a step is being disposed.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Outcome {
    /// It finished. For a step that [writes](Bound::writes), so did the run, and it has committed.
    Succeeded,
    /// This step or another one failed.
    Failed(Error),
    /// The run was cancelled.
    Cancelled,
    /// The run has [stopped at a savepoint](crate::Run::stop_with_savepoint), and committed it.
    Suspended,
}
