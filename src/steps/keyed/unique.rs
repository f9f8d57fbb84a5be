use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{FieldRef, SchemaRef};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use super::by_ranges;
use super::runs::{NO_COPIES, Runs};
use crate::error::{Error, Result};
use crate::row::{Row, batch};
use crate::state::{Block, KeyTable, Merge, Numbering, Order, Reservation, Sorter, Store};
use crate::step::{
    Binder, Bound, Cargo, Context, Flow, Input, Leg, Occasion, Output, Ports, Reads, Route,
    Setting, Share, Snapshot, Spread, Stage, Step, StepConfig,
};
use crate::steps::time::Expiring;
use crate::steps::{TimeSpan, TimeUnit, strings};

/// Keeps the first row of each key, in order. The input need not be sorted. Nulls are equal.
///
/// Rows pass at once until the keys fill the memory budget; rows with later keys come when the
/// input has ended. With `expire`, rows always pass at once, and it suits an endless stream.
///
/// ```
/// use samovar::steps::Unique;
///
/// let first_orders = Unique::new(["customer_id"]);
/// let delivered_once = Unique::new(["message_id"]).expire("1h");
/// ```
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Unique {
    /// The fields to compare. By default, all.
    keys: Vec<String>,
    /// Compare each row only with the one before it, which takes no memory.
    consecutive: bool,
    /// Send the other rows to `errors`, or else fail the run, rather than drop them.
    reject: bool,
    /// Drop a row only if one with its key was kept less than this far from it in event time. Any
    /// other row that is behind the watermark goes to the port `late`.
    expire: Option<Setting<TimeSpan>>,
    /// The event time for `expire`. By default, the field that the `watermark` step names.
    time: Option<String>,
    /// What `time` counts, if it is an integer that no `watermark` step names.
    unit: Option<TimeUnit>,
}

impl Unique {
    /// Compares these fields.
    pub fn new(keys: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { keys: strings(keys), ..Self::default() }
    }

    /// Compares whole rows.
    pub fn rows() -> Self {
        Self::default()
    }

    /// Compares each row only with the one before it.
    #[must_use]
    pub fn consecutive(self) -> Self {
        Self { consecutive: true, ..self }
    }

    /// Sends the other rows to `errors`, or else fails the run.
    #[must_use]
    pub fn reject(self) -> Self {
        Self { reject: true, ..self }
    }

    /// Remembers a key only for this long in event time.
    #[must_use]
    pub fn expire(self, after: impl Into<Setting<TimeSpan>>) -> Self {
        Self { expire: Some(after.into()), ..self }
    }

    /// Names the event time, and its unit if it is an integer.
    #[must_use]
    pub fn time(self, field: impl Into<String>, unit: Option<TimeUnit>) -> Self {
        Self { time: Some(field.into()), unit, ..self }
    }
}

#[async_trait]
impl StepConfig for Unique {
    fn ports(&self) -> Ports {
        if self.expire.is_some() { Expiring::ports() } else { Ports::default() }
    }

    async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
        let (input, store) = (binder.input(), binder.store());
        let all: Vec<String> = input.fields().iter().map(|field| field.name().clone()).collect();
        let keys = if self.keys.is_empty() { &all } else { &self.keys };
        if let Some(expire) = &self.expire {
            if self.consecutive || self.reject {
                return Err(
                    Error::invalid("`expire` excludes `consecutive` and `reject`").about("expire")
                );
            }
            return Expiring { expire, time: self.time.as_deref(), unit: self.unit }
                .bind(keys, binder);
        }
        if let Some(option) = self.time.as_ref().map(|_| "time").or(self.unit.map(|_| "unit")) {
            let error = Error::invalid(format!("`{option}` means nothing without `expire`"));
            return Err(error.about(option).help("add `expire`, or leave it out"));
        }
        let (keys, fields) = binder.keys(keys)?;
        let names: Vec<&str> = fields.iter().map(|field| field.name().as_str()).collect();
        let shape = format!("unique by {}", names.join(", "));
        let bound = Bound::new(Arc::clone(&input)).reads(Reads::NamedAndPassesTheRest);
        let sieve =
            Sieve { rejects_by: self.reject.then(|| keys.clone()), width: input.fields().len() };
        if self.consecutive {
            let step = ConsecutiveStep { runs: Runs::new(&input, &keys)?, sieve };
            let bound = bound.resumable_as(format!("consecutive {shape}")).single(NO_COPIES);
            return Ok(bound.stage(move || step.clone()));
        }
        let plan = Plan::new(&input, keys, sieve, store)?;
        let spread = if self.reject { Spread::Alone } else { spread(input, Arc::clone(&plan)) };
        let bound = bound.resumable_as(shape).shares([Share::Keys(fields)]).spreads(spread);
        Ok(bound.stage(move || UniqueStep::new(&plan)))
    }
}

/// Rows are numbered before they are exchanged by key, and put back in that order afterwards.
fn spread(input: SchemaRef, plain: Arc<Plan>) -> Spread {
    let legs = Arc::new(move |bound: &Bound, occasion: Occasion| {
        let by_key = |cargo| [Route::Keys(plain.fields.clone()).of(&input, cargo)];
        if !occasion.keeps_order {
            return Ok(vec![Leg::new(by_key(Cargo::Rows), &bound.stages, &input)]);
        }
        let Plan { keys, sieve, store, numbering, by_number, .. } = &*plain;
        let plan = Plan::new(&numbering.schema, keys.clone(), sieve.clone(), store.clone())?;
        let stage = Stage::of(move || UniqueStep::new(&plan));
        Ok(vec![
            Leg::new(by_key(Cargo::NumberedRows), &[stage], &numbering.schema),
            by_ranges(&numbering.schema, by_number, store),
        ])
    });
    Spread::Legs { legs, ignores_order: false }
}

/// Keeps the first rows, and drops or rejects the others.
#[derive(Clone)]
struct Sieve {
    /// The keys, if they are rejected.
    rejects_by: Option<Vec<usize>>,
    /// How many fields the input has.
    width: usize,
}

impl Sieve {
    fn apply(
        &self,
        rows: &RecordBatch,
        firsts: BooleanBuffer,
        output: &mut Output,
    ) -> Result<RecordBatch> {
        if let Some(keys) = &self.rejects_by {
            let keys = rows.project(keys)?;
            for index in (!&firsts).set_indices() {
                let error = Error::new(format!(
                    "the key ({}) has come before",
                    Row { batch: &keys, index }
                ));
                let row = Row { batch: rows, index }.into_iter().take(self.width);
                output.put_error(row, error.with_code("duplicate"))?;
            }
        }
        batch::filter(rows, firsts)
    }
}

#[derive(Clone)]
struct ConsecutiveStep {
    runs: Runs,
    sieve: Sieve,
}

impl Step for ConsecutiveStep {
    async fn init(&mut self, context: &mut Context) -> Result<()> {
        self.runs.restore(context.restored()).await
    }

    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        let Some(rows) = input.get_batch() else { return Ok(Flow::NeedInput) };
        let firsts = self.sieve.apply(&rows, self.runs.starts(&rows)?, output)?;
        self.runs.pass(&rows)?;
        output.put_batch(firsts)?;
        Ok(Flow::NeedInput)
    }

    async fn snapshot(&mut self, to: &mut Snapshot) -> Result<()> {
        self.runs.save(to);
        Ok(())
    }
}

struct Plan {
    sieve: Sieve,
    keys: Vec<usize>,
    fields: Vec<FieldRef>,
    key_schema: SchemaRef,
    by_key: Arc<Order>,
    by_number: Arc<Order>,
    numbering: Numbering,
    store: Store,
}

impl Plan {
    fn new(input: &SchemaRef, keys: Vec<usize>, sieve: Sieve, store: Store) -> Result<Arc<Self>> {
        let (numbering, key_schema) = (Numbering::new(input), Arc::new(input.project(&keys)?));
        Ok(Arc::new(Self {
            by_key: Order::ascending(&numbering.schema, keys.iter().copied())?,
            by_number: Order::ascending(&numbering.schema, [numbering.position()])?,
            fields: key_schema.fields().to_vec(),
            key_schema,
            numbering,
            keys,
            store,
            sieve,
        }))
    }
}

struct UniqueStep {
    plan: Arc<Plan>,
    seen: KeyTable,
    /// With checkpoints, the same keys as blocks, of which only the new ones need writing.
    seen_log: Option<Vec<Block>>,
    reservation: Reservation,
    numbering: Numbering,
    phase: Phase,
}

enum Phase {
    Passing,
    /// `seen` is full. Rows with other keys are numbered and sorted by key.
    Spilling(Sorter),
    /// The first of each key is sorted by number.
    Thinning {
        by_key: Merge,
        last: Option<Vec<u8>>,
        by_number: Sorter,
    },
    Emitting(Merge),
}

impl UniqueStep {
    fn new(plan: &Arc<Plan>) -> Self {
        Self {
            seen: KeyTable::new(&plan.fields),
            seen_log: None,
            reservation: plan.store.budget.table(),
            numbering: plan.numbering.clone(),
            phase: Phase::Passing,
            plan: Arc::clone(plan),
        }
    }

    async fn log(&mut self, keys: RecordBatch) -> Result<()> {
        match &mut self.seen_log {
            Some(log) => self.plan.store.append(log, keys).await,
            None => Ok(()),
        }
    }

    fn first_seen(&mut self, rows: &RecordBatch, output: &mut Output) -> Result<RecordBatch> {
        let mut next = self.seen.len();
        let numbers = self.seen.insert(&batch::columns(rows, &self.plan.keys), rows.num_rows())?;
        let is_new = BooleanBuffer::collect_bool(numbers.len(), |row| {
            let is_new = numbers[row] == next;
            next += usize::from(is_new);
            is_new
        });
        if !self.reservation.try_resize(self.seen.size_when_grown()) {
            self.phase = Phase::Spilling(Sorter::new(&self.plan.by_key, &self.plan.store));
        }
        self.plan.sieve.apply(rows, is_new, output)
    }
}

impl Step for UniqueStep {
    async fn init(&mut self, context: &mut Context) -> Result<()> {
        let (restored, plan) = (context.restored(), Arc::clone(&self.plan));
        self.seen_log = context.is_checkpointed().then(Vec::new);
        let mut fits = true;
        for block in restored.keyed_blocks("seen") {
            let keys = batch::restored(
                &plan.key_schema,
                &restored.owned_rows(&block, &plan.fields).await?,
            )?;
            self.seen.insert(keys.columns(), keys.num_rows())?;
            fits &= self.reservation.try_resize(self.seen.size_when_grown());
            self.log(keys).await?;
        }
        let waiting = restored.keyed_blocks("waiting");
        if !fits || !waiting.is_empty() {
            let mut sorter = Sorter::new(&plan.by_key, &plan.store);
            for block in waiting {
                sorter.restore(restored.owned_rows(&block, &plan.fields).await?).await?;
            }
            self.numbering.next = restored.all()?.into_iter().max().unwrap_or(0);
            self.phase = Phase::Spilling(sorter);
        }
        Ok(())
    }

    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        if !matches!(self.phase, Phase::Passing) {
            output.start_blocking()?;
        }
        match (&mut self.phase, input.get_batch()) {
            (Phase::Passing, Some(rows)) => {
                let rows = self.first_seen(&rows, output)?;
                self.log(rows.project(&self.plan.keys)?).await?;
                output.put_batch(rows)?;
            }
            (Phase::Spilling(sorter), Some(rows)) => {
                let numbers =
                    self.seen.find(&batch::columns(&rows, &self.plan.keys), rows.num_rows());
                let unseen = BooleanBuffer::collect_bool(numbers.len(), |row| {
                    numbers[row] == KeyTable::ABSENT
                });
                let rows = self.plan.sieve.apply(&rows, unseen, output)?;
                sorter.push(&self.numbering.apply(rows)?).await?;
            }
            (Phase::Spilling(sorter), None) if input.is_ended() => {
                (self.seen, self.seen_log) = (KeyTable::new(&[]), None);
                self.reservation.release();
                let by_number = Sorter::new(&self.plan.by_number, &self.plan.store);
                self.phase =
                    Phase::Thinning { by_key: sorter.finish().await?, last: None, by_number };
            }
            (Phase::Passing | Phase::Spilling(_), None) => return Ok(Flow::NeedInput),
            (Phase::Thinning { by_key, last, by_number }, _) => match by_key.next_batch().await? {
                Some(rows) => {
                    let starts = self.plan.by_key.key_starts(&rows, last)?;
                    by_number.push(&self.plan.sieve.apply(&rows, starts, output)?).await?;
                }
                None => self.phase = Phase::Emitting(by_number.finish().await?),
            },
            (Phase::Emitting(merge), _) => {
                let Some(rows) = merge.next_batch().await? else { return Ok(Flow::Done) };
                output.put_columns(
                    rows.columns()[..self.numbering.position()].to_vec(),
                    rows.num_rows(),
                )?;
            }
        }
        Ok(Flow::Continue)
    }

    async fn snapshot(&mut self, to: &mut Snapshot) -> Result<()> {
        to.put_blocks("seen", self.seen_log.iter().flatten().cloned());
        // Only the first row of each key goes on, so it does no harm to thin rows out twice.
        to.put_blocks(
            "waiting",
            match &mut self.phase {
                Phase::Passing => return Ok(()),
                Phase::Spilling(sorter) => sorter.blocks().await?,
                Phase::Thinning { by_key, by_number, .. } => {
                    [by_number.blocks().await?, by_key.blocks()].concat()
                }
                Phase::Emitting(merge) => merge.blocks(),
            },
        );
        to.put(&self.numbering.next)
    }
}
