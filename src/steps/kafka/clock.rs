//! The stage that keeps a watermark for each partition, and passes on the least.

use std::collections::BTreeMap;

use arrow::array::RecordBatch;
use serde::{Deserialize, Serialize};

use super::consumer::Dealing;
use crate::error::Result;
use crate::row::Time;
use crate::step::{Context, Flow, Input, Output, Shard, Snapshot, Step};

/// What the stage before hands over.
pub(super) struct Timed {
    pub rows: RecordBatch,
    /// The greatest event time among them, for each partition.
    pub greatest: BTreeMap<i32, Time>,
    /// Each partition that has not ended, and whether it is idle.
    pub open: Vec<(i32, bool)>,
}

/// What a copy keeps in a checkpoint.
#[derive(Default, Serialize, Deserialize)]
struct Saved {
    greatest: BTreeMap<i32, Time>,
}

pub(super) struct ClockStage {
    /// In microseconds.
    delay: i64,
    shard: Shard,
    saved: Saved,
}

impl ClockStage {
    pub fn new(delay: i64, shard: Shard) -> Self {
        Self { delay, shard, saved: Saved::default() }
    }

    fn watermark(&self, partition: i32) -> Time {
        let greatest = self.saved.greatest.get(&partition).unwrap_or(&Time::MIN);
        Time::from_micros(greatest.micros().saturating_sub(self.delay))
    }
}

/// Raises a partition's greatest time.
pub(super) fn note(greatest: &mut BTreeMap<i32, Time>, partition: i32, time: Time) {
    greatest.entry(partition).and_modify(|it| *it = time.max(*it)).or_insert(time);
}

impl Step for ClockStage {
    async fn init(&mut self, context: &mut Context) -> Result<()> {
        let dealing = Dealing { copy: context.copy(), copies: context.copies(), shard: self.shard };
        let all = context.restored().all::<Saved>()?.into_iter().flat_map(|it| it.greatest);
        self.saved.greatest = all.filter(|(partition, _)| dealing.owns(*partition)).collect();
        Ok(())
    }

    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        let Some(Timed { rows, greatest, open }) = input.get_item() else {
            return Ok(Flow::NeedInput);
        };
        output.put_batch(rows)?;
        for (partition, time) in greatest {
            note(&mut self.saved.greatest, partition, time);
        }
        let active = open.iter().filter(|(_, is_idle)| !is_idle);
        match active.map(|(partition, _)| self.watermark(*partition)).min() {
            Some(least) => output.put_watermark(least)?,
            // The watermark must not depend on which partition happened to go idle last.
            None => {
                let most = self.saved.greatest.keys().map(|it| self.watermark(*it)).max();
                most.map_or(Ok(()), |most| output.put_watermark(most))?;
                output.put_idle()?;
            }
        }
        Ok(Flow::NeedInput)
    }

    async fn snapshot(&mut self, to: &mut Snapshot) -> Result<()> {
        to.put(&self.saved)
    }
}
