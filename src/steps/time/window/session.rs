//! Session windows.
//!
//! A row can join two sessions, so their rows are kept, and aggregated only when they have ended.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch, new_null_array};
use arrow::datatypes::{FieldRef, Int64Type, Schema, SchemaRef};
use indexmap::IndexMap;

use super::Plan;
use super::sessions::{self, ENDS, STARTS, Sessions};
use crate::error::Result;
use crate::row::{BatchBuilder, Time, Type, Value, batch};
use crate::state::keyed::{KeyedState, Packed, Packer, StateBackend};
use crate::step::{Binder, Context, Flow, Input, Output, Snapshot, Sql, Step};
use crate::steps::keyed::{Grouping, Merger, Results};
use crate::steps::time::progress::{Progress, SavedWatermark};

/// How many timers and rows one turn works on.
const TURN: usize = 4096;

pub(super) struct SessionPlan {
    gap: i64,
    input: SchemaRef,
    /// The input fields that the aggregates read, which are all that is kept of a row.
    kept: Vec<usize>,
    kept_fields: Vec<FieldRef>,
    /// Groups by end, keys and start, which follow the input's fields.
    by_session: Arc<Grouping>,
}

impl SessionPlan {
    pub fn bind(
        binder: &mut Binder,
        plan: &Plan,
        aggregates: &IndexMap<String, Sql>,
        gap: i64,
    ) -> Result<Arc<Self>> {
        let (input, mut kept) = (binder.input(), plan.grouping.aggregates.uses());
        // The order in which they are stored must not depend on that of the input's fields.
        kept.sort_by_key(|position| input.field(*position).name());
        let kept_fields = Vec::from_iter(kept.iter().map(|it| Arc::clone(&input.fields()[*it])));
        let (end, start) = (Type::Integer.field("\0end"), Type::Integer.field("\0start"));
        let keys = [&[end], &plan.grouping.key_fields[..], &[start]].concat();

        let positions = (input.fields().len()..).take(keys.len()).collect();
        let by_session = Grouping::new(binder, positions, keys, aggregates)?;
        Ok(Arc::new(Self { gap, input, kept, kept_fields, by_session }))
    }

    /// What gives its state its meaning. Packed values do not say what types they have.
    pub fn shape(&self, plan: &Plan) -> Result<String> {
        let fields = [&plan.grouping.key_fields[..], &self.kept_fields].concat();
        let types = Vec::from_iter(types(&fields)?.iter().map(Type::to_string));
        Ok(format!("sessions of {}us over ({})", self.gap, types.join(", ")))
    }
}

/// The rows of sessions that have ended.
struct Closed {
    /// What was kept of each row.
    values: BatchBuilder,
    /// The keys of `by_session`, and which of them each row has.
    keys: BatchBuilder,
    sessions: Vec<u32>,
}

impl Closed {
    fn new(plan: &SessionPlan) -> Result<Self> {
        let of = |fields: &[FieldRef]| BatchBuilder::new(Arc::new(Schema::new(fields.to_vec())), 0);
        let (values, keys) = (of(&plan.kept_fields)?, of(&plan.by_session.key_fields)?);
        Ok(Self { values, keys, sessions: Vec::new() })
    }

    fn add(&mut self, keys: &[Value], rows: &[(i64, Packed)], types: &[Type]) -> Result<()> {
        let session = self.sessions.last().map_or(0, |last| last + 1);
        self.sessions.extend(std::iter::repeat_n(session, rows.len()));
        for (_, kept) in rows {
            for (position, value) in kept.unpack(types).enumerate() {
                self.values.push(position, &value?)?;
            }
            self.values.end_row();
        }
        self.keys.push_row(keys.iter().cloned())
    }

    /// Puts the values where the aggregates look for them, and the keys after those.
    fn finish(self, plan: &SessionPlan) -> Result<RecordBatch> {
        let values = self.values.finish()?;
        let keys = batch::take(&self.keys.finish()?, &self.sessions.into())?;
        let columns = plan.input.fields().iter().enumerate().map(|(position, field)| {
            match plan.kept.iter().position(|it| *it == position) {
                Some(number) => Arc::clone(values.column(number)),
                None => new_null_array(field.data_type(), keys.num_rows()),
            }
        });
        let fields = [plan.input.fields(), &plan.by_session.key_fields[..]].concat();
        let columns = columns.chain(keys.columns().iter().cloned()).collect();
        batch::new(Arc::new(Schema::new(fields)), columns, keys.num_rows())
    }
}

fn types(fields: &[FieldRef]) -> Result<Vec<Type>> {
    fields.iter().map(|field| Type::of(field.data_type())).collect()
}

pub(super) struct SessionStep {
    plan: Arc<Plan>,
    own: Arc<SessionPlan>,
    keys: KeyedState<Packed, Sessions>,
    watermark: Progress,
    /// The sessions that have been closed, until they have been put out.
    merger: Merger,
    results: Option<Results>,
}

impl SessionStep {
    pub fn new(plan: &Arc<Plan>, own: &Arc<SessionPlan>) -> Self {
        Self {
            plan: Arc::clone(plan),
            own: Arc::clone(own),
            keys: KeyedState::new(&plan.grouping.store, StateBackend::default()),
            watermark: Progress::new(i64::MIN),
            merger: Merger::new(&own.by_session, None),
            results: None,
        }
    }

    fn add(&mut self, rows: RecordBatch, output: &mut Output) -> Result<()> {
        let (plan, own) = (&self.plan, &self.own);
        // A row can be rejected only now, while all of it is known.
        let (rows, times) = output.isolate(rows, |rows| {
            plan.grouping.aggregates.arguments(rows).and_then(|_| plan.time.times(rows))
        })?;
        let (keys, values) =
            (batch::columns(&rows, &plan.grouping.keys), batch::columns(&rows, &own.kept));
        let mut keys = Packer::keys(&plan.grouping.key_fields, &keys)?;
        let mut values = Packer::values(&own.kept_fields, &values)?;
        let mut late = Vec::<u32>::new();
        for (row, time) in times.iter().enumerate() {
            let key = keys.pack(row);
            let watermark = self.watermark.of_key(&key)?.micros();
            let kept = (*time, values.pack(row));
            if !self.keys.with(key, |key| sessions::add(key, kept, own.gap, watermark))? {
                late.push(row as u32);
            }
        }
        let watermark = Time::from_micros(self.watermark.least());
        plan.late.put(batch::take(&rows, &late.into())?, watermark, output)
    }

    /// Aggregates some of the sessions that have ended by `watermark`.
    async fn close(&mut self, watermark: Time, output: &mut Output) -> Result<()> {
        let own = Arc::clone(&self.own);
        let (key_types, kept_types) =
            (types(&self.plan.grouping.key_fields)?, types(&own.kept_fields)?);
        let (mut rows, mut work, mut last) = (Closed::new(&own)?, 0, Time::MIN);
        while work < TURN
            && let Some((now, key, closed)) = self.keys.fire(ENDS, watermark, |now, mut key| {
                (now, key.key().clone(), sessions::close(&mut key, now))
            })?
        {
            (work, last) = (work + 1, now);
            let Some((start, mut session)) = closed else { continue };
            work += session.rows.len();
            if own.by_session.aggregates.depends_on_order() {
                session.rows.sort_by_key(|(time, _)| *time);
            }
            let mut keys = Vec::with_capacity(key_types.len() + 2);
            keys.push(Value::Integer(session.end));
            key.unpack(&key_types).try_for_each(|value| value.map(|it| keys.push(it)))?;
            keys.push(Value::Integer(start));
            for some in session.rows.chunks(TURN) {
                rows.add(&keys, some, &kept_types)?;
                if rows.values.is_full(TURN) {
                    let full = std::mem::replace(&mut rows, Closed::new(&own)?);
                    self.merger.add(full.finish(&own)?, output).await?;
                    tokio::task::consume_budget().await;
                }
            }
        }
        self.merger.add(rows.finish(&own)?, output).await?;
        // Sessions that end together are sorted together.
        if self.keys.next_timer(ENDS)? != Some(last) && !self.merger.is_empty() {
            self.results = Some(self.merger.results().await?);
        }
        Ok(())
    }

    fn put(&self, rows: &RecordBatch, output: &mut Output) -> Result<()> {
        let (columns, start) = (rows.columns(), self.own.by_session.keys.len() - 1);
        let bounds = [start, 0].map(|position| {
            let micros = columns[position].as_primitive::<Int64Type>().values();
            self.plan.time.column(micros.iter().copied())
        });
        let columns = [&bounds, &columns[1..start], &columns[start + 1..]].concat();
        output.put_columns(columns, rows.num_rows())
    }
}

impl Step for SessionStep {
    async fn init(&mut self, context: &mut Context) -> Result<()> {
        self.watermark = SavedWatermark::restore(context)?;
        context.restore_keys(&mut self.keys).await
    }

    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        if let Some(results) = &mut self.results {
            let rows = results.next().await?;
            self.results.take_if(|results| results.have_ended());
            rows.map_or(Ok(()), |rows| self.put(&rows, output))?;
            return Ok(Flow::Continue);
        }
        if input.is_flushing() && self.can_snapshot() {
            return Ok(Flow::Wait);
        }
        self.keys.make_room().await?;
        self.watermark.advance(input.watermark().micros());
        let watermark = Time::from_micros(self.watermark.least());
        if self.keys.next_timer(ENDS)?.is_some_and(|end| end <= watermark) {
            self.close(watermark, output).await?;
        } else if let Some(rows) = input.get_batch() {
            self.add(rows, output)?;
        } else {
            if input.is_ended() {
                self.keys.clear();
            }
            output.hold_watermark(self.keys.next_timer(STARTS)?.unwrap_or(Time::MAX));
            return Ok(Flow::NeedInput);
        }
        Ok(Flow::Continue)
    }

    async fn snapshot(&mut self, to: &mut Snapshot) -> Result<()> {
        to.put_keys(&mut self.keys).await?;
        to.put(&SavedWatermark::of(&self.watermark))
    }

    fn can_snapshot(&self) -> bool {
        self.results.is_none() && self.merger.is_empty()
    }
}
