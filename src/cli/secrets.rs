//! Keeps the values of `${env.NAME}`, and the secrets of monitored runs, out of what is printed.

use std::sync::{Arc, LazyLock};

use serde_json::Value;

use crate::text::secrets::Secrets;

/// Like the log, they belong to the process.
pub(super) static SECRETS: LazyLock<Arc<Secrets>> = LazyLock::new(Arc::default);

/// Hides the values of these environment variables from now on.
pub(super) fn add(names: &[String]) {
    SECRETS.add_environment(names);
}

/// The text with `${env.NAME}` in place of each value.
pub(super) fn hidden(text: &str) -> String {
    SECRETS.hidden(text)
}

/// Like [`hidden`], for an error's message, which may quote a URL with a password.
pub(super) fn hidden_in_message(text: &str) -> String {
    SECRETS.hidden_in_message(text)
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
    if SECRETS.is_empty() {
        return line.to_owned();
    }
    let Ok(mut object) = serde_json::from_str(line) else { return hidden(line) };
    hide(&mut object);
    format!("{object}\n")
}
