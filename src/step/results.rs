//! What passes from one entry of a job to the next, and to and from the transformations that it runs.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use chrono::{DateTime, Utc};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Counters, Log};
use crate::error::{Error, Result};
use crate::row::{Value, batch, types};
use crate::state::Block;
use crate::sync::Lock;

/// What the name of a column starts with if it holds the text of another.
pub(crate) const TEXT_OF: &str = "\0text of ";

/// What an entry of a job is given by the one before it, and leaves for the next. Clones are cheap.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Results {
    /// Whether the entry succeeded.
    pub has_succeeded: bool,
    /// What went wrong. An entry that only answers no has no error.
    pub error: Option<Error>,
    /// The rows that a [`PutRows`](crate::steps::PutRows) step last gave.
    pub rows: ResultRows,
    /// The files that have been named so far.
    pub files: ResultFiles,
    /// Those of the latest transformation: of each, the greatest that a step had.
    pub counters: Counters,
    /// That of the latest process.
    pub exit_status: i32,
    pub(crate) log: Log,
}

impl Results {
    /// The latest 1 MiB of what has been logged since the last transformation or job started.
    pub fn log_text(&self) -> String {
        self.log.text()
    }

    pub(crate) fn failed(self, error: Error) -> Self {
        Self { has_succeeded: false, error: Some(error), ..self }
    }
}

/// Rows that one entry leaves for others. They spill to disk past the memory limit.
#[derive(Clone, Default)]
pub struct ResultRows {
    /// The first row, or else only the fields. `None` if nothing has put rows.
    pub(crate) first: Option<RecordBatch>,
    pub(crate) blocks: Arc<[Block]>,
    count: usize,
}

impl ResultRows {
    /// `empty` has the fields, in case there are no blocks.
    pub(crate) async fn of(blocks: Vec<Block>, empty: Option<RecordBatch>) -> Result<Self> {
        let (mut first, mut count) = (empty, 0);
        for block in &blocks {
            let rows = block.load().await?;
            if count == 0 {
                first = Some(batch::compact(&rows.slice(0, rows.num_rows().min(1)))?);
            }
            count += rows.num_rows();
        }
        let blocks = if count == 0 { Arc::default() } else { blocks.into() };
        Ok(Self { first, blocks, count })
    }

    /// How many there are.
    pub fn len(&self) -> usize {
        self.count
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// The fields of the first rows, if anything has put rows, even none.
    pub fn schema(&self) -> Option<SchemaRef> {
        Some(without_texts(self.first.as_ref()?).schema())
    }

    /// All of them, in memory.
    pub async fn batches(&self) -> Result<Vec<RecordBatch>> {
        let mut batches = Vec::new();
        for block in &*self.blocks {
            batches.push(without_texts(&block.load().await?));
        }
        Ok(batches)
    }

    /// All of them as they are written in variables, row by row.
    pub async fn texts(&self) -> Result<Vec<Vec<Option<String>>>> {
        let mut all = Vec::new();
        for block in &*self.blocks {
            let rows = block.load().await?;
            all.extend((0..rows.num_rows()).map(|row| texts(&rows, row)));
        }
        Ok(all)
    }

    /// The same for the first row alone; nothing if there is none.
    pub fn first_texts(&self) -> Vec<Option<String>> {
        self.first.iter().filter(|it| it.num_rows() > 0).flat_map(|first| texts(first, 0)).collect()
    }

    /// A field of the first row, as it is written in a variable.
    pub fn first_text(&self, field: &str) -> Result<Option<String>> {
        let first = self.first.as_ref().filter(|it| it.num_rows() > 0);
        let first = first.ok_or_else(|| Error::new("there is no result row"))?;
        Ok(text(first, types::position(first.schema_ref(), field)?, 0))
    }

    /// These, then `more`.
    pub(crate) fn and(self, more: &Self) -> Self {
        let blocks = self.blocks.iter().chain(&*more.blocks).cloned().collect();
        let first = if self.is_empty() { more.first.clone().or(self.first) } else { self.first };
        Self { first, blocks, count: self.count + more.count }
    }
}

impl From<RecordBatch> for ResultRows {
    fn from(rows: RecordBatch) -> Self {
        let (first, count) = (Some(rows.slice(0, rows.num_rows().min(1))), rows.num_rows());
        Self { first, blocks: Block::in_passing(rows).into_iter().collect(), count }
    }
}

/// The texts come last.
pub(crate) fn without_texts(rows: &RecordBatch) -> RecordBatch {
    let mut rows = rows.clone();
    while rows.schema_ref().fields().last().is_some_and(|it| it.name().starts_with(TEXT_OF)) {
        rows.remove_column(rows.num_columns() - 1);
    }
    rows
}

fn texts(rows: &RecordBatch, row: usize) -> Vec<Option<String>> {
    let fields = rows.schema_ref().fields().iter().take_while(|it| !it.name().starts_with(TEXT_OF));
    (0..fields.count()).map(|field| text(rows, field, row)).collect()
}

fn text(rows: &RecordBatch, field: usize, row: usize) -> Option<String> {
    let text = rows.column_by_name(&format!("{TEXT_OF}{}", rows.schema_ref().field(field).name()));
    match Value::at(text.unwrap_or(rows.column(field)), row) {
        Value::Null => None,
        value => Some(value.to_string()),
    }
}

/// A file that an entry or a step has read, written or named.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ResultFile {
    /// Absolute, or a URL.
    pub path: PathBuf,
    /// What it holds.
    pub kind: FileKind,
    /// The entry or the step that named it.
    pub origin: String,
    /// When that was.
    pub added_at: DateTime<Utc>,
}

/// What a result file holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FileKind {
    /// Data.
    #[default]
    General,
    /// A log.
    Log,
    /// The numbers of lines that could not be read.
    ErrorLine,
    /// Errors.
    Error,
    /// Warnings.
    Warning,
}

impl FileKind {
    /// What a file calls it.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::General => "general",
            Self::Log => "log",
            Self::ErrorLine => "error_line",
            Self::Error => "error",
            Self::Warning => "warning",
        }
    }
}

impl ResultFile {
    /// One that is named now.
    pub fn new(path: impl AsRef<Path>, kind: FileKind, origin: &str) -> Self {
        let path = path.as_ref();
        let absolute = std::path::absolute(path).ok().filter(|_| !path.starts_with("s3:"));
        let path = absolute.unwrap_or_else(|| path.to_owned());
        Self { path, kind, origin: origin.to_owned(), added_at: Utc::now() }
    }
}

/// Files in the order in which they were named, each once.
#[derive(Clone, Default)]
pub struct ResultFiles {
    /// Clones share it while they only add to its end, so that a loop does not copy it each time.
    shared: Arc<Mutex<IndexMap<PathBuf, ResultFile>>>,
    count: usize,
}

impl ResultFiles {
    /// How many there are.
    pub fn len(&self) -> usize {
        self.count
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// A copy of them.
    pub fn list(&self) -> Vec<ResultFile> {
        self.range(0..self.count)
    }

    pub(crate) fn range(&self, range: Range<usize>) -> Vec<ResultFile> {
        self.shared.locked()[range].values().cloned().collect()
    }

    /// Whether the shorter of the two is known to be the start of the other.
    pub(crate) fn starts_like(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.shared, &other.shared)
    }

    /// Adds a file, unless it is there.
    pub fn add(&mut self, file: ResultFile) {
        let mut shared = self.shared.locked();
        if shared.get_index_of(&file.path).is_some_and(|at| at < self.count) {
            return;
        }
        if shared.len() == self.count {
            shared.insert(file.path.clone(), file);
            self.count += 1;
            return;
        }
        drop(shared);
        *self = self.list().into_iter().chain([file]).collect();
    }
}

impl Extend<ResultFile> for ResultFiles {
    fn extend<I: IntoIterator<Item = ResultFile>>(&mut self, files: I) {
        files.into_iter().for_each(|file| self.add(file));
    }
}

impl FromIterator<ResultFile> for ResultFiles {
    fn from_iter<I: IntoIterator<Item = ResultFile>>(files: I) -> Self {
        let mut all = Self::default();
        all.extend(files);
        all
    }
}
