//! Finds where tags, comments and whole elements end, in a text of which more may follow.

use memchr::{memchr, memmem};

/// How many elements may be inside each other, both above a record and in it.
pub(super) const DEEPEST: usize = 100;

/// What a `<` starts.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Markup {
    Start,
    /// Such as `<a/>`.
    Empty,
    End,
    Cdata,
    Doctype,
    /// A comment or a processing instruction.
    Aside,
    /// A `<` that starts nothing, or a tag that is never closed.
    Broken,
}

/// The markup at the `<` at `at`, and the offset after it; `None` if the text ends first.
#[inline]
pub(super) fn markup(text: &[u8], at: usize) -> Option<(Markup, usize)> {
    match *text.get(at + 1)? {
        b'/' => tag(text, at, Markup::End),
        b'!' | b'?' => special(text, at),
        b'a'..=b'z' | b'A'..=b'Z' | b'_' | 0x80.. => tag(text, at, Markup::Start),
        _ => Some((Markup::Broken, at + 1)),
    }
}

#[inline(always)]
fn tag(text: &[u8], start: usize, kind: Markup) -> Option<(Markup, usize)> {
    let mut at = start + 1;
    loop {
        match *text.get(at)? {
            b'>' if kind == Markup::Start && text[at - 1] == b'/' => {
                return Some((Markup::Empty, at + 1));
            }
            b'>' => return Some((kind, at + 1)),
            b'<' => return Some((Markup::Broken, at)),
            quote @ (b'"' | b'\'') => {
                at += 1 + memchr::memchr2(quote, b'<', &text[at + 1..])?;
                at += usize::from(text[at] == quote);
            }
            _ => at += 1,
        }
    }
}

fn special(text: &[u8], at: usize) -> Option<(Markup, usize)> {
    let rest = &text[at..];
    let forms = [
        ("<?", "?>", Markup::Aside),
        ("<!--", "-->", Markup::Aside),
        ("<![CDATA[", "]]>", Markup::Cdata),
    ];
    for (opening, closing, kind) in forms {
        if let Some(inner) = rest.strip_prefix(opening.as_bytes()) {
            let len = memmem::find(inner, closing.as_bytes())?;
            return Some((kind, at + opening.len() + len + closing.len()));
        }
    }
    match rest.first_chunk::<9>()? {
        b"<!DOCTYPE" => doctype(text, at).map(|end| (Markup::Doctype, end)),
        _ => Some((Markup::Broken, at + 1)),
    }
}

fn doctype(text: &[u8], mut at: usize) -> Option<usize> {
    let mut depth = 0;
    loop {
        match *text.get(at..)? {
            [b'<', b'?', ..] | [b'<', b'!', b'-', b'-', ..] => at = special(text, at)?.1 - 1,
            [b'<', ..] => depth += 1,
            [b'>', ..] if depth == 1 => return Some(at + 1),
            [b'>', ..] => depth -= 1,
            [quote @ (b'"' | b'\''), ..] => at += 1 + memchr(quote, &text[at + 1..])?,
            _ => {}
        }
        at += 1;
    }
}

/// The name in a whole start or end tag.
#[inline]
pub(super) fn name(tag: &[u8]) -> &[u8] {
    let rest = &tag[1 + usize::from(tag[1] == b'/')..];
    &rest[..rest.iter().position(|byte| ends_name(*byte)).unwrap_or(rest.len())]
}

#[inline(always)]
fn ends_name(byte: u8) -> bool {
    byte <= b' ' || byte == b'>' || byte == b'/'
}

pub(super) fn is_blank(text: &[u8]) -> bool {
    text.iter().all(u8::is_ascii_whitespace)
}

/// The search for the end of an element. It heeds only tags of the element's own name, so that a
/// mistake inside one record does not hide where the next starts.
pub(super) struct Skipper {
    /// From the element's start, which may move between calls.
    searched: usize,
    depth: usize,
}

impl Skipper {
    pub fn new(kind: Markup, tag_len: usize) -> Self {
        Self { searched: tag_len, depth: usize::from(kind == Markup::Start) }
    }

    /// The length of the element that `text` starts with. Each call is given more of the text.
    pub fn len(&mut self, text: &[u8]) -> Option<usize> {
        let name = name(text);
        while self.depth > 0 {
            let from = self.searched;
            let is_of_note = |at: &usize| {
                let rest = match &text[at + 1..] {
                    [] | [b'!' | b'?', ..] => return true,
                    [b'/', rest @ ..] | rest => rest,
                };
                rest.get(name.len()).is_none_or(|next| ends_name(*next) && rest.starts_with(name))
            };
            let mut tags = memchr::memchr_iter(b'<', &text[from..]).map(|at| from + at);
            self.searched = tags.find(is_of_note).unwrap_or(text.len());
            let (kind, end) = markup(text, self.searched)?;
            match kind {
                // Near the end of the text, other names are of note too.
                Markup::Start | Markup::End if self::name(&text[self.searched..end]) != name => {}
                Markup::Start => self.depth += 1,
                Markup::End => self.depth -= 1,
                _ => {}
            }
            self.searched = end;
        }
        Some(self.searched)
    }
}
