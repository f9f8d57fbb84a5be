//! [`Unique`](crate::steps::Unique) with an expiry.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::{BooleanBufferBuilder, RecordBatch};
use arrow::datatypes::FieldRef;

use super::field::{LatePort, TimeField};
use super::progress::{Progress, SavedWatermark};
use super::{TimeSpan, TimeUnit};
use crate::error::Result;
use crate::row::{Time, batch, types};
use crate::state::keyed::{Clock, KeyedState, Packed, Packer, Slot, StateBackend};
use crate::step::{
    Binder, Bound, Context, Flow, Input, Output, Ports, Reads, Setting, Share, Snapshot, Step,
};

const LATE: usize = 1;

/// The settings that `unique` has for it.
pub(crate) struct Expiring<'a> {
    pub expire: &'a Setting<TimeSpan>,
    pub time: Option<&'a str>,
    pub unit: Option<TimeUnit>,
}

impl Expiring<'_> {
    pub fn ports() -> Ports {
        Ports::default().output(LatePort::NAME)
    }

    pub fn bind(&self, keys: &[String], binder: &mut Binder) -> Result<Bound> {
        let (keys, fields) = binder.keys(keys)?;
        let plan = Arc::new(Plan {
            expire: self.expire.positive(binder, "expire")?,
            time: TimeField::bind(binder, 0, self.time, self.unit)?,
            late: LatePort::new(binder, LATE, LatePort::NAME),
            keys,
            fields,
        });
        let (store, expire) = (binder.store(), TimeSpan::from_micros(plan.expire));
        Ok(Bound::new(binder.input())
            .resumable_as(format!("unique by {} for {expire}", types::describe(&plan.fields)?))
            .reads(Reads::NamedAndPassesTheRest)
            .diverts(0, LATE)
            .outside_loops()
            .shares([Share::packed(plan.fields.clone())])
            .stage(move || ExpiringStep {
                plan: Arc::clone(&plan),
                kept: KeyedState::new(&store, StateBackend::Embedded),
                watermark: Progress::new(i64::MIN),
            }))
    }
}

struct Plan {
    keys: Vec<usize>,
    fields: Vec<FieldRef>,
    time: TimeField,
    expire: i64,
    late: LatePort,
}

/// The times of a key's rows that were kept, in order. Each has a timer for its expiry.
type Kept = VecDeque<i64>;

struct ExpiringStep {
    plan: Arc<Plan>,
    kept: KeyedState<Packed, Kept>,
    watermark: Progress,
}

#[derive(PartialEq)]
enum Verdict {
    Keep,
    Drop,
    Late,
}

impl Plan {
    fn judge(&self, time: i64, watermark: Time, mut slot: Slot<Packed, Kept>) -> Verdict {
        let place =
            slot.peek().map_or(0, |kept| kept.partition_point(|it| it + self.expire <= time));
        if slot.peek().and_then(|kept| kept.get(place)).is_some_and(|it| it - self.expire < time) {
            return Verdict::Drop;
        }
        if time < watermark.micros() {
            return Verdict::Late;
        }
        slot.state().insert(place, time);
        slot.set_timer(Clock::Event, Time::from_micros(time + self.expire));
        Verdict::Keep
    }
}

impl ExpiringStep {
    fn sift(&mut self, rows: RecordBatch, output: &mut Output) -> Result<()> {
        let plan = &self.plan;
        let (rows, times) = plan.time.read(rows, output)?;
        let columns = batch::columns(&rows, &plan.keys);
        let mut keys = Packer::keys(&plan.fields, &columns)?;
        let [mut kept, mut late] = [(); 2].map(|()| BooleanBufferBuilder::new(rows.num_rows()));
        let mut missed = None;
        for (row, &time) in times.iter().enumerate() {
            let key = keys.pack(row);
            let watermark = self.watermark.of_key(&key)?;
            let verdict = self.kept.with(key, |slot| plan.judge(time, watermark, slot))?;
            if verdict == Verdict::Late {
                missed.get_or_insert(watermark);
            }
            kept.append(verdict == Verdict::Keep);
            late.append(verdict == Verdict::Late);
        }
        output.put_batch(batch::filter(&rows, kept.finish())?)?;
        let Some(watermark) = missed else { return Ok(()) };
        plan.late.put(batch::filter(&rows, late.finish())?, watermark, output)
    }

    /// Forgets one time that no punctual row can be near, if there is one.
    fn forget(&mut self, watermark: Time) -> Result<bool> {
        let fired = self.kept.fire(Clock::Event, watermark, |_, mut slot| {
            slot.state().pop_front();
            if slot.state().is_empty() {
                slot.clear();
            }
        });
        Ok(fired?.is_some())
    }
}

impl Step for ExpiringStep {
    async fn init(&mut self, context: &mut Context) -> Result<()> {
        self.watermark = SavedWatermark::restore(context)?;
        context.restore_keys(&mut self.kept).await
    }

    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        if input.is_ended() {
            self.kept.clear();
            return Ok(Flow::Done);
        }
        self.kept.make_room().await?;
        self.watermark.advance(input.watermark().micros());
        let watermark = Time::from_micros(self.watermark.least());
        for _ in 0..output.batch_size() {
            if !self.forget(watermark)? {
                let Some(rows) = input.get_batch() else { return Ok(Flow::NeedInput) };
                self.sift(rows, output)?;
                break;
            }
        }
        Ok(Flow::Continue)
    }

    async fn snapshot(&mut self, to: &mut Snapshot) -> Result<()> {
        to.put_keys(&mut self.kept).await?;
        to.put(&SavedWatermark::of(&self.watermark))
    }
}
