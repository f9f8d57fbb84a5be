use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::error::Result;
use crate::step::{
    Binder, Bound, Context, Flow, Input, Output, Reads, Setting, Snapshot, Step, StepConfig, Wants,
};

/// Keeps the first rows.
///
/// The steps before it then end early, unless they write something or have other readers.
///
/// ```
/// use samovar::steps::Limit;
///
/// let second_page = Limit::new(20).skip(20);
/// ```
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Limit {
    /// How many to keep.
    rows: Setting<u64>,
    /// How many to drop before those.
    skip: Option<Setting<u64>>,
}

impl Limit {
    /// Keeps this many rows.
    pub fn new(rows: impl Into<Setting<u64>>) -> Self {
        Self { rows: rows.into(), skip: None }
    }

    /// Drops this many rows first.
    #[must_use]
    pub fn skip(self, rows: impl Into<Setting<u64>>) -> Self {
        Self { skip: Some(rows.into()), ..self }
    }
}

#[async_trait]
impl StepConfig for Limit {
    async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
        let keep = binder.setting(&self.rows)?;
        let skip = self.skip.as_ref().map_or(Ok(0), |skip| binder.setting(skip))?;
        let wants = Wants { first: keep.checked_add(skip), ..Wants::default() };
        let bound = Bound { wants, ..Bound::new(binder.input()) }
            .reads(Reads::NamedAndPassesTheRest)
            .outside_loops()
            .resumable_as(format!("limit {keep} after {skip}"));
        Ok(bound.stage(move || LimitStep { skip, keep }).single("each would keep that many rows"))
    }
}

struct LimitStep {
    skip: u64,
    keep: u64,
}

impl Step for LimitStep {
    async fn init(&mut self, context: &mut Context) -> Result<()> {
        (self.skip, self.keep) = context.restored().get()?.unwrap_or((self.skip, self.keep));
        Ok(())
    }

    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        if let Some(rows) = input.get_batch() {
            let skipped = self.skip.min(rows.num_rows() as u64);
            let kept = self.keep.min(rows.num_rows() as u64 - skipped);
            self.skip -= skipped;
            self.keep -= kept;
            output.put_batch(rows.slice(skipped as usize, kept as usize))?;
        }
        Ok(if self.keep == 0 { Flow::Done } else { Flow::NeedInput })
    }

    async fn snapshot(&mut self, to: &mut Snapshot) -> Result<()> {
        to.put(&(self.skip, self.keep))
    }
}
