//! What a step says of running on more than one machine.

// Only the binary reads most of this.
#![cfg_attr(not(feature = "cli"), allow(dead_code))]

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::{FieldRef, SchemaRef};
use serde::{Deserialize, Serialize};

use super::{Binder, Bound, Looping, Stage};
use crate::error::{Error, Result};
use crate::formats::Split;
use crate::state::Order;

/// How many processes a run is made of.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Scale {
    #[default]
    Process,
    /// Tasks on a cluster, and the driver that started them.
    Cluster,
    /// It is one of several processes that know nothing of each other.
    Shard(Shard),
}

/// A share of a topic's partitions.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Shard {
    pub index: usize,
    pub count: usize,
}

/// Where a step runs on a cluster. Its tasks are numbered, and their rows, one task's after
/// another's, are in the order that they would have in one process.
#[derive(Clone)]
pub(crate) enum Spread {
    /// In whichever task has the rows.
    Anywhere,
    /// In one task, which gets all the rows in order.
    Alone,
    /// In the driver, which runs once and commits.
    Driver,
    /// The reason completes "it cannot run on Spark, because…".
    Refused(&'static str),
    /// A source of which each task reads a part.
    Files(Arc<dyn Divisible>),
    Legs {
        legs: MakeLegs,
        /// Whether its output is the same for any order of its input.
        ignores_order: bool,
    },
    /// It matches rows with a table, and keeps their order. With `may_broadcast`, each task can match
    /// its own rows with the whole table.
    Joined { legs: Option<MakeLegs>, may_broadcast: bool },
    /// A writer whose last leg is the driver's, and puts out rows without fields.
    Shipped(MakeLegs),
}

/// A source's files. The methods block.
pub(crate) trait Divisible: Send + Sync {
    /// About how many bytes they have, unpacked.
    fn size(&self) -> Result<u64>;

    /// What each task reads, in order: about `size` bytes.
    fn divide(&self, size: u64) -> Result<Vec<Vec<Split>>>;

    /// What takes the place of the step's first stage in one task.
    fn stage(&self, splits: Vec<Split>) -> Stage;
}

pub(crate) type MakeLegs = Arc<dyn Fn(&Bound, Occasion) -> Result<Vec<Leg>> + Send + Sync>;

/// What a step's legs are made for.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Occasion {
    /// Tells the run from all others.
    pub run: u64,
    pub task: usize,
    /// Whether a later step depends on the order of this one's output.
    pub keeps_order: bool,
}

/// Some of a step's stages, which follow an exchange of rows between tasks.
#[derive(Clone)]
pub(crate) struct Leg {
    /// For each input port.
    pub inlets: Vec<Inlet>,
    pub stages: Vec<Stage>,
    /// The last leg's may have more fields than the step's.
    pub output: SchemaRef,
    /// Removes what tasks have staged and the driver has not committed. Blocks.
    pub sweep: Option<Arc<dyn Fn() -> Result<()> + Send + Sync>>,
}

/// How rows get to a port.
#[derive(Clone)]
pub(crate) struct Inlet {
    pub route: Route,
    /// Without any number.
    pub schema: SchemaRef,
    pub cargo: Cargo,
}

/// Which task gets a row.
#[derive(Clone)]
pub(crate) enum Route {
    /// The one that has it.
    Stay,
    /// The one with the same number as the one that has it.
    Forward,
    /// There is only one.
    Gather,
    /// Every one.
    Broadcast,
    /// The one that owns the hash of these fields.
    Keys(Vec<FieldRef>),
    /// The one whose range of keys it is in.
    Ranges(Arc<Order>),
    Driver,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Cargo {
    Rows,
    /// Each gets a last field, as from a `Numbering`, by which their order can be restored.
    NumberedRows,
    /// Partial aggregates, of which a key may have any number.
    States,
}

impl Route {
    pub fn of(self, schema: &SchemaRef, cargo: Cargo) -> Inlet {
        Inlet { route: self, schema: Arc::clone(schema), cargo }
    }
}

impl Leg {
    pub fn new(inlets: impl Into<Vec<Inlet>>, stages: &[Stage], output: &SchemaRef) -> Self {
        let (stages, output) = (stages.to_vec(), Arc::clone(output));
        Self { inlets: inlets.into(), stages, output, sweep: None }
    }
}

impl Bound {
    #[must_use]
    pub(crate) fn spreads(self, spread: Spread) -> Self {
        Self { spread: Some(spread), ..self }
    }

    /// What it has said, or else what follows from the rest.
    pub(crate) fn spread(&self) -> Spread {
        match &self.spread {
            Some(refused @ Spread::Refused(_)) => refused.clone(),
            _ if self.makes_watermarks => Spread::Refused("event time does not pass between tasks"),
            _ if self.looping == Looping::Head => Spread::Refused("a loop cannot span tasks"),
            Some(spread) => spread.clone(),
            None if self.writes => Spread::Driver,
            None if self.stages.iter().all(|stage| stage.is_concurrent) => Spread::Anywhere,
            None => Spread::Alone,
        }
    }
}

impl Binder {
    pub(crate) fn shard(&self) -> Option<Shard> {
        match self.surroundings.scale {
            Scale::Shard(shard) => Some(shard),
            _ => None,
        }
    }

    /// Fails if the run is a shard. The reason completes "it cannot run in a shard, because…".
    pub(crate) fn refuse_shards(&self, reason: &str) -> Result<()> {
        self.shard().map_or(Ok(()), |_| Err(Shard::refusal(reason)))
    }
}

impl Shard {
    pub fn refusal(reason: impl fmt::Display) -> Error {
        Error::invalid(format!("it cannot run in a shard, because {reason}"))
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "shard {} of {}", self.index, self.count)
    }
}
