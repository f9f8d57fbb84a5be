//! Running a query for each input row, and joining the two.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::interleave_record_batch;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;

use super::work::{Done, Piece, Work};
use crate::database::{Found, Statement, Turn, fetch, refusal};
use crate::error::Result;
use crate::row::batch;
use crate::state::{Block, KeyTable};
use crate::sync::Lock;

/// What an input row and the rows that were found for it give.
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
pub(super) struct Streaming {
    pub query: Statement,
    pub found: SchemaRef,
    pub joined: Option<Joined>,
}

#[async_trait]
impl Work for Streaming {
    async fn apply(&self, turn: &mut Turn, pieces: &[Piece]) -> Result<Done> {
        let Piece { rows, fitted } = Piece::joined(pieces)?;
        // `next` is the first input row that has not been given yet.
        let (mut read, mut next) = (0, 0);
        let mut join = |found: Found, end: u32| {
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

/// For small results. It asks once for each distinct key.
pub(super) struct Caching {
    pub query: Statement,
    pub found: SchemaRef,
    pub joined: Joined,
    pub wanted: Wanted,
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
