//! Events between the copies of a step and the one coordinator that they share.

use std::any::Any;
use std::marker::PhantomData;
use std::sync::Arc;

use async_trait::async_trait;
use tokio::sync::mpsc;

use super::{Errands, MailboxExecutor, Output, Restored, Step};
use crate::error::{Error, Result};
use crate::state::CheckpointId;

/// Hands out work, such as files, to the copies of a step. It runs as a task of its own.
///
/// It has no state in a checkpoint. Each copy saves the work that it has got or done, and after a
/// restore the coordinator works out the rest from that. So the two always agree, and events that
/// were on their way are simply asked for again.
///
/// ```
/// use samovar::Result;
/// use samovar::step::{Coordinator, Copies, Restored};
/// # use samovar::{Flow, Input, Output, Step};
/// # struct Fetch { page: Option<u32> }
/// # impl Step for Fetch {
/// #     async fn process_row(&mut self, _: &mut Input, _: &mut Output) -> Result<Flow> { Ok(Flow::Done) }
/// # }
///
/// struct Pages { left: Vec<u32> }
/// struct WantsPage;
///
/// impl Coordinator for Pages {
///     type Event = WantsPage;
///
///     fn restore(&mut self, restored: &Restored) -> Result<()> {
///         let taken: Vec<u32> = restored.all::<Vec<u32>>()?.concat();
///         self.left.retain(|page| !taken.contains(page));
///         Ok(())
///     }
///
///     async fn event(&mut self, copy: usize, _: WantsPage, copies: &Copies) -> Result<()> {
///         let page = self.left.pop();
///         copies.execute(copy, move |step: &mut Fetch, _| Ok(step.page = page));
///         Ok(())
///     }
/// }
/// ```
pub trait Coordinator: Send + 'static {
    /// What the copies send it.
    type Event: Send + 'static;

    /// Is given what the copies saved, before any of them initialises.
    fn restore(&mut self, restored: &Restored) -> Result<()> {
        let _ = restored;
        Ok(())
    }

    /// Handles one event. Those of one copy come in order. An error fails the run.
    fn event(
        &mut self,
        copy: usize,
        event: Self::Event,
        copies: &Copies,
    ) -> impl Future<Output = Result<()>> + Send;

    /// A checkpoint has begun. For a source that [induces](super::Bound::induces_checkpoints) its
    /// barriers, this is where the outside system is asked for a marker.
    fn checkpoint(&mut self, id: CheckpointId) -> impl Future<Output = Result<()>> + Send {
        let _ = id;
        async { Ok(()) }
    }
}

/// A coordinator's way to the copies of its step.
pub struct Copies(pub(crate) Vec<Arc<Errands>>);

impl Copies {
    /// How many there are.
    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// Runs `work` on a copy, [between its turns](MailboxExecutor). False if it has ended.
    pub fn execute<S: Step>(
        &self,
        copy: usize,
        work: impl FnOnce(&mut S, &mut Output) -> Result<()> + Send + 'static,
    ) -> bool {
        self.0
            .get(copy)
            .is_some_and(|errands| MailboxExecutor::new(Arc::clone(errands)).execute(work).is_ok())
    }
}

/// A copy's way to its step's coordinator.
pub struct Events<C> {
    pub(super) copy: usize,
    pub(super) messages: mpsc::UnboundedSender<Message>,
    pub(super) coordinator: PhantomData<fn(C)>,
}

impl<C: Coordinator> Events<C> {
    /// Queues an event. The step must bound how many it sends, as by waiting for each answer.
    pub fn send(&self, event: C::Event) {
        // It is refused only if the run is ending.
        _ = self.messages.send(Message::Event(self.copy, Box::new(event)));
    }
}

pub(crate) enum Message {
    Event(usize, Box<dyn Any + Send>),
    Checkpoint(CheckpointId),
}

/// [`Coordinator`] as a trait object.
#[async_trait]
pub(crate) trait DynCoordinator: Send {
    fn restore(&mut self, restored: &Restored) -> Result<()>;

    async fn handle(&mut self, message: Message, copies: &Copies) -> Result<()>;
}

#[async_trait]
impl<C: Coordinator> DynCoordinator for C {
    fn restore(&mut self, restored: &Restored) -> Result<()> {
        Coordinator::restore(self, restored)
    }

    async fn handle(&mut self, message: Message, copies: &Copies) -> Result<()> {
        match message {
            Message::Checkpoint(id) => self.checkpoint(id).await,
            Message::Event(copy, event) => {
                let event = event
                    .downcast()
                    .map_err(|_| Error::new("the event is for another type of coordinator"))?;
                self.event(copy, *event, copies).await
            }
        }
    }
}
