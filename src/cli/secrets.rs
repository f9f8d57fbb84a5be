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

/// A line with a star for each character of what may be a password in a URL.
pub(super) fn without_passwords(line: &str) -> String {
    let lower = line.to_ascii_lowercase();
    // A password that is not escaped as it should be can hold anything.
    let in_authority = line.find("://").and_then(|scheme| {
        let start = scheme + 3 + line[scheme + 3..].find(':')? + 1;
        Some(start..line.rfind('@')?)
    });
    let in_options = ["password=", "pwd="].into_iter().flat_map(|name| {
        lower.match_indices(name).map(|(at, name)| {
            let start = at + name.len();
            start..line[start..].find([' ', '\'', '"']).map_or(line.len(), |len| start + len)
        })
    });
    let is_variable = |text: &str| text.starts_with("${") && text.find('}') == Some(text.len() - 1);
    let secret = in_authority.into_iter().chain(in_options);
    let secret: Vec<_> =
        secret.filter(|it| !it.is_empty() && !is_variable(&line[it.clone()])).collect();
    let shown = |(at, char)| if secret.iter().any(|it| it.contains(&at)) { '*' } else { char };
    line.char_indices().map(shown).collect()
}
