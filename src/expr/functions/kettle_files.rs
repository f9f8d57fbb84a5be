//! What Kettle's steps for files do to a text.

use std::collections::HashMap;
use std::fmt::Write;

use super::{Boolean, Function, Integer, Text};
use crate::error::Error;
use crate::formats::{Charset, encoding};

pub(super) const FUNCTIONS: &[Function] = &[
    // Like `substr`, where `start` and `length` count the bytes of an encoding.
    Function::new("substr_bytes", &["text", "start", "length", "encoding"], |call| {
        let name = call.option(Text("encoding"))?.unwrap_or("utf-8");
        let (charset, encoding) = (Charset::new(Some(name), Some(false))?, encoding(name)?);
        let arguments = (Text("text"), Integer("start"), Integer("length"));
        call.write(arguments, move |(text, start, length), out: &mut String| {
            let mut bytes = text.as_bytes().to_vec();
            charset.encode_text(&mut bytes)?;
            let within = |at: i64| at.saturating_sub(1).clamp(0, bytes.len() as i64) as usize;
            let part = &bytes[within(start)..within(start.saturating_add(length.max(0)))];
            out.push_str(
                &encoding.unwrap_or(encoding_rs::UTF_8).decode_without_bom_handling(part).0,
            );
            Ok(true)
        })
    }),
    // As `Properties.store` writes a key or a value.
    Function::new("java_property", &["text", "is_key"], |call| {
        let is_key = call.option(Boolean("is_key"))? == Some(true);
        call.write(Text("text"), move |text, out: &mut String| {
            for (at, unit) in text.encode_utf16().enumerate() {
                match u8::try_from(unit).map(char::from) {
                    Ok(' ') if is_key || at == 0 => out.push_str("\\ "),
                    Ok(mark @ ('\\' | '=' | ':' | '#' | '!')) => out.extend(['\\', mark]),
                    Ok(space @ ('\t' | '\n' | '\r')) => out.extend(space.escape_default()),
                    Ok('\x0c') => out.push_str("\\f"),
                    Ok(plain @ ' '..='~') => out.push(plain),
                    _ => _ = write!(out, "\\u{unit:04X}"),
                }
            }
            Ok(true)
        })
    }),
    // Replaces each `${name}` and `%%name%%` that the JSON object `variables` has.
    Function::new("kettle_expand", &["text", "variables"], |call| {
        let variables: HashMap<String, String> =
            serde_json::from_str(call.constant(Text("variables"))?)
                .map_err(|_| Error::invalid("`variables` must be a JSON object of strings"))?;
        let longest = variables.keys().map(String::len).max().unwrap_or(0);
        call.write(Text("text"), move |mut rest, out: &mut String| {
            while let Some(at) = rest.find(['$', '%']) {
                out.push_str(&rest[..at]);
                rest = &rest[at..];
                let named = |(open, close): (&str, &str)| {
                    let inner = rest.strip_prefix(open)?;
                    let end = inner[..inner.ceil_char_boundary(longest + 2)].find(close)?;
                    Some((variables.get(&inner[..end])?.as_str(), &inner[end + close.len()..]))
                };
                let (text, after) = [("${", "}"), ("%%", "%%")]
                    .into_iter()
                    .find_map(named)
                    .unwrap_or(rest.split_at(1));
                out.push_str(text);
                rest = after;
            }
            out.push_str(rest);
            Ok(true)
        })
    }),
];
