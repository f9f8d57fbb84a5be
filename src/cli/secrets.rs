//! Keeps the values of `${env.NAME}` out of logs, errors and reports.

use std::sync::Mutex;

use serde_json::Value;

use crate::sync::Lock;

/// Hiding a shorter value would garble every message that happens to hold it.
const SHORTEST: usize = 4;

/// Each spelling of a secret with what stands for it, longest first. Like the log, it belongs to
/// the process.
static SECRETS: Mutex<Vec<(String, String)>> = Mutex::new(Vec::new());

/// Hides the values of these environment variables from now on.
pub(super) fn add(names: &[String]) {
    let mut secrets = SECRETS.locked();
    for name in names {
        let Ok(value) = std::env::var(name) else { continue };
        let escaped = format!("{value:?}");
        let spellings = [&value, value.trim(), &escaped[1..escaped.len() - 1]];
        let spellings = spellings.into_iter().filter(|it| it.len() >= SHORTEST);
        secrets.extend(spellings.map(|it| (it.to_owned(), format!("${{env.{name}}}"))));
    }
    secrets.sort_by(|(a, _), (b, _)| b.len().cmp(&a.len()).then(a.cmp(b)));
    secrets.dedup();
}

/// The text with `${env.NAME}` in place of each value.
pub(super) fn hidden(text: &str) -> String {
    let secrets = SECRETS.locked();
    let (mut shown, mut rest) = (String::new(), text);
    while let Some(char) = rest.chars().next().filter(|_| !secrets.is_empty()) {
        let found = secrets.iter().find_map(|(value, name)| Some((leading(rest, value)?, name)));
        match found {
            Some((_, name)) => shown += name,
            None => shown.push(char),
        }
        rest = &rest[found.map_or(char.len_utf8(), |(len, _)| len)..];
    }
    shown + rest
}

/// The length of `secret` at the start of `text`, where it may have been cut short.
fn leading(text: &str, secret: &str) -> Option<usize> {
    let same = text.chars().zip(secret.chars()).take_while(|(a, b)| a == b);
    let len = same.map(|(char, _)| char.len_utf8()).sum();
    let is_cut = len >= SHORTEST && text[len..].trim_start_matches('"').starts_with('…');
    (len == secret.len() || is_cut).then_some(len)
}

/// Like [`hidden`], for a line of JSON. Only strings change, so it stays valid.
pub(super) fn hidden_in_json(line: &str) -> String {
    fn hide(value: &mut Value) {
        match value {
            Value::String(text) => *text = hidden(text),
            Value::Array(items) => items.iter_mut().for_each(hide),
            Value::Object(entries) => entries.values_mut().for_each(hide),
            _ => {}
        }
    }
    if SECRETS.locked().is_empty() {
        return line.to_owned();
    }
    let Ok(mut object) = serde_json::from_str(line) else { return hidden(line) };
    hide(&mut object);
    format!("{object}\n")
}
