//! The names and symbols of a language and country, from the Unicode CLDR.

use std::cmp::Reverse;
use std::sync::{LazyLock, OnceLock};

use crate::error::{Error, Result};

static LOCALES: LazyLock<Vec<Locale>> = LazyLock::new(|| {
    let rows = include_str!("locales.tsv").lines().filter(|line| !line.starts_with('#'));
    rows.filter_map(Locale::from_row).collect()
});

pub(super) struct Locale {
    tag: &'static str,
    pub weeks: Weeks,
    /// The decimal and the grouping symbol.
    pub separators: [&'static str; 2],
    pub money_separators: [&'static str; 2],
    pub minus: &'static str,
    pub exponent: &'static str,
    pub not_a_number: &'static str,
    /// The symbol and the ISO code.
    pub currency: [&'static str; 2],
    pub eras: Names,
    pub halves: Names,
    pub weekdays: Names,
    pub months: Names,
}

/// How the weeks of a year or a month are numbered.
#[derive(Clone, Copy)]
pub(super) struct Weeks {
    /// Monday is 1.
    pub first_day: i64,
    /// The fewest days that week 1 has inside its year or month.
    pub least_days: i64,
}

/// The names of the values of a calendar field, in one or more styles: short, long, and for months
/// those two again as they stand alone.
pub(super) struct Names {
    styles: Vec<Vec<&'static str>>,
    spellings: OnceLock<Vec<(&'static str, usize)>>,
}

impl Locale {
    /// Takes `de-CH`, `de_CH`, or a language alone, which stands for its first row.
    pub fn named(name: &str) -> Result<&'static Self> {
        let tag = name.replace('_', "-");
        let is_meant = |it: &&Self| {
            it.tag.eq_ignore_ascii_case(&tag) || it.tag[..2].eq_ignore_ascii_case(&tag)
        };
        LOCALES.iter().find(is_meant).ok_or_else(|| {
            let known = Vec::from_iter(LOCALES.iter().map(|it| it.tag)).join(", ");
            Error::unknown("locale", name, []).help(format!("choose from {known}"))
        })
    }

    fn from_row(row: &'static str) -> Option<Self> {
        let columns: Vec<&str> = row.split('\t').collect();
        let names = |styles: &[&'static str]| Names {
            styles: styles.iter().map(|style| style.split('|').collect()).collect(),
            spellings: OnceLock::new(),
        };
        let it: [&str; 20] = columns.try_into().ok()?;
        Some(Self {
            tag: it[0],
            weeks: Weeks { first_day: it[1].parse().ok()?, least_days: it[2].parse().ok()? },
            separators: [it[3], it[4]],
            money_separators: [it[5], it[6]],
            minus: it[7],
            exponent: it[8],
            not_a_number: it[9],
            currency: [it[10], it[11]],
            eras: names(&it[12..13]),
            halves: names(&it[13..14]),
            weekdays: names(&it[14..16]),
            months: names(&it[16..20]),
        })
    }
}

impl Names {
    pub fn get(&self, style: usize, index: usize) -> &'static str {
        self.styles[style][index]
    }

    /// The index of the name that `text` starts with, in any style and letter case, and the rest.
    pub fn strip<'a>(&self, text: &'a str) -> Option<(usize, &'a str)> {
        let spellings = self.spellings.get_or_init(|| self.spellings());
        spellings.iter().find_map(|(name, index)| Some((*index, strip_name(text, name)?)))
    }

    /// Longest first. Abbreviations change between releases of the CLDR, so one may also lack its
    /// full stop, or be three letters that start no other name.
    fn spellings(&self) -> Vec<(&'static str, usize)> {
        let names = || self.styles.iter().flat_map(|style| style.iter().copied().zip(0..));
        let three_letters = names().filter_map(|(name, index)| {
            let start = &name[..name.char_indices().nth(3)?.0];
            let is_clear = start.chars().all(char::is_alphabetic)
                && names().all(|(other, at)| at == index || strip_name(other, start).is_none());
            is_clear.then_some((start, index))
        });
        let without_stop = names().filter_map(|(name, at)| Some((name.strip_suffix('.')?, at)));
        let mut all: Vec<_> = names().chain(without_stop).chain(three_letters).collect();
        all.sort_by_key(|(name, _)| (Reverse(name.len()), *name));
        all.dedup();
        all
    }
}

/// What follows `name`, if `text` starts with it in any letter case and with any kind of space.
pub(super) fn strip_name<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    let mut found = text.chars();
    let is_alike = |a: char, b: char| match a.is_ascii() && b.is_ascii() {
        true => a.eq_ignore_ascii_case(&b),
        false => {
            a.to_uppercase().eq(b.to_uppercase())
                || a.to_lowercase().next() == b.to_lowercase().next()
                || a.is_whitespace() && b.is_whitespace()
        }
    };
    name.chars().all(|a| found.next().is_some_and(|b| is_alike(a, b))).then_some(found.as_str())
}
