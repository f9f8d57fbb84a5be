//! Steps that decide which rows go on, where and when, and change none.

mod append;
mod filter;
mod iterate;
mod limit;
mod switch;
mod throttle;

use async_trait::async_trait;

pub use append::Append;
pub use filter::Filter;
pub use iterate::{Iterate, Repeat};
pub use limit::Limit;
pub use switch::Switch;
pub use throttle::Throttle;

use crate::error::Result;
use crate::step::{Binder, Bound, Flow, Input, Output, Step, StepConfig};

/// Stands in for a reader that a preview leaves out.
pub(crate) struct Discard;

#[async_trait]
impl StepConfig for Discard {
    async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
        Ok(Bound::new(binder.input()).stage(|| PassStep))
    }
}

/// Passes every row on.
pub(super) struct PassStep;

impl Step for PassStep {
    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        input.get_batch().map_or(Ok(()), |batch| output.put_batch(batch))?;
        Ok(Flow::NeedInput)
    }
}
