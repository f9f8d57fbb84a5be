//! Watches the life of every step and listener of a run, and is where their faults strike.

use std::collections::BTreeMap;
use std::task::Poll;

use samovar::step::Snapshot;
use samovar::{
    CheckpointId, Context, Flow, Input, Outcome, Output, Report, Result, Step, StepListener,
    StepReport, TransformationListener, async_trait,
};

use crate::trouble::Method;
use crate::world::{State, World};

#[derive(Default)]
pub struct Lives {
    steps: Vec<Life>,
    /// For each step copy, whether it has started since it last finished, and how often it has.
    copies: BTreeMap<(String, usize), (bool, u32)>,
    /// As the listener was given it.
    pub last_report: Option<Report>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Life {
    Made,
    Initialising,
    Running,
    Disposing,
    Disposed,
}

impl State {
    /// For a run that has ended by itself.
    pub fn check_lives(&mut self) {
        self.check_disposed("the run had ended");
        let calls = self.run.calls;
        let calls = |method: Method| calls[method as usize];
        let finished = usize::from(calls(Method::Init) + calls(Method::Dispose) > 0);
        for (method, least) in [
            (Method::Started, calls(Method::ProcessRow).min(1)),
            (Method::Stopped, 0),
            (Method::Finished, finished),
        ] {
            let count = calls(method);
            self.check(
                (least..=1).contains(&count),
                format_args!("listeners: {method:?} was fired {count} times"),
            );
        }
        let Lives { copies, last_report: Some(report), .. } = std::mem::take(&mut self.run.lives)
        else {
            return;
        };
        let attempts = 1..=report.checkpoints.map_or(0, |it| it.restarts) + 1;
        let first = copies.values().next().map_or(0, |(_, finished)| *finished);
        self.check(
            copies.len() == report.steps.len()
                && attempts.contains(&first)
                && copies.values().all(|it| *it == (false, first)),
            format_args!("listeners: copies did not finish once an attempt: {copies:?}"),
        );
    }

    fn check_disposed(&mut self, when: &str) {
        let steps = &self.run.lives.steps;
        let left = steps.iter().filter(|it| !matches!(it, Life::Made | Life::Disposed)).count();
        self.check(left == 0, format_args!("dispose: {left} steps were left when {when}"));
    }
}

pub struct Watched<S> {
    pub step: S,
    world: World,
    name: String,
    number: usize,
}

impl<S> Watched<S> {
    pub fn new(step: S, world: &World, name: &str) -> Self {
        world.call_now(Method::Make, name);
        let steps = &mut world.lock().run.lives.steps;
        steps.push(Life::Made);
        Self { step, world: world.clone(), name: name.to_owned(), number: steps.len() - 1 }
    }

    fn expect(&self, method: Method, allowed: &[Life]) {
        let (mut world, name) = (self.world.lock(), &self.name);
        let life = world.run.lives.steps[self.number];
        world.check(allowed.contains(&life), format_args!("life: {method:?} of {name}, {life:?}"));
    }

    fn set(&self, life: Life) {
        self.world.lock().run.lives.steps[self.number] = life;
    }

    fn call_now(&self, method: Method) {
        self.expect(method, &[Life::Running]);
        self.world.call_now(method, &self.name);
    }

    async fn call(&mut self, method: Method) -> Result<()> {
        self.expect(method, &[Life::Running]);
        self.world.call(method, &self.name).await
    }
}

impl<S: Step> Step for Watched<S> {
    async fn init(&mut self, context: &mut Context) -> Result<()> {
        self.name = format!("{}#{}", context.name(), context.copy());
        self.expect(Method::Init, &[Life::Made]);
        self.set(Life::Initialising);
        self.world.call(Method::Init, &self.name).await?;
        self.step.init(context).await?;
        self.set(Life::Running);
        Ok(())
    }

    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        self.call(Method::ProcessRow).await?;
        self.step.process_row(input, output).await
    }

    fn poll_ready(&mut self, cx: &mut std::task::Context<'_>) -> Poll<()> {
        self.call_now(Method::PollReady);
        self.step.poll_ready(cx)
    }

    fn stop(&mut self) -> Flow {
        self.call_now(Method::Stop);
        self.step.stop()
    }

    fn can_snapshot(&self) -> bool {
        self.call_now(Method::CanSnapshot);
        self.step.can_snapshot()
    }

    async fn snapshot(&mut self, to: &mut Snapshot) -> Result<()> {
        self.call(Method::Snapshot).await?;
        if self.world.draw(|it| it.one_in(4)) {
            let (world, name) = (self.world.clone(), self.name.clone());
            to.finish_with(async move { world.call(Method::FinishWith, &name).await });
        }
        self.step.snapshot(to).await
    }

    async fn commit(&mut self, id: CheckpointId) -> Result<()> {
        self.call(Method::Commit).await?;
        self.step.commit(id).await
    }

    fn checkpoint_ended(&mut self, id: CheckpointId) {
        self.call_now(Method::CheckpointEnded);
        self.step.checkpoint_ended(id);
    }

    async fn dispose(&mut self, outcome: &Outcome) -> Result<()> {
        self.expect(Method::Dispose, &[Life::Made, Life::Initialising, Life::Running]);
        self.set(Life::Disposing);
        // The wait shows whether a disposal can be interrupted.
        if self.world.draw(|it| it.one_in(4)) {
            tokio::task::yield_now().await;
        }
        self.set(Life::Disposed);
        self.world.call(Method::Dispose, &self.name).await?;
        self.step.dispose(outcome).await
    }
}

pub struct Listener(pub World);

impl Listener {
    async fn call(&self, method: Method, who: &str) -> Result<()> {
        {
            let mut world = self.0.lock();
            let is_running = world.run.lives.last_report.is_none();
            world.check(is_running, format_args!("listeners: {method:?} came after Finished"));
        }
        self.0.call(method, who).await
    }

    fn note_copy(&self, step: &StepReport, starts: bool) {
        let mut world = self.0.lock();
        let (has_started, finished) =
            world.run.lives.copies.entry((step.name.clone(), step.copy)).or_default();
        *finished += u32::from(!starts);
        let is_repeated = std::mem::replace(has_started, starts) && starts;
        world.check(!is_repeated, format_args!("listeners: {} started twice", step.name));
    }
}

#[async_trait]
impl TransformationListener for Listener {
    async fn started(&self, _: &Report) -> Result<()> {
        self.call(Method::Started, "run").await
    }

    async fn stopped(&self, _: &Report) -> Result<()> {
        self.call(Method::Stopped, "run").await
    }

    async fn finished(&self, report: &Report) -> Result<()> {
        self.0.lock().check_disposed("the listeners heard of the end");
        self.0.lock().run.lives.last_report = Some(report.clone());
        self.0.call(Method::Finished, "run").await
    }
}

#[async_trait]
impl StepListener for Listener {
    async fn step_started(&self, step: &StepReport) -> Result<()> {
        self.note_copy(step, true);
        self.call(Method::StepStarted, &step.name).await
    }

    async fn step_finished(&self, step: &StepReport) -> Result<()> {
        self.note_copy(step, false);
        self.call(Method::StepFinished, &step.name).await
    }
}
