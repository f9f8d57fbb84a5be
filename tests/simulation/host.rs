//! Starts one run, does to it what its trouble says, and checks how it ends.

use std::cell::{Cell, OnceCell};
use std::time::Duration;

use futures::future::join_all;
use samovar::{CancellationToken, ErrorKind, Report, Result, Run, Status, Transformation};
use tokio::time::{sleep, timeout};

use crate::executor;
use crate::storage::Unreliable;
use crate::trouble::{Act, Method};
use crate::world::{INJECTED, State, World};

/// Of virtual time. A run takes some tens of milliseconds.
const LONGEST_RUN: Duration = Duration::from_secs(5);
/// Enough for every task to end the batch that it is working on.
const SETTLING: Duration = Duration::from_millis(60);

pub struct Ending {
    /// `None` after a crash.
    pub result: Option<Result<()>>,
    /// `None` if it did not start.
    pub report: Option<Report>,
    /// The one that it was stopped with.
    pub savepoint: Option<Unreliable>,
}

struct Host<'a> {
    world: &'a World,
    run: OnceCell<Run>,
    started: CancellationToken,
    ended: CancellationToken,
    crashed: CancellationToken,
    savepoint: Cell<Option<Unreliable>>,
}

pub fn run(transformation: Transformation, world: &World) -> Ending {
    let transformation = transformation.cancelled_by(world.lock().run.parent.clone());
    let (run, started, ended, crashed, savepoint) = Default::default();
    let host = Host { world, run, started, ended, crashed, savepoint };
    let patience = world.draw(|it| it.pick(&[1, 1, 3, 61]));
    let (result, report) = executor::block_on(patience, async {
        let ended = timeout(LONGEST_RUN, host.attend(&transformation));
        let result = match host.crashed.run_until_cancelled(ended).await {
            Some(Ok(result)) => Some(result),
            Some(Err(_)) => {
                world.lock().check(false, format_args!("hang: the run or a request never ended"));
                None
            }
            None => None,
        };
        (result, host.run.get().map(Run::report))
    });
    let mut world = world.lock();
    world.note(format_args!(
        "ended: {:?}",
        result.as_ref().map(|it| it.as_ref().err().map(|it| it.kind()))
    ));
    if let Some(result) = &result {
        world.check_lives();
        world.check_result(result, report.as_ref());
    }
    Ending { result, report, savepoint: host.savepoint.take() }
}

impl Host<'_> {
    async fn attend(&self, transformation: &Transformation) -> Result<()> {
        let acts = self.world.lock().run.trouble.acts.clone();
        let acts = join_all(acts.into_iter().map(|(moment, act)| self.act_at(moment, act)));
        let life = async {
            let _ends = self.ended.drop_guard_ref();
            let run = transformation.execute().await?;
            self.started.cancel();
            self.run.get_or_init(|| run).wait_until_finished().await.map(drop)
        };
        let (_, result) = futures::join!(acts, life);
        let calls = self.world.lock().run.calls;
        sleep(SETTLING).await;
        let mut world = self.world.lock();
        let tasks = tokio::runtime::Handle::current().metrics().num_alive_tasks();
        let is_quiet = tasks == 0 && calls == world.run.calls;
        world.check(is_quiet, format_args!("leak: work went on after the end, in {tasks} tasks"));
        result
    }

    async fn act_at(&self, moment: usize, act: Act) {
        let is_due = async {
            self.world.until(moment).await;
            if !matches!(act, Act::Crash | Act::CancelParent) {
                self.started.cancelled().await;
            }
        };
        if self.ended.run_until_cancelled(is_due).await.is_none() {
            return;
        }
        self.world.lock().note(format_args!("host: {act:?}"));
        let has_worked = match (act, self.run.get()) {
            (Act::Crash, _) => {
                self.crashed.cancel();
                true
            }
            (Act::CancelParent, _) | (_, None) => {
                self.world.cancel_parent();
                true
            }
            (_, Some(run)) => self.act_on(run, act).await,
        };
        self.world.lock().note(format_args!("host: {act:?} has worked: {has_worked}"));
        if has_worked {
            self.world.lock().cover(format!("{act:?}"));
        }
    }

    /// Whether it has worked. A request may fail, but must be answered.
    async fn act_on(&self, run: &Run, act: Act) -> bool {
        let to = self.world.new_storage();
        match act {
            Act::Pause => return self.pause(run).await,
            Act::Checkpoint => return run.checkpoint().await.is_ok(),
            Act::Savepoint => return run.savepoint(to.storage()).await.is_ok(),
            Act::DrainWithSavepoint => return run.drain_with_savepoint(to.storage()).await.is_ok(),
            Act::StopWithSavepoint => {
                let has_stopped = run.stop_with_savepoint(to.storage()).await.is_ok();
                self.savepoint.set(has_stopped.then_some(to));
                return has_stopped;
            }
            Act::SafeStop => run.safe_stop(),
            Act::Kill | Act::CancelParent | Act::Crash => {
                self.world.lock().run.is_cancelled = true;
                run.kill_all_no_wait();
            }
        }
        true
    }

    async fn pause(&self, run: &Run) -> bool {
        let turns = || self.world.lock().run.calls[Method::ProcessRow as usize];
        run.pause();
        if self.world.draw(|it| it.one_in(2)) {
            sleep(self.world.draw(|it| it.millis(1..=5))).await;
            run.resume();
            return false;
        }
        sleep(SETTLING).await;
        let before = turns();
        sleep(SETTLING).await;
        let (is_paused, is_still) = (run.report().status == Status::Paused, turns() == before);
        self.world.lock().check(is_still || !is_paused, format_args!("pause: a step had a turn"));
        run.resume();
        is_paused
    }
}

impl State {
    /// A run fails only for a reason that it was given, and no such reason goes unnoticed.
    fn check_result(&mut self, result: &Result<()>, report: Option<&Report>) {
        let run = &self.run;
        let is_cancelled = result.as_ref().is_err_and(|it| it.kind() == ErrorKind::Cancelled);
        let is_right = match result.as_ref().map_err(ToString::to_string) {
            // Nothing waits for the futures or the coordinator of a step that has ended.
            Ok(()) => {
                report.and_then(|it| it.checkpoints.as_ref()).is_some_and(|it| it.restarts > 0)
                    || run
                        .struck
                        .iter()
                        .all(|it| matches!(it, Method::Call | Method::Event | Method::Announce))
            }
            Err(_) if is_cancelled => run.is_cancelled,
            Err(error) if error.contains("was not complete after") => run.trouble.has_short_timeout,
            Err(error) if error.contains(INJECTED) => {
                run.has_storage_failed || !run.struck.is_empty()
            }
            Err(_) => false,
        };
        self.check(is_right, format_args!("result: {result:?}"));
        let Some(status) = report.map(|it| it.status) else { return };
        let agrees = match result {
            Ok(()) => matches!(status, Status::Finished | Status::Suspended),
            Err(_) if is_cancelled => status == Status::Cancelled,
            Err(_) => status == Status::Failed,
        };
        self.check(agrees, format_args!("status: {status:?} with {result:?}"));
        let has_told = status != Status::Cancelled || self.run.calls[Method::Stopped as usize] == 1;
        self.check(has_told, format_args!("listeners: none heard of the cancellation"));
    }
}
