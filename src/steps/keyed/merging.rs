//! Merging any number of [states](super::grouping) into one for each key.
//!
//! Past the memory budget they are sorted by key, so that the states of a group come together.
//! So they are while keys hardly ever come again: a table would then only cost time, on one core.
//! The states of one key always keep their order, since some aggregates depend on it.

use std::sync::Arc;

use arrow::array::RecordBatch;

use super::rarity::Rarity;
use super::{Grouping, Groups};
use crate::error::Result;
use crate::row::batch;
use crate::state::{Block, Merge, Reservation, Sorter};
use crate::step::Output;

/// So many groups no longer fit a core's cache, and are enough to tell how rare keys are.
const MANY: usize = 1 << 17;
/// The first few batches may each be one core's totals, in which no key can come again.
const TELLING_BATCHES: usize = 16;

pub(crate) struct Merger {
    grouping: Arc<Grouping>,
    groups: Option<Groups>,
    reservation: Reservation,
    /// The states that did not fit, if any.
    spilled: Option<Sorter>,
    /// How many states it has been given, and in how many batches.
    given: usize,
    batches: usize,
    /// While there is one, states go straight to `spilled`.
    rarity: Option<Rarity>,
}

impl Merger {
    /// Starts from `groups`.
    pub fn new(grouping: &Arc<Grouping>, groups: Option<Groups>) -> Self {
        let reservation = grouping.store.budget.table();
        let grouping = Arc::clone(grouping);
        Self { grouping, groups, reservation, spilled: None, given: 0, batches: 0, rarity: None }
    }

    pub fn is_empty(&self) -> bool {
        self.groups.is_none() && self.spilled.is_none()
    }

    pub async fn push(&mut self, states: &RecordBatch) -> Result<()> {
        (self.given, self.batches) = (self.given + states.num_rows(), self.batches + 1);
        self.rarity.take_if(|rarity| !rarity.holds_after(states));
        if let Some(sorter) = self.spilled.as_mut().filter(|_| self.rarity.is_some()) {
            return sorter.push(states).await;
        }
        let groups = Groups::get(&mut self.groups, &self.grouping)?;
        groups.merge(states)?;
        if self.batches >= TELLING_BATCHES && groups.len() > MANY.max(self.given / 10 * 9) {
            return self.start_sorting().await;
        }
        self.make_room().await
    }

    async fn start_sorting(&mut self) -> Result<()> {
        let Some(groups) = self.groups.take() else { return Ok(()) };
        let states = groups.unload(Groups::into_states).await?;
        let mut sorter = self.sorter_with_all().await?;
        sorter.push(&states).await?;
        let rarity = Rarity::new(&self.grouping.key_fields, &states.slice(0, MANY))?;
        self.rarity = self.reservation.try_resize(rarity.size()).then_some(rarity);
        self.spilled = Some(sorter);
        Ok(())
    }

    /// Like [`push`](Self::push), for input rows.
    pub async fn add(&mut self, rows: RecordBatch, output: &mut Output) -> Result<()> {
        self.rarity = None;
        if rows.num_rows() > 0 {
            Groups::get(&mut self.groups, &self.grouping)?.add(rows, output)?;
        }
        self.make_room().await
    }

    async fn make_room(&mut self) -> Result<()> {
        if !self.reservation.try_resize(self.groups.as_ref().map_or(0, Groups::size)) {
            self.spilled = Some(self.sorter_with_all().await?);
        }
        Ok(())
    }

    /// Ends the input, and leaves the merger empty.
    pub async fn results(&mut self) -> Result<Results> {
        if self.spilled.is_some() {
            return self.sorted_groups().await.map(|groups| Results::Unfinished(Box::new(groups)));
        }
        (self.given, self.batches) = (0, 0);
        let order = &self.grouping.results_by_key;
        let results = match self.groups.take() {
            None => Results::Few(None),
            Some(groups) if groups.are_few() => {
                Results::Few(Some(order.sort(&groups.into_results()?)?))
            }
            Some(groups) => {
                let mut sorter = Sorter::new(order, &self.grouping.store);
                sorter.push(&groups.unload(Groups::into_results).await?).await?;
                self.reservation.release();
                Results::Many(sorter.finish().await?)
            }
        };
        self.reservation.release();
        Ok(results)
    }

    /// Like [`results`](Self::results), but the groups stay unfinished until they are asked for.
    pub async fn sorted_groups(&mut self) -> Result<SortedGroups> {
        (self.given, self.batches, self.rarity) = (0, 0, None);
        let merge = Some(self.sorter_with_all().await?.finish().await?);
        Ok(SortedGroups { grouping: Arc::clone(&self.grouping), merge, last: None, open: None })
    }

    async fn sorter_with_all(&mut self) -> Result<Sorter> {
        let new = || Sorter::new(&self.grouping.states_by_key, &self.grouping.store);
        let mut sorter = self.spilled.take().unwrap_or_else(new);
        if let Some(groups) = self.groups.take() {
            sorter.push(&groups.unload(Groups::into_states).await?).await?;
        }
        self.reservation.release();
        Ok(sorter)
    }
}

/// Rows in order, a batch at a time.
pub(crate) enum Results {
    Few(Option<RecordBatch>),
    Many(Merge),
    Unfinished(Box<SortedGroups>),
}

impl Results {
    pub async fn next(&mut self) -> Result<Option<RecordBatch>> {
        match self {
            Self::Few(rows) => Ok(rows.take()),
            Self::Many(merge) => {
                let rows = merge.next_batch().await?;
                if rows.is_none() {
                    *self = Self::Few(None);
                }
                Ok(rows)
            }
            Self::Unfinished(groups) => groups.next().await?.map(Groups::into_results).transpose(),
        }
    }

    /// Whether it is known already that no more rows follow.
    pub fn have_ended(&self) -> bool {
        match self {
            Self::Few(rows) => rows.is_none(),
            Self::Many(_) => false,
            Self::Unfinished(groups) => groups.merge.is_none(),
        }
    }
}

/// Groups in order of key, each of which has had all its states.
pub(crate) struct SortedGroups {
    grouping: Arc<Grouping>,
    /// `None` once the last groups have been given.
    merge: Option<Merge>,
    /// The last key that `merge` has given, and its group.
    last: Option<Vec<u8>>,
    open: Option<Groups>,
}

impl SortedGroups {
    async fn next(&mut self) -> Result<Option<Groups>> {
        while let Some(merge) = &mut self.merge {
            let Some(states) = merge.next_batch().await? else { break };
            let starts = self.grouping.states_by_key.key_starts(&states, &mut self.last)?;
            let Some(start) = starts.set_indices().last() else {
                self.add(&states)?;
                continue;
            };
            // Every group before the last key is complete.
            self.add(&states.slice(0, start))?;
            let complete = self.open.take();
            self.add(&states.slice(start, states.num_rows() - start))?;
            if complete.is_some() {
                return Ok(complete);
            }
        }
        self.merge = None;
        Ok(self.open.take())
    }

    fn add(&mut self, states: &RecordBatch) -> Result<()> {
        match states.num_rows() {
            0 => Ok(()),
            _ => Groups::get(&mut self.open, &self.grouping)?.merge(states),
        }
    }

    /// The states that are left, for a checkpoint.
    pub fn blocks(&mut self) -> Result<Vec<Block>> {
        let open = self.open.take().map(Groups::into_states).transpose()?;
        open.iter().try_for_each(|states| self.add(states))?;
        let rest = self.merge.iter().flat_map(Merge::blocks);
        Ok(open.and_then(Block::in_passing).into_iter().chain(rest).collect())
    }
}

/// States as blocks, oldest first. A checkpoint writes only those that are new.
#[derive(Default)]
pub(crate) struct StateLog {
    pub blocks: Vec<Block>,
    /// The bytes that it had when each key was last in it once, and those added since.
    compacted: usize,
    added: usize,
}

impl StateLog {
    pub async fn add(&mut self, states: &RecordBatch, grouping: &Grouping) -> Result<()> {
        let block_size = grouping.store.budget.working_size().min(batch::MOST_BYTES);
        for slice in batch::slices(states, batch::rows_in(block_size, states)) {
            self.added += batch::size(&slice);
            grouping.store.append(&mut self.blocks, slice).await?;
        }
        Ok(())
    }

    /// Merges the states of each key once the log has tripled. That keeps its size in proportion
    /// to the keys, and the work in proportion to what is added.
    pub async fn compact(&mut self, grouping: &Arc<Grouping>) -> Result<()> {
        const SMALL: usize = 32 << 10;
        if self.added <= 2 * self.compacted.max(SMALL) {
            return Ok(());
        }
        let mut merger = Merger::new(grouping, None);
        for block in std::mem::take(self).blocks {
            merger.push(&block.load().await?).await?;
            tokio::task::consume_budget().await;
        }
        let mut sorted = merger.sorted_groups().await?;
        while let Some(groups) = sorted.next().await? {
            self.add(&groups.into_states()?, grouping).await?;
            tokio::task::consume_budget().await;
        }
        self.compacted = std::mem::take(&mut self.added);
        Ok(())
    }
}
