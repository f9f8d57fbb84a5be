//! How databases differ in their SQL.

use arrow::array::RecordBatch;
use bytes::Bytes;
use futures::future::BoxFuture;

use super::{Access, Address, Column, Connection, Statement};
use crate::error::Result;
use crate::row::Type;

type Connect = fn(&Address, Access) -> BoxFuture<'_, Result<Box<dyn Connection>>>;
type Encode = fn(&[Column], &RecordBatch) -> Result<Bytes>;

/// One kind of database. The names that its functions are given are quoted already.
pub(crate) struct Dialect {
    pub name: &'static str,
    pub(super) schemes: &'static [&'static str],
    pub(super) example: &'static str,
    /// Its own URL options.
    pub(super) options: &'static [&'static str],
    pub(super) place: Place,
    pub(super) connect: Connect,

    pub(super) syntax: Syntax,
    /// Whether `INSERT` takes `RETURNING`. If not, it gives the automatic number unasked.
    pub has_returning: bool,
    /// The SQL type for a new column, and what the database will say of it. The flag is for a key.
    pub(super) declare: fn(&str, Type, bool) -> (String, Column),
    /// The definition of a key that the database counts up.
    pub(super) automatic_key: &'static str,
    /// Statements that empty tables inside the transaction. Parents are listed first.
    pub(super) empty: fn(&[&str]) -> Vec<String>,
    /// The expression for a sequence's next value.
    pub next_value: Option<fn(&str) -> String>,
    /// The condition that a column is not exactly a value, nulls included.
    pub(super) differs: Option<fn(column: &str, value: &str) -> String>,
    /// Prepares rows for [`Connection::load`], on any core.
    pub(super) encode: Option<Encode>,
    /// Without it, rows are matched to a table's one at a time.
    pub(super) staging: Option<Staging>,
}

/// What a URL names.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Place {
    File,
    /// With its usual port.
    Server(u16),
    /// Whatever an ODBC connection string leads to. Nothing is known of it but standard SQL.
    #[cfg_attr(not(feature = "odbc"), allow(dead_code))]
    Source,
}

/// Which quotes, comments and placeholders there are.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Syntax {
    Standard,
    Postgres,
    MySql,
}

/// How rows go through a temporary table. Each function gives SQL.
pub(super) struct Staging {
    /// Makes the empty stage that has the columns of a query.
    pub create: fn(stage: &str, query: &str) -> String,
    pub clear: fn(stage: &str) -> String,
    pub update: fn(table: &str, stage: &str, columns: &[String], matches: &str) -> String,
    /// Deletes from the first table.
    pub delete: fn(table: &str, stage: &str, matches: &str) -> String,
}

impl Dialect {
    pub fn quote(&self, name: &str) -> String {
        let quote = if self.syntax == Syntax::MySql { "`" } else { "\"" };
        format!("{quote}{}{quote}", name.replace(quote, &quote.repeat(2)))
    }

    /// Whether a query and another connection's changes to rows never wait for each other.
    pub(super) fn is_server(&self) -> bool {
        matches!(self.place, Place::Server(_))
    }

    /// The end of a query of which only so many rows are wanted, if that can be said.
    pub fn limit(&self, rows: usize) -> String {
        if self.place == Place::Source { String::new() } else { format!(" LIMIT {rows}") }
    }

    /// The query for the next value of the sequence behind an automatic key, where a key that is
    /// given leaves that sequence as it is.
    pub fn next_automatic(&self, table: &str, column: &str) -> Result<Option<Statement>> {
        let query = || {
            let names = [table, column].map(|it| it.to_owned().into());
            Statement::with_values("SELECT nextval(pg_get_serial_sequence(?, ?))", self, names)
        };
        (self.syntax == Syntax::Postgres).then(query).transpose()
    }

    /// `"a", "b"`
    pub fn list<'a>(&self, columns: impl IntoIterator<Item = &'a Column>) -> String {
        Vec::from_iter(columns.into_iter().map(|it| self.quote(&it.name))).join(", ")
    }
}

/// For a database in which only `DELETE` can be rolled back.
pub(super) fn delete_all(tables: &[&str]) -> Vec<String> {
    tables.iter().rev().map(|table| format!("DELETE FROM {table}")).collect()
}
