//! Characters as the entities of HTML and XML, as Apache Commons writes and reads them.

use std::collections::HashMap;
use std::fmt::Write;
use std::sync::LazyLock;

use html_escape::decode_html_entities;

/// Appends `text` with the names that HTML 4 has. With `is_ascii`, any other character outside
/// ASCII is given by its number.
pub fn escape_html(text: &str, is_ascii: bool, out: &mut String) {
    static NAMES: LazyLock<HashMap<char, &str>> = LazyLock::new(|| {
        let named = |name| Some((decode_html_entities(name).chars().next()?, name));
        include_str!("entities.txt").split_whitespace().filter_map(named).collect()
    });
    for character in text.chars() {
        match NAMES.get(&character) {
            Some(name) => out.push_str(name),
            None => push(character, is_ascii && !character.is_ascii(), out),
        }
    }
}

/// The same with XML's five names. Without `is_ascii`, what XML cannot hold is dropped.
pub fn escape_xml(text: &str, is_ascii: bool, out: &mut String) {
    for character in text.chars() {
        match character {
            '&' => out.push_str("&amp;"),
            '<' => out.push_str("&lt;"),
            '>' => out.push_str("&gt;"),
            '"' => out.push_str("&quot;"),
            '\'' => out.push_str("&apos;"),
            _ if is_ascii => push(character, !character.is_ascii(), out),
            '\t' | '\n' | '\r' | '\u{85}' => out.push(character),
            ..' ' | '\u{fffe}' | '\u{ffff}' => {}
            _ => push(character, character.is_control(), out),
        }
    }
}

/// Appends `text` with numbers and XML's five names replaced.
pub fn unescape_xml(text: &str, out: &mut String) {
    let mut pieces = text.split('&');
    out.extend(pieces.next());
    for piece in pieces {
        let decoded = piece.split_once(';').and_then(|(name, rest)| Some((character(name)?, rest)));
        let (first, rest) = decoded.unwrap_or(('&', piece));
        out.push(first);
        out.push_str(rest);
    }
}

fn character(name: &str) -> Option<char> {
    let names = [("amp", '&'), ("lt", '<'), ("gt", '>'), ("quot", '"'), ("apos", '\'')];
    let Some(number) = name.strip_prefix('#') else {
        return names.iter().find(|it| it.0 == name).map(|it| it.1);
    };
    let (digits, radix) = number.strip_prefix(['x', 'X']).map_or((number, 10), |it| (it, 16));
    char::from_u32(u32::from_str_radix(digits, radix).ok()?)
}

fn push(character: char, by_number: bool, out: &mut String) {
    match by_number {
        true => _ = write!(out, "&#{};", u32::from(character)),
        false => out.push(character),
    }
}
