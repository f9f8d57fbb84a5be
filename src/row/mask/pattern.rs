//! What date and number patterns share: quoting, and how a mistake is told.

use std::fmt::Display;

use crate::error::{Error, Result};
use crate::row::format::quoted;

/// Each character, and whether quotes make it plain text. Two quotes stand for one.
pub(super) fn characters(pattern: &str) -> Result<Vec<(char, bool)>> {
    let (mut all, mut is_quoted) = (Vec::new(), false);
    let mut rest = pattern.chars().peekable();
    while let Some(next) = rest.next() {
        match next {
            '\'' if rest.next_if_eq(&'\'').is_some() => all.push((next, true)),
            '\'' => is_quoted = !is_quoted,
            _ => all.push((next, is_quoted)),
        }
    }
    match is_quoted {
        true => Err(mistake(pattern, "a quote is not closed").help("write '' for a plain quote")),
        false => Ok(all),
    }
}

pub(super) fn mistake(pattern: &str, why: impl Display) -> Error {
    Error::invalid(format!("in the format {}: {why}", quoted(pattern))).about(pattern)
}
