//! Dates in other layouts than ISO's, with or without a time.

use super::DateOrder;
use crate::row::format::two_digits;
use crate::row::parse::split_digits;

const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
const WEEKDAYS: [&str; 7] =
    ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];

/// A date taken apart. Whether its day exists is for the parser to say.
pub(super) struct Written<'a> {
    /// `None` if it has only two digits.
    year: Option<&'a [u8]>,
    /// In the order of the text if the layout [`is_either_way`](Self::is_either_way); else the day
    /// and then the month.
    numbers: [u8; 2],
    pub is_either_way: bool,
    /// Those who write dates with points put the day first.
    pub is_dotted: bool,
    /// Eight digits, which are a date only to a field that is declared as one.
    pub is_compact: bool,
    time: Option<Time<'a>>,
}

struct Time<'a> {
    parts: [u8; 3],
    fraction: &'a [u8],
    zone: &'a [u8],
}

/// The text that is left.
struct Cursor<'a>(&'a [u8]);

impl<'a> Written<'a> {
    pub fn of(text: &'a [u8]) -> Option<Self> {
        let mut text = Cursor(text);
        if text.name(&WEEKDAYS).is_some() {
            text.skip(b", ");
        }
        let date = text.date()?;
        let time = if text.0.is_empty() { None } else { Some(text.time()?) };
        let [first, second] = date.numbers;
        let month = if date.is_either_way { first.min(second) } else { second };
        ((1..=12).contains(&month) && first.max(second) <= 31).then_some(Self { time, ..date })
    }

    pub fn has_century(&self) -> bool {
        self.year.is_some()
    }

    /// The order that its numbers leave no choice about.
    pub fn order(&self) -> Option<DateOrder> {
        match self.numbers {
            _ if !self.is_either_way => None,
            [13..=31, _] => Some(DateOrder::DayFirst),
            [_, 13..=31] => Some(DateOrder::MonthFirst),
            _ => None,
        }
    }

    /// Whether it is another day in each order.
    pub fn is_ambiguous(&self) -> bool {
        self.is_either_way && self.order().is_none() && self.numbers[0] != self.numbers[1]
    }

    /// The day and the month, if it can be read in a column with `order`.
    fn day_and_month(&self, order: Option<DateOrder>) -> Option<[u8; 2]> {
        let [first, second] = self.numbers;
        match order.filter(|_| self.is_either_way).or(self.order()) {
            Some(DateOrder::MonthFirst) => (first <= 12).then_some([second, first]),
            None if self.is_ambiguous() && !self.is_dotted => None,
            _ => (second <= 12).then_some([first, second]),
        }
    }

    /// Appends the ISO spelling, if it can be read in a column with `order`.
    pub fn respell(&self, order: Option<DateOrder>, to: &mut Vec<u8>) -> bool {
        let (Some(year), Some([day, month])) = (self.year, self.day_and_month(order)) else {
            return false;
        };
        let part = |before, value: u8| {
            let [tens, ones] = two_digits(value.into());
            [before, tens, ones]
        };
        to.extend_from_slice(year);
        to.extend_from_slice([part(b'-', month), part(b'-', day)].as_flattened());
        if let Some(Time { parts: [hour, minute, second], fraction, zone }) = self.time {
            let time = [part(b' ', hour), part(b':', minute), part(b':', second)];
            to.extend_from_slice(time.as_flattened());
            if !fraction.is_empty() {
                to.push(b'.');
                to.extend_from_slice(fraction);
            }
            to.extend_from_slice(zone);
        }
        true
    }

    /// The same, with a century made up, to learn its type from.
    pub fn in_any_century(self) -> Self {
        Self { year: self.year.or(Some(b"2000")), ..self }
    }

    /// Why it cannot be read in a column with `order`, and what to do.
    pub fn doubt(&self, order: Option<DateOrder>) -> Option<(String, &'static str)> {
        const ORDER: &str =
            "set `date_order` to `day_first` or `month_first`, or declare the field as a string";
        const FORMAT: &str = "declare the field with a format, as in `{ type: date, format: \
                              dd/MM/yy }`, or as a string";
        let [first, second] = self.numbers;
        let month = |number: u8| MONTHS[usize::from(number.clamp(1, 12)) - 1];
        Some(match (self.day_and_month(order), order) {
            _ if self.year.is_none() => ("does not say which number is the year".into(), FORMAT),
            (Some(_), _) => return None,
            (None, None) => {
                (format!("could be {first} {} or {} {second}", month(second), month(first)), ORDER)
            }
            (None, Some(DateOrder::DayFirst)) => ("does not have its day first".into(), FORMAT),
            (None, Some(_)) => ("does not have its month first".into(), FORMAT),
        })
    }
}

impl<'a> Cursor<'a> {
    fn date(&mut self) -> Option<Written<'a>> {
        let fixed = |year: &'a [u8], day, month| Written {
            year: (year.len() == 4).then_some(year),
            numbers: [day, month],
            is_either_way: false,
            is_dotted: false,
            is_compact: false,
            time: None,
        };
        if let Some(month) = self.month() {
            let day = self.small()?;
            self.skip_ordinal();
            return (self.skip(b", -/") > 0).then_some(fixed(self.year()?, day, month));
        }
        let first = self.digits();
        if let [year @ .., m1, m2, d1, d2] = first
            && year.len() == 4
        {
            let date = fixed(year, small(&[*d1, *d2])?, small(&[*m1, *m2])?);
            return Some(Written { is_compact: true, ..date });
        }
        if first.len() == 4 {
            let (month, day) = self.month_and_day()?;
            return Some(fixed(first, day, month));
        }
        let first = small(first)?;
        let separator = match *self.0 {
            [separator @ (b'/' | b'-' | b'.'), next, ..] if next.is_ascii_digit() => separator,
            [b'.', b' ', next, ..] if next.is_ascii_digit() => b'.',
            _ => {
                self.skip_ordinal();
                self.skip(b". -/");
                let month = self.month()?;
                return Some(fixed(self.year()?, first, month));
            }
        };
        self.separator(separator)?;
        let second = self.small()?;
        self.separator(separator)?;
        // With points or hyphens, three short numbers are more often a version or a code.
        let year = self.year().filter(|year| year.len() == 4 || separator == b'/')?;
        let is_dotted = separator == b'.';
        Some(Written { is_either_way: true, is_dotted, ..fixed(year, first, second) })
    }

    /// What follows a year.
    fn month_and_day(&mut self) -> Option<(u8, u8)> {
        if self.take("年") {
            let month = self.small().filter(|_| self.take("月"))?;
            return Some((month, self.small().filter(|_| self.take("日"))?));
        }
        let separator = *self.0.first().filter(|byte| b"/-. ".contains(byte))?;
        self.separator(separator)?;
        if let Some(month) = self.month() {
            return Some((month, self.small()?));
        }
        let month = self.digits();
        self.separator(separator).filter(|()| separator != b' ')?;
        let day = self.digits();
        // `2026.1.5` is a version.
        (separator != b'.' || month.len() + day.len() == 4).then_some((small(month)?, small(day)?))
    }

    fn time(&mut self) -> Option<Time<'a>> {
        (self.skip(b"T, ") > 0).then_some(())?;
        let mut hour = self.small()?;
        let mut next = || self.take(":").then(|| small(Some(self.digits()).filter(is_pair)?));
        let (minute, second) = (next()??, next());
        let has_fraction = second.is_some() && (self.take(".") || self.take(","));
        let fraction = if has_fraction { self.digits() } else { b"" };
        _ = self.take(" ") || self.take("\u{202f}");
        if let Some(half) = ["am", "pm"].iter().position(|half| self.take(half)) {
            hour = (1..=12).contains(&hour).then(|| hour % 12 + 12 * half as u8)?;
        }
        let zone = match self.0.trim_ascii_start() {
            b"UTC" | b"GMT" => b"Z",
            zone @ ([] | [b'Z'] | [b'+' | b'-', ..]) => zone,
            _ => return None,
        };
        let parts = [hour, minute, second.unwrap_or(Some(0))?];
        (has_fraction != fraction.is_empty()).then_some(Time { parts, fraction, zone })
    }

    /// The number of a month's English name. What parts it from the next number goes too.
    fn month(&mut self) -> Option<u8> {
        let month = self.name(&MONTHS)?;
        self.skip(b"., -/");
        Some(month as u8 + 1)
    }

    /// The position of the name that comes next, whole or cut to three letters or more.
    fn name(&mut self, names: &[&str]) -> Option<usize> {
        let len = self.0.iter().take_while(|byte| byte.is_ascii_alphabetic()).count();
        let (word, rest) = self.0.split_at_checked(len).filter(|_| len >= 3)?;
        let starts = |name: &&str| {
            name.as_bytes().get(..len).is_some_and(|start| start.eq_ignore_ascii_case(word))
        };
        names.iter().position(starts).inspect(|_| self.0 = rest)
    }

    fn year(&mut self) -> Option<&'a [u8]> {
        Some(self.digits()).filter(|digits| matches!(digits.len(), 2 | 4))
    }

    fn small(&mut self) -> Option<u8> {
        small(self.digits())
    }

    fn digits(&mut self) -> &'a [u8] {
        let (digits, rest) = split_digits(self.0);
        self.0 = rest;
        digits
    }

    fn separator(&mut self, separator: u8) -> Option<()> {
        self.0 = self.0.strip_prefix(&[separator])?;
        _ = separator == b'.' && self.take(" ");
        Some(())
    }

    fn skip_ordinal(&mut self) {
        _ = ["st", "nd", "rd", "th"].iter().any(|ending| self.take(ending));
    }

    /// Passes over up to two of `bytes`, and says how many.
    fn skip(&mut self, bytes: &[u8]) -> usize {
        let count = self.0.iter().take(2).take_while(|byte| bytes.contains(byte)).count();
        self.0 = &self.0[count..];
        count
    }

    #[inline(always)]
    fn take(&mut self, text: &str) -> bool {
        let next = self.0.split_at_checked(text.len());
        let next = next.filter(|(start, _)| start.eq_ignore_ascii_case(text.as_bytes()));
        next.map(|(_, rest)| self.0 = rest).is_some()
    }
}

fn is_pair(digits: &&[u8]) -> bool {
    digits.len() == 2
}

/// The value of one or two digits.
fn small(digits: &[u8]) -> Option<u8> {
    match digits {
        [ones] => Some(ones - b'0'),
        [tens, ones] => Some((tens - b'0') * 10 + (ones - b'0')),
        _ => None,
    }
}
