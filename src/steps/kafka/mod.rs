//! Reading and writing Kafka topics.
//!
//! Every call to librdkafka is made on a `worker` thread, by a `consumer` or a `producer`. Reading
//! has three stages: `fetching`, `decoding` on any core, and `clock` if there are watermarks.
//! Writing has `encoding` on any core, then `sending`, or `committing` with `transactions`.

mod client;
mod clock;
mod commit;
mod committing;
mod connection;
mod consumer;
mod decoding;
mod encoding;
mod fetching;
mod producer;
mod read;
mod sending;
mod transactions;
mod worker;
mod write;

pub use commit::CommitKafka;
pub use connection::{KafkaConnection, SaslMechanism};
pub use read::ReadKafka;
pub use write::WriteKafka;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::error::{Error, Result};
use crate::formats::csv::Dialect;
use crate::step::Binder;

/// What the value of a Kafka message holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Payload {
    /// A JSON object.
    #[default]
    Json,
    /// Delimited text without a header.
    Csv,
    /// The text or the bytes of one field.
    Raw,
}

impl Payload {
    fn dialect(self, delimiter: Option<&str>, binder: &Binder) -> Result<Dialect> {
        if delimiter.is_some() && self != Self::Csv {
            return Err(Error::invalid("only CSV has a `delimiter`").about("delimiter"));
        }
        Dialect::new([Some(binder.expand(delimiter.unwrap_or(","))?), None, None])
    }
}

/// What a step that never ends [shares](Binder::share) with those after it.
struct Endless;
