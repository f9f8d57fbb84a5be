//! Sends the messages of checkpoints once. Everything here blocks.
//!
//! A transaction of a run with checkpoints carries a *marker*: the id of the last checkpoint whose
//! messages it holds, as the offset of a consumer group that has the producer's name. So the marker
//! is committed if and only if the messages are.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{Offset, TopicPartitionList};
use tokio_util::sync::CancellationToken;

use super::client::{Client, Listener, OUTAGE};
use super::connection::Topic;
use super::producer::Producer;
use crate::error::{Error, Result};
use crate::state::{Block, CheckpointId};

/// Brokers keep a group's offsets for days after they were written.
const MARKER_IS_FRESH: Duration = Duration::from_secs(60);

/// The messages of one checkpoint.
pub(super) struct Parcel {
    pub id: CheckpointId,
    pub blocks: Vec<Block>,
}

pub(super) struct Transactions {
    name: String,
    producer: Producer,
    /// Knows the marker; `None` in a run without checkpoints.
    group: Option<Client<BaseConsumer<Listener>>>,
    /// The marker that it last committed, and when.
    marked: Option<(CheckpointId, Instant)>,
    stop: CancellationToken,
}

impl Transactions {
    pub fn open(
        topic: &Arc<Topic>,
        name: &str,
        is_marked: bool,
        stop: &CancellationToken,
    ) -> Result<Self> {
        let mut config = topic.config(&[]);
        config.set("group.id", name).set("enable.auto.commit", "false");
        config.set("isolation.level", "read_committed");
        let group = is_marked.then(|| Client::new(topic, &config, stop)).transpose()?;
        let producer = Producer::open(topic, Some(name), stop)?;
        Ok(Self { name: name.into(), producer, group, marked: None, stop: stop.clone() })
    }

    /// Commits those of an earlier producer's parcels that it had not.
    pub fn take_over(&self, name: &str, mut parcels: Vec<Parcel>) -> Result<()> {
        let (topic, Some(last)) = (self.producer.topic(), parcels.last()) else { return Ok(()) };
        // Opening settles whatever transaction it had begun, so its marker is final.
        let mut earlier = Self::open(topic, name, true, &self.stop)?;
        let Some(committed) = earlier.marker()? else {
            let (last, topic) = (last.id, &topic.name);
            return Err(Error::new(format!(
                "it is not known whether the messages of checkpoint {last} are in `{topic}`, since \
                 the offset of the group `{name}` has expired or was deleted"
            ))
            .help(format!(
                "set that group's offset for partition 0 to {last} if they are, or to 0 to send them"
            )));
        };
        tracing::debug!("`{name}` had committed up to checkpoint {committed} of {}", last.id);
        parcels.retain(|parcel| parcel.id > committed);
        earlier.commit(&parcels)
    }

    /// Makes sure that there is a marker, so that a restore that finds none knows it has expired.
    pub fn keep_marker(&mut self) -> Result<()> {
        match self.marked {
            Some((_, written)) if written.elapsed() < MARKER_IS_FRESH => Ok(()),
            marked => self.commit(&[Parcel {
                id: marked.map(|it| it.0).unwrap_or_default(),
                blocks: Vec::new(),
            }]),
        }
    }

    /// Sends parcels, which are in the order of their checkpoints, in one transaction.
    ///
    /// One that has failed is tried once more, since brokers forget a producer that is idle for
    /// days; during an outage, until the timeout. A new producer of the same name aborts it first.
    pub fn commit(&mut self, parcels: &[Parcel]) -> Result<()> {
        let Some(last) = parcels.last() else { return Ok(()) };
        let (topic, start, mut is_first) =
            (Arc::clone(self.producer.topic()), Instant::now(), true);
        while let Err(error) = self.transact(parcels, last.id)? {
            let is_hopeful = std::mem::take(&mut is_first) || error.code() == Some(OUTAGE);
            if !is_hopeful || start.elapsed() >= topic.timeout || self.stop.is_cancelled() {
                self.producer.abort();
                return Err(error);
            }
            tracing::debug!("a transaction is tried again: {error}");
            self.producer = Producer::open(&topic, Some(&self.name), &self.stop)?;
        }
        self.marked = Some((last.id, Instant::now()));
        Ok(())
    }

    /// The inner error is of a transaction that is known not to be committed.
    fn transact(&self, parcels: &[Parcel], marker: CheckpointId) -> Result<Result<()>> {
        let fill = || {
            self.producer.begin()?;
            self.producer
                .send(parcels.iter().flat_map(|it| &it.blocks).map(Block::load_blocking))?;
            let Some(group) = &self.group else { return Ok(()) };
            let group = group
                .native
                .group_metadata()
                .ok_or_else(|| Error::new("the marker has no group"))?;
            self.producer.send_offset(group, marker.0 as i64)
        };
        fill().map_or_else(|error| Ok(Err(error)), |()| self.producer.commit())
    }

    fn marker(&self) -> Result<Option<CheckpointId>> {
        let Some(group) = &self.group else { return Ok(None) };
        let found = group.patiently("write to", |wait| {
            let mut asked = TopicPartitionList::new();
            asked.add_partition(&group.topic.name, 0);
            let found = group.native.committed_offsets(asked, wait)?;
            found.elements().first().map(|it| it.error().map(|()| it.offset())).transpose()
        })?;
        Ok(if let Some(Offset::Offset(id)) = found {
            Some(CheckpointId(id.unsigned_abs()))
        } else {
            None
        })
    }
}
