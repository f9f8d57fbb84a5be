//! Finds where the parts of a line end, and checks their syntax.
//!
//! Every function takes a [padded](crate::formats::chunks::Chunk::padded) text and an offset in
//! one of its lines. None passes a line end, so none needs to know where the text ends. `None`
//! means that the line is not valid. A record that has several lines is first [made one](push_line).

use std::borrow::Cow;

use wide::u8x16;

use crate::formats::chunks::PADDING;

/// How many arrays and objects a value may have inside each other.
pub(super) const DEEPEST: usize = 100;

/// A value as the line has it, with its quotes. The default is null.
#[derive(Clone, Copy, Default)]
pub(super) struct Token {
    start: u32,
    /// The top bit is [`Self::UNUSUAL`].
    len: u32,
}

impl Token {
    const UNUSUAL: u32 = 1 << 31;

    #[inline(always)]
    fn new(start: usize, end: usize, is_unusual: bool) -> Self {
        let flag = if is_unusual { Self::UNUSUAL } else { 0 };
        Self { start: start as u32, len: (end - start) as u32 | flag }
    }

    #[inline(always)]
    pub fn start(self) -> usize {
        self.start as usize
    }

    #[inline(always)]
    pub fn len(self) -> usize {
        (self.len & !Self::UNUSUAL) as usize
    }

    #[inline(always)]
    pub fn is_null(self) -> bool {
        self.len == 0
    }

    /// Whether it is a string with an escape, a number with an exponent that has no sign, or an
    /// object or array that had several lines.
    #[inline(always)]
    pub fn is_unusual(self) -> bool {
        self.len & Self::UNUSUAL != 0
    }

    pub fn is_string(self, text: &[u8]) -> bool {
        !self.is_null() && text[self.start()] == b'"'
    }

    pub fn raw(self, text: &[u8]) -> &[u8] {
        &text[self.start()..][..self.len()]
    }

    /// What a string says, or any other value as it is written if that was on one line.
    pub fn content(self, text: &[u8]) -> Cow<'_, [u8]> {
        match self.raw(text) {
            // Its escapes have been checked, and so has the encoding of its line.
            raw @ [b'"', ..] if self.is_unusual() => {
                serde_json::from_slice::<String>(raw).unwrap_or_default().into_bytes().into()
            }
            [b'"', inner @ .., _] => inner.into(),
            raw @ [b'{' | b'[', ..] if self.is_unusual() => compact(raw).into(),
            raw => raw.into(),
        }
    }

    /// Like [`Self::content`], but `1e3` is `1e+3`: without its sign, the parsers take it for a code.
    pub fn parsable(self, text: &[u8]) -> Cow<'_, [u8]> {
        let mut content = self.content(text);
        if self.is_unusual() && matches!(text[self.start()], b'0'..=b'9' | b'-') {
            let exponent = content.iter().rposition(|byte| !byte.is_ascii_digit());
            content.to_mut().insert(exponent.map_or(0, |at| at + 1), b'+');
        }
        content
    }
}

/// Valid JSON without its spaces, so that it does not depend on indentation or line ends.
fn compact(json: &[u8]) -> Vec<u8> {
    let (mut is_inside, mut is_escaped, mut kept) = (false, false, json.to_vec());
    kept.retain(|byte| {
        is_inside ^= *byte == b'"' && !is_escaped;
        is_escaped = *byte == b'\\' && !is_escaped;
        is_inside || !byte.is_ascii_whitespace()
    });
    kept
}

/// Appends a record as one line, in which each byte keeps its offset.
#[inline]
pub(super) fn push_line(record: &[u8], to: &mut Vec<u8>) {
    to.extend(record.iter().map(|byte| if *byte == b'\n' { b'\r' } else { *byte }));
    to.push(b'\n');
}

/// Appends the spare bytes that a chunk has.
pub(super) fn pad(lines: &mut Vec<u8>) {
    lines.extend([0; PADDING]);
}

#[derive(Clone, Copy)]
pub(super) enum Child {
    Key(Token),
    Index(usize),
}

impl Child {
    pub fn key(self, text: &[u8]) -> Option<Cow<'_, [u8]>> {
        match self {
            Self::Key(key) => Some(key.content(text)),
            Self::Index(_) => None,
        }
    }
}

/// Gives `visit` the start of each value inside the one at `start`, for it to return that value's
/// end. Returns the end of the whole.
#[inline(always)]
pub(super) fn children(
    text: &[u8],
    start: usize,
    mut visit: impl FnMut(Child, usize) -> Option<usize>,
) -> Option<usize> {
    let mut at = start + 1;
    match text[start] {
        b'{' => loop {
            match member(text, at, at == start + 1)? {
                Member::Key(key, value) => at = visit(Child::Key(key), value)?,
                Member::End(end) => return Some(end),
            }
        },
        b'[' => {
            at = spaces(text, at);
            let mut index = 0;
            while index > 0 || text[at] != b']' {
                at = spaces(text, visit(Child::Index(index), at)?);
                match text[at] {
                    b',' => (at, index) = (spaces(text, at + 1), index + 1),
                    b']' => break,
                    _ => return None,
                }
            }
            Some(at + 1)
        }
        _ => end(text, start),
    }
}

/// The offset after the value at `at`.
#[inline]
pub(super) fn end(text: &[u8], at: usize) -> Option<usize> {
    value(text, at).map(|(_, end)| end)
}

/// What follows the start of an object, or one of its values.
pub(super) enum Member {
    /// With where its value starts.
    Key(Token, usize),
    /// With the offset after the closing brace.
    End(usize),
}

/// `at` is after the opening brace if `is_first`, or else after a value.
pub(super) fn member(text: &[u8], at: usize, is_first: bool) -> Option<Member> {
    let at = spaces(text, at);
    let start = match text[at] {
        b'}' => return Some(Member::End(at + 1)),
        b'"' if is_first => at,
        b',' if !is_first => Some(spaces(text, at + 1)).filter(|start| text[*start] == b'"')?,
        _ => return None,
    };
    let (key, end) = string(text, start)?;
    let colon = spaces(text, end);
    (text[colon] == b':').then(|| Member::Key(key, spaces(text, colon + 1)))
}

/// The offset after the brace that opens a line's object.
pub(super) fn line_start(text: &[u8], at: usize) -> Option<usize> {
    let at = spaces(text, at);
    (text[at] == b'{').then_some(at + 1)
}

/// The start of the next line, if the rest of this one is blank.
pub(super) fn line_end(text: &[u8], at: usize) -> Option<usize> {
    let at = spaces(text, at);
    (text[at] == b'\n').then_some(at + 1)
}

/// The value at `at`, and the offset after it.
#[inline(always)]
pub(super) fn value(text: &[u8], at: usize) -> Option<(Token, usize)> {
    value_within(text, at, DEEPEST)
}

#[inline(always)]
fn value_within(text: &[u8], at: usize, depth: usize) -> Option<(Token, usize)> {
    let end = match text[at] {
        b'"' => return string(text, at),
        b'0'..=b'9' | b'-' => return number(text, at),
        b'n' => return text[at..].starts_with(b"null").then(|| (Token::default(), at + 4)),
        b't' if text[at..].starts_with(b"true") => at + 4,
        b'f' if text[at..].starts_with(b"false") => at + 5,
        b'{' | b'[' => return nested(text, at, depth),
        _ => return None,
    };
    Some((Token::new(at, end, false), end))
}

#[inline(never)]
fn nested(text: &[u8], start: usize, depth: usize) -> Option<(Token, usize)> {
    let inner = depth.checked_sub(1)?;
    let end = children(text, start, |_, at| Some(value_within(text, at, inner)?.1))?;
    let had_lines = depth == DEEPEST && memchr::memchr(b'\r', &text[start..end]).is_some();
    Some((Token::new(start, end, had_lines), end))
}

#[inline(always)]
fn string(text: &[u8], start: usize) -> Option<(Token, usize)> {
    let (mut at, mut has_escape) = (start + 1, false);
    loop {
        at = find(text, at, |bytes| {
            let is_control = bytes.min(u8x16::splat(0x1f)).simd_eq(bytes);
            let is_special = bytes.simd_eq(u8x16::splat(b'"')) | bytes.simd_eq(u8x16::splat(b'\\'));
            (is_control | is_special).to_bitmask()
        })?;
        match text[at] {
            b'"' => return Some((Token::new(start, at + 1, has_escape), at + 1)),
            b'\\' => (at, has_escape) = (escape(text, at)?, true),
            _ => return None,
        }
    }
}

/// Half of a surrogate pair is no character, so it is refused.
#[inline(never)]
fn escape(text: &[u8], at: usize) -> Option<usize> {
    let unit = |at: usize| {
        let digits = text[at..].strip_prefix(b"\\u")?.first_chunk::<4>()?;
        digits.iter().try_fold(0, |unit, digit| Some(unit * 16 + char::from(*digit).to_digit(16)?))
    };
    if b"\"\\/bfnrt".contains(&text[at + 1]) {
        return Some(at + 2);
    }
    match unit(at)? {
        0xd800..0xdc00 => (0xdc00..0xe000).contains(&unit(at + 6)?).then_some(at + 12),
        0xdc00..0xe000 => None,
        _ => Some(at + 6),
    }
}

#[inline(always)]
fn number(text: &[u8], start: usize) -> Option<(Token, usize)> {
    // A branch, unlike arithmetic, lets the digits be loaded before the sign has been.
    let (first, mut end) = match text[start] {
        b'-' => (start + 1, digits(text, start + 1)?),
        _ => (start, digits(text, start)?),
    };
    if (text[first] == b'0') & (end > first + 1) {
        return None;
    }
    if text[end] == b'.' {
        end = digits(text, end + 1)?;
    }
    if text[end] | 0x20 != b'e' {
        return Some((Token::new(start, end, false), end));
    }
    let has_sign = matches!(text[end + 1], b'+' | b'-');
    let end = digits(text, end + 1 + usize::from(has_sign))?;
    Some((Token::new(start, end, !has_sign), end))
}

/// The offset after one digit or more.
#[inline(always)]
fn digits(text: &[u8], start: usize) -> Option<usize> {
    let end = find(text, start, |bytes| {
        let values = bytes - u8x16::splat(b'0');
        values.max(u8x16::splat(10)).simd_eq(values).to_bitmask()
    })?;
    (end > start).then_some(end)
}

/// The first byte for which `mask` sets a bit, as it must for a line end.
#[inline(always)]
fn find(text: &[u8], mut at: usize, mask: impl Fn(u8x16) -> u32) -> Option<usize> {
    loop {
        let found = mask(u8x16::from_array(text.get(at..at + 16)?.try_into().ok()?));
        if found != 0 {
            return Some(at + found.trailing_zeros() as usize);
        }
        at += 16;
    }
}

#[inline(always)]
pub(super) fn spaces(text: &[u8], mut at: usize) -> usize {
    while matches!(text[at], b' ' | b'\t' | b'\r') {
        at += 1;
    }
    at
}
