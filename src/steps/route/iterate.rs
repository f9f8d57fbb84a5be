//! Loops. Hops cannot form a cycle, so `repeat` hands rows back to `iterate` through a queue that
//! takes any amount and spills. That is why a loop cannot deadlock.
//!
//! Once its input has ended, the head sends a watermark round the loop. Watermarks never overtake
//! rows, so if it comes back and no row has left the head since, the loop is empty.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::task::Poll;

use arrow::compute::concat_batches;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use futures::task::AtomicWaker;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::error::{Error, Result};
use crate::row::conform::Conformer;
use crate::row::{Time, types};
use crate::state::{Block, CheckpointId, Store};
use crate::step::{
    Binder, Bound, Context, Flow, Input, Looping, Output, Snapshot, Step, StepConfig,
};
use crate::sync::Lock;

/// With this many batches waiting to go round again, the head takes no new rows.
const MOST_WAITING: usize = 16;

/// Starts a loop: gives its input's rows, and those that a `repeat` step sends back.
///
/// Rows leave by any port that does not lead to the `repeat`, in no fixed order. The loop ends when
/// its input has ended and no row is left in it. Watermarks stop here, and a step that waits for
/// the end of its input, such as `sort`, cannot be inside.
///
/// ```
/// use samovar::Transformation;
/// use samovar::steps::{Compute, Filter, Generate, Iterate, Repeat, Sort};
///
/// # #[tokio::main] async fn main() -> samovar::Result<()> {
/// let doubled: Vec<i64> = Transformation::new("double past 10")
///     .step("numbers", Generate::new(3))
///     .step("loop", Iterate::new())
///     .step("doubled", Compute::new().field("n", "n * 2"))
///     .step("small", Filter::new("n <= 10"))
///     .step("again", Repeat::new("loop"))
///     .step("large", Sort::new(["n"]))
///     .from(["small.false"])
///     .collect()
///     .await?;
/// assert_eq!(doubled, [12, 16, 16]);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Iterate {}

/// Ends a loop: sends its input back to an `iterate` step, and passes no row on.
///
/// The rows need that step's fields, in types that convert to them. Other fields are dropped.
///
/// ```
/// let again = samovar::steps::Repeat::new("loop");
/// ```
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Repeat {
    /// The `iterate` step.
    to: String,
}

impl Iterate {
    /// Starts a loop.
    pub fn new() -> Self {
        Self::default()
    }
}

impl Repeat {
    /// Sends rows back to the step `to`.
    pub fn new(to: impl Into<String>) -> Self {
        Self { to: to.into() }
    }
}

struct Loop {
    schema: SchemaRef,
    feedback: Mutex<Feedback>,
    head: AtomicWaker,
}

struct Feedback {
    queue: VecDeque<Block>,
    /// Between the head's snapshot and the tail's: the rows that the barrier has not passed.
    in_checkpoint: Option<(CheckpointId, Vec<Block>)>,
    /// The latest watermark that has reached the tail.
    returned: Time,
    has_ended: bool,
}

#[async_trait]
impl StepConfig for Iterate {
    async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
        let shared = binder.shared(&binder.name).unwrap_or_else(|| {
            let feedback = Feedback {
                queue: VecDeque::new(),
                in_checkpoint: None,
                returned: Time::MIN,
                has_ended: false,
            };
            Arc::new(Loop {
                schema: binder.input(),
                feedback: Mutex::new(feedback),
                head: AtomicWaker::new(),
            })
        });
        binder.share(Arc::clone(&shared));
        let head = move || Head {
            shared: Arc::clone(&shared),
            probe: Time::MIN,
            is_probing: false,
            has_put_since: true,
        };
        let bound = Bound::new(binder.input()).stage(head).resumable_as("iterate");
        Ok(Bound { looping: Looping::Head, ..bound }
            .single("it must see the whole loop; the steps inside can have them"))
    }
}

#[async_trait]
impl StepConfig for Repeat {
    async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
        let missing = || {
            Error::invalid(format!("there is no `iterate` step `{}` before this one", self.to))
                .about(&self.to)
        };
        let shared: Arc<Loop> = binder.shared(&self.to).ok_or_else(missing)?;
        let input = binder.input();
        if let Some(lacking) =
            shared.schema.fields().iter().find(|it| input.index_of(it.name()).is_err())
        {
            return Err(Error::invalid(format!(
                "the rows lack the field `{}`, which `{}` has",
                lacking.name(),
                self.to
            )));
        }
        let store = binder.store();
        let tail = move || Tail {
            conformer: Conformer::new(Arc::clone(&shared.schema)),
            shared: Arc::clone(&shared),
            store: store.clone(),
        };
        let bound = Bound::new(types::schema_of([])?).stage(tail).writes().resumable_as("repeat");
        Ok(Bound { looping: Looping::Tail(self.to.clone()), ..bound }
            .single("it must see the whole loop"))
    }
}

struct Head {
    shared: Arc<Loop>,
    /// The latest watermark that it has sent round. They count up from the start of time, so that
    /// they mean nothing to the steps after the loop.
    probe: Time,
    is_probing: bool,
    /// Whether rows have followed the probe.
    has_put_since: bool,
}

impl Head {
    /// Waiting blocks, up to about a batch; rounds leave fewer and fewer rows in each.
    async fn put_feedback(&mut self, output: &mut Output) -> Result<()> {
        let (mut batches, mut rows) = (Vec::new(), 0);
        while rows * 2 <= output.batch_size() {
            let Some(block) = self.shared.feedback.locked().queue.pop_front() else { break };
            let batch = block.load().await?;
            rows += batch.num_rows();
            batches.push(batch);
        }
        self.has_put_since |= rows > 0;
        output.put_batch(concat_batches(&self.shared.schema, &batches)?)
    }
}

impl Step for Head {
    async fn init(&mut self, context: &mut Context) -> Result<()> {
        (self.probe, self.shared.feedback.locked().has_ended) =
            context.restored().get()?.unwrap_or((Time::MIN, false));
        Ok(())
    }

    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        output.put_watermark(self.probe)?;
        input.get_batch().map_or(Ok(()), |rows| output.put_batch(rows))?;
        self.put_feedback(output).await?;
        let mut feedback = self.shared.feedback.locked();
        self.is_probing &= feedback.returned < self.probe;
        Ok(match feedback.queue.len() {
            MOST_WAITING.. => Flow::Continue,
            _ if !input.is_ended() => Flow::NeedInput,
            waiting if waiting > 0 || self.is_probing => Flow::Wait,
            _ if self.has_put_since => {
                self.probe = Time::from_micros(self.probe.micros() + 1);
                (self.is_probing, self.has_put_since) = (true, false);
                output.put_watermark(self.probe)?;
                Flow::Wait
            }
            _ => {
                feedback.has_ended = true;
                Flow::Done
            }
        })
    }

    fn poll_ready(&mut self, cx: &mut std::task::Context<'_>) -> Poll<()> {
        self.shared.head.register(cx.waker());
        let feedback = self.shared.feedback.locked();
        let has_returned = self.is_probing && feedback.returned >= self.probe;
        if has_returned || !feedback.queue.is_empty() { Poll::Ready(()) } else { Poll::Pending }
    }

    async fn snapshot(&mut self, to: &mut Snapshot) -> Result<()> {
        let mut feedback = self.shared.feedback.locked();
        feedback.in_checkpoint = Some((to.id(), feedback.queue.iter().cloned().collect()));
        to.put(&(self.probe, feedback.has_ended))
    }
}

struct Tail {
    shared: Arc<Loop>,
    conformer: Conformer,
    store: Store,
}

impl Step for Tail {
    async fn process_row(&mut self, input: &mut Input, _: &mut Output) -> Result<Flow> {
        let block = match input.get_batch() {
            Some(rows) => Some(self.store.keep(&self.conformer.apply(rows)?).await?),
            None => None,
        };
        let mut feedback = self.shared.feedback.locked();
        if feedback.has_ended && block.is_some() {
            return Err(Error::new("rows arrived after the loop had ended")
                .help("let rows into a loop only through its `iterate` step"));
        }
        if input.is_ended() && !feedback.has_ended {
            return Err(
                Error::new("a step inside the loop has ended before the loop").help("move it out")
            );
        }
        feedback.in_checkpoint.iter_mut().for_each(|(_, saved)| saved.extend(block.clone()));
        feedback.queue.extend(block);
        feedback.returned = input.watermark();
        drop(feedback);
        self.shared.head.wake();
        Ok(Flow::NeedInput)
    }

    /// After a restore these rows reach the tail again, and so the queue.
    async fn snapshot(&mut self, to: &mut Snapshot) -> Result<()> {
        let saved = self.shared.feedback.locked().in_checkpoint.take_if(|(id, _)| *id == to.id());
        to.put_unread_blocks(0, saved.into_iter().flat_map(|(_, blocks)| blocks));
        Ok(())
    }
}
