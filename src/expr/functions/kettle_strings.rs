//! How Kettle capitalises, pads, escapes and splits strings.

use std::borrow::Cow;

use super::{Boolean, Call, Function, Integer, Kernel, Nullable, Text};
use crate::error::Result;
use crate::text::entities;

const LONGEST_PADDING: i64 = 1 << 24;

const TEXT: Text = Text("text");
const SPLITTING: &[&str] =
    &["text", "delimiter", "part", "starting", "after", "enclosure", "escape", "unwrap"];

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("kettle_initcap", &["text", "after"], initcap),
    Function::new("kettle_lpad", &["text", "length", "filler"], |call| pad(call, true)),
    Function::new("kettle_rpad", &["text", "length", "filler"], |call| pad(call, false)),
    Function::new("kettle_enclose", &["text", "enclosure", "separator"], enclose),
    Function::new("kettle_split", SPLITTING, split),
    Function::new("escape_html", &["text", "ascii"], |call| escape(call, entities::escape_html)),
    Function::new("escape_xml", &["text", "ascii"], |call| escape(call, entities::escape_xml)),
    Function::new("unescape_html", &["text"], |call| {
        rewrite(call, |text, out| _ = html_escape::decode_html_entities_to_string(text, out))
    }),
    Function::new("unescape_xml", &["text"], |call| rewrite(call, entities::unescape_xml)),
];

fn rewrite(
    call: &Call,
    each: impl Fn(&str, &mut String) + Send + Sync + 'static,
) -> Result<Kernel> {
    call.write(TEXT, move |text, out| {
        each(text, out);
        Ok(true)
    })
}

fn escape(call: &Call, how: fn(&str, bool, &mut String)) -> Result<Kernel> {
    let is_ascii = call.option(Boolean("ascii"))? == Some(true);
    rewrite(call, move |text, out| how(text, is_ascii, out))
}

/// A word starts after any of the characters `after`, or else after any that no name has.
fn initcap(call: &Call) -> Result<Kernel> {
    let after = call.option(Text("after"))?.map(str::to_owned);
    let ends_word = move |it: char| match &after {
        Some(after) => after.contains(it),
        None => !it.is_alphanumeric() && it != '_',
    };
    rewrite(call, move |text, out| {
        let mut is_first = true;
        for character in text.chars() {
            let upper = character.to_uppercase().next().filter(|_| is_first);
            out.extend(upper.or_else(|| character.to_lowercase().next()));
            is_first = ends_word(character);
        }
    })
}

/// It never cuts, leaves an empty text alone, and has a whole filler next to the text.
fn pad(call: &Call, is_left: bool) -> Result<Kernel> {
    let (length, filler) = (call.constant(Integer("length"))?, call.constant(Text("filler"))?);
    if length > LONGEST_PADDING {
        return Err(call.mistake(format_args!("pads to at most {LONGEST_PADDING} characters")));
    }
    let (length, filler) = (length.max(0) as usize, Vec::from_iter(filler.chars()));
    rewrite(call, move |text, out| {
        let missing = if text.is_empty() { 0 } else { length.saturating_sub(text.chars().count()) };
        let filling = filler.iter().cycle();
        if is_left {
            let skipped = missing.next_multiple_of(filler.len().max(1)) - missing;
            out.extend(filling.skip(skipped).take(missing));
            out.push_str(text);
        } else {
            out.push_str(text);
            out.extend(filling.take(missing));
        }
    })
}

/// With a separator, only a text that holds that or the enclosure is enclosed.
fn enclose(call: &Call) -> Result<Kernel> {
    let enclosure = call.constant(Text("enclosure"))?.to_owned();
    let separator = call.option(Text("separator"))?.map(str::to_owned);
    rewrite(call, move |text, out| {
        let holds = |part: &str| !part.is_empty() && text.contains(part);
        let is_needed = separator.as_ref().is_none_or(|it| holds(it) || holds(&enclosure));
        if !is_needed || text.is_empty() || enclosure.is_empty() {
            return out.push_str(text);
        }
        out.push_str(&enclosure);
        for (at, piece) in text.split(&enclosure).enumerate() {
            out.extend(std::iter::repeat_n(&*enclosure, if at > 0 { 2 } else { 0 }));
            out.push_str(piece);
        }
        out.push_str(&enclosure);
    })
}

struct Splitter {
    delimiter: String,
    enclosure: Option<String>,
    escape: Option<String>,
    unwraps: bool,
}

/// One part of a text: by its number, or the first with a prefix. An empty one is null.
fn split(call: &Call) -> Result<Kernel> {
    let option = |name| -> Result<_> {
        Ok(call.option(Text(name))?.filter(|it| !it.is_empty()).map(str::to_owned))
    };
    let (starting, after) = (option("starting")?, option("after")?);
    let splitter = Splitter {
        delimiter: option("delimiter")?.unwrap_or_default(),
        enclosure: option("enclosure")?,
        escape: option("escape")?,
        unwraps: call.option(Boolean("unwrap"))? == Some(true),
    };
    call.write((TEXT, Nullable(Integer("part"))), move |(text, number), out: &mut String| {
        let mut parts = splitter.parts(text);
        let part = match starting.as_ref().or(after.as_ref()) {
            Some(prefix) => parts.find(|it| it.starts_with(prefix)),
            None => (1..).zip(parts).find(|it| it.0 == number.unwrap_or(1)).map(|it| it.1),
        };
        let skipped = after.as_ref().filter(|_| starting.is_none()).map_or(0, String::len);
        out.extend(part.as_ref().map(|it| &it[skipped..]));
        Ok(!out.is_empty())
    })
}

impl Splitter {
    fn parts<'a>(&'a self, text: &'a str) -> impl Iterator<Item = Cow<'a, str>> {
        let mut rest = Some(text);
        std::iter::from_fn(move || {
            if self.enclosure.is_none() && self.escape.is_none() {
                let piece;
                (piece, rest) = self.cut(rest?);
                return Some(piece.into());
            }
            rest?;
            let (mut part, mut is_enclosed) = (Cow::Borrowed(""), false);
            while let Some(text) = rest {
                let piece;
                (piece, rest) = self.cut(text);
                let marks = self.enclosure.as_ref().map_or(0, |it| piece.matches(it).count());
                is_enclosed ^= marks % 2 == 1;
                let escaped = self.escape.as_ref().and_then(|it| piece.strip_suffix(it));
                part += escaped.filter(|_| rest.is_some()).unwrap_or(piece);
                if rest.is_none() || !is_enclosed && escaped.is_none() {
                    break;
                }
                part += &*self.delimiter;
            }
            Some(self.unwrapped(&part).map_or(part, Cow::Owned))
        })
    }

    fn cut<'a>(&self, text: &'a str) -> (&'a str, Option<&'a str>) {
        let at = match self.delimiter.as_bytes() {
            [] => None,
            [byte] => memchr::memchr(*byte, text.as_bytes()),
            _ => text.find(&self.delimiter),
        };
        at.map_or((text, None), |at| (&text[..at], Some(&text[at + self.delimiter.len()..])))
    }

    /// Without its first and last enclosure.
    fn unwrapped(&self, part: &str) -> Option<String> {
        let enclosure = self.enclosure.as_ref().filter(|_| self.unwraps)?;
        let (before, rest) = part.split_once(enclosure)?;
        let (inside, after) = rest.rsplit_once(enclosure)?;
        Some([before, inside, after].concat())
    }
}
