//! Starting a run.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::bind::Plan;
use super::wiring::Wiring;
use crate::definition::Transformation;
use crate::error::{Error, Result};
use crate::runtime::{self, Execution, Prepared, Report, Run};
use crate::step::{Environment, Purpose};

impl Transformation {
    /// Runs it to its end. Dropping the future cancels the run.
    pub async fn run(&self) -> Result<Report> {
        self.execute().await?.wait_until_finished().await
    }

    /// Starts a run on the current tokio runtime: [`prepare_execution`](Self::prepare_execution),
    /// then [`start`](Prepared::start).
    pub async fn execute(&self) -> Result<Run> {
        Ok(self.prepare_execution().await?.start())
    }

    /// Binds the steps, then initialises every copy at the same time. If one fails, all have been
    /// disposed when this returns, and no row has moved.
    pub async fn prepare_execution(&self) -> Result<Prepared> {
        self.plan(Purpose::Run).await?.prepare().await
    }
}

impl Plan<'_> {
    pub async fn prepare(self) -> Result<Prepared> {
        let Transformation { name, listeners, parent, settings, .. } = self.transformation;
        let span = tracing::error_span!("run", transformation = name);
        let kill =
            parent.as_ref().map_or_else(CancellationToken::new, CancellationToken::child_token);
        let variables = Arc::clone(&self.surroundings.variables);
        let environment = Arc::new(Environment { variables, kill: kill.clone() });
        let (execution, tasks) = {
            let mut wiring =
                Wiring::new(&self, &environment, &span).map_err(Error::before_start)?;
            let tasks = wiring.take_tasks();
            let copies = wiring.copies.concat();
            (
                Execution::new(
                    name.clone(),
                    span,
                    copies,
                    wiring.mailboxes,
                    listeners.clone(),
                    kill,
                ),
                tasks,
            )
        };
        runtime::prepare(execution, tasks, settings.snapshot_every).await
    }
}
