//! Steps that decide which rows go on, where and when, and change none.

mod append;
mod delay;
mod discard;
mod filter;
mod hold;
mod iterate;
mod limit;
mod sample;
mod switch;
mod throttle;
mod validate;

pub use append::Append;
pub use delay::Delay;
pub(crate) use discard::Discard;
pub use filter::Filter;
pub use hold::Hold;
pub use iterate::{Iterate, Repeat};
pub use limit::Limit;
pub use sample::Sample;
pub use switch::Switch;
pub use throttle::Throttle;
pub use validate::{Breaches, Rule, Validate};

use crate::error::Result;
use crate::step::{Flow, Input, Output, Step};

/// Passes every row on.
pub(super) struct PassStep;

impl Step for PassStep {
    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        input.get_batch().map_or(Ok(()), |batch| output.put_batch(batch))?;
        Ok(Flow::NeedInput)
    }
}
