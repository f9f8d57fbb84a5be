//! Reads one copy's partitions of a topic. It joins no group. Everything here blocks.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow::array::{LargeBinaryArray, LargeBinaryBuilder};
use rdkafka::consumer::{BaseConsumer, Consumer as _};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::{Message, Offset, TopicPartitionList};
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::client::{Client, Listener, is_passing};
use super::connection::Topic;
use crate::error::{Error, Result};
use crate::step::Shard;

const MOST_BYTES: usize = 512 << 10;
const POLL: Duration = Duration::from_millis(50);

/// What the copies of a step share.
pub(super) struct Reading {
    pub topic: Arc<Topic>,
    /// Each is the beginning, the end, or a time in milliseconds, as brokers are asked for offsets.
    pub start: Offset,
    pub end: Option<Offset>,
    /// Whose offsets come before `start`.
    pub group: Option<String>,
    pub skips_lost: bool,
    pub look_every: Duration,
    pub idle: Option<Duration>,
    pub shard: Shard,
}

/// Which partitions a copy reads.
#[derive(Clone, Copy)]
pub(super) struct Dealing {
    pub copy: usize,
    pub copies: usize,
    pub shard: Shard,
}

impl Dealing {
    pub fn owns(self, partition: i32) -> bool {
        let (partition, Shard { index, count }) = (partition as usize, self.shard);
        partition % count == index && partition / count % self.copies == self.copy
    }
}

/// How far a partition has been read. Checkpoints store it.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Position {
    next: i64,
    /// The first offset that is not to be read.
    end: Option<i64>,
}

impl Position {
    fn has_ended(self) -> bool {
        self.end.is_some_and(|end| self.next >= end)
    }
}

pub(super) type Positions = BTreeMap<i32, Position>;

/// Where a message is, and its time in milliseconds.
#[derive(Clone, Copy)]
pub(super) struct Envelope {
    pub partition: i32,
    pub offset: i64,
    pub timestamp: Option<i64>,
}

pub(super) struct Messages {
    pub envelopes: Vec<Envelope>,
    pub keys: LargeBinaryArray,
    pub payloads: LargeBinaryArray,
    /// Each partition that has not ended after these, and whether it is idle.
    pub open: Vec<(i32, bool)>,
}

struct Partition {
    position: Position,
    /// When it last had a message, or was known to have one waiting.
    heard: Instant,
    is_idle: bool,
}

pub(super) struct Consumer {
    client: Client<BaseConsumer<Listener>>,
    reading: Arc<Reading>,
    dealing: Dealing,
    partitions: BTreeMap<i32, Partition>,
    looked: Instant,
    /// Whether a partition has come, moved, ended or gone idle since the last messages.
    has_news: bool,
}

impl Consumer {
    /// `restored` has the partitions of all copies.
    pub fn open(
        reading: Arc<Reading>,
        dealing: Dealing,
        restored: Option<Positions>,
        stop: &CancellationToken,
    ) -> Result<Self> {
        let mut config = reading.topic.config(&[
            ("group.id", reading.group.as_deref().unwrap_or("samovar")),
            ("isolation.level", "read_committed"),
            // Unlike Java's clients, it would pass on a message that has been damaged.
            ("check.crcs", "true"),
            // Other requests queue behind a fetch that waits.
            ("fetch.wait.max.ms", "100"),
            // By default it rests for a second whenever its queue is full.
            ("fetch.queue.backoff.ms", "10"),
        ]);
        config
            .set("enable.auto.commit", "false")
            .set("enable.partition.eof", "true")
            .set("auto.offset.reset", if reading.skips_lost { "earliest" } else { "error" });
        let client = Client::new(&reading.topic, &config, stop)?;
        let (partitions, looked) = (BTreeMap::new(), Instant::now());
        let mut consumer = Self { client, reading, dealing, partitions, looked, has_news: true };
        let count = consumer.client.partitions()?;
        let positions = match restored {
            Some(restored) if restored.keys().any(|it| *it >= count) => {
                let name = &consumer.reading.topic.name;
                return Err(Error::new(format!("`{name}` has fewer partitions than it had"))
                    .help("if the topic was made anew, start over with `--fresh`"));
            }
            Some(restored) => restored,
            None => consumer.first_positions(count)?,
        };
        consumer.assign(positions)?;
        consumer.add_new_partitions(count)?;
        Ok(consumer)
    }

    pub fn positions(&self) -> Positions {
        self.partitions.iter().map(|(number, it)| (*number, it.position)).collect()
    }

    /// Waits for up to `most` messages, or for other news; `None` when all has been read.
    pub fn next(&mut self, most: usize) -> Result<Option<Messages>> {
        let (mut keys, mut payloads) = (LargeBinaryBuilder::new(), LargeBinaryBuilder::new());
        let mut envelopes = Vec::new();
        while envelopes.is_empty() && !std::mem::take(&mut self.has_news) {
            if self.reading.end.is_some() && self.open_partitions().next().is_none() {
                return Ok(None);
            }
            self.client.check_stop()?;
            self.look_around()?;
            self.poll(most, &mut envelopes, &mut keys, &mut payloads)?;
        }
        let open = self.open_partitions().map(|(number, it)| (number, it.is_idle)).collect();
        Ok(Some(Messages { envelopes, keys: keys.finish(), payloads: payloads.finish(), open }))
    }

    fn open_partitions(&self) -> impl Iterator<Item = (i32, &Partition)> {
        let all = self.partitions.iter().map(|(number, it)| (*number, it));
        all.filter(|(_, it)| !it.position.has_ended())
    }

    /// Waits a little for one message, and takes those that have come with it.
    fn poll(
        &mut self,
        most: usize,
        envelopes: &mut Vec<Envelope>,
        keys: &mut LargeBinaryBuilder,
        payloads: &mut LargeBinaryBuilder,
    ) -> Result<()> {
        let (now, mut wait, mut has_read) = (Instant::now(), POLL, false);
        while envelopes.len() < most
            && payloads.values_slice().len() + keys.values_slice().len() < MOST_BYTES
            && let Some(event) = self.client.native.poll(std::mem::take(&mut wait))
        {
            let (number, message) = match event {
                Ok(message) => (message.partition(), Some(message)),
                Err(KafkaError::PartitionEOF(number)) => (number, None),
                // If it lasts, looking around will fail.
                Err(error) if is_passing(&error) => continue,
                Err(error) => return Err(self.failure(&error)),
            };
            let Some(partition) = self.partitions.get_mut(&number) else { continue };
            let position = &mut partition.position;
            if position.has_ended() {
                continue;
            }
            has_read = true;
            match message.filter(|it| position.end.is_none_or(|end| it.offset() < end)) {
                Some(message) => {
                    let (offset, timestamp) = (message.offset(), message.timestamp().to_millis());
                    envelopes.push(Envelope { partition: number, offset, timestamp });
                    keys.append_option(message.key());
                    payloads.append_option(message.payload());
                    (position.next, partition.heard, partition.is_idle) = (offset + 1, now, false);
                }
                None => position.next = position.end.unwrap_or(position.next),
            }
            if position.has_ended() {
                self.has_news = true;
                let list = self.list([(number, Offset::End)]);
                list.and_then(|it| self.client.native.pause(&it))
                    .map_err(|it| self.failure(&it))?;
            }
        }
        if has_read { self.pass_markers() } else { Ok(()) }
    }

    /// The marker that ends a transaction has an offset but is no message. A position before it
    /// would seem to have lost something once retention has removed it.
    fn pass_markers(&mut self) -> Result<()> {
        for found in self.client.native.position().map_err(|it| self.failure(&it))?.elements() {
            if let Offset::Offset(offset) = found.offset()
                && let Some(Partition { position, .. }) =
                    self.partitions.get_mut(&found.partition())
                && position.end.is_none()
                && position.next < offset
            {
                (position.next, self.has_news) = (offset, true);
            }
        }
        Ok(())
    }

    /// Finds new partitions and idle ones, and fails if a broker is away for too long.
    ///
    /// Only its broker can say that a partition has nothing waiting: silence may also be due to
    /// back-pressure, an outage, or the backlog of the other partitions.
    fn look_around(&mut self) -> Result<()> {
        let idle = self.reading.idle;
        let is_silent = |it: &Partition| idle.is_some_and(|idle| it.heard.elapsed() >= idle);
        if self.looked.elapsed() >= self.reading.look_every {
            self.add_new_partitions(self.client.partitions()?)?;
            self.looked = Instant::now();
        } else if !self.open_partitions().any(|(_, it)| !it.is_idle && is_silent(it)) {
            return Ok(());
        }
        self.pass_markers()?;
        let open: Vec<i32> = self.open_partitions().map(|(number, _)| number).collect();
        for (number, latest) in self.offsets(&open, Offset::End)? {
            let Some(partition) = self.partitions.get_mut(&number) else { continue };
            if partition.position.next < latest {
                partition.heard = Instant::now();
            }
            let is_idle = is_silent(partition);
            self.has_news |= std::mem::replace(&mut partition.is_idle, is_idle) != is_idle;
        }
        Ok(())
    }

    fn first_positions(&self, count: i32) -> Result<Positions> {
        let own: Vec<i32> = (0..count).filter(|it| self.dealing.owns(*it)).collect();
        // This comes first, so that no message can slip in between a time that has none and it.
        let latest = self.offsets(&own, Offset::End)?;
        let at = |moment| -> Result<BTreeMap<i32, i64>> {
            let found =
                if moment == Offset::End { BTreeMap::new() } else { self.offsets(&own, moment)? };
            Ok(latest.clone().into_iter().chain(found).collect())
        };
        let (mut starts, ends) = (at(self.reading.start)?, self.reading.end.map(at).transpose()?);
        if self.reading.group.is_some() && !own.is_empty() {
            let asked = || self.list(own.iter().map(|number| (*number, Offset::Invalid)));
            let committed = self
                .client
                .patiently("read", |wait| self.client.native.committed_offsets(asked()?, wait))?;
            for found in committed.elements() {
                if let Offset::Offset(next) = found.offset() {
                    starts.insert(found.partition(), next);
                }
            }
        }
        let end = |number| ends.as_ref().and_then(|ends| ends.get(&number).copied());
        Ok(starts
            .into_iter()
            .map(|(number, next)| (number, Position { next, end: end(number) }))
            .collect())
    }

    /// A partition that came after the start is read from its first offset, unless the end is fixed.
    fn add_new_partitions(&mut self, count: i32) -> Result<()> {
        let new =
            (0..count).filter(|it| self.reading.end.is_none() && !self.partitions.contains_key(it));
        self.assign(new.map(|number| (number, Position { next: 0, end: None })).collect())
    }

    /// Starts on those that are this copy's.
    fn assign(&mut self, mut positions: Positions) -> Result<()> {
        positions.retain(|number, _| self.dealing.owns(*number));
        let open = positions.iter().filter(|(_, it)| !it.has_ended());
        let list = self.list(open.map(|(number, it)| (*number, Offset::Offset(it.next))));
        let assign = |list: TopicPartitionList| match list.count() {
            0 => Ok(()),
            _ => self.client.native.incremental_assign(&list),
        };
        list.and_then(assign).map_err(|it| self.failure(&it))?;
        for (number, position) in positions {
            self.has_news = true;
            self.partitions
                .insert(number, Partition { position, heard: Instant::now(), is_idle: false });
        }
        Ok(())
    }

    /// The offset at a moment, for each partition that has a message from then on or is asked for
    /// its beginning or its end.
    fn offsets(&self, partitions: &[i32], moment: Offset) -> Result<BTreeMap<i32, i64>> {
        if partitions.is_empty() {
            return Ok(BTreeMap::new());
        }
        let mut has_failed = false;
        self.client.patiently("read", |wait| {
            // After an outage, librdkafka may wait for news of leaders that it has not asked for.
            if std::mem::replace(&mut has_failed, true) {
                self.client.native.fetch_metadata(Some(&self.reading.topic.name), wait)?;
            }

            let asked = self.list(partitions.iter().map(|number| (*number, moment)))?;
            let mut offsets = BTreeMap::new();
            for found in self.client.native.offsets_for_times(asked, wait)?.elements() {
                match (found.error().map(|()| found.offset())?, moment) {
                    (Offset::Offset(offset), _) => _ = offsets.insert(found.partition(), offset),
                    (Offset::End, Offset::Offset(_)) => {}
                    _ => return Err(KafkaError::OffsetFetch(RDKafkaErrorCode::LeaderNotAvailable)),
                }
            }
            Ok(offsets)
        })
    }

    fn list(
        &self,
        offsets: impl IntoIterator<Item = (i32, Offset)>,
    ) -> KafkaResult<TopicPartitionList> {
        let mut list = TopicPartitionList::new();
        for (number, offset) in offsets {
            list.add_partition_offset(&self.reading.topic.name, number, offset)?;
        }
        Ok(list)
    }

    fn failure(&self, error: &KafkaError) -> Error {
        let is_lost = error.rdkafka_error_code() == Some(RDKafkaErrorCode::AutoOffsetReset);
        is_lost.then(|| self.loss()).flatten().unwrap_or_else(|| self.client.failure("read", error))
    }

    /// The error for the first partition that does not have the offset that is to be read next.
    fn loss(&self) -> Option<Error> {
        let open: Vec<i32> = self.open_partitions().map(|(number, _)| number).collect();
        let firsts = self.offsets(&open, Offset::Beginning).ok()?;
        let ends = self.offsets(&open, Offset::End).ok()?;
        let why = self.open_partitions().find_map(|(number, partition)| {
            let (next, first, end) = (partition.position.next, firsts[&number], ends[&number]);
            let what = match next {
                _ if next < first => format!("offsets {next} to {} were deleted unread", first - 1),
                _ if next > end => format!("it ends at offset {end}, but was read up to {next}"),
                _ => return None,
            };
            Some(format!("partition {number} of `{}`: {what}", self.reading.topic.name))
        })?;
        Some(Error::new(why).help("to go on from its first offset, add `skip_lost: true`"))
    }
}
