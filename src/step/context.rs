//! What a step knows of its run.

use std::sync::Arc;

use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::{Coordinator, Errands, Events, MailboxExecutor, Message, Restored, Step, Variables};
use crate::error::{Error, Result};

/// What every step of a run shares.
pub(crate) struct Environment {
    pub variables: Arc<Variables>,
    /// Cancelled by `kill_all_no_wait`.
    pub kill: CancellationToken,
    pub is_checkpointed: bool,
    /// Ends the run's sources. It is set before any step starts.
    pub stop: std::sync::OnceLock<Box<dyn Fn() + Send + Sync>>,
}

impl Environment {
    /// Stops the run safely, without an error.
    pub fn stop_sources(&self) {
        self.stop.get().into_iter().for_each(|stop| stop());
    }
}

/// What a step can ask in [`Step::init`].
pub struct Context {
    pub(crate) environment: Arc<Environment>,
    pub(crate) name: Arc<str>,
    pub(crate) copy: usize,
    pub(crate) copies: usize,
    /// `None` for a concurrent stage.
    pub(crate) errands: Option<Arc<Errands>>,
    pub(crate) coordinator: Option<mpsc::UnboundedSender<Message>>,
    pub(crate) restored: Restored,
}

impl Context {
    /// The step's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Which copy of the step this is, from zero.
    pub fn copy(&self) -> usize {
        self.copy
    }

    /// How many copies the step has.
    pub fn copies(&self) -> usize {
        self.copies
    }

    /// The value of a parameter or variable.
    pub fn variable(&self, name: &str) -> Result<String> {
        self.environment.variables.get(name)
    }

    /// A token that is cancelled when the run is cancelled or fails, for work that the step
    /// starts itself.
    pub fn cancellation_token(&self) -> CancellationToken {
        self.environment.kill.child_token()
    }

    /// Whether the run takes checkpoints.
    pub fn is_checkpointed(&self) -> bool {
        self.environment.is_checkpointed
    }

    /// What the step saved in the checkpoint that the run goes on from.
    pub fn restored(&self) -> &Restored {
        &self.restored
    }

    /// A way to send events to the step's [coordinator](super::Bound::coordinator).
    pub fn coordinator<C: Coordinator>(&self) -> Result<Events<C>> {
        let messages =
            self.coordinator.clone().ok_or_else(|| Error::new("the stage has no coordinator"))?;
        Ok(Events { copy: self.copy, messages, coordinator: std::marker::PhantomData })
    }

    /// A way to run work on this step from elsewhere. `S` is the step's own type.
    pub fn mailbox<S: Step>(&self) -> Result<MailboxExecutor<S>> {
        let errands =
            self.errands.clone().ok_or_else(|| Error::new("a concurrent stage has no mailbox"))?;
        Ok(MailboxExecutor::new(errands))
    }
}
