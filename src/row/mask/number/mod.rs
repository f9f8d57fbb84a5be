//! Number patterns, with the signs of Java's `DecimalFormat`.

mod digits;
mod read;
mod write;

use super::Mask;
use super::locale::Locale;
use super::pattern::{characters, mistake};
use crate::error::{Error, Result};
use crate::row::Rounding;

const SPACES: [char; 3] = [' ', '\u{a0}', '\u{202f}'];
const INFINITY: &str = "∞";

pub(super) struct NumberMask {
    /// The prefix and the suffix.
    positive: [Symbol; 2],
    negative: [Symbol; 2],
    layout: Layout,
    /// The power of ten that the text is larger by: 2 for a percentage.
    shift: i32,
    decimal: Symbol,
    grouping: Symbol,
    /// The digits in the last group and in each earlier one, if the text may have groups.
    groups: Option<[usize; 2]>,
    minus: Symbol,
    locale: &'static Locale,
    has_pattern: bool,
    is_lenient: bool,
    /// Whether groups may have any size, and an integer may lose decimals.
    is_loose: bool,
    rounding: Rounding,
}

/// How many digits are written, and where.
#[derive(Default)]
struct Layout {
    least_whole: usize,
    /// This matters only with an exponent.
    most_whole: usize,
    least_fraction: usize,
    most_fraction: usize,
    groups: Option<[usize; 2]>,
    always_has_point: bool,
    /// The fewest digits in the exponent, if there is one.
    exponent: Option<usize>,
}

/// A text as it is written, and the others that are read in its place.
struct Symbol {
    written: String,
    others: Vec<String>,
}

/// One side of a `;`.
#[derive(Default)]
struct Side {
    affixes: [String; 2],
    digits: String,
    shift: i32,
    is_money: bool,
}

impl NumberMask {
    pub fn new(mask: &Mask, locale: &'static Locale) -> Result<Self> {
        let pattern = mask.format.as_deref().unwrap_or_default();
        let characters = characters(pattern)?;
        let currency = mask.currency.as_deref().map_or(locale.currency, |it| [it; 2]);
        let mut sides = characters.split(|it| *it == (';', false));
        let mut side = || Side::new(sides.next().unwrap_or_default(), locale.minus, currency);
        let (positive, negative) = (side(), side());
        let positive = positive.map_err(|why| mistake(pattern, why))?;
        let negative = negative.map_err(|why| mistake(pattern, why))?;
        if sides.next().is_some() {
            return Err(mistake(pattern, "there is more than one `;`"));
        }
        let layout = match mask.format {
            Some(_) => Layout::new(&positive.digits).map_err(|why| {
                mistake(pattern, why).help(
                    "write it like #,##0.00, where `,` and `.` stand for `grouping` and `decimal`",
                )
            })?,
            None => Layout {
                least_whole: 1,
                most_fraction: 400,
                groups: mask.grouping.as_ref().map(|_| [3; 2]),
                ..Layout::default()
            },
        };
        let [prefix, suffix] = &positive.affixes;
        let signed = match negative.affixes {
            own if own != positive.affixes && (own != ["", ""] || !negative.digits.is_empty()) => {
                own
            }
            _ => [format!("{}{prefix}", locale.minus), suffix.clone()],
        };
        let usual = if positive.is_money { locale.money_separators } else { locale.separators };
        let [decimal, grouping] = separators(mask, usual)?;
        let symbol = |text: &str| Symbol::new(text, mask.lenient);
        let affix = |text: String| symbol(&text).spaces_optional(!mask.lenient);
        let may_have_groups = mask.format.is_none() || mask.grouping.is_some() && !mask.is_loose();
        Ok(Self {
            positive: positive.affixes.map(affix),
            negative: signed.map(affix),
            groups: layout
                .groups
                .or(may_have_groups.then_some([3; 2]))
                .filter(|_| decimal != grouping),
            layout,
            shift: positive.shift,
            decimal: symbol(decimal),
            grouping: symbol(grouping),
            minus: symbol(locale.minus),
            locale,
            has_pattern: mask.format.is_some(),
            is_lenient: mask.lenient,
            is_loose: mask.is_loose(),
            rounding: mask.rounding.as_deref().map_or(Ok(Rounding::HalfEven), str::parse)?,
        })
    }
}

/// The decimal and the grouping symbol. To give one the other's `usual` symbol swaps them.
fn separators<'a>(mask: &'a Mask, usual: [&'a str; 2]) -> Result<[&'a str; 2]> {
    let given = [("decimal", mask.decimal.as_deref()), ("grouping", mask.grouping.as_deref())];
    for (name, symbol) in given {
        let is_unfit = |it: &str| it.chars().count() != 1 || it.starts_with(char::is_numeric);
        if symbol.is_some_and(is_unfit) {
            let message = format!("`{name}` must be one character, and not a digit");
            return Err(Error::invalid(message).about(name));
        }
    }
    let other = |symbol, at: usize| if symbol == usual[at] { usual[1 - at] } else { usual[at] };
    match given.map(|it| it.1) {
        [Some(decimal), Some(grouping)] if decimal == grouping && !mask.is_loose() => {
            Err(Error::invalid("`decimal` and `grouping` must differ").about("grouping"))
        }
        [Some(decimal), grouping] => Ok([decimal, grouping.unwrap_or(other(decimal, 1))]),
        [None, Some(grouping)] => Ok([other(grouping, 0), grouping]),
        [None, None] => Ok(usual),
    }
}

impl Side {
    fn new(
        characters: &[(char, bool)],
        minus: &str,
        currency: [&str; 2],
    ) -> Result<Self, &'static str> {
        let (mut side, mut is_in_digits) = (Self::default(), false);
        let mut rest = characters.iter().copied().peekable();
        while let Some((next, is_quoted)) = rest.next() {
            is_in_digits = !is_quoted && ("#0,.".contains(next) || next == 'E' && is_in_digits);
            let affix = &mut side.affixes[usize::from(!side.digits.is_empty())];
            match next {
                _ if is_quoted => affix.push(next),
                _ if is_in_digits => side.digits.push(next),
                '-' => *affix += minus,
                '¤' => {
                    *affix += currency[usize::from(rest.next_if_eq(&('¤', false)).is_some())];
                    side.is_money = true;
                }
                '%' | '‰' if side.shift != 0 => return Err("there is more than one `%` or `‰`"),
                '%' | '‰' => {
                    affix.push(next);
                    side.shift = if next == '%' { 2 } else { 3 };
                }
                _ => affix.push(next),
            }
        }
        Ok(side)
    }
}

impl Layout {
    fn new(digits: &str) -> Result<Self, &'static str> {
        let (digits, exponent) =
            digits.split_once('E').map_or((digits, None), |it| (it.0, Some(it.1)));
        let (grouped, fraction) = digits.split_once('.').unwrap_or((digits, ""));
        let whole = grouped.replace(',', "");
        let mut groups = grouped.rsplit(',').take(grouped.len() - whole.len()).map(str::len);
        let groups = groups.next().map(|last| [last, groups.next().unwrap_or(last)]);
        let zeros = |text: &str| text.matches('0').count();
        match () {
            () if whole.is_empty() && fraction.is_empty() => {
                Err("no `0` or `#` stands for a digit")
            }
            () if fraction.contains('.') => Err("there is more than one `.`"),
            () if fraction.contains(',') => Err("a `,` comes after the `.`"),
            () if groups.is_some_and(|it| it[0] == 0) => Err("a `,` has no digit after it"),
            () if whole.contains("0#") => Err("a `#` follows a `0` before the `.`"),
            () if fraction.contains("#0") => Err("a `0` follows a `#` after the `.`"),
            () if exponent.is_some_and(|it| it.is_empty() || zeros(it) < it.len()) => {
                Err("an `E` must be followed by zeros, or be in single quotes")
            }
            () => Ok(()),
        }?;
        // With a point and no zeros, the digit nearest the point is always written.
        let is_bare = digits.contains('.') && zeros(digits) == 0;
        Ok(Self {
            least_whole: zeros(&whole).max((is_bare && !whole.is_empty()).into()),
            most_whole: whole.len(),
            least_fraction: zeros(fraction).max((is_bare && whole.is_empty()).into()),
            most_fraction: fraction.len(),
            groups,
            always_has_point: digits.contains('.') && (whole.is_empty() || fraction.is_empty()),
            exponent: exponent.map(str::len),
        })
    }
}

impl Symbol {
    /// A locale's own spaces, minus and apostrophe are on few keyboards, so the plain ones do too.
    fn new(text: &str, is_exact: bool) -> Self {
        let mut others = Vec::new();
        if !is_exact && (!text.is_ascii() || text.contains(' ')) {
            for text in [text, &text.replace('−', "-").replace('’', "'")] {
                others.extend(SPACES.map(|space| text.replace(SPACES, &space.to_string())));
            }
            others.dedup();
        }
        Self { written: text.to_owned(), others }
    }

    fn spaces_optional(mut self, is_wanted: bool) -> Self {
        if is_wanted && self.written.contains(SPACES) {
            self.others.extend(Vec::from_iter(self.others.iter().map(|it| it.replace(SPACES, ""))));
            self.others.dedup();
        }
        self
    }

    /// What follows it, if `text` starts with it.
    #[inline(always)]
    fn strip<'a>(&self, text: &'a [u8]) -> Option<&'a [u8]> {
        let rest = match (self.written.as_bytes(), text) {
            ([], _) => Some(text),
            ([only], [first, rest @ ..]) => (only == first).then_some(rest),
            (written, _) => text.strip_prefix(written),
        };
        rest.or_else(|| self.others.iter().find_map(|other| text.strip_prefix(other.as_bytes())))
    }

    #[inline(always)]
    fn write(&self, to: &mut Vec<u8>) {
        match self.written.as_bytes() {
            [] => {}
            [only] => to.push(*only),
            bytes => to.extend_from_slice(bytes),
        }
    }
}
