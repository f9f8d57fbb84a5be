//! Entries that only wait, or say something.

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::error::{Error, Result};
use crate::job::{Context, Entry};
use crate::step::{Level, Setting};
use crate::steps::TimeSpan;

/// Waits, and then succeeds.
///
/// ```
/// let pause = samovar::job::entries::Wait::new("30s");
/// ```
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Wait {
    /// How long.
    time: Setting<TimeSpan>,
}

impl Wait {
    /// For this long.
    pub fn new(time: impl Into<Setting<TimeSpan>>) -> Self {
        Self { time: time.into() }
    }
}

#[async_trait]
impl Entry for Wait {
    async fn run(&self, context: &mut Context) -> Result<bool> {
        tokio::time::sleep(context.duration(&self.time)?).await;
        Ok(true)
    }

    async fn check(&self, context: &mut Context) -> Result<()> {
        context.duration(&self.time).map(drop)
    }
}

/// Logs a message.
///
/// ```
/// use samovar::job::{Level, entries::Log};
///
/// let late = Log::new("the export of ${day} is late").level(Level::Warn);
/// ```
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Log {
    /// What it says.
    message: String,
    /// What it is about, in a child's log file. By default, the entry's name.
    subject: Option<String>,
    /// How much it matters.
    #[serde(default)]
    level: Level,
}

impl Log {
    /// With the level `Info`.
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), subject: None, level: Level::default() }
    }

    /// Says how much it matters.
    #[must_use]
    pub fn level(self, level: Level) -> Self {
        Self { level, ..self }
    }
}

#[async_trait]
impl Entry for Log {
    async fn run(&self, context: &mut Context) -> Result<bool> {
        let subject = self.subject.as_ref().map(|it| context.expand(it)).transpose()?;
        let subject = subject.as_deref().unwrap_or(context.name());
        context.results.log.say(self.level, subject, &context.expand(&self.message)?);
        Ok(true)
    }

    async fn check(&self, context: &mut Context) -> Result<()> {
        context.expand(&self.message).map(drop)
    }
}

/// Fails the job at once, and cancels its other branches.
///
/// ```
/// let give_up = samovar::job::entries::Abort::new("the export is missing");
/// ```
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Abort {
    /// What the error says.
    message: Option<String>,
}

impl Abort {
    /// With this message.
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: Some(message.into()) }
    }
}

#[async_trait]
impl Entry for Abort {
    async fn run(&self, context: &mut Context) -> Result<bool> {
        Err(Error::new(context.expand(self.message.as_deref().unwrap_or("the job was aborted"))?))
    }

    fn aborts(&self) -> bool {
        true
    }
}
