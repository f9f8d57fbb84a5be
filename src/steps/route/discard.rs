//! Stands in for a reader that a preview leaves out.

use async_trait::async_trait;

use super::PassStep;
use crate::error::Result;
use crate::step::{Binder, Bound, StepConfig};

pub(crate) struct Discard;

#[async_trait]
impl StepConfig for Discard {
    async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
        Ok(Bound::new(binder.input()).stage(|| PassStep))
    }
}
