//! The latest lines of a monitored run's log, with its secrets hidden.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::Serialize;

use super::Level;
use crate::sync::Lock;
use crate::text::secrets::Secrets;

const MOST_LINES: usize = 1000;
const LONGEST_LINE: usize = 2000;

/// One line of a [monitored](crate::Monitor) run's log.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct LogLine {
    /// Its place in the whole log, from 1.
    pub number: u64,
    /// When it was written.
    #[schemars(with = "String")]
    pub time: DateTime<Utc>,
    /// How much it matters.
    pub level: Level,
    /// The step, entry, transformation or job that it is about.
    pub subject: String,
    /// At most 2,000 characters.
    pub text: String,
}

/// A job shares one with all its children.
#[derive(Default)]
pub(crate) struct Journal {
    lines: Mutex<VecDeque<LogLine>>,
    pub secrets: Arc<Secrets>,
}

impl Journal {
    pub fn add(&self, level: Level, subject: &str, text: &str) {
        let text = self.secrets.hidden_in_message(&shortened(text, LONGEST_LINE));
        let mut lines = self.lines.locked();
        let number = lines.back().map_or(1, |line| line.number + 1);
        if lines.len() == MOST_LINES {
            lines.pop_front();
        }
        lines.push_back(LogLine { number, time: Utc::now(), level, subject: subject.into(), text });
    }

    pub fn lines(&self) -> Vec<LogLine> {
        self.lines.locked().iter().cloned().collect()
    }
}

/// At most so many characters, and a mark if there were more.
pub(super) fn shortened(text: &str, most: usize) -> String {
    match text.char_indices().nth(most) {
        Some((cut, _)) => format!("{}…", &text[..cut]),
        None => text.to_owned(),
    }
}
