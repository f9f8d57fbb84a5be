//! One run of a job.

use std::sync::{Arc, Mutex};

use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tracing::Instrument;

use super::agenda::{Agenda, Map, State};
use super::archive::Archive;
use super::hops::Hops;
use super::library::Library;
use super::run::{Ending, Progress};
use super::{Context, Job, JobListener, JobRun, Report};
use crate::definition::Parameters;
use crate::error::{Error, Result, catch_panic};
use crate::runtime::{Checkpoints, Engine};
use crate::state::Store;
use crate::step::{Call, Commons, Frame, Log, Purpose, ResultRows, Results, Values};

/// The code of the error of a job whose last entry only answered no.
pub(crate) const ANSWERED_NO: &str = "answered no";

pub(super) struct Execution {
    pub job: Arc<Job>,
    pub frame: Arc<Frame>,
    pub library: Arc<Library>,
    pub store: Store,
    pub commons: Commons,
    pub purpose: Purpose,
    /// That of its caller, inside which its entries' logs are.
    pub log: Log,
    pub cancel: CancellationToken,
    pub progress: Arc<Progress>,
}

impl Job {
    /// Checks it and its children offline, and then runs it to its end. Dropping the future
    /// cancels the run.
    pub async fn run(&self) -> Result<Report> {
        self.execute().await?.wait_until_finished().await
    }

    /// Checks it and its children offline, and then starts a run on the current tokio runtime.
    pub async fn execute(&self) -> Result<JobRun> {
        Engine::enter(self.settings.engine.as_ref(), self.start()).await
    }

    async fn start(&self) -> Result<JobRun> {
        let ticket = Engine::admit(self.settings.engine.as_ref(), self.cancel.as_ref()).await?;
        let library = self.library();
        self.root(Arc::clone(&library), Purpose::OfflineCheck)?.check().await?;
        let execution = self.root(library, Purpose::Run)?;
        let guard = Arc::new(execution.cancel.clone().drop_guard());
        let run = JobRun { _cancels_when_dropped: Some(guard), ..execution.handle() };
        let (checkpoints, ending) =
            (self.settings.checkpoints.clone(), Ending(Arc::clone(&run.progress)));
        // As a task, it cleans up even if nothing waits for it.
        let task = async move {
            let cancel = execution.cancel.clone();
            let running = execution.run(Results::default(), checkpoints);
            ticket.during(running, &cancel, std::future::pending()).await;
            drop((ticket, ending));
        };
        tokio::spawn(task.in_current_span());
        Ok(run)
    }

    pub(super) fn library(&self) -> Arc<Library> {
        Library::new(self.registry.clone(), self.reader.clone())
    }

    pub(super) fn root(&self, library: Arc<Library>, purpose: Purpose) -> Result<Arc<Execution>> {
        let (cancel, commons) =
            (self.cancel.clone().unwrap_or_default(), self.settings.commons.clone());
        let call =
            Call { cancel, commons, ..Call::new(&Arc::default(), &self.settings.store(), purpose) };
        Execution::new(Arc::new(self.clone()), &self.parameters, library, None, &call)
    }
}

impl Execution {
    pub fn new(
        job: Arc<Job>,
        parameters: &Parameters,
        library: Arc<Library>,
        caller: Option<Arc<Frame>>,
        call: &Call,
    ) -> Result<Arc<Self>> {
        let log =
            job.settings.monitor.iter().fold(call.given.log.clone(), |log, it| it.reading(&log));
        log.secrets().into_iter().for_each(|secrets| parameters.note_secrets(secrets));
        let values: Values = match &job.origin {
            Some(origin) => origin.variables(parameters)?,
            None => parameters.resolve(call.purpose.is_check())?.known().collect(),
        };
        if let Some(secrets) = log.secrets() {
            values.iter().for_each(|(name, value)| secrets.add_variable(name, value));
        }
        let cancel = call.cancel.child_token();
        let frame = Frame {
            file: job.file.clone(),
            is_job: true,
            caller,
            params: parameters.given_params.clone(),
            values: Mutex::new(Arc::new(values)),
            ..Frame::default()
        };
        Ok(Arc::new(Self {
            frame: Arc::new(frame),
            library,
            store: call.store.clone(),
            commons: call.commons.clone(),
            purpose: call.purpose,
            log,
            progress: Arc::new(Progress::new(&job, cancel.clone())),
            cancel,
            job,
        }))
    }

    /// One that cancels nothing when it is dropped. The job's monitor gets one too.
    fn handle(&self) -> JobRun {
        let run = JobRun { progress: Arc::clone(&self.progress), _cancels_when_dropped: None };
        self.job.settings.monitor.iter().for_each(|monitor| monitor.attach(run.clone()));
        run
    }

    /// A listener that keeps the job's log table, if it has one.
    pub fn log_tables(&self) -> Result<Option<Arc<dyn JobListener>>> {
        #[cfg(feature = "database")]
        {
            let of_origin = self.job.origin.as_ref().map(|it| it.log_tables(self.frame.values()));
            if let Some(tables) = of_origin.transpose()?.flatten().or(self.job.log_tables.clone()) {
                let mut variables = crate::step::Variables::default();
                variables.is_open = self.is_check();
                self.frame
                    .values()
                    .iter()
                    .for_each(|(name, it)| variables.set(name, Some(it.clone())));
                return Ok(Some(Arc::new(tables.expanded(&variables, &self.frame)?)));
            }
        }
        Ok(None)
    }

    pub fn is_check(&self) -> bool {
        self.purpose.is_check()
    }

    pub fn context(self: &Arc<Self>, position: usize, results: Results) -> Context {
        Context {
            results,
            execution: Arc::clone(self),
            position,
            cancel: self.cancel.child_token(),
            tasks: TaskTracker::new(),
            is_later_row: false,
            checkpoints: None,
            needs: Vec::new(),
        }
    }

    pub async fn run(self: Arc<Self>, given: Results, checkpoints: Option<Checkpoints>) -> Report {
        let report = self.handle().report();
        let given =
            Results { has_succeeded: true, error: None, log: self.log.inner(None), ..given };
        let mut listeners = self.job.listeners.clone();
        let run = async {
            listeners.extend(self.log_tables()?);
            for listener in &listeners {
                catch_panic(listener.started(&report)).await?;
            }
            self.follow(given.clone(), checkpoints).await
        };
        let span = tracing::error_span!("job", job = self.job.name);
        let results =
            catch_panic(run).instrument(span).await.unwrap_or_else(|error| given.failed(error));
        let mut report = Report { results, ..self.progress.report() };
        report.conclude(report.results.error.clone());
        for listener in &listeners {
            let failure = catch_panic(listener.finished(&report)).await.err();
            report.conclude(report.error.clone().or(failure));
        }
        self.progress.end(&report);
        report
    }

    /// Starts each visit when it is ready, until none is left.
    async fn follow(
        self: &Arc<Self>,
        given: Results,
        checkpoints: Option<Checkpoints>,
    ) -> Result<Results> {
        let (entries, hops) = (&self.job.entries, &Hops::new(&self.job.entries)?);
        let dooms = checkpoints.as_ref().map(|_| hops.dooms(entries)).unwrap_or_default();
        let (map, mut agenda) = (Map { entries, hops, dooms }, Agenda::new(given));
        let mut archive = match checkpoints {
            Some(options) => {
                Some(Archive::open(options, self, &mut agenda).await.map_err(Error::before_start)?)
            }
            None => None,
        };
        let (mut running, mut stop, mut cursor) = (JoinSet::new(), None, None);
        let stopped = &self.progress.stop;
        loop {
            if let Some(monitor) = &self.job.settings.monitor {
                stopped.run_until_cancelled(monitor.released()).await;
            }
            while let Some(at) = agenda.ready(&map).filter(|_| !stopped.is_cancelled()) {
                let visit = &mut agenda.visits[at];
                visit.state = State::Running;
                let checkpoints = archive.as_ref().and_then(|archive| archive.for_child(visit));
                let cursor = cursor.take_if(|(id, _)| *id == visit.id).map(|(_, cursor)| cursor);
                running.spawn(
                    Arc::clone(self).visit(visit.clone(), cursor, checkpoints).in_current_span(),
                );
            }
            let Some(ended) = running.join_next().await else { break };
            let (id, results, place) = ended?;
            cursor = place.map(|place| (id, place));
            let noted = async {
                self.note(&mut agenda, id, results, &map).await?;
                match &mut archive {
                    Some(archive) => archive.save(self, &agenda, false).await,
                    None => Ok(()),
                }
            };
            if let Err(error) = noted.await {
                stop.get_or_insert(error);
                self.cancel.cancel();
            }
        }
        let is_cut_short = agenda.visits.iter().any(|visit| visit.state != State::Failed);
        match stop.or((is_cut_short && stopped.is_cancelled()).then(Error::cancelled)) {
            Some(error) => return Ok(agenda.ended.failed(error)),
            None if agenda.ended.error.is_some() => {}
            None if !agenda.ended.has_succeeded => {
                let error =
                    Error::new("it did not succeed, and no hop is for that").with_code(ANSWERED_NO);
                let last = agenda.visits.last().map(|visit| &entries[visit.entry]);
                agenda.ended.error = Some(last.map_or(error.clone(), |entry| entry.blame(error)));
            }
            None if let Some(archive) = &mut archive => archive.save(self, &agenda, true).await?,
            None => {}
        }
        Ok(agenda.ended)
    }

    /// Takes in what a visit left. An error stops the whole job.
    async fn note(
        &self,
        agenda: &mut Agenda,
        id: u64,
        mut results: Results,
        map: &Map<'_>,
    ) -> Result<()> {
        let Some(at) = agenda.visits.iter().position(|visit| visit.id == id) else { return Ok(()) };
        let has_others = agenda.visits.iter().any(|it| it.id != id && it.state != State::Failed);
        let visit = &mut agenda.visits[at];
        let goes_on = has_others || !map.hops.after(visit.entry, false).is_empty();
        let (entry, error) = (&map.entries[visit.entry], results.error.clone());
        visit.state = State::Waiting;
        match error {
            Some(_) if self.cancel.is_cancelled() && !results.has_succeeded => return Ok(()),
            Some(error) if entry.aborts() || error.is_endless() => return Err(error),
            Some(error) if !results.has_succeeded && goes_on => {
                self.log.warn(&self.job.name, error)
            }
            _ => {}
        }
        if entry.is_for_each_row
            && results.has_succeeded
            && visit.rows_done + 1 < visit.given.rows.len()
        {
            results.rows = ResultRows::default();
            (visit.rows_done, visit.so_far) = (visit.rows_done + 1, Some(results));
            return Ok(());
        }
        agenda.finish(at, results, map).await
    }
}
