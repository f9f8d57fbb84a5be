use std::sync::Arc;
use std::time::Duration;

use arrow::datatypes::{FieldRef, SchemaRef};
use async_trait::async_trait;
use indexmap::IndexMap;
use rdkafka::Offset;
use schemars::JsonSchema;
use serde::Deserialize;

use super::clock::ClockStage;
use super::consumer::Reading;
use super::decoding::{DecodeStage, Parser, Part, rejected_fields};
use super::fetching::FetchStage;
use super::{Endless, KafkaConnection, Payload};
use crate::error::{Error, Result};
use crate::formats::walked::Extract;
use crate::formats::{ColumnPlan, csv, json};
use crate::row::format::quoted;
use crate::row::notation::Habits;
use crate::row::parse::{self, Spelling};
use crate::row::types::ShardKey;
use crate::row::{DateOrder, Declared, Type, types};
use crate::step::{Binder, Bound, Ports, Setting, Shard, Spread, StepConfig};
use crate::steps::fields::declared_plans;
use crate::steps::{TimeSpan, Watermark};

/// Reads the messages of a Kafka topic, and makes a row of each.
///
/// Its partitions are spread over the step's copies, and its offsets are kept in checkpoints.
/// Messages of transactions that are not committed are not read. A message that does not fit the
/// fields goes to `errors`, or else fails the run.
///
/// ```
/// use samovar::Type;
/// use samovar::steps::{ReadKafka, Watermark};
///
/// let orders = ReadKafka::new("localhost:9092", "orders")
///     .field("total", Type::Number)
///     .field("at", Type::Timestamp)
///     .watermark(Watermark::new("at").delay("2s").idle("1m"));
/// ```
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[must_use]
pub struct ReadKafka {
    /// Some of the cluster's brokers, such as `host:9092,other:9092`.
    brokers: String,
    /// The topic, which must exist.
    topic: String,
    /// What a message holds. By default, `json`.
    #[serde(default)]
    format: Payload,
    /// The name and the type of each field: the keys to take from JSON, all the values of CSV in
    /// order, or one string or binary field for a raw message.
    #[serde(default)]
    fields: IndexMap<String, Declared>,
    /// For JSON, fields whose values are at paths such as `$.address.city`. Unless `fields` gives
    /// one a type, it is a string.
    #[serde(default)]
    paths: IndexMap<String, String>,
    /// For CSV, what is between two values. By default, a comma.
    delimiter: Option<String>,
    /// What comes before the decimals of a number that is written as text: `"."` or `","`.
    decimal: Option<String>,
    /// How to read a date such as `03/04/2026`.
    date_order: Option<DateOrder>,
    /// A field for the message's key.
    key_field: Option<String>,
    /// Whether that field holds bytes rather than text.
    #[serde(default)]
    binary_key: bool,
    /// A field for the message's partition.
    partition_field: Option<String>,
    /// A field for the message's offset.
    offset_field: Option<String>,
    /// A field for the message's timestamp, in UTC.
    timestamp_field: Option<String>,
    /// Fields of the message by which its producers choose its partition. With `--shard`, steps may
    /// be keyed by these, as by `key_field` and `partition_field`.
    #[serde(default)]
    partitioned_by: Vec<String>,
    /// Where a run without a checkpoint starts: `earliest`, `latest`, or a timestamp. By default,
    /// `earliest`.
    start: Option<String>,
    /// A consumer group. Where it has an offset for a partition, that takes the place of `start`.
    /// The step does not join it; see `commit_kafka`.
    group: Option<String>,
    /// Where it ends: `latest` for what is there when the run first starts, or a timestamp. By
    /// default, it goes on until the run is stopped.
    end: Option<String>,
    /// The options of a `watermark` step, which then hold for each partition by itself.
    watermark: Option<Watermark>,
    /// Whether to go on, with a warning, if messages were deleted before they were read.
    #[serde(default)]
    skip_lost: bool,
    /// How often it looks for new partitions. By default, `10s`.
    discover_every: Option<Setting<TimeSpan>>,
    /// `user`, `password`, `mechanism`, `tls`, `ca_file`, `cert_file`, `key_file`, `timeout`, and
    /// other `properties` of librdkafka.
    #[serde(default)]
    connection: KafkaConnection,
}

impl ReadKafka {
    /// Reads JSON objects. `brokers` is like `host:9092,other:9092`.
    pub fn new(brokers: impl Into<String>, topic: impl Into<String>) -> Self {
        Self {
            brokers: brokers.into(),
            topic: topic.into(),
            format: Payload::Json,
            fields: IndexMap::new(),
            paths: IndexMap::new(),
            delimiter: None,
            decimal: None,
            date_order: None,
            key_field: None,
            binary_key: false,
            partition_field: None,
            offset_field: None,
            timestamp_field: None,
            partitioned_by: Vec::new(),
            start: None,
            group: None,
            end: None,
            watermark: None,
            skip_lost: false,
            discover_every: None,
            connection: KafkaConnection::new(),
        }
    }

    /// Sets what a message holds.
    pub fn format(self, format: Payload) -> Self {
        Self { format, ..self }
    }

    /// Adds a field of the message.
    pub fn field(mut self, name: impl Into<String>, declared: impl Into<Declared>) -> Self {
        self.fields.insert(name.into(), declared.into());
        self
    }

    /// Adds a field whose value is at a path in JSON, such as `$.address.city`.
    pub fn path(mut self, name: impl Into<String>, path: impl Into<String>) -> Self {
        self.paths.insert(name.into(), path.into());
        self
    }

    /// Sets the delimiter of CSV.
    pub fn delimiter(self, delimiter: impl Into<String>) -> Self {
        Self { delimiter: Some(delimiter.into()), ..self }
    }

    /// Says what comes before decimals: `.` or `,`.
    pub fn decimal(self, mark: char) -> Self {
        Self { decimal: Some(mark.into()), ..self }
    }

    /// Says how to read a date such as `03/04/2026`.
    pub fn date_order(self, order: DateOrder) -> Self {
        Self { date_order: Some(order), ..self }
    }

    /// Adds a field for the message's key, as text.
    pub fn key_field(self, name: impl Into<String>) -> Self {
        Self { key_field: Some(name.into()), ..self }
    }

    /// Keeps the key as bytes.
    pub fn binary_key(self) -> Self {
        Self { binary_key: true, ..self }
    }

    /// Adds a field for the message's partition.
    pub fn partition_field(self, name: impl Into<String>) -> Self {
        Self { partition_field: Some(name.into()), ..self }
    }

    /// Adds a field for the message's offset.
    pub fn offset_field(self, name: impl Into<String>) -> Self {
        Self { offset_field: Some(name.into()), ..self }
    }

    /// Adds a field for the message's timestamp.
    pub fn timestamp_field(self, name: impl Into<String>) -> Self {
        Self { timestamp_field: Some(name.into()), ..self }
    }

    /// Starts at `earliest`, `latest`, or a timestamp.
    pub fn start(self, at: impl Into<String>) -> Self {
        Self { start: Some(at.into()), ..self }
    }

    /// Starts at the offsets that a consumer group has committed.
    pub fn group(self, name: impl Into<String>) -> Self {
        Self { group: Some(name.into()), ..self }
    }

    /// Ends at `latest`, or at a timestamp.
    pub fn end(self, at: impl Into<String>) -> Self {
        Self { end: Some(at.into()), ..self }
    }

    /// Keeps a watermark for each partition.
    pub fn watermark(self, watermark: Watermark) -> Self {
        Self { watermark: Some(watermark), ..self }
    }

    /// Goes on if messages were deleted before they were read.
    pub fn skip_lost(self) -> Self {
        Self { skip_lost: true, ..self }
    }

    /// Sets how often it looks for new partitions.
    pub fn discover_every(self, wait: impl Into<Setting<TimeSpan>>) -> Self {
        Self { discover_every: Some(wait.into()), ..self }
    }

    /// Sets how to reach the brokers.
    pub fn connection(self, connection: KafkaConnection) -> Self {
        Self { connection, ..self }
    }

    /// The fields of a payload.
    fn plans(&self, binder: &Binder) -> Result<Vec<ColumnPlan>> {
        let refuse = |why: &str, option| Err(Error::invalid(why).about(option));
        let is_plain =
            |it: &Declared| [Type::String, Type::Binary].map(Declared::from).contains(it);
        match (self.format, self.fields.len() + self.paths.len()) {
            (Payload::Csv | Payload::Raw, _) if !self.paths.is_empty() => {
                refuse("only JSON has `paths`", "paths")
            }
            (_, 0) => refuse("`fields` must name the message's fields and their types", "fields"),
            (Payload::Raw, count) if count > 1 || !self.fields.values().all(is_plain) => {
                refuse("a raw message has one field, which is a string or binary", "fields")
            }
            _ => {
                let mark = binder.expand_some(self.decimal.as_deref())?;
                declared_plans(
                    &self.fields,
                    &self.paths,
                    Habits::given(mark.as_deref(), self.date_order)?,
                    binder,
                )
            }
        }
    }

    /// What makes a parser for each core, and the fields that it gives.
    fn parser(
        &self,
        plans: Arc<[ColumnPlan]>,
        parsed: SchemaRef,
        binder: &Binder,
    ) -> Result<impl Fn() -> Option<Parser> + use<>> {
        let dialect = self.format.dialect(self.delimiter.as_deref(), binder)?;
        let (format, paths) = (self.format, json::paths(&binder.expand_each(&self.paths)?)?);
        Ok(move || {
            let parser: Box<dyn Extract<Note = ()>> = match format {
                Payload::Json => Box::new(json::Parser::new(&plans, &parsed, &paths, false)),
                Payload::Csv => Box::new(csv::Messages::new(&dialect, &plans, &parsed)),
                Payload::Raw => return None,
            };
            Some((parser, Arc::clone(&parsed)))
        })
    }

    fn reading(&self, idle: Option<Duration>, binder: &Binder) -> Result<Reading> {
        let moment = |text: &str, option: &str| match binder.expand(text)?.as_str() {
            "earliest" if option == "start" => Ok(Offset::Beginning),
            "latest" => Ok(Offset::End),
            other => match parse::timestamp(other.as_bytes(), Spelling::Lenient) {
                Some(micros) => Ok(Offset::Offset((micros.max(0) + 999) / 1000)),
                None => Err(Error::invalid(format!("`{option}` cannot be {}", quoted(other)))
                    .about(text)
                    .help("write `latest`, or a timestamp such as 2026-01-31T12:00:00Z")),
            },
        };
        let look_every = self.discover_every.clone().unwrap_or("10s".into());
        Ok(Reading {
            topic: self.connection.bind(&self.brokers, &self.topic, binder)?,
            start: moment(self.start.as_deref().unwrap_or("earliest"), "start")?,
            end: self.end.as_deref().map(|end| moment(end, "end")).transpose()?,
            group: binder.expand_some(self.group.as_deref())?,
            skips_lost: self.skip_lost,
            look_every: look_every.duration(binder, "discover_every")?,
            idle,
            shard: binder.shard().unwrap_or(Shard { index: 0, count: 1 }),
        })
    }

    /// In a shard, marks the fields that decide a message's partition.
    fn mark_shard_keys(
        &self,
        fields: &mut [(Option<Part>, FieldRef)],
        binder: &Binder,
    ) -> Result<()> {
        let all = types::schema_of(fields.iter().map(|(_, field)| Arc::clone(field)))?;
        let sets =
            [&self.partitioned_by[..], self.key_field.as_slice(), self.partition_field.as_slice()];
        for (number, names) in sets.into_iter().enumerate() {
            for (member, name) in names.iter().enumerate() {
                let key = ShardKey {
                    set: format!("{number} {}", binder.name),
                    size: names.len(),
                    member,
                };
                let field = &mut fields[types::position(&all, name)?].1;
                *field = ShardKey::put(binder.shard().and(Some(&key)), field);
            }
        }
        Ok(())
    }
}

#[async_trait]
impl StepConfig for ReadKafka {
    fn ports(&self) -> Ports {
        Ports::source()
    }

    async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
        let mut plans = self.plans(binder)?;
        let is_raw = self.format == Payload::Raw;
        let own =
            plans.iter().map(|plan| (is_raw.then_some(Part::Payload), Arc::clone(&plan.field)));
        let added = [
            (&self.key_field, Part::Key, if self.binary_key { Type::Binary } else { Type::String }),
            (&self.partition_field, Part::Partition, Type::Integer),
            (&self.offset_field, Part::Offset, Type::Integer),
            (&self.timestamp_field, Part::Timestamp, Type::Timestamp),
        ];
        let added = added.map(|(name, part, kind)| Some((Some(part), kind.field(name.as_ref()?))));
        let mut fields: Vec<_> = own.chain(added.into_iter().flatten()).collect();
        self.mark_shard_keys(&mut fields, binder)?;

        let all = types::schema_of(fields.iter().map(|(_, field)| Arc::clone(field)))?;
        let timing =
            |schema| self.watermark.as_ref().map(|it| it.timing(schema, binder)).transpose();
        let time = timing(&all)?.map(|timing| Arc::clone(&timing.time.field));
        let is_needed = |name: &str| {
            binder.is_needed(name) || time.as_ref().is_some_and(|it| it.name() == name)
        };
        // Text that is not UTF-8 rejects its message whether or not it is used.
        fields.retain(|(part, field)| {
            matches!(part, Some(Part::Payload | Part::Key)) || is_needed(field.name())
        });
        plans.iter_mut().for_each(|plan| plan.is_needed = is_needed(&plan.name));
        let parsed = fields.iter().filter(|(part, _)| part.is_none());
        let parsed = types::schema_of(parsed.map(|(_, field)| Arc::clone(field)))?;
        let parts: Vec<Part> = fields.iter().filter_map(|(part, _)| *part).collect();
        let needed = types::schema_of(fields.into_iter().map(|(_, field)| field))?;
        let timing = timing(&needed)?;
        let schema = timing.as_ref().map_or(Arc::clone(&needed), |it| Arc::clone(&it.schema));

        let parser = self.parser(plans.into(), parsed, binder)?;
        let reading = Arc::new(self.reading(timing.as_ref().and_then(|it| it.idle), binder)?);
        let mut shape = format!("topic {}", reading.topic.name);
        match reading.end {
            Some(_) => shape += " up to an end",
            None => binder.share(Arc::new(Endless)),
        }
        shape.extend(binder.shard().map(|shard| format!(", in {shard}")));
        let spread = reading.end.map_or(Spread::Refused("it has no `end`"), |_| Spread::Alone);
        shape.extend(time.map(|time| format!(", with watermarks on {}", time.name())));
        let (time, shard) = (timing.as_ref().map(|timing| timing.time.clone()), reading.shard);
        let bound = Bound { is_sharded: true, ..Bound::new(Arc::clone(&schema)) }
            .spreads(spread)
            .resumable_as(shape)
            .stage(move || FetchStage::new(&reading))
            .concurrent_stage(move || DecodeStage {
                parser: parser(),
                parts: parts.clone(),
                schema: Arc::clone(&schema),
                time: time.clone(),
            })
            .rejects(rejected_fields()?);
        Ok(match timing {
            Some(timing) => {
                bound.makes_watermarks().stage(move || ClockStage::new(timing.delay, shard))
            }
            None => bound,
        })
    }
}
