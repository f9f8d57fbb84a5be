//! How a transformation is run. None of this changes its result.

use std::path::PathBuf;
use std::time::Duration;

use super::Transformation;
use crate::error::{Error, Result};
use crate::runtime::{Checkpoints, Engine, Monitor};
use crate::state::{Budget, DEFAULT_MEMORY_LIMIT, Store};
use crate::step::{Commons, Scale};

const LARGEST_BATCH: usize = 1 << 20;
const LARGEST_CHANNEL: usize = 1 << 16;

#[derive(Clone)]
pub(crate) struct Settings {
    pub chaining: bool,
    pub batch_size: usize,
    pub channel_capacity: usize,
    /// With `None`, a default that depends on who runs it.
    pub memory_limit: Option<usize>,
    pub spill_folder: Option<PathBuf>,
    pub snapshot_every: Option<Duration>,
    pub checkpoints: Option<Checkpoints>,
    pub monitor: Option<Monitor>,
    /// The child of a run has none, since it must not wait for room, but has its commons.
    pub engine: Option<Engine>,
    pub commons: Commons,
    pub scale: Scale,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            chaining: true,
            batch_size: 8192,
            channel_capacity: 4,
            memory_limit: None,
            spill_folder: None,
            snapshot_every: None,
            checkpoints: None,
            monitor: None,
            engine: None,
            commons: Commons::default(),
            scale: Scale::default(),
        }
    }
}

impl Settings {
    /// A new run's memory budget and spill files.
    pub fn store(&self) -> Store {
        let spill_folder = self.spill_folder.clone().unwrap_or_else(std::env::temp_dir);
        let outer = self.commons.budget.clone();
        let default = outer.as_ref().map_or(DEFAULT_MEMORY_LIMIT, |outer| outer.limit);
        Store::new(Budget::new(self.memory_limit.unwrap_or(default), outer), spill_folder)
    }

    pub fn set_engine(&mut self, engine: &Engine) {
        (self.engine, self.commons) = (Some(engine.clone()), engine.commons.clone());
    }

    pub fn problems(&self) -> impl Iterator<Item = Error> {
        let sizes = [
            ("batch_size", self.batch_size, LARGEST_BATCH),
            ("channel_capacity", self.channel_capacity, LARGEST_CHANNEL),
        ];
        sizes.into_iter().filter(|(_, size, most)| !(1..=*most).contains(size)).map(
            |(name, _, most)| {
                Error::invalid(format!("`{name}` must be from 1 to {most}")).about(name)
            },
        )
    }
}

impl Transformation {
    /// Whether neighbouring steps share a task; by default they do. If not, every hop is a channel.
    pub fn chaining(mut self, chaining: bool) -> Self {
        self.settings.chaining = chaining;
        self
    }

    /// The most rows in a batch; by default 8,192.
    pub fn batch_size(mut self, rows: usize) -> Self {
        self.settings.batch_size = rows;
        self
    }

    /// The most batches in a channel; by default 4. A channel is also full at 4 MiB.
    pub fn channel_capacity(mut self, batches: usize) -> Self {
        self.settings.channel_capacity = batches;
        self
    }

    /// The bytes that each run may hold before it spills to disk; by default 1 GiB, or
    /// its engine's limit.
    pub fn memory_limit(mut self, bytes: usize) -> Self {
        self.settings.memory_limit = Some(bytes);
        self
    }

    /// Has each run wait for room in an engine, and use its memory, connections and runtime.
    pub fn engine(mut self, engine: &Engine) -> Self {
        self.settings.set_engine(engine);
        self
    }

    /// Where rows are spilled; by default the system's temporary folder.
    pub fn spill_folder(mut self, folder: impl Into<PathBuf>) -> Self {
        self.settings.spill_folder = Some(folder.into());
        self
    }

    /// Takes checkpoints, and goes on from the latest if there is one.
    pub fn checkpoints(mut self, checkpoints: Checkpoints) -> Self {
        self.settings.checkpoints = Some(checkpoints);
        self
    }

    /// Adds a [`PerformanceSnapshot`](crate::PerformanceSnapshot) to the report this often.
    pub fn snapshot_every(mut self, interval: Duration) -> Self {
        self.settings.snapshot_every = Some(interval.max(Duration::from_millis(1)));
        self
    }
}

/// The bytes in a size such as `256M` or `2GiB`.
pub(crate) fn parse_size(text: &str) -> Result<usize> {
    let size = text.parse::<bytesize::ByteSize>().ok().and_then(|it| it.as_u64().try_into().ok());
    size.filter(|bytes| *bytes > 0).ok_or_else(|| {
        Error::invalid(format!("`{text}` is not a size"))
            .about(text)
            .help("write it like 256M or 2GiB")
    })
}
