//! Text as it is spelled in URLs and in hexadecimal.

use std::fmt::Write;

use super::{Call, Function, Integer, Text};
use crate::error::{Error, Result};
use crate::row::format::quoted;

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("url_encode", &["text"], |call| {
        call.write(Text("text"), |text, out: &mut String| {
            out.extend(url::form_urlencoded::byte_serialize(text.as_bytes()));
            Ok(true)
        })
    }),
    Function::new("url_decode", &["text"], |call| {
        call.write_with(Text("text"), |text, out: &mut String, bytes: &mut Vec<u8>| {
            let is_escape =
                |it: &str| it.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
            bytes.clear();
            for (at, part) in text.split('+').enumerate() {
                bytes.extend((at > 0).then_some(b' '));
                bytes.extend(percent_encoding::percent_decode_str(part));
            }
            out.push_str(&String::from_utf8_lossy(bytes));
            Ok(text.split('%').skip(1).all(is_escape))
        })
    }),
    Function::new("kettle_to_hex", &["text", "digits"], |call| {
        let digits = digits(call)?;
        call.write(Text("text"), move |text, out: &mut String| {
            let kept = u16::MAX >> (16 - 4 * digits);
            text.encode_utf16().for_each(|unit| _ = write!(out, "{:0digits$X}", unit & kept));
            Ok(true)
        })
    }),
    Function::new("kettle_from_hex", &["text", "digits"], |call| {
        let digits = digits(call)?;
        call.write(Text("text"), move |text, out: &mut String| {
            if !text.bytes().all(|it| it.is_ascii_hexdigit()) {
                return Err(Error::new(format!("{} is not hexadecimal", quoted(text))));
            }
            let digit = |byte: &u8| char::from(*byte).to_digit(16).unwrap_or(0) as u16;
            let unit = |chunk: &[u8]| chunk.iter().map(digit).fold(0, |unit, it| unit * 16 + it);
            let characters = char::decode_utf16(text.as_bytes().rchunks(digits).rev().map(unit));
            out.extend(characters.map(|it| it.unwrap_or(char::REPLACEMENT_CHARACTER)));
            Ok(true)
        })
    }),
];

/// How many stand for each UTF-16 unit.
fn digits(call: &Call) -> Result<usize> {
    match call.constant(Integer("digits"))? {
        digits @ (2 | 4) => Ok(digits as usize),
        _ => Err(call.mistake("takes 2 or 4 for `digits`")),
    }
}
