//! Text to a date or a timestamp.

use chrono::Datelike;

use super::calendar::{Given, Unit};
use super::{DateMask, Piece};
use crate::row::convert::DAYS;
use crate::row::mask::zone::Stated;
use crate::row::parse::{self, MICROS_PER_DAY, Spelling, Text};

impl DateMask {
    /// Days since 1970. A day is the one that is written, whatever the zone.
    #[inline(always)]
    pub fn read_date(&self, text: Text) -> Option<i32> {
        let (local, stated) = self.local(text)?;
        if let Some(stated) = stated {
            self.zone.stated_offset(stated, local)?;
        }
        let day = local.div_euclid(MICROS_PER_DAY);
        let is_whole = day * MICROS_PER_DAY == local || self.is_lenient;
        (is_whole && DAYS.contains(&day)).then_some(day as i32)
    }

    /// Microseconds since 1970, in UTC.
    #[inline(always)]
    pub fn read_timestamp(&self, text: Text) -> Option<i64> {
        const FIRST: i64 = *DAYS.start() * MICROS_PER_DAY;
        const END: i64 = (*DAYS.end() + 1) * MICROS_PER_DAY;
        let (local, stated) = self.local(text)?;
        let offset = match stated {
            Some(stated) => self.zone.stated_offset(stated, local)?,
            None => self.zone.offset_of(local, self.is_lenient)?,
        };
        Some(local - offset * 1_000_000).filter(|micros| (FIRST..END).contains(micros))
    }

    /// Whether the text is well formed, but the zone's clocks never show that time.
    pub fn is_skipped(&self, text: Text) -> bool {
        matches!(self.local(text), Some((local, None)) if self.zone.offset_of(local, false).is_none())
    }

    /// The time as it is written, and the zone if the text has one.
    #[inline(always)]
    fn local<'a>(&self, text: Text<'a>) -> Option<(i64, Option<Stated<'a>>)> {
        match &self.fixed {
            _ if self.or_iso
                && let Some(time) = iso(text.bytes()) =>
            {
                Some((time, Some(Stated::Offset(0))))
            }
            Some(fixed) if let Some(local) = fixed.read(text) => Some((local, None)),
            _ if self.pieces.is_empty() => plain(text.bytes()),
            _ => self.piece_by_piece(str::from_utf8(text.bytes()).ok()?),
        }
    }

    #[inline(never)]
    fn piece_by_piece<'a>(&self, text: &'a str) -> Option<(i64, Option<Stated<'a>>)> {
        let mut reading = Reading {
            mask: self,
            rest: text,
            given: Given::default(),
            stated: None,
            short_year: None,
        };
        let is_digits = |at: usize| self.pieces.get(at).is_some_and(Piece::is_digits);
        for (at, piece) in self.pieces.iter().enumerate() {
            reading.piece(piece, [is_digits(at.wrapping_sub(1)), is_digits(at + 1)])?;
        }
        let Reading { rest, mut given, stated, short_year, .. } = reading;
        let mut local = given.resolve(self.weeks, self.is_lenient)?;
        let first_year = i64::from(self.century.year());
        if let Some(unit) = short_year
            && given.get(unit) == Some(first_year)
            && local < self.century.and_utc().timestamp_micros()
        {
            given.set(unit, first_year + 100);
            local = given.resolve(self.weeks, self.is_lenient)?;
        }
        let fits = self.is_lenient
            || (rest.is_empty() || self.is_loose) && given.agree_with(local, self.weeks);
        // A far year would overflow when the zone is applied.
        (fits && local.unsigned_abs() < 1 << 60).then_some((local, stated))
    }
}

fn plain<'a>(bytes: &[u8]) -> Option<(i64, Option<Stated<'a>>)> {
    let has_offset = bytes.iter().skip("yyyy-MM-dd".len()).any(|byte| b"Z+-".contains(byte));
    Some((parse::timestamp(bytes, Spelling::Lenient)?, has_offset.then_some(Stated::Offset(0))))
}

/// A whole date and time without a zone. Digits past the microsecond are dropped.
fn iso(bytes: &[u8]) -> Option<i64> {
    let (time, fraction) = bytes.split_at_checked("yyyy-MM-dd HH:mm:ss".len())?;
    let is_fraction = match fraction {
        [b'.', digits @ ..] => digits.iter().all(u8::is_ascii_digit),
        other => other.is_empty(),
    };
    (is_fraction && time[4] == b'-' && time[10] == b' ' && time[16] == b':').then_some(())?;
    parse::timestamp(&bytes[..time.len() + fraction.len().min(7)], Spelling::Lenient)
}

struct Reading<'m, 'a> {
    mask: &'m DateMask,
    rest: &'a str,
    given: Given,
    stated: Option<Stated<'a>>,
    /// The year that was given as two digits.
    short_year: Option<Unit>,
}

impl<'a> Reading<'_, 'a> {
    /// `abuts` says whether digits come right before the piece, and right after it.
    fn piece(&mut self, piece: &Piece, abuts: [bool; 2]) -> Option<()> {
        let (start, &DateMask { is_lenient, is_loose, .. }) = (self.rest, self.mask);
        let text = start.trim_start_matches([' ', '\t']);
        let (unit, value) = match *piece {
            Piece::Text(ref plain) => {
                self.rest = start.strip_prefix(plain.as_str())?;
                return Some(());
            }
            Piece::ZoneName { .. } | Piece::Offset => return self.zone(Stated::strip(text)?),
            Piece::IsoOffset { .. } => return self.zone(Stated::strip_iso(text)?),
            Piece::Name { unit, names, first, .. } => {
                let (index, rest) = names.strip(text)?;
                self.rest = rest;
                (unit, first + index as i64)
            }
            Piece::Fraction { width } => {
                let digits = self.digits(text, width, abuts)?;
                let (micros, beyond) = digits.split_at(digits.len().min(6));
                let scale = 10_i64.pow(6 - micros.len() as u32);
                (is_loose || beyond.bytes().all(|digit| digit == b'0')).then_some(())?;
                (Unit::Micro, number(micros)? * scale)
            }
            Piece::Millis { width } => {
                (Unit::Micro, number(self.digits(text, width, abuts)?)? * 1000)
            }
            Piece::Number { unit: unit @ (Unit::Year | Unit::WeekYear), width, .. } => {
                let digits = self.digits(text, width, abuts)?;
                if width <= 2 && digits.len() == 2 {
                    self.short_year = Some(unit);
                    (unit, self.mask.full_year(number(digits)?))
                } else {
                    // To read `26` as the year 26 would hide a mistake.
                    let least = if width <= 2 { 4 } else { width.min(4) };
                    (unit, number(digits).filter(|_| is_loose || digits.len() >= least)?)
                }
            }
            Piece::Number { unit, width, zero_as } => {
                match number(self.digits(text, width, abuts)?)? {
                    0 if zero_as.is_some() && !is_lenient => return None,
                    value => (unit, if zero_as == Some(value) { 0 } else { value }),
                }
            }
        };
        let before = self.given.set(unit, value);
        (is_loose || before.is_none_or(|before| before == value)).then_some(())
    }

    fn zone(&mut self, (stated, rest): (Stated<'a>, &'a str)) -> Option<()> {
        (self.stated, self.rest) = (Some(stated), rest);
        let is_unreal =
            matches!(stated, Stated::Offset(it) if !(-13 * 3600..=14 * 3600).contains(&it));
        (!is_unreal || self.mask.is_lenient).then_some(())
    }

    /// Takes the digits that `text`, which is the rest without its spaces, starts with. Where
    /// numbers abut, only their widths tell them apart.
    fn digits(
        &mut self,
        text: &'a str,
        width: usize,
        [follows, leads]: [bool; 2],
    ) -> Option<&'a str> {
        let spaces = self.rest.len() - text.len();
        let most = if leads { width.saturating_sub(spaces) } else { usize::MAX };
        let len = text.bytes().take(most).take_while(u8::is_ascii_digit).count();
        let is_cut_short = (follows || leads) && spaces + len < width && !self.mask.is_loose;
        self.rest = &text[len..];
        (len > 0 && !is_cut_short).then_some(&text[..len])
    }
}

fn number(digits: &str) -> Option<i64> {
    let add = |value: i64, digit: u8| Some(value * 10 + i64::from(digit - b'0'));
    digits.bytes().try_fold(0, |value, digit| add(value, digit).filter(|it| *it < 1_000_000_000))
}
