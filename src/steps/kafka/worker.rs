//! A thread that owns a client. librdkafka's calls block, and so does dropping a client.

use std::sync::mpsc;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::error::{Error, Result};

/// How long a run waits for a client to close. After that the thread ends by itself.
const CLOSING: Duration = Duration::from_secs(5);

type Job<C> = Box<dyn FnOnce(&mut Result<C>) + Send>;

pub(super) struct Worker<C> {
    jobs: mpsc::Sender<Job<C>>,
    stop: DropGuard,
    ended: oneshot::Receiver<()>,
}

impl<C: 'static> Worker<C> {
    /// `open` is given a token that is cancelled when the client is no longer wanted.
    pub fn new(open: impl FnOnce(CancellationToken) -> Result<C> + Send + 'static) -> Result<Self> {
        let ((jobs, queue), (end, ended)) = (mpsc::channel::<Job<C>>(), oneshot::channel());
        let (stop, span) = (CancellationToken::new(), tracing::Span::current());
        let token = stop.clone();
        std::thread::Builder::new().name("samovar-kafka".into()).spawn(move || {
            let (_end, _span) = (end, span.enter());
            let mut client = open(token);
            queue.iter().for_each(|job| job(&mut client));
        })?;
        Ok(Self { jobs, stop: stop.drop_guard(), ended })
    }

    /// Queues `work` at once. It fails if the client could not be opened.
    pub fn call<T: Send + 'static, F: FnOnce(&mut C) -> Result<T> + Send + 'static>(
        &self,
        work: F,
    ) -> impl Future<Output = Result<T>> + Send + use<C, T, F> {
        let (answer, answered) = oneshot::channel();
        _ = self.jobs.send(Box::new(|client| {
            _ = answer.send(client.as_mut().map_err(|error| error.clone()).and_then(work));
        }));
        async {
            answered.await.unwrap_or_else(|_| Err(Error::new("the Kafka client has panicked")))
        }
    }

    /// Waits until the client is open.
    pub fn opened(&self) -> impl Future<Output = Result<()>> + Send + use<C> {
        self.call(|_| Ok(()))
    }

    pub async fn close(worker: &mut Option<Self>) -> Result<()> {
        if let Some(Self { jobs, stop, ended }) = worker.take() {
            drop((jobs, stop));
            _ = tokio::time::timeout(CLOSING, ended).await;
        }
        Ok(())
    }

    /// The worker of a step that has been initialised.
    pub fn of(worker: &Option<Self>) -> Result<&Self> {
        worker.as_ref().ok_or_else(|| Error::new("the Kafka client is not open"))
    }
}
