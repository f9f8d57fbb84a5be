//! The running half of `group_by`.
//!
//! Each core totals the rows that it gets, and hands on *states*: rows of a key and its unfinished
//! aggregates. One stage merges those. Past the memory budget it sorts them by key instead, so
//! that the states of a group come together.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{FieldRef, Schema, SchemaRef};
use tokio::task::spawn_blocking;

use super::sort::put_next_piece;
use crate::error::Result;
use crate::expr::{Accumulators, Aggregates};
use crate::row::{batch, types};
use crate::state::{KeyTable, Merge, Order, Reservation, Sorter, Store};
use crate::step::{Flow, Input, Output, Step};

pub(super) struct Plan {
    keys: Vec<usize>,
    key_fields: Vec<FieldRef>,
    aggregates: Arc<Aggregates>,
    states: SchemaRef,
    pub results: SchemaRef,
    states_by_key: Arc<Order>,
    results_by_key: Arc<Order>,
    store: Store,
}

impl Plan {
    pub fn new(
        keys: Vec<usize>,
        key_fields: Vec<FieldRef>,
        aggregates: Aggregates,
        store: Store,
    ) -> Result<Arc<Self>> {
        let results =
            types::schema_of(key_fields.iter().cloned().chain(aggregates.result_fields()))?;
        let states: Vec<_> = key_fields.iter().cloned().chain(aggregates.state_fields()).collect();
        let states = Arc::new(Schema::new(states));
        Ok(Arc::new(Self {
            states_by_key: Order::ascending(&states, 0..keys.len())?,
            results_by_key: Order::ascending(&results, 0..keys.len())?,
            aggregates: Arc::new(aggregates),
            keys,
            key_fields,
            states,
            results,
            store,
        }))
    }
}

/// Groups in memory.
struct Groups {
    plan: Arc<Plan>,
    keys: KeyTable,
    accumulators: Accumulators,
}

impl Groups {
    /// The groups in `slot`, which are made if there are none.
    fn get<'a>(slot: &'a mut Option<Self>, plan: &Arc<Plan>) -> Result<&'a mut Self> {
        Ok(match slot {
            Some(groups) => groups,
            None => slot.insert(Self {
                plan: Arc::clone(plan),
                keys: KeyTable::new(&plan.key_fields),
                accumulators: plan.aggregates.accumulators()?,
            }),
        })
    }

    fn merge(&mut self, states: &RecordBatch) -> Result<()> {
        let (keys, state) = states.columns().split_at(self.plan.keys.len());
        let numbers = self.keys.insert(keys, states.num_rows())?;
        self.accumulators.merge(state, &numbers, self.keys.len())
    }

    fn size(&self) -> usize {
        self.keys.size_when_grown() + 2 * self.accumulators.size()
    }

    fn into_states(self) -> Result<RecordBatch> {
        let count = self.keys.len();
        let columns = [self.keys.into_columns()?, self.accumulators.take_state()?].concat();
        batch::new(Arc::clone(&self.plan.states), columns, count)
    }

    fn into_results(self) -> Result<RecordBatch> {
        let count = self.keys.len();
        let columns = self.accumulators.finish(self.keys.into_columns()?, count)?;
        batch::new(Arc::clone(&self.plan.results), columns, count)
    }
}

pub(super) struct PartialStage {
    plan: Arc<Plan>,
    groups: Option<Groups>,
    reservation: Reservation,
}

impl PartialStage {
    pub fn new(plan: &Arc<Plan>) -> Self {
        Self { plan: Arc::clone(plan), groups: None, reservation: plan.store.budget.table() }
    }
}

impl Step for PartialStage {
    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        let mut is_full = false;
        if let Some(rows) = input.get_batch() {
            let (rows, arguments) =
                output.isolate(rows, |rows| self.plan.aggregates.arguments(rows))?;
            if rows.num_rows() > 0 {
                let groups = Groups::get(&mut self.groups, &self.plan)?;
                let numbers =
                    groups.keys.insert(&batch::columns(&rows, &self.plan.keys), rows.num_rows())?;
                groups.accumulators.update(&arguments, &numbers, groups.keys.len())?;
                // With this many groups, few rows share one, and the final stage needs the room.
                let size = groups.size();
                is_full = size > self.plan.store.budget.working_size() * 4
                    || !self.reservation.try_resize(size);
            }
        }
        if let Some(groups) = self.groups.take_if(|_| is_full || input.is_ended()) {
            output.put_batch(groups.into_states()?)?;
            self.reservation.release();
        }
        Ok(Flow::NeedInput)
    }
}

pub(super) struct FinalStage {
    plan: Arc<Plan>,
    groups: Option<Groups>,
    reservation: Reservation,
    phase: Phase,
}

enum Phase {
    /// With the states that did not fit, if any.
    Merging(Option<Sorter>),
    /// The results, in order.
    Emitting(Merge),
    /// The states, in order, and the last key that they have given.
    Finishing(Merge, Option<Vec<u8>>),
}

impl FinalStage {
    pub fn new(plan: &Arc<Plan>) -> Self {
        let reservation = plan.store.budget.table();
        Self { plan: Arc::clone(plan), groups: None, reservation, phase: Phase::Merging(None) }
    }

    /// Moves the groups in memory to `sorter`, in the form that `rows` gives them.
    async fn unload(
        &mut self,
        sorter: &mut Sorter,
        rows: fn(Groups) -> Result<RecordBatch>,
    ) -> Result<()> {
        if let Some(groups) = self.groups.take() {
            let is_quick = groups.size() < batch::MOST_BYTES;
            let rows =
                if is_quick { rows(groups) } else { spawn_blocking(move || rows(groups)).await? };
            sorter.push(&rows?).await?;
        }
        self.reservation.release();
        Ok(())
    }

    async fn end_merging(&mut self, spilled: Option<Sorter>) -> Result<Phase> {
        if let Some(mut sorter) = spilled {
            self.unload(&mut sorter, Groups::into_states).await?;
            return Ok(Phase::Finishing(sorter.finish().await?, None));
        }
        if self.plan.keys.is_empty() && self.groups.is_none() {
            let groups = Groups::get(&mut self.groups, &self.plan)?;
            groups.keys.insert(&[], 1)?;
            groups.accumulators.touch(1)?;
        }
        let mut sorter = Sorter::new(&self.plan.results_by_key, &self.plan.store);
        self.unload(&mut sorter, Groups::into_results).await?;
        Ok(Phase::Emitting(sorter.finish().await?))
    }

    fn put_results(&mut self, output: &mut Output) -> Result<()> {
        self.groups.take().map_or(Ok(()), |groups| output.put_batch(groups.into_results()?))
    }
}

impl Step for FinalStage {
    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        match (&mut self.phase, input.get_batch()) {
            (Phase::Merging(spilled), Some(states)) => {
                let groups = Groups::get(&mut self.groups, &self.plan)?;
                groups.merge(&states)?;
                if !self.reservation.try_resize(groups.size()) {
                    let new = || Sorter::new(&self.plan.states_by_key, &self.plan.store);
                    let mut sorter = spilled.take().unwrap_or_else(new);
                    self.unload(&mut sorter, Groups::into_states).await?;
                    self.phase = Phase::Merging(Some(sorter));
                }
            }
            (Phase::Merging(_), None) if !input.is_ended() => return Ok(Flow::NeedInput),
            (Phase::Merging(spilled), None) => {
                let spilled = spilled.take();
                self.phase = self.end_merging(spilled).await?;
            }
            (Phase::Emitting(merge), _) => return put_next_piece(merge, output).await,
            (Phase::Finishing(merge, last), _) => {
                let Some(mut states) = merge.next_batch().await? else {
                    return self.put_results(output).map(|()| Flow::Done);
                };
                // Every group before the last key is complete.
                if let Some(start) =
                    self.plan.states_by_key.key_starts(&states, last)?.set_indices().last()
                {
                    if start > 0 {
                        Groups::get(&mut self.groups, &self.plan)?
                            .merge(&states.slice(0, start))?;
                    }
                    self.put_results(output)?;
                    states = states.slice(start, states.num_rows() - start);
                }
                Groups::get(&mut self.groups, &self.plan)?.merge(&states)?;
            }
        }
        Ok(Flow::Continue)
    }
}
