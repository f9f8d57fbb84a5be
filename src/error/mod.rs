//! The one error type.

mod advice;
mod panics;

use std::sync::Arc;
use std::{fmt, io};

use advice::{remedy, system_error};
pub(crate) use panics::{catch_panic, catch_panic_now};

const ENDLESS: &str = "endless";
/// The code of an error that says that there is no such table.
pub(crate) const NO_TABLE: &str = "no table";
/// The code of an error that ends a run of which no checkpoint could be written.
pub(crate) const NO_CHECKPOINT: &str = "no checkpoint";
#[cfg(feature = "kettle")]
pub(crate) const UNSUPPORTED: &str = "unsupported";

/// A result whose error is samovar's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, where, and what to do about it.
///
/// ```
/// use samovar::Error;
///
/// let error = Error::new("-3 is negative").in_field("quantity").help("send refunds elsewhere");
/// assert_eq!(error.field(), Some("quantity"));
/// assert_eq!(error.to_string(), "field `quantity`: -3 is negative; send refunds elsewhere");
/// ```
#[derive(Clone)]
pub struct Error(Box<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    message: String,
    entries: Vec<String>,
    step: Option<String>,
    field: Option<String>,
    code: Option<&'static str>,
    location: Option<Location>,
    subject: Option<String>,
    missing_field: Option<&'static str>,
    advice: Option<String>,
    source: Option<Arc<dyn std::error::Error + Send + Sync>>,
    others: Vec<Error>,
    suspects: Vec<usize>,
}

/// The phase that an [`Error`] belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The definition could not be loaded, or is wrong.
    Invalid,
    /// A step could not initialise. No row has moved.
    Init,
    /// Something failed while running.
    Failed,
    /// The run was cancelled.
    Cancelled,
}

/// A place in a definition or a data file.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Location {
    /// The path, as the user gave it.
    pub file: Arc<str>,
    /// Counted from 1.
    pub line: u64,
    /// In characters, counted from 1.
    pub column: Option<usize>,
}

impl Location {
    /// A line of a file, counted from 1.
    pub fn new(file: impl Into<Arc<str>>, line: u64) -> Self {
        Self { file: file.into(), line, column: None }
    }
}

impl Error {
    /// A failure with this message.
    pub fn new(message: impl fmt::Display) -> Self {
        Self(Box::new(Details {
            kind: ErrorKind::Failed,
            message: message.to_string(),
            entries: Vec::new(),
            step: None,
            field: None,
            code: None,
            location: None,
            subject: None,
            missing_field: None,
            advice: None,
            source: None,
            others: Vec::new(),
            suspects: Vec::new(),
        }))
    }

    /// A mistake in a definition.
    pub fn invalid(message: impl fmt::Display) -> Self {
        Self::new(message).with_kind(ErrorKind::Invalid)
    }

    /// Wraps any other error, which stays reachable as the source.
    pub fn caused_by(source: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        match source.into().downcast::<Self>() {
            Ok(ours) => *ours,
            Err(source) => {
                let mut error = Self::new(&source);
                error.0.advice = system_error(&*source).and_then(remedy).map(str::to_owned);
                error.0.source = Some(source.into());
                error
            }
        }
    }

    /// Names the field at fault.
    #[must_use]
    pub fn in_field(mut self, field: impl Into<String>) -> Self {
        self.0.field.get_or_insert_with(|| field.into());
        self
    }

    /// Hints at all the rows of a column that fail in this way, which saves searching for them.
    pub(crate) fn suspecting(mut self, rows: Vec<usize>) -> Self {
        self.0.suspects = rows;
        self
    }

    /// In order. They may be positions in a part of a batch, such as one branch of a `CASE`.
    pub(crate) fn suspects(&self) -> &[usize] {
        &self.0.suspects
    }

    /// Sets what the row has in `error_codes` on an error hop.
    #[must_use]
    pub fn with_code(mut self, code: &'static str) -> Self {
        self.0.code = Some(code);
        self
    }

    /// Says what to do about it.
    #[must_use]
    pub fn help(mut self, advice: impl Into<String>) -> Self {
        self.0.advice = Some(advice.into());
        self
    }

    /// Says where it happened, unless a more exact place is known already.
    #[must_use]
    pub fn at(mut self, location: Location) -> Self {
        self.0.location.get_or_insert(location);
        self
    }

    /// Quotes the part of the step's settings that is at fault, so that its line can be shown.
    #[must_use]
    pub fn about(mut self, subject: impl Into<String>) -> Self {
        self.0.subject = Some(subject.into());
        self
    }

    /// The phase that it belongs to.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// What went wrong, without the place or the advice.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The entries of jobs that led to it, outermost first.
    pub fn entries(&self) -> &[String] {
        &self.0.entries
    }

    /// The name of the step.
    pub fn step(&self) -> Option<&str> {
        self.0.step.as_deref()
    }

    /// The name of the field.
    pub fn field(&self) -> Option<&str> {
        self.0.field.as_deref()
    }

    /// A short word for the class of a rejected row, such as `conversion`.
    pub fn code(&self) -> Option<&'static str> {
        self.0.code
    }

    /// The file and line.
    pub fn location(&self) -> Option<&Location> {
        self.0.location.as_ref()
    }

    /// What to do about it.
    pub fn advice(&self) -> Option<&str> {
        self.0.advice.as_deref()
    }

    /// This problem, then the others that were found in the same definition.
    pub fn problems(&self) -> impl Iterator<Item = &Error> {
        std::iter::once(self).chain(&self.0.others)
    }

    /// This problem without the others.
    pub(crate) fn alone(&self) -> Self {
        let mut first = self.clone();
        first.0.others.clear();
        first
    }

    pub(crate) fn cancelled() -> Self {
        Self::new("the run was cancelled").with_kind(ErrorKind::Cancelled)
    }

    #[cfg(feature = "kettle")]
    pub(crate) fn unsupported(what: impl fmt::Display) -> Self {
        Self::invalid(format!("{what} is not supported")).with_code(UNSUPPORTED)
    }

    pub(crate) fn timed_out(limit: std::time::Duration) -> Self {
        Self::new(format!("it took longer than {}", humantime::format_duration(limit)))
    }

    /// For a recursion, which no hop or option makes up for.
    pub(crate) fn endless(message: impl fmt::Display) -> Self {
        Self::invalid(message).with_code(ENDLESS)
    }

    pub(crate) fn is_endless(&self) -> bool {
        self.code() == Some(ENDLESS)
    }

    /// An error of the transformation or the job in `file`, as one of the step that ran it.
    pub(crate) fn in_child(self, file: &std::path::Path) -> Self {
        if self.is_endless() {
            return self;
        }
        let name = file.file_name().unwrap_or_default().display();
        self.map_problems(|mut problem| {
            let owners = problem.owners();
            (problem.0.entries, problem.0.step, problem.0.field) = Default::default();
            problem.0.message = format!("in {name}: {owners}{}", problem.0.message);
            match problem.kind() {
                ErrorKind::Init => problem.with_kind(ErrorKind::Failed),
                _ => problem,
            }
        })
    }

    /// An I/O failure: "cannot `action` `path`: …".
    pub(crate) fn io(action: &str, path: impl fmt::Display, source: io::Error) -> Self {
        Self::caused_by(source).prefixed(format_args!("cannot {action} {path}"))
    }

    /// Drops a library's words around what the operating system said.
    pub(crate) fn unwrapped(mut self) -> Self {
        if let Some(message) = system_error(&self).map(ToString::to_string) {
            self.0.message = message;
        }
        self
    }

    /// Fails with all of `problems`, if there are any.
    pub(crate) fn all(problems: impl IntoIterator<Item = Self>) -> Result<()> {
        let mut flat = Vec::new();
        for mut problem in problems {
            let others = std::mem::take(&mut problem.0.others);
            flat.push(problem);
            flat.extend(others);
        }
        let mut flat = flat.into_iter();
        let Some(mut first) = flat.next() else { return Ok(()) };
        first.0.others = flat.collect();
        Err(first)
    }

    /// Applies `change` to this problem and to each of the others.
    pub(crate) fn map_problems(mut self, change: impl Fn(Self) -> Self) -> Self {
        let others = std::mem::take(&mut self.0.others);
        let mut first = change(self);
        first.0.others = others.into_iter().map(change).collect();
        first
    }

    /// This error's problems, then `more`.
    pub(crate) fn and(self, more: impl IntoIterator<Item = Self>) -> Self {
        Self::all([self.clone()].into_iter().chain(more)).err().unwrap_or(self)
    }

    /// Says what to do about it, unless that is known already.
    pub(crate) fn or_help(mut self, advice: impl Into<String>) -> Self {
        self.0.advice.get_or_insert_with(|| advice.into());
        self
    }

    /// Looks for its place, unless that is known already.
    pub(crate) fn located(mut self, locate: impl FnOnce(&Self) -> Option<Location>) -> Self {
        self.0.location = self.0.location.clone().or_else(|| locate(&self));
        self
    }

    #[cfg(feature = "kafka")]
    pub(crate) fn without_location(mut self) -> Self {
        self.0.location = None;
        self
    }

    /// What went wrong before any row moved is a failure to initialise, unless it is a mistake.
    pub(crate) fn before_start(self) -> Self {
        self.map_problems(|problem| match problem.kind() {
            ErrorKind::Failed => problem.with_kind(ErrorKind::Init),
            _ => problem,
        })
    }

    pub(crate) fn in_entry(mut self, entry: &str) -> Self {
        self.0.entries.insert(0, entry.to_owned());
        self
    }

    /// The entries, the step and the field, as they stand before the message.
    pub(crate) fn owners(&self) -> String {
        let entries = Some(self.0.entries.join("` → `")).filter(|it| !it.is_empty());
        let owners = [("entry", &entries), ("step", &self.0.step), ("field", &self.0.field)];
        let owner =
            |(what, name): (&str, &Option<String>)| Some(format!("{what} `{}`: ", name.as_ref()?));
        owners.into_iter().filter_map(owner).collect()
    }

    pub(crate) fn in_step(mut self, step: &str) -> Self {
        self.0.step.get_or_insert_with(|| step.to_owned());
        self
    }

    pub(crate) fn with_kind(mut self, kind: ErrorKind) -> Self {
        self.0.kind = kind;
        self
    }

    pub(crate) fn prefixed(mut self, prefix: impl fmt::Display) -> Self {
        self.0.message = format!("{prefix}: {}", self.0.message);
        self
    }

    /// The field that serde found missing, if that is what went wrong.
    pub(crate) fn missing_field(&self) -> Option<&'static str> {
        self.0.missing_field.filter(|_| self.0.field.is_none())
    }

    pub(crate) fn subject(&self) -> Option<&str> {
        self.0.subject.as_deref()
    }
}

/// Like collecting into a `Result`, but with every error rather than the first.
pub(crate) fn every<T>(results: impl IntoIterator<Item = Result<T>>) -> Result<Vec<T>> {
    let mut problems = Vec::new();
    let values = results.into_iter().filter_map(|it| it.map_err(|error| problems.push(error)).ok());
    let values = values.collect();
    Error::all(problems).map(|()| values)
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(location) = &self.0.location {
            write!(f, "{location}: ")?;
        }
        write!(f, "{}{}", self.owners(), self.0.message)?;
        if let Some(advice) = &self.0.advice {
            write!(f, "; {advice}")?;
        }
        self.0.others.iter().try_for_each(|other| write!(f, "\n{other}"))
    }
}

// `main` and `unwrap` show errors through `Debug`, so it is as readable as `Display`.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)?;
        self.column.map_or(Ok(()), |column| write!(f, ":{column}"))
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.source.as_deref().map(|source| source as _)
    }
}

impl From<io::Error> for Error {
    fn from(source: io::Error) -> Self {
        Self::caused_by(source)
    }
}

impl From<arrow::error::ArrowError> for Error {
    fn from(source: arrow::error::ArrowError) -> Self {
        Self::caused_by(source)
    }
}

impl serde::de::Error for Error {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self::new(message)
    }

    fn unknown_field(name: &str, known: &'static [&'static str]) -> Self {
        Self::unknown("option", name, known.iter().copied())
    }

    fn unknown_variant(name: &str, known: &'static [&'static str]) -> Self {
        Self::unknown("choice", name, known.iter().copied())
    }

    fn missing_field(name: &'static str) -> Self {
        let mut error = Self::new(format!("`{name}` is missing"));
        error.0.missing_field = Some(name);
        error
    }
}

impl serde::ser::Error for Error {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self::new(message)
    }
}
