//! The stages of a fuzzy match: one gathers the table, and all cores search it.

use std::borrow::Cow;
use std::fmt::Write;
use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, AsArray, Float64Array, Int64Array, RecordBatch, StringViewArray, StringViewBuilder,
    UInt32Array,
};
use arrow::compute::concat_batches;
use arrow::datatypes::SchemaRef;
use tokio::task::spawn_blocking;

use crate::error::{Error, Result};
use crate::row::{Value, batch};
use crate::state::{Reservation, Store};
use crate::step::{Flow, Input, Output, Snapshot, Step};
use crate::steps::join::{LEFT, RIGHT};
use crate::text::{Likeness, Scorer};

const COMPARISONS_A_TURN: usize = 20_000;

pub(super) struct Search {
    /// Where the input and the table have their texts.
    pub texts: [usize; 2],
    pub table: SchemaRef,
    /// The table's fields to add.
    pub fields: Vec<usize>,
    pub measure: Likeness,
    pub ignores_case: bool,
    pub scores: RangeInclusive<f64>,
    pub most: usize,

    pub gives_score: bool,
    pub separator: Option<String>,
}

struct Table {
    search: Arc<Search>,
    rows: RecordBatch,
    /// [Prepared](Search::prepare).
    texts: StringViewArray,
}

/// A row of the table, and its score.
type Match = (u32, f64);

/// Input rows, and the table to look for them in.
struct Question(Arc<Table>, RecordBatch);

impl Search {
    fn prepare<'a>(&self, text: &'a str) -> Cow<'a, str> {
        match self.ignores_case {
            true => self.measure.prepare(&text.to_lowercase()).into_owned().into(),
            false => self.measure.prepare(text),
        }
    }
}

impl Table {
    /// Blocks.
    fn new(search: Arc<Search>, batches: &[RecordBatch]) -> Result<Self> {
        let rows = concat_batches(&search.table, batches)?;
        let texts = rows.column(search.texts[RIGHT]).as_string_view().iter();
        let texts = texts.map(|text| Some(search.prepare(text?))).collect();
        Ok(Self { search, rows, texts })
    }

    fn find(&self, text: &str, scorer: &mut Scorer, found: &mut Vec<Match>) {
        let Search { measure, scores, most, .. } = &*self.search;
        let (text, mut enough) = (self.search.prepare(text), *scores.end());
        for (row, other) in (0..).zip(&self.texts) {
            let score = other.map(|other| scorer.score(*measure, other, &text, enough));
            if let Some(score) = score.filter(|it| scores.contains(it) && *it <= enough) {
                found.push((row, score));
                if *most == 1 && measure.is_distance() {
                    enough = score - 1.0;
                }
            }
        }
        let rank = |(_, score): &Match| if measure.is_distance() { *score } else { -score };
        let by_rank = |a: &Match, b: &Match| rank(a).total_cmp(&rank(b)).then(a.0.cmp(&b.0));
        if found.len() > *most {
            found.select_nth_unstable_by(*most, by_rank);
            found.truncate(*most);
        }
        found.sort_unstable_by(by_rank);
    }

    fn answer(&self, rows: &RecordBatch, output: &mut Output) -> Result<()> {
        let (mut scorer, mut found) = (Scorer::default(), Vec::new());
        let (mut lefts, mut matches) = (Vec::new(), Vec::new());
        for (row, text) in (0..).zip(rows.column(self.search.texts[LEFT]).as_string_view()) {
            if let Some(text) = text {
                self.find(text, &mut scorer, &mut found);
            }
            matches.extend(found.is_empty().then_some(None));
            matches.extend(found.drain(..).map(Some));
            lefts.resize(matches.len(), row);
        }
        let added = self.added(&matches)?;
        match &self.search.separator {
            Some(separator) => {
                let lists = added.iter().map(|column| listed(column, &lefts, separator));
                let columns = rows.columns().iter().cloned().chain(lists);
                output.put_columns(columns.collect(), rows.num_rows())
            }
            None => {
                let columns = batch::take(rows, &lefts.into())?.into_parts().1;
                output.put_columns([columns, added].concat(), matches.len())
            }
        }
    }

    fn added(&self, matches: &[Option<Match>]) -> Result<Vec<ArrayRef>> {
        let rights = UInt32Array::from_iter(matches.iter().map(|it| it.map(|(row, _)| row)));
        let mut added =
            batch::take(&self.rows.project(&self.search.fields)?, &rights)?.into_parts().1;
        let scores = matches.iter().map(|it| it.map(|(_, score)| score));
        if self.search.gives_score {
            added.push(match self.search.measure.is_distance() {
                true => Arc::new(Int64Array::from_iter(scores.map(|it| Some(it? as i64)))),
                false => Arc::new(Float64Array::from_iter(scores)),
            });
        }
        Ok(added)
    }
}

/// One text for each run of values that belong to the same row. Nulls are left out.
fn listed(values: &ArrayRef, rows: &[u32], separator: &str) -> ArrayRef {
    let (mut lists, mut list, mut start) = (StringViewBuilder::new(), String::new(), 0);
    for run in rows.chunk_by(|a, b| a == b) {
        list.clear();
        let mut before = None;
        let values = (start..start + run.len()).map(|at| Value::at(values, at));
        for value in values.filter(|it| *it != Value::Null) {
            write!(list, "{}{value}", before.replace(separator).unwrap_or_default()).ok();
        }
        lists.append_option(before.map(|_| &list));
        start += run.len();
    }
    Arc::new(lists.finish())
}

pub(super) struct Gathering {
    search: Arc<Search>,
    batches: Vec<RecordBatch>,
    size: usize,
    reservation: Reservation,
    table: Option<Arc<Table>>,
}

impl Gathering {
    pub fn new(search: &Arc<Search>, store: &Store) -> Self {
        let (search, reservation) = (Arc::clone(search), store.budget.table());
        Self { search, batches: Vec::new(), size: 0, reservation, table: None }
    }
}

impl Step for Gathering {
    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        if let Some(table) = &self.table {
            let Some(rows) = input.port(LEFT).get_batch() else {
                return Ok(if input.is_ended() { Flow::Done } else { Flow::NeedPort(LEFT) });
            };
            output.put_item(Question(Arc::clone(table), rows), batch::MOST_BYTES);
        } else if let Some(rows) = input.port(RIGHT).get_batch() {
            // The rows are held as they came, as one batch, and as prepared texts.
            self.size += 3 * batch::size(&rows);
            if !self.reservation.try_resize(self.size) {
                let advice = "raise the limit, or drop rows or fields from the table";
                return Err(Error::new("the table does not fit the memory limit").help(advice));
            }
            self.batches.push(batch::compact(&rows)?);
        } else if input.port(RIGHT).is_ended() {
            let (search, batches) = (Arc::clone(&self.search), std::mem::take(&mut self.batches));
            let table = spawn_blocking(move || Table::new(search, &batches)).await??;
            self.table = Some(Arc::new(table));
        } else {
            return Ok(Flow::NeedPort(RIGHT));
        }
        Ok(Flow::Continue)
    }

    async fn snapshot(&mut self, to: &mut Snapshot) -> Result<()> {
        let rows = self.batches.iter().chain(self.table.iter().map(|table| &table.rows));
        rows.filter(|it| it.num_rows() > 0).for_each(|rows| to.put_unread(RIGHT, rows.clone()));
        Ok(())
    }
}

/// Holds the rows for later turns.
#[derive(Default)]
pub(super) struct Searching(Option<Question>);

impl Step for Searching {
    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        let Some(Question(table, rows)) = self.0.take().or_else(|| input.get_item()) else {
            return Ok(Flow::NeedInput);
        };
        let count = (COMPARISONS_A_TURN / (table.rows.num_rows() + 1) + 1).min(rows.num_rows());
        table.answer(&rows.slice(0, count), output)?;
        let rest = rows.slice(count, rows.num_rows() - count);
        self.0 = (rest.num_rows() > 0).then_some(Question(table, rest));
        Ok(Flow::Continue)
    }

    fn can_snapshot(&self) -> bool {
        self.0.is_none()
    }
}
