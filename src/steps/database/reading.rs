//! The running half of `read_table`. A task of its own reads and decodes a few batches ahead.
//!
//! It has its own connection, unless the run's writes could then wait for the query while the
//! query waits for them to take its rows. In that case it has the first turn of the run's session,
//! and keeps the whole result, on disk if need be.

use std::cmp::Ordering;
use std::sync::Arc;
use std::task::{Poll, ready};
use std::time::Duration;

use arrow::array::{RecordBatch, UInt32Array, make_comparator};
use arrow::compute::concat_batches;
use arrow::datatypes::{DataType, SchemaRef};
use futures::future::{self, BoxFuture};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::selecting::Selection;
use super::working::has_failed;
use crate::database::{
    Access, Connection, Found, Lease, Session, Statement, Stragglers, Turn, once,
};
use crate::error::{Error, Result, catch_panic};
use crate::row::{Row, batch};
use crate::state::Block;
use crate::step::{Context, Flow, Input, Outcome, Output, Snapshot, Step};

pub(super) struct Reading {
    pub name: Arc<str>,
    pub session: Arc<Session>,
    pub selection: Selection,
    pub schema: SchemaRef,
    pub keys: Vec<usize>,
    pub poll_every: Option<Duration>,
}

/// `None` is the end.
type Delivery = Result<Option<RecordBatch>>;

impl Reading {
    fn minds_stragglers(&self) -> bool {
        self.poll_every.is_some() && self.session.has_stragglers()
    }

    /// The query for the rows after a key, as far as none is missing; `None` if there are none.
    async fn settled_query(
        &self,
        after: Option<&RecordBatch>,
        stragglers: &Stragglers,
        connection: &mut dyn Connection,
    ) -> Result<Option<Statement>> {
        let (selection, keys) = (&self.selection, Arc::new(self.schema.project(&self.keys)?));
        let count = |through: &RecordBatch| selection.count(after, through);
        let through = stragglers.wait(connection, &selection.newest(after), &keys, count).await?;
        Ok(through.map(|through| selection.rows(after, Some(&through))))
    }

    /// It may wait during the session's first turn, since nothing can be waiting for the run yet.
    async fn first_query(self: Arc<Self>, after: Option<RecordBatch>) -> Result<Option<Statement>> {
        if !self.minds_stragglers() {
            return Ok(Some(self.selection.rows(after.as_ref(), None)));
        }
        let mut connection = self.session.address.connect(Access::Read).await?;
        let stragglers = self.session.first_stragglers();
        let query = self.settled_query(after.as_ref(), &stragglers, &mut *connection).await;
        connection.close().await;
        query
    }

    fn last_key(&self, rows: &RecordBatch) -> Result<Option<RecordBatch>> {
        if self.keys.is_empty() {
            return Ok(None);
        }
        let last = UInt32Array::from(vec![rows.num_rows() as u32 - 1]);
        batch::compact(&batch::take(&rows.project(&self.keys)?, &last)?).map(Some)
    }

    /// Going on after a key would lose rows if keys were null, repeated or out of order.
    fn check_keys(&self, before: Option<&RecordBatch>, rows: &RecordBatch) -> Result<()> {
        let keys = rows.project(&self.keys)?;
        let keys = concat_batches(keys.schema_ref(), before.into_iter().chain([&keys]))?;
        let mut orders = Vec::new();
        for (field, values) in keys.schema_ref().fields().iter().zip(keys.columns()) {
            if values.null_count() > 0 {
                return Err(Error::new("a key is null").in_field(field.name()));
            }
            let is_collated = *values.data_type() == DataType::Utf8View;
            orders.push((make_comparator(values, values, Default::default())?, is_collated));
        }
        for index in (1..keys.num_rows()).filter(|_| !orders.is_empty()) {
            let mut orders =
                orders.iter().map(|(order, is_collated)| (order(index - 1, index), is_collated));
            let problem = match orders.find(|(order, _)| order.is_ne()) {
                None => "comes twice",
                Some((Ordering::Greater, false)) => "is out of order",
                Some(_) => continue,
            };
            return Err(Error::new(format!("the key ({}) {problem}", Row { batch: &keys, index }))
                .help("list columns under `keys` that together are unique"));
        }
        Ok(())
    }

    fn spool(
        self: &Arc<Self>,
        turn: Turn,
        query: impl Future<Output = Result<Option<Statement>>> + Send + 'static,
    ) -> BoxFuture<'static, Result<Vec<Block>>> {
        let reading = Arc::clone(self);
        turn.spawn(Arc::clone(&self.name), move |turn| {
            Box::pin(async move {
                let Some(query) = query.await? else { return Ok(Vec::new()) };
                // As in Kettle, it sees what the `start` statements have done.
                if query.is_lenient && !turn.session.is_checkpointed {
                    turn.open().await?;
                }
                turn.spool(&query, &once()?, &reading.schema, |found| Ok(found.rows)).await
            })
        })
    }
}

/// The task's state.
struct Reader {
    reading: Arc<Reading>,
    key: Option<RecordBatch>,
    to: mpsc::Sender<Delivery>,
    stragglers: Option<Stragglers>,
}

/// The reader's own connection, which is made when it is first needed.
async fn connected<'a>(
    slot: &'a mut Option<Lease>,
    session: &Session,
) -> Result<&'a mut dyn Connection> {
    let connection = match slot.take() {
        Some(connection) => connection,
        None => session.address.connect(Access::Read).await?,
    };
    Ok(&mut **slot.insert(connection))
}

impl Reader {
    async fn next_query(&mut self, connection: &mut Option<Lease>) -> Result<Option<Statement>> {
        let (reading, after) = (&self.reading, self.key.as_ref());
        if self.stragglers.is_none() && reading.minds_stragglers() {
            self.stragglers = Some(reading.session.stragglers(&reading.name).await?);
        }
        let Some(stragglers) = &self.stragglers else {
            return Ok(Some(reading.selection.rows(after, None)));
        };
        reading
            .settled_query(after, stragglers, connected(connection, &reading.session).await?)
            .await
    }

    async fn deliver(&mut self, rows: RecordBatch) -> Result<()> {
        self.reading.check_keys(self.key.as_ref(), &rows)?;
        self.key = self.reading.last_key(&rows)?;
        self.to.send(Ok(Some(rows))).await.map_err(|_| Error::cancelled())
    }

    /// Whether to ask again.
    async fn pause(&mut self) -> bool {
        let Some(wait) = self.reading.poll_every else { return false };
        tokio::time::sleep(wait).await;
        true
    }

    async fn read_in_session(
        &mut self,
        mut spooled: BoxFuture<'static, Result<Vec<Block>>>,
        connection: &mut Option<Lease>,
    ) -> Result<()> {
        loop {
            for rows in spooled.await? {
                self.deliver(rows.load().await?).await?;
            }
            if !self.pause().await {
                return Ok(());
            }
            let query = future::ok(self.next_query(connection).await?);
            spooled = self.reading.spool(self.reading.session.turn().await, query);
        }
    }

    async fn read_alone(&mut self, connection: &mut Option<Lease>) -> Result<()> {
        let reading = Arc::clone(&self.reading);
        loop {
            if let Some(query) = self.next_query(connection).await? {
                let (connection, once) = (connected(connection, &reading.session).await?, once()?);
                let (sender, mut receiver) = mpsc::channel::<Found>(1);
                let deliver = async {
                    while let Some(found) = receiver.recv().await {
                        self.deliver(found.rows).await?;
                    }
                    Ok(())
                };
                tokio::try_join!(
                    connection.query(&query, &once, &reading.schema, sender),
                    deliver
                )?;
            }
            if !self.pause().await {
                return Ok(());
            }
        }
    }

    async fn run(
        mut self,
        spooled: Option<BoxFuture<'static, Result<Vec<Block>>>>,
        stop: CancellationToken,
    ) {
        let mut connection = None;
        let read = catch_panic(async {
            match spooled {
                Some(spooled) => self.read_in_session(spooled, &mut connection).await,
                None => self.read_alone(&mut connection).await,
            }
        });
        let result = stop.run_until_cancelled(read).await;
        if let Some(connection) = connection {
            connection.close().await;
        }
        if let Some(result) = result {
            stop.run_until_cancelled(self.to.send(result.map(|()| None))).await;
        }
    }
}

pub(super) struct ReadStage {
    reading: Arc<Reading>,
    /// That of the last row that was put.
    key: Option<RecordBatch>,
    has_joined: bool,
    task: Option<(AbortOnDropHandle<()>, mpsc::Receiver<Delivery>)>,
    stop: CancellationToken,
    next: Option<Delivery>,
}

impl ReadStage {
    pub fn new(reading: &Arc<Reading>) -> Self {
        let (key, has_joined, task, stop, next) = Default::default();
        Self { reading: Arc::clone(reading), key, has_joined, task, stop, next }
    }
}

impl Step for ReadStage {
    async fn init(&mut self, context: &mut Context) -> Result<()> {
        self.key = context.restored().rows("key").await?.pop();
        let (session, mut spooled) = (&self.reading.session, None);
        if session.excludes_readers() {
            session.join();
            self.has_joined = true;
            let query = Arc::clone(&self.reading).first_query(self.key.clone());
            spooled = Some(self.reading.spool(session.turn().await, query));
        }
        let (to, receiver) = mpsc::channel(2);
        let (reading, key) = (Arc::clone(&self.reading), self.key.clone());
        let reader = Reader { reading, key, to, stragglers: None };
        let task = tokio::spawn(reader.run(spooled, self.stop.clone()).in_current_span());
        self.task = Some((AbortOnDropHandle::new(task), receiver));
        Ok(())
    }

    async fn process_row(&mut self, _: &mut Input, output: &mut Output) -> Result<Flow> {
        let Some(next) = self.next.take() else { return Ok(Flow::Wait) };
        let Some(rows) = next? else { return Ok(Flow::Done) };
        self.key = self.reading.last_key(&rows)?;
        output.count_input(rows.num_rows());
        output.put_batch(rows)?;
        Ok(Flow::Wait)
    }

    fn poll_ready(&mut self, cx: &mut std::task::Context<'_>) -> Poll<()> {
        if let (None, Some((_, receiver))) = (&self.next, &mut self.task) {
            self.next = ready!(receiver.poll_recv(cx)).or_else(|| Some(Err(Error::cancelled())));
        }
        Poll::Ready(())
    }

    async fn snapshot(&mut self, to: &mut Snapshot) -> Result<()> {
        self.key.iter().for_each(|key| to.put_rows("key", key.clone()));
        Ok(())
    }

    async fn dispose(&mut self, outcome: &Outcome) -> Result<()> {
        self.stop.cancel();
        if self.has_joined {
            self.reading.session.leave(has_failed(outcome)).await;
        }
        match self.task.take() {
            Some((task, _)) => Ok(task.await?),
            None => Ok(()),
        }
    }
}
