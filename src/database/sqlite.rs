//! SQLite. Each call runs on a blocking thread.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use rusqlite::types::ValueRef;
use rusqlite::{ErrorCode, OpenFlags};
use tokio::sync::mpsc;
use tokio::task::spawn_blocking;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::collector::Collector;
use super::column::as_number;
use super::dialect::{Place, Syntax, delete_all};
use super::{
    Access, Address, Column, Connection, Control, Dialect, Fitted, Found, Limit, Parameter,
    Statement, Table, TableName, refusal,
};
use crate::error::{Error, NO_TABLE, Result};
use crate::row::format::{self, Cells};
use crate::row::{Type, Value};
use crate::sync::Lock;

pub(super) const DIALECT: Dialect = Dialect {
    name: "SQLite",
    schemes: &["sqlite"],
    example: "sqlite:shop.db",
    options: &[],
    place: Place::File,
    connect: |address, access| Box::pin(connect(address.clone(), access)),
    syntax: Syntax::Standard,
    has_returning: true,
    declare,
    automatic_key: "INTEGER PRIMARY KEY",
    empty: delete_all,
    next_value: None,
    differs: Some(|column, value| format!("{column} IS NOT {value} COLLATE BINARY")),
    encode: None,
    staging: None,
};

/// How many rows of a query show the type of an expression.
const SAMPLE: usize = 1000;

struct Sqlite {
    file: Arc<Mutex<rusqlite::Connection>>,
    /// Interrupts the blocking thread.
    stop: DropGuard,
}

async fn connect(address: Address, access: Access) -> Result<Box<dyn Connection>> {
    let stop = CancellationToken::new();
    let (stopped, stop) = (stop.clone(), stop.drop_guard());
    let file = spawn_blocking(move || open(&address, access, stopped)).await??;
    Ok(Box::new(Sqlite { file: Arc::new(Mutex::new(file)), stop }))
}

fn open(
    address: &Address,
    access: Access,
    stop: CancellationToken,
) -> Result<rusqlite::Connection> {
    const RETRY: Duration = Duration::from_millis(10);
    // SQLite reads some relative names, such as `file:…`, as something else.
    let path = std::path::absolute(&address.database)?;
    // Even a reader may have to roll back what a crashed writer has left.
    let mut flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    if access == Access::Create {
        path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
        flags |= OpenFlags::SQLITE_OPEN_CREATE;
    } else {
        std::fs::metadata(&path)?;
    }
    let mut file = rusqlite::Connection::open_with_flags(path, flags)?;
    let (stopped, timeout) = (stop.clone(), address.lock_timeout);
    file.progress_handler(10_000, Some(move || stopped.is_cancelled()))?;
    file.busy_handler(Some(move |tries: i32| {
        std::thread::sleep(RETRY);
        !stop.is_cancelled() && (timeout.is_zero() || RETRY * tries.unsigned_abs() < timeout)
    }))?;
    file.set_prepared_statement_cache_capacity(128);
    let is_read_only = access == Access::Read;
    file.execute_batch(&format!("PRAGMA query_only = {is_read_only}; PRAGMA cache_size = -32768"))?;
    Ok(file)
}

impl Sqlite {
    async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&rusqlite::Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let file = Arc::clone(&self.file);
        spawn_blocking(move || work(&file.locked())).await?
    }
}

#[async_trait]
impl Connection for Sqlite {
    async fn run(&mut self, sql: &str) -> Result<()> {
        let sql = sql.to_owned();
        self.with(move |file| Ok(file.execute_batch(&sql)?)).await
    }

    async fn control(&mut self, control: Control) -> Result<()> {
        match control {
            // Taking the lock only at the first write could fail then without waiting.
            Control::Begin => self.run("BEGIN IMMEDIATE").await,
            _ => self.run(control.sql()).await,
        }
    }

    async fn describe(&mut self, query: &Statement) -> Result<Vec<Column>> {
        let query = query.clone();
        self.with(move |file| Ok(columns(&*prepare(file, &query)?))).await
    }

    async fn describe_result(&mut self, query: &Statement) -> Result<Vec<Column>> {
        let query = query.clone();
        self.with(move |file| sampled_columns(file, &query)).await
    }

    async fn can_load(&mut self, _: &TableName) -> Result<bool> {
        Ok(true)
    }

    async fn execute(&mut self, statements: &[Statement], rows: &RecordBatch) -> Result<Vec<u64>> {
        let (statements, rows) = (statements.to_vec(), rows.clone());
        self.with(move |file| {
            let prepared = statements.iter().map(|it| prepare(file, it));
            let mut prepared = prepared.collect::<Result<Vec<_>>>()?;
            let mut counts = vec![0; statements.len()];
            for row in 0..rows.num_rows() {
                for ((statement, prepared), count) in
                    statements.iter().zip(&mut prepared).zip(&mut counts)
                {
                    bind_all(prepared, statement.values(&rows, row))?;
                    let before = file.total_changes();
                    let mut results = prepared.raw_query();
                    while results.next()?.is_some() {}
                    // Other statements leave the count of the last one that changed rows.
                    *count += if file.total_changes() == before { 0 } else { file.changes() };
                }
            }
            Ok(counts)
        })
        .await
    }

    async fn query(
        &mut self,
        query: &Statement,
        rows: &RecordBatch,
        schema: &SchemaRef,
        to: mpsc::Sender<Found>,
    ) -> Result<()> {
        let (query, rows, collector) =
            (query.clone(), rows.clone(), Collector::new(query, schema)?);
        self.with(move |file| {
            // Otherwise the file would be locked and unlocked for each row.
            let lock = file.is_autocommit().then(|| file.unchecked_transaction()).transpose()?;
            read(file, &query, &rows, collector, &to)?;
            // A statement with `RETURNING` has written too.
            Ok(lock.map_or(Ok(()), rusqlite::Transaction::commit)?)
        })
        .await
    }

    async fn load(&mut self, table: &Table, rows: &[Fitted]) -> Result<()> {
        let (table, parts) = (table.clone(), rows.to_vec());
        self.with(move |file| parts.iter().try_for_each(|part| load(file, &table, &part.rows)))
            .await
    }

    async fn close(self: Box<Self>) {
        let Self { file, stop } = *self;
        drop(stop);
        // A call that was interrupted may hold on to the file for a moment longer.
        let closed = spawn_blocking(move || {
            let mut file = file.locked();
            if !file.is_autocommit() {
                file.progress_handler(0, None::<fn() -> bool>)?;
                file.execute_batch("ROLLBACK")?;
            }
            Ok::<_, Error>(())
        });
        _ = closed.await;
    }
}

fn prepare<'a>(
    file: &'a rusqlite::Connection,
    statement: &Statement,
) -> Result<rusqlite::CachedStatement<'a>> {
    let prepared = file.prepare_cached(&statement.text)?;
    statement.expect_parameters(prepared.parameter_count())?;
    Ok(prepared)
}

fn read(
    file: &rusqlite::Connection,
    query: &Statement,
    rows: &RecordBatch,
    mut collector: Collector,
    to: &mpsc::Sender<Found>,
) -> Result<()> {
    let mut prepared = prepare(file, query)?;
    let width = prepared.column_count();
    collector.expect_columns(width)?;
    for origin in 0..rows.num_rows() {
        bind_all(&mut prepared, query.values(rows, origin))?;
        let mut results = prepared.raw_query();
        while let Some(row) = results.next()? {
            for at in 0..width {
                match row.get_ref(at)? {
                    ValueRef::Null => Ok(()),
                    ValueRef::Integer(value) => collector.push(at, &value.into()),
                    ValueRef::Real(value) => collector.push(at, &value.into()),
                    ValueRef::Text(bytes) => collector.push_text(at, bytes),
                    ValueRef::Blob(bytes) => collector.push(at, &bytes.into()),
                }?;
            }
            if collector.end_row(origin)?.is_some_and(|found| to.blocking_send(found).is_err()) {
                return Ok(());
            }
        }
    }
    _ = collector.finish()?.map(|found| to.blocking_send(found));
    Ok(())
}

fn load(file: &rusqlite::Connection, table: &Table, rows: &RecordBatch) -> Result<()> {
    let fields = rows.schema_ref().fields().iter().zip(rows.columns());
    let columns = fields.map(|(field, array)| format::Column::new(field, array));
    let columns = columns.collect::<Result<Vec<_>>>()?;
    let (mut row, mut text) = (0, Vec::new());
    for size in [(512 / columns.len()).max(1), 1] {
        let mut prepared = file.prepare_cached(&table.insert_many(size))?;
        while row + size <= rows.num_rows() {
            let mut number = 0;
            for row in row..row + size {
                for column in &columns {
                    number += 1;
                    prepared.raw_bind_parameter(number, cell(column, row, &mut text))?;
                }
            }
            prepared.raw_execute()?;
            row += size;
        }
    }
    Ok(())
}

#[inline]
fn cell<'a>(column: &'a format::Column, row: usize, text: &'a mut Vec<u8>) -> ValueRef<'a> {
    match column.cells {
        _ if column.is_null(row) => ValueRef::Null,
        Cells::String(texts) => ValueRef::Text(texts.value(row).as_bytes()),
        Cells::Integer(values) => ValueRef::Integer(values[row]),
        Cells::Number { values, .. } => ValueRef::Real(values[row]),
        Cells::Boolean(values) => ValueRef::Integer(values.value(row).into()),
        Cells::Binary(values) => ValueRef::Blob(values.value(row)),
        Cells::Decimal { values, scale } if let Some(it) = number(values[row], scale) => it,
        _ => {
            text.clear();
            column.write(row, text);
            ValueRef::Text(text)
        }
    }
}

fn number(units: i128, scale: u8) -> Option<ValueRef<'static>> {
    match as_number(units, scale)? {
        Value::Integer(value) => Some(ValueRef::Integer(value)),
        Value::Number(value) => Some(ValueRef::Real(value)),
        _ => None,
    }
}

fn bind_all<'a>(
    prepared: &mut rusqlite::Statement,
    values: impl Iterator<Item = Value<'a>>,
) -> Result<()> {
    for (value, at) in values.zip(1usize..) {
        let text;
        let value = match &value {
            Value::Null => ValueRef::Null,
            Value::Integer(value) => ValueRef::Integer(*value),
            Value::Number(value) => ValueRef::Real(*value),
            Value::Boolean(value) => ValueRef::Integer((*value).into()),
            Value::Binary(bytes) => ValueRef::Blob(bytes),
            Value::Decimal { units, scale } if let Some(it) = number(*units, *scale) => it,
            other => {
                text = other.text(b' ');
                ValueRef::Text(text.as_bytes())
            }
        };
        prepared.raw_bind_parameter(at, value)?;
    }
    Ok(())
}

fn columns(prepared: &rusqlite::Statement) -> Vec<Column> {
    prepared.columns().map(|it| column(it.name(), it.decl_type().unwrap_or_default())).collect()
}

/// An expression has no declared type, so its first values decide.
fn sampled_columns(file: &rusqlite::Connection, query: &Statement) -> Result<Vec<Column>> {
    let mut prepared = prepare(file, query)?;
    if !prepared.readonly() {
        return Err(Error::invalid("the query changes the database").help("use `execute_sql`"));
    }
    let mut columns = columns(&prepared);
    let unknown: Vec<usize> = (0..columns.len()).filter(|at| columns[*at].kind.is_none()).collect();
    if unknown.is_empty() {
        return Ok(columns);
    }
    let values = query.parameters.iter().map(|parameter| match parameter {
        Parameter::Value(value) => value.clone(),
        Parameter::Field(_) => Value::Null,
    });
    bind_all(&mut prepared, values)?;
    let mut results = prepared.raw_query();
    for _ in 0..SAMPLE {
        let Some(row) = results.next()? else { break };
        for &at in &unknown {
            let kind = &mut columns[at].kind;
            *kind = match (*kind, row.get_ref(at)?) {
                (kind, ValueRef::Null) => kind,
                (None | Some(Type::Integer), ValueRef::Integer(_)) => Some(Type::Integer),
                (
                    None | Some(Type::Integer | Type::Number),
                    ValueRef::Integer(_) | ValueRef::Real(_),
                ) => Some(Type::Number),
                (None | Some(Type::Binary), ValueRef::Blob(_)) => Some(Type::Binary),
                _ => Some(Type::String),
            };
        }
    }
    Ok(columns)
}

/// Follows SQLite's rules for a column's affinity, in their order.
fn column(name: &str, declared: &str) -> Column {
    let declared = declared.to_lowercase().replace(' ', "");
    let has = |words: &[&str]| words.iter().any(|word| declared.contains(word));
    let (word, size) = declared.split_at(declared.find('(').unwrap_or(declared.len()));
    let decimal = format!("decimal{size}").parse::<Type>().ok().filter(|_| !size.is_empty());
    let (kind, limit) = match word {
        _ if has(&["int"]) => (Some(Type::Integer), Limit::None),
        "decimal_text" if decimal.is_some() => (decimal, Limit::Spelled),
        _ if has(&["char", "clob", "text"]) => (Some(Type::String), Limit::None),
        _ if has(&["blob"]) => (Some(Type::Binary), Limit::None),
        "" | "any" => (None, Limit::NoNan),
        _ if has(&["real", "floa", "doub"]) => (Some(Type::Number), Limit::NoNan),
        "bool" | "boolean" => (Some(Type::Boolean), Limit::None),
        "date" => (Some(Type::Date), Limit::None),
        "datetime" | "timestamp" => (Some(Type::Timestamp), Limit::None),
        "decimal" | "numeric" => (decimal, Limit::Numeric),
        _ => (None, Limit::Numeric),
    };
    Column { kind, ..Column::new(name, Type::Null, limit) }
}

fn declare(name: &str, kind: Type, _: bool) -> (String, Column) {
    let declared = match kind {
        Type::String | Type::Null => "TEXT".into(),
        // As a primary key, INTEGER would turn a null into a new number.
        Type::Integer => "BIGINT".into(),
        Type::Number => "REAL".into(),
        Type::Decimal { precision: precision @ ..=15, scale } => {
            format!("DECIMAL({precision}, {scale})")
        }
        Type::Decimal { precision, scale } => format!("DECIMAL_TEXT({precision}, {scale})"),
        Type::Boolean => "BOOLEAN".into(),
        Type::Date => "DATE".into(),
        Type::Timestamp => "TIMESTAMP".into(),
        Type::Binary => "BLOB".to_owned(),
    };
    let column = column(name, &declared);
    (declared, column)
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        let message = match &error {
            rusqlite::Error::SqlInputError { msg, .. } => msg.clone(),
            other => other.to_string(),
        };
        match error.sqlite_error_code() {
            Some(ErrorCode::ConstraintViolation | ErrorCode::TypeMismatch | ErrorCode::TooBig) => {
                refusal(message)
            }
            Some(ErrorCode::DatabaseBusy) => Error::new(message)
                .help("let the other program finish, or raise `lock_timeout` in the URL"),
            _ if message.starts_with("no such table") => Error::new(message).with_code(NO_TABLE),
            _ => Error::new(message),
        }
    }
}
