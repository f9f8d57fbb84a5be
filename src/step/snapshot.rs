//! What a step saves at a checkpoint, and gets back after a restore.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::FieldRef;
use futures::future::BoxFuture;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Error, Result};
use crate::row::batch;
use crate::state::{Block, CheckpointId, StageState, decode, encode, key_groups};

/// Where a step saves its state in [`Step::snapshot`](super::Step::snapshot).
///
/// ```
/// use samovar::step::Snapshot;
/// use samovar::{Context, Flow, Input, Output, Result, Step};
///
/// struct RunningTotal(i64);
///
/// impl Step for RunningTotal {
///     async fn init(&mut self, context: &mut Context) -> Result<()> {
///         self.0 = context.restored().get()?.unwrap_or(0);
///         Ok(())
///     }
///
///     async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
///         let Some(row) = input.get_row() else { return Ok(Flow::NeedInput) };
///         self.0 += row.get::<i64>("n")?;
///         output.put_row(row.with(self.0))?;
///         Ok(Flow::Continue)
///     }
///
///     async fn snapshot(&mut self, to: &mut Snapshot) -> Result<()> {
///         to.put(&self.0)
///     }
/// }
/// ```
pub struct Snapshot {
    id: CheckpointId,
    pub(crate) state: StageState,
    /// Each with its input port.
    pub(crate) unread: Vec<(usize, Block)>,
    pub(crate) finishing: Vec<BoxFuture<'static, Result<()>>>,
}

impl Snapshot {
    pub(crate) fn new(id: CheckpointId) -> Self {
        Self { id, state: StageState::default(), unread: Vec::new(), finishing: Vec::new() }
    }

    /// The checkpoint that it is for. [`Step::commit`](super::Step::commit) follows with this id
    /// or a later one.
    pub fn id(&self) -> CheckpointId {
        self.id
    }

    /// Saves the step's one value.
    pub fn put<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<()> {
        encode(value, self.state.value.insert(Default::default()))
    }

    /// Adds rows to those saved under `name`. They are written later, not copied now.
    pub fn put_rows(&mut self, name: &str, rows: RecordBatch) {
        self.put_blocks(name, Block::in_passing(rows));
    }

    /// Gives back rows that the step has taken from an input port and not processed. After a
    /// restore they are the first that the port brings. The step still has them now.
    pub fn put_unread(&mut self, port: usize, rows: RecordBatch) {
        self.put_unread_blocks(port, Block::in_passing(rows));
    }

    /// Has the checkpoint wait for `work`, such as syncing a file, while the step goes on. If it
    /// fails, the run does.
    pub fn finish_with(&mut self, work: impl Future<Output = Result<()>> + Send + 'static) {
        self.finishing.push(Box::pin(work));
    }

    /// A block that was in the last checkpoint too is not written again.
    pub(crate) fn put_blocks(&mut self, name: &str, blocks: impl IntoIterator<Item = Block>) {
        for block in blocks {
            self.state.rows.entry(name.to_owned()).or_default().push(block);
        }
    }

    /// They follow the port's [`Share`](super::Share) if the number of copies changes.
    pub(crate) fn put_unread_blocks(
        &mut self,
        port: usize,
        blocks: impl IntoIterator<Item = Block>,
    ) {
        self.unread.extend(blocks.into_iter().map(|block| (port, block)));
    }
}

/// What a step [saved](Snapshot), as one of its copies sees it. In a fresh run it is empty.
///
/// If the number of copies has changed, the old copies' states are dealt to the new ones in turn.
#[derive(Clone, Default)]
pub struct Restored {
    /// For each old copy.
    states: Arc<[StageState]>,
    copy: usize,
    copies: usize,
}

impl Restored {
    pub(crate) fn new(states: &Arc<[StageState]>, copy: usize, copies: usize) -> Self {
        Self { states: Arc::clone(states), copy, copies }
    }

    /// This copy's value. It fails if there are fewer copies now and this one is dealt several.
    pub fn get<T: DeserializeOwned>(&self) -> Result<Option<T>> {
        let mut values = self.dealt()?;
        match values.len() {
            0 | 1 => Ok(values.pop()),
            _ => Err(Error::new(format!(
                "the state of {} copies cannot be merged",
                self.states.len()
            ))
            .help("keep the number of copies, or have the step use `Restored::dealt`")),
        }
    }

    /// The values that are dealt to this copy: its own, unless the number of copies has changed.
    pub fn dealt<T: DeserializeOwned>(&self) -> Result<Vec<T>> {
        values(self.dealt_states())
    }

    /// The value of every old copy.
    pub fn all<T: DeserializeOwned>(&self) -> Result<Vec<T>> {
        values(self.states.iter())
    }

    /// The rows under `name` that are dealt to this copy.
    pub async fn rows(&self, name: &str) -> Result<Vec<RecordBatch>> {
        let blocks = self.blocks(name);
        futures::future::try_join_all(blocks.iter().map(Block::load)).await
    }

    pub(crate) fn blocks(&self, name: &str) -> Vec<Block> {
        blocks(self.dealt_states(), name)
    }

    /// The blocks under `name` that may have keys of this copy. Keep those that it [`owns`](Self::owns).
    pub(crate) fn keyed_blocks(&self, name: &str) -> Vec<Block> {
        if self.is_rescaled() { blocks(self.states.iter(), name) } else { self.blocks(name) }
    }

    pub(crate) fn is_rescaled(&self) -> bool {
        self.states.len() != self.copies
    }

    /// Whether a key with this [hash](key_groups) belongs to this copy.
    pub(crate) fn owns(&self, hash: u64) -> bool {
        key_groups::owner(hash, self.copies) as usize == self.copy
    }

    /// The rows of one of the [`keyed_blocks`](Self::keyed_blocks) that belong to this copy.
    /// `keys` are as in the step's [`Share::Keys`](super::Share::Keys).
    pub(crate) async fn owned_rows(&self, block: &Block, keys: &[FieldRef]) -> Result<RecordBatch> {
        let rows = block.load().await?;
        if !self.is_rescaled() {
            return Ok(rows);
        }
        let hashes = key_groups::hashes(&rows, keys)?;
        batch::filter(
            &rows,
            BooleanBuffer::collect_bool(hashes.len(), |row| self.owns(hashes[row])),
        )
    }

    pub(crate) fn dealt_states(&self) -> impl Iterator<Item = &StageState> {
        self.states.iter().skip(self.copy).step_by(self.copies.max(1))
    }
}

fn values<'a, T: DeserializeOwned>(states: impl Iterator<Item = &'a StageState>) -> Result<Vec<T>> {
    states.filter_map(|state| state.value.as_ref()).map(|bytes| decode(bytes)).collect()
}

fn blocks<'a>(states: impl Iterator<Item = &'a StageState>, name: &str) -> Vec<Block> {
    states.filter_map(|state| state.rows.get(name)).flatten().cloned().collect()
}
