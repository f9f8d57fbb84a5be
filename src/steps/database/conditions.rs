//! Finding a table's rows by more than equal keys.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::database::{Column, Parameter, Statement, Table};
use crate::error::{Error, Result, every};
use crate::step::Binder;

/// What a column of a table's row must be like, for that row to match.
///
/// ```
/// use samovar::steps::{ColumnIs, Comparator};
///
/// let begun = ColumnIs::new("valid_from", Comparator::AtMost).field("ordered_at").or_null();
/// ```
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ColumnIs {
    /// The table's column.
    column: String,
    /// How it compares with the field.
    is: Comparator,
    /// The input field. `missing` and `present` take none.
    field: Option<String>,
    /// Whether a null in the column matches too.
    #[serde(default)]
    or_null: bool,
}

/// How a column compares with a field.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Comparator {
    /// `=`
    Equal,
    /// Equal, or both are null.
    Same,
    /// `<>`
    Unequal,
    /// `<`
    Below,
    /// `<=`
    AtMost,
    /// `>`
    Above,
    /// `>=`
    AtLeast,
    /// `LIKE`, with the field as the pattern.
    Like,
    /// The column is null.
    Missing,
    /// The column is not null.
    Present,
}

impl ColumnIs {
    /// A condition on this column.
    pub fn new(column: impl Into<String>, is: Comparator) -> Self {
        Self { column: column.into(), is, field: None, or_null: false }
    }

    /// Compares it with this field.
    #[must_use]
    pub fn field(self, name: impl Into<String>) -> Self {
        Self { field: Some(name.into()), ..self }
    }

    /// Has a null in the column match too.
    #[must_use]
    pub fn or_null(self) -> Self {
        Self { or_null: true, ..self }
    }
}

/// Conditions whose fields have been found.
#[derive(Clone)]
pub(super) struct Conditions {
    all: Vec<ColumnIs>,
    pub positions: Vec<usize>,
}

impl Conditions {
    pub fn bind(all: &[ColumnIs], binder: &mut Binder) -> Result<Self> {
        let is_wrong = |it: &&ColumnIs| {
            it.field.is_some() == matches!(it.is, Comparator::Missing | Comparator::Present)
        };
        Error::all(all.iter().filter(is_wrong).map(|it| {
            Error::invalid("a condition has a `field`, unless it is `missing` or `present`")
                .about(&it.column)
        }))?;
        let positions = every(all.iter().flat_map(|it| &it.field).map(|it| binder.field(it)))?;
        Ok(Self { all: all.to_vec(), positions })
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    /// The fields are sent as they are, since one that was rounded would compare otherwise.
    pub fn columns(&self, is_lenient: bool) -> impl Iterator<Item = Column> {
        (0..self.positions.len()).map(move |at| Column::any(&at.to_string()).lenient(is_lenient))
    }

    /// The same with the columns named as the table names them.
    pub fn on(&self, table: &Table) -> Result<Self> {
        let all = self.all.iter().map(|it| {
            Ok(ColumnIs {
                column: table.name.dialect.list(&table.with([&*it.column])?.columns),
                ..it.clone()
            })
        });
        Ok(Self { all: every(all)?, positions: self.positions.clone() })
    }

    /// That the first `keys` columns equal their fields, and that each condition holds. The fields
    /// of those follow the table's. It must be [on](Self::on) the table.
    pub fn sql(&self, table: &Table, keys: usize, statement: &mut Statement) -> String {
        let (mut parts, mut next) = (table.equations(0..keys, statement), table.columns.len());
        for ColumnIs { column, is, field, or_null } in &self.all {
            let mut value = || statement.bind(table.name.dialect, Parameter::Field(next));
            let test = match is {
                Comparator::Equal => format!("= {}", value()),
                // The column tells PostgreSQL the type of the value.
                Comparator::Same => format!(
                    "= {} OR {column} IS NULL AND coalesce({}, {column}) IS NULL",
                    value(),
                    value()
                ),
                Comparator::Unequal => format!("<> {}", value()),
                Comparator::Below => format!("< {}", value()),
                Comparator::AtMost => format!("<= {}", value()),
                Comparator::Above => format!("> {}", value()),
                Comparator::AtLeast => format!(">= {}", value()),
                Comparator::Like => format!("LIKE {}", value()),
                Comparator::Missing => "IS NULL".to_owned(),
                Comparator::Present => "IS NOT NULL".to_owned(),
            };
            let or_null = if *or_null { format!(" OR {column} IS NULL") } else { String::new() };
            parts.push(format!("({column} {test}{or_null})"));
            next += usize::from(field.is_some());
        }
        parts.join(" AND ")
    }
}
