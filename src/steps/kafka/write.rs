use std::sync::Arc;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use super::committing::CommitStage;
use super::encoding::{EncodeStage, Encoding};
use super::sending::SendStage;
use super::{Endless, KafkaConnection, Payload};
use crate::error::{Error, Result, every};
use crate::step::{Binder, Bound, Purpose, Reads, Sql, StepConfig};
use crate::steps::route::PassStep;
use crate::steps::strings;
use crate::sync::Lock;

/// librdkafka's default for `message.max.bytes`.
const LARGEST_MESSAGE: u64 = 1_000_000;

/// Sends each row to a Kafka topic as a message, and passes the rows on.
///
/// The messages of each checkpoint go in one transaction, once that checkpoint is complete, and
/// after a crash they are neither lost nor repeated. A run without checkpoints has one transaction,
/// when it has succeeded. A row that is too large for a message goes to `errors`, or else fails
/// the run.
///
/// ```
/// use samovar::steps::WriteKafka;
///
/// let totals = WriteKafka::new("localhost:9092", "totals").key("customer_id");
/// ```
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[must_use]
pub struct WriteKafka {
    /// Some of the cluster's brokers, such as `host:9092,other:9092`.
    brokers: String,
    /// The topic, which must exist.
    topic: String,
    /// What a message holds. By default, `json`.
    #[serde(default)]
    format: Payload,
    /// The fields that a message holds. By default, all.
    fields: Option<Vec<String>>,
    /// For CSV, what is between two values. By default, a comma.
    delimiter: Option<String>,
    /// An expression whose text or bytes are the message's key, which chooses its partition.
    key: Option<Sql>,
    /// Whether messages are sent as they come, without transactions. After a crash, those since
    /// the last checkpoint are sent again.
    #[serde(default)]
    at_once: bool,
    /// What the ids of the step's transactions and consumer groups start with. By default,
    /// `samovar`.
    id_prefix: Option<String>,
    /// `user`, `password`, `mechanism`, `tls`, `ca_file`, `cert_file`, `key_file`, `timeout`, and
    /// other `properties` of librdkafka.
    #[serde(default)]
    connection: KafkaConnection,
}

impl WriteKafka {
    /// Sends JSON objects. `brokers` is like `host:9092,other:9092`.
    pub fn new(brokers: impl Into<String>, topic: impl Into<String>) -> Self {
        Self {
            brokers: brokers.into(),
            topic: topic.into(),
            format: Payload::Json,
            fields: None,
            delimiter: None,
            key: None,
            at_once: false,
            id_prefix: None,
            connection: KafkaConnection::new(),
        }
    }

    /// Sets what a message holds.
    pub fn format(self, format: Payload) -> Self {
        Self { format, ..self }
    }

    /// Puts only these fields in a message.
    pub fn fields(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { fields: Some(strings(names)), ..self }
    }

    /// Sets the delimiter of CSV.
    pub fn delimiter(self, delimiter: impl Into<String>) -> Self {
        Self { delimiter: Some(delimiter.into()), ..self }
    }

    /// Gives each message the value of an expression as its key.
    pub fn key(self, expression: impl Into<Sql>) -> Self {
        Self { key: Some(expression.into()), ..self }
    }

    /// Sends messages as they come, at least once.
    pub fn at_once(self) -> Self {
        Self { at_once: true, ..self }
    }

    /// Sets what the ids of transactions and consumer groups start with.
    pub fn id_prefix(self, prefix: impl Into<String>) -> Self {
        Self { id_prefix: Some(prefix.into()), ..self }
    }

    /// Sets how to reach the brokers.
    pub fn connection(self, connection: KafkaConnection) -> Self {
        Self { connection, ..self }
    }

    /// Refuses to hold messages for an end that cannot come.
    fn check_commit(&self, binder: &Binder) -> Result<()> {
        let surroundings = &binder.surroundings;
        let is_endless = surroundings.shared.locked().values().any(|it| it.is::<Endless>());
        if is_endless && surroundings.purpose == Purpose::Run && surroundings.checkpoints.is_none()
        {
            return Err(Error::invalid(
                "the run has no end and no checkpoints, so nothing would be sent",
            )
            .help("run it with `--checkpoint-dir`, or add `at_once: true`"));
        }
        Ok(())
    }
}

#[async_trait]
impl StepConfig for WriteKafka {
    async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
        let topic = self.connection.bind(&self.brokers, &self.topic, binder)?;
        let (fields, reads) = match &self.fields {
            Some(names) => {
                (every(names.iter().map(|it| binder.field(it)))?, Reads::NamedAndPassesTheRest)
            }
            None => ((0..binder.input().fields().len()).collect(), Reads::All),
        };
        let encoding = Arc::new(Encoding::new(
            self.format,
            self.format.dialect(self.delimiter.as_deref(), binder)?,
            &binder.input(),
            fields,
            self.key.as_ref().map(|key| binder.expression(key)).transpose()?,
            topic.number("message.max.bytes").unwrap_or(LARGEST_MESSAGE),
        )?);
        if self.at_once && self.id_prefix.is_some() {
            return Err(Error::invalid("with `at_once` there are no ids").about("id_prefix"));
        }
        let bound = Bound::new(binder.input()).reads(reads).resumable();
        if binder.is_preview() {
            return Ok(bound.stage(|| PassStep));
        }
        let bound = bound.concurrent_stage(move || EncodeStage(Arc::clone(&encoding))).writes();
        if self.at_once {
            return Ok(bound.stage(move || SendStage::new(&topic)));
        }
        self.check_commit(binder)?;
        let prefix = binder.expand(self.id_prefix.as_deref().unwrap_or("samovar"))?;
        let (bound, store) =
            (bound.resumable_as(format!("transactions on {}", topic.name)), binder.store());
        Ok(bound.stage(move || CommitStage::new(&topic, &prefix, &store)))
    }
}
