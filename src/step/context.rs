//! What a step knows of its run.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::{Errands, MailboxExecutor, Step, Variables};
use crate::error::{Error, Result};

/// What every step of a run shares.
pub(crate) struct Environment {
    pub variables: Arc<Variables>,
    /// Cancelled by `kill_all_no_wait`.
    pub kill: CancellationToken,
}

/// What a step can ask in [`Step::init`].
pub struct Context {
    pub(crate) environment: Arc<Environment>,
    pub(crate) name: Arc<str>,
    pub(crate) copy: usize,
    pub(crate) copies: usize,
    /// `None` for a concurrent stage.
    pub(crate) errands: Option<Arc<Errands>>,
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

    /// A way to run work on this step from elsewhere. `S` is the step's own type.
    pub fn mailbox<S: Step>(&self) -> Result<MailboxExecutor<S>> {
        let errands =
            self.errands.clone().ok_or_else(|| Error::new("a concurrent stage has no mailbox"))?;
        Ok(MailboxExecutor::new(errands))
    }
}
