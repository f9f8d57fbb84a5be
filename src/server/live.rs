//! A run that is being watched, and its controls.

use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use chrono::Utc;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::record::{Control, Kind, Record, State};
use super::refusal::{Answer, Refusal};
use super::timeline::Timeline;
use super::view::{Scene, Shown, View};
use super::warnings;
use crate::error::{ErrorKind, Result};
use crate::job::Loaded;
use crate::runtime::{Monitor, Status};
use crate::state::Storage;
use crate::step::Level;
use crate::sync::Lock;
use crate::text::secrets::Secrets;

/// How often the counters are read, and those who follow the run are told.
const TICK: Duration = Duration::from_millis(500);
/// How long a request waits for a run to get going, or to end.
const PATIENCE: Duration = Duration::from_secs(2);

/// Gives the storage for a savepoint with this name.
type Savepoints = Box<dyn Fn(&str) -> Result<Storage> + Send + Sync>;

pub(crate) struct Live {
    pub(super) monitor: Monitor,
    /// Its receivers are woken at each tick too.
    pub(super) record: watch::Sender<Record>,
    timeline: Mutex<Timeline>,
    pub(super) cancel: CancellationToken,
    /// Set if a user has cancelled it.
    pub(super) was_cancelled: OnceLock<()>,
    /// Set if a user has stopped it.
    pub(super) was_stopped: OnceLock<()>,
    savepoints: Savepoints,
}

impl Live {
    /// `process` is told the run's secrets.
    pub(super) fn new(
        record: impl FnOnce(&Secrets) -> Record,
        cancel: CancellationToken,
        process: &Secrets,
        savepoints: Savepoints,
    ) -> Arc<Self> {
        let (monitor, (timeline, was_cancelled, was_stopped)) =
            (Monitor::new(), Default::default());
        process.include(&monitor.journal().secrets);
        let record = watch::Sender::new(record(&monitor.journal().secrets));
        Arc::new(Self { monitor, record, timeline, cancel, was_cancelled, was_stopped, savepoints })
    }

    /// `loaded`, to be run as this.
    pub fn watching(&self, mut loaded: Loaded) -> Loaded {
        loaded.parts().0.note_secrets(&self.monitor.journal().secrets);

        self.record
            .send_modify(|it| (it.name, it.kind) = (loaded.name().into(), Kind::of(&loaded)));
        loaded.monitor(&self.monitor).cancelled_by(self.cancel.clone())
    }

    pub(super) fn id(&self) -> u64 {
        self.record.borrow().id
    }

    /// It has not ended until it is [said](Self::conclusion) to have.
    pub(super) fn record(&self) -> Record {
        let mut record = self.record.borrow().clone();
        if let Some(start) = record.started_at.filter(|_| !record.status.has_ended()) {
            record.seconds = (Utc::now() - start).as_seconds_f64().max(0.0);
            record.status =
                match (self.monitor.run().map(|it| it.report().status), self.monitor.job()) {
                    (None, None) | (Some(Status::Preparing), _) => State::Preparing,
                    (Some(Status::Paused), _) => State::Paused,
                    _ if self.monitor.is_held() => State::Paused,
                    _ => State::Running,
                };
        }
        record
    }

    pub(super) fn scene(&self, has_details: bool) -> Scene {
        Scene::of(&self.monitor, &self.timeline.locked(), has_details)
    }

    pub(super) fn view(&self, has_details: bool) -> View {
        View::new(self.record(), Shown::Seen(Box::new(self.scene(has_details))))
    }

    pub(super) fn begin(&self) {
        self.record
            .send_modify(|it| (it.status, it.started_at) = (State::Preparing, Some(Utc::now())));
    }

    /// Wakes those who follow it.
    pub(super) fn announce(&self) {
        self.record.send_modify(|_| ());
    }

    /// Waits, though not for long, until its status is as wanted.
    pub(super) async fn until(&self, is_wanted: impl Fn(State) -> bool) {
        let mut changes = self.record.subscribe();
        let wait =
            async { while !is_wanted(self.record().status) && changes.changed().await.is_ok() {} };
        _ = tokio::time::timeout(PATIENCE, wait).await;
    }

    /// Reads the counters for as long as `run` takes.
    pub async fn follow<T>(&self, run: impl Future<Output = T>) -> T {
        let read = || self.timeline.locked().extend(&self.monitor);
        let ticks = async {
            loop {
                tokio::time::sleep(TICK).await;
                read();
                self.announce();
            }
        };
        let run = run.instrument(warnings::span(self.id(), self.monitor.journal()));
        let result = tokio::select! { result = run => result, never = ticks => never };
        read();
        result
    }

    /// Its record as it ends with `result`, which is also logged. Nobody is told yet.
    pub(super) fn conclusion(&self, result: &Result<Status>) -> Record {
        let (mut record, journal) = (self.record(), self.monitor.journal());
        record.ended_at = Some(Utc::now());
        record.status = match result {
            Ok(status) => State::from(*status),
            Err(error) if error.kind() == ErrorKind::Cancelled => State::Cancelled,
            Err(error) => {
                record.set_error(error, &journal.secrets);
                journal.add(Level::Error, &record.name, &error.to_string());
                State::Failed
            }
        };
        record
    }

    pub(super) fn log_end(&self, record: &Record) {
        let text = format!("Ended as {}", record.status.word());
        self.monitor.journal().add(Level::Info, &record.name, &text);
    }

    /// What has been done already is no mistake.
    pub(super) async fn control(&self, control: Control) -> Answer<()> {
        if control != Control::Cancel {
            self.until(|status| status != State::Preparing).await;
        }
        let record = self.record();
        match (control, record.status) {
            (Control::Pause, State::Paused) | (Control::Resume, State::Running) => return Ok(()),
            (_, status) if status.has_ended() || !record.controls().contains(&control) => {
                return Err(refused(control, &record));
            }
            (Control::Pause, _) => self.monitor.hold(true),
            (Control::Resume, _) => self.monitor.hold(false),
            (Control::Stop, _) => {
                _ = self.was_stopped.set(());
                self.monitor.run().iter().for_each(|run| run.safe_stop());
                self.monitor.job().iter().for_each(|job| job.safe_stop());
                self.monitor.hold(false);
            }
            (Control::Cancel, _) => {
                _ = self.was_cancelled.set(());
                self.cancel.cancel();
            }
            (Control::Savepoint, _) => return Ok(()),
        }
        self.monitor.journal().add(
            Level::Info,
            &record.name,
            &format!("{control:?} was asked for"),
        );
        self.announce();
        Ok(())
    }

    /// Returns its name, which is never a client's choice.
    pub(super) async fn savepoint(&self, stops: bool) -> Answer<String> {
        self.control(Control::Savepoint).await?;
        let run = self.monitor.run().ok_or_else(|| refused(Control::Savepoint, &self.record()))?;
        let name = format!("savepoint-{}-{}", Utc::now().format("%Y%m%dT%H%M%S%.6fZ"), self.id());
        let storage = (self.savepoints)(&name)?;
        let taken = match stops {
            true => run.stop_with_savepoint(storage).await,
            false => run.savepoint(storage).await,
        };
        let secrets = &self.monitor.journal().secrets;
        taken.map_err(|error| Refusal::conflict(secrets.hidden_in_message(&error.to_string())))?;
        Ok(name)
    }
}

pub(super) fn refused(control: Control, record: &Record) -> Refusal {
    Refusal::conflict(match (control, record.status) {
        (Control::Savepoint, State::Running) if record.kind == Kind::Job => {
            "a job has no savepoints".to_owned()
        }
        (Control::Savepoint, State::Running) => {
            "the run takes no checkpoints; start it with `checkpoint_every`".to_owned()
        }
        (_, status) => {
            format!("that cannot be done, since the run's status is `{}`", status.word())
        }
    })
}

/// For `samovar run`, which drives the run itself.
#[cfg(feature = "cli")]
impl Live {
    pub fn alone(
        file: &std::path::Path,
        params: super::record::Params,
        checkpoint_every: Option<Duration>,
        cancel: CancellationToken,
        process: &Secrets,
        savepoints: Savepoints,
    ) -> Arc<Self> {
        let checkpoint_every =
            checkpoint_every.map(|it| humantime::format_duration(it).to_string());
        let definition = file.display().to_string();
        let order =
            super::record::Order { definition, params, checkpoint_every, ..Default::default() };
        let name = file.file_stem().unwrap_or_default().to_string_lossy();
        let record =
            |secrets: &Secrets| Record::new(1, &name, Kind::Transformation, order, secrets);
        let live = Self::new(record, cancel, process, savepoints);
        live.begin();
        live
    }

    pub fn end(&self, result: &Result<Status>) {
        let record = self.conclusion(result);
        self.log_end(&record);
        self.record.send_replace(record);
    }

    /// The page, with the run in it.
    pub fn report(&self) -> Result<String> {
        super::page::report(self.view(true))
    }
}
