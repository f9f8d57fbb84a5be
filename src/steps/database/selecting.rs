//! The queries with which `read_table` goes through its rows in the order of their keys.

use arrow::array::RecordBatch;

use crate::database::{Dialect, Parameter, Statement};
use crate::row::Value;

/// A key is a batch of one row.
pub(super) struct Selection {
    /// With keys, it can be followed by `WHERE`.
    pub all: Statement,
    /// Their quoted names.
    pub keys: Vec<String>,
    pub dialect: &'static Dialect,
}

impl Selection {
    pub fn rows(&self, after: Option<&RecordBatch>, through: Option<&RecordBatch>) -> Statement {
        let mut query = self.between(after, through);
        if !self.keys.is_empty() {
            query.text += &format!(" ORDER BY {}", self.keys.join(", "));
        }
        query
    }

    /// The greatest key.
    pub fn newest(&self, after: Option<&RecordBatch>) -> Statement {
        let (query, keys) = (self.between(after, None), self.keys.join(", "));
        let (rows, order) = (&query.text, self.keys.join(" DESC, "));
        let text = format!("SELECT {keys} FROM ({rows}) samovar_new ORDER BY {order} DESC LIMIT 1");
        Statement { text, ..query }
    }

    pub fn count(&self, after: Option<&RecordBatch>, through: &RecordBatch) -> Statement {
        let query = self.between(after, Some(through));
        Statement { text: format!("SELECT count(*) FROM ({}) samovar_new", query.text), ..query }
    }

    fn between(&self, after: Option<&RecordBatch>, through: Option<&RecordBatch>) -> Statement {
        let (mut query, mut conditions) = (self.all.clone(), Vec::new());
        conditions.extend(after.map(|key| self.later(key, 0, &mut query)));
        // A null key must still be read, to be refused.
        conditions
            .extend(through.map(|key| format!("({}) IS NOT TRUE", self.later(key, 0, &mut query))));
        if !conditions.is_empty() {
            query.text += &format!(" WHERE {}", conditions.join(" AND "));
        }
        query
    }

    /// That a row's keys from `at` on come after `key`. Written this way, it can use an index.
    fn later(&self, key: &RecordBatch, at: usize, query: &mut Statement) -> String {
        let mut compared = |how| {
            let value = Parameter::Value(Value::at(key.column(at), 0).into_owned());
            format!("{} {how} {}", self.keys[at], query.bind(self.dialect, value))
        };
        if at + 1 == self.keys.len() {
            return compared(">");
        }
        let (at_least, above) = (compared(">="), compared(">"));
        format!("{at_least} AND ({above} OR {})", self.later(key, at + 1, query))
    }
}
