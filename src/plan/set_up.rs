//! What steps do before any step is bound for a run.

use std::borrow::Cow;

use super::probe::Probe;
use crate::definition::{Declaration, Transformation};
use crate::error::{Error, Result, catch_panic};
use crate::step::Purpose;

impl Transformation {
    /// The steps that have something to set up, and have not.
    fn to_set_up(&self) -> impl Iterator<Item = &Declaration> {
        self.steps.iter().filter(|step| step.sets_up() && !self.have_set_up.contains(&step.name))
    }

    /// Has them do it, in order.
    pub(crate) async fn set_up(&mut self) -> Result<()> {
        let probe = Probe::with_variables(self, Purpose::Run, self.parameters.resolve(false)?);
        let cancel = self.parent.clone().unwrap_or_default();
        for step in Vec::from_iter(self.to_set_up().cloned()) {
            let (Some(config), binder) = (&step.config, probe.binder(&step)) else { continue };
            let result = cancel.run_until_cancelled(catch_panic(config.set_up(&binder))).await;
            let result = result.ok_or_else(Error::cancelled)?;
            result.map_err(|error| step.blame(error.before_start()))?;
            self.have_set_up.push(step.name);
        }
        Ok(())
    }

    /// The same, ready to be bound.
    pub(super) async fn after_set_up(&self, purpose: Purpose) -> Result<Cow<'_, Self>> {
        if purpose != Purpose::Run || self.to_set_up().next().is_none() {
            return Ok(Cow::Borrowed(self));
        }
        self.check_offline().await?;
        let mut ready = self.clone();
        ready.set_up().await.map(|()| Cow::Owned(ready))
    }
}
