//! Naming, finding and making tables.

use std::fmt;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;

use super::dialect::{Place, Syntax};
use super::{Column, Connection, Dialect, Fitted, Parameter, Statement, fit};
use crate::error::{Error, NO_TABLE, Result};
use crate::row::{Type, types};

/// A table's or a sequence's name, perhaps after that of its schema. It displays as SQL.
#[derive(Clone)]
pub(crate) struct TableName {
    pub(super) parts: Vec<String>,
    /// Which of them are written without quotes, for the database to fold.
    bare: Vec<bool>,
    pub dialect: &'static Dialect,
}

impl TableName {
    /// Dots part the names, except between double quotes.
    ///
    /// If it `is_lenient`, any database's quotes do, and a word without them has the letter case
    /// that it would have in SQL.
    pub fn read(text: &str, dialect: &'static Dialect, is_lenient: bool) -> Result<Self> {
        let (mut parts, mut part, mut is_quoted) = (Vec::new(), String::new(), false);
        let mut bare = vec![is_lenient];
        let is_quote = |it: char| is_lenient && "`[]".contains(it);
        let mut chars = text.chars().map(|it| if is_quote(it) { '"' } else { it }).peekable();
        while let Some(char) = chars.next() {
            match char {
                '"' if is_quoted && chars.next_if_eq(&'"').is_some() => part.push('"'),
                '"' => is_quoted = !is_quoted,
                '.' if !is_quoted => {
                    parts.push(std::mem::take(&mut part));
                    bare.push(is_lenient);
                }
                _ => {
                    bare[parts.len()] &=
                        !is_quoted && (char.is_alphanumeric() || "_$#".contains(char));
                    part.push(char);
                }
            }
        }
        parts.push(part);
        if is_quoted || parts.iter().any(|it| it.is_empty() || it.contains('\0')) {
            return Err(Error::invalid(format!("`{text}` is not a name"))
                .help("write it like `orders` or `sales.orders`"));
        }
        // Where it is known how a name folds, it is quoted, since it may be a keyword.
        for (part, is_bare) in parts.iter_mut().zip(&mut bare) {
            if *is_bare && dialect.syntax == Syntax::Postgres {
                part.make_ascii_lowercase();
            }
            *is_bare &= dialect.place == Place::Source;
        }
        Ok(Self { parts, bare, dialect })
    }

    pub(super) fn plain(name: &str, dialect: &'static Dialect) -> Self {
        Self { parts: vec![name.to_owned()], bare: vec![false], dialect }
    }

    /// Its columns; `None` if there is no such table. In PostgreSQL that ends a transaction.
    pub async fn columns(&self, connection: &mut dyn Connection) -> Result<Option<Vec<Column>>> {
        match connection.describe(&format!("SELECT * FROM {self}").into()).await {
            Err(error) if error.code() == Some(NO_TABLE) => Ok(None),
            described => described.map(Some),
        }
    }

    /// The table to write to, if there is one.
    pub async fn table(&self, connection: &mut dyn Connection) -> Result<Option<Table>> {
        let Some(columns) = self.columns(connection).await? else { return Ok(None) };
        let can_load = connection.can_load(self).await?;
        Ok(Some(Table { name: self.clone(), columns, can_load }))
    }

    pub fn missing(&self) -> Error {
        Error::new(format!("there is no table `{}`", self.parts.join(".")))
            .about("table")
            .with_code(NO_TABLE)
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let written = |(part, is_bare): (&String, &bool)| {
            if *is_bare { part.clone() } else { self.dialect.quote(part) }
        };
        let parts: Vec<String> = self.parts.iter().zip(&self.bare).map(written).collect();
        f.write_str(&parts.join("."))
    }
}

/// A table, with all of its columns or with those that a step uses.
#[derive(Clone)]
pub(crate) struct Table {
    pub name: TableName,
    pub columns: Vec<Column>,
    /// What [`Connection::can_load`] says.
    pub can_load: bool,
}

impl Table {
    /// The same with these columns, in this order. Letter case matters as it does for fields.
    pub fn with<'a>(&self, names: impl IntoIterator<Item = &'a str>) -> Result<Self> {
        let all = || self.columns.iter().map(|it| it.name.as_str());
        let schema = Schema::new(Vec::from_iter(all().map(|it| Type::Null.field(it))));
        let position = types::positions(&schema);
        let mut is_used = vec![false; self.columns.len()];
        let columns = names.into_iter().map(|name| {
            let at = position(name).map_err(|_| Error::unknown("column", name, all()))?;
            if std::mem::replace(&mut is_used[at], true) {
                return Err(
                    Error::invalid(format!("the column `{name}` is named twice")).about(name)
                );
            }
            Ok(self.columns[at].clone())
        });
        let columns = crate::error::every(columns)?;
        Ok(Self { name: self.name.clone(), columns, can_load: self.can_load })
    }

    /// Rows that have a field for each column, as the columns take them.
    pub fn fit(&self, rows: &RecordBatch) -> Result<Fitted> {
        let (rows, mut misfits) = fit(rows, &Vec::from_iter(0..rows.num_columns()), &self.columns)?;
        misfits.pop_first().map_or(Ok(rows.into()), |(_, error)| Err(error))
    }

    /// Inserts a row that has a field for each column.
    pub fn insert(&self) -> Statement {
        let mut statement = Statement::default();
        let values = self.placeholders(&mut statement);
        statement.text = format!("{} VALUES ({values})", self.insert_into());
        statement
    }

    /// Inserts several rows, for a dialect whose placeholder is `?`.
    pub(super) fn insert_many(&self, rows: usize) -> String {
        let row = format!("({})", vec!["?"; self.columns.len()].join(","));
        format!("{} VALUES {}", self.insert_into(), vec![row; rows].join(","))
    }

    pub(super) fn insert_into(&self) -> String {
        format!("INSERT INTO {} ({})", self.name, self.name.dialect.list(&self.columns))
    }

    pub(super) fn placeholders(&self, statement: &mut Statement) -> String {
        let bind = |at| statement.bind(self.name.dialect, Parameter::Field(at));
        Vec::from_iter((0..self.columns.len()).map(bind)).join(", ")
    }

    /// `"a" = ?` for each of these columns, with the field at the same position.
    pub fn equations(
        &self,
        positions: impl IntoIterator<Item = usize>,
        statement: &mut Statement,
    ) -> Vec<String> {
        let dialect = self.name.dialect;
        let equation = |at: usize| {
            let value = statement.bind(dialect, Parameter::Field(at));
            format!("{} = {value}", dialect.quote(&self.columns[at].name))
        };
        positions.into_iter().map(equation).collect()
    }
}

/// A table that is to be made.
#[derive(Default)]
pub(crate) struct NewTable {
    /// A first column, which the database counts up. It is then the primary key.
    pub automatic_key: Option<String>,
    pub columns: Vec<(String, Type)>,
    pub primary_key: Vec<String>,
    pub unique: Vec<String>,
}

impl NewTable {
    /// The statement that makes it, and what it will be.
    pub fn define(&self, name: &TableName) -> (String, Table) {
        let dialect = name.dialect;
        let (mut lines, mut columns) = (Vec::new(), Vec::new());
        if let Some(key) = &self.automatic_key {
            lines.push(format!("{} {}", dialect.quote(key), dialect.automatic_key));
            let column = (dialect.declare)(key, Type::Integer, true).1;
            columns.push(Column { is_automatic: !dialect.has_returning, ..column });
        }
        for (name, kind) in &self.columns {
            let is_primary = self.primary_key.contains(name);
            let is_key = is_primary || self.unique.contains(name);
            let (declared, column) = (dialect.declare)(name, *kind, is_key);
            let nulls = if is_primary { " NOT NULL" } else { "" };
            lines.push(format!("{} {declared}{nulls}", dialect.quote(name)));
            columns.push(column);
        }
        for (kind, names) in [("PRIMARY KEY", &self.primary_key), ("UNIQUE", &self.unique)] {
            let names: Vec<String> = names.iter().map(|it| dialect.quote(it)).collect();
            lines.extend((!names.is_empty()).then(|| format!("{kind} ({})", names.join(", "))));
        }
        let condition = if dialect.place == Place::Source { "" } else { " IF NOT EXISTS" };
        let sql = format!("CREATE TABLE{condition} {name} ({})", lines.join(", "));
        (sql, Table { name: name.clone(), columns, can_load: true })
    }
}
