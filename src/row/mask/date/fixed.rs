//! The quick way for layouts in which every digit has its place, such as `dd/MM/yyyy HH:mm:ss`.

use chrono::NaiveDate;
use wide::u8x16;

use super::Piece;
use super::calendar::{Moment, Unit};
use crate::row::format::{append_first, two_digits};
use crate::row::mask::locale::Weeks;
use crate::row::parse::{MICROS_PER_DAY, Text};

const LONGEST: usize = 32;
const UNITS: [(Unit, usize); 7] = [
    (Unit::Year, 4),
    (Unit::Month, 2),
    (Unit::Day, 2),
    (Unit::Hour, 2),
    (Unit::Minute, 2),
    (Unit::Second, 2),
    (Unit::Micro, 3),
];
/// After the text comes room for the fields that it lacks, which holds their defaults.
const DEFAULTS: [u8; 16] = [1, 9, 7, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0];
const DEFAULT_PLACES: [usize; 7] = [0, 4, 4, 6, 6, 6, 6];

pub(super) struct Fixed {
    /// The text, with zeros for digits.
    template: [u8; LONGEST],
    /// How far above the template each byte may be.
    leeway: [u8; LONGEST],
    len: usize,
    /// Where each of [`UNITS`] starts.
    places: [u8; 7],
}

impl Fixed {
    pub fn of(pieces: &[Piece]) -> Option<Self> {
        let (mut template, mut leeway) = (Vec::new(), Vec::new());
        let mut places = DEFAULT_PLACES.map(|place| (LONGEST + place) as u8);
        for piece in pieces {
            let (unit, width) = match *piece {
                // The general way would read a digit here as part of the number before it.
                Piece::Text(ref text) if !text.contains(|it: char| it.is_ascii_digit()) => {
                    template.extend(text.bytes());
                    leeway.resize(template.len(), 0);
                    continue;
                }
                Piece::Number { unit, width, zero_as: None } => (unit, width),
                Piece::Fraction { width } | Piece::Millis { width } => (Unit::Micro, width),
                _ => return None,
            };
            let place = &mut places[UNITS.iter().position(|it| *it == (unit, width))?];
            if usize::from(*place) < LONGEST {
                return None;
            }
            *place = template.len() as u8;
            template.resize(template.len() + width, b'0');
            leeway.resize(template.len(), 9);
        }
        let len = Some(template.len()).filter(|len| *len <= LONGEST)?;
        template.resize(LONGEST, 0);
        leeway.resize(LONGEST, u8::MAX);
        Some(Self {
            template: template.try_into().ok()?,
            leeway: leeway.try_into().ok()?,
            len,
            places,
        })
    }

    /// The time that the text shows, if it has just this layout and every field is in range.
    #[inline(always)]
    pub fn read(&self, text: Text) -> Option<i64> {
        if text.len != self.len {
            return None;
        }
        let bytes = text.rest.first_chunk::<LONGEST>().copied().unwrap_or_else(|| {
            let mut padded = [0; LONGEST];
            padded[..text.len].copy_from_slice(text.bytes());
            padded
        });
        let half = |bytes: &[u8; LONGEST], at: usize| u8x16::from_array(bytes.as_chunks().0[at]);
        let [low, high] = [0, 1].map(|at| half(&bytes, at) - half(&self.template, at));
        let excess =
            low.saturating_sub(half(&self.leeway, 0)) | high.saturating_sub(half(&self.leeway, 1));
        let digits = [low.to_array(), high.to_array(), DEFAULTS, [0; 16]];
        let digit = |at: u8| u32::from(digits.as_flattened()[usize::from(at & 63)]);
        let pair = |at: u8| digit(at) * 10 + digit(at + 1);
        let [year, month, day, hour, minute, second, milli] = self.places;
        let (hour, minute, second) = (pair(hour), pair(minute), pair(second));
        if (excess.to_array() != [0; 16]) | (hour > 23) | (minute > 59) | (second > 59) {
            return None;
        }
        let year = pair(year) * 100 + pair(year + 2);
        let date = NaiveDate::from_ymd_opt(year as i32, pair(month), pair(day))?;
        let millis =
            ((hour * 60 + minute) * 60 + second) * 1000 + pair(milli) * 10 + digit(milli + 2);
        Some(i64::from(date.to_epoch_days()) * MICROS_PER_DAY + i64::from(millis) * 1000)
    }

    /// Does nothing for a year that has no four digits.
    #[inline(always)]
    pub fn write(&self, moment: &Moment, weeks: Weeks, to: &mut Vec<u8>) -> Option<()> {
        let get = |unit| moment.get(unit, weeks) as u32;
        let mut text = [0; 2 * LONGEST + 1];
        text[..LONGEST].copy_from_slice(&self.template);
        let mut put = |at: u8, pair: u32| {
            text[usize::from(at & 63)..][..2].copy_from_slice(&two_digits(pair));
        };
        let [year, month, day, hour, minute, second, milli] = self.places;
        let full_year = Some(get(Unit::Year)).filter(|year| *year <= 9999)?;
        put(year, full_year / 100);
        put(year + 2, full_year % 100);
        put(month, get(Unit::Month));
        put(day, get(Unit::Day));
        put(hour, get(Unit::Hour));
        put(minute, get(Unit::Minute));
        put(second, get(Unit::Second));
        put(milli, get(Unit::Micro) / 10_000);
        put(milli + 1, get(Unit::Micro) / 1000 % 100);
        append_first(text.first_chunk::<LONGEST>()?, self.len, to);
        Some(())
    }
}
