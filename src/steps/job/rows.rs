use std::sync::Arc;

use arrow::array::RecordBatch;
use async_trait::async_trait;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::handover::{Handover, Notes};
use crate::error::{Error, Result};
use crate::row::conform::Conformer;
use crate::row::{Type, types};
use crate::state::{Block, Store};
use crate::step::{
    Binder, Bound, Context, Flow, Input, Link, Output, Ports, ResultRows, Snapshot, Sql, Step,
    StepConfig,
};
use crate::sync::Lock;

/// Leaves its rows for the next entries of the job, and passes them on.
///
/// They replace the rows that an earlier entry left. Past the memory limit they spill to disk.
///
/// ```
/// use samovar::steps::PutRows;
///
/// let days = PutRows::new().text("day", "format_timestamp(day, 'yyyyMMdd')");
/// ```
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct PutRows {
    /// For some fields, what `${row.field}` gives in the job. By default, what a CSV file would hold.
    texts: IndexMap<String, Sql>,
    /// For some fields, notes that travel with the rows. Kettle's files keep their masks there.
    notes: Notes,
}

impl PutRows {
    /// With every field.
    pub fn new() -> Self {
        Self::default()
    }

    /// Says what `${row.field}` gives in the job.
    #[must_use]
    pub fn text(mut self, field: impl Into<String>, text: impl Into<Sql>) -> Self {
        self.texts.insert(field.into(), text.into());
        self
    }
}

#[async_trait]
impl StepConfig for PutRows {
    async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
        let step = PutRowsStep {
            handover: Handover::new(binder, &self.texts, &self.notes)?,
            link: binder.link(),
            store: binder.store(),
            key: Default::default(),
            blocks: Vec::new(),
        };
        Ok(Bound::new(binder.input()).stage(move || step.clone()).writes().resumable_as("put_rows"))
    }
}

#[derive(Clone)]
struct PutRowsStep {
    handover: Handover,
    link: Arc<Link>,
    store: Store,
    key: (String, usize),
    blocks: Vec<Block>,
}

impl PutRowsStep {
    async fn publish(&self) -> Result<()> {
        let empty = RecordBatch::new_empty(Arc::clone(&self.handover.schema));
        let rows = ResultRows::of(self.blocks.clone(), Some(empty)).await?;
        self.link.made.locked().rows.insert(self.key.clone(), rows);
        Ok(())
    }
}

impl Step for PutRowsStep {
    async fn init(&mut self, context: &mut Context) -> Result<()> {
        self.key = (context.name().to_owned(), context.copy());
        self.blocks = context.restored().blocks("rows");
        // One that had ended gets no turn.
        if context.restored().all::<()>()?.is_empty() { Ok(()) } else { self.publish().await }
    }

    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        let Some(rows) = input.get_batch() else {
            return if input.is_ended() {
                self.publish().await.map(|()| Flow::Done)
            } else {
                Ok(Flow::NeedInput)
            };
        };
        if self.link.frame.caller.is_some() {
            self.store.append(&mut self.blocks, self.handover.apply(&rows)?).await?;
        }
        output.put_batch(rows)?;
        Ok(Flow::Continue)
    }

    async fn snapshot(&mut self, to: &mut Snapshot) -> Result<()> {
        to.put_blocks("rows", self.blocks.iter().cloned());
        to.put(&())
    }
}

/// Gives the rows that an earlier entry of the job left, or that a `run` step has sent.
///
/// ```
/// use samovar::Type;
/// use samovar::steps::GetRows;
///
/// let days = GetRows::new().field("day", Type::Date);
/// ```
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct GetRows {
    /// The fields to go by in a check, or if nothing has left rows. Rows come with their own.
    fields: IndexMap<String, Type>,
}

impl GetRows {
    /// With the fields that the rows have.
    pub fn new() -> Self {
        Self::default()
    }

    /// Declares a field, for a check or in case nothing has left rows.
    #[must_use]
    pub fn field(mut self, name: impl Into<String>, kind: Type) -> Self {
        self.fields.insert(name.into(), kind);
        self
    }
}

#[async_trait]
impl StepConfig for GetRows {
    fn ports(&self) -> Ports {
        Ports::source()
    }

    async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
        let rows = binder.link().given.rows.clone();
        let declared = types::schema_of(self.fields.iter().map(|(name, kind)| kind.field(name)))?;
        let schema = match rows.schema() {
            // What was left for another transformation does not matter if it is nothing.
            Some(own)
                if rows.is_empty()
                    && self.fields.keys().any(|it| types::position(&own, it).is_err()) =>
            {
                declared
            }
            Some(own) => own,
            None if self.fields.is_empty() && binder.surroundings.purpose.is_check() => {
                return Err(Error::not_known_yet("the fields of the job's rows are not known"));
            }
            None => declared,
        };
        let bound = Bound::new(Arc::clone(&schema)).stage(move || GetRowsStep {
            conformer: Conformer::new(Arc::clone(&schema)),
            rows: rows.clone(),
            given: 0,
        });
        Ok(bound.resumable_as("get_rows").single("each would give all the rows"))
    }
}

struct GetRowsStep {
    conformer: Conformer,
    rows: ResultRows,
    /// In blocks.
    given: usize,
}

impl Step for GetRowsStep {
    async fn init(&mut self, context: &mut Context) -> Result<()> {
        self.given = context.restored().get()?.unwrap_or(0);
        Ok(())
    }

    async fn process_row(&mut self, _: &mut Input, output: &mut Output) -> Result<Flow> {
        let Some(block) = self.rows.blocks.get(self.given) else { return Ok(Flow::Done) };
        let rows = self.conformer.apply(block.load().await?);
        output
            .put_batch(rows.map_err(|it| it.prefixed("the job's rows differ in their fields"))?)?;
        self.given += 1;
        Ok(Flow::Continue)
    }

    async fn snapshot(&mut self, to: &mut Snapshot) -> Result<()> {
        to.put(&self.given)
    }
}
