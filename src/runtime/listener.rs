//! Being told how a run goes.

use std::sync::Arc;

use async_trait::async_trait;

use super::{Report, StepReport};
use crate::error::Result;

/// Is told when a run starts and ends.
///
/// Listeners are called in the order in which they were added. One that fails or panics fails the
/// run, but the others are still called.
///
/// ```
/// use samovar::{Report, Result, TransformationListener, async_trait};
///
/// struct Announce;
///
/// #[async_trait]
/// impl TransformationListener for Announce {
///     async fn finished(&self, report: &Report) -> Result<()> {
///         println!("{} ended as {:?}", report.name, report.status);
///         Ok(())
///     }
/// }
/// ```
#[async_trait]
pub trait TransformationListener: Send + Sync + 'static {
    /// Every step has initialised, and no row has moved yet.
    async fn started(&self, _report: &Report) -> Result<()> {
        Ok(())
    }

    /// The run has been asked to stop: it was cancelled, or is stopping safely.
    async fn stopped(&self, _report: &Report) -> Result<()> {
        Ok(())
    }

    /// Every step has been disposed, whatever happened. Those who wait for the run are released
    /// after this. An error here is too late to take back what was committed.
    async fn finished(&self, _report: &Report) -> Result<()> {
        Ok(())
    }
}

/// Is told when each copy of each step starts and ends. The rules are those of
/// [`TransformationListener`].
///
/// ```
/// use samovar::{Result, StepListener, StepReport, async_trait};
///
/// struct Summaries;
///
/// #[async_trait]
/// impl StepListener for Summaries {
///     async fn step_finished(&self, step: &StepReport) -> Result<()> {
///         println!("{}.{}: {}", step.name, step.copy, step.counters);
///         Ok(())
///     }
/// }
/// ```
#[async_trait]
pub trait StepListener: Send + Sync + 'static {
    /// The copy is about to get its first turn.
    async fn step_started(&self, _step: &StepReport) -> Result<()> {
        Ok(())
    }

    /// The copy has been disposed, whatever happened. Its task waits for this call.
    async fn step_finished(&self, _step: &StepReport) -> Result<()> {
        Ok(())
    }
}

#[derive(Clone, Default)]
pub(crate) struct Listeners {
    pub transformation: Vec<Arc<dyn TransformationListener>>,
    pub step: Vec<Arc<dyn StepListener>>,
}
