//! One running stage of one step copy, with its inbox and outbox.
//!
//! Every call into a step goes through here, so that a panic becomes an error and every error
//! names its step.

use std::any::Any;
use std::pin::Pin;
use std::sync::Arc;
use std::task::Context as TaskContext;

use tokio::sync::mpsc;
use tokio::time::{Instant, Sleep, sleep_until};
use tracing::{Instrument, Span};

use super::StepCopy;
use super::channel::Element;
use crate::error::{Error, Result, catch_panic, catch_panic_now};
use crate::state::CheckpointId;
use crate::step::{
    Context, DynStep, Environment, Errands, Flow, Input, InputSpec, Letter, Message, Outcome,
    Output, OutputSpec, Restored, Snapshot, Stage,
};

/// Everything needed to make an operator, any number of times.
#[derive(Clone)]
pub(crate) struct Blueprint {
    pub stage: Stage,
    pub inputs: Vec<InputSpec>,
    pub output: Arc<OutputSpec>,
    pub copy: Arc<StepCopy>,
    /// Whether it reads the step's input, rather than an earlier stage's output.
    pub is_first: bool,
    pub environment: Arc<Environment>,
    pub coordinator: Option<mpsc::UnboundedSender<Message>>,
    pub restored: Restored,
}

pub(crate) struct Operator {
    step: Box<dyn DynStep>,
    pub(super) input: Input,
    pub(super) output: Output,
    flow: Flow,
    timer: Option<Pin<Box<Sleep>>>,
    context: Context,
    /// The copy that it counts for. A stretch has none: its own operators count.
    counts_for: Option<Arc<StepCopy>>,
    is_first: bool,
    span: Span,
    pub(super) induces_checkpoints: bool,
}

impl Blueprint {
    pub fn build(&self, errands: Option<Arc<Errands>>) -> Result<Operator> {
        let step =
            catch_panic_now(|| Ok((self.stage.make)())).map_err(|error| self.copy.failed(error))?;
        let mut operator = self.around(step, &self.inputs, &self.output);
        operator.context.errands = errands;
        operator.context.coordinator = self.coordinator.clone();
        operator.context.restored = self.restored.clone();
        operator.counts_for = Some(Arc::clone(&self.copy));
        operator.span = self.copy.span.clone();
        Ok(operator)
    }

    /// An operator that runs `step` on this blueprint's behalf, and counts for nothing.
    pub(super) fn around(
        &self,
        step: Box<dyn DynStep>,
        inputs: &[InputSpec],
        output: &Arc<OutputSpec>,
    ) -> Operator {
        Operator {
            step,
            input: Input::new(inputs),
            output: Output::new(output),
            flow: Flow::Continue,
            timer: None,
            context: Context {
                environment: Arc::clone(&self.environment),
                name: Arc::clone(&self.copy.name),
                copy: self.copy.index,
                copies: self.copy.copies,
                errands: None,
                coordinator: None,
                restored: Restored::default(),
            },
            counts_for: None,
            is_first: self.is_first,
            span: Span::none(),
            induces_checkpoints: self.stage.induces_checkpoints,
        }
    }
}

impl Operator {
    pub(super) async fn init(&mut self) -> Result<()> {
        let result =
            catch_panic(self.step.init(&mut self.context)).instrument(self.span.clone()).await;
        self.context.restored = Restored::default();
        self.blame(result)
    }

    /// Gives the step another turn.
    pub(super) fn wake(&mut self) {
        self.flow = Flow::Continue;
    }

    /// For a step that had finished in the checkpoint that is restored.
    pub(super) fn set_done(&mut self) {
        self.flow = Flow::Done;
    }

    pub(super) fn flow(&self) -> Flow {
        self.flow
    }

    /// Whether the step is waiting for the next element of this port.
    pub(super) fn wants(&self, port: usize) -> bool {
        self.flow == Flow::NeedInput || self.flow == Flow::NeedPort(port)
    }

    /// Stages an element that the step [wants](Self::wants).
    pub(super) fn receive(&mut self, port: usize, element: Element) -> Result<()> {
        self.flow = Flow::Continue;
        match element {
            Element::Rows(packet) => {
                let pushed = catch_panic_now(|| self.input.port(port).push(packet));
                self.blame(pushed)?;
            }
            Element::Progress(progress) => self.input.note(port, progress),
            Element::End => self.input.close(port),
            Element::Barrier(_) => {}
        }
        Ok(())
    }

    /// Whether the step can use a turn. If not, the task is woken when its wait is over.
    pub(super) fn poll_ready(&mut self, cx: &mut TaskContext<'_>) -> Result<bool> {
        let mut has_slept =
            || self.timer.as_mut().is_some_and(|it| it.as_mut().poll(cx).is_ready());
        match self.flow {
            Flow::Continue => return Ok(true),
            Flow::Done | Flow::Checkpoint(_) => return Ok(false),
            Flow::Sleep(_) if has_slept() => return Ok(true),
            _ => {}
        }
        let is_ready = catch_panic_now(|| Ok(self.step.poll_ready(cx).is_ready()));
        self.blame(is_ready)
    }

    /// Gives the step a burst of turns.
    pub(super) async fn run(&mut self) -> Result<()> {
        let start = Instant::now();
        let burst = catch_panic(self.step.run(&mut self.input, &mut self.output, start));
        let flow = burst.instrument(self.span.clone()).await;
        let counted = self.count(start);
        let result = flow.and_then(|flow| counted.and(self.settle(flow)));
        self.blame(result)
    }

    pub(super) fn read_letter(&mut self, letter: Letter) -> Result<()> {
        let (start, _entered) = (Instant::now(), self.span.clone().entered());
        let read = catch_panic_now(|| letter(&mut *self.step as &mut dyn Any, &mut self.output));
        self.context.errands.iter().for_each(|errands| errands.letter_was_read());
        if !matches!(self.flow, Flow::Done | Flow::Checkpoint(_)) {
            self.wake();
        }
        let result = read.and(self.count(start));
        self.blame(result)
    }

    /// Ends the step if it is a source.
    pub(super) fn stop(&mut self) -> Result<()> {
        if !self.input.ports().is_empty() || self.flow == Flow::Done {
            return Ok(());
        }
        let result = catch_panic_now(|| Ok(self.step.stop())).and_then(|flow| self.settle(flow));
        self.blame(result)
    }

    /// Whether the step is done, and has no mail to come.
    pub(super) fn is_finished(&self) -> bool {
        self.flow == Flow::Done && !self.has_errands()
    }

    /// Gives the step no more turns or mail, since nothing wants its rows.
    pub(super) async fn retire(&mut self) {
        self.flow = Flow::Done;
        if let Some(errands) = self.context.errands.take() {
            errands.cancel().await;
        }
    }

    /// Whether the step can take its snapshot. If not, it is asked to flush.
    pub(super) fn settle_down(&mut self) -> Result<bool> {
        let awaits_mail = !self.input.ports().is_empty() && self.has_errands();
        let can_snapshot = catch_panic_now(|| Ok(self.step.can_snapshot()));
        let is_settled = self.blame(can_snapshot)? && !awaits_mail;
        if !is_settled && !self.input.is_flushing {
            self.start_flushing();
        }
        Ok(is_settled)
    }

    pub(super) fn start_flushing(&mut self) {
        self.input.is_flushing = true;
        if matches!(self.flow, Flow::NeedInput | Flow::NeedPort(_) | Flow::Wait) {
            self.wake();
        }
    }

    /// Ends a flush.
    pub(super) fn carry_on(&mut self) {
        let was_flushing = std::mem::take(&mut self.input.is_flushing);
        if was_flushing && self.flow == Flow::Wait {
            self.wake();
        }
    }

    /// The rows in its inbox count as given back.
    pub(super) async fn snapshot(&mut self, to: &mut Snapshot) -> Result<()> {
        let saved = catch_panic(self.step.snapshot(to)).instrument(self.span.clone()).await;
        let result = saved.and_then(|()| {
            catch_panic_now(|| {
                for (port, inbox) in self.input.ports().iter().enumerate() {
                    inbox.peek()?.into_iter().for_each(|rows| to.put_unread(port, rows));
                }
                Ok(())
            })
        });
        self.blame(result)
    }

    pub(super) async fn commit(&mut self, id: CheckpointId) -> Result<()> {
        let result = catch_panic(self.step.commit(id)).instrument(self.span.clone()).await;
        self.blame(result)
    }

    pub(super) fn checkpoint_ended(&mut self, id: CheckpointId) -> Result<()> {
        let result = catch_panic_now(|| {
            self.step.checkpoint_ended(id);
            Ok(())
        });
        self.blame(result)
    }

    pub(super) async fn dispose(&mut self, outcome: &Outcome) -> Result<()> {
        self.retire().await;
        let result = catch_panic(self.step.dispose(outcome)).instrument(self.span.clone()).await;
        self.blame(result)
    }

    /// Works out what the step is really waiting for.
    fn settle(&mut self, asked: Flow) -> Result<()> {
        let ports = self.input.ports();
        self.flow = match asked {
            Flow::NeedInput if ports.iter().any(|port| !port.is_empty()) => Flow::Continue,
            Flow::NeedInput if self.input.is_ended() && self.has_errands() => Flow::Wait,
            Flow::NeedInput if self.input.is_ended() => Flow::Done,
            Flow::NeedPort(port) => match ports.get(port) {
                Some(port) if !port.is_empty() => Flow::Continue,
                Some(port) if !port.is_ended() => asked,
                _ => {
                    return Err(Error::new(format!(
                        "it waits for input port {port}, where no more rows can come"
                    )));
                }
            },
            Flow::Sleep(until) => {
                self.timer = Some(Box::pin(sleep_until(until)));
                asked
            }
            Flow::Checkpoint(_) if !self.context.is_checkpointed() => Flow::Continue,
            _ => asked,
        };
        if matches!(self.flow, Flow::NeedInput | Flow::NeedPort(_)) && !self.has_errands() {
            self.output.follow(self.input.progress())?;
        }
        Ok(())
    }

    fn has_errands(&self) -> bool {
        self.context.errands.as_ref().is_some_and(|errands| !errands.are_done())
    }

    fn count(&mut self, start: Instant) -> Result<()> {
        let read = self.input.collect_count();
        let counts = self.output.flush()?;
        let Some(copy) = &self.counts_for else { return Ok(()) };
        copy.count(if self.is_first { read } else { 0 }, &counts, start.elapsed())
    }

    pub(super) fn blame<T>(&self, result: Result<T>) -> Result<T> {
        result.map_err(|error| match &self.counts_for {
            Some(copy) => copy.failed(error),
            None => error.in_step(&self.context.name),
        })
    }
}
