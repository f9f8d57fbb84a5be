//! What one key has.

use std::collections::BTreeSet;

use serde::{Deserialize, Deserializer, Serialize};

use super::{Key, State};
use crate::error::Result;
use crate::row::Time;
use crate::state::encode;

/// The kind of time that a timer waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clock {
    /// The watermark.
    Event,
    /// The wall clock.
    Processing,
}

/// The queue that follows those of the two clocks.
pub(super) const EXPIRY: usize = 2;

/// For each clock and for expiry, the first time of each key that is in memory.
pub(super) type Queues<K> = [BTreeSet<(Time, K)>; 3];

/// A key's first time in each queue.
pub(super) type Heads = [Option<i64>; 3];

#[derive(Default)]
pub(super) struct Entry<S> {
    state: S,
    has_state: bool,
    /// Whether it may have changed since it was last logged.
    pub is_dirty: bool,
    /// Whether the log or the disk has the key, and so must be told when it has gone.
    pub is_stored: bool,
    /// `None` rather than empty.
    schedule: Option<Box<Schedule>>,
}

#[derive(Default)]
struct Schedule {
    /// For each queue. That for expiry has a time at or before `expires`, so that putting the
    /// expiry off costs nothing.
    times: [Times; 3],
    expires: Option<Time>,
}

/// A set that allocates nothing for one time, which is all that most keys have.
#[derive(Default)]
struct Times {
    first: Option<Time>,
    later: BTreeSet<Time>,
}

impl Times {
    fn insert(&mut self, time: Time) {
        let first = self.first.get_or_insert(time);
        if time != *first {
            self.later.insert(std::mem::replace(first, time.min(*first)).max(time));
        }
    }

    fn remove(&mut self, time: Time) {
        if self.first == Some(time) {
            self.first = self.later.pop_first();
        } else {
            self.later.remove(&time);
        }
    }

    fn clear(&mut self) {
        *self = Self::default();
    }
}

/// An entry as checkpoints hold it.
#[derive(Serialize, Deserialize)]
#[serde(bound(deserialize = "S: Deserialize<'de>"))]
pub(super) struct Saved<S> {
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "present")]
    state: Option<S>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    event_timers: Vec<Time>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    processing_timers: Vec<Time>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    expires: Option<Time>,
}

impl<S> Saved<S> {
    pub fn without_expiry(self) -> Self {
        Self { expires: None, ..self }
    }
}

/// State that serializes as nil is state all the same.
fn present<'de, D: Deserializer<'de>, S: Deserialize<'de>>(from: D) -> Result<Option<S>, D::Error> {
    S::deserialize(from).map(Some)
}

impl<S: State> Entry<S> {
    #[inline]
    pub fn is_empty(&self) -> bool {
        !self.has_state && self.schedule.is_none()
    }

    pub fn has_schedule(&self) -> bool {
        self.schedule.is_some()
    }

    /// The times at which it is queued once it has been read back. The expiry that is queued now
    /// may be earlier, and on disk that would bring it into memory before it is due.
    pub fn heads(&self) -> Heads {
        let first = |clock: Clock| self.times(clock as usize).next();
        [first(Clock::Event), first(Clock::Processing), self.expires()]
            .map(|it| it.map(Time::micros))
    }

    /// Appends it as a [`Saved`].
    pub fn encode(&self, to: &mut Vec<u8>) -> Result<()> {
        let saved = Saved {
            state: self.has_state.then_some(&self.state),
            event_timers: self.times(Clock::Event as usize).collect(),
            processing_timers: self.times(Clock::Processing as usize).collect(),
            expires: self.expires(),
        };
        encode(&saved, to)
    }

    fn times(&self, queue: usize) -> impl Iterator<Item = Time> {
        let times = self.schedule.iter().map(move |it| &it.times[queue]);
        times.flat_map(|it| it.first.iter().chain(&it.later)).copied()
    }

    fn expires(&self) -> Option<Time> {
        self.schedule.as_ref()?.expires
    }
}

/// A key that is being used.
pub(crate) struct Slot<'a, K, S> {
    pub(super) key: &'a K,
    pub(super) entry: &'a mut Entry<S>,
    pub(super) queues: &'a mut Queues<K>,
}

impl<'a, K: Key, S: State> Slot<'a, K, S> {
    #[inline]
    pub fn key(&self) -> &'a K {
        self.key
    }

    /// Its state, which is kept from now until it is [cleared](Self::clear).
    #[inline]
    pub fn state(&mut self) -> &mut S {
        self.entry.has_state = true;
        &mut self.entry.state
    }

    /// Its state, if it has any.
    #[inline]
    pub fn peek(&self) -> Option<&S> {
        self.entry.has_state.then_some(&self.entry.state)
    }

    /// Drops its state. Its timers stay.
    pub fn clear(&mut self) {
        (self.entry.state, self.entry.has_state) = (S::default(), false);
        if let Some(schedule) = &mut self.entry.schedule {
            schedule.expires = None;
            self.reschedule(EXPIRY, Times::clear);
        }
    }

    /// A key has one timer for each time.
    pub fn set_timer(&mut self, clock: Clock, time: Time) {
        self.reschedule(clock as usize, |times| times.insert(time));
    }

    pub fn cancel_timer(&mut self, clock: Clock, time: Time) {
        self.unschedule(clock as usize, time);
    }

    pub fn expires(&self) -> Option<Time> {
        self.entry.expires()
    }

    /// Has [`KeyedState::expire`](super::KeyedState::expire) clear it at `time`, and no sooner.
    pub fn expire_at(&mut self, time: Time) {
        let schedule = self.entry.schedule.get_or_insert_default();
        schedule.expires = Some(time);
        if schedule.times[EXPIRY].first.is_none_or(|queued| time < queued) {
            self.reschedule(EXPIRY, |times| {
                *times = Times { first: Some(time), ..Times::default() }
            });
        }
    }

    /// Clears it if it has expired, and otherwise sees that it is queued.
    pub fn review_expiry(&mut self, now: Time) {
        match self.expires() {
            Some(time) if time <= now => self.clear(),
            Some(time) => self.expire_at(time),
            None => {}
        }
    }

    pub(super) fn unschedule(&mut self, queue: usize, time: Time) {
        self.reschedule(queue, |times| times.remove(time));
    }

    /// Drops its state and timers.
    pub(super) fn forget(&mut self) {
        self.clear();
        if self.entry.has_schedule() {
            (0..EXPIRY).for_each(|queue| self.reschedule(queue, Times::clear));
        }
    }

    pub(super) fn replace(&mut self, saved: Saved<S>) {
        self.forget();
        if let Some(state) = saved.state {
            *self.state() = state;
        }
        for (queue, new) in [saved.event_timers, saved.processing_timers].into_iter().enumerate() {
            if !new.is_empty() {
                self.reschedule(queue, |times| new.into_iter().for_each(|it| times.insert(it)));
            }
        }
        if let Some(time) = saved.expires {
            self.expire_at(time);
        }
    }

    /// Changes its times, and keeps its place in the queue in step.
    fn reschedule(&mut self, queue: usize, change: impl FnOnce(&mut Times)) {
        let schedule = self.entry.schedule.get_or_insert_default();
        let times = &mut schedule.times[queue];
        let before = times.first;
        change(times);
        let after = times.first;
        if before != after {
            if let Some(time) = before {
                self.queues[queue].remove(&(time, self.key.clone()));
            }
            self.queues[queue].extend(after.map(|time| (time, self.key.clone())));
        }
        if schedule.expires.is_none() && schedule.times.iter().all(|it| it.first.is_none()) {
            self.entry.schedule = None;
        }
    }
}
