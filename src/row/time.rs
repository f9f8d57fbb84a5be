//! Event time.

use std::fmt;
use std::ops::{Add, Sub};
use std::time::Duration;

use chrono::{DateTime, NaiveDateTime, Utc};
use serde::{Deserialize, Serialize};

/// A moment, in microseconds since 1970, as watermarks and timers use it. Arithmetic saturates.
///
/// ```
/// use samovar::Time;
/// use std::time::Duration;
///
/// let deadline = Time::from_millis(1_000) + Duration::from_secs(60);
/// assert_eq!(deadline.to_string(), "1970-01-01 00:01:01");
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Time(i64);

impl Time {
    /// The watermark before any has come.
    pub const MIN: Self = Self(i64::MIN);
    /// The watermark once the input has ended.
    pub const MAX: Self = Self(i64::MAX);

    /// From microseconds since 1970.
    pub const fn from_micros(micros: i64) -> Self {
        Self(micros)
    }

    /// From milliseconds since 1970.
    pub const fn from_millis(millis: i64) -> Self {
        Self(millis.saturating_mul(1000))
    }

    /// Microseconds since 1970.
    pub const fn micros(self) -> i64 {
        self.0
    }

    /// `None` for [`MIN`](Self::MIN), [`MAX`](Self::MAX) and others that no calendar reaches.
    pub fn to_utc(self) -> Option<DateTime<Utc>> {
        DateTime::from_timestamp_micros(self.0)
    }
}

fn micros(duration: Duration) -> i64 {
    duration.as_micros().try_into().unwrap_or(i64::MAX)
}

impl Add<Duration> for Time {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(micros(duration)))
    }
}

impl Sub<Duration> for Time {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(micros(duration)))
    }
}

impl From<DateTime<Utc>> for Time {
    fn from(time: DateTime<Utc>) -> Self {
        Self(time.timestamp_micros())
    }
}

impl From<NaiveDateTime> for Time {
    fn from(time: NaiveDateTime) -> Self {
        time.and_utc().into()
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.to_utc() {
            Some(time) => time.naive_utc().fmt(f),
            None => f.pad(if self.0 < 0 { "the start of time" } else { "the end of time" }),
        }
    }
}
