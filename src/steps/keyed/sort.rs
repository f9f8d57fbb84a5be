use std::sync::Arc;

use arrow::compute::SortOptions;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use super::shortlist::{self, ShortlistStage};
use crate::error::{Error, Result, every};
use crate::row::batch;
use crate::state::{Merge, Order, Piece, Sorter, Store};
use crate::step::{
    Binder, Bound, Cargo, Flow, Input, Leg, Output, Reads, Route, Snapshot, Spread, Step,
    StepConfig,
};
use crate::steps::strings;

/// Puts rows in order. Rows with equal keys keep theirs.
///
/// Text is ordered by code point. Nulls come last unless the key says otherwise.
///
/// ```
/// use samovar::steps::Sort;
///
/// let ranked = Sort::new(["country", "revenue desc nulls first"]);
/// ```
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Sort {
    /// Fields, each of which may be followed by `asc` or `desc`, and by `nulls first` or
    /// `nulls last`.
    keys: Vec<String>,
}

impl Sort {
    /// Sorts by these keys, such as `revenue desc`.
    pub fn new(keys: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { keys: strings(keys) }
    }
}

/// Reads a key such as `revenue desc`. `field` gives the position of a name.
pub(crate) fn sort_key(
    text: &str,
    mut field: impl FnMut(&str) -> Result<usize>,
) -> Result<(usize, SortOptions)> {
    // A field may really be called "product desc".
    if let Ok(position) = field(text) {
        return Ok((position, Order::ASCENDING));
    }
    let mut name = text.trim();
    let mut strip = |words: &str| {
        let rest = name.len().checked_sub(words.len()).and_then(|at| name.split_at_checked(at));
        let rest = rest.filter(|(_, end)| end.eq_ignore_ascii_case(words));
        rest.map(|(rest, _)| name = rest.trim_end()).is_some()
    };
    let nulls_first = !strip(" nulls last") && strip(" nulls first");
    let descending = !strip(" asc") && strip(" desc");
    Ok((field(name.trim_matches('"'))?, SortOptions { descending, nulls_first }))
}

#[async_trait]
impl StepConfig for Sort {
    async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
        if self.keys.is_empty() {
            return Err(Error::invalid("there is nothing to sort by").help("list some fields"));
        }
        let keys = every(self.keys.iter().map(|text| sort_key(text, |name| binder.field(name))))?;
        let (input, store) = (binder.input(), binder.store());
        let order = Order::new(&input, &keys)?;
        let mut bound = Bound { heeds_wants: true, ..Bound::new(Arc::clone(&input)) }.resumable();
        if let Some(rows) = binder.wanted.first.filter(|rows| *rows <= shortlist::MOST_ROWS) {
            let stage = ShortlistStage::new(&order, rows);
            let shape = format!("the first {rows} by {}", self.keys.join(", "));
            bound = bound.resumable_as(shape).concurrent_stage(move || stage.clone());
        }
        let bound = sorting(bound, Arc::clone(&order), store.clone());
        let legs = Arc::new(move |_: &Bound, _| Ok(vec![by_ranges(&input, &order, &store)]));
        Ok(bound
            .reads(Reads::NamedAndPassesTheRest)
            .blocking()
            .spreads(Spread::Legs { legs, ignores_order: false })
            .single("each would sort only its share, and one sorts on all cores already"))
    }
}

fn sorting(bound: Bound, order: Arc<Order>, store: Store) -> Bound {
    bound
        .stage(move || SortStage { sorter: Sorter::new(&order, &store), merge: None })
        .concurrent_stage(|| GatherStage)
}

/// A sort of rows that are in many tasks.
pub(in crate::steps) fn by_ranges(schema: &SchemaRef, order: &Arc<Order>, store: &Store) -> Leg {
    let inlet = Route::Ranges(Arc::clone(order)).of(schema, Cargo::Rows);
    let bound = sorting(Bound::new(Arc::clone(schema)), Arc::clone(order), store.clone());
    Leg::new([inlet], &bound.stages, schema)
}

struct SortStage {
    sorter: Sorter,
    merge: Option<Merge>,
}

impl Step for SortStage {
    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        if let Some(merge) = &mut self.merge {
            return put_next_piece(merge, output).await;
        }
        if let Some(rows) = input.get_batch() {
            self.sorter.push(&rows).await?;
        } else if input.is_ended() {
            self.merge = Some(self.sorter.finish().await?);
            return Ok(Flow::Continue);
        }
        Ok(Flow::NeedInput)
    }

    async fn snapshot(&mut self, to: &mut Snapshot) -> Result<()> {
        let blocks = match &self.merge {
            Some(merge) => merge.blocks(),
            None => self.sorter.blocks().await?,
        };
        to.put_unread_blocks(0, blocks);
        Ok(())
    }
}

/// One turn of a stage that feeds a [`GatherStage`].
pub(super) async fn put_next_piece(merge: &mut Merge, output: &mut Output) -> Result<Flow> {
    let Some(piece) = merge.next().await? else { return Ok(Flow::Done) };
    output.put_item(piece, batch::MOST_BYTES);
    Ok(Flow::Continue)
}

/// Turns the pieces of a merge into rows. Rows that come ready-made pass.
pub(super) struct GatherStage;

impl Step for GatherStage {
    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        let gathered = input.get_item::<Piece>().map(|piece| piece.sort()).transpose()?;
        gathered.or_else(|| input.get_batch()).map_or(Ok(()), |rows| output.put_batch(rows))?;
        Ok(Flow::NeedInput)
    }
}
