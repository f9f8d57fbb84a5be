//! Cuts rows into the groups that a child is run for.

use std::time::Duration;

use arrow::array::RecordBatch;
use tokio::time::Instant;

use crate::error::Result;
use crate::row::{Row, Value, batch};
use crate::state::{Block, Store};
use crate::step::Snapshot;

#[derive(Clone)]
pub(super) struct Groups {
    pub most_rows: usize,
    pub keys: Vec<usize>,
    pub longest: Option<Duration>,
    pub store: Store,
    /// Rows that are in no group yet.
    pub unread: Option<RecordBatch>,
    pub open: Option<Group>,
}

#[derive(Clone)]
pub(super) struct Group {
    pub first: RecordBatch,
    pub last: RecordBatch,
    pub blocks: Vec<Block>,
    count: usize,
    opened_at: Instant,
}

impl Groups {
    /// The next group that the unread rows complete. If there is none, they have all been read.
    pub async fn next(&mut self) -> Result<Option<Group>> {
        let Some(rows) = self.unread.take() else { return Ok(None) };
        let is_overdue =
            |it: &mut Group| self.longest.is_some_and(|most| it.opened_at.elapsed() >= most);
        if let Some(overdue) = self.open.take_if(is_overdue) {
            self.unread = Some(rows);
            return Ok(Some(overdue));
        }
        let group = self.open.get_or_insert_with(|| Group {
            first: rows.slice(0, 1),
            last: rows.slice(0, 1),
            blocks: Vec::new(),
            count: 0,
            opened_at: Instant::now(),
        });
        let first = Row { batch: &group.first, index: 0 };
        let belongs =
            |row: &Row| self.keys.iter().all(|at| is_same(&row.value(*at), &first.value(*at)));
        let count = Row::all(&rows).take(self.most_rows - group.count).take_while(belongs).count();
        if count > 0 {
            group.last = batch::compact(&rows.slice(count - 1, 1))?;
            group.count += count;
            self.store.append(&mut group.blocks, rows.slice(0, count)).await?;
        }
        let left = rows.num_rows() - count;
        self.unread = (left > 0).then(|| rows.slice(count, left));
        Ok(self.open.take_if(|group| left > 0 || group.count == self.most_rows))
    }

    /// When the open group has been open long enough.
    pub fn deadline(&self) -> Option<Instant> {
        self.open.as_ref()?.opened_at.checked_add(self.longest?)
    }

    pub fn snapshot(&self, to: &mut Snapshot) {
        to.put_unread_blocks(0, self.open.iter().flat_map(|group| group.blocks.clone()));
        self.unread.iter().for_each(|rows| to.put_unread(0, rows.clone()));
    }
}

/// NaN is not equal to itself, yet a group's first row must belong to it.
fn is_same(a: &Value, b: &Value) -> bool {
    a == b || matches!((a, b), (Value::Number(a), Value::Number(b)) if a.is_nan() && b.is_nan())
}
