//! Methods of Java's strings. A position counts UTF-16 units, from 0.

use unicode_normalization::UnicodeNormalization;

use super::arguments::Argument;
use super::{Any, Function, Integer, Nullable, Text};
use crate::error::Error;
use crate::row::format::quoted;

const TEXT: Text = Text("text");

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("java_length", &["text"], |call| call.map(TEXT, |text| Ok(Some(length(text))))),
    Function::new("java_trim", &["text"], |call| {
        call.write(TEXT, |text, out: &mut String| {
            out.push_str(text.trim_matches(|it| it <= ' '));
            Ok(true)
        })
    }),
    Function::new("java_substring", &["text", "start", "end"], |call| {
        let arguments = (TEXT, Integer("start"), Nullable(Integer("end")));
        call.write(arguments, |(text, start, end), out: &mut String| {
            let bytes =
                offset(text, start).zip(end.map_or(Some(text.len()), |it| offset(text, it)));
            let part = bytes.and_then(|(start, end)| text.get(start..end)).ok_or_else(|| {
                let end = end.unwrap_or_else(|| length(text));
                Error::new(format!("{start} to {end} is not within {}", quoted(text)))
            })?;
            out.push_str(part);
            Ok(true)
        })
    }),
    Function::new("java_index_of", &["text", "part", "start"], |call| {
        call.map((TEXT, Text("part"), Integer("start")), |(text, part, start)| {
            let start = offset(text, start.max(0)).unwrap_or(text.len());
            Ok(Some(text[start..].find(part).map_or(-1, |at| length(&text[..start + at]))))
        })
    }),
    Function::new("java_last_index_of", &["text", "part"], |call| {
        call.map((TEXT, Text("part")), |(text, part)| {
            Ok(Some(text.rfind(part).map_or(-1, |at| length(&text[..at]))))
        })
    }),
    Function::new("java_normalize", &["text", "form"], |call| {
        call.write((TEXT, Text("form")), |(text, form), out: &mut String| {
            match form {
                "NFC" => out.extend(text.nfc()),
                "NFD" => out.extend(text.nfd()),
                "NFKC" => out.extend(text.nfkc()),
                "NFKD" => out.extend(text.nfkd()),
                _ => return Err(Error::unknown("form", form, ["NFC", "NFD", "NFKC", "NFKD"])),
            }
            Ok(true)
        })
    }),
    Function::new("java_parse_long", &["text", "radix", "bits"], |call| {
        let is_short = call.option(Integer("bits"))? == Some(32);
        call.map((TEXT, Integer("radix")), move |(text, radix)| {
            let radix = u32::try_from(radix).ok().filter(|it| (2..=36).contains(it));
            let value = radix.and_then(|radix| i64::from_str_radix(text, radix).ok());
            let value = value.filter(|it| !is_short || i32::try_from(*it).is_ok());
            value.map(Some).ok_or_else(|| Error::new(format!("{} is not an integer", quoted(text))))
        })
    }),
    Function::new("java_not_null", &["value"], |call| {
        Any("value").check(call)?;
        call.columns(call.kind("value"), |columns| match columns.get("value")? {
            values if values.logical_null_count() == 0 => Ok(values),
            _ => {
                Err(Error::new("a value is null where Java needs one")
                    .help("test it with `== null`"))
            }
        })
    }),
];

fn length(text: &str) -> i64 {
    (if text.is_ascii() { text.len() } else { text.encode_utf16().count() }) as i64
}

/// The byte at a position. One inside a character counts as that after it.
fn offset(text: &str, position: i64) -> Option<usize> {
    let (mut left, mut rest) = (usize::try_from(position).ok()?, text.chars());
    while left > 0 {
        left = left.saturating_sub(rest.next()?.len_utf16());
    }
    Some(text.len() - rest.as_str().len())
}
