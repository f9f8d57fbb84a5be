//! Tells the code in a database's SQL from its comments, texts and quoted names.

use std::ops::Range;

use super::dialect::Syntax;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Token {
    /// Space, a comment or a semicolon.
    Blank,
    Text,
    /// A quoted name, or text in dollar quotes.
    Opaque,
    Variable,
    Question,
    Other,
}

/// What a text is made of, each with its place.
pub(crate) fn tokens(sql: &str, syntax: Syntax) -> impl Iterator<Item = (Token, Range<usize>)> {
    let mut end = 0;
    std::iter::from_fn(move || {
        let (before, rest) = Some(sql.split_at(end)).filter(|it| !it.1.is_empty())?;
        let (token, len) = next_token(rest, before, syntax);
        end += len;
        Some((token, before.len()..end))
    })
}

pub(super) fn is_in_name(char: char) -> bool {
    char.is_alphanumeric() || char == '_'
}

/// What `rest` starts with, and its length. What is not closed reaches to the end.
pub(super) fn next_token(rest: &str, before: &str, syntax: Syntax) -> (Token, usize) {
    let through = |from: usize, end: &str| {
        rest[from..].find(end).map_or(rest.len(), |at| from + at + end.len())
    };
    let is_mysql = syntax == Syntax::MySql;
    match rest.as_bytes() {
        [b'-', b'-', next, ..] if is_mysql && !next.is_ascii_whitespace() => (Token::Other, 1),
        [b'-', b'-', ..] => (Token::Blank, through(2, "\n")),
        [b'#', ..] if is_mysql => (Token::Blank, through(1, "\n")),
        // MySQL runs what is in such a comment.
        [b'/', b'*', b'!', ..] if is_mysql => (Token::Opaque, through(2, "*/")),
        [b'/', b'*', ..] => (Token::Blank, through(2, "*/")),
        [b'\'', ..] => {
            let has_prefix =
                before.strip_suffix(['e', 'E']).is_some_and(|it| !it.ends_with(is_in_name));
            (Token::Text, quoted_len(rest, is_mysql || syntax == Syntax::Postgres && has_prefix))
        }
        [b'"', ..] => (Token::Opaque, quoted_len(rest, is_mysql)),
        [b'`', ..] if syntax != Syntax::Postgres => (Token::Opaque, quoted_len(rest, false)),
        [b'$', b'{', ..] => (Token::Variable, through(2, "}")),
        [b'$', ..] if syntax == Syntax::Postgres && !before.ends_with(is_in_name) => {
            let len = rest.len() - rest[1..].trim_start_matches(is_in_name).len();
            match rest[len..].starts_with('$') {
                true => (Token::Opaque, through(len + 1, &rest[..=len])),
                false => (Token::Other, 1),
            }
        }
        [b'?', ..] => (Token::Question, 1),
        [byte, ..] if byte.is_ascii_whitespace() || *byte == b';' => (Token::Blank, 1),
        _ => (Token::Other, rest.chars().next().map_or(0, char::len_utf8)),
    }
}

fn quoted_len(text: &str, has_backslashes: bool) -> usize {
    let (bytes, mut at) = (text.as_bytes(), 1);
    while let Some(&byte) = bytes.get(at) {
        let is_doubled = byte == bytes[0] && bytes.get(at + 1) == Some(&byte);
        if byte == bytes[0] && !is_doubled {
            return at + 1;
        }
        at += if is_doubled || has_backslashes && byte == b'\\' { 2 } else { 1 };
    }
    text.len()
}
