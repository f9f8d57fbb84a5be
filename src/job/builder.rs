//! The builder.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::library::Reader;
use super::report::OnFinished;
use super::{Entry, JobListener, Registry, Report};
use crate::definition::{Parameters, Settings};
use crate::error::{Error, Result};
use crate::runtime::{Checkpoints, Locate};
use crate::step::{Setting, Values};
use crate::steps::{TimeSpan, strings};

/// Named entries and the hops between them. Like a [`Transformation`](crate::Transformation), it is
/// only a definition.
///
/// A run starts at the first entry. One that succeeds is followed by the one below it, unless it
/// says [`on_success`](Self::on_success) or [`always`](Self::always). One that fails, and has no hop
/// for that, fails the job. These methods and their like apply to the entry that was added last.
///
/// ```
/// use std::time::Duration;
/// use samovar::Job;
/// use samovar::job::entries::Run;
///
/// let nightly = Job::new("nightly")
///     .entry("fetch", Run::file("fetch.yaml"))
///     .retries(3, Duration::from_secs(10))
///     .entry("load", Run::file("load.ktr"))
///     .timeout(Duration::from_secs(3600));
/// ```
#[derive(Clone, Default)]
#[must_use = "a job does nothing until it is run"]
pub struct Job {
    pub(crate) name: String,
    pub(crate) entries: Vec<Declaration>,
    pub(crate) parameters: Parameters,
    pub(crate) settings: Settings,
    pub(crate) listeners: Vec<Arc<dyn JobListener>>,
    pub(crate) cancel: Option<CancellationToken>,
    /// Mistakes that were found while it was being declared.
    pub(crate) problems: Vec<Error>,
    /// The file that it was read from, as a canonical path.
    pub(crate) file: Option<PathBuf>,
    /// Whether its texts follow Kettle's rules for variables.
    pub(crate) is_lenient: bool,
    pub(crate) origin: Option<Arc<dyn Origin>>,
    /// With variables still in it.
    #[cfg(feature = "database")]
    pub(crate) log_tables: Option<crate::LogTables>,
    /// How its children are read, if not by default.
    pub(crate) registry: Option<Arc<Registry>>,
    pub(crate) reader: Option<Arc<dyn Reader>>,
}

/// A definition in another language, which has its own rules for parameters.
pub(crate) trait Origin: Send + Sync {
    /// Those that a run starts with.
    fn variables(&self, given: &Parameters) -> Result<Values>;

    /// Where a run that starts with these variables is recorded.
    #[cfg(feature = "database")]
    fn log_tables(&self, variables: Arc<Values>) -> Result<Option<crate::LogTables>>;
}

/// One entry as it was declared.
#[derive(Clone)]
pub(crate) struct Declaration {
    pub name: String,
    /// What a file calls this type of entry.
    pub kind: Option<String>,
    /// Where its file draws it.
    pub position: Option<[i32; 2]>,
    /// `None` if it could not be loaded.
    pub entry: Option<Arc<dyn Entry>>,
    /// With `None`, the entry below, unless there is `always`.
    pub on_success: Option<Vec<String>>,
    pub on_failure: Vec<String>,
    pub always: Vec<String>,
    pub is_parallel: bool,
    pub is_join: bool,
    pub is_for_each_row: bool,
    pub keeps_errors: bool,
    pub retries: Option<Setting<u64>>,
    pub backoff: Option<Setting<TimeSpan>>,
    pub timeout: Option<Setting<TimeSpan>>,
    pub locate: Locate,
}

impl Declaration {
    pub fn new(name: &str, entry: Option<Arc<dyn Entry>>) -> Self {
        Self {
            name: name.to_owned(),
            kind: None,
            position: None,
            entry,
            on_success: None,
            on_failure: Vec::new(),
            always: Vec::new(),
            is_parallel: false,
            is_join: false,
            is_for_each_row: false,
            keeps_errors: false,
            retries: None,
            backoff: None,
            timeout: None,
            locate: Arc::new(|_| None),
        }
    }

    /// Names this entry in each of an error's problems, and its line where they have none.
    pub fn blame(&self, error: Error) -> Error {
        error.map_problems(|problem| problem.in_entry(&self.name).located(&*self.locate))
    }

    pub fn aborts(&self) -> bool {
        self.entry.as_ref().is_some_and(|entry| entry.aborts())
    }
}

impl Job {
    /// No entries yet. The name shows in logs and reports.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Adds an entry.
    pub fn entry(mut self, name: impl AsRef<str>, entry: impl Entry) -> Self {
        self.entries.push(Declaration::new(name.as_ref(), Some(Arc::new(entry))));
        self
    }

    /// The entries that follow if the last one succeeds. Each runs, with all that follows it,
    /// before the next. A hop to an earlier entry makes a loop.
    pub fn on_success(self, entries: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.change_last("on_success", |entry| entry.on_success = Some(strings(entries)))
    }

    /// The entries that follow if the last one fails. The failure then counts as handled.
    pub fn on_failure(self, entries: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.change_last("on_failure", |entry| entry.on_failure = strings(entries))
    }

    /// The entries that follow the last one in either case, after any others.
    pub fn always(self, entries: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.change_last("always", |entry| entry.always = strings(entries))
    }

    /// Has nothing follow if the last entry succeeds.
    pub fn ends(self) -> Self {
        self.on_success([""; 0])
    }

    /// Starts the entries that follow the last one at the same time.
    pub fn parallel(self) -> Self {
        self.change_last("parallel", |entry| entry.is_parallel = true)
    }

    /// Runs the last entry once, when every branch that can reach it has. If one of those fails
    /// and that is not handled, it does not run.
    pub fn join(self) -> Self {
        self.change_last("join", |entry| entry.is_join = true)
    }

    /// Runs the last entry for each result row in turn, until it fails. It is given that row
    /// alone, and has its fields as `${row.name}`.
    pub fn for_each_row(self) -> Self {
        self.change_last("for_each_row", |entry| entry.is_for_each_row = true)
    }

    /// Has the last entry pass on the error that it is given, so that a job that ends there fails.
    pub fn keep_errors(self) -> Self {
        self.change_last("keep_errors", |entry| entry.keeps_errors = true)
    }

    /// Tries the last entry again, up to `limit` times, if it fails. The wait starts at `backoff`
    /// and doubles, up to 64 times that.
    pub fn retries(self, limit: u64, backoff: Duration) -> Self {
        let both = (Some(limit.into()), Some(backoff.into()));
        self.change_last("retries", |entry| (entry.retries, entry.backoff) = both)
    }

    /// Cancels a try of the last entry that takes longer, which has then failed.
    pub fn timeout(self, timeout: impl Into<Setting<TimeSpan>>) -> Self {
        self.change_last("timeout", |entry| entry.timeout = Some(timeout.into()))
    }

    /// Declares a parameter, which entries use as `${name}`. The default can use earlier ones.
    pub fn param(mut self, name: impl Into<String>, default: impl Into<String>) -> Self {
        self.parameters.declare(name.into(), Some(default.into()));
        self
    }

    /// Declares a parameter that each run must be [given](Self::set_param).
    pub fn required_param(mut self, name: impl Into<String>) -> Self {
        self.parameters.declare(name.into(), None);
        self
    }

    /// Gives a declared parameter its value.
    pub fn set_param(mut self, name: impl Into<String>, value: impl ToString) -> Self {
        self.parameters.given_params.insert(name.into(), value.to_string());
        self
    }

    /// Sets a variable, which the job's children see too.
    pub fn set_var(mut self, name: impl Into<String>, value: impl ToString) -> Self {
        self.parameters.given_vars.insert(name.into(), value.to_string());
        self
    }

    /// The memory limit of each transformation that has none of its own; by default 1 GiB.
    pub fn memory_limit(mut self, bytes: usize) -> Self {
        self.settings.memory_limit = Some(bytes);
        self
    }

    /// Has each run wait for room in an engine, and use its memory, connections and runtime.
    pub fn engine(mut self, engine: &crate::Engine) -> Self {
        self.settings.set_engine(engine);
        self
    }

    /// Where rows are spilled; by default the system's temporary folder.
    pub fn spill_folder(mut self, folder: impl Into<PathBuf>) -> Self {
        self.settings.spill_folder = Some(folder.into());
        self
    }

    /// Saves its progress in a folder after each entry, and goes on from there if it has failed or
    /// been killed. Its transformations take checkpoints of their own, with these settings.
    pub fn checkpoints(mut self, checkpoints: Checkpoints) -> Self {
        self.settings.checkpoints = Some(checkpoints);
        self
    }

    /// Cancels each run when `token` is cancelled.
    pub fn cancelled_by(self, token: CancellationToken) -> Self {
        Self { cancel: Some(token), ..self }
    }

    /// Adds a listener for each run and its entries.
    pub fn listener(mut self, listener: impl JobListener) -> Self {
        self.listeners.push(Arc::new(listener));
        self
    }

    /// Adds a [listener](JobListener::finished) that is only a closure.
    pub fn on_finished(self, f: impl Fn(&Report) + Send + Sync + 'static) -> Self {
        self.listener(OnFinished(f))
    }

    fn change_last(mut self, method: &str, change: impl FnOnce(&mut Declaration)) -> Self {
        match self.entries.last_mut() {
            Some(entry) => change(entry),
            None => {
                self.problems.push(Error::invalid(format!("`{method}` must follow an `entry`")))
            }
        }
        self
    }
}

impl std::fmt::Debug for Job {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let entries = Vec::from_iter(self.entries.iter().map(|entry| &entry.name));
        f.debug_struct("Job").field("name", &self.name).field("entries", &entries).finish()
    }
}
