//! The rows that a join in event time holds for one key, and when they are due.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use super::TimeSpan;
use crate::error::Result;
use crate::row::Time;
use crate::state::keyed::Packed;
use crate::steps::join::{LEFT, RIGHT};

/// Which right rows a left row matches. All times are microseconds.
#[derive(Clone, Copy)]
pub(super) enum Reach {
    Interval { from: i64, to: i64 },
    Window(i64),
}

impl Reach {
    /// The right times that match a left time.
    fn of(self, time: i64) -> RangeInclusive<i64> {
        match self {
            Self::Interval { from, to } => time + from..=time + to,
            Self::Window(size) => start(time, size)..=start(time, size) + size - 1,
        }
    }

    /// The watermark at which a row is finished with. For a left row, all its matches have come;
    /// for a right row, every left row that could match it is due.
    fn due(self, side: usize, time: i64) -> i64 {
        match self {
            Self::Interval { to, .. } if side == LEFT => time + to.max(0) + 1,
            Self::Interval { from, .. } => self.due(LEFT, time - from),
            Self::Window(size) => start(time, size) + size,
        }
    }

    /// Rows before this time are late.
    pub fn punctual_from(self, watermark: Time) -> i64 {
        match self {
            Self::Interval { .. } => watermark.micros(),
            Self::Window(size) => start(watermark.micros(), size),
        }
    }

    /// No row that is put out after this watermark has an earlier time, on either side.
    pub fn earliest_output(self, watermark: Time) -> Time {
        Time::from_micros(match self {
            _ if watermark == Time::MAX => i64::MAX,
            Self::Interval { from, to } => {
                watermark.micros().saturating_sub(to.max(0) - from.min(0))
            }
            Self::Window(_) => self.punctual_from(watermark),
        })
    }
}

fn start(time: i64, size: i64) -> i64 {
    time.saturating_sub(time.rem_euclid(size))
}

impl fmt::Display for Reach {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let span = TimeSpan::from_micros;
        match *self {
            Self::Interval { from, to } => write!(f, "from {} to {}", span(from), span(to)),
            Self::Window(size) => write!(f, "in windows of {}", span(size)),
        }
    }
}

/// A row's time, and a number that keeps rows of one time in the order in which they came.
type Place = (i64, u64);

/// One key's rows, without the key's fields.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Held {
    left: BTreeMap<Place, Packed>,
    /// Each with whether it has had a match.
    right: BTreeMap<Place, (Packed, bool)>,
    next_number: u64,
    /// The next match of the first left row, if a full batch has interrupted them.
    resume_at: Option<Place>,
    has_null_key: bool,
}

/// Takes the rows that are due.
pub(super) trait Pairing {
    fn is_full(&self) -> bool;
    /// Gives the pairs that follow their left row.
    fn start(&mut self, left: &Packed) -> Result<()>;
    fn pair(&mut self, right: &Packed) -> Result<()>;
    fn unmatched(&mut self, side: usize, row: &Packed) -> Result<()>;
}

impl Held {
    pub fn add(&mut self, side: usize, time: i64, row: Packed, has_null_key: bool) {
        let place = (time, self.next_number);
        self.next_number += 1;
        self.has_null_key = has_null_key;
        match side {
            LEFT => _ = self.left.insert(place, row),
            _ => _ = self.right.insert(place, (row, false)),
        }
    }

    /// When its first row is due. The key has one timer, for this time.
    pub fn next_due(&self, reach: Reach) -> Option<Time> {
        let firsts = [(LEFT, self.left.keys().next()), (RIGHT, self.right.keys().next())];
        let due = firsts.into_iter().filter_map(|(side, first)| Some(reach.due(side, first?.0)));
        due.min().map(Time::from_micros)
    }

    /// Gives up the rows that are due at `now`, or as many as there is room for.
    pub fn release(&mut self, now: Time, reach: Reach, to: &mut impl Pairing) -> Result<()> {
        let is_due = |side, place: &Place| reach.due(side, place.0) <= now.micros();
        while let Some(left) = self.left.first_entry().filter(|it| is_due(LEFT, it.key())) {
            if to.is_full() {
                return Ok(());
            }
            let (first, last) = reach.of(left.key().0).into_inner();
            let range = self.resume_at.take().unwrap_or((first, 0))..=(last, u64::MAX);
            let mut matches = self.right.range_mut(range).peekable();
            if self.has_null_key || matches.peek().is_none() {
                to.unmatched(LEFT, &left.remove())?;
                continue;
            }
            to.start(left.get())?;
            while let Some((_, (right, is_matched))) = matches.next() {
                *is_matched = true;
                to.pair(right)?;
                if let Some((next, _)) = matches.peek().filter(|_| to.is_full()) {
                    self.resume_at = Some(**next);
                    return Ok(());
                }
            }
            left.remove();
        }
        while let Some(right) = self.right.first_entry().filter(|it| is_due(RIGHT, it.key()))
            && !to.is_full()
        {
            if let (row, false) = right.remove() {
                to.unmatched(RIGHT, &row)?;
            }
        }
        Ok(())
    }
}
