//! The variables of one run of a job or a transformation, which change while it runs.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use chrono::{NaiveDate, NaiveDateTime};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::sync::Lock;

pub(crate) type Values = IndexMap<String, String>;

/// Where a variable is set. What is started from there afterwards sees it too.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Reach {
    /// In the job.
    #[default]
    Job,
    /// In the job, and in the one that runs it.
    Parent,
    /// In the job, and in all above it.
    Root,
}

/// It starts with a copy of its caller's variables.
#[derive(Default)]
pub(crate) struct Frame {
    /// Canonical.
    pub file: Option<PathBuf>,
    pub is_job: bool,
    pub caller: Option<Arc<Frame>>,
    /// The parameters that it was given values for.
    pub params: Values,
    pub values: Mutex<Arc<Values>>,
    /// What has been set, oldest first, for a checkpoint.
    pub changes: Mutex<IndexMap<(String, Reach), Change>>,
    /// What its log table has of it, once that has been written.
    pub log_entry: Arc<Mutex<Option<LogEntry>>>,
}

/// What steps can ask of a run's row in its log table.
#[derive(Clone, Copy, Debug)]
pub(crate) struct LogEntry {
    pub batch: i64,
    /// When the last run that succeeded began.
    pub since: NaiveDateTime,
}

impl Default for LogEntry {
    fn default() -> Self {
        Self { batch: 0, since: NaiveDate::from_ymd_opt(1900, 1, 1).unwrap_or_default().into() }
    }
}

/// A value that a variable has been given.
#[derive(Clone)]
pub(crate) struct Change {
    pub value: String,
    /// A file of properties that has this value under the variable's name.
    pub file: Option<PathBuf>,
}

impl Frame {
    pub fn values(&self) -> Arc<Values> {
        Arc::clone(&self.values.locked())
    }

    pub fn get(&self, name: &str) -> Option<String> {
        self.values.locked().get(name).cloned()
    }

    /// Sets variables here only, as those that it starts with.
    pub fn define(&self, values: impl IntoIterator<Item = (String, String)>) {
        Arc::make_mut(&mut self.values.locked()).extend(values);
    }

    /// Sets a variable here, and in each caller as far as `reach` says.
    pub fn set(&self, name: &str, value: &str, reach: Reach) {
        self.change(name, &Change { value: value.to_owned(), file: None }, reach);
    }

    /// Like [`set`](Self::set), for a value that may come from a file.
    pub fn change(&self, name: &str, change: &Change, reach: Reach) {
        self.define([(name.to_owned(), change.value.clone())]);
        let key = (name.to_owned(), reach);
        let mut changes = self.changes.locked();
        changes.shift_remove(&key);
        changes.insert(key, change.clone());
        drop(changes);
        let further = match (self.is_job, reach) {
            (true, Reach::Job) => return,
            (true, Reach::Parent) => Reach::Job,
            _ => reach,
        };
        self.caller.iter().for_each(|caller| caller.change(name, change, further));
    }

    /// This one, then its callers.
    pub fn chain(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |frame| frame.caller.as_deref())
    }

    /// A chain of the same files, with no variables.
    pub fn outline(&self) -> Arc<Self> {
        let caller = self.caller.as_ref().map(|caller| caller.outline());
        Arc::new(Self { file: self.file.clone(), is_job: self.is_job, caller, ..Self::default() })
    }

    /// Where a child is, whose path is relative to the file that names it.
    pub fn beside(&self, path: impl AsRef<Path>) -> PathBuf {
        self.file.as_deref().and_then(Path::parent).unwrap_or(Path::new("")).join(path)
    }
}
