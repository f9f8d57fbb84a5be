//! The running half of both joins in event time.
//!
//! Right rows are held by key. Left rows only wait, in batches, until all their matches have come.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::buffer::BooleanBuffer;
use serde::{Deserialize, Serialize};

use super::field::{LatePort, TimeField, Times};
use super::join_pairs::Pairs;
use super::join_state::{Held, Reach};
use super::progress::{Progress, SavedWatermark};
use super::waiting::{Shape, Waiting};
use crate::error::Result;
use crate::row::{Time, batch};
use crate::state::Store;
use crate::state::keyed::{Clock, KeyedState, Packed, Packer, StateBackend, group_hash};
use crate::step::{Context, Flow, Input, Output, Snapshot, Step};
use crate::steps::join::{LEFT, Matching, RIGHT};

/// Its arrays have an item for each side.
pub(super) struct Plan {
    pub matching: Matching,
    pub reach: Reach,
    pub times: [TimeField; 2],
    pub late: [LatePort; 2],
    pub waiting: Shape,
}

impl Plan {
    /// The rows that have a time, and their times.
    fn timed(
        &self,
        side: usize,
        rows: RecordBatch,
        output: &mut Output,
    ) -> Result<(RecordBatch, Times)> {
        let time = &self.times[side];
        if side == LEFT {
            return time.read(rows, output);
        }
        // `errors` has the input's fields, so a table row cannot go there.
        let times = time.times(&rows).map_err(|error| {
            let culprit = batch::slices(&rows, 1).find_map(|row| time.times(&row).err());
            culprit.unwrap_or(error).prefixed("in the table")
        })?;
        Ok((rows, times))
    }

    fn keys<'a>(&self, shaped: &'a RecordBatch) -> Result<Packer<'a>> {
        Packer::keys(&self.matching.key_fields, self.matching.keys(shaped))
    }
}

pub(super) struct JoinStep {
    plan: Arc<Plan>,
    left: Waiting,
    right: KeyedState<Packed, Held>,
    /// That of both sides together.
    watermark: Progress,
}

/// It is also a [`SavedWatermark`].
#[derive(Serialize, Deserialize)]
struct Saved {
    watermark: Progress,
    next_number: i64,
}

impl JoinStep {
    pub fn new(plan: &Arc<Plan>, store: &Store) -> Self {
        Self {
            plan: Arc::clone(plan),
            left: Waiting::new(&plan.waiting, store),
            right: KeyedState::new(store, StateBackend::Embedded),
            watermark: Progress::new(i64::MIN),
        }
    }

    async fn take(
        &mut self,
        side: usize,
        rows: RecordBatch,
        own_watermark: Time,
        output: &mut Output,
    ) -> Result<()> {
        let (rows, times) = self.plan.timed(side, rows, output)?;
        let shaped = self.plan.matching.shape(side, &rows)?;
        let (is_punctual, missed) = self.punctual(&shaped, &times, own_watermark)?;
        if let Some(watermark) = missed {
            self.plan.late[side].put(batch::filter(&rows, !&is_punctual)?, watermark, output)?;
        }
        if side == RIGHT {
            return self.hold(&shaped, &times, &is_punctual);
        }
        let stamped = self.left.stamp(shaped, times)?;
        self.left.add(batch::filter(&stamped, is_punctual)?).await
    }

    /// Which rows are on time, and the watermark that the first of the others has missed.
    fn punctual(
        &self,
        shaped: &RecordBatch,
        times: &[i64],
        own_watermark: Time,
    ) -> Result<(BooleanBuffer, Option<Time>)> {
        let mut keys = self.plan.keys(shaped)?;
        let count = if self.watermark.is_even() { 0 } else { times.len() };
        let uneven = (0..count).map(|row| self.watermark.of_key(&keys.pack(row)));
        let (uneven, mut missed) = (uneven.collect::<Result<Vec<_>>>()?, None);
        let even = Time::from_micros(self.watermark.least());
        let is_punctual = BooleanBuffer::collect_bool(times.len(), |row| {
            let (time, watermark) =
                (times[row], own_watermark.max(*uneven.get(row).unwrap_or(&even)));
            let is_late =
                time < watermark.micros() && time < self.plan.reach.punctual_from(watermark);
            missed = missed.or(is_late.then_some(watermark));
            !is_late
        });
        Ok((is_punctual, missed))
    }

    fn hold(&mut self, shaped: &RecordBatch, times: &[i64], rows: &BooleanBuffer) -> Result<()> {
        let Plan { matching, reach, .. } = &*self.plan;
        let (fields, width) = (shaped.schema_ref().fields(), matching.key_fields.len());
        let mut values = Packer::values(&fields[width..], &shaped.columns()[width..])?;
        let (mut keys, null_keys) = (self.plan.keys(shaped)?, matching.null_keys(shaped));
        for row in rows.set_indices() {
            let has_null_key = null_keys.as_ref().is_some_and(|it| it.is_null(row));
            if has_null_key && !matching.sides[RIGHT].is_kept {
                continue;
            }
            self.right.with(keys.pack(row), |mut slot| {
                let before = slot.state().next_due(*reach);
                slot.state().add(times[row], values.pack(row), has_null_key);
                if let Some(due) = slot.state().next_due(*reach).filter(|due| Some(*due) != before)
                {
                    slot.set_timer(Clock::Event, due);
                    before.into_iter().for_each(|time| slot.cancel_timer(Clock::Event, time));
                }
            })?;
        }
        Ok(())
    }

    /// Pairs left rows that are due, and returns how many it has finished with.
    fn pair(&mut self, rows: &RecordBatch, pairs: &mut Pairs) -> Result<usize> {
        let (mut keys, reach) = (self.plan.keys(rows)?, self.plan.reach);
        let mut next_timer = Some(Time::MIN);
        for (row, time) in Waiting::times(rows).iter().enumerate() {
            // So the order of the output does not depend on how the watermark advances.
            let before = Time::from_micros(reach.due(LEFT, *time) - 1);
            if next_timer.is_some_and(|timer| timer <= before) {
                next_timer = self.release(before, pairs)?;
            }
            let key = keys.pack(row);
            if pairs.is_full() {
                return Ok(row);
            } else if !self.right.may_have(&key) {
                pairs.put(Some(row), None)?;
            } else if !self
                .right
                .with(key, |slot| Held::pair(slot, row, reach.of(*time), pairs))??
            {
                return Ok(row);
            }
        }
        Ok(rows.num_rows())
    }

    /// Gives up the right rows that are due by `until`, and returns when the next are.
    fn release(&mut self, until: Time, pairs: &mut Pairs) -> Result<Option<Time>> {
        let reach = self.plan.reach;
        while !pairs.is_full()
            && let Some(released) = self
                .right
                .fire(Clock::Event, until, |now, slot| Held::release(slot, now, reach, pairs))?
        {
            released?;
        }
        self.right.next_timer(Clock::Event)
    }
}

impl Step for JoinStep {
    async fn init(&mut self, context: &mut Context) -> Result<()> {
        self.watermark = SavedWatermark::restore(context)?;
        let restored = context.restored();
        let numbers = restored.all::<Saved>()?.into_iter().map(|it| it.next_number);
        self.left.shape.numbering.next = numbers.max().unwrap_or(0);
        for block in restored.keyed_blocks("waiting") {
            let rows = self.left.restored(block.load().await?)?;
            let (mut keys, mut scratch) = (self.plan.keys(&rows)?, Vec::new());
            let hashes = (0..rows.num_rows()).map(|row| group_hash(&keys.pack(row), &mut scratch));
            let is_own = hashes.map(|hash| Ok(restored.owns(hash?))).collect::<Result<_>>()?;
            self.left.add(batch::filter(&rows, is_own)?).await?;
        }
        context.restore_keys(&mut self.right).await
    }

    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        self.right.make_room().await?;
        self.watermark.advance(input.watermark().micros());
        let (plan, watermark) = (Arc::clone(&self.plan), Time::from_micros(self.watermark.least()));
        let left = self.left.next_before(plan.reach.due_before(watermark)).await?;
        if left.is_some() || self.right.next_timer(Clock::Event)?.is_some_and(|it| it <= watermark)
        {
            let mut pairs = Pairs::new(&plan.matching, output.batch_size())?;
            if let Some(rows) = &left {
                let used = self.pair(rows, &mut pairs)?;
                self.left.put_back(rows, used);
            } else {
                self.release(watermark, &mut pairs)?;
            }
            output.put_batch(pairs.finish(left.as_ref())?)?;
            return Ok(Flow::Continue);
        }
        for side in [LEFT, RIGHT] {
            // A side's own watermark does not depend on how the two happen to interleave.
            let own_watermark = input.watermark_of(side);
            if let Some(rows) = input.port(side).get_batch() {
                self.take(side, rows, own_watermark, output).await?;
                return Ok(Flow::Continue);
            }
        }
        if input.is_ended() {
            self.right.clear();
        }
        // Holding it at the very start of time would hold idleness back too.
        let start = Time::from_micros(i64::MIN + 1);
        output.hold_watermark(plan.reach.earliest_output(watermark).max(start));
        Ok(Flow::NeedInput)
    }

    async fn snapshot(&mut self, to: &mut Snapshot) -> Result<()> {
        to.put_keys(&mut self.right).await?;
        to.put_blocks("waiting", self.left.blocks());
        to.put(&Saved {
            watermark: self.watermark.clone(),
            next_number: self.left.shape.numbering.next,
        })
    }
}
