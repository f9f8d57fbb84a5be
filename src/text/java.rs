//! Values as Java and its JSON libraries write them.

use std::fmt::Write;

/// The most characters of a number that those libraries read as a double.
const LONGEST_DOUBLE: usize = 18;

/// Appends a string of JSON's, in its quotes.
pub fn json_string(text: &str, out: &mut String) {
    out.push('"');
    for character in text.chars() {
        match character {
            '"' | '\\' | '/' => out.extend(['\\', character]),
            '\u{8}' => *out += r"\b",
            '\u{c}' => *out += r"\f",
            '\n' => *out += r"\n",
            '\r' => *out += r"\r",
            '\t' => *out += r"\t",
            ..' ' | '\u{7f}'..='\u{9f}' | '\u{2000}'..='\u{20ff}' => {
                _ = write!(out, r"\u{:04X}", u32::from(character));
            }
            _ => out.push(character),
        }
    }
    out.push('"');
}

/// Appends a number or a boolean of JSON's, as it is written after it has been read.
pub fn json_literal(text: &str, out: &mut String) {
    let is_double = text.len() <= LONGEST_DOUBLE && text.contains(['.', 'e', 'E']);
    match is_double.then(|| text.parse()) {
        Some(Ok(number)) => double(number, out),
        _ => *out += text,
    }
}

/// Appends a number as Java's `Double.toString` writes it.
pub fn double(value: f64, out: &mut String) {
    let start = out.len();
    _ = match value.abs() {
        f64::INFINITY => write!(out, "{}Infinity", if value < 0.0 { "-" } else { "" }),
        size if size == 0.0 || size.is_nan() || (1e-3..1e7).contains(&size) => {
            write!(out, "{value:?}")
        }
        _ => write!(out, "{value:E}"),
    };
    if let Some(at) = out[start..].find('E').filter(|_| !out[start..].contains('.')) {
        out.insert_str(start + at, ".0");
    }
}
