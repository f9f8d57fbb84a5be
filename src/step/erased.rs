//! [`Step`] as a trait object. The `process_row` loop is compiled for each step type, so a burst
//! of turns costs one boxed future, not one a row.

use std::any::Any;
use std::task::Poll;

use async_trait::async_trait;
use tokio::time::Instant;

use super::{Context, Flow, Input, Outcome, Output, Snapshot, Step, TIME_SLICE};
use crate::error::Result;
use crate::state::CheckpointId;

/// Ends a burst on a paused clock, where its time slice never would.
const MOST_TURNS: usize = 1 << 14;

#[async_trait]
pub(crate) trait DynStep: Any + Send {
    async fn init(&mut self, context: &mut Context) -> Result<()>;

    /// Kettle's `RunThread` loop: calls `process_row` until the step needs something, has a batch
    /// to send, or has used the time slice that began at `start`.
    async fn run(&mut self, input: &mut Input, output: &mut Output, start: Instant)
    -> Result<Flow>;

    fn poll_ready(&mut self, cx: &mut std::task::Context<'_>) -> Poll<()>;

    fn stop(&mut self) -> Flow;

    async fn snapshot(&mut self, to: &mut Snapshot) -> Result<()>;

    fn can_snapshot(&self) -> bool;

    async fn commit(&mut self, id: CheckpointId) -> Result<()>;

    fn checkpoint_ended(&mut self, id: CheckpointId);

    async fn dispose(&mut self, outcome: &Outcome) -> Result<()>;
}

#[async_trait]
impl<S: Step> DynStep for S {
    async fn init(&mut self, context: &mut Context) -> Result<()> {
        Step::init(self, context).await
    }

    async fn run(
        &mut self,
        input: &mut Input,
        output: &mut Output,
        start: Instant,
    ) -> Result<Flow> {
        let mut turns = 0usize;
        loop {
            let flow = self.process_row(input, output).await?;
            turns += 1;
            // The clock costs as much as a quick turn, so it is read less and less often.
            let reads_clock = turns.is_power_of_two() || turns.is_multiple_of(64);
            if flow != Flow::Continue
                || output.has_staged()
                || reads_clock && (turns == MOST_TURNS || start.elapsed() >= TIME_SLICE)
            {
                return Ok(flow);
            }
        }
    }

    fn poll_ready(&mut self, cx: &mut std::task::Context<'_>) -> Poll<()> {
        Step::poll_ready(self, cx)
    }

    fn stop(&mut self) -> Flow {
        Step::stop(self)
    }

    async fn snapshot(&mut self, to: &mut Snapshot) -> Result<()> {
        Step::snapshot(self, to).await
    }

    fn can_snapshot(&self) -> bool {
        Step::can_snapshot(self)
    }

    async fn commit(&mut self, id: CheckpointId) -> Result<()> {
        Step::commit(self, id).await
    }

    fn checkpoint_ended(&mut self, id: CheckpointId) {
        Step::checkpoint_ended(self, id);
    }

    async fn dispose(&mut self, outcome: &Outcome) -> Result<()> {
        Step::dispose(self, outcome).await
    }
}
