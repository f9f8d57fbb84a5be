//! Starting a run.

use async_trait::async_trait;
use chrono::Utc;
use tokio_util::sync::CancellationToken;
use tracing::Span;

use super::bind::Plan;
use super::restore::Restoration;
use super::wiring;
use crate::definition::Transformation;
use crate::error::{Error, Result};
use crate::runtime::{
    self, Checkpointer, Engine, Execution, Launch, Planned, Prepared, Recovery, Relaunch, Report,
    Run,
};
use crate::state::Store;
use crate::step::Purpose;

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
        self.prepare(Purpose::Run, |_| ()).await
    }

    /// `look` is shown the plan.
    pub(crate) async fn prepare(
        &self,
        purpose: Purpose,
        look: impl FnOnce(&Plan) + Send,
    ) -> Result<Prepared> {
        self.note_secrets();
        let engine = self.settings.engine.as_ref();
        let prepare = async {
            let ticket = Engine::admit(engine, self.parent.as_ref()).await?;
            let cancel = self
                .parent
                .as_ref()
                .map_or_else(CancellationToken::new, CancellationToken::child_token);
            let planning = async {
                let native = self.native(purpose, None, &cancel).await?;
                native.after_set_up(purpose, &cancel).await?.launch(purpose, &cancel, look).await
            };
            let planned = ticket.during(planning, &cancel, std::future::pending()).await?;
            runtime::prepare(planned, ticket).await
        };
        // Boxed, so that the future of each caller stays small while its run is alive.
        Box::pin(Engine::enter(engine, prepare)).await
    }

    async fn launch(
        &self,
        purpose: Purpose,
        cancel: &CancellationToken,
        look: impl FnOnce(&Plan) + Send,
    ) -> Result<Planned> {
        let span = tracing::error_span!("run", transformation = self.name);
        let (store, cancel) = (self.settings.store(), cancel.clone());
        let (checkpointer, restored) = match &self.settings.checkpoints {
            Some(options) => {
                let (checkpointer, restored) =
                    Checkpointer::open(options, &store).await.map_err(Error::before_start)?;
                (Some(checkpointer), restored)
            }
            None => (None, None),
        };
        let now = checkpointer.as_ref().map_or_else(Utc::now, |it| it.started_at);
        let plan = self.plan(purpose, &store, now, restored.as_ref(), &cancel).await?;
        look(&plan);
        #[cfg_attr(not(feature = "database"), allow(unused_mut))]
        let (mut listeners, mut snapshot_every) =
            (self.listeners.clone(), self.settings.snapshot_every);
        #[cfg(feature = "database")]
        if let Some(tables) = self.log_tables.as_ref().filter(|_| purpose == Purpose::Run) {
            snapshot_every = snapshot_every.or(tables.snapshot_interval());
            listeners.transformation.push(std::sync::Arc::new(
                tables.expanded(&plan.surroundings.variables, &plan.surroundings.link.frame)?,
            ));
        }
        let restoration =
            Restoration::new(&plan, restored.as_ref()).await.map_err(Error::before_start)?;

        let launch =
            wiring::launch(&plan, &restoration, &cancel, &span).map_err(Error::before_start)?;
        drop((plan, restoration, restored));

        let execution = Execution::new(
            self.name.clone(),
            span.clone(),
            listeners,
            cancel.clone(),
            &launch.attempt,
        );
        let recovery = checkpointer.map(|checkpointer| Recovery {
            checkpointer,
            planner: Box::new(Planner { transformation: self.clone(), store, cancel, span }),
        });
        Ok(Planned { execution, launch, recovery, snapshot_every })
    }
}

struct Planner {
    transformation: Transformation,
    store: Store,
    cancel: CancellationToken,
    span: Span,
}

#[async_trait]
impl Relaunch for Planner {
    async fn relaunch(&self, checkpointer: &mut Checkpointer) -> Result<Launch> {
        let Self { transformation, store, cancel, span } = self;
        let restored = checkpointer.read_latest(store).await?;
        let now = checkpointer.started_at;
        let plan = transformation.plan(Purpose::Run, store, now, restored.as_ref(), cancel).await?;
        let restoration = Restoration::new(&plan, restored.as_ref()).await?;
        wiring::launch(&plan, &restoration, cancel, span)
    }
}
