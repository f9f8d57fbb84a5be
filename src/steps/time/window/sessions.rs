//! The open sessions of one key. Times are microseconds since 1970.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::row::Time;
use crate::state::keyed::{Clock, Packed, Slot};

/// A key has a timer here at or before the end of its first session. It is put off only when it
/// goes off, so that a row that extends a session moves no timer.
pub(super) const ENDS: Clock = Clock::Event;
/// These timers never go off. Their queue gives the earliest start of any open session.
pub(super) const STARTS: Clock = Clock::Processing;

/// By their starts. They do not overlap.
pub(super) type Sessions = BTreeMap<i64, Session>;

#[derive(Serialize, Deserialize)]
pub(super) struct Session {
    pub end: i64,
    /// Each row's time, and the values that the aggregates read.
    pub rows: Vec<(i64, Packed)>,
}

/// Adds a row, unless it is late: behind the watermark it may belong to a session that has fired,
/// except inside one that is open.
pub(super) fn add(
    mut key: Slot<Packed, Sessions>,
    (time, values): (i64, Packed),
    gap: i64,
    watermark: i64,
) -> bool {
    let before = key.peek().and_then(|sessions| sessions.range(..=time).next_back());
    let start = match before.filter(|(_, session)| time < session.end) {
        Some((start, _)) => *start,
        None if time < watermark => return false,
        None => {
            key.set_timer(STARTS, Time::from_micros(time));
            key.set_timer(ENDS, Time::from_micros(time + gap));
            time
        }
    };
    let sessions = key.state();
    // No session is shorter than the gap, so the row reaches one more at most.
    let reached = sessions.range(time + 1..time + gap).next().map(|(start, _)| *start);
    let later = reached.and_then(|start| sessions.remove(&start));
    let session = sessions.entry(start).or_insert(Session { end: time, rows: Vec::new() });
    session.end = session.end.max(time + gap);
    session.rows.push((time, values));
    if let Some((later_start, mut later)) = reached.zip(later) {
        // Moving only the fewer rows keeps the work near linear.
        if later.rows.len() > session.rows.len() {
            std::mem::swap(&mut later.rows, &mut session.rows);
        }
        session.rows.append(&mut later.rows);
        session.end = later.end;
        key.cancel_timer(STARTS, Time::from_micros(later_start));
    }
    true
}

/// For a timer that has gone off: takes the session that ends then, if any, with its start.
pub(super) fn close(key: &mut Slot<Packed, Sessions>, now: Time) -> Option<(i64, Session)> {
    key.peek()?;
    let first = key.state().first_entry().filter(|first| first.get().end <= now.micros());
    let closed = first.map(|first| first.remove_entry());
    if let Some((start, _)) = &closed {
        key.cancel_timer(STARTS, Time::from_micros(*start));
    }
    match key.state().values().next().map(|first| first.end) {
        Some(end) => key.set_timer(ENDS, Time::from_micros(end)),
        None => key.clear(),
    }
    closed
}
