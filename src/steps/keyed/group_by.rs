use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::run_groups::RunGroups;
use super::runs::{NO_COPIES, Runs};
use super::sort::{GatherStage, put_next_piece};
use super::{Grouping, Groups, Merger, Results, StateLog};
use crate::error::{Error, Result};
use crate::row::types;
use crate::state::Reservation;
use crate::step::{
    Binder, Bound, Cargo, Context, Flow, Input, Leg, Occasion, Output, Reads, Route, Share,
    Snapshot, Spread, Sql, Step, StepConfig,
};
use crate::steps::strings;

/// Gives one row for each key: the keys, then the aggregates.
///
/// The input need not be sorted; the output is sorted by key. Null is a key like any other. With
/// no keys there is exactly one row, even for no input.
///
/// ```
/// use samovar::steps::GroupBy;
///
/// let totals = GroupBy::new(["country"])
///     .aggregate("orders", "count(*)")
///     .aggregate("average", "round(sum(net) / count(*), 2)");
/// ```
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct GroupBy {
    /// The fields whose values make a group.
    keys: Vec<String>,
    /// New fields, each an expression over aggregates and keys.
    aggregates: IndexMap<String, Sql>,
    /// Group only consecutive rows. Each group goes on when the keys change, so the order stays and
    /// one group is held at a time. A key that comes again later starts another group.
    consecutive: bool,
    /// With `consecutive`, give every input row, followed by the aggregates of its group.
    keep_rows: bool,
    /// Whether no input gives one row, whose keys are null. By default, only without keys.
    row_if_empty: Option<bool>,
}

impl GroupBy {
    /// Groups by these fields.
    pub fn new(keys: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { keys: strings(keys), ..Self::default() }
    }

    /// Takes all rows as one group.
    pub fn all() -> Self {
        Self::default()
    }

    /// Adds a field, such as `sum(net)`.
    #[must_use]
    pub fn aggregate(mut self, name: impl Into<String>, expression: impl Into<Sql>) -> Self {
        self.aggregates.insert(name.into(), expression.into());
        self
    }

    /// Groups only consecutive rows.
    #[must_use]
    pub fn consecutive(self) -> Self {
        Self { consecutive: true, ..self }
    }

    /// Groups only consecutive rows, and gives each of them with the aggregates of its group.
    #[must_use]
    pub fn keep_rows(self) -> Self {
        Self { keep_rows: true, ..self.consecutive() }
    }

    /// Sets whether no input gives one row.
    #[must_use]
    pub fn row_if_empty(self, gives_a_row: bool) -> Self {
        Self { row_if_empty: Some(gives_a_row), ..self }
    }

    fn bind_consecutive(
        &self,
        grouping: Arc<Grouping>,
        gives_a_row: bool,
        binder: &Binder,
    ) -> Result<Bound> {
        let input = binder.input();
        let runs = Runs::new(&input, &grouping.keys)?;
        let (output, reads, what) = match self.keep_rows {
            true => {
                let fields =
                    input.fields().iter().cloned().chain(grouping.aggregates.result_fields());
                (types::schema_of(fields)?, Reads::NamedAndPassesTheRest, "rows with")
            }
            false => (Arc::clone(&grouping.results), Reads::Named, "group"),
        };
        let kept = self.keep_rows.then(|| [input, Arc::clone(&output)]);
        Ok(Bound::new(output)
            .reads(reads)
            .blocking()
            .single(NO_COPIES)
            .resumable_as(format!("consecutive {what} {}", grouping.shape))
            .stage(move || RunGroups::new(&grouping, &runs, gives_a_row, kept.clone())))
    }
}

#[async_trait]
impl StepConfig for GroupBy {
    async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
        let grouping = Grouping::bind(binder, &self.keys, &self.aggregates)?;
        let gives_a_row = self.row_if_empty.unwrap_or(self.keys.is_empty() && !self.keep_rows);
        if self.keep_rows && (gives_a_row || !self.consecutive) {
            let error =
                Error::invalid("`keep_rows` needs `consecutive`, and excludes `row_if_empty`");
            return Err(error.about("keep_rows"));
        }
        if self.consecutive {
            return self.bind_consecutive(grouping, gives_a_row, binder);
        }
        let bound = Bound::new(Arc::clone(&grouping.results))
            .reads(Reads::Named)
            .blocking()
            .resumable_as(format!("group {}", grouping.shape));
        let bound = match grouping.keys.is_empty() {
            true => bound.single("without keys, each would total only its share"),
            false if gives_a_row => bound.single("each that got no input would give a row"),
            false => bound.shares([Share::Keys(grouping.key_fields.clone())]),
        };
        let partial = {
            let grouping = Arc::clone(&grouping);
            move || PartialStage::new(&grouping)
        };
        let bound = match grouping.aggregates.depends_on_order() {
            true => bound.stage(partial),
            false => bound.concurrent_stage(partial),
        };
        let bound = bound.spreads(spread(binder.input(), Arc::clone(&grouping), gives_a_row));
        let bound = bound.stage(move || FinalStage::new(&grouping, gives_a_row));
        Ok(bound.concurrent_stage(|| GatherStage))
    }
}

/// Each task totals its own rows, and only the states are exchanged.
fn spread(input: SchemaRef, grouping: Arc<Grouping>, gives_a_row: bool) -> Spread {
    let ignores_order = !grouping.aggregates.depends_on_order();
    let legs = Arc::new(move |bound: &Bound, occasion: Occasion| {
        let route = match occasion.keeps_order {
            _ if gives_a_row || grouping.keys.is_empty() => Route::Gather,
            true => Route::Ranges(Arc::clone(&grouping.states_by_key)),
            false => Route::Keys(grouping.key_fields.clone()),
        };
        let ((partial, rest), states) = (bound.stages.split_at(1), &grouping.states);
        Ok(vec![
            Leg::new([Route::Stay.of(&input, Cargo::Rows)], partial, states),
            Leg::new([route.of(states, Cargo::States)], rest, &bound.schema),
        ])
    });
    Spread::Legs { legs, ignores_order }
}

/// Totals the rows that one core gets, and hands on their states.
struct PartialStage {
    grouping: Arc<Grouping>,
    groups: Option<Groups>,
    reservation: Reservation,
    /// How many rows the groups have had.
    rows: usize,
    /// For so many more rows it totals each batch by itself, since few rows shared a group.
    unmerged: usize,
}

impl PartialStage {
    fn new(grouping: &Arc<Grouping>) -> Self {
        let reservation = grouping.store.budget.table();
        Self { grouping: Arc::clone(grouping), groups: None, reservation, rows: 0, unmerged: 0 }
    }
}

impl Step for PartialStage {
    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        let mut is_full = false;
        if let Some(rows) = input.get_batch() {
            let groups = Groups::get(&mut self.groups, &self.grouping)?;
            self.rows += rows.num_rows();
            groups.add(rows, output)?;
            // With this many groups, few rows share one, and the final stage needs the room.
            let size = groups.size();
            is_full = size > self.grouping.store.budget.working_size() * 4
                || !self.reservation.try_resize(size);
            if self.unmerged > 0 {
                (is_full, self.unmerged) = (true, self.unmerged.saturating_sub(self.rows));
            } else if is_full && groups.len() > self.rows / 5 * 4 {
                self.unmerged = 16 * self.rows;
            }
        }
        let is_due = is_full || input.is_flushing() || input.is_ended();
        if let Some(groups) = self.groups.take_if(|_| is_due) {
            if !groups.is_empty() {
                output.put_batch(groups.into_states()?)?;
            }
            self.reservation.release();
            self.rows = 0;
        }
        Ok(Flow::NeedInput)
    }

    fn can_snapshot(&self) -> bool {
        self.groups.is_none()
    }
}

/// Merges the states. Whatever its leg, it saves the states of the groups not yet put out.
struct FinalStage {
    grouping: Arc<Grouping>,
    merger: Merger,
    /// With checkpoints, the same states as the merger has.
    log: Option<StateLog>,
    results: Option<Results>,
    /// Whether there is a row even for no input.
    gives_a_row: bool,
}

impl FinalStage {
    fn new(grouping: &Arc<Grouping>, gives_a_row: bool) -> Self {
        let merger = Merger::new(grouping, None);
        Self { grouping: Arc::clone(grouping), merger, log: None, results: None, gives_a_row }
    }

    async fn merge(&mut self, states: &RecordBatch) -> Result<()> {
        if let Some(log) = &mut self.log {
            log.compact(&self.grouping).await?;
            log.add(states, &self.grouping).await?;
        }
        self.merger.push(states).await
    }

    async fn end_merging(&mut self) -> Result<Results> {
        if self.gives_a_row && self.merger.is_empty() {
            self.merger = Merger::new(&self.grouping, Some(Groups::of_nothing(&self.grouping)?));
        }
        match self.log.take() {
            Some(_) => Ok(Results::Unfinished(Box::new(self.merger.sorted_groups().await?))),
            None => self.merger.results().await,
        }
    }
}

impl Step for FinalStage {
    async fn init(&mut self, context: &mut Context) -> Result<()> {
        self.log = context.is_checkpointed().then(StateLog::default);
        let restored = context.restored();
        for block in restored.keyed_blocks("states") {
            let states = restored.owned_rows(&block, &self.grouping.key_fields).await?;
            if states.num_rows() > 0 {
                self.merge(&self.grouping.restored(&states)?).await?;
            }
        }
        Ok(())
    }

    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        match (&mut self.results, input.get_batch()) {
            (None, Some(states)) => self.merge(&states).await?,
            (None, None) if !input.is_ended() => return Ok(Flow::NeedInput),
            (None, None) => self.results = Some(self.end_merging().await?),
            (Some(Results::Many(merge)), _) => return put_next_piece(merge, output).await,
            (Some(results), _) => {
                results.next().await?.map_or(Ok(()), |rows| output.put_batch(rows))?;
                // A snapshot after the last row must find the step done: restored with no states,
                // one without keys would give a row again.
                if results.have_ended() {
                    return Ok(Flow::Done);
                }
            }
        }
        Ok(Flow::Continue)
    }

    async fn snapshot(&mut self, to: &mut Snapshot) -> Result<()> {
        to.put_blocks("states", self.log.iter().flat_map(|log| log.blocks.iter().cloned()));
        if let Some(Results::Unfinished(groups)) = &mut self.results {
            to.put_blocks("states", groups.blocks()?);
        }
        Ok(())
    }
}
