//! A step's way into its task's mailbox.

use std::any::Any;
use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tracing::Instrument;

use super::{Output, Step};
use crate::error::{Error, Result, catch_panic};

/// Work for a step, which is given as `Any`.
pub(crate) type Letter = Box<dyn FnOnce(&mut dyn Any, &mut Output) -> Result<()> + Send>;

/// One step's address in a mailbox.
pub(crate) trait Post: Send + Sync {
    fn post(&self, letter: Letter) -> Result<()>;
}

/// The letters and futures that one step has under way. It does not end before they have.
pub(crate) struct Errands {
    post: Box<dyn Post>,
    open: AtomicUsize,
    futures: TaskTracker,
    cancel: CancellationToken,
}

impl Errands {
    pub fn new(post: impl Post + 'static) -> Arc<Self> {
        let (open, futures, cancel) = Default::default();
        Arc::new(Self { post: Box::new(post), open, futures, cancel })
    }

    pub fn are_done(&self) -> bool {
        self.open.load(SeqCst) == 0
    }

    pub fn letter_was_read(&self) {
        self.open.fetch_sub(1, SeqCst);
    }

    /// Refuses new errands, and drops the futures that are still running.
    pub async fn cancel(&self) {
        self.cancel.cancel();
        self.futures.close();
        self.futures.wait().await;
    }
}

/// Runs closures on a step's own task, between its turns, so they need no lock.
///
/// They run even while the step is back-pressured, and each gives the step another turn. The step
/// does not end while any is outstanding. It must bound how many it starts.
///
/// ```
/// use samovar::{Context, Flow, Input, Output, Result, Step};
///
/// struct Fetch;
///
/// impl Step for Fetch {
///     async fn init(&mut self, context: &mut Context) -> Result<()> {
///         let answer = async { 42 };
///         context.mailbox()?.spawn(answer, |_: &mut Self, answer, output| {
///             output.put_row([answer.into()])
///         });
///         Ok(())
///     }
///
///     async fn process_row(&mut self, _: &mut Input, _: &mut Output) -> Result<Flow> {
///         Ok(Flow::Done)
///     }
/// }
/// ```
pub struct MailboxExecutor<S> {
    errands: Arc<Errands>,
    step: PhantomData<fn(&mut S)>,
}

impl<S> Clone for MailboxExecutor<S> {
    fn clone(&self) -> Self {
        Self { errands: Arc::clone(&self.errands), step: PhantomData }
    }
}

impl<S: Step> MailboxExecutor<S> {
    pub(super) fn new(errands: Arc<Errands>) -> Self {
        Self { errands, step: PhantomData }
    }

    /// Queues `work`, from any thread. Fails if the step has ended.
    pub fn execute(
        &self,
        work: impl FnOnce(&mut S, &mut Output) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        if self.errands.cancel.is_cancelled() {
            return Err(Error::new("the step has ended"));
        }
        self.errands.open.fetch_add(1, SeqCst);
        self.errands.post.post(letter(work))
    }

    /// Runs `future` as a task of its own, then queues `then` with its result. If the run ends
    /// first, the future is dropped before the step is disposed. If it panics, the step fails.
    pub fn spawn<T: Send + 'static>(
        &self,
        future: impl Future<Output = T> + Send + 'static,
        then: impl FnOnce(&mut S, T, &mut Output) -> Result<()> + Send + 'static,
    ) {
        let errands = Arc::clone(&self.errands);
        errands.open.fetch_add(1, SeqCst);
        let errand = async move {
            let result =
                errands.cancel.run_until_cancelled(catch_panic(async { Ok(future.await) }));
            if let Some(result) = result.await {
                // It is refused only if the task has ended, and then nothing wants the result.
                let _ = errands.post.post(letter(move |step, output| then(step, result?, output)));
            }
        };
        self.errands.futures.spawn(errand.in_current_span());
    }
}

fn letter<S: Step>(
    work: impl FnOnce(&mut S, &mut Output) -> Result<()> + Send + 'static,
) -> Letter {
    Box::new(|step, output| match step.downcast_mut() {
        Some(step) => work(step, output),
        None => Err(Error::new(format!("the step is not a {}", std::any::type_name::<S>()))),
    })
}
