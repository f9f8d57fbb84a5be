//! How Kettle trims, compares and takes in strings.

use super::{Boolean, Call, Function, Nullable, Text};
use crate::error::{Error, Result};

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("kettle_trim", &["text", "side"], |call| {
        let trim = trimmer(call, "side")?.unwrap_or(|text| text.trim_matches(is_space));
        call.write(Text("text"), move |text, out: &mut String| {
            out.push_str(trim(text));
            Ok(true)
        })
    }),
    // The text of a field in a file. It is empty if it is blank, or is the word for null.
    Function::new("kettle_field", &["text", "null_if", "if_null", "trim"], |call| {
        let null_if = call.option(Text("null_if"))?.unwrap_or_default().to_owned();
        let if_null = call.option(Text("if_null"))?.map(str::to_owned);
        let trim = trimmer(call, "trim")?.unwrap_or(|text| text);
        call.write(Nullable(Text("text")), move |text, out: &mut String| {
            let is_null = |text: &str| match null_if.trim_end_matches(' ') {
                "" => text.chars().all(is_space),
                word => compare_folded(text.trim_end_matches(' '), word) == 0,
            };
            let kept = text.filter(|it| !it.is_empty() && !is_null(it));
            let Some(text) = kept.or(if_null.as_deref()).or(text) else { return Ok(false) };
            out.push_str(if is_null(text) { "" } else { trim(text) });
            Ok(true)
        })
    }),
    Function::new("kettle_in_list", &["text", "list"], |call| {
        call.map((Text("text"), Text("list")), |(text, list)| {
            let is_it = |item: &str| item.bytes().filter(|it| *it != b'\\').eq(text.bytes());
            Ok(Some(list_items(list).any(is_it)))
        })
    }),
    Function::new("java_compare", &["a", "b", "ignore_case"], |call| {
        let ignores_case = call.option(Boolean("ignore_case"))? == Some(true);
        call.map((Text("a"), Text("b")), move |(a, b)| {
            Ok(Some(if ignores_case { compare_folded(a, b) } else { compare(a, b) }))
        })
    }),
];

/// What Java takes for white space, which a no-break space is not.
fn is_space(character: char) -> bool {
    match character {
        '\u{85}' | '\u{a0}' | '\u{2007}' | '\u{202f}' => false,
        '\u{1c}'..='\u{1f}' => true,
        _ => character.is_whitespace(),
    }
}

/// The parts between semicolons that no backslash precedes. The backslashes stay in them.
pub(crate) fn list_items(list: &str) -> impl Iterator<Item = &str> {
    let mut before = ' ';
    list.split_terminator(move |it| std::mem::replace(&mut before, it) != '\\' && it == ';')
}

type Trimmer = fn(&str) -> &str;

fn trimmer(call: &Call, parameter: &'static str) -> Result<Option<Trimmer>> {
    Ok(Some(match call.option(Text(parameter))? {
        None => return Ok(None),
        Some("left") => |text| text.trim_start_matches(is_space),
        Some("right") => |text| text.trim_end_matches(is_space),
        Some("both") => |text| text.trim_matches(is_space),
        Some(other) => return Err(Error::unknown("side", other, ["left", "right", "both"])),
    }))
}

fn compare(a: &str, b: &str) -> i64 {
    let same = a.bytes().zip(b.bytes()).take_while(|(a, b)| a == b).count();
    let start = a.floor_char_boundary(same);
    difference(a[start..].encode_utf16().map(i64::from), b[start..].encode_utf16().map(i64::from))
}

/// That of the first units that differ, or else of the lengths.
fn difference(mut a: impl Iterator<Item = i64>, mut b: impl Iterator<Item = i64>) -> i64 {
    loop {
        match (a.next(), b.next()) {
            (Some(a), Some(b)) if a == b => {}
            (Some(a), Some(b)) => return a - b,
            (Some(_), None) => return 1 + a.count() as i64,
            (None, Some(_)) => return -1 - b.count() as i64,
            (None, None) => return 0,
        }
    }
}

fn compare_folded(a: &str, b: &str) -> i64 {
    let fold = |it: char| {
        let mut upper = it.to_uppercase();
        let upper = if upper.len() == 1 { upper.next().unwrap_or(it) } else { it };
        i64::from(u32::from(upper.to_lowercase().next().unwrap_or(upper)))
    };
    difference(a.chars().map(fold), b.chars().map(fold))
}
