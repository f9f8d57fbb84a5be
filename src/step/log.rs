//! The lines that a job can read back, or write to a file of its own.
//!
//! They are kept apart from `tracing`, whose subscriber belongs to the host.

use std::collections::VecDeque;
use std::fmt::Write as _;
use std::fs::File;
use std::io::Write as _;
use std::sync::{Arc, Mutex};

use schemars::JsonSchema;
use serde::Deserialize;

use crate::sync::Lock;

const MOST_BYTES: usize = 1 << 20;

/// How much a line of the log matters.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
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
pub(crate) struct Log(Option<Arc<Book>>);

struct Book {
    latest: Mutex<Latest>,
    file: Option<(File, Level)>,
    /// It gets every line too.
    outer: Log,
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
        Self(Some(Arc::new(Book { latest: Mutex::default(), file, outer: self.clone() })))
    }

    /// Records what a user's definition says, and gives it to `tracing`.
    pub fn say(&self, level: Level, subject: &str, text: &str) {
        match level {
            Level::Error => tracing::error!(target: "samovar::rows", "{text}"),
            Level::Warn => tracing::warn!(target: "samovar::rows", "{text}"),
            Level::Info => tracing::info!(target: "samovar::rows", "{text}"),
            Level::Debug => tracing::debug!(target: "samovar::rows", "{text}"),
            Level::Trace => tracing::trace!(target: "samovar::rows", "{text}"),
        }
        self.record(level, subject, text);
    }

    /// The lines are laid out as Kettle's, since scripts search them.
    pub fn record(&self, level: Level, subject: &str, text: &str) {
        if self.0.is_none() {
            return;
        }
        let time = chrono::Utc::now().format("%Y/%m/%d %H:%M:%S");
        let mark = if level == Level::Error { "ERROR: " } else { "" };
        let mut message = String::new();
        text.lines().for_each(|line| _ = writeln!(message, "{time} - {subject} - {mark}{line}"));
        for book in std::iter::successors(self.0.as_deref(), |book| book.outer.0.as_deref()) {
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
        self.0.as_ref().map(text).unwrap_or_default()
    }

    /// Why its file lacks lines, if it does.
    pub fn take_failure(&self) -> Option<std::io::Error> {
        self.0.as_ref()?.latest.locked().failure.take()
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
