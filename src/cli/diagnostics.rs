//! Errors for people: what is wrong, the line that it is on, and what to do.

use std::collections::HashMap;
use std::io::Write;
use std::path::Path;

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};

use super::secrets::{hidden, hidden_in_message};
use super::table::printable;
use crate::definition::read_text;
use crate::error::Error;
use crate::text::secrets::without_passwords;

const MOST_SHOWN: usize = 100;

pub(super) fn print(error: &Error) {
    let mut output = anstream::stderr().lock();
    let mut files = HashMap::new();
    for problem in error.problems().take(MOST_SHOWN) {
        // Only a place in a definition has a column. A line of data may be long, or private.
        let place = problem.location().filter(|place| place.column.is_some());
        let line = place.and_then(|place| {
            let text =
                files.entry(&place.file).or_insert_with(|| read_again(Path::new(&*place.file)));
            text.lines().nth(place.line.checked_sub(1)? as usize)
        });
        _ = writeln!(output, "{}", render(problem, line.map(without_passwords).as_deref()));
    }
    match error.problems().count() {
        1 => {}
        count @ ..=MOST_SHOWN => _ = writeln!(output, "{count} problems"),
        count => _ = writeln!(output, "{count} problems; these were the first {MOST_SHOWN}"),
    }
}

/// Nothing if it was a pipe.
fn read_again(path: &Path) -> String {
    path.is_file().then(|| read_text(path).ok()).flatten().unwrap_or_default()
}

fn render(problem: &Error, line: Option<&str>) -> String {
    let title = printable(&hidden_in_message(&(problem.owners() + problem.message())));
    let mut group = Group::with_title(Level::ERROR.primary_title(title));
    match (problem.location(), line) {
        (Some(place), Some(line)) => {
            let column = place.column.unwrap_or(1);
            let start = line.char_indices().nth(column - 1).map_or(line.len(), |(at, _)| at);
            let rest = &line[start..];
            let len = match problem.subject() {
                Some(subject) if rest.starts_with(subject) => subject.len(),
                _ => rest.find([' ', ':', ',', '}', ']']).unwrap_or(rest.len()),
            };
            let snippet = Snippet::source(line).line_start(place.line as usize).path(&*place.file);
            group =
                group.element(snippet.annotation(AnnotationKind::Primary.span(start..start + len)));
        }
        (Some(place), None) => {
            group = group
                .element(Origin::path(printable(&hidden(&place.file))).line(place.line as usize))
        }
        (None, _) => {}
    }
    let advice = problem.advice().map(|advice| Level::HELP.message(printable(&hidden(advice))));
    Renderer::styled().render(&[group.elements(advice)])
}
