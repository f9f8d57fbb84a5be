//! The one connection that the steps of a run share for each database.
//!
//! Steps take turns, and none waits for rows or for another step during its turn. As they also
//! share one transaction, they cannot wait for each other's locks, and they commit together.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use futures::future::BoxFuture;
use tokio::sync::{OwnedMutexGuard, mpsc};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::journal::Ledger;
use super::{Access, Address, Connection, Control, Counts, Fitted, Found, Lease, Plan, Statement};
use crate::error::{Error, Result, catch_panic};
use crate::state::{Block, Store};
use crate::sync::Lock;

pub(crate) struct Session {
    pub address: Address,
    pub store: Store,
    pub is_checkpointed: bool,
    pub(super) ledger: Mutex<Ledger>,
    /// By table, the statements that are to empty it before its first row.
    pub(super) to_empty: Mutex<HashMap<String, Vec<String>>>,
    /// How many running steps use it.
    users: Mutex<usize>,
    closing: CancellationToken,
    link: Arc<tokio::sync::Mutex<Link>>,
}

#[derive(Default)]
pub(super) struct Link {
    connection: Option<Lease>,
    pub is_in_transaction: bool,
    /// Whether the run has its row in the table of commits.
    pub is_enrolled: bool,
    /// Once a turn has failed, the transaction must never be committed.
    failure: Option<Error>,
}

/// A step's exclusive use of a session.
pub(crate) struct Turn {
    pub session: Arc<Session>,
    pub(super) link: OwnedMutexGuard<Link>,
    /// What has been written since the savepoint, each with its number in the step's plan.
    written: Vec<(usize, RecordBatch)>,
}

impl Session {
    /// It connects when it is first used.
    pub fn new(address: Address, store: Store, is_checkpointed: bool) -> Self {
        let (to_empty, users, closing, link) = Default::default();
        let ledger = Mutex::new(Ledger::new());
        Self { address, store, is_checkpointed, ledger, to_empty, users, closing, link }
    }

    /// Whether a query on another connection could wait for the session, or make it wait.
    pub fn excludes_readers(&self) -> bool {
        let is_server = self.address.dialect.is_server();
        self.ledger.locked().plans().any(|plan| !is_server || plan.locks_tables)
    }

    pub fn join(&self) {
        *self.users.locked() += 1;
    }

    /// The last step to leave rolls back and disconnects; in a run that has failed, the first.
    pub async fn leave(&self, has_failed: bool) {
        let is_last = {
            let mut users = self.users.locked();
            *users -= 1;
            *users == 0
        };
        if is_last || has_failed {
            self.closing.cancel();
            let mut link = self.link.lock().await;
            if let Some(connection) = link.connection.take() {
                connection.close().await;
            }
        }
    }

    /// Turns are given in the order in which they are asked for.
    pub async fn turn(self: &Arc<Self>) -> Turn {
        let link = Arc::clone(&self.link).lock_owned().await;
        Turn { session: Arc::clone(self), link, written: Vec::new() }
    }
}

impl Turn {
    /// Starts `work` as a task of its own. Only the session's end interrupts it, since the other
    /// steps need the connection whole even if this one loses interest.
    pub fn spawn<T, W>(mut self, step: Arc<str>, work: W) -> BoxFuture<'static, Result<T>>
    where
        T: Send + 'static,
        W: for<'a> FnOnce(&'a mut Self) -> BoxFuture<'a, Result<T>> + Send + 'static,
    {
        let task = async move {
            if let Some(failure) = &self.link.failure {
                return Err(failure.clone());
            }
            let closing = self.session.closing.clone();
            self.link.failure = Some(Error::cancelled());
            let result = closing.run_until_cancelled(catch_panic(work(&mut self))).await;
            let result = result.unwrap_or_else(|| Err(Error::cancelled()));
            let result = result.map_err(|error| error.in_step(&step));
            self.link.failure = result.as_ref().err().cloned();
            result
        };
        let task = tokio::spawn(task.in_current_span());
        Box::pin(async { task.await? })
    }

    pub async fn connection(&mut self) -> Result<&mut dyn Connection> {
        let connection = match self.link.connection.take() {
            Some(connection) => connection,
            None => {
                let access = self.session.ledger.locked().access();
                self.session.address.connect(access).await?
            }
        };
        Ok(&mut **self.link.connection.insert(connection))
    }

    /// Does nothing outside a transaction.
    pub(super) async fn control(&mut self, control: Control) -> Result<()> {
        if self.link.is_in_transaction {
            self.connection().await?.control(control).await
        } else {
            Ok(())
        }
    }

    /// Keeps what `make` makes of each batch of a query's result, on disk if need be. So the turn
    /// can end before the rows are wanted.
    pub async fn spool(
        &mut self,
        query: &Statement,
        rows: &RecordBatch,
        schema: &SchemaRef,
        mut make: impl FnMut(Found) -> Result<RecordBatch> + Send,
    ) -> Result<Vec<Block>> {
        let (store, mut blocks) = (self.session.store.clone(), Vec::new());
        let (sender, mut receiver) = mpsc::channel(2);
        let keep = async {
            while let Some(found) = receiver.recv().await {
                blocks.push(store.keep(&make(found)?).await?);
            }
            Ok(())
        };
        let connection = self.connection().await?;
        tokio::try_join!(connection.query(query, rows, schema, sender), keep)?;
        Ok(blocks)
    }

    /// Starts the transaction, unless it is open.
    pub async fn begin(&mut self) -> Result<()> {
        if !self.link.is_in_transaction {
            self.enrol().await?;
            self.connection().await?.control(Control::Begin).await?;
            self.link.is_in_transaction = true;
        }
        Ok(())
    }

    /// Makes one of the changes of a plan.
    pub async fn apply(&mut self, plan: &Plan, change: usize, parts: &[Fitted]) -> Result<Counts> {
        if parts.iter().all(|part| part.rows.num_rows() == 0) {
            return Ok(Counts::default());
        }
        let counts = plan.changes[change].apply(self.connection().await?, parts).await?;
        parts.iter().for_each(|part| self.note(change, &part.rows));
        Ok(counts)
    }

    /// Says that something has been done which this change would do again after a crash.
    pub fn note(&mut self, change: usize, rows: &RecordBatch) {
        if self.session.is_checkpointed && rows.num_rows() > 0 {
            self.written.push((change, rows.clone()));
        }
    }

    /// Starts something that ends with [`keep`](Self::keep) or [`undo`](Self::undo).
    pub async fn attempt(&mut self) -> Result<()> {
        self.control(Control::Savepoint).await
    }

    pub async fn undo(&mut self) -> Result<()> {
        self.written.clear();
        self.control(Control::Undo).await?;
        self.control(Control::Release).await
    }

    pub async fn keep(&mut self, step: &str) -> Result<()> {
        self.control(Control::Release).await?;
        self.record(step).await
    }

    /// Adds what has been written to the step's journal.
    pub async fn record(&mut self, step: &str) -> Result<()> {
        for (change, rows) in std::mem::take(&mut self.written) {
            let rows = self.session.store.keep(&rows).await?;
            self.session.ledger.locked().record(step, change, rows);
        }
        Ok(())
    }
}

impl Ledger {
    fn access(&self) -> Access {
        let creates = |plan: &Plan| plan.create.is_some() || !plan.scripts.is_empty();
        match self.plans().map(creates).max() {
            None => Access::Read,
            Some(false) => Access::Write,
            Some(true) => Access::Create,
        }
    }
}
