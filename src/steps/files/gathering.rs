//! The stage that gathers rows into large pieces, such as row groups, and encodes several at once.
//!
//! Rows pass on as they come. A checkpoint saves those that wait, and so makes no piece smaller,
//! unless their part is due.

use std::collections::{BTreeMap, VecDeque};
use std::pin::Pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

use arrow::array::RecordBatch;
use futures::FutureExt;
use futures::future::{MaybeDone, maybe_done};
use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;
use tokio::task::{JoinHandle, spawn_blocking};

use super::writing::{Encoded, now};
use crate::error::Result;
use crate::formats::{Age, Parcel, Target};

use crate::state::{Block, Store};
use crate::step::{Context, Flow, Input, Outcome, Output, Snapshot, Step};

/// A piece is cut when its rows take this much.
const MOST_BYTES: usize = 64 << 20;

/// What the stage before hands over.
pub(super) struct Divided {
    /// The rows of each folder.
    pub groups: Vec<(String, RecordBatch)>,
    /// The same rows, to pass on.
    pub rows: RecordBatch,
}

pub(super) struct GatherStage {
    target: Target,
    piece_rows: usize,
    store: Store,
    /// By folder.
    groups: BTreeMap<String, Group>,
    /// Whole pieces that wait for a thread.
    ready: VecDeque<(String, Group)>,
    encoding: VecDeque<MaybeDone<JoinHandle<Result<Parcel>>>>,
    /// When the checkpoint under way asked for a flush.
    flushed_at: Option<Instant>,
}

struct Group {
    blocks: Vec<Block>,
    rows: usize,
    age: Age,
}

impl Group {
    fn size(&self) -> usize {
        self.blocks.iter().map(Block::size).sum()
    }
}

/// A group in a checkpoint. Its rows are saved under the name of its folder.
#[derive(Serialize, Deserialize)]
struct SavedGroup {
    folder: String,
    age_millis: u64,
}

impl GatherStage {
    pub fn new(target: Target, piece_rows: usize, store: Store) -> Self {
        Self {
            target,
            piece_rows: piece_rows.max(1),
            store,
            groups: BTreeMap::new(),
            ready: VecDeque::new(),
            encoding: VecDeque::new(),
            flushed_at: None,
        }
    }

    /// The rows have waited `earlier` already.
    async fn add(&mut self, folder: &str, mut rows: RecordBatch, earlier: Duration) -> Result<()> {
        while rows.num_rows() > 0 {
            let (folder, mut group) = self.groups.remove_entry(folder).unwrap_or_else(|| {
                let age = Age { since: now(), earlier };
                (folder.to_owned(), Group { blocks: Vec::new(), rows: 0, age })
            });
            let count = rows.num_rows().min(self.piece_rows - group.rows);
            let taken = rows.slice(0, count);
            rows = rows.slice(count, rows.num_rows() - count);
            group.rows += count;
            self.store.append(&mut group.blocks, taken).await?;

            if group.rows == self.piece_rows || group.size() >= MOST_BYTES {
                self.ready.push_back((folder, group));
            } else {
                self.groups.insert(folder, group);
            }
        }
        Ok(())
    }

    fn start_encoding(&mut self) {
        while self.encoding.len() < Handle::current().metrics().num_workers()
            && let Some((folder, group)) = self.ready.pop_front()
        {
            let (file_type, waited) = (Arc::clone(&self.target.file_type), group.age.at(now()));
            self.encoding.push_back(maybe_done(spawn_blocking(move || {
                let rows = group.blocks.iter().map(Block::load_blocking);
                let rows = rows.collect::<Result<Vec<_>>>()?;
                let mut parcel = file_type.encode(folder, &rows, group.size() / 4)?;
                parcel.waited = waited;
                file_type.pack(parcel)
            })));
        }
    }

    fn next_encoded(&mut self) -> Option<Result<Parcel>> {
        self.encoding.front_mut()?.now_or_never()?;
        let encoded = Pin::new(&mut self.encoding.pop_front()?).take_output()?;
        Some(encoded.unwrap_or_else(|why| Err(why.into())))
    }
}

impl Step for GatherStage {
    async fn init(&mut self, context: &mut Context) -> Result<()> {
        let restored = context.restored();
        let mut ages = BTreeMap::new();
        for SavedGroup { folder, age_millis } in restored.dealt::<Vec<_>>()?.into_iter().flatten() {
            let age = ages.entry(folder).or_insert(0);
            *age = age_millis.max(*age);
        }
        for (folder, age) in ages {
            for block in restored.blocks(&folder) {
                self.add(&folder, block.load().await?, Duration::from_millis(age)).await?;
            }
        }
        Ok(())
    }

    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        if let Some(Divided { groups, rows }) = input.get_item() {
            for (folder, rows) in groups {
                self.add(&folder, rows, Duration::ZERO).await?;
            }
            output.put_item(Encoded { parcels: Vec::new(), rows: Some(rows) }, 0);
        }
        self.flushed_at = input.is_flushing().then(|| self.flushed_at.unwrap_or_else(now));
        if input.is_ended() {
            self.ready.extend(std::mem::take(&mut self.groups));
        } else if let Some(now) = self.flushed_at {
            let is_due = |_: &String, it: &mut Group| self.target.layout.is_due(0, it.age.at(now));
            self.ready.extend(self.groups.extract_if(.., is_due));
        }
        while let Some(parcel) = self.next_encoded().transpose()? {
            let size = parcel.bytes.len();
            output.put_item(Encoded { parcels: vec![parcel], rows: None }, size);
        }
        self.start_encoding();
        let must_wait = !self.ready.is_empty() || input.is_ended() && !self.encoding.is_empty();
        Ok(if must_wait { Flow::Wait } else { Flow::NeedInput })
    }

    fn poll_ready(&mut self, cx: &mut std::task::Context<'_>) -> Poll<()> {
        self.encoding.front_mut().map_or(Poll::Pending, |first| first.poll_unpin(cx))
    }

    fn can_snapshot(&self) -> bool {
        let now = self.flushed_at.unwrap_or_else(now);
        let is_due = |group: &Group| self.target.layout.is_due(0, group.age.at(now));
        self.ready.is_empty() && self.encoding.is_empty() && !self.groups.values().any(is_due)
    }

    async fn snapshot(&mut self, to: &mut Snapshot) -> Result<()> {
        self.flushed_at = None;
        let saved = self.groups.iter().map(|(folder, group)| {
            to.put_blocks(folder, group.blocks.iter().cloned());
            SavedGroup {
                folder: folder.clone(),
                age_millis: group.age.at(now()).as_millis() as u64,
            }
        });
        let saved: Vec<_> = saved.collect();
        to.put(&saved)
    }

    async fn dispose(&mut self, _: &Outcome) -> Result<()> {
        futures::future::join_all(self.encoding.drain(..)).await;
        Ok(())
    }
}
