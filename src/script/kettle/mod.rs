//! What scripts that were written for Kettle and Hop expect: their helper functions, the parts of
//! Java that people reach through Rhino, and Rhino's own syntax.

#[cfg(feature = "kettle")]
mod check;
mod files;
mod natives;

#[cfg(feature = "kettle")]
pub(crate) use check::{computes_variable_names, lacks};
#[cfg(feature = "kettle")]
pub(crate) use files::Paths;
pub(crate) use natives::host;

use super::tokens::{Token, tokens};

pub(super) const LIBRARY: &str = concat!(
    include_str!("java.js"),
    include_str!("decimal.js"),
    include_str!("classes.js"),
    include_str!("helpers.js"),
    include_str!("value.js"),
);
pub(super) const STEP: &str = include_str!("step.js");

/// What reaches fields that a script does not name.
const WHOLE_ROW: &str =
    "row rowMeta createRowCopy putRow getInputRowMeta getOutputRowMeta LoadScriptFile";
/// What changes something outside the run.
const CHANGES: &str = "appendToFile copyFile createFolder deleteFile moveFile touch File \
    setEnvironmentVar setProperty setVariable LoadScriptFile";

/// What looks at files.
const FILES: &str = "fileExists getFileExtension getFileSize getLastModifiedTime getParentFoldername \
    getShortFilename isFile isFolder loadFileContent";

pub(crate) fn reads_files(script: &str) -> bool {
    uses(script, FILES)
}

pub(crate) fn takes_row(script: &str) -> bool {
    uses(script, WHOLE_ROW)
}

pub(crate) fn has_effects(script: &str) -> bool {
    uses(script, CHANGES)
}

/// Whether the code has one of some words, which are parted by spaces.
pub(crate) fn uses(script: &str, words: &str) -> bool {
    tokens(script).iter().any(|token| words.split(' ').any(|word| word == token.text))
}

/// The same script without `for each` and `length()`. Its lines stay where they are.
pub(crate) fn translate(script: &str) -> String {
    let tokens = tokens(script);
    let (mut text, mut copied) = (String::new(), 0);
    let mut replace = |token: &Token, by: &str| {
        text.extend([&script[copied..token.start], by]);
        copied = token.end();
    };
    // For each open parenthesis, what a `for each` awaits there.
    let mut open = Vec::new();
    for (at, token) in tokens.iter().enumerate() {
        let before = |count| at.checked_sub(count).map_or("", |it| tokens[it].text);
        let after = |count: usize| tokens.get(at + count).map_or("", |it| it.text);
        match (before(1), token.text) {
            (".", "length") if after(1) == "(" && after(2) == ")" => replace(token, "__length"),
            ("for", "each") => replace(token, ""),
            (previous, "(") => {
                open.push((before(2) == "for" && previous == "each").then_some("in"))
            }
            (_, "in") if open.last() == Some(&Some("in")) => {
                open.pop();
                open.push(Some(")"));
                replace(token, "of __each(");
            }
            (_, ")") if open.pop() == Some(Some(")")) => replace(token, "))"),
            _ => {}
        }
    }
    text + &script[copied..]
}
