//! A length of time, as a setting.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};

use crate::error::{Error, Result};
use crate::row::parse::MICROS_PER_DAY;
use crate::step::{Binder, Setting};

/// Short enough that a few of them can be added to any event time without overflow.
const LONGEST: i64 = 10_000 * 366 * MICROS_PER_DAY;

/// A length of time such as `500ms`, `1h 30m` or `-5s`, to the microsecond.
///
/// ```
/// use samovar::steps::TimeSpan;
///
/// assert_eq!("-1m 30s".parse::<TimeSpan>()?.micros(), -90_000_000);
/// # Ok::<(), samovar::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TimeSpan(i64);

impl TimeSpan {
    /// Its length in microseconds.
    pub fn micros(self) -> i64 {
        self.0
    }

    pub(super) fn from_micros(micros: i64) -> Self {
        Self(micros)
    }
}

impl Setting<TimeSpan> {
    /// Its microseconds, which may be negative.
    pub(super) fn signed(&self, binder: &Binder) -> Result<i64> {
        binder.setting(self).map(TimeSpan::micros)
    }

    /// Its microseconds. `name` is the option's.
    pub(super) fn not_negative(&self, binder: &Binder, name: &str) -> Result<i64> {
        match self.signed(binder)? {
            ..0 => Err(Error::invalid(format!("`{name}` cannot be negative")).about(name)),
            micros => Ok(micros),
        }
    }

    /// Its microseconds. `name` is the option's.
    pub(crate) fn positive(&self, binder: &Binder, name: &str) -> Result<i64> {
        match self.signed(binder)? {
            ..=0 => Err(Error::invalid(format!("`{name}` must be longer than zero")).about(name)),
            micros => Ok(micros),
        }
    }

    /// Like [`positive`](Self::positive), for a wait on the clock.
    pub(crate) fn duration(&self, binder: &Binder, name: &str) -> Result<Duration> {
        self.positive(binder, name).map(|micros| Duration::from_micros(micros.unsigned_abs()))
    }
}

impl From<Duration> for Setting<TimeSpan> {
    fn from(duration: Duration) -> Self {
        humantime::format_duration(duration).to_string().as_str().into()
    }
}

impl FromStr for TimeSpan {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (sign, length) = text.strip_prefix('-').map_or((1, text), |rest| (-1, rest));
        let length = humantime::parse_duration(length).map_err(|_| {
            Error::invalid("expected a length of time, such as 500ms, 2s or 1h 30m")
        })?;
        match i64::try_from(length.as_micros()) {
            _ if length.subsec_nanos() % 1000 != 0 => {
                Err(Error::invalid("time is kept only to the microsecond"))
            }
            Ok(micros @ ..=LONGEST) => Ok(Self(sign * micros)),
            _ => Err(Error::invalid("it is longer than ten thousand years")),
        }
    }
}

impl fmt::Display for TimeSpan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let length = humantime::format_duration(Duration::from_micros(self.0.unsigned_abs()));
        write!(f, "{}{length}", if self.0 < 0 { "-" } else { "" })
    }
}

impl JsonSchema for TimeSpan {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "duration".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "title": "duration", "type": "string" })
    }
}
