//! The running half of both joins in event time.

use std::sync::Arc;

use arrow::array::{BooleanBufferBuilder, RecordBatch, UInt32Builder};

use super::field::{LatePort, TimeField, Times};
use super::join_state::{Held, Pairing, Reach};
use super::progress::{Progress, SavedWatermark};
use crate::error::Result;
use crate::row::{BatchBuilder, Time, Type, batch};
use crate::state::Store;
use crate::state::keyed::{Clock, KeyedState, Packed, Packer, StateBackend};
use crate::step::{Context, Flow, Input, Output, Snapshot, Step};
use crate::steps::join::{LEFT, Matching, RIGHT};

/// Its arrays have an item for each side.
pub(super) struct Plan {
    matching: Matching,
    reach: Reach,
    times: [TimeField; 2],
    late: [LatePort; 2],
    /// Those of a side's shape: its keys, then its fields.
    types: [Vec<Type>; 2],
}

impl Plan {
    pub fn new(
        matching: Matching,
        reach: Reach,
        times: [TimeField; 2],
        late: [LatePort; 2],
    ) -> Result<Self> {
        let types = |side: usize| -> Result<Vec<Type>> {
            matching.sides[side].schema.fields().iter().map(|it| Type::of(it.data_type())).collect()
        };
        Ok(Self { types: [types(LEFT)?, types(RIGHT)?], matching, reach, times, late })
    }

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
}

pub(super) struct JoinStep {
    plan: Arc<Plan>,
    held: KeyedState<Packed, Held>,
    /// That of both sides together.
    watermark: Progress,
}

impl JoinStep {
    pub fn new(plan: &Arc<Plan>, store: &Store) -> Self {
        Self {
            plan: Arc::clone(plan),
            held: KeyedState::new(store, StateBackend::Embedded),
            watermark: Progress::new(i64::MIN),
        }
    }

    fn take(
        &mut self,
        side: usize,
        rows: RecordBatch,
        own_watermark: Time,
        output: &mut Output,
    ) -> Result<()> {
        let Plan { matching, reach, late, .. } = &*self.plan;
        let (rows, times) = self.plan.timed(side, rows, output)?;
        let shaped = matching.shape(side, &rows)?;
        let (fields, width) = (shaped.schema_ref().fields(), matching.key_fields.len());
        let mut keys = Packer::keys(&fields[..width], &shaped.columns()[..width])?;
        let mut values = Packer::values(&fields[width..], &shaped.columns()[width..])?;
        let null_keys = matching.null_keys(&shaped);
        let (mut is_late, mut missed) = (BooleanBufferBuilder::new(rows.num_rows()), None);
        for (row, &time) in times.iter().enumerate() {
            let key = keys.pack(row);
            let watermark = own_watermark.max(self.watermark.of_key(&key)?);
            let is_punctual = time >= watermark.micros() || time >= reach.punctual_from(watermark);
            is_late.append(!is_punctual);
            if !is_punctual {
                missed.get_or_insert(watermark);
                continue;
            }
            let has_null_key = null_keys.as_ref().is_some_and(|it| it.is_null(row));
            if has_null_key && !matching.sides[side].is_kept {
                continue;
            }
            self.held.with(key, |mut slot| {
                let before = slot.state().next_due(*reach);
                slot.state().add(side, time, values.pack(row), has_null_key);
                if let Some(due) = slot.state().next_due(*reach).filter(|due| Some(*due) != before)
                {
                    slot.set_timer(Clock::Event, due);
                    before.into_iter().for_each(|time| slot.cancel_timer(Clock::Event, time));
                }
            })?;
        }
        let Some(watermark) = missed else { return Ok(()) };
        late[side].put(batch::filter(&rows, is_late.finish())?, watermark, output)
    }

    /// Puts out up to a batch of what is due.
    fn release(&mut self, watermark: Time, output: &mut Output) -> Result<()> {
        let (mut pairs, reach) = (Pairs::new(&self.plan, output.batch_size())?, self.plan.reach);
        while !pairs.is_full() {
            let fired = self.held.fire(Clock::Event, watermark, |now, mut slot| -> Result<()> {
                pairs.key = slot.key().clone();
                slot.state().release(now, reach, &mut pairs)?;
                match slot.state().next_due(reach) {
                    Some(due) => slot.set_timer(Clock::Event, due),
                    None => slot.clear(),
                }
                Ok(())
            })?;
            if fired.transpose()?.is_none() {
                break;
            }
            pairs.keys += 1;
        }
        output.put_batch(pairs.finish()?)
    }
}

impl Step for JoinStep {
    async fn init(&mut self, context: &mut Context) -> Result<()> {
        self.watermark = SavedWatermark::restore(context)?;
        context.restore_keys(&mut self.held).await
    }

    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        self.held.make_room().await?;
        self.watermark.advance(input.watermark().micros());
        let watermark = Time::from_micros(self.watermark.least());
        if self.held.next_timer(Clock::Event)?.is_some_and(|due| due <= watermark) {
            self.release(watermark, output)?;
            return Ok(Flow::Continue);
        }
        for side in [LEFT, RIGHT] {
            // A side's own watermark does not depend on how the two happen to interleave.
            let own_watermark = input.watermark_of(side);
            if let Some(rows) = input.port(side).get_batch() {
                self.take(side, rows, own_watermark, output)?;
                return Ok(Flow::Continue);
            }
        }
        if input.is_ended() {
            self.held.clear();
        }
        // Holding it at the very start of time would hold idleness back too.
        let start = Time::from_micros(i64::MIN + 1);
        output.hold_watermark(self.plan.reach.earliest_output(watermark).max(start));
        Ok(Flow::NeedInput)
    }

    async fn snapshot(&mut self, to: &mut Snapshot) -> Result<()> {
        to.put_keys(&mut self.held).await?;
        to.put(&SavedWatermark::of(&self.watermark))
    }
}

/// One batch of output, as rows of each side and the positions that pair them.
struct Pairs<'a> {
    plan: &'a Plan,
    /// That of the rows that are being added.
    key: Packed,
    /// How many keys have had their turn, whether or not they gave rows.
    keys: usize,
    rows: [BatchBuilder; 2],
    counts: [u32; 2],
    positions: [UInt32Builder; 2],
    len: usize,
    most: usize,
}

impl<'a> Pairs<'a> {
    fn new(plan: &'a Plan, most: usize) -> Result<Self> {
        let rows =
            |side: usize| BatchBuilder::new(Arc::clone(&plan.matching.sides[side].schema), 0);
        Ok(Self {
            plan,
            key: Packed::default(),
            keys: 0,
            rows: [rows(LEFT)?, rows(RIGHT)?],
            counts: [0; 2],
            positions: [(); 2].map(|()| UInt32Builder::with_capacity(0)),
            len: 0,
            most,
        })
    }

    fn add(&mut self, side: usize, row: &Packed) -> Result<()> {
        let (keys, fields) = self.plan.types[side].split_at(self.plan.matching.key_fields.len());
        for (position, value) in self.key.unpack(keys).chain(row.unpack(fields)).enumerate() {
            self.rows[side].push(position, &value?)?;
        }
        self.rows[side].end_row();
        self.counts[side] += 1;
        Ok(())
    }

    /// Makes an output row of the last row of each side that is present.
    fn put(&mut self, is_present: [bool; 2]) {
        for side in [LEFT, RIGHT] {
            self.positions[side].append_option(is_present[side].then(|| self.counts[side] - 1));
        }
        self.len += 1;
    }

    fn finish(self) -> Result<RecordBatch> {
        let [left, right] = self.rows.map(BatchBuilder::finish);
        let [lefts, rights] = self.positions.map(|mut it| it.finish());
        self.plan.matching.combine((&left?, Some(&lefts)), (&right?, &rights))
    }
}

impl Pairing for Pairs<'_> {
    fn is_full(&self) -> bool {
        self.len.max(self.keys) >= self.most || self.rows.iter().any(|it| it.is_full(usize::MAX))
    }

    fn start(&mut self, left: &Packed) -> Result<()> {
        self.add(LEFT, left)
    }

    fn pair(&mut self, right: &Packed) -> Result<()> {
        self.add(RIGHT, right)?;
        self.put([true, true]);
        Ok(())
    }

    fn unmatched(&mut self, side: usize, row: &Packed) -> Result<()> {
        if self.plan.matching.sides[side].is_kept {
            self.add(side, row)?;
            self.put([side == LEFT, side == RIGHT]);
        }
        Ok(())
    }
}
