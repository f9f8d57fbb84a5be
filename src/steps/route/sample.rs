use arrow::array::RecordBatch;
use arrow::compute::interleave_record_batch;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::expr::JavaRandom;
use crate::row::batch;
use crate::state::Reservation;
use crate::step::{
    Binder, Bound, Context, Flow, Input, Output, Reads, Setting, Snapshot, Step, StepConfig,
};

/// Kettle passes over the first hundred numbers, each of two draws.
const SKIPPED_DRAWS: u64 = 200;

/// Keeps a number of rows, chosen at random and in no order, and gives them when its input ends.
///
/// They must fit in the memory budget.
///
/// ```
/// use samovar::steps::Sample;
///
/// let the_same_hundred = Sample::new(100).seed(7);
/// ```
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Sample {
    /// How many.
    rows: Setting<u64>,
    /// With the same seed and input, the same rows are chosen. By default each run has its own.
    seed: Option<Setting<i64>>,
    /// Whether to choose the rows that Kettle does, which slightly favours later ones.
    #[serde(default)]
    like_kettle: bool,
}

impl Sample {
    /// Keeps this many rows.
    pub fn new(rows: impl Into<Setting<u64>>) -> Self {
        Self { rows: rows.into(), seed: None, like_kettle: false }
    }

    /// Makes each run choose the same rows.
    #[must_use]
    pub fn seed(self, seed: impl Into<Setting<i64>>) -> Self {
        Self { seed: Some(seed.into()), ..self }
    }
}

#[async_trait]
impl StepConfig for Sample {
    async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
        let (size, schema) = (binder.setting(&self.rows)?, binder.input());
        let seed = self.seed.as_ref().map(|seed| binder.setting(seed)).transpose()?;
        let (budget, like_kettle) = (binder.store().budget, self.like_kettle);
        let make = move || SampleStep {
            size,
            like_kettle,
            state: State {
                random: JavaRandom::new(seed.unwrap_or_else(rand::random), SKIPPED_DRAWS),
                seen: 0,
            },
            schema: schema.clone(),
            batches: Vec::new(),
            places: Vec::new(),
            replaced: 0,
            bytes: 0,
            reservation: budget.table(),
        };
        Ok(Bound::new(binder.input())
            .reads(Reads::NamedAndPassesTheRest)
            .resumable_as(format!("sample of {size}"))
            .blocking()
            .stage(make)
            .single("each would keep that many rows"))
    }
}

#[derive(Serialize, Deserialize)]
struct State {
    random: JavaRandom,
    seen: u64,
}

/// A reservoir: each new row takes a random place in it, with a chance that falls as rows are seen.
struct SampleStep {
    size: u64,
    like_kettle: bool,
    state: State,
    schema: SchemaRef,
    /// Rows that have had a place, and for each place the batch and the row that has it now.
    batches: Vec<RecordBatch>,
    places: Vec<(usize, usize)>,
    replaced: u64,
    bytes: usize,
    reservation: Reservation,
}

impl SampleStep {
    fn offer(&mut self, rows: &RecordBatch) -> Result<()> {
        let (State { random, seen }, size) = (&mut self.state, self.size as f64);
        let mut chosen = Vec::new();
        for row in 0..rows.num_rows() as u32 {
            let next = (self.batches.len(), chosen.len());
            let among = *seen + u64::from(!self.like_kettle);
            *seen += 1;
            if *seen <= self.size {
                self.places.push(next);
            } else if random.number() < size / among as f64 {
                self.places[(size * random.number()) as usize] = next;
                self.replaced += 1;
            } else {
                continue;
            }
            chosen.push(row);
        }
        if !chosen.is_empty() {
            self.keep(&batch::take(rows, &chosen.into())?)?;
        }
        if self.replaced > self.size {
            self.gather()?;
        }
        Ok(())
    }

    fn keep(&mut self, rows: &RecordBatch) -> Result<()> {
        let rows = batch::compact(rows)?;
        self.bytes += batch::size(&rows);
        self.batches.push(rows);
        if !self.reservation.try_resize(self.bytes + size_of_val(&*self.places)) {
            let error = Error::new("the sample does not fit in memory");
            return Err(error.help("keep fewer rows, or raise the memory limit"));
        }
        Ok(())
    }

    /// Drops the rows that have lost their places, and returns the others.
    fn gather(&mut self) -> Result<RecordBatch> {
        let rows = if self.places.is_empty() {
            RecordBatch::new_empty(self.schema.clone())
        } else if self.schema.fields().is_empty() {
            batch::new(self.schema.clone(), Vec::new(), self.places.len())?
        } else {
            interleave_record_batch(&Vec::from_iter(&self.batches), &self.places)?
        };
        self.start_with(&rows).map(|()| rows)
    }

    fn start_with(&mut self, rows: &RecordBatch) -> Result<()> {
        (self.batches, self.replaced, self.bytes) = Default::default();
        self.places = (0..rows.num_rows()).map(|row| (0, row)).collect();
        self.keep(rows)
    }
}

impl Step for SampleStep {
    async fn init(&mut self, context: &mut Context) -> Result<()> {
        if let Some(state) = context.restored().get()? {
            self.state = state;
        }
        for rows in context.restored().rows("sample").await? {
            self.start_with(&batch::restored(&self.schema, &rows)?)?;
        }
        Ok(())
    }

    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        if let Some(rows) = input.get_batch() {
            self.offer(&rows)?;
        } else if input.is_ended() {
            output.put_batch(self.gather()?)?;
            self.places.clear();
            return Ok(Flow::Done);
        }
        Ok(Flow::NeedInput)
    }

    async fn snapshot(&mut self, to: &mut Snapshot) -> Result<()> {
        if !self.places.is_empty() {
            to.put_rows("sample", self.gather()?);
        }
        to.put(&self.state)
    }
}
