//! What steps do before any step is bound for a run.

use std::borrow::Cow;
use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use crate::definition::{Declaration, Transformation};
use crate::error::{Error, Result, catch_panic};
use crate::step::{Binder, Purpose};

impl Transformation {
    /// The steps that have something to set up, and have not.
    fn to_set_up(&self) -> impl Iterator<Item = &Declaration> {
        self.steps.iter().filter(|step| step.sets_up() && !self.have_set_up.contains(&step.name))
    }

    /// Has them do it, in order.
    pub(crate) async fn set_up(&mut self) -> Result<()> {
        let surroundings =
            Arc::new(self.surroundings(Purpose::Run, self.parameters.resolve(false)?));

        for step in Vec::from_iter(self.to_set_up().cloned()) {
            let Some(config) = &step.config else { continue };
            let binder = Binder::new(&surroundings, &step.name, Vec::new());
            let result = catch_panic(config.set_up(&binder)).await;
            result.map_err(|error| step.blame(error.before_start()))?;
            self.have_set_up.push(step.name);
        }
        Ok(())
    }

    /// The same, ready to be bound.
    pub(crate) async fn after_set_up(
        &self,
        purpose: Purpose,
        cancel: &CancellationToken,
    ) -> Result<Cow<'_, Self>> {
        if purpose != Purpose::Run || self.to_set_up().next().is_none() {
            return Ok(Cow::Borrowed(self));
        }
        self.check_offline().await?;
        let mut ready = self.clone();
        cancel.run_until_cancelled(ready.set_up()).await.ok_or_else(Error::cancelled)??;
        Ok(Cow::Owned(ready))
    }
}
