//! Starting and committing a session's transaction, exactly once.
//!
//! A crash between a checkpoint and its commit loses the open transaction. So the checkpoint holds
//! a numbered journal of its writes, and each commit also stores the checkpoint's id and the last
//! write's number in the run's row of a table. A restore repeats the writes after that number.

use std::sync::Arc;

use arrow::datatypes::Schema;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

use super::{Change, Control, NewTable, Session, Statement, Table, TableName, Turn, fetch, once};
use crate::error::{Error, Result};
use crate::row::{Type, Value};
use crate::state::{Block, CheckpointId};
use crate::sync::Lock;

const COMMITS: &str = "samovar_commits";

/// All that one step may do to a database.
///
/// Before any row is written, the run *opens* its steps' plans: it runs all scripts, then makes
/// all tables, then empties all that are to be emptied.
#[derive(Default)]
pub(crate) struct Plan {
    pub scripts: Vec<Statement>,
    pub create: Option<String>,
    pub empties: Option<TableName>,
    pub changes: Vec<Change>,
    /// Whether it may take a lock that a query has to wait for.
    pub locks_tables: bool,
}

impl Plan {
    /// For checkpoints. It is a hash, since a parameter in a name may be a secret.
    pub fn shape(&self) -> String {
        let changes: Vec<String> = self.changes.iter().map(Change::shape).collect();
        format!("changes #{:016x}", XxHash3_64::oneshot(changes.join("\n").as_bytes()))
    }
}

/// What a step has written and not committed. This is a stored format.
#[derive(Serialize, Deserialize)]
pub(crate) struct Journal {
    /// The key of the row in the table of commits. Each attempt at a run has its own.
    run: String,
    /// The number of the write that opened the step's plan.
    opening: Option<i64>,
    writes: Vec<Write>,
}

/// Its rows are stored beside the journal.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Write {
    number: i64,
    /// Which of the plan's changes.
    change: usize,
}

/// The steps that write in a session.
pub(super) struct Ledger {
    run: String,
    writers: IndexMap<Arc<str>, Writer>,
    last_write: i64,
    last_snapshot: CheckpointId,
    committed: Option<CheckpointId>,
    /// The attempt whose journals have been restored, and are still to be made good.
    crashed: Option<String>,
}

#[derive(Clone)]
struct Writer {
    plan: Arc<Plan>,
    is_open: bool,
    opening: Option<i64>,
    writes: Vec<(Write, Block)>,
}

impl Ledger {
    pub fn new() -> Self {
        let now = chrono::Utc::now().format("%Y-%m-%dT%H:%M:%S");
        Self {
            run: format!("{now}-{:016x}", rand::random::<u64>()),
            writers: IndexMap::new(),
            last_write: 0,
            last_snapshot: CheckpointId::default(),
            committed: None,
            crashed: None,
        }
    }

    pub fn plans(&self) -> impl Iterator<Item = &Plan> {
        self.writers.values().map(|writer| &*writer.plan)
    }

    pub fn record(&mut self, step: &str, change: usize, rows: Block) {
        self.last_write += 1;
        if let Some(writer) = self.writers.get_mut(step) {
            writer.writes.push((Write { number: self.last_write, change }, rows));
        }
    }

    fn forget(&mut self) {
        for writer in self.writers.values_mut() {
            (writer.opening, writer.writes) = (None, Vec::new());
        }
    }
}

impl Session {
    /// Says that a step writes. Plans are opened in the order of the first such call.
    pub fn enlist(&self, step: &Arc<str>, plan: &Arc<Plan>) {
        let writer =
            Writer { plan: Arc::clone(plan), is_open: false, opening: None, writes: Vec::new() };
        self.ledger.locked().writers.insert(Arc::clone(step), writer);
    }

    /// The step must have had a turn, and must write no more until the checkpoint has ended.
    pub fn save(&self, step: &str, id: CheckpointId) -> (Journal, Vec<Block>) {
        let mut ledger = self.ledger.locked();
        ledger.last_snapshot = id;
        let writer = ledger.writers.get(step);
        let (writes, rows) = writer.iter().flat_map(|it| it.writes.iter().cloned()).unzip();
        (
            Journal { run: ledger.run.clone(), opening: writer.and_then(|it| it.opening), writes },
            rows,
        )
    }

    /// The next commit makes it good.
    pub fn restore(&self, step: &str, journal: Journal, rows: Vec<Block>) {
        let mut ledger = self.ledger.locked();
        if journal.opening.is_some() || !journal.writes.is_empty() {
            ledger.crashed = Some(journal.run);
        }
        if let Some(writer) = ledger.writers.get_mut(step) {
            (writer.is_open, writer.opening) = (true, journal.opening);
            writer.writes = journal.writes.into_iter().zip(rows).collect();
        }
    }

    /// The first step to ask commits for all.
    pub async fn commit(self: &Arc<Self>, step: &Arc<str>, id: CheckpointId) -> Result<()> {
        if self.has_committed(id) {
            return Ok(());
        }
        self.turn().await.spawn(Arc::clone(step), move |turn| Box::pin(turn.commit(id))).await
    }

    fn has_committed(&self, id: CheckpointId) -> bool {
        self.ledger.locked().committed >= Some(id)
    }
}

impl Turn {
    /// Opens the plans that are not open yet.
    pub async fn open(&mut self) -> Result<()> {
        let closed: Vec<_> = (self.session.ledger.locked().writers.iter())
            .filter(|(_, writer)| !writer.is_open)
            .map(|(step, writer)| (Arc::clone(step), Arc::clone(&writer.plan)))
            .collect();
        if closed.is_empty() {
            return Ok(());
        }
        self.begin().await?;
        self.open_plans(&closed).await?;
        let mut ledger = self.session.ledger.locked();
        ledger.last_write += 1;
        let opening = Some(ledger.last_write);
        for writer in ledger.writers.values_mut().filter(|writer| !writer.is_open) {
            (writer.is_open, writer.opening) = (true, opening);
        }
        Ok(())
    }

    async fn open_plans(&mut self, plans: &[(Arc<str>, Arc<Plan>)]) -> Result<()> {
        let dialect = self.session.address.dialect;
        let connection = self.connection().await?;
        for (step, plan) in plans {
            // A statement may need what the one before it makes, even to be prepared.
            for script in plan.scripts.chunks(1) {
                connection.execute(script, &once()?).await.map_err(|it| it.in_step(step))?;
            }
        }
        for (step, plan) in plans {
            if let Some(create) = &plan.create {
                connection.run(create).await.map_err(|it| it.in_step(step))?;
            }
        }
        if plans.iter().any(|(_, plan)| plan.create.is_some() || !plan.scripts.is_empty()) {
            for (step, plan) in plans {
                check_columns(connection, plan).await.map_err(|it| it.in_step(step))?;
            }
        }
        let emptied = plans.iter().filter_map(|(_, plan)| Some(plan.empties.as_ref()?.to_string()));
        let emptied: Vec<String> = emptied.collect();
        if !emptied.is_empty() {
            for sql in (dialect.empty)(&Vec::from_iter(emptied.iter().map(String::as_str))) {
                connection.run(&sql).await?;
            }
        }
        Ok(())
    }

    /// Gives the run its row in the table of commits, before its first transaction.
    pub(super) async fn enrol(&mut self) -> Result<()> {
        if !self.session.is_checkpointed || self.link.is_enrolled {
            return Ok(());
        }
        let (create, table) = self.commits();
        let run = self.session.ledger.locked().run.clone();
        let insert = self.bound(
            &format!(
                r#"INSERT INTO "{COMMITS}" ("run", "checkpoint_id", "writes") VALUES (?, 0, 0)"#
            ),
            [run.into()],
        )?;

        let connection = self.connection().await?;
        let enrolled = async {
            // A user who may not make tables can use one that is there, or that another run makes.
            if table.name.columns(connection).await?.is_none()
                && let Err(error) = connection.run(&create).await
            {
                table.name.columns(connection).await?.ok_or(error)?;
            }
            connection.control(Control::Begin).await?;
            connection.execute(&[insert], &once()?).await?;
            connection.control(Control::Commit).await
        };
        enrolled.await.map_err(|it| it.prefixed(format_args!("cannot write to `{COMMITS}`")))?;
        self.link.is_enrolled = true;
        Ok(())
    }

    async fn commit(&mut self, id: CheckpointId) -> Result<()> {
        if self.session.has_committed(id) {
            return Ok(());
        }
        let (crashed, mut run, mut last_write, checkpoint) = {
            let mut it = self.session.ledger.locked();
            let checkpoint = if id == CheckpointId::END { it.last_snapshot } else { id };
            (it.crashed.take(), it.run.clone(), it.last_write, checkpoint)
        };
        if let Some(crashed) = crashed {
            self.begin().await?;
            last_write = self.make_good(&crashed).await?;
            run = crashed;
        }
        if self.link.is_in_transaction {
            if self.session.is_checkpointed {
                let values = [(checkpoint.0 as i64).into(), last_write.into()];
                self.mark(&run, r#""checkpoint_id" = ?, "writes" = ?"#, values).await?;
            }
            self.commit_now().await?;
        }
        let mut ledger = self.session.ledger.locked();
        ledger.forget();
        ledger.committed = Some(id);
        Ok(())
    }

    /// Repeats the restored writes that were not committed. Returns the last one's number.
    async fn make_good(&mut self, run: &str) -> Result<i64> {
        // This waits for a commit that the crashed process had sent.
        self.mark(run, r#""writes" = "writes""#, []).await?;
        let query = self.bound(
            &format!(r#"SELECT "writes" FROM "{COMMITS}" WHERE "run" = ?"#),
            [run.to_owned().into()],
        )?;
        let schema = Arc::new(Schema::new([Type::Integer.field("writes")]));
        let found = fetch(self.connection().await?, &query, &once()?, &schema).await?.rows;
        let row = crate::row::Row::all(&found).next().ok_or_else(unknown_run)?;
        let mut last: i64 = row.get("writes")?;

        let writers = self.session.ledger.locked().writers.clone();
        let lost = writers.iter().filter(|(_, writer)| writer.opening > Some(last));
        let lost: Vec<_> =
            lost.map(|(step, it)| (Arc::clone(step), Arc::clone(&it.plan))).collect();
        self.open_plans(&lost).await?;
        let mut writes = Vec::new();
        for (step, writer) in &writers {
            let lost = writer.writes.iter().filter(|(write, _)| write.number > last);
            writes.extend(lost.map(|(write, rows)| (*write, rows, step, &writer.plan)));
        }
        writes.sort_by_key(|(write, ..)| write.number);
        last = writers.values().filter_map(|writer| writer.opening).fold(last, i64::max);
        for (write, rows, step, plan) in writes {
            let change = plan.changes.get(write.change);
            let change =
                change.ok_or_else(|| Error::new("the saved writes are of another step"))?;
            // The table may have been altered since.
            let rows = [match change {
                Change::Table(change) => change.table.fit(&rows.load().await?)?,
                Change::Statements(_) | Change::Matching { .. } => rows.load().await?.into(),
            }];
            let applied = change.apply(self.connection().await?, &rows).await;
            applied.map_err(|it| {
                it.prefixed("cannot repeat a write of the checkpoint").in_step(step)
            })?;
            last = write.number;
        }
        Ok(last)
    }

    async fn mark<const N: usize>(
        &mut self,
        run: &str,
        assignments: &str,
        values: [Value<'static>; N],
    ) -> Result<()> {
        let sql = format!(r#"UPDATE "{COMMITS}" SET {assignments} WHERE "run" = ?"#);
        let update = self.bound(&sql, values.into_iter().chain([run.to_owned().into()]))?;
        let counts = self.connection().await?.execute(&[update], &once()?).await?;
        if counts == [1] { Ok(()) } else { Err(unknown_run()) }
    }

    fn commits(&self) -> (String, Table) {
        let columns =
            [("run", Type::String), ("checkpoint_id", Type::Integer), ("writes", Type::Integer)];
        let table = NewTable {
            columns: columns.map(|(name, kind)| (name.to_owned(), kind)).into(),
            primary_key: vec!["run".to_owned()],
            ..NewTable::default()
        };
        table.define(&TableName::plain(COMMITS, self.session.address.dialect))
    }

    /// SQL with a value for each `?`, and names between double quotes.
    fn bound(
        &self,
        sql: &str,
        values: impl IntoIterator<Item = Value<'static>>,
    ) -> Result<Statement> {
        let dialect = self.session.address.dialect;
        Statement::with_values(&sql.replace('"', &dialect.quote("")[..1]), dialect, values)
    }
}

fn unknown_run() -> Error {
    Error::new(format!(
        "`{COMMITS}` has no row for this run, so what it has committed is not known"
    ))
    .help("use the database that the run began with, or start over with `--fresh`")
}

/// Rows are made to fit the columns that a table had when the step was bound.
async fn check_columns(connection: &mut dyn super::Connection, plan: &Plan) -> Result<()> {
    for change in &plan.changes {
        let Change::Table(change) = change else { continue };
        let Table { name, columns, .. } = &change.table;
        let now = name.columns(connection).await?.ok_or_else(|| name.missing())?;
        if let Some(column) =
            columns.iter().find(|column| !now.iter().any(|it| it.takes_all_of(column)))
        {
            return Err(Error::new(format!(
                "the column `{}` of {name} is not as it was when the run was prepared",
                column.name
            ))
            .help("make or change the table in an earlier run"));
        }
    }
    Ok(())
}
