//! Running a query for each input row, and joining the two.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::interleave_record_batch;
use arrow::datatypes::{Field, Schema, SchemaRef};
use async_trait::async_trait;

use super::work::{Done, Piece, Work};
use super::writing::no_match;
use crate::database::{Found, Statement, Turn, fetch, refusal};
use crate::error::{Error, Result};
use crate::row::{Value, batch};
use crate::state::{Block, KeyTable};
use crate::sync::Lock;

/// What an input row and the rows that were found for it give.
#[derive(Clone)]
pub(super) struct Joined {
    pub schema: SchemaRef,
    /// Whether a row for which nothing is found is kept.
    pub keeps_all: bool,
}

impl Joined {
    fn rows(
        &self,
        input: &RecordBatch,
        origins: Vec<u32>,
        found: &RecordBatch,
    ) -> Result<RecordBatch> {
        let input = batch::take(input, &origins.into())?;
        batch::new(
            Arc::clone(&self.schema),
            [input.columns(), found.columns()].concat(),
            found.num_rows(),
        )
    }
}

/// For results of any size. Without `joined`, it gives only what is found.
#[derive(Clone)]
pub(super) struct Streaming {
    pub query: Statement,
    pub found: SchemaRef,
    pub joined: Option<Joined>,
    /// The most rows of each result that count.
    pub limit: Option<u64>,
}

impl Streaming {
    /// `seen` is the origin of the row before these, and how many rows that has had.
    fn limited(&self, mut found: Found, seen: &mut (u32, u64)) -> Result<Found> {
        let Some(limit) = self.limit else { return Ok(found) };
        let is_kept = BooleanBuffer::from_iter(found.origins.iter().map(|origin| {
            *seen = (*origin, if seen.0 == *origin { seen.1 + 1 } else { 1 });
            seen.1 <= limit
        }));
        found.origins = is_kept.set_indices().map(|at| found.origins[at]).collect();
        Ok(Found { rows: batch::filter(&found.rows, is_kept)?, ..found })
    }
}

#[async_trait]
impl Work for Streaming {
    async fn apply(&self, turn: &mut Turn, pieces: &[Piece]) -> Result<Done> {
        let Piece { rows, fitted } = Piece::joined(pieces)?;
        // `next` is the first input row that has not been given yet.
        let (mut read, mut next, mut seen) = (0, 0, (0, 0));
        let mut join = |found: Found, end: u32| {
            let found = self.limited(found, &mut seen)?;
            read += found.origins.len();
            let Some(joined) = &self.joined else { return Ok(found.rows) };
            let mut pairs = Vec::new();
            let unmatched =
                |range: Range<u32>| range.filter(|_| joined.keeps_all).map(|it| (it, None));
            for (origin, at) in found.origins.into_iter().zip(0..) {
                pairs.extend(unmatched(next..origin).chain([(origin, Some(at))]));
                next = origin + 1;
            }
            pairs.extend(unmatched(next..end));
            let (origins, matches): (Vec<u32>, Vec<Option<u32>>) = pairs.into_iter().unzip();
            joined.rows(&rows, origins, &batch::take(&found.rows, &matches.into())?)
        };
        let mut blocks =
            turn.spool(&self.query, &fitted.rows, &self.found, |it| join(it, 0)).await?;
        let nothing =
            Found { rows: RecordBatch::new_empty(Arc::clone(&self.found)), origins: Vec::new() };
        blocks.extend(Block::in_passing(join(nothing, rows.num_rows() as u32)?));
        Ok(Done { rows: blocks, read, ..Done::default() })
    }
}

/// Runs the query that is in the field at this position, in place of the one that it has.
pub(super) struct Dynamic(pub Streaming, pub usize);

#[async_trait]
impl Work for Dynamic {
    async fn apply(&self, turn: &mut Turn, pieces: &[Piece]) -> Result<Done> {
        let (all, mut done) = (Piece::joined(pieces)?, Done::default());
        for row in 0..all.rows.num_rows() {
            let sql = Value::at(all.rows.column(self.1), row).to_string();
            let query = Statement::parse(&sql, turn.session.address.dialect, None, None)?;
            query.check()?;
            let query = Statement { is_lenient: self.0.query.is_lenient, ..query };
            done.add(
                Streaming { query, ..self.0.clone() }.apply(turn, &[all.slice(row, 1)]).await?,
            );
        }
        Ok(done)
    }
}

/// Runs a query once, when it has a value for each parameter from the rows of its input.
pub(super) struct Gathering {
    pub streaming: Streaming,
    pub wanted: usize,
    pub values: Mutex<Vec<ArrayRef>>,
}

impl Gathering {
    fn mismatch(&self, found: &str) -> Error {
        Error::new(format!("the query has {} `?`, and its input has {found} values", self.wanted))
    }
}

#[async_trait]
impl Work for Gathering {
    async fn apply(&self, _: &mut Turn, pieces: &[Piece]) -> Result<Done> {
        let mut values = self.values.locked();
        let rows = pieces.iter().flat_map(|it| batch::slices(&it.fitted.rows, 1));
        for row in rows.take_while(|_| self.wanted > 0) {
            values.extend_from_slice(row.columns());
            if values.len() > self.wanted {
                return Err(self.mismatch("more"));
            }
        }
        Ok(Done::default())
    }

    async fn finish(&self, turn: &mut Turn) -> Result<Done> {
        let values = self.values.locked().clone();
        if values.len() < self.wanted {
            return Err(self.mismatch(&values.len().to_string()));
        }
        let fields = values.iter().map(|it| Field::new("", it.data_type().clone(), true));
        let rows = batch::new(Arc::new(Schema::new(Vec::from_iter(fields))), values, 1)?;
        self.streaming.apply(turn, &[Piece { fitted: rows.clone().into(), rows }]).await
    }
}

/// For small results. It asks once for each distinct key.
pub(super) struct Caching {
    pub query: Statement,
    pub found: SchemaRef,
    pub joined: Joined,
    pub wanted: Wanted,
    /// Whether a row for which nothing is found is refused.
    pub must_match: bool,
    /// How many keys and rows may be kept from one batch to the next.
    pub capacity: usize,
    pub cache: Mutex<Option<Cache>>,
}

/// Which of a row's matches.
#[derive(PartialEq)]
pub(super) enum Wanted {
    All,
    First,
    /// A row that has several is refused.
    Only,
}

pub(super) struct Cache {
    keys: KeyTable,
    /// For each key, one of the `batches` and some of its rows.
    matches: Vec<(usize, Range<usize>)>,
    /// The first is one row of nulls.
    batches: Vec<RecordBatch>,
    entries: usize,
}

impl Caching {
    fn empty_cache(&self, keys: &RecordBatch) -> Result<Cache> {
        let nothing = RecordBatch::new_empty(Arc::clone(&self.found));
        Ok(Cache {
            keys: KeyTable::new(keys.schema_ref().fields()),
            matches: Vec::new(),
            batches: vec![batch::take(&nothing, &UInt32Array::new_null(1))?],
            entries: 0,
        })
    }
}

#[async_trait]
impl Work for Caching {
    async fn apply(&self, turn: &mut Turn, pieces: &[Piece]) -> Result<Done> {
        const ROWS: usize = 8192;
        let Piece { rows, fitted } = Piece::joined(pieces)?;
        let cache = self.cache.locked().take();
        let mut cache = cache.map_or_else(|| self.empty_cache(&fitted.rows), Ok)?;
        let (numbers, new) = new_keys(&mut cache.keys, &fitted.rows)?;
        let found = fetch(turn.connection().await?, &self.query, &new, &self.found).await?;
        for mut span in found.spans(new.num_rows()) {
            if self.wanted == Wanted::Only && span.len() > 1 {
                return Err(refusal("more than one row of the table has its keys")
                    .help("add keys, or say with `order_by` which row counts"));
            }
            if self.must_match && span.is_empty() {
                return Err(no_match());
            }
            cache.entries += span.len().max(1);
            if self.wanted == Wanted::First {
                span.end = span.end.min(span.start + 1);
            }
            cache.matches.push((cache.batches.len(), span));
        }
        let mut done = Done { read: found.rows.num_rows(), ..Done::default() };
        cache.batches.extend((new.num_rows() > 0).then_some(found.rows));

        let (mut origins, mut matches) = (Vec::new(), Vec::new());
        for (origin, number) in numbers.iter().enumerate() {
            let (batch, span) = cache.matches[*number].clone();
            matches.extend((span.is_empty() && self.joined.keeps_all).then_some((0, 0)));
            matches.extend(span.map(|row| (batch, row)));
            origins.resize(matches.len(), origin as u32);
            if matches.len() >= ROWS || origin + 1 == numbers.len() && !matches.is_empty() {
                let found = interleave_record_batch(&Vec::from_iter(&cache.batches), &matches)?;
                let joined = self.joined.rows(&rows, std::mem::take(&mut origins), &found)?;
                done.rows.push(turn.session.store.keep(&joined).await?);
                matches.clear();
            }
        }
        if cache.batches.len() > 64 {
            cache.compact()?;
        }
        *self.cache.locked() = Some(cache).filter(|it| it.entries <= self.capacity);
        Ok(done)
    }
}

impl Cache {
    /// Joins the batches, since each costs time whenever rows are taken from any.
    fn compact(&mut self) -> Result<()> {
        let lengths = self.batches.iter().map(RecordBatch::num_rows);
        let starts: Vec<usize> =
            lengths.scan(0, |sum, len| Some(std::mem::replace(sum, *sum + len))).collect();
        for (batch, span) in &mut self.matches {
            let start = starts[std::mem::take(batch)];
            *span = start + span.start..start + span.end;
        }
        self.batches =
            vec![arrow::compute::concat_batches(self.batches[0].schema_ref(), &self.batches)?];
        Ok(())
    }
}

/// The number of each row's key, and the keys that the table did not have, in their order.
pub(super) fn new_keys(
    table: &mut KeyTable,
    keys: &RecordBatch,
) -> Result<(Vec<usize>, RecordBatch)> {
    let known = table.len();
    let numbers = table.insert(keys.columns(), keys.num_rows())?;
    let mut rows = vec![0; table.len() - known];
    for (number, row) in numbers.iter().zip(0u32..).filter(|(number, _)| **number >= known) {
        rows[number - known] = row;
    }
    Ok((numbers, batch::take(keys, &rows.into())?))
}
