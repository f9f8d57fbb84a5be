//! Starts runs in their turn, and sees each into the history.

use std::sync::Arc;
use std::time::Duration;

use chrono::Utc;
use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::catalog::Catalog;
use super::history::{self, History};
use super::live::{Live, refused};
use super::record::{Control, Kind, Order, Params, Record, State};
use super::refusal::{Answer, Refusal};
use super::runs::Runs;
use super::{ServerBuilder, unblocked};
use crate::error::{Error, Result, catch_panic};
use crate::job::Loaded;
use crate::runtime::{Checkpoints, Engine, Status};
use crate::state::Storage;
use crate::sync::Lock;
use crate::text::secrets::Secrets;

const BACKOFF: Duration = Duration::from_secs(1);
const CUT_SHORT: &str = "the server stopped before the run's end, and the run had no checkpoints";

pub(super) struct Runner {
    pub catalog: Arc<Catalog>,
    pub history: History,
    pub runs: Arc<Runs>,
    pub engine: Engine,
    /// Its own, so that it knows which runs are waiting.
    slots: Arc<Semaphore>,
    /// Running and waiting.
    most_live: usize,
    most_past: usize,
    secrets: Arc<Secrets>,
    /// Held while a record is read and written, so that the latest is written last.
    writing: Mutex<()>,
    pub tasks: TaskTracker,
    /// Cancelled when a shutdown begins.
    pub closing: CancellationToken,
    /// Cancelled when its grace is over.
    pub kill: CancellationToken,
}

/// Why a run is started.
pub(super) enum Cause {
    Request,
    Schedule(u64),
    /// It goes on under its old id.
    Resumption(Box<Record>),
}

impl Runner {
    pub async fn open(builder: ServerBuilder) -> Result<Arc<Self>> {
        let ServerBuilder { folder, state_folder, project, registry, .. } = builder;
        let state_folder = state_folder.unwrap_or_else(|| folder.join(".samovar"));
        let open = || Ok((Catalog::new(folder, project, registry)?, History::open(state_folder)?));
        let ((catalog, history), kill) = (unblocked(open).await?, CancellationToken::new());
        let ((records, last_id), runs) = (history.records().await?, Runs::default());
        runs.0.locked().last_id = last_id;
        runs.0.locked().past.extend(records.into_iter().map(|record| (record.id, record)));
        Ok(Arc::new(Self {
            catalog: Arc::new(catalog),
            history,
            runs: Arc::new(runs),
            engine: builder.engine,
            slots: Arc::new(Semaphore::new(builder.max_runs)),
            most_live: builder.max_runs.saturating_add(builder.max_queued),
            most_past: builder.history,
            secrets: builder.secrets,
            writing: Mutex::default(),
            tasks: TaskTracker::new(),
            closing: kill.child_token(),
            kill,
        }))
    }

    /// Deals with the runs that the last server did not see to their ends.
    pub async fn take_over(self: &Arc<Self>) -> Result<()> {
        let past = Vec::from_iter(self.runs.0.locked().past.values().cloned());
        for mut record in past.into_iter().filter(|it| it.resumes || !it.status.has_ended()) {
            if !record.status.has_ended() {
                let was_paused = record.status == State::Paused;
                record.ended_at = Some(Utc::now());
                record.interrupt(State::Failed, was_paused);
            }
            let (id, resumes) = (record.id, record.resumes);
            self.runs.amend(id, |it| *it = Record { resumes: false, ..record.clone() });
            if resumes {
                let Err(Refusal { error, .. }) = self.resume(record, Params::new()).await else {
                    continue;
                };
                tracing::warn!("run {id} stays suspended: {error}");
                self.runs.amend(id, |it| it.set_error(&Error::new(error), &Secrets::default()));
            }
            self.save(id).await?;
        }
        self.trim().await
    }

    /// Refuses what could not be started, and starts nothing.
    pub async fn load(&self, order: &Order) -> Answer<Loaded> {
        order.interval()?;
        if let Some(name) = &order.from_savepoint
            && !self.has_savepoint(name).await?
        {
            return Err(Refusal::missing("savepoint"));
        }
        let (catalog, order) = (Arc::clone(&self.catalog), order.clone());
        unblocked(move || Ok(catalog.load(&order))).await?
    }

    async fn has_savepoint(&self, name: &str) -> Result<bool> {
        Ok(history::names_in(self.history.savepoints()).await?.iter().any(|it| it == name))
    }

    /// What is left of an order. The savepoint that a run came from may have been deleted, which
    /// does not matter once it has a checkpoint of its own.
    async fn remaining(&self, mut order: Order, cause: &Cause) -> Result<Order> {
        if let (Cause::Resumption(old), Some(name)) = (cause, &order.from_savepoint)
            && !self.has_savepoint(name).await?
        {
            let own = Storage::from(self.history.checkpoints(old.id));
            if own.list().await.is_ok_and(|listed| !listed.is_empty()) {
                order.from_savepoint = None;
            }
        }
        Ok(order)
    }

    pub async fn start(self: &Arc<Self>, order: Order, cause: Cause) -> Answer<Arc<Live>> {
        let remaining = self.remaining(order.clone(), &cause).await?;
        let (mut loaded, interval) = (self.load(&remaining).await?, order.interval()?);
        // Counted before the look, so that a shutdown cannot miss it.
        let _counted = self.tasks.token();
        if self.closing.is_cancelled() {
            return Err(Refusal::closing());
        }
        let mut table = self.runs.0.locked();
        // What the last server left is let in whatever the limits are now.
        let was_left = matches!(&cause, Cause::Resumption(record) if record.resumes);
        let id = match &cause {
            _ if table.live.len() >= self.most_live && !was_left => {
                return Err(Refusal::too_many("the queue of runs is full; try again later"));
            }
            Cause::Resumption(old) => match table.past.get(&old.id) {
                Some(now) if (now.status, now.ended_at) == (old.status, old.ended_at) => old.id,
                _ => return Err(Refusal::conflict("the run has changed meanwhile")),
            },
            _ => {
                table.last_id += 1;
                table.last_id
            }
        };
        loaded.parts().1.checkpoints =
            interval.map(|every| self.checkpoints(id, &remaining, every));
        let record = |secrets: &Secrets| {
            let mut record = Record::new(id, loaded.name(), Kind::of(&loaded), order, secrets);
            match cause {
                Cause::Request => {}
                Cause::Schedule(id) => record.schedule = Some(id),
                Cause::Resumption(old) => {
                    (record.schedule, record.created_at) = (old.schedule, old.created_at);
                    record.savepoints = old.savepoints;
                }
            }
            record
        };
        let savepoints = self.history.savepoints();
        let savepoints = Box::new(move |name: &str| Ok(savepoints.join(name).into()));
        let live = Live::new(record, self.kill.child_token(), &self.secrets, savepoints);
        let slot = Arc::clone(&self.slots).try_acquire_owned().ok().inspect(|_| live.begin());
        table.past.remove(&id);
        table.live.insert(id, Arc::clone(&live));
        drop(table);
        self.tasks.spawn(Arc::clone(self).drive(Arc::clone(&live), live.watching(loaded), slot));
        Ok(live)
    }

    /// `secrets` has values for the parameters that were withheld.
    pub async fn resume(self: &Arc<Self>, record: Record, secrets: Params) -> Answer<Arc<Live>> {
        if !record.controls().contains(&Control::Resume) {
            return Err(refused(Control::Resume, &record));
        }
        if let Some(name) = record.withheld.iter().find(|it| !secrets.contains_key(*it)) {
            return Err(Refusal::bad(format!(
                "the parameter `{name}` is a secret and was not stored; resume the run with it under `params`"
            )));
        }
        if let Some(name) = secrets.keys().find(|it| !record.withheld.contains(it)) {
            return Err(Refusal::bad(format!("the parameter `{name}` cannot change during a run")));
        }
        let mut order = record.order.clone();
        order.params.extend(secrets);
        self.start(order, Cause::Resumption(Box::new(record))).await
    }

    /// Gives up a run that is suspended.
    pub async fn abandon(&self, record: &Record) -> Answer<()> {
        match self.runs.0.locked().past.get_mut(&record.id) {
            Some(it) if it.status == State::Suspended => {
                (it.status, it.resumes) = (State::Cancelled, false)
            }
            _ => return Err(refused(Control::Cancel, record)),
        }
        self.save(record.id).await?;
        history::remove(self.history.checkpoints(record.id)).await?;
        Ok(self.trim().await?)
    }

    /// Writes a run's record as it is now.
    pub async fn save(&self, id: u64) -> Result<()> {
        let _turn = self.writing.lock().await;
        let Some(record) = self.runs.amend(id, |_| ()) else { return Ok(()) };
        history::write(self.history.record(id), &record).await
    }

    pub async fn shutdown(&self, grace: Duration) {
        self.closing.cancel();
        self.tasks.close();
        _ = tokio::time::timeout(grace, self.tasks.wait()).await;
        self.kill.cancel();
        self.tasks.wait().await;
        self.history.close();
    }

    fn checkpoints(&self, id: u64, order: &Order, every: Duration) -> Checkpoints {
        let mut checkpoints = Checkpoints::new(self.history.checkpoints(id))
            .every(every)
            .mode(order.checkpoint_mode.unwrap_or_default())
            .restarts(order.restarts, BACKOFF);
        // A crash may come between a run's end and the record of it.
        checkpoints.reopens = true;
        let savepoint = order.from_savepoint.iter().map(|it| self.history.savepoints().join(it));
        savepoint.fold(checkpoints, Checkpoints::start_from)
    }

    async fn drive(
        self: Arc<Self>,
        live: Arc<Live>,
        loaded: Loaded,
        mut slot: Option<OwnedSemaphorePermit>,
    ) {
        let (id, mut was_paused) = (live.id(), false);
        let run = async {
            if slot.is_none() {
                // It takes its place in the queue before anything is written.
                let turn =
                    self.closing.run_until_cancelled(Arc::clone(&self.slots).acquire_owned());
                let (turn, saved) =
                    tokio::join!(biased; live.cancel.run_until_cancelled(turn), self.save(id));
                slot = turn.flatten().and_then(Result::ok).filter(|_| !self.closing.is_cancelled());
                saved.and(slot.as_ref().ok_or_else(Error::cancelled))?;
                live.begin();
            }
            self.save(id).await?;
            live.follow(self.execute(&live, loaded, &mut was_paused)).await
        };
        let result = catch_panic(run).await;

        let turn = self.writing.lock().await;
        let mut record = live.conclusion(&result);
        let was_stopped = live.was_stopped.get().is_some();
        let was_held = was_paused || was_stopped;
        match record.status {
            State::Suspended => record.resumes = self.closing.is_cancelled() && !was_held,
            State::Cancelled if live.was_cancelled.get().is_some() => {}
            State::Cancelled if was_stopped && !record.is_checkpointed() => {}
            State::Cancelled => record.interrupt(State::Cancelled, was_held),
            _ => {}
        }
        live.log_end(&record);
        tracing::info!(
            run = id,
            status = record.status.word(),
            record.seconds,
            "The run has ended"
        );
        let stored = self.store(&live, &record).await;
        drop(slot);
        self.runs.end(record);
        let forgotten = self.runs.trim(self.most_past);
        drop(turn);
        if let Err(error) = stored.and(self.forget(forgotten).await) {
            tracing::warn!("the history is not up to date: {error}");
        }
    }

    async fn execute(&self, live: &Live, loaded: Loaded, was_paused: &mut bool) -> Result<Status> {
        let is_checkpointed = live.record().is_checkpointed();
        let run = async {
            match loaded {
                Loaded::Transformation(it) => {
                    let run = it.engine(&self.engine).execute().await?;
                    live.announce();
                    Ok(run.wait_until_finished().await?.status)
                }
                Loaded::Job(it) => {
                    let run = it.engine(&self.engine).execute().await?;
                    live.announce();
                    Ok(run.wait_until_finished().await?.status)
                }
            }
        };
        let wind_up = async {
            self.closing.cancelled().await;
            *was_paused = live.record().status == State::Paused;
            let is_suspended = match live.monitor.run().filter(|_| is_checkpointed) {
                Some(run) => run.suspend().await.is_ok(),
                None => false,
            };
            // A job saves its progress as it goes, and what is paused would never finish.
            if !is_suspended && (is_checkpointed || *was_paused) {
                live.cancel.cancel();
            }
            std::future::pending().await
        };
        tokio::select! { result = run => result, never = wind_up => never }
    }

    async fn store(&self, live: &Live, record: &Record) -> Result<()> {
        let scene = history::write(self.history.scene(record.id), &live.scene(true)).await;
        history::write(self.history.record(record.id), record).await?;
        if record.is_checkpointed() && !record.controls().contains(&Control::Resume) {
            history::remove(self.history.checkpoints(record.id)).await?;
        }
        scene
    }

    async fn trim(&self) -> Result<()> {
        self.forget(self.runs.trim(self.most_past)).await
    }

    async fn forget(&self, ids: Vec<u64>) -> Result<()> {
        for id in ids {
            history::remove(self.history.run(id)).await?;
        }
        Ok(())
    }
}

impl Record {
    /// For a run that did not reach its end. It is suspended if it can go on, and else ends as `lost`.
    /// One that a user has held does not go on by itself.
    fn interrupt(&mut self, lost: State, was_held: bool) {
        if self.is_checkpointed() || self.started_at.is_none() {
            (self.status, self.resumes) = (State::Suspended, !was_held);
        } else {
            self.status = lost;
            self.set_error(&Error::new(CUT_SHORT), &Secrets::default());
        }
    }
}
