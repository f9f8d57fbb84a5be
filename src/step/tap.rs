//! What a monitor sees of one output port.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use arrow::array::RecordBatch;

use super::journal::shortened;
use super::{Packet, without_texts};
use crate::row::Value;
use crate::sync::Lock;
use crate::text::secrets::{MASK, Secrets};

const MOST_ROWS: usize = 20;
const MOST_FIELDS: usize = 100;
const LONGEST_VALUE: usize = 200;

/// Counts every row, and copies a few each time that it has been looked at.
pub(crate) struct Tap {
    rows: AtomicU64,
    /// How many more rows it takes.
    wanted: AtomicUsize,
    kept: Mutex<Kept>,
    secrets: Arc<Secrets>,
}

/// Texts, since a slice of a batch would keep all of it in memory.
#[derive(Clone, Default)]
pub(crate) struct Kept {
    pub fields: Vec<String>,
    pub rows: VecDeque<Vec<Option<String>>>,
}

impl Tap {
    pub fn new(secrets: &Arc<Secrets>) -> Self {
        let (rows, kept) = Default::default();
        Self { rows, wanted: AtomicUsize::new(MOST_ROWS), kept, secrets: Arc::clone(secrets) }
    }

    pub fn rows(&self) -> u64 {
        self.rows.load(Relaxed)
    }

    /// The next rows that pass will replace these.
    pub fn look(&self) -> Kept {
        let kept = self.kept.locked();
        self.wanted.store(MOST_ROWS, Relaxed);
        kept.clone()
    }

    pub(super) fn see(&self, packet: &Packet) {
        self.rows.fetch_add(packet.rows() as u64, Relaxed);
        if self.wanted.load(Relaxed) > 0
            && let Ok(batch) = packet.to_batch()
        {
            self.keep(&without_texts(&batch));
        }
    }

    fn keep(&self, batch: &RecordBatch) {
        let mut kept = self.kept.locked();
        let count = batch.num_rows().min(self.wanted.load(Relaxed));
        self.wanted.fetch_sub(count, Relaxed);
        let fields = batch.schema_ref().fields().iter().take(MOST_FIELDS);
        let names = Vec::from_iter(fields.map(|field| self.secrets.hidden(field.name())));
        let is_secret = |name: &String| {
            ["password", "passwd", "secret"].iter().any(|it| name.to_lowercase().contains(it))
        };
        let are_secret = Vec::from_iter(names.iter().map(is_secret));
        for row in 0..count {
            let texts =
                batch.columns().iter().zip(&are_secret).map(|(column, is_secret)| match Value::at(
                    column, row,
                ) {
                    Value::Null => None,
                    _ if *is_secret => Some(MASK.to_owned()),
                    value => {
                        Some(self.secrets.hidden(&shortened(&value.text(b' '), LONGEST_VALUE)))
                    }
                });
            if kept.rows.len() == MOST_ROWS {
                kept.rows.pop_front();
            }
            kept.rows.push_back(texts.collect());
        }
        kept.fields = names;
    }
}
