//! The first rows of each window.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::FieldRef;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::error::{Error, Result, every};
use crate::row::{batch, types};
use crate::state::{Order, Sorter, Store};
use crate::step::{Binder, Setting};
use crate::steps::keyed::{Grouping, Results, sort_key};
use crate::steps::strings;

/// Which rows of each [`Window`](super::Window) to keep. They come in order of `per`, then of
/// rank. Of rows that tie, the one with the lesser key goes first.
///
/// ```
/// use samovar::steps::Top;
///
/// let podium = Top::new(3, ["hits desc"]).per(["country"]);
/// ```
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Top {
    /// How many rows to keep.
    rows: Setting<u64>,
    /// Keys and aggregates to rank by, as in `sort`.
    by: Vec<String>,
    /// Keep that many for each value of these keys.
    #[serde(default)]
    per: Vec<String>,
    /// Also keep the rows that tie with the last one kept. By default, false.
    #[serde(default)]
    ties: bool,
}

impl Top {
    /// Keeps the first `rows` rows in this order, such as `hits desc`.
    pub fn new(
        rows: impl Into<Setting<u64>>,
        by: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        Self { rows: rows.into(), by: strings(by), per: Vec::new(), ties: false }
    }

    /// Keeps that many for each value of these keys.
    #[must_use]
    pub fn per(self, keys: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { per: strings(keys), ..self }
    }

    /// Also keeps the rows that tie with the last one kept.
    #[must_use]
    pub fn with_ties(self) -> Self {
        Self { ties: true, ..self }
    }

    pub(super) fn bind(&self, binder: &Binder, grouping: &Grouping) -> Result<Arc<Ranking>> {
        let (rows, results) = (binder.setting(&self.rows)?, &grouping.results);
        if rows == 0 || self.by.is_empty() {
            return Err(Error::invalid("`top` needs at least one row, and a field to rank `by`")
                .about("top"));
        }
        let per = every(self.per.iter().map(|name| {
            match types::position(results, name)? {
                key if key < grouping.keys.len() => Ok(key),
                _ => Err(Error::invalid(format!("`per` takes keys, and `{name}` is an aggregate"))
                    .about(name)),
            }
        }))?;
        let by =
            every(self.by.iter().map(|it| sort_key(it, |name| types::position(results, name))))?;
        let keys = Vec::from_iter(per.iter().map(|key| (*key, Order::ASCENDING)).chain(by));
        Ok(Arc::new(Ranking {
            rows,
            ties: self.ties,
            by_rank: Order::new(results, &keys)?,
            by_part: Order::ascending(results, per.iter().copied())?,
            per: per.iter().map(|key| Arc::clone(&results.fields()[*key])).collect(),
            store: grouping.store.clone(),
        }))
    }
}

pub(super) struct Ranking {
    pub per: Vec<FieldRef>,
    rows: u64,
    ties: bool,
    by_rank: Arc<Order>,
    by_part: Arc<Order>,
    store: Store,
}

/// Ranks the results of one window.
pub(super) struct Ranker {
    ranking: Arc<Ranking>,
    /// Until the results are in order of rank.
    sorter: Option<Sorter>,
    /// The `per` keys of the last row, and that row's rank.
    last: Option<Vec<u8>>,
    rank: u64,
    /// The keys by which the last row was ranked, and whether it was kept.
    last_ranked: Option<Vec<u8>>,
    is_kept: bool,
}

impl Ranker {
    pub fn new(ranking: &Arc<Ranking>) -> Self {
        let sorter = Some(Sorter::new(&ranking.by_rank, &ranking.store));
        let ranking = Arc::clone(ranking);
        Self { ranking, sorter, last: None, rank: 0, last_ranked: None, is_kept: false }
    }

    /// Works on about a batch of `results`, and gives any rows that are kept.
    pub async fn next(&mut self, results: &mut Results) -> Result<Option<RecordBatch>> {
        match (&mut self.sorter, &mut *results) {
            (None, _) => {}
            (Some(_), Results::Few(rows)) => {
                *rows = rows.as_ref().map(|rows| self.ranking.by_rank.sort(rows)).transpose()?;
                self.sorter = None;
            }
            (Some(sorter), _) => {
                let rows = results.next().await?;
                if let Some(rows) = &rows {
                    sorter.push(rows).await?;
                }
                if rows.is_none() || results.have_ended() {
                    *results = Results::Many(sorter.finish().await?);
                    self.sorter = None;
                }
                return Ok(None);
            }
        }
        let Some(rows) = results.next().await? else { return Ok(None) };
        let starts = self.ranking.by_part.key_starts(&rows, &mut self.last)?;
        let differences = || self.ranking.by_rank.key_starts(&rows, &mut self.last_ranked);
        let differences = self.ranking.ties.then(differences).transpose()?;
        let keep = BooleanBuffer::collect_bool(rows.num_rows(), |row| {
            self.rank = if starts.value(row) { 1 } else { self.rank + 1 };
            let ties = differences.as_ref().is_some_and(|it| !it.value(row));
            self.is_kept = self.rank <= self.ranking.rows || ties && self.is_kept;
            self.is_kept
        });
        batch::filter(&rows, keep).map(Some)
    }
}
