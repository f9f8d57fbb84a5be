//! What `check` says of many of Kettle's files: which can run, and what stands in the way of most.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::Path;

use indexmap::IndexMap;

use super::secrets::hidden_in_message;
use super::table::{self, printable};
use crate::error::{Error, Result};
use crate::plan::Checked;

const MOST_RANKED: usize = 20;

#[derive(Default)]
pub(super) struct Survey {
    files: usize,
    blocked: usize,
    /// For each message, the files that have it, and those that have no other.
    blockers: IndexMap<String, [usize; 2]>,
    needs: IndexMap<String, [usize; 2]>,
}

impl Survey {
    /// Returns the lines about the file.
    pub fn add(&mut self, file: &Path, checked: &Result<Checked>) -> String {
        let (verdict, word, counts, problems) = match checked {
            Ok(it) => ("ok", "needs", &mut self.needs, Vec::from_iter(&it.needs)),
            Err(error) => ("blocked", "blocker", &mut self.blockers, error.problems().collect()),
        };
        let messages = BTreeSet::from_iter(problems.iter().map(|it| shown(it.message())));
        for message in &messages {
            let [files, alone] = counts.entry(message.clone()).or_default();
            (*files, *alone) = (*files + 1, *alone + usize::from(messages.len() == 1));
        }
        self.files += 1;
        self.blocked += usize::from(checked.is_err());

        let mut lines = format!("{}: {verdict}\n", printable(&file.display().to_string()));
        for problem in problems {
            _ = writeln!(lines, "  {word}: {}", line(problem, Some(file)));
        }
        lines
    }

    pub fn summary(&self) -> String {
        let mut text =
            format!("\n{} of {} files can run.\n", self.files - self.blocked, self.files);
        for (title, counts) in [("blocker", &self.blockers), ("need", &self.needs)] {
            let mut ranked = Vec::from_iter(counts);
            ranked.sort_by_key(|(_, counts)| std::cmp::Reverse(**counts));
            let line = |(message, [files, alone]): (&String, &[usize; 2])| {
                vec![files.to_string(), alone.to_string(), message.clone()]
            };
            if !ranked.is_empty() {
                let lines = ranked.into_iter().take(MOST_RANKED).map(line);
                _ = writeln!(
                    text,
                    "\n{}",
                    table::plain(["files", "only this", title], lines, |it| it < 2)
                );
            }
        }
        text
    }

    /// An error if a file is blocked.
    pub fn verdict(&self) -> Option<Error> {
        let error =
            || Error::invalid(format!("{} of {} files cannot run", self.blocked, self.files));
        (self.blocked > 0).then(|| error().help("check one of them by itself for advice"))
    }
}

/// A problem in one line. It does not name `file`.
pub(super) fn line(problem: &Error, file: Option<&Path>) -> String {
    let place = problem.location().map(|it| match Some(Path::new(&*it.file)) == file {
        true => format!("line {}: ", it.line),
        false => format!("{}:{}: ", it.file, it.line),
    });
    shown(&(place.unwrap_or_default() + &problem.owners() + problem.message()))
}

fn shown(text: &str) -> String {
    printable(&hidden_in_message(text))
}
