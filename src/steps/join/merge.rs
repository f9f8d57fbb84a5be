//! Matches two sides that are sorted by their keys.
//!
//! It holds one batch of each side. Right rows with one key that reach past the end of their batch
//! are set aside as a *group*, which can spill.

use std::cmp::Ordering;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, BinaryArray, RecordBatch, UInt32Array, UInt32Builder};
use arrow::buffer::NullBuffer;
use arrow::compute::concat_batches;
use serde::{Deserialize, Serialize};

use super::matching::Matching;
use super::{Duplicates, LEFT, RIGHT};
use crate::error::{Error, Result};
use crate::row::{Row, batch};
use crate::state::{Block, Order, Store};
use crate::step::{Context, Flow, Input, Output, Snapshot, Step};

pub(super) struct MergeStep(pub Merger);

const SIDES: [&str; 2] = ["left", "right"];

/// Where a merge stands among its saved rows.
#[derive(Serialize, Deserialize)]
struct Position {
    rows: [usize; 2],
    matched_until: usize,
    /// Whether the group is complete, and which of its blocks is next.
    group: Option<(bool, usize)>,
}

impl Step for MergeStep {
    async fn init(&mut self, context: &mut Context) -> Result<()> {
        let (merger, restored) = (&mut self.0, context.restored());
        let Some(Position { rows, matched_until, group }) = restored.get()? else { return Ok(()) };
        for side in [LEFT, RIGHT] {
            for saved in restored.rows(SIDES[side]).await? {
                merger.feed(
                    side,
                    Some(batch::restored(&merger.matching.sides[side].schema, &saved)?),
                )?;
            }
            merger.cursors[side].row = rows[side];
        }
        merger.matched_until = matched_until;
        if let Some((is_complete, next)) = group {
            let blocks = restored.blocks("group");
            let key = match blocks.first() {
                Some(block) => merger.order.keys(&block.load().await?)?.value(0).to_vec(),
                None => merger.cursors[RIGHT].key().unwrap_or_default().to_vec(),
            };
            merger.group = Some(Group { key, blocks, is_complete, next });
        }
        Ok(())
    }

    async fn snapshot(&mut self, to: &mut Snapshot) -> Result<()> {
        let Merger { cursors, matched_until, group, .. } = &self.0;
        SIDES.iter().zip(cursors).for_each(|(name, cursor)| to.put_rows(name, cursor.rows.clone()));
        to.put_blocks("group", group.iter().flat_map(|group| group.blocks.clone()));
        let (rows, group) = (
            cursors.each_ref().map(|it| it.row),
            group.as_ref().map(|it| (it.is_complete, it.next)),
        );
        to.put(&Position { rows, matched_until: *matched_until, group })
    }

    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        let merger = &mut self.0;
        match merger.advance(output.batch_size()).await? {
            Turn::Rows(rows) => output.put_batch(rows)?,
            Turn::Needs(side) => match input.port(side).get_batch() {
                Some(rows) => merger.feed(side, Some(merger.matching.shape(side, &rows)?))?,
                None if input.port(side).is_ended() => merger.feed(side, None)?,
                None => return Ok(Flow::NeedPort(side)),
            },
            Turn::Done => return Ok(Flow::Done),
        }
        Ok(Flow::Continue)
    }
}

pub(super) enum Turn {
    Rows(RecordBatch),
    /// It must be [fed](Merger::feed) this side.
    Needs(usize),
    Done,
}

pub(super) struct Merger {
    matching: Arc<Matching>,
    /// Serves both sides, whose keys come first and have the same types.
    order: Arc<Order>,
    store: Store,
    cursors: [Cursor; 2],
    /// The right rows of this batch before here have been matched or passed over.
    matched_until: usize,
    group: Option<Group>,
}

struct Cursor {
    rows: RecordBatch,
    keys: BinaryArray,
    null_keys: Option<NullBuffer>,
    row: usize,
    is_ended: bool,
}

struct Group {
    key: Vec<u8>,
    blocks: Vec<Block>,
    is_complete: bool,
    /// The block that the current left row meets next.
    next: usize,
}

impl Cursor {
    fn key(&self) -> Option<&[u8]> {
        (self.row < self.keys.len()).then(|| self.keys.value(self.row))
    }

    fn is_starved(&self) -> bool {
        self.key().is_none() && !self.is_ended
    }

    /// The rows from here on that have this key.
    fn run(&self, key: &[u8]) -> Range<usize> {
        let end = (self.row..self.keys.len()).find(|row| self.keys.value(*row) != key);
        self.row..end.unwrap_or(self.keys.len())
    }
}

impl Merger {
    pub fn new(matching: &Arc<Matching>, order: &Arc<Order>, store: &Store) -> Self {
        let cursors = [LEFT, RIGHT].map(|side| Cursor {
            rows: RecordBatch::new_empty(Arc::clone(&matching.sides[side].schema)),
            keys: BinaryArray::new_null(0),
            null_keys: None,
            row: 0,
            is_ended: false,
        });
        let (matching, order, store) = (Arc::clone(matching), Arc::clone(order), store.clone());
        Self { matching, order, store, cursors, matched_until: 0, group: None }
    }

    /// Gives a side its next shaped rows, or `None` at its end.
    pub fn feed(&mut self, side: usize, rows: Option<RecordBatch>) -> Result<()> {
        let cursor = &mut self.cursors[side];
        let Some(rows) = rows else {
            cursor.is_ended = true;
            return Ok(());
        };
        let keys = self.order.keys(&rows)?;
        if let Some(index) = Order::first_too_late(&cursor.keys, &keys) {
            let keys = rows.project(&Vec::from_iter(0..self.matching.key_fields.len()))?;
            let (name, row) = (["input", "table"][side], Row { batch: &keys, index });
            return Err(Error::new(format!(
                "the {name} is not sorted by the keys: {row} comes too late"
            ))
            .help("put a `sort` before it, or use `method: hash`"));
        }
        *cursor = Cursor {
            null_keys: self.matching.null_keys(&rows),
            rows,
            keys,
            row: 0,
            is_ended: false,
        };
        if side == RIGHT {
            self.matched_until = 0;
        }
        Ok(())
    }

    /// Goes on for about `most` output rows, which may be none.
    pub async fn advance(&mut self, most: usize) -> Result<Turn> {
        if let Some(side) = [RIGHT, LEFT].into_iter().find(|side| self.cursors[*side].is_starved())
        {
            return Ok(Turn::Needs(side));
        }
        match self.group.take() {
            Some(group) if !group.is_complete => self.gather(group).await,
            Some(group) if self.cursors[LEFT].key() == Some(&group.key) => {
                self.meet(group, most).await
            }
            _ if self.cursors.iter().all(|cursor| cursor.key().is_none()) => Ok(Turn::Done),
            _ => self.match_in_batches(most),
        }
    }

    fn match_in_batches(&mut self, most: usize) -> Result<Turn> {
        let [left, right] = &mut self.cursors;
        let mut pairs = [UInt32Builder::new(), UInt32Builder::new()];
        let mut count = 0;
        let mut pair = |left: Option<usize>, right: Option<usize>| {
            pairs[LEFT].append_option(left.map(|row| row as u32));
            pairs[RIGHT].append_option(right.map(|row| row as u32));
            1
        };
        while count < most && !left.is_starved() && !right.is_starved() {
            let ordering = match (left.key(), right.key()) {
                (None, None) => break,
                (Some(_), None) => Ordering::Less,
                (None, Some(_)) => Ordering::Greater,
                _ if left.null_keys.as_ref().is_some_and(|nulls| nulls.is_null(left.row)) => {
                    Ordering::Less
                }
                (Some(left), Some(right)) => left.cmp(right),
            };
            match ordering {
                Ordering::Less => {
                    if self.matching.sides[LEFT].is_kept {
                        count += pair(Some(left.row), None);
                    }
                    left.row += 1;
                }
                Ordering::Greater => {
                    if self.matching.sides[RIGHT].is_kept && right.row >= self.matched_until {
                        count += pair(None, Some(right.row));
                    }
                    right.row += 1;
                }
                Ordering::Equal => {
                    let key = right.keys.value(right.row);
                    if right.row >= self.matched_until {
                        self.matched_until = right.run(key).end;
                    }
                    if self.matched_until == right.keys.len() {
                        self.group = Some(Group {
                            key: key.to_vec(),
                            blocks: Vec::new(),
                            is_complete: false,
                            next: 0,
                        });
                        break;
                    }
                    for row in picked(right.row..self.matched_until, self.matching.only) {
                        count += pair(Some(left.row), Some(row));
                    }
                    left.row += 1;
                }
            }
        }
        let [left_rows, right_rows] = pairs.map(|mut positions| positions.finish());
        self.matching
            .combine((&left.rows, Some(&left_rows)), (&right.rows, &right_rows))
            .map(Turn::Rows)
    }

    /// Adds the right rows that have the group's key.
    async fn gather(&mut self, mut group: Group) -> Result<Turn> {
        let right = &mut self.cursors[RIGHT];
        let run = right.run(&group.key);
        right.row = run.end;
        group.is_complete = !right.is_starved();
        let is_wanted = self.matching.only != Some(Duplicates::First) || group.blocks.is_empty();
        if is_wanted && !run.is_empty() {
            let run = picked(run, self.matching.only);
            let mut rows = right.rows.slice(run.start, run.len());
            if self.matching.only.is_some() {
                group.blocks.clear();
            } else if let Some(small) = group.blocks.pop_if(|it| it.size() < batch::MOST_BYTES / 16)
            {
                rows = concat_batches(rows.schema_ref(), [&small.load().await?, &rows])?;
            }
            group.blocks.push(self.store.keep(&rows).await?);
        }
        self.group = Some(group);
        Ok(Turn::Rows(RecordBatch::new_empty(Arc::clone(&self.matching.output))))
    }

    /// Pairs left rows that have the group's key with one of its blocks.
    async fn meet(&mut self, mut group: Group, most: usize) -> Result<Turn> {
        let block = group.blocks[group.next].load().await?;
        let left = &mut self.cursors[LEFT];
        // With several blocks, one left row must meet them all before the next meets any.
        let fit = if group.blocks.len() == 1 { (most / block.num_rows()).max(1) } else { 1 };
        let rows = (left.row..left.keys.len())
            .take(fit)
            .take_while(|row| left.keys.value(*row) == group.key);
        let (left_rows, right_rows): (Vec<u32>, Vec<u32>) = rows
            .flat_map(|row| (0..block.num_rows() as u32).map(move |other| (row as u32, other)))
            .unzip();
        group.next = (group.next + 1) % group.blocks.len();
        if group.next == 0 {
            left.row += left_rows.len() / block.num_rows();
        }
        self.group = Some(group);
        let (left_rows, right_rows) = (UInt32Array::from(left_rows), UInt32Array::from(right_rows));
        self.matching.combine((&left.rows, Some(&left_rows)), (&block, &right_rows)).map(Turn::Rows)
    }
}

fn picked(run: Range<usize>, only: Option<Duplicates>) -> Range<usize> {
    match only {
        None => run,
        Some(Duplicates::First) => run.start..run.start + 1,
        Some(Duplicates::Last) => run.end - 1..run.end,
    }
}
