//! MySQL and MariaDB. Each statement waits for its answer, so inserts and lookups carry many rows.

mod values;

use std::path::PathBuf;
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use mysql_async::prelude::Queryable;
use mysql_async::{ClientIdentity, Conn, DriverError, OptsBuilder, SslOpts, Value as Wire};
use tokio::sync::mpsc;

use super::collector::Collector;
use super::dialect::{Place, Staging, Syntax, delete_all};
use super::url::Tls;
use super::{
    Access, Address, Column, Connection, Dialect, Fitted, Found, Statement, Table, TableName,
    refusal,
};
use crate::error::{Error, NO_TABLE, Result};
use crate::row::Row;
use values::{column, declare, decode, encode};

pub(super) const DIALECT: Dialect = Dialect {
    name: "MySQL",
    schemes: &["mysql", "mariadb"],
    example: "mysql://user:password@host/database",
    options: &["socket"],
    place: Place::Server(3306),
    connect: |address, _| Box::pin(connect(address)),
    syntax: Syntax::MySql,
    has_returning: false,
    declare,
    automatic_key: "BIGINT AUTO_INCREMENT PRIMARY KEY",
    // TRUNCATE would commit.
    empty: delete_all,
    next_value: Some(|name| format!("NEXT VALUE FOR {name}")),
    // The usual collations take `a` and `A` for the same.
    differs: Some(|column, value| format!("NOT (BINARY {column} <=> BINARY {value})")),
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

/// How many keys are looked up in one query.
const UNITED: usize = 32;
const YEAR_IN_SECONDS: u64 = 31_536_000;

struct MySql {
    connection: Conn,
    /// Whether the server may still be working on something.
    is_busy: bool,
}

async fn connect(address: &Address) -> Result<Box<dyn Connection>> {
    let options = OptsBuilder::default()
        .ip_or_hostname(&address.host)
        .tcp_port(address.port)
        .socket(address.option("socket"))
        .prefer_socket(false)
        .user(Some(&address.user))
        .pass(address.password.as_ref())
        .db_name(Some(&address.database).filter(|it| !it.is_empty()))
        .tcp_keepalive(Some(Duration::from_secs(30)))
        // An update counts the rows that it matches, as it does elsewhere.
        .client_found_rows(true)
        .stmt_cache_size(128);
    let connection = match Conn::new(options.clone().ssl_opts(tls(address))).await {
        Err(mysql_async::Error::Driver(DriverError::NoClientSslFlagFromServer))
            if address.tls == Tls::Prefer =>
        {
            Conn::new(options).await?
        }
        connected => connected?,
    };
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
    async fn configure(&mut self, address: &Address, access: Access) -> Result<()> {
        let wait =
            Some(address.lock_timeout.as_secs()).filter(|it| *it > 0).unwrap_or(YEAR_IN_SECONDS);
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
        self.run(&settings).await
    }

    /// The plainer `reset` would leave it in a database that a `USE` has chosen.
    async fn reset(&mut self) -> bool {
        !self.is_busy && self.connection.change_user(Default::default()).await.is_ok()
    }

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
        let (mut collector, mut first) = (Collector::new(query, schema)?, 0);
        while first < rows.num_rows() {
            let most = if query.may_be_united { UNITED } else { 1 };
            let count = 1 << (rows.num_rows() - first).min(most).ilog2();
            let values = (first..first + count).flat_map(|row| query.values(rows, row));
            let values = values.map(encode).collect::<Result<Vec<_>>>()?;
            let mut results = self.connection.exec_iter(united(query, count), values).await?;
            // An insert gives its automatic number in place of columns.
            let columns = results.columns().filter(|it| !it.is_empty());
            let mut number = results.last_insert_id().filter(|_| columns.is_none()).map(Wire::UInt);
            let skipped = usize::from(count > 1);
            let width = columns.as_ref().map_or(number.iter().len(), |it| it.len() - skipped);
            collector.expect_columns(width)?;
            loop {
                let mut origin = first;
                if let Some(number) = number.take() {
                    decode(&number, None, 0, &mut collector)?;
                } else if let Some(columns) = &columns
                    && let Some(row) = results.next().await?
                {
                    if let (1, Wire::Int(run)) = (skipped, &row[0]) {
                        origin += *run as usize;
                    }
                    for (at, column) in columns[skipped..].iter().enumerate() {
                        decode(&row[skipped + at], Some(column), at, &mut collector)?;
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
            first += count;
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

/// So many runs of a query as one. If there are several, the first column says which gave a row.
fn united(query: &Statement, count: usize) -> String {
    let Some(rest) = query.text.strip_prefix("SELECT ").filter(|_| count > 1) else {
        return query.text.clone();
    };
    let runs =
        Vec::from_iter((0..count).map(|run| format!("(SELECT {run} AS samovar_run, {rest})")));
    format!("{} ORDER BY samovar_run", runs.join(" UNION ALL "))
}

fn parameters(statement: &Statement, rows: &RecordBatch, row: usize) -> Result<Vec<Wire>> {
    statement.values(rows, row).map(encode).collect()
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
