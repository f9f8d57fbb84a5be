//! What a checkpoint holds. These structs are the stored format: a change needs a new version.
//!
//! `B` is a batch of rows: a [`Block`] in a running process, and a reference in a manifest.

use std::collections::{BTreeMap, HashMap};
use std::fmt;

use chrono::{DateTime, Utc};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::error::{Error, Result};
use crate::row::Time;
use crate::state::Block;

/// Numbers the checkpoints of a run. They rise, also across a restore, and may have gaps.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct CheckpointId(pub u64);

impl CheckpointId {
    /// Stands for the end of a run that has succeeded, with or without checkpoints.
    pub const END: Self = Self(u64::MAX);
}

impl fmt::Display for CheckpointId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// What a step with several input channels does while it waits for their barriers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum CheckpointMode {
    /// Exactly once. Barriers queue behind the rows, and a channel that has brought its own waits.
    #[default]
    Aligned,
    /// Exactly once. Barriers overtake the queued rows, which are stored too.
    Unaligned,
    /// No channel waits, so after a restore some rows may be counted twice.
    AtLeastOnce,
}

#[cfg(feature = "cli")]
impl CheckpointMode {
    /// What the command line calls it.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Aligned => "aligned",
            Self::Unaligned => "unaligned",
            Self::AtLeastOnce => "at-least-once",
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Checkpoint<B = Block> {
    pub id: CheckpointId,
    pub transformation: String,
    pub mode: CheckpointMode,
    /// Whether every step had ended.
    pub is_final: bool,
    /// When the run first started, which is what `now()` gives.
    pub started_at: DateTime<Utc>,
    pub taken_at: DateTime<Utc>,
    /// When the savepoint that the run was started from was taken. That identifies it.
    pub origin: Option<DateTime<Utc>>,
    pub steps: BTreeMap<String, StepState<B>>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct StepState<B = Block> {
    /// The settings that give the state its meaning.
    pub shape: String,
    /// What the step found out when the run first started, as MessagePack.
    #[serde(default)]
    pub findings: Option<ByteBuf>,
    /// For each copy, each of its stages.
    pub copies: Vec<Vec<StageState<B>>>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct StageState<B = Block> {
    pub is_finished: bool,
    /// For each input port, whether it had ended.
    pub ended_ports: Vec<bool>,
    /// What the step put, as MessagePack.
    pub value: Option<ByteBuf>,
    pub rows: BTreeMap<String, Vec<B>>,
    pub inputs: Vec<InputState<B>>,
    /// For each output port, whose turn it is if rows are distributed.
    pub turns: Vec<usize>,
    /// What the limits of the error hop apply to: the rows seen, and those rejected.
    pub tally: (u64, u64),
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct InputState<B = Block> {
    pub watermark: Time,
    /// What had been sent before the barrier and not yet processed, in order.
    pub unread: Vec<Unread<B>>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Unread<B = Block> {
    Rows(B),
    Watermark(Time),
}

impl<B> Default for StageState<B> {
    fn default() -> Self {
        let (rows, inputs, turns, tally) = Default::default();
        Self {
            is_finished: false,
            ended_ports: Vec::new(),
            value: None,
            rows,
            inputs,
            turns,
            tally,
        }
    }
}

impl<B> StageState<B> {
    pub fn blocks(&self) -> impl Iterator<Item = &B> {
        let unread = self.inputs.iter().flat_map(|input| &input.unread);
        self.rows.values().flatten().chain(unread.filter_map(|unread| match unread {
            Unread::Rows(block) => Some(block),
            Unread::Watermark(_) => None,
        }))
    }

    fn map<C>(&self, f: &impl Fn(&B) -> C) -> StageState<C> {
        let unread = |unread: &Unread<B>| match unread {
            Unread::Rows(block) => Unread::Rows(f(block)),
            Unread::Watermark(time) => Unread::Watermark(*time),
        };
        let input = |input: &InputState<B>| InputState {
            watermark: input.watermark,
            unread: input.unread.iter().map(unread).collect(),
        };
        StageState {
            is_finished: self.is_finished,
            ended_ports: self.ended_ports.clone(),
            value: self.value.clone(),
            rows: self
                .rows
                .iter()
                .map(|(name, blocks)| (name.clone(), blocks.iter().map(f).collect()))
                .collect(),
            inputs: self.inputs.iter().map(input).collect(),
            turns: self.turns.clone(),
            tally: self.tally,
        }
    }
}

impl<B> StepState<B> {
    pub fn stages(&self) -> impl Iterator<Item = &StageState<B>> {
        self.copies.iter().flatten()
    }

    /// Whether anything would be lost without it.
    pub fn holds_anything(&self) -> bool {
        self.stages().any(|stage| stage.value.is_some() || stage.blocks().next().is_some())
    }
}

impl<B> Checkpoint<B> {
    pub fn blocks(&self) -> impl Iterator<Item = &B> {
        self.steps.values().flat_map(StepState::stages).flat_map(StageState::blocks)
    }

    /// By the name of the step.
    pub fn findings(&self) -> HashMap<String, ByteBuf> {
        let steps = self.steps.iter();
        steps.filter_map(|(name, step)| Some((name.clone(), step.findings.clone()?))).collect()
    }

    /// The same, with something else for each batch.
    pub(super) fn map<C>(&self, f: impl Fn(&B) -> C) -> Checkpoint<C> {
        let step = |step: &StepState<B>| StepState {
            shape: step.shape.clone(),
            findings: step.findings.clone(),
            copies: step
                .copies
                .iter()
                .map(|stages| stages.iter().map(|it| it.map(&f)).collect())
                .collect(),
        };
        let Self { id, mode, is_final, started_at, taken_at, origin, .. } = *self;
        let steps = self.steps.iter().map(|(name, state)| (name.clone(), step(state))).collect();
        Checkpoint {
            id,
            transformation: self.transformation.clone(),
            mode,
            is_final,
            started_at,
            taken_at,
            origin,
            steps,
        }
    }
}

/// Appends a value as MessagePack. Fields go by name, so a type can gain one that has a default.
pub(crate) fn encode<T: Serialize + ?Sized>(value: &T, to: &mut Vec<u8>) -> Result<()> {
    rmp_serde::encode::write_named(to, value)
        .map_err(|why| Error::caused_by(why).prefixed("cannot save the state"))
}

pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    rmp_serde::from_slice(bytes).map_err(|why| {
        let error = Error::caused_by(why).prefixed("the saved state does not fit its type");
        error.help(
            "give new fields `#[serde(default)]`, or rename the step and discard its old state",
        )
    })
}
