//! What is asked for and what is remembered of a run. The history stores these as they are.

use std::time::Duration;

use chrono::{DateTime, Utc};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use super::refusal::{Answer, Refusal};
use crate::error::Error;
use crate::job::Loaded;
use crate::runtime::Status;
use crate::state::CheckpointMode;
use crate::text::secrets::{MASK, Secrets, is_secret};

const MOST_PROBLEMS: usize = 100;
const SHORTEST_INTERVAL: Duration = Duration::from_millis(10);

pub(super) type Params = IndexMap<String, String>;

/// What to run.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Order {
    /// A file's path inside the folder, as `/api/definitions` lists it.
    pub definition: String,
    /// Values for the parameters that it declares. In answers, secrets are masked.
    #[serde(default, deserialize_with = "scalars")]
    pub params: Params,
    /// Takes checkpoints this often, such as `10s`, so that the run outlives the server.
    pub checkpoint_every: Option<String>,
    /// `aligned`, which is the default, `unaligned` or `at-least-once`.
    #[schemars(with = "Option<String>")]
    pub checkpoint_mode: Option<CheckpointMode>,
    /// How often a run with checkpoints is restarted if it fails.
    #[serde(default)]
    pub restarts: u32,
    /// The name of a savepoint to start from.
    pub from_savepoint: Option<String>,
}

/// A run, without its steps.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub(super) struct Record {
    /// Never used for another run.
    pub id: u64,
    /// That of the transformation or the job.
    pub name: String,
    pub kind: Kind,
    pub status: State,
    #[serde(flatten)]
    pub order: Order,
    /// The schedule that started it.
    pub schedule: Option<u64>,
    #[schemars(with = "String")]
    pub created_at: DateTime<Utc>,
    /// When it left the queue, or was last resumed after a suspension.
    #[schemars(with = "Option<String>")]
    pub started_at: Option<DateTime<Utc>>,
    #[schemars(with = "Option<String>")]
    pub ended_at: Option<DateTime<Utc>>,
    /// From its start until now, or until its end.
    pub seconds: f64,
    /// What went wrong.
    pub error: Option<String>,
    /// The same in parts.
    pub problems: Vec<Problem>,
    /// The names of those that have been taken.
    pub savepoints: Vec<String>,
    /// The parameters that are secrets. They are not stored, so resuming takes them again.
    pub withheld: Vec<String>,
    /// Whether it is suspended only because the server has stopped, and goes on with the next.
    pub resumes: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(super) enum Kind {
    Transformation,
    Job,
}

/// How far a run has come. The last four are ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(super) enum State {
    Queued,
    Preparing,
    Running,
    Paused,
    Finished,
    Suspended,
    Failed,
    Cancelled,
}

/// What can be done to a run.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(super) enum Control {
    Pause,
    Resume,
    Savepoint,
    Stop,
    Cancel,
}

/// One thing that went wrong.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub(super) struct Problem {
    message: String,
    /// The entries that led to it, outermost first.
    entries: Vec<String>,
    step: Option<String>,
    field: Option<String>,
    /// A file and a line.
    location: Option<String>,
    help: Option<String>,
}

/// A number or a boolean counts as its text.
pub(super) fn scalars<'de, D: Deserializer<'de>>(from: D) -> Result<Params, D::Error> {
    let text = |(name, value)| match value {
        Value::String(text) => Ok((name, text)),
        Value::Number(_) | Value::Bool(_) => Ok((name, value.to_string())),
        _ => Err(serde::de::Error::custom(format!(
            "the parameter `{name}` must be a text, a number or a boolean"
        ))),
    };
    IndexMap::<String, Value>::deserialize(from)?.into_iter().map(text).collect()
}

/// A parameter's value as it may be shown.
pub(super) fn masked(name: &str, value: &str, secrets: &Secrets) -> String {
    match is_secret(name) && !value.is_empty() {
        true => MASK.to_owned(),
        false => secrets.hidden_in_message(value),
    }
}

impl Order {
    /// The time between checkpoints, if it takes any.
    pub fn interval(&self) -> Answer<Option<Duration>> {
        let Some(text) = &self.checkpoint_every else {
            let needs_it = self.checkpoint_mode.is_some()
                || self.restarts > 0
                || self.from_savepoint.is_some();
            let error =
                "`checkpoint_mode`, `restarts` and `from_savepoint` need `checkpoint_every`";
            return if needs_it { Err(Refusal::bad(error)) } else { Ok(None) };
        };
        let interval = humantime::parse_duration(text).ok().filter(|it| *it >= SHORTEST_INTERVAL);
        let error = "`checkpoint_every` must be a time such as `10s`, and at least `10ms`";
        interval.map(Some).ok_or_else(|| Refusal::bad(error))
    }

    /// Masks the secrets, and returns their names.
    pub fn withhold(&mut self, secrets: &Secrets) -> Vec<String> {
        self.params.iter().for_each(|(name, value)| secrets.add_variable(name, value));
        let changed = self.params.iter_mut().filter_map(|(name, value)| {
            let shown = masked(name, value, secrets);
            (std::mem::replace(value, shown) != *value).then(|| name.clone())
        });
        changed.collect()
    }
}

impl Kind {
    pub fn of(loaded: &Loaded) -> Self {
        match loaded {
            Loaded::Transformation(_) => Self::Transformation,
            Loaded::Job(_) => Self::Job,
        }
    }
}

impl State {
    pub const ALL: [Self; 8] = {
        use State::*;
        [Queued, Preparing, Running, Paused, Finished, Suspended, Failed, Cancelled]
    };

    pub fn has_ended(self) -> bool {
        matches!(self, Self::Finished | Self::Suspended | Self::Failed | Self::Cancelled)
    }

    pub fn word(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

impl From<Status> for State {
    fn from(status: Status) -> Self {
        match status {
            Status::Preparing => Self::Preparing,
            Status::Running => Self::Running,
            Status::Paused => Self::Paused,
            Status::Finished => Self::Finished,
            Status::Suspended => Self::Suspended,
            Status::Failed => Self::Failed,
            Status::Cancelled => Self::Cancelled,
        }
    }
}

impl Record {
    /// For a run that waits for its turn. `secrets` is told of those in `order`.
    pub fn new(id: u64, name: &str, kind: Kind, mut order: Order, secrets: &Secrets) -> Self {
        let (schedule, started_at, ended_at, seconds, error, problems, savepoints, resumes) =
            Default::default();
        Self {
            id,
            name: name.to_owned(),
            kind,
            status: State::Queued,
            withheld: order.withhold(secrets),
            order,
            schedule,
            created_at: Utc::now(),
            started_at,
            ended_at,
            seconds,
            error,
            problems,
            savepoints,
            resumes,
        }
    }

    pub fn is_checkpointed(&self) -> bool {
        self.order.checkpoint_every.is_some()
    }

    pub fn controls(&self) -> Vec<Control> {
        use Control::*;
        let saves = self.is_checkpointed() && self.kind == Kind::Transformation;
        match self.status {
            State::Queued | State::Preparing => vec![Cancel],
            State::Running if saves => vec![Pause, Savepoint, Stop, Cancel],
            State::Running => vec![Pause, Stop, Cancel],
            State::Paused => vec![Resume, Stop, Cancel],
            State::Suspended => vec![Resume, Cancel],
            State::Failed if self.is_checkpointed() => vec![Resume],
            State::Finished | State::Failed | State::Cancelled => Vec::new(),
        }
    }

    pub fn set_error(&mut self, error: &Error, secrets: &Secrets) {
        let hidden = |text: &str| secrets.hidden_in_message(text);
        let problem = |it: &Error| Problem {
            message: hidden(it.message()),
            entries: it.entries().to_vec(),
            step: it.step().map(str::to_owned),
            field: it.field().map(hidden),
            location: it.location().map(|it| hidden(&it.to_string())),
            help: it.advice().map(hidden),
        };
        self.problems = error.problems().take(MOST_PROBLEMS).map(problem).collect();
        self.error = Some(hidden(&error.to_string()));
    }
}
