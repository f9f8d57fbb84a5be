//! The built-in steps.
//!
//! Each is a configuration, which is also what a YAML file says, and a running half. The
//! functions, such as [`map`] and [`from_stream`], make steps of Rust closures and streams.

mod calls;
#[cfg(feature = "database")]
mod database;
mod documents;
mod execute;
mod fields;
mod files;
#[cfg(feature = "http")]
mod http;
mod job;
mod join;
#[cfg(feature = "kafka")]
mod kafka;
mod keyed;
mod make;
mod route;
mod rust;
mod text;
mod time;
mod watch;

#[cfg(feature = "database")]
pub use database::*;
pub use documents::*;
pub use execute::Execute;
#[cfg(feature = "javascript")]
pub use fields::JavaScript;
#[cfg(feature = "xml")]
pub use fields::ParseXml;
pub use fields::{Compute, ParseJson, Select, Sequence, Unpivot};
pub use files::{ArrowCompression, ReadArrow, WriteArrow};
#[cfg(feature = "excel")]
pub use files::{CellColumn, ReadExcel, WriteCells, WriteExcel};
pub use files::{Compression, FileFact, FileOptions, IfEmpty, IfNone, ListFiles, ListKind};
pub use files::{IfExists, ProcessFiles};
pub use files::{LineRules, LineText, Quoting, ReadProperties, WriteText};
#[cfg(feature = "parquet")]
pub use files::{ParquetCompression, ReadParquet, WriteParquet};
pub use files::{Parts, ReadCsv, ReadFixedWidth, ReadJson, WriteCsv, WriteFixedWidth, WriteJson};
#[cfg(feature = "xml")]
pub use files::{ReadXml, WriteXml};
#[cfg(feature = "http")]
pub use http::Http;

#[cfg(feature = "kettle")]
pub(crate) use job::NOTE;
pub use job::{GetFiles, GetLogEntry, GetRows, Measure, PutFiles, PutRows, RunChild, SetVariables};
pub use join::{Compare, Duplicates, Join, JoinMethod, JoinType, Lookup};
#[cfg(feature = "kafka")]
pub use kafka::{CommitKafka, KafkaConnection, Payload, ReadKafka, SaslMechanism, WriteKafka};
pub use keyed::{GroupBy, MergeSorted, Neighbours, Pivot, Sort, Unique};
pub use make::{Duplicate, Generate, Rows};
pub(crate) use route::Discard;

pub use route::{Append, Delay, Filter, Hold, Iterate, Limit, Repeat, Sample, Switch, Throttle};

pub use route::{Breaches, Rule, Validate};
pub use rust::{
    Custom, Feed, MapAsync, channel, custom, filter, flat_map, for_each, from_batches, from_iter,
    from_position, from_stream, map, map_async, try_from_stream, try_map, try_map_async,
};
pub(crate) use rust::{Delivery, batch_sink, record_sink};
pub use rust::{Keyed, Process, Timer, process};
pub use text::{Extract, FuzzyMatch, Likeness, SplitRows};
pub use time::{IntervalJoin, TimeSpan, TimeUnit, Top, Watermark, Window, WindowJoin};
pub use watch::{Abort, Log};

use crate::error::{Error, Result};
use crate::row::Type;
use crate::step::Binder;

/// Collects the names that a builder method is given.
pub(crate) fn strings(names: impl IntoIterator<Item = impl Into<String>>) -> Vec<String> {
    names.into_iter().map(Into::into).collect()
}

/// The position of a field of an input port that must be a string.
fn string_field(binder: &mut Binder, port: usize, name: &str) -> Result<usize> {
    let position = binder.field_on(port, name)?;
    match Type::of(binder.inputs()[port].field(position).data_type())? {
        Type::String => Ok(position),
        other => Err(Error::invalid(format!("`{name}` is {}, not a string", other.with_article()))
            .about(name)
            .help("convert it with a `select` step first")),
    }
}
