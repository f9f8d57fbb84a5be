//! The part of Kettle's library that is in Rust: masks, Java's patterns and encodings.

use std::collections::hash_map::Entry;
use std::hash::Hash;
use std::sync::Arc;

use foldhash::HashMap;
use serde_json::{Value as Json, json};

use super::files;
use crate::error::{Error, Result};
use crate::formats::{Charset, encoding};
use crate::row::format::{self, Cells};
use crate::row::mask::CompiledMask;
use crate::row::parse::{self, Text};
use crate::row::{Mask, Type, Value};
use crate::script::Host;
use crate::text::{Matcher, Pattern, entities};

/// How many masks or patterns stay compiled. A script may make a new one for each row.
const KEPT: usize = 256;

/// Answers what the library asks, and leaves variables and the rest to `other`.
pub(crate) fn host(mut other: Host, paths: files::Paths, may_write: bool) -> Host {
    let mut natives = Natives::default();
    Box::new(move |name, values| {
        let arguments = Arguments(values);
        match natives.call(name, arguments)? {
            Some(result) => Ok(result),
            None => files::call(name, arguments, &paths, may_write)?
                .map_or_else(|| other(name, values), Ok),
        }
    })
}

#[derive(Clone, Copy)]
pub(super) struct Arguments<'a>(&'a [Json]);

impl<'a> Arguments<'a> {
    pub fn get(self, at: usize) -> &'a Json {
        self.0.get(at).unwrap_or(&Json::Null)
    }

    pub fn text(self, at: usize) -> &'a str {
        self.get(at).as_str().unwrap_or_default()
    }
}

#[derive(Default)]
struct Natives {
    masks: HashMap<(Type, Vec<Json>), Arc<CompiledMask>>,
    /// By whether they must match the whole text, and their source.
    patterns: HashMap<(bool, String), Matcher>,
}

impl Natives {
    fn call(&mut self, name: &str, arguments: Arguments) -> Result<Option<Json>> {
        let (first, text, second) = (arguments.get(0), arguments.text(0), arguments.text(1));
        Ok(Some(match name {
            "formatDate" => {
                let millis = first.as_f64().filter(|it| (-62e12..253e12).contains(it));
                let millis = millis.ok_or_else(|| Error::new("the date is invalid"))?;
                let micros = [millis as i64 * 1000];
                written(self.mask(Type::Timestamp, arguments)?, &Cells::Timestamp(&micros))
            }
            "formatNumber" => match (first.as_f64(), text.parse()) {
                (None, Ok(big)) => {
                    written(self.mask(Type::Integer, arguments)?, &Cells::Integer(&[big]))
                }
                (number, _) => {
                    let values = &[number.unwrap_or(f64::INFINITY)];
                    written(
                        self.mask(Type::Number, arguments)?,
                        &Cells::Number { values, decimals: 1 },
                    )
                }
            },
            "parseDate" => read(self.mask(Type::Timestamp, arguments)?, text)?,
            "parseNumber" => read(self.mask(Type::Number, arguments)?, text)?,
            "match" => {
                let matcher = self.matcher(true, second)?;
                let groups = matcher.find(text)?.then_some(1..=matcher.pattern.groups());
                let group = |number| matcher.group(number).map(|it| &text[it]);
                json!(groups.map(|it| Vec::from_iter(it.map(group))))
            }
            "replace" => {
                let most = if *arguments.get(3) == 1 { 1 } else { usize::MAX };
                let mut replaced = String::new();
                self.matcher(false, second)?.replace(
                    text,
                    arguments.text(2),
                    most,
                    &mut replaced,
                )?;
                replaced.into()
            }
            "split" => {
                let limit = arguments.get(2).as_i64().unwrap_or(0);
                self.matcher(false, second)?.pattern.split(text, limit)?.into()
            }
            "encode" => {
                let (mut bytes, mut hex) = (text.as_bytes().to_vec(), Vec::new());
                Charset::new(Some(second), Some(false))?.encode_text(&mut bytes)?;
                format::binary(&bytes, &mut hex);
                String::from_utf8_lossy(&hex).into()
            }
            "decode" => decode(&parse::hexadecimal(text.as_bytes()).unwrap_or_default(), second)?,
            "isCodepage" => {
                let fits = |it: &'static encoding_rs::Encoding| match second
                    .to_lowercase()
                    .contains("ascii")
                {
                    true => text.is_ascii(),
                    false => !it.decode_without_bom_handling(text.as_bytes()).1,
                };
                encoding(second).is_ok_and(|it| it.is_none_or(fits)).into()
            }
            "escapeHtml" => {
                let mut escaped = String::new();
                entities::escape_html(text, true, &mut escaped);
                escaped.into()
            }
            "unescapeXml" => {
                let mut plain = String::new();
                entities::unescape_xml(text, &mut plain);
                plain.into()
            }
            "unescapeHtml" => html_escape::decode_html_entities(text).into(),
            "random" => json!(rand::random::<[u8; 16]>()),
            "translate" => super::translate(text).into(),
            _ => return Ok(None),
        }))
    }

    /// The arguments after the value are a format and a locale, and then for a date a zone and
    /// whether it is lenient, and for a number its symbols.
    fn mask(&mut self, kind: Type, arguments: Arguments) -> Result<&CompiledMask> {
        let options = arguments.0.get(1..).unwrap_or_default().to_vec();
        let compile = || {
            let setters: &[fn(Mask, String) -> Mask] = match kind {
                Type::Timestamp => &[Mask::locale, Mask::zone],
                _ => &[Mask::locale, Mask::decimal, Mask::grouping, Mask::currency],
            };
            let mut mask = Mask::new(arguments.text(1));
            for (at, set) in setters.iter().enumerate() {
                if let Some(text) = arguments.get(at + 2).as_str() {
                    mask = set(mask, text.to_owned());
                }
            }
            let mask = if *arguments.get(4) == false { mask } else { mask.lenient() };
            mask.compile(kind)?.ok_or_else(|| Error::new("the format is missing"))
        };
        cached(&mut self.masks, (kind, options), compile).map(|it| &**it)
    }

    fn matcher(&mut self, is_whole: bool, source: &str) -> Result<&mut Matcher> {
        let compile = if is_whole { Pattern::whole } else { Pattern::new };
        cached(&mut self.patterns, (is_whole, source.to_owned()), || {
            Ok(Matcher::new(Arc::new(compile(source)?)))
        })
    }
}

fn cached<K: Hash + Eq, V>(
    cache: &mut HashMap<K, V>,
    key: K,
    make: impl FnOnce() -> Result<V>,
) -> Result<&mut V> {
    if cache.len() > KEPT {
        cache.clear();
    }
    Ok(match cache.entry(key) {
        Entry::Occupied(entry) => entry.into_mut(),
        Entry::Vacant(entry) => entry.insert(make()?),
    })
}

fn written(mask: &CompiledMask, cells: &Cells) -> Json {
    let mut text = Vec::new();
    mask.write(cells, 0, &mut text);
    String::from_utf8_lossy(&text).into()
}

/// A number, which for a date counts milliseconds.
fn read(mask: &CompiledMask, text: &str) -> Result<Json> {
    match Value::at(&mask.parse(1, &|_| Text::new(text.as_bytes()), &mut Vec::new()), 0) {
        Value::Number(number) => Ok(number.into()),
        Value::Timestamp(time) => Ok(time.and_utc().timestamp_millis().into()),
        _ => Err(mask.misfit(text)),
    }
}

pub(super) fn decode(bytes: &[u8], charset: &str) -> Result<Json> {
    let encoding = encoding(charset)?.unwrap_or(encoding_rs::UTF_8);
    Ok(encoding.decode_without_bom_handling(bytes).0.into())
}
