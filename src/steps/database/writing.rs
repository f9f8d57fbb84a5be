//! The running halves of `write_table`.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch};
use arrow::datatypes::{Schema, SchemaRef};
use async_trait::async_trait;
use indexmap::IndexMap;

use super::conditions::Conditions;
use super::work::{Done, Piece, Work};
use crate::database::{
    Action, Change, Column, Counts, Fitted, Plan, Statement, Table, TableChange, TableName, Turn,
    fetch, fit, refusal,
};
use crate::error::{Error, Result};
use crate::row::{Type, Value, batch, types};
use crate::step::Binder;
use crate::steps::string_field;
use crate::sync::Lock;

/// What is done with each row, whatever the table.
pub(super) struct Recipe {
    pub action: Action,
    /// The position of each field that is written, with its column's name. The keys come first.
    pub mapping: Vec<(usize, String)>,
    pub keys: usize,
    /// The positions of the fields that no update writes.
    pub kept: Vec<usize>,
    pub conditions: Conditions,
    pub is_lenient: bool,
    pub skips_unchanged: bool,
}

/// A recipe for one table.
pub(super) struct Prepared {
    pub change: Change,
    /// The input fields that are sent, and the column that each must fit.
    pub positions: Vec<usize>,
    pub columns: Vec<Column>,
}

impl Recipe {
    /// The columns that are written.
    pub fn table(&self, whole: &Table) -> Result<Table> {
        let mut table = whole.with(self.mapping.iter().map(|(_, column)| column.as_str()))?;
        let only_finds = matches!(self.action, Action::Update | Action::Delete);
        for (at, column) in table.columns.iter_mut().enumerate() {
            // A key that was rounded would find another row.
            let is_exact = only_finds
                && at < self.keys
                && matches!(column.kind, Some(Type::Integer | Type::Decimal { .. }));
            *column = column.clone().lenient(self.is_lenient && !is_exact);
        }
        Ok(table)
    }

    pub fn prepare(&self, whole: &Table) -> Result<Prepared> {
        let Self { action, mapping, keys, kept, is_lenient, skips_unchanged, .. } = self;
        let (table, conditions) = (self.table(whole)?, self.conditions.on(whole)?);
        let is_updated = |at: &usize| *action != Action::Insert && !kept.contains(&mapping[*at].0);
        let change = TableChange {
            action: *action,
            table: table.clone(),
            keys: *keys,
            updated: (*keys..mapping.len()).filter(is_updated).collect(),
            skips_unchanged: *skips_unchanged,
        };
        let change = match conditions.is_empty() {
            true => Change::Table(change),
            false => change.matching(&|statement| {
                statement.is_lenient = *is_lenient;
                conditions.sql(&table, *keys, statement)
            }),
        };
        Ok(Prepared {
            change,
            positions: mapping.iter().map(|it| it.0).chain(conditions.positions.clone()).collect(),
            columns: table.columns.into_iter().chain(conditions.columns(*is_lenient)).collect(),
        })
    }
}

/// Makes a plan's first change for each row.
pub(super) struct Writing(pub Arc<Plan>);

#[async_trait]
impl Work for Writing {
    async fn apply(&self, turn: &mut Turn, pieces: &[Piece]) -> Result<Done> {
        let parts: Vec<Fitted> = pieces.iter().map(|piece| piece.fitted.clone()).collect();
        Ok(Done::passing(pieces, turn.apply(&self.0, 0, &parts).await?))
    }
}

/// Like [`Writing`], and learns which rows match any.
pub(super) struct Finding {
    pub plan: Arc<Plan>,
    /// Finds a match. Without it a change can decide what later rows match, so each goes by itself.
    pub query: Option<Statement>,
    pub must_match: bool,
    /// If it has one field more than the input, that is for the answer.
    pub output: SchemaRef,
}

#[async_trait]
impl Work for Finding {
    async fn apply(&self, turn: &mut Turn, pieces: &[Piece]) -> Result<Done> {
        let Piece { rows, fitted } = Piece::joined(pieces)?;
        let (mut found, mut counts) = (Vec::new(), Counts::default());
        if let Some(query) = &self.query {
            let one = Arc::new(Schema::new([Type::Integer.field("one")]));
            let matches = fetch(turn.connection().await?, query, &fitted.rows, &one).await?;
            found.extend(matches.spans(rows.num_rows()).map(|span| !span.is_empty()));
            counts = turn.apply(&self.plan, 0, &[fitted]).await?;
        } else {
            for row in 0..rows.num_rows() {
                let changed =
                    turn.apply(&self.plan, 0, &[fitted.rows.slice(row, 1).into()]).await?;
                found.push(changed.updated > 0);
                counts += changed;
            }
        }
        if self.must_match && found.contains(&false) {
            return Err(no_match());
        }
        let found: [ArrayRef; 1] = [Arc::new(BooleanArray::from(found))];
        Done::adding(
            &rows,
            &found[..self.output.fields().len() - rows.num_columns()],
            &self.output,
            counts,
        )
    }
}

pub(super) fn no_match() -> Error {
    refusal("no row of the table has its keys")
}

/// For rows that say themselves what is done with them, or to which table.
pub(super) struct Routing {
    /// Each with the text that asks for it.
    pub recipes: Vec<(&'static str, Recipe)>,
    pub action: Option<usize>,
    pub table: Named,
    pub must_match: bool,
    pub prepared: Mutex<HashMap<(String, usize), Arc<Prepared>>>,
}

/// Where a table's name comes from.
pub(super) enum Named {
    Once(String),
    By(usize),
}

impl Named {
    pub fn bind(table: Option<&str>, field: Option<&str>, binder: &mut Binder) -> Result<Self> {
        match (table, field) {
            (Some(table), None) => binder.expand(table).map(Self::Once),
            (None, Some(field)) => string_field(binder, 0, field).map(Self::By),
            _ => Err(Error::invalid("`table` or else `table_field` must be given").about("table")),
        }
    }

    /// Empty for null.
    pub fn of<'a>(&'a self, rows: &'a RecordBatch, row: usize) -> &'a str {
        match self {
            Self::Once(name) => name,
            Self::By(at) if rows.column(*at).is_null(row) => "",
            Self::By(at) => rows.column(*at).as_string_view().value(row),
        }
    }
}

impl Routing {
    fn is_counted(&self, recipe: usize) -> bool {
        self.must_match && self.recipes[recipe].1.action != Action::Insert
    }

    /// Which recipe; `None` for a row that is only passed on.
    fn recipe(&self, rows: &RecordBatch, row: usize) -> Result<Option<usize>> {
        match self.action.map(|at| Value::at(rows.column(at), row)) {
            None => Ok(Some(0)),
            Some(Value::Null) => Ok(None),
            Some(word) => match self.recipes.iter().position(|it| it.0 == word.text(b' ')) {
                None => Err(refusal(format!("{} is not an action", word.quoted()))
                    .help("give `insert`, `update`, `delete` or null")),
                found => Ok(found),
            },
        }
    }

    async fn prepared(&self, turn: &mut Turn, name: &str, recipe: usize) -> Result<Arc<Prepared>> {
        const MOST_REMEMBERED: usize = 4096;
        let key = (name.to_owned(), recipe);
        if let Some(known) = self.prepared.locked().get(&key) {
            return Ok(Arc::clone(known));
        }
        let (recipe, dialect) = (&self.recipes[recipe].1, turn.session.address.dialect);
        let of_row = |error: Error| refusal(error.message());
        let name = TableName::read(name, dialect, recipe.is_lenient).map_err(of_row)?;
        let table = name.table(turn.connection().await?).await?;
        let table = table.ok_or_else(|| of_row(name.missing()))?;
        let prepared = Arc::new(recipe.prepare(&table).map_err(of_row)?);
        let mut all = self.prepared.locked();
        if all.len() == MOST_REMEMBERED {
            all.clear();
        }
        all.insert(key, Arc::clone(&prepared));
        Ok(prepared)
    }
}

#[async_trait]
impl Work for Routing {
    async fn apply(&self, turn: &mut Turn, pieces: &[Piece]) -> Result<Done> {
        let rows = Piece::joined(pieces)?.rows;
        // For each table, the runs of rows with the same recipe.
        let mut tables = IndexMap::<&str, Vec<(usize, Vec<u32>)>>::new();
        for row in 0..rows.num_rows() {
            let Some(recipe) = self.recipe(&rows, row)? else { continue };
            let runs = tables.entry(self.table.of(&rows, row)).or_default();
            match runs.last_mut().filter(|it| it.0 == recipe && !self.is_counted(recipe)) {
                Some((_, run)) => run.push(row as u32),
                None => runs.push((recipe, vec![row as u32])),
            }
        }
        let mut counts = Counts::default();
        for (name, runs) in tables {
            for (recipe, run) in runs {
                let prepared = self.prepared(turn, name, recipe).await?;
                let Prepared { change, positions, columns } = &*prepared;
                let (fitted, mut misfits) =
                    fit(&batch::take(&rows, &run.into())?, positions, columns)?;
                misfits.pop_first().map_or(Ok(()), |(_, error)| Err(error))?;
                let changed = change.apply(turn.connection().await?, &[fitted.into()]).await?;
                if self.is_counted(recipe) && changed.updated == 0 {
                    return Err(no_match());
                }
                counts += changed;
            }
        }
        Ok(Done::passing(pieces, counts))
    }
}

pub(super) struct Generating {
    insert: Statement,
    key: SchemaRef,
    pub output: SchemaRef,
}

impl Generating {
    /// Adds the value of `column` as the field `name`.
    pub fn new(binder: &Binder, table: &Table, column: &Column, name: &str) -> Result<Self> {
        let (mut insert, dialect) = (table.insert(), table.name.dialect);
        if dialect.has_returning {
            insert.text += &format!(" RETURNING {}", dialect.quote(&column.name));
        } else if !column.is_automatic {
            let error =
                Error::invalid(format!("{} only tells an AUTO_INCREMENT key", dialect.name));
            return Err(error.about("generated"));
        }
        let key = column.kind.unwrap_or(Type::String).field(name);
        let output = types::schema_of(binder.input().fields().iter().chain([&key]).cloned())?;
        Ok(Self { insert, key: Arc::new(Schema::new([key])), output })
    }
}

#[async_trait]
impl Work for Generating {
    async fn apply(&self, turn: &mut Turn, pieces: &[Piece]) -> Result<Done> {
        let Piece { rows, fitted: Fitted { rows: values, .. } } = Piece::joined(pieces)?;
        let keys = fetch(turn.connection().await?, &self.insert, &values, &self.key).await?.rows;
        if keys.num_rows() != rows.num_rows() {
            return Err(refusal("the database gave no key for the row"));
        }
        // Later steps have these keys, so after a crash the rows must get the same.
        turn.note(0, &beside(&values, &keys)?);
        let counts = Counts { inserted: rows.num_rows() as u64, updated: 0 };
        Done::adding(&rows, keys.columns(), &self.output, counts)
    }
}

fn beside(left: &RecordBatch, right: &RecordBatch) -> Result<RecordBatch> {
    let fields = [left, right].map(|it| it.schema_ref().fields().to_vec()).concat();
    let columns = [left.columns(), right.columns()].concat();
    batch::new(Arc::new(Schema::new(fields)), columns, left.num_rows())
}
