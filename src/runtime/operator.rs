//! One running stage of one step copy, with its inbox and outbox.
//!
//! Every call into a step goes through here, so that a panic becomes an error and every error
//! names its step.

use std::any::Any;
use std::pin::Pin;
use std::sync::Arc;
use std::task::Context as TaskContext;
use std::time::Instant;

use tokio::time::{Sleep, sleep_until};
use tracing::{Instrument, Span};

use super::StepCopy;
use super::channel::Element;
use crate::error::{Error, Result, catch_panic, catch_panic_now};
use crate::step::{
    Context, DynStep, Environment, Errands, Flow, Input, InputSpec, Letter, Outcome, Output,
    OutputSpec, Stage,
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
}

pub(crate) struct Operator {
    step: Box<dyn DynStep>,
    input: Input,
    pub(super) output: Output,
    flow: Flow,
    timer: Option<Pin<Box<Sleep>>>,
    context: Context,
    /// The copy that it counts for. A stretch has none: its own operators count.
    counts_for: Option<Arc<StepCopy>>,
    is_first: bool,
    span: Span,
}

impl Blueprint {
    pub fn build(&self, errands: Option<Arc<Errands>>) -> Result<Operator> {
        let step =
            catch_panic_now(|| Ok((self.stage.make)())).map_err(|error| self.copy.failed(error))?;
        let mut operator = self.around(step, &self.inputs, &self.output);
        operator.context.errands = errands;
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
            },
            counts_for: None,
            is_first: self.is_first,
            span: Span::none(),
        }
    }
}

impl Operator {
    pub(super) async fn init(&mut self) -> Result<()> {
        let result =
            catch_panic(self.step.init(&mut self.context)).instrument(self.span.clone()).await;
        self.blame(result)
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
        let result = match element {
            Element::Rows(packet) => catch_panic_now(|| self.input.port(port).push(packet)),
            Element::End => {
                self.input.port(port).close();
                Ok(())
            }
        };
        self.blame(result)
    }

    /// Whether the step can use a turn. If not, the task is woken when its wait is over.
    pub(super) fn poll_ready(&mut self, cx: &mut TaskContext<'_>) -> Result<bool> {
        match (self.flow, &mut self.timer) {
            (Flow::Continue, _) => return Ok(true),
            (Flow::Done, _) => return Ok(false),
            (Flow::Sleep(_), Some(timer)) => {
                if timer.as_mut().poll(cx).is_ready() {
                    return Ok(true);
                }
            }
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
        if self.flow != Flow::Done {
            self.flow = Flow::Continue;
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

    pub(super) async fn commit(&mut self) -> Result<()> {
        let result = catch_panic(self.step.commit()).instrument(self.span.clone()).await;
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
            _ => asked,
        };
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
