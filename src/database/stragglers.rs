//! Waits for rows that are committed after others with later keys.
//!
//! A server hands out keys in order, but its sessions commit in any. A reader that went on after the
//! last key that it can see would pass over the rows that are still on their way.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use tokio::time::{Instant, sleep};

use super::{Connection, Control, Session, Statement, Syntax, fetch, once};
use crate::error::Result;
use crate::row::{Row, Type};
use crate::sync::Lock;

const LONGEST_PAUSE: Duration = Duration::from_secs(1);
const WARN_AFTER: Duration = Duration::from_secs(60);

/// The transactions that write to what this one has read, or have drawn from a sequence of that.
const WRITERS: &str = "\
WITH seen AS (SELECT relation FROM pg_locks WHERE pid = pg_backend_pid()) \
SELECT virtualtransaction FROM pg_locks WHERE mode = 'RowExclusiveLock' \
AND database = (SELECT oid FROM pg_database WHERE datname = current_database()) \
AND relation IN (SELECT relation FROM seen UNION SELECT objid FROM pg_depend JOIN seen \
ON refclassid = 'pg_class'::regclass AND refobjid = relation) AND pid IS DISTINCT FROM ";

/// Finds how far it is safe to read. Its connection is one of its own, outside a transaction.
pub(crate) struct Stragglers {
    syntax: Syntax,
    /// The server's process for the run's own writes, which may be waiting for the reader.
    own: i64,
}

impl Session {
    /// Whether several sessions can write at once, in a way that can be watched.
    pub fn has_stragglers(&self) -> bool {
        self.address.dialect.is_server()
    }

    /// For a run that has yet to write.
    pub fn first_stragglers(&self) -> Stragglers {
        Stragglers { syntax: self.address.dialect.syntax, own: 0 }
    }

    /// It may take a turn.
    pub async fn stragglers(self: &Arc<Self>, step: &Arc<str>) -> Result<Stragglers> {
        let mut stragglers = self.first_stragglers();
        let writes = self.ledger.locked().plans().next().is_some();
        if writes && stragglers.syntax == Syntax::Postgres {
            let own = self.turn().await.spawn(Arc::clone(step), |turn| {
                Box::pin(async move {
                    let query = "SELECT pg_backend_pid()".to_owned().into();
                    number(turn.connection().await?, &query).await
                })
            });
            stragglers.own = own.await?;
        }
        Ok(stragglers)
    }
}

impl Stragglers {
    /// The key that `newest` gives, if any, once no row before it is on its way. `count` makes the
    /// query that counts the new rows up to a key.
    pub async fn wait(
        &self,
        connection: &mut dyn Connection,
        newest: &Statement,
        keys: &SchemaRef,
        count: impl FnOnce(&RecordBatch) -> Statement + Send,
    ) -> Result<Option<RecordBatch>> {
        // PostgreSQL keeps the locks of a query until then, and they tell what it has read.
        connection.control(Control::Begin).await?;
        let key = fetch(connection, newest, &once()?, keys).await?.rows;
        let mut writers = HashSet::new();
        if key.num_rows() > 0 && self.syntax == Syntax::Postgres {
            writers = texts(connection, format!("{WRITERS}{}", self.own)).await?;
        }
        connection.control(Control::Commit).await?;
        if key.num_rows() == 0 {
            return Ok(None);
        }
        let (count, mut pause) = (count(&key), Duration::from_millis(2));
        let mut start = Some(Instant::now());
        while match self.syntax {
            Syntax::Postgres => any_is_open(connection, &mut writers).await?,
            _ => has_uncommitted(connection, &count).await?,
        } {
            if start.take_if(|it| it.elapsed() >= WARN_AFTER).is_some() {
                tracing::warn!("new rows are waiting for a transaction that may add earlier ones");
            }
            sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
        Ok(Some(key))
    }
}

/// Those that began later are not waited for, so the wait ends however busy a table is.
async fn any_is_open(
    connection: &mut dyn Connection,
    writers: &mut HashSet<String>,
) -> Result<bool> {
    if !writers.is_empty() {
        let open =
            texts(connection, "SELECT DISTINCT virtualtransaction FROM pg_locks".into()).await?;
        writers.retain(|it| open.contains(it));
    }
    Ok(!writers.is_empty())
}

/// MySQL shows others' locks only to an administrator, but their rows to anyone.
async fn has_uncommitted(connection: &mut dyn Connection, count: &Statement) -> Result<bool> {
    connection.run("SET SESSION TRANSACTION ISOLATION LEVEL READ UNCOMMITTED").await?;
    let written = number(connection, count).await?;
    connection.run("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED").await?;
    Ok(written > number(connection, count).await?)
}

async fn number(connection: &mut dyn Connection, query: &Statement) -> Result<i64> {
    let schema = Arc::new(Schema::new([Type::Integer.field("value")]));
    let rows = fetch(connection, query, &once()?, &schema).await?.rows;
    Row::all(&rows).next().map_or(Ok(0), |row| row.get("value"))
}

async fn texts(connection: &mut dyn Connection, query: String) -> Result<HashSet<String>> {
    let schema = Arc::new(Schema::new([Type::String.field("value")]));
    let rows = fetch(connection, &query.into(), &once()?, &schema).await?.rows;
    Ok(Row::all(&rows).map(|row| row.value(0).to_string()).collect())
}
