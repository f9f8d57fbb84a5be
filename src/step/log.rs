//! The lines that a job can read back, or write to a file of its own.
//!
//! They are kept apart from `tracing`, whose subscriber belongs to the host.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::fmt::{Display, Write as _};
use std::fs::File;
use std::io::Write as _;
use std::sync::{Arc, Mutex};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Journal;
use crate::sync::Lock;
use crate::text::secrets::Secrets;

const MOST_BYTES: usize = 1 << 20;

/// How much a line of the log matters.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Level {
    /// Something has failed.
    Error,
    /// Something may be wrong.
    Warn,
    /// It is shown by default.
    #[default]
    Info,
    /// It is shown when asked for.
    Debug,
    /// The finest detail.
    Trace,
}

/// By default it keeps nothing.
#[derive(Clone, Default)]
pub(crate) struct Log {
    book: Option<Arc<Book>>,
    /// That of a monitor.
    journal: Option<Arc<Journal>>,
}

struct Book {
    latest: Mutex<Latest>,
    file: Option<(File, Level)>,
    /// It gets every line too.
    outer: Option<Arc<Book>>,
}

#[derive(Default)]
struct Latest {
    messages: VecDeque<String>,
    bytes: usize,
    /// Why the file could not be written.
    failure: Option<std::io::Error>,
}

impl Log {
    /// A new one inside this one, which also writes what matters enough to `file`.
    pub fn inner(&self, file: Option<(File, Level)>) -> Self {
        let book = Book { latest: Mutex::default(), file, outer: self.book.clone() };
        Self { book: Some(Arc::new(book)), journal: self.journal.clone() }
    }

    pub fn with_journal(&self, journal: &Arc<Journal>) -> Self {
        Self { book: self.book.clone(), journal: Some(Arc::clone(journal)) }
    }

    /// What a monitor hides.
    pub fn secrets(&self) -> Option<&Secrets> {
        Some(&self.journal.as_ref()?.secrets)
    }

    /// Tells only a monitor, and so costs nothing without one.
    pub fn show(&self, level: Level, subject: &str, text: impl Display) {
        if let Some(journal) = self.journal.as_ref().filter(|_| level <= Level::Info) {
            journal.add(level, subject, &text.to_string());
        }
    }

    /// Tells `tracing` and a monitor of something that has gone wrong, which may quote a secret.
    pub fn warn(&self, subject: &str, text: impl Display) {
        let text = text.to_string();
        tracing::warn!(target: "samovar::runs", "{}", self.hidden(&text));
        self.show(Level::Warn, subject, text);
    }

    fn hidden<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.secrets().map_or(text.into(), |secrets| secrets.hidden(text).into())
    }

    /// Records what a user's definition says, and gives it to `tracing`.
    pub fn say(&self, level: Level, subject: &str, text: &str) {
        match level {
            Level::Error => tracing::error!(target: "samovar::rows", "{}", self.hidden(text)),
            Level::Warn => tracing::warn!(target: "samovar::rows", "{}", self.hidden(text)),
            Level::Info => tracing::info!(target: "samovar::rows", "{}", self.hidden(text)),
            Level::Debug => tracing::debug!(target: "samovar::rows", "{}", self.hidden(text)),
            Level::Trace => tracing::trace!(target: "samovar::rows", "{}", self.hidden(text)),
        }
        self.show(level, subject, text);
        self.record(level, subject, text);
    }

    /// The lines are laid out as Kettle's, since scripts search them.
    pub fn record(&self, level: Level, subject: &str, text: &str) {
        if self.book.is_none() {
            return;
        }
        let time = chrono::Utc::now().format("%Y/%m/%d %H:%M:%S");
        let mark = if level == Level::Error { "ERROR: " } else { "" };
        let mut message = String::new();
        text.lines().for_each(|line| _ = writeln!(message, "{time} - {subject} - {mark}{line}"));
        for book in std::iter::successors(self.book.as_deref(), |book| book.outer.as_deref()) {
            let mut latest = book.latest.locked();
            if let Some((file, _)) = book.file.as_ref().filter(|(_, most)| level <= *most) {
                latest.failure =
                    (&*file).write_all(message.as_bytes()).err().or(latest.failure.take());
            }
            if level <= Level::Info {
                latest.add(message.clone());
            }
        }
    }

    pub fn text(&self) -> String {
        let text =
            |book: &Arc<Book>| book.latest.locked().messages.iter().map(|it| &**it).collect();
        self.book.as_ref().map(text).unwrap_or_default()
    }

    /// Why its file lacks lines, if it does.
    pub fn take_failure(&self) -> Option<std::io::Error> {
        self.book.as_ref()?.latest.locked().failure.take()
    }
}

impl Latest {
    fn add(&mut self, message: String) {
        self.bytes += message.len();
        self.messages.push_back(message);
        while let Some(oldest) = self.messages.pop_front_if(|_| self.bytes > MOST_BYTES) {
            self.bytes -= oldest.len();
        }
    }
}
