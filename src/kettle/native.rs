//! Helps to write the options of native steps and entries, which are JSON.

use serde_json::{Value as Json, json};

/// Stands for an option that must be null. No file can hold it, unlike `~`, which is a delimiter too.
pub(super) const NULL: &str = "\0";

/// The options of both; of the second, where they differ.
pub(super) fn merged(mut options: Json, more: Json) -> Json {
    if let (Json::Object(options), Json::Object(more)) = (&mut options, more) {
        options.extend(more);
    }
    options
}

/// For an option that is left out unless it is set.
pub(super) fn flag(is_set: bool) -> Option<bool> {
    is_set.then_some(true)
}

/// For options inside others, which are not [`tidied`].
pub(super) fn without_nulls(mut options: Json) -> Json {
    if let Json::Object(options) = &mut options {
        options.retain(|_, value| !value.is_null());
    }
    options
}

/// Leaves out what is null or empty. [`NULL`] then gives null, and `"[]"` an empty list.
pub(super) fn tidied(options: Json) -> Json {
    let Json::Object(mut options) = options else { return options };
    let is_empty = |it: &Json| it.is_null() || *it == json!([]) || *it == json!({});
    options.retain(|_, value| !is_empty(value));
    for value in options.values_mut() {
        match value.as_str() {
            Some(NULL) => *value = Json::Null,
            Some("[]") => *value = json!([]),
            _ => {}
        }
    }
    options.into()
}
