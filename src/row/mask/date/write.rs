//! A date or a timestamp to text.

use super::calendar::{Moment, Unit};
use super::{DateMask, Piece};
use crate::row::format::{self, padded};
use crate::row::mask::zone::Shift;
use crate::row::parse::MICROS_PER_DAY;

impl DateMask {
    /// Writes the day as it is; the zone only gives its name or offset.
    #[inline(always)]
    pub fn write_date(&self, days: i32, to: &mut Vec<u8>) {
        let local = i64::from(days).saturating_mul(MICROS_PER_DAY);
        let shift = || {
            let offset = self.zone.offset_of(local, true).unwrap_or(0);
            self.zone.at(local - offset * 1_000_000)
        };
        if self.write(local, shift, to).is_none() {
            format::date(days, to);
        }
    }

    /// Writes what the zone's clocks show at a time in UTC.
    #[inline(always)]
    pub fn write_timestamp(&self, micros: i64, to: &mut Vec<u8>) {
        let local = micros.saturating_add(self.zone.at(micros).offset * 1_000_000);
        if self.write(local, || self.zone.at(micros), to).is_none() {
            format::timestamp(local, b' ', to);
        }
    }

    /// Does nothing if there is no pattern, or the time is beyond all calendars.
    #[inline(always)]
    fn write(&self, local: i64, shift: impl Fn() -> Shift, to: &mut Vec<u8>) -> Option<()> {
        let moment = Moment::new(local).filter(|_| !self.pieces.is_empty())?;
        if self.fixed.as_ref().and_then(|fixed| fixed.write(&moment, self.weeks, to)).is_none() {
            self.pieces.iter().for_each(|piece| self.write_piece(piece, &moment, &shift, to));
        }
        Some(())
    }

    fn write_piece(
        &self,
        piece: &Piece,
        moment: &Moment,
        shift: &dyn Fn() -> Shift,
        to: &mut Vec<u8>,
    ) {
        let get = |unit| moment.get(unit, self.weeks);
        match *piece {
            Piece::Text(ref text) => to.extend_from_slice(text.as_bytes()),
            Piece::Number { unit: unit @ (Unit::Year | Unit::WeekYear), width: 2, .. } => {
                padded(get(unit).rem_euclid(100), 2, to);
            }
            Piece::Number { unit, width, zero_as } => match get(unit) {
                0 => padded(zero_as.unwrap_or(0), width, to),
                value => padded(value, width, to),
            },
            Piece::Fraction { width } => {
                let end = to.len() + width;
                padded(get(Unit::Micro), 6, to);
                to.resize(end, b'0');
            }
            Piece::Millis { width } => padded(get(Unit::Micro) / 1000, width, to),
            Piece::Name { unit, names, style, first } => {
                to.extend_from_slice(names.get(style, (get(unit) - first) as usize).as_bytes());
            }
            Piece::ZoneName { is_long } => shift().write_name(is_long, to),
            Piece::Offset => shift().write_offset(2, to),
            Piece::IsoOffset { width } => match shift() {
                Shift { offset: 0, .. } => to.push(b'Z'),
                shift => shift.write_offset(width, to),
            },
        }
    }
}
