//! What a consumer and a producer share: waiting for brokers, and saying why they are away.
//! Everything here blocks.

use std::cell::Cell;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rdkafka::config::{ClientConfig, FromClientConfigAndContext, RDKafkaLogLevel};
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::producer::{BaseProducer, DeliveryResult, Producer, ProducerContext};
use rdkafka::{ClientContext, client};
use tokio_util::sync::CancellationToken;

use super::connection::Topic;
use crate::error::{Error, Result};
use crate::sync::Lock;

/// The code of an error that is due to a broker being away.
pub(super) const OUTAGE: &str = "outage";

/// What librdkafka tells a client that is polled.
#[derive(Default)]
pub(super) struct Listener {
    /// What last went wrong with a connection.
    trouble: Mutex<Option<(Code, String)>>,
    /// Why the first message that was not delivered was not.
    pub undelivered: Mutex<Option<KafkaError>>,
}

impl ClientContext for Listener {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        // That is how it says that it has skipped messages.
        if facility == "OFFSET" && matches!(level, RDKafkaLogLevel::Warning) {
            tracing::warn!("{message}");
        } else {
            tracing::debug!("librdkafka: {facility}: {message}");
        }
    }

    fn error(&self, error: KafkaError, reason: &str) {
        match error.rdkafka_error_code() {
            None | Some(Code::PartitionEOF | Code::AllBrokersDown) => {}
            Some(code) => *self.trouble.locked() = Some((code, reason.to_owned())),
        }
    }
}

impl ConsumerContext for Listener {}

impl ProducerContext for Listener {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        if let Err((error, _)) = result {
            self.undelivered.locked().get_or_insert_with(|| error.clone());
        }
    }
}

/// A consumer or a producer.
pub(super) trait Native: FromClientConfigAndContext<Listener> {
    fn handle(&self) -> &client::Client<Listener>;

    /// Passes an event to the listener, if one is waiting. A message would be lost.
    fn serve(&self);
}

impl Native for BaseConsumer<Listener> {
    fn handle(&self) -> &client::Client<Listener> {
        self.client()
    }

    fn serve(&self) {
        self.poll(Duration::ZERO);
    }
}

impl Native for BaseProducer<Listener> {
    fn handle(&self) -> &client::Client<Listener> {
        self.client()
    }

    fn serve(&self) {
        self.poll(Duration::ZERO);
    }
}

pub(super) struct Client<N> {
    pub native: Arc<N>,
    pub topic: Arc<Topic>,
    pub stop: CancellationToken,
    /// Until a broker has answered, a refusal is taken for a mistake rather than an outage.
    has_connected: Cell<bool>,
}

impl<N: Native> Client<N> {
    pub fn new(
        topic: &Arc<Topic>,
        config: &ClientConfig,
        stop: &CancellationToken,
    ) -> Result<Self> {
        let native =
            config.create_with_context(Listener::default()).map(Arc::new).map_err(Error::new)?;
        let (topic, stop) = (Arc::clone(topic), stop.clone());
        Ok(Self { native, topic, stop, has_connected: Cell::new(false) })
    }

    pub fn check_stop(&self) -> Result<()> {
        if self.stop.is_cancelled() { Err(Error::cancelled()) } else { Ok(()) }
    }

    /// How many partitions the topic has.
    pub fn partitions(&self) -> Result<i32> {
        let name = &self.topic.name;
        let count = self.patiently("find", |wait| {
            let metadata = self.native.handle().fetch_metadata(Some(name), wait)?;
            let found = metadata.topics().first();
            let count = found.map_or(0, |topic| topic.partitions().len() as i32);
            match found.and_then(|topic| topic.error()).map(Code::from) {
                Some(Code::UnknownTopicOrPartition) if !self.has_connected.get() => Ok(None),
                None if count > 0 => Ok(Some(count)),
                code => Err(KafkaError::MetadataFetch(code.unwrap_or(Code::LeaderNotAvailable))),
            }
        })?;
        self.has_connected.set(true);
        count.ok_or_else(|| {
            Error::new(format!("there is no topic `{name}` at {}", self.topic.brokers))
                .help("create it first")
        })
    }

    /// Repeats `attempt` until the topic's timeout, for as long as it fails for want of a broker.
    /// Each is given a short time to wait, so that a stop is noticed.
    pub fn patiently<T>(
        &self,
        action: &str,
        mut attempt: impl FnMut(Duration) -> KafkaResult<T>,
    ) -> Result<T> {
        let (start, mut wait) = (Instant::now(), Duration::from_secs(1));
        let left = || self.topic.timeout.saturating_sub(start.elapsed());
        loop {
            self.check_stop()?;
            let error = match attempt(wait.min(left())) {
                Ok(value) => {
                    self.native.handle().context().trouble.locked().take();
                    return Ok(value);
                }
                Err(error) => error,
            };
            if !is_passing(&error)
                || left().is_zero()
                || !self.has_connected.get() && self.is_refused()
            {
                return Err(self.failure(action, &error));
            }
            std::thread::sleep(Duration::from_millis(100));
            wait = (wait * 2).min(Duration::from_secs(4));
        }
    }

    /// "Cannot `action` the topic". A consumer must not be used afterwards.
    pub fn failure(&self, action: &str, error: &KafkaError) -> Error {
        let Topic { name, brokers, timeout, .. } = &*self.topic;
        let why = match (error, self.native.handle().fatal_error(), self.trouble()) {
            (_, Some((_, fatal)), _) => fatal,
            (_, _, Some((_, trouble))) if is_passing(error) => trouble,
            (KafkaError::Transaction(error), ..) => error.string(),
            _ => error.rdkafka_error_code().map_or_else(|| error.to_string(), |it| it.to_string()),
        };
        let failure = Error::new(format!("cannot {action} the topic `{name}` at {brokers}: {why}"));
        if error.rdkafka_error_code().is_some_and(is_outage) && !self.is_refused() {
            let timeout = humantime::format_duration(*timeout);
            return failure
                .with_code(OUTAGE)
                .help(format!("the connection's `timeout` is {timeout}"));
        }
        failure
    }

    fn is_refused(&self) -> bool {
        matches!(self.trouble(), Some((Code::Authentication | Code::SSL, _)))
    }

    fn trouble(&self) -> Option<(Code, String)> {
        (0..1000).for_each(|_| self.native.serve());
        self.native.handle().context().trouble.locked().clone()
    }
}

/// Whether the same call may succeed once a broker is back or another has taken its place.
pub(super) fn is_passing(error: &KafkaError) -> bool {
    match error {
        KafkaError::Transaction(error) => error.is_retriable(),
        KafkaError::MessageConsumptionFatal(_) => false,
        _ => error.rdkafka_error_code().is_some_and(is_outage),
    }
}

fn is_outage(code: Code) -> bool {
    matches!(
        code,
        Code::AllBrokersDown
            | Code::Authentication
            | Code::BrokerNotAvailable
            | Code::BrokerTransportFailure
            | Code::CoordinatorLoadInProgress
            | Code::CoordinatorNotAvailable
            | Code::DestroyBroker
            | Code::FencedLeaderEpoch
            | Code::LeaderNotAvailable
            | Code::MessageTimedOut
            | Code::NetworkException
            | Code::NotCoordinator
            | Code::NotLeaderForPartition
            | Code::OffsetNotAvailable
            | Code::OperationTimedOut
            | Code::RequestTimedOut
            | Code::Resolve
            | Code::SSL
            | Code::TimedOutQueue
            | Code::UnknownLeaderEpoch
            | Code::UnknownPartition
            | Code::UnknownTopicOrPartition
            | Code::UnstableOffsetCommit
            | Code::WaitingForCoordinator
    )
}
