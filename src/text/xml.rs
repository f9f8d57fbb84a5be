//! Text as it is written in XML.

use std::fmt::Write;

use crate::error::{Error, Result};

/// Characters after `last` become references. A reader turns the line ends and tabs of an attribute
/// into spaces, and a bare CR into LF, so those do too.
pub fn escape(text: &str, is_attribute: bool, last: char, out: &mut String) -> Result<()> {
    for character in text.chars() {
        match checked(character)? {
            '<' => *out += "&lt;",
            '>' => *out += "&gt;",
            '&' => *out += "&amp;",
            '"' if is_attribute => *out += "&quot;",
            it if it > last || it == '\r' || it < ' ' && is_attribute => {
                _ = write!(out, "&#{};", u32::from(it));
            }
            it => out.push(it),
        }
    }
    Ok(())
}

/// Refuses a character that XML 1.0 cannot hold.
pub fn checked(character: char) -> Result<char> {
    if matches!(character, '\n' | '\t' | '\r' | ' '..='\u{fffd}' | '\u{10000}'..) {
        return Ok(character);
    }
    Err(Error::new(format!("XML cannot hold the character U+{:04X}", u32::from(character)))
        .with_code("encoding")
        .help("remove it with `regexp_replace`, or add a step that reads this step's `errors`"))
}
