//! The contract between entries and the job.

use std::cell::Cell;
use std::fmt::Display;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tracing::Instrument;

use super::execution::Execution;
use crate::error::{Error, Result};
use crate::runtime::{Checkpoints, Counters};
use crate::step::{
    Call, FileKind, Frame, Launch, Level, Reach, ResultFile, Results, Setting, Values, Variables,
    expand,
};
use crate::steps::TimeSpan;

/// What `${row.name}` starts with.
const ROW: &str = "row.";
/// What a check is told of `${row.name}`. It is no need, since the job brings it.
pub(super) const TAKES_ROWS: &str = "it takes result rows";
/// Values that name each other could otherwise be expanded for ever.
const MOST_EXPANSIONS: usize = 1000;
const DEEPEST: usize = 50;

/// One thing that a job does.
///
/// ```
/// use samovar::job::{Context, Entry};
/// use samovar::{Result, async_trait};
///
/// struct IsThere { path: String }
///
/// #[async_trait]
/// impl Entry for IsThere {
///     async fn run(&self, context: &mut Context) -> Result<bool> {
///         let path = context.path(&self.path)?;
///         context.spawn_blocking(move || Ok(path.try_exists()?)).await
///     }
/// }
/// ```
#[async_trait]
pub trait Entry: Send + Sync + 'static {
    /// Does the work, and changes [`Context::results`] as it needs to. `Ok(false)` answers no: it
    /// takes the failure hop as an error does, but nothing has gone wrong.
    ///
    /// At a cancellation or a timeout the future is dropped. What must clean up first belongs in
    /// [`Context::spawn`].
    async fn run(&self, context: &mut Context) -> Result<bool>;

    /// Finds mistakes before the job's first entry runs, and changes nothing outside. A variable
    /// that has no value yet is no mistake, so `?` may be used on what expands one.
    async fn check(&self, context: &mut Context) -> Result<()> {
        let _ = context;
        Ok(())
    }

    /// Whether the job ends here as failed, and its other branches are cancelled.
    fn aborts(&self) -> bool {
        false
    }
}

/// What an entry has of its job.
pub struct Context {
    /// What the entry before left, and what this one leaves.
    pub results: Results,
    pub(super) execution: Arc<Execution>,
    pub(super) position: usize,
    pub(super) cancel: CancellationToken,
    pub(super) tasks: TaskTracker,
    /// Whether it has run for other rows of the same results.
    pub(super) is_later_row: bool,
    /// For a child that it runs.
    pub(super) checkpoints: Option<Checkpoints>,
    /// What a check found to be missing from the surroundings.
    pub(crate) needs: Vec<Error>,
}

impl Context {
    /// The entry's name.
    pub fn name(&self) -> &str {
        &self.execution.job.entries[self.position].name
    }

    /// Replaces each `${name}` with a variable's value now, and each `${row.name}` with a field of
    /// the first result row.
    pub fn expand(&self, text: &str) -> Result<String> {
        Expansion { is_strict: !self.execution.job.is_lenient, ..self.expansion() }.of(text, 0)
    }

    /// Like [`expand`](Self::expand), for SQL or a command, of which no row's value may be a part.
    pub fn expand_code(&self, text: &str) -> Result<String> {
        let is_strict = !self.execution.job.is_lenient;
        Expansion { is_strict, has_rows: false, ..self.expansion() }.of(text, 0)
    }

    /// Like [`expand`](Self::expand), for a file or a folder. A variable without a value is an
    /// error even in one of Kettle's jobs, and so is an empty path.
    pub fn path(&self, text: &str) -> Result<PathBuf> {
        let expansion = self.expansion();
        match expansion.of(text, 0)? {
            path if path.trim().is_empty() => Err(Error::invalid("the path is empty").about(text)),
            path if self.execution.job.is_lenient && expansion.count.get() > 0 => {
                self.execution.library.local_path(&path)
            }
            path => Ok(path.into()),
        }
    }

    /// The value that a setting has now.
    pub fn setting<T: FromStr<Err: Display>>(&self, setting: &Setting<T>) -> Result<T> {
        setting.resolve(|text| self.expansion().of(text, 0))
    }

    /// Like [`setting`](Self::setting), for a length of time. One that is negative is none.
    pub fn duration(&self, setting: &Setting<TimeSpan>) -> Result<Duration> {
        Ok(Duration::from_micros(self.setting(setting)?.micros().try_into().unwrap_or(0)))
    }

    /// The value of a variable or a parameter, as it was set.
    pub fn variable(&self, name: &str) -> Option<String> {
        self.execution.frame.get(name)
    }

    /// All variables and parameters, as they were set.
    pub fn variables(&self) -> Arc<Values> {
        self.execution.frame.values()
    }

    /// Sets a variable for the entries that start after this.
    pub fn set_variable(&self, name: &str, value: &str, reach: Reach) {
        self.execution.frame.set(name, value, reach);
    }

    /// Adds a file to the results.
    pub fn add_file(&mut self, path: impl AsRef<std::path::Path>, kind: FileKind) {
        let file = ResultFile::new(path, kind, self.name());
        self.results.files.add(file);
    }

    /// Logs a message that users see, and that later entries can [read](Results::log_text).
    pub fn log(&self, level: Level, message: &str) {
        self.results.log.say(level, self.name(), message);
    }

    /// A token that is cancelled when the job is, or when the entry times out or has ended.
    pub fn cancellation_token(&self) -> CancellationToken {
        self.cancel.child_token()
    }

    /// Runs `work` as a task, which goes on if the entry is dropped. The job waits for it then, so
    /// it should watch the [token](Self::cancellation_token).
    pub async fn spawn<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        self.tasks.spawn(work.in_current_span()).await?
    }

    /// Like [`spawn`](Self::spawn), for work that blocks.
    pub async fn spawn_blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let span = tracing::Span::current();
        self.tasks.spawn_blocking(move || span.in_scope(work)).await?
    }

    /// For a child that is given nothing.
    pub(super) fn call(&self) -> Call {
        let call = Call::new(self.frame(), &self.execution.store, self.execution.purpose);
        Call { cancel: self.cancellation_token(), commons: self.execution.commons.clone(), ..call }
    }

    /// Adds a child's counters to the entry's report.
    pub(super) fn count(&self, more: Counters) {
        self.execution.progress.change(self.position, |entry| {
            entry.counters = entry.counters.joined(more, u64::saturating_add);
        });
    }

    pub(crate) fn frame(&self) -> &Arc<Frame> {
        &self.execution.frame
    }

    fn expansion(&self) -> Expansion<'_> {
        Expansion { context: self, is_strict: true, has_rows: true, count: Cell::new(0) }
    }
}

struct Expansion<'a> {
    context: &'a Context,
    /// If not, a variable without a value stays as it is written.
    is_strict: bool,
    has_rows: bool,
    /// How many variables have been replaced.
    count: Cell<usize>,
}

impl Expansion<'_> {
    fn of(&self, text: &str, depth: usize) -> Result<String> {
        expand(text, &|name| self.value(name, depth))
    }

    fn value(&self, name: &str, depth: usize) -> Result<String> {
        let execution = &self.context.execution;
        self.count.set(self.count.get() + 1);
        match (self.context.variable(name), name.strip_prefix(ROW)) {
            // As in Kettle, a value can name other variables.
            (Some(value), _) if execution.job.is_lenient && names_variable(&value) => {
                if depth == DEEPEST || self.count.get() > MOST_EXPANSIONS {
                    return Err(Error::invalid(format!(
                        "the variable `{name}` names itself, or too many others"
                    )));
                }
                self.of(&value, depth + 1)
            }
            (Some(value), _) => Ok(value),
            // A value that came from a row must not reach the environment or another row.
            (None, _) if depth > 0 && !self.is_strict => Ok(format!("${{{name}}}")),
            (None, Some(_)) if depth == 0 && !self.has_rows => {
                let error = Error::invalid("a row's value cannot be a part of SQL or of a command");
                Err(error.about(name).help("pass it as a parameter or an argument"))
            }
            (None, Some(_)) if execution.is_check() => Err(Error::not_known_yet(TAKES_ROWS)),
            (None, Some(field)) if depth == 0 => {
                Ok(self.context.results.rows.first_text(field)?.unwrap_or_default())
            }
            (None, _) if depth == 0 && name.starts_with("env.") => Variables::default().get(name),
            (None, _) if !self.is_strict && !execution.is_check() => Ok(format!("${{{name}}}")),
            (None, _) => {
                let error = Error::not_known_yet(format!("the variable `{name}` has no value"));
                Err(error
                    .about(name)
                    .help(format!("set it earlier, or give it with `--var {name}=…`")))
            }
        }
    }
}

fn names_variable(value: &str) -> bool {
    value.rsplit_once("${").is_some_and(|(_, rest)| rest.contains('}'))
}
