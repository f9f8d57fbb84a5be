//! The functions whose format must be a constant.

use super::Formula;
use super::functions::joined;
use super::terms::Term;
use crate::error::Result;
use crate::kettle::field::Kind;
use crate::kettle::value::Value;
use crate::kettle::xml::unsupported;

impl Formula<'_> {
    pub(super) fn masked(self, name: &str, terms: &[Term]) -> Result<Term> {
        let computed = || unsupported(format_args!("`{name}` with a computed option in a formula"));
        let text = |term: &Term| term.value().as_text().ok_or_else(computed);
        let flag = |term: &Term| match &*term.sql {
            "true" | "1" => Ok(true),
            "false" | "0" => Ok(false),
            _ => Err(computed()),
        };
        match (name, terms) {
            ("TEXT", [value]) => Ok(self.text(value.clone())),
            ("TEXT", [value, format]) => Ok(self.format(value.clone(), &text(format)?)),
            ("PARSEDATE", [value, format]) => {
                let format = Value::text(&text(format)?).sql;
                let parse = |it: &str| format!("parse_timestamp({it}, {format}, lenient => true)");
                Ok(self.text(value.clone()).map(Kind::Date, parse))
            }
            ("FIXED" | "DOLLAR", [value, options @ ..]) if options.len() < 3 => {
                let digits = options.first().map_or("2", |it| &it.sql).trim_matches(['(', ')']);
                let digits: i8 = digits.parse().map_err(|_| computed())?;
                let is_plain = options.get(1).map(flag).transpose()? == Some(true);
                let decimals = "0".repeat(digits.max(0) as usize);
                let whole = if is_plain { "0" } else { "#,##0" };
                let mask = format!("{whole}{}{decimals}", if digits > 0 { "." } else { "" });
                let mask = if name == "DOLLAR" { format!("${mask};(${mask})") } else { mask };
                Ok(self.number(value.clone()).map(Kind::String, |it| {
                    format!("format_number(round_by({it}, {digits}, 'half_up'), '{mask}')")
                }))
            }
            ("TEXTJOIN", [between, skips_empty, parts @ ..]) => {
                let skips_empty = flag(skips_empty)?;
                let part = |it: &Term| match self.text(it.clone()) {
                    it if skips_empty => it.map(Kind::String, |it| format!("nullif({it}, '')")),
                    it => it,
                };
                let all = [self.text(between.clone())].into_iter().chain(parts.iter().map(part));
                Ok(joined(all.collect(), ", ", Kind::String)
                    .map(Kind::String, |it| format!("concat_ws{it}")))
            }
            _ => Err(unsupported(format_args!(
                "`{name}` with {} arguments in a formula",
                terms.len()
            ))),
        }
    }

    /// Kettle takes Java's masks, and Hop takes Excel's.
    fn format(self, value: Term, format: &str) -> Term {
        let plain = String::from_iter(format.split(['"', '\'']).step_by(2)).to_lowercase();
        let is_for_dates = plain.contains(['y', 'm', 'd', 'h', 's']) && !plain.contains('#');
        if value.kind == Kind::String && !is_for_dates || matches!(&*plain, "@" | "general") {
            return self.text(value);
        }
        let mask = if self.is_excel { java_mask(format, is_for_dates) } else { format.to_owned() };
        let (mask, rounding) =
            (Value::text(&mask).sql, if self.is_excel { "half_up" } else { "half_even" });
        match is_for_dates {
            true => {
                self.date(value).map(Kind::String, |it| format!("format_timestamp({it}, {mask})"))
            }
            false => self.number(value).map(Kind::String, |it| {
                format!("format_number({it}, {mask}, rounding => '{rounding}')")
            }),
        }
    }
}

/// Java's mask for one of Excel's, in which `m` is minutes only beside hours or seconds.
fn java_mask(format: &str, is_for_dates: bool) -> String {
    let mut runs: Vec<(char, usize)> = Vec::new();
    let (mut rest, mut is_quoted) =
        (format.replace("AM/PM", "\u{1}").replace("am/pm", "\u{1}"), false);
    let has_halves = rest.contains('\u{1}');
    rest = rest.replace("E+", "E");
    // A count of zero marks a character that stands for itself.
    let mut characters = rest.chars();
    while let Some(character) = characters.next() {
        let lower = character.to_ascii_lowercase();
        match (character, runs.last_mut()) {
            ('"', _) => is_quoted = !is_quoted,
            _ if is_quoted => runs.push((character, 0)),
            ('\\', _) => runs.extend(characters.next().map(|it| (it, 0))),
            _ if !is_for_dates => runs.push((character, 1)),
            _ if !"ymdhs0\u{1}".contains(lower) => runs.push((character, 0)),
            (_, Some((last, count @ 1..))) if *last == lower => *count += 1,
            _ => runs.push((lower, 1)),
        }
    }
    let (mut mask, mut is_open) = (String::new(), false);
    for (at, &(character, count)) in runs.iter().enumerate() {
        let is_code = |it: &&(char, usize)| it.1 > 0;
        let is_minutes = || {
            runs[..at].iter().rfind(is_code).is_some_and(|it| it.0 == 'h')
                || runs[at + 1..].iter().find(is_code).is_some_and(|it| it.0 == 's')
        };
        let (letter, length) = match character {
            '\'' => ('\'', 2),
            _ if count == 0 || !is_for_dates => (character, 1),
            'y' => ('y', if count > 2 { 4 } else { 2 }),
            'd' if count > 2 => ('E', count),
            'm' if !is_minutes() => ('M', count),
            'h' if !has_halves => ('H', count),
            '0' => ('S', count),
            '\u{1}' => ('a', 1),
            _ => (character, count),
        };
        if character != '\'' && std::mem::replace(&mut is_open, count == 0) != is_open {
            mask.push('\'');
        }
        mask.extend(std::iter::repeat_n(letter, length));
    }
    mask + if is_open { "'" } else { "" }
}
