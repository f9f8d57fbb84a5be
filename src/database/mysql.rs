//! MySQL and MariaDB. An insert carries many rows; other statements wait for each answer.

use std::path::PathBuf;
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use chrono::{Datelike, NaiveDate, NaiveDateTime, Timelike};
use mysql_async::consts::{ColumnFlags, ColumnType};
use mysql_async::prelude::Queryable;
use mysql_async::{ClientIdentity, Conn, DriverError, OptsBuilder, SslOpts, Value as Wire};
use tokio::sync::mpsc;

use super::connection::{Collector, NO_TABLE, widened};
use super::dialect::{Staging, Syntax, delete_all};
use super::url::Tls;
use super::{
    Access, Address, Column, Connection, Dialect, Fitted, Found, Limit, Statement, Table,
    TableName, refusal,
};
use crate::error::{Error, Result};
use crate::row::{Row, Type, Value};

pub(super) const DIALECT: Dialect = Dialect {
    name: "MySQL",
    schemes: &["mysql", "mariadb"],
    example: "mysql://user:password@host/database",
    options: &["socket"],
    is_server: true,
    port: 3306,
    connect: |address, access| Box::pin(connect(address, access)),
    syntax: Syntax::MySql,
    begin: "START TRANSACTION",
    no_table: " FROM DUAL",
    has_returning: false,
    declare,
    automatic_key: "BIGINT AUTO_INCREMENT PRIMARY KEY",
    // TRUNCATE would commit.
    empty: delete_all,
    next_value: Some(|name| format!("NEXT VALUE FOR {name}")),
    encode: None,
    staging: Some(Staging {
        create: |stage, query| {
            format!(
                "DROP TEMPORARY TABLE IF EXISTS {stage}; CREATE TEMPORARY TABLE {stage} AS {query}"
            )
        },
        clear: |stage| format!("DROP TEMPORARY TABLE {stage}"),
        update: |table, stage, columns, matches| {
            let values =
                Vec::from_iter(columns.iter().map(|it| format!("{table}.{it} = {stage}.{it}")));
            format!("UPDATE {table} JOIN {stage} ON {matches} SET {}", values.join(", "))
        },
        delete: |table, stage, matches| {
            format!("DELETE FROM {table} USING {table} JOIN {stage} ON {matches}")
        },
    }),
};

/// The character set of what is not text.
const BYTES: u16 = 63;
/// The most characters in a key of a new table.
const KEY_LENGTH: usize = 255;
const YEAR_IN_SECONDS: u64 = 31_536_000;

struct MySql {
    connection: Conn,
    /// Whether the server may still be working on something.
    is_busy: bool,
}

async fn connect(address: &Address, access: Access) -> Result<Box<dyn Connection>> {
    let options = OptsBuilder::default()
        .ip_or_hostname(&address.host)
        .tcp_port(address.port.unwrap_or(DIALECT.port))
        .socket(address.option("socket"))
        .prefer_socket(false)
        .user(Some(&address.user))
        .pass(address.password.as_ref())
        .db_name(Some(&address.database).filter(|it| !it.is_empty()))
        .tcp_keepalive(Some(Duration::from_secs(30)))
        // An update counts the rows that it matches, as it does elsewhere.
        .client_found_rows(true)
        .stmt_cache_size(128);
    let mut connection = match Conn::new(options.clone().ssl_opts(tls(address))).await {
        Err(mysql_async::Error::Driver(DriverError::NoClientSslFlagFromServer))
            if address.tls == Tls::Prefer =>
        {
            Conn::new(options).await?
        }
        connected => connected?,
    };
    let wait = Some(address.lock_timeout.as_secs()).filter(|it| *it > 0).unwrap_or(YEAR_IN_SECONDS);
    // Without autocommit, what follows a statement that commits by itself is still rolled back.
    // A reader that is held up by later steps must not be taken for dead.
    let (autocommit, mode) = if access == Access::Read { (1, "ONLY") } else { (0, "WRITE") };
    let settings = format!(
        "SET NAMES utf8mb4; \
         SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED, READ {mode}; \
         SET sql_mode = CONCAT(@@sql_mode, ',STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO'), \
         time_zone = '+00:00', autocommit = {autocommit}, net_write_timeout = {YEAR_IN_SECONDS}, \
         lock_wait_timeout = {wait}, innodb_lock_wait_timeout = {wait}"
    );
    connection.query_drop(settings).await?;
    Ok(Box::new(MySql { connection, is_busy: false }))
}

fn tls(address: &Address) -> Option<SslOpts> {
    let authority = address.authority();
    let file = |name| address.option(name).map(|it| PathBuf::from(it).into());
    let identity = file("sslcert").zip(file("sslkey"));
    let options = SslOpts::default()
        .with_danger_accept_invalid_certs(address.tls <= Tls::Require && authority.is_none())
        .with_danger_skip_domain_validation(address.tls != Tls::VerifyName)
        .with_disable_built_in_roots(authority.is_some())
        .with_root_certs(authority.into_iter().map(Into::into).collect())
        .with_client_identity(identity.map(|(chain, key)| ClientIdentity::new(chain, key)));
    (address.tls != Tls::Disable && address.option("socket").is_none()).then_some(options)
}

impl MySql {
    async fn prepare(&mut self, statement: &Statement) -> Result<mysql_async::Statement> {
        let prepared = self.connection.prep(statement.text.as_str()).await?;
        statement.expect_parameters(prepared.num_params().into())?;
        Ok(prepared)
    }

    /// Each size is a statement that the server keeps, so only powers of two are used.
    async fn insert(&mut self, table: &Table, values: &mut Vec<Wire>) -> Result<()> {
        while let Some(power) = (values.len() / table.columns.len()).checked_ilog2() {
            let values: Vec<Wire> = values.drain(..table.columns.len() << power).collect();
            self.connection.exec_drop(table.insert_many(1 << power), values).await?;
        }
        Ok(())
    }
}

#[async_trait]
impl Connection for MySql {
    async fn run(&mut self, sql: &str) -> Result<()> {
        self.is_busy = true;
        self.connection.query_drop(sql).await?;
        self.is_busy = false;
        Ok(())
    }

    async fn describe(&mut self, query: &Statement) -> Result<Vec<Column>> {
        let prepared = self.prepare(query).await?;
        let columns = prepared.columns().iter().map(column).collect();
        self.connection.close(prepared).await?;
        Ok(columns)
    }

    async fn can_load(&mut self, table: &TableName) -> Result<bool> {
        let sql = "SELECT engine FROM information_schema.tables JOIN information_schema.engines \
                   USING (engine) WHERE table_name = ? AND table_schema = coalesce(?, database()) \
                   AND transactions <> 'YES'";
        let (name, schema) = (table.parts.last().cloned(), table.parts.iter().nth_back(1).cloned());
        match self.connection.exec_first::<String, _, _>(sql, (name, schema)).await? {
            Some(engine) => Err(Error::new(format!("{table} is {engine}, which cannot roll back"))
                .help("make it an InnoDB table")),
            None => Ok(true),
        }
    }

    async fn execute(&mut self, statements: &[Statement], rows: &RecordBatch) -> Result<Vec<u64>> {
        self.is_busy = true;
        let (mut prepared, mut counts) = (Vec::new(), vec![0; statements.len()]);
        for statement in statements {
            prepared.push(self.prepare(statement).await?);
        }
        for row in 0..rows.num_rows() {
            for (at, statement) in statements.iter().enumerate() {
                self.connection.exec_drop(&prepared[at], parameters(statement, rows, row)?).await?;
                counts[at] += self.connection.affected_rows();
            }
        }
        self.is_busy = false;
        Ok(counts)
    }

    async fn query(
        &mut self,
        query: &Statement,
        rows: &RecordBatch,
        schema: &SchemaRef,
        to: mpsc::Sender<Found>,
    ) -> Result<()> {
        self.is_busy = true;
        let (prepared, mut collector) = (self.prepare(query).await?, Collector::new(schema)?);
        for origin in 0..rows.num_rows() {
            let mut results =
                self.connection.exec_iter(&prepared, parameters(query, rows, origin)?).await?;
            let columns = results.columns().filter(|it| !it.is_empty());
            let mut number = results.last_insert_id().filter(|_| columns.is_none()).map(Wire::UInt);
            collector
                .expect_columns(columns.as_ref().map_or(number.iter().len(), |it| it.len()))?;
            loop {
                if let Some(number) = number.take() {
                    decode(&number, None, 0, &mut collector)?;
                } else if let Some(columns) = &columns
                    && let Some(row) = results.next().await?
                {
                    for (at, column) in columns.iter().enumerate() {
                        decode(&row[at], Some(column), at, &mut collector)?;
                    }
                } else {
                    break;
                }
                if let Some(found) = collector.end_row(origin)?
                    && to.send(found).await.is_err()
                {
                    return Ok(());
                }
            }
            results.drop_result().await?;
        }
        self.is_busy = false;
        if let Some(found) = collector.finish()? {
            _ = to.send(found).await;
        }
        Ok(())
    }

    async fn load(&mut self, table: &Table, rows: &[Fitted]) -> Result<()> {
        /// Far below the size of a packet that a server refuses by default.
        const MOST_BYTES: usize = 1 << 20;
        self.is_busy = true;
        let width = table.columns.len();
        let most = width << (usize::from(u16::MAX) / width).clamp(1, 1024).ilog2();
        let (mut values, mut bytes) = (Vec::new(), 0);
        for part in rows {
            for row in Row::all(&part.rows) {
                for value in row {
                    let value = encode(value)?;
                    bytes += value.bin_len() as usize;
                    values.push(value);
                }
                if values.len() == most || bytes >= MOST_BYTES {
                    self.insert(table, &mut values).await?;
                    bytes = 0;
                }
            }
        }
        self.insert(table, &mut values).await?;
        self.is_busy = false;
        Ok(())
    }

    async fn close(self: Box<Self>) {
        let Self { mut connection, is_busy } = *self;
        let politely = async move {
            if is_busy {
                // A statement that is running can only be stopped from another connection.
                let mut other = Conn::new(connection.opts().clone()).await?;
                other.query_drop(format!("KILL {}", connection.id())).await?;
                return other.disconnect().await;
            }
            connection.query_drop("ROLLBACK").await?;
            connection.disconnect().await
        };
        _ = tokio::time::timeout(Duration::from_secs(3), politely).await;
    }
}

fn parameters(statement: &Statement, rows: &RecordBatch, row: usize) -> Result<Vec<Wire>> {
    statement.values(rows, row).map(encode).collect()
}

fn encode(value: Value) -> Result<Wire> {
    let time = |it: NaiveDateTime| {
        let [month, day, hour, minute, second] =
            [it.month(), it.day(), it.hour(), it.minute(), it.second()].map(|part| part as u8);
        Wire::Date(it.year() as u16, month, day, hour, minute, second, it.nanosecond() / 1000)
    };
    Ok(match value {
        Value::Null => Wire::NULL,
        Value::Integer(value) => Wire::Int(value),
        Value::Number(value) if value.is_finite() => Wire::Double(value),
        Value::Number(value) => return Err(refusal(format!("MySQL has no number {value}"))),
        Value::Boolean(value) => Wire::Int(value.into()),
        Value::Timestamp(value) => time(value),
        Value::Binary(bytes) => Wire::Bytes(bytes.into_owned()),
        other => Wire::Bytes(other.text(b' ').into_owned().into()),
    })
}

fn decode(
    value: &Wire,
    column: Option<&mysql_async::Column>,
    at: usize,
    to: &mut Collector,
) -> Result<()> {
    let kind = column.map(mysql_async::Column::column_type);
    let value = match *value {
        Wire::NULL => return Ok(()),
        Wire::Int(value) => value.into(),
        Wire::UInt(value) => i64::try_from(value)
            .map_or(Value::Decimal { units: value.into(), scale: 0 }, Value::Integer),
        Wire::Float(value) => widened(value).into(),
        Wire::Double(value) => value.into(),
        Wire::Bytes(ref bytes) if kind == Some(ColumnType::MYSQL_TYPE_BIT) => {
            let number = bytes.iter().fold(0, |all, byte| all << 8 | u64::from(*byte));
            return decode(&Wire::UInt(number), None, at, to);
        }
        Wire::Bytes(ref bytes) => return to.push_text(at, bytes),
        Wire::Date(year, month, day, hour, minute, second, micros) => {
            let date = NaiveDate::from_ymd_opt(year.into(), month.into(), day.into());
            let time = date.filter(|_| year > 0).and_then(|date| {
                date.and_hms_micro_opt(hour.into(), minute.into(), second.into(), micros)
            });
            match time {
                Some(time) if kind == Some(ColumnType::MYSQL_TYPE_DATE) => time.date().into(),
                Some(time) => time.into(),
                None => {
                    return Err(
                        to.unreadable(at, format_args!("the date {year:04}-{month:02}-{day:02}"))
                    );
                }
            }
        }
        Wire::Time(is_negative, days, hours, minutes, seconds, micros) => {
            let (sign, hours) = (if is_negative { "-" } else { "" }, days * 24 + u32::from(hours));
            let fraction = if micros > 0 { format!(".{micros:06}") } else { String::new() };
            format!("{sign}{hours:02}:{minutes:02}:{seconds:02}{fraction}").into()
        }
    };
    to.push(at, &value)
}

/// In strict mode the server refuses what is out of range, but rounds decimals and cuts spaces.
fn column(column: &mysql_async::Column) -> Column {
    use ColumnType::*;
    let (name, length, decimals) = (column.name_str(), column.column_length(), column.decimals());
    let has = |flags| column.flags().intersects(flags);
    let is_automatic = has(ColumnFlags::AUTO_INCREMENT_FLAG);
    let of = |kind, limit| Column { is_automatic, ..Column::new(&name, kind, limit) };
    // The length is in bytes of utf8mb4.
    let characters = length as usize / 4;
    match column.column_type() {
        MYSQL_TYPE_TINY | MYSQL_TYPE_BIT if length == 1 => of(Type::Boolean, Limit::None),
        MYSQL_TYPE_TINY | MYSQL_TYPE_SHORT | MYSQL_TYPE_INT24 | MYSQL_TYPE_LONG
        | MYSQL_TYPE_LONGLONG | MYSQL_TYPE_YEAR | MYSQL_TYPE_BIT => of(Type::Integer, Limit::None),
        MYSQL_TYPE_FLOAT | MYSQL_TYPE_DOUBLE if decimals < 31 => {
            of(Type::Number, Limit::Wide(Some(decimals.into())))
        }
        MYSQL_TYPE_FLOAT => of(Type::Number, Limit::Single),
        MYSQL_TYPE_DOUBLE => of(Type::Number, Limit::None),
        MYSQL_TYPE_DECIMAL | MYSQL_TYPE_NEWDECIMAL => {
            let marks = u32::from(decimals > 0) + u32::from(!has(ColumnFlags::UNSIGNED_FLAG));
            Column::decimal(&name, Some((length.saturating_sub(marks), decimals.into())))
        }
        MYSQL_TYPE_DATE | MYSQL_TYPE_NEWDATE => of(Type::Date, Limit::None),
        MYSQL_TYPE_DATETIME | MYSQL_TYPE_TIMESTAMP => {
            of(Type::Timestamp, Limit::Fraction(decimals.into()))
        }
        MYSQL_TYPE_TIME | MYSQL_TYPE_JSON | MYSQL_TYPE_NULL => of(Type::String, Limit::None),
        _ if column.character_set() == BYTES => of(Type::Binary, Limit::None),
        _ if has(ColumnFlags::ENUM_FLAG | ColumnFlags::SET_FLAG) => of(Type::String, Limit::None),
        MYSQL_TYPE_STRING => of(Type::String, Limit::Padded(characters)),
        MYSQL_TYPE_VAR_STRING | MYSQL_TYPE_VARCHAR => {
            of(Type::String, Limit::Characters(characters))
        }
        _ => of(Type::String, Limit::None),
    }
}

fn declare(name: &str, kind: Type, is_key: bool) -> (String, Column) {
    // The usual collations take `a`, `A` and `ä` for the same.
    const TEXT: &str = "CHARACTER SET utf8mb4 COLLATE utf8mb4_bin";
    let (declared, limit) = match kind {
        Type::String | Type::Null if is_key => {
            (format!("VARCHAR({KEY_LENGTH}) {TEXT}"), Limit::Characters(KEY_LENGTH))
        }
        Type::String | Type::Null => (format!("LONGTEXT {TEXT}"), Limit::None),
        Type::Integer => ("BIGINT".into(), Limit::None),
        Type::Number => ("DOUBLE".into(), Limit::None),
        Type::Decimal { precision, scale } => {
            (format!("DECIMAL({precision}, {scale})"), Limit::None)
        }
        Type::Boolean => ("BOOLEAN".into(), Limit::None),
        Type::Date => ("DATE".into(), Limit::None),
        Type::Timestamp => ("DATETIME(6)".into(), Limit::Fraction(6)),
        Type::Binary if is_key => (format!("VARBINARY({KEY_LENGTH})"), Limit::None),
        Type::Binary => ("LONGBLOB".into(), Limit::None),
    };
    (declared, Column::new(name, if kind == Type::Null { Type::String } else { kind }, limit))
}

impl From<mysql_async::Error> for Error {
    fn from(error: mysql_async::Error) -> Self {
        use mysql_async::Error::{Driver, Io, Server};
        match error {
            Server(said) => match (said.state.get(..2).unwrap_or_default(), said.code) {
                // Data, constraints, check options, and what a trigger signals.
                ("22" | "23" | "44" | "45", _) | (_, 1265 | 1366 | 3819) => refusal(said.message),
                (_, 1146) => Self::new(said.message).with_code(NO_TABLE),
                (_, 1205) => Self::new(said.message)
                    .help("let the other session finish, or raise `lock_timeout` in the URL"),
                _ => Self::new(said.message),
            },
            Driver(DriverError::ConnectionClosed) => {
                Self::new("the connection to the server was lost")
            }
            Driver(why) => Self::new(why),
            Io(why) => Self::new(why).prefixed("the connection to the server failed"),
            other => Self::new(other),
        }
    }
}
