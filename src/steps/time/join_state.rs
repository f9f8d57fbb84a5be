//! The right rows that a join in event time holds for one key, and when rows are due.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use super::TimeSpan;
use super::join_pairs::Pairs;
use crate::error::Result;
use crate::row::Time;
use crate::state::keyed::{Clock, Packed, Slot};
use crate::steps::join::{LEFT, RIGHT};

/// Which right rows a left row matches. All times are microseconds.
#[derive(Clone, Copy)]
pub(super) enum Reach {
    Interval { from: i64, to: i64 },
    Window(i64),
}

impl Reach {
    /// The right times that match a left time.
    pub fn of(self, time: i64) -> RangeInclusive<i64> {
        match self {
            Self::Interval { from, to } => time + from..=time + to,
            Self::Window(size) => start(time, size)..=start(time, size) + size - 1,
        }
    }

    /// The watermark at which a row is finished with. For a left row, all its matches have come;
    /// for a right row, every left row that could match it is due.
    pub fn due(self, side: usize, time: i64) -> i64 {
        match self {
            Self::Interval { to, .. } if side == LEFT => time + to.max(0) + 1,
            Self::Interval { from, .. } => self.due(LEFT, time - from),
            Self::Window(size) => start(time, size) + size,
        }
    }

    /// Left rows before this time are due.
    pub fn due_before(self, watermark: Time) -> i64 {
        match self {
            Self::Interval { to, .. } => watermark.micros().saturating_sub(to.max(0)),
            Self::Window(_) => self.punctual_from(watermark),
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
    /// Each with whether it has had a match.
    rows: BTreeMap<Place, (Packed, bool)>,
    next_number: u64,
    /// The next match of the key's first left row, if a full batch has interrupted them.
    resume_at: Option<Place>,
    has_null_key: bool,
}

type Key<'a> = Slot<'a, Packed, Held>;

impl Held {
    pub fn add(&mut self, time: i64, row: Packed, has_null_key: bool) {
        self.rows.insert((time, self.next_number), (row, false));
        self.next_number += 1;
        self.has_null_key = has_null_key;
    }

    /// When its first row is due. The key has one timer, for this time.
    pub fn next_due(&self, reach: Reach) -> Option<Time> {
        self.rows.keys().next().map(|(time, _)| Time::from_micros(reach.due(RIGHT, *time)))
    }

    /// Pairs a left row with the rows at these `times`. Returns whether there was room for all.
    pub fn pair(
        mut slot: Key,
        left: usize,
        times: RangeInclusive<i64>,
        to: &mut Pairs,
    ) -> Result<bool> {
        if slot.peek().is_none_or(|held| held.has_null_key) {
            return to.put(Some(left), None).map(|()| true);
        }
        let (key, held) = (slot.key(), slot.state());
        let places =
            held.resume_at.take().unwrap_or((*times.start(), 0))..=(*times.end(), u64::MAX);
        let mut has_match = false;
        for (place, (row, is_matched)) in held.rows.range_mut(places) {
            if has_match && to.is_full() {
                held.resume_at = Some(*place);
                return Ok(false);
            }
            (has_match, *is_matched) = (true, true);
            to.put(Some(left), Some([key, row]))?;
        }
        if !has_match {
            to.put(Some(left), None)?;
        }
        Ok(true)
    }

    /// Gives up the rows that are due at `now`, or as many as there is room for.
    pub fn release(mut slot: Key, now: Time, reach: Reach, to: &mut Pairs) -> Result<()> {
        let (key, held) = (slot.key(), slot.state());
        while !to.is_full() && held.next_due(reach).is_some_and(|due| due <= now) {
            match held.rows.pop_first() {
                Some((_, (row, false))) => to.put(None, Some([key, &row]))?,
                _ => to.pass(),
            }
        }
        match held.next_due(reach) {
            Some(due) => slot.set_timer(Clock::Event, due),
            None => slot.clear(),
        }
        Ok(())
    }
}
