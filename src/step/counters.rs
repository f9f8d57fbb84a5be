//! How many rows a step has moved.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Kettle's row counters. They display as its summary line.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Counters {
    /// I: rows read from a file or a server.
    pub input: u64,
    /// O: rows written to a file or a server.
    pub output: u64,
    /// R: rows taken from hops.
    pub read: u64,
    /// W: rows put on hops, once for each reader that gets a copy.
    pub written: u64,
    /// U: rows updated.
    pub updated: u64,
    /// Rows sent down the error hop.
    pub rejected: u64,
    /// 1 if the step failed.
    pub errors: u64,
}

impl Counters {
    /// Each is `join` of the two.
    pub(crate) fn joined(self, other: Self, join: fn(u64, u64) -> u64) -> Self {
        Self {
            input: join(self.input, other.input),
            output: join(self.output, other.output),
            read: join(self.read, other.read),
            written: join(self.written, other.written),
            updated: join(self.updated, other.updated),
            rejected: join(self.rejected, other.rejected),
            errors: join(self.errors, other.errors),
        }
    }
}

/// As in Kettle, E is errors plus rejected rows.
impl fmt::Display for Counters {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { input, output, read, written, updated, rejected, errors } = self;
        write!(
            f,
            "I={input}, O={output}, R={read}, W={written}, U={updated}, E={}",
            errors + rejected
        )
    }
}
