//! The task that runs a step's [`Coordinator`](crate::step::Coordinator).

use std::sync::Arc;

use tokio::sync::mpsc;
use tracing::Instrument;

use super::StepCopy;
use crate::error::{Result, catch_panic, catch_panic_now};
use crate::step::{Copies, DynCoordinator, Message, Restored};

pub(crate) struct Coordination {
    pub coordinator: Box<dyn DynCoordinator>,
    pub copies: Copies,
    pub messages: mpsc::UnboundedReceiver<Message>,
    pub restored: Restored,
    /// The step's first copy, which its errors count for.
    pub copy: Arc<StepCopy>,
}

impl Coordination {
    pub(super) fn init(&mut self) -> Result<()> {
        let restored = std::mem::take(&mut self.restored);
        catch_panic_now(|| self.coordinator.restore(&restored))
            .map_err(|error| self.copy.failed(error))
    }

    /// Runs until it fails or is dropped.
    pub(super) async fn run(mut self) -> Result<()> {
        while let Some(message) = self.messages.recv().await {
            let handled = catch_panic(self.coordinator.handle(message, &self.copies));
            handled
                .instrument(self.copy.span.clone())
                .await
                .map_err(|error| self.copy.failed(error))?;
        }
        Ok(())
    }
}
