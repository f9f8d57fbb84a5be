use std::sync::Arc;

use arrow::datatypes::{FieldRef, Schema};
use async_trait::async_trait;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio_util::sync::CancellationToken;

use super::binding::{self, Reader};
use super::builders::{option_builders, parameter_and_type_builders};
use super::scripting::{Calling, Ending, Finished, Script, Scripting};
use super::working::Frame;
use super::writing::Writing;
use crate::database::{Change, Plan, Session, Statement, Url, run_alone};
use crate::error::{Error, Result, every};
use crate::row::{Type, types};
use crate::step::{Binder, Bound, Ports, Setting, StepConfig};
use crate::steps::string_field;

/// Runs SQL statements or stored procedures, once or for each row, in the run's transaction.
///
/// ```
/// use samovar::steps::{ExecuteSql, When};
///
/// let tidy = ExecuteSql::new("${database}", "DELETE FROM orders WHERE day = ${day}");
/// let book = ExecuteSql::new("${database}", "CALL book(?)").when(When::EachRow).parameter("id");
/// ```
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ExecuteSql {
    /// The database, as in `read_table`.
    url: Url,
    /// One statement, or a list of them. A `${name}` in one is a value, never a piece of SQL.
    sql: Option<Statements>,
    /// When they run.
    #[serde(default)]
    when: When,
    /// The fields that fill the `?`s of all the statements, in order.
    #[serde(default)]
    parameters: Vec<String>,
    /// A name and a type for each column that the last statement gives, such as a procedure's
    /// results. They are added to each row, and are null if it gives no row.
    #[serde(default)]
    fields: IndexMap<String, Type>,
    /// In place of `sql`, a field with the statements to run for each row, parted by semicolons.
    sql_field: Option<String>,
    /// Takes the text of `sql_field` for one statement, such as a procedure's definition.
    #[serde(default)]
    whole: bool,
    /// For `insert`, `update`, `delete` or `select`, the name of a new field with the number of rows
    /// that such statements have changed or read.
    #[serde(default)]
    counts: IndexMap<String, String>,
    /// Commits after so many rows, and when the step ends; with 0, only then. That includes what
    /// other steps have written to the database. With checkpoints, only those commit.
    commit_every: Option<Setting<u64>>,
    /// Pastes each `${name}` into the SQL as text, so that it can be a name or a clause. Whoever
    /// gives its value can then run any SQL.
    #[serde(default)]
    splice: bool,
    /// Takes values and names as Kettle does: a value that does not fit is rounded, and an empty
    /// string is sent as null.
    #[serde(default)]
    lenient: bool,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a statement, or a list of statements")]
#[schemars(inline)]
enum Statements {
    One(String),
    Many(Vec<String>),
}

/// When an [`ExecuteSql`] runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum When {
    /// Once, before the run looks at any table, so that other steps can use those that it makes.
    /// Each statement commits by itself. The step has no input.
    Before,
    /// Once, before the run writes any row to this database. The step has no input.
    #[default]
    Start,
    /// For each row, which is then passed on.
    EachRow,
    /// Once, when its input has ended. It passes the rows on.
    End,
}

impl ExecuteSql {
    /// Runs a statement at the start.
    pub fn new(url: impl Into<String>, sql: impl Into<String>) -> Self {
        let (when, parameters, fields) = Default::default();
        let (sql_field, whole, counts, commit_every, splice, lenient) = Default::default();
        let (url, sql) = (Url(url.into()), Some(Statements::One(sql.into())));
        Self {
            url,
            sql,
            when,
            parameters,
            fields,
            sql_field,
            whole,
            counts,
            commit_every,
            splice,
            lenient,
        }
    }

    /// Runs, for each row, the statements that are in this field.
    pub fn from_field(url: impl Into<String>, field: impl Into<String>) -> Self {
        Self { sql: None, sql_field: Some(field.into()), when: When::EachRow, ..Self::new(url, "") }
    }

    /// Adds a field with the number of rows that the statements which start with `verb` affect.
    #[must_use]
    pub fn count(mut self, verb: impl Into<String>, field: impl Into<String>) -> Self {
        self.counts.insert(verb.into(), field.into());
        self
    }

    /// Adds a statement.
    #[must_use]
    pub fn then(self, sql: impl Into<String>) -> Self {
        Self { sql: Some(Statements::Many([self.sql(), &[sql.into()]].concat())), ..self }
    }

    /// Sets when the statements run.
    #[must_use]
    pub fn when(self, when: When) -> Self {
        Self { when, ..self }
    }

    parameter_and_type_builders!();
    option_builders!(
        lenient,
        splice,
        commit_every,
        whole = "Takes the field's text for one statement."
    );

    fn sql(&self) -> &[String] {
        match &self.sql {
            Some(Statements::One(one)) => std::slice::from_ref(one),
            Some(Statements::Many(many)) => many,
            None => &[],
        }
    }

    fn check(&self) -> Result<()> {
        let (is_once, has_field) = (self.when != When::EachRow, self.sql_field.is_some());
        let (has_fields, has_counts) = (!self.fields.is_empty(), !self.counts.is_empty());
        binding::refuse([
            (self.sql().is_empty() && !has_field, "sql", "is empty"),
            (is_once && !self.parameters.is_empty(), "parameters", "needs `when: each_row`"),
            (is_once && has_fields, "fields", "needs `when: each_row`"),
            (is_once && has_counts, "counts", "needs `when: each_row`"),
            (is_once && has_field, "sql_field", "needs `when: each_row`"),
            (has_field && self.sql.is_some(), "sql_field", "is in place of `sql`"),
            (
                has_fields && (has_field || has_counts),
                "fields",
                "cannot be used with `sql_field` or `counts`",
            ),
            (self.whole && !has_field, "whole", "needs `sql_field`"),
        ])
    }

    /// Pasting is the only way to put a variable into a statement that is not prepared.
    fn before(&self, binder: &Binder, session: &Session) -> Result<Vec<String>> {
        let statements = self.reader(session).statements(binder, self.sql(), 0)?;
        let has_values = statements.iter().any(|it| !it.parameters.is_empty());
        binding::refuse([(
            has_values,
            "when",
            "is `before`, so a `${name}` needs `splice: true`",
        )])?;
        Ok(statements.into_iter().map(|it| it.text).collect())
    }

    fn reader(&self, session: &Session) -> Reader {
        Reader { dialect: session.address.dialect, splices: self.splice, is_lenient: self.lenient }
    }

    /// The verbs that are counted, and the fields that are added.
    fn added(&self) -> Result<(Vec<&'static str>, Vec<FieldRef>)> {
        const VERBS: [&str; 4] = ["insert", "update", "delete", "select"];
        let verbs = self.counts.keys().map(|verb| {
            VERBS
                .into_iter()
                .find(|it| it == verb)
                .ok_or_else(|| Error::unknown("count", verb, VERBS))
        });
        let counts = self.counts.values().map(|name| Type::Integer.field(name));
        let fields = self.fields.iter().map(|(name, kind)| kind.field(name));
        Ok((every(verbs)?, counts.chain(fields).collect()))
    }
}

#[async_trait]
impl StepConfig for ExecuteSql {
    fn ports(&self) -> Ports {
        if matches!(self.when, When::Before | When::Start) {
            Ports::source()
        } else {
            Ports::default()
        }
    }

    fn sets_up(&self) -> bool {
        self.when == When::Before
    }

    async fn set_up(&self, binder: &Binder) -> Result<()> {
        let session = binding::session(binder, &self.url)?;
        let (statements, cancel) = (self.before(binder, &session)?, CancellationToken::new());
        // A run that is cancelled drops this future, and the task then stops the statement.
        let _stop = cancel.clone().drop_guard();
        tokio::spawn(run_alone(session.address.clone(), statements, cancel)).await?
    }

    async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
        self.check()?;
        let positions = every(self.parameters.iter().map(|name| binder.field(name)))?;
        let field = self.sql_field.as_ref().map(|it| string_field(binder, 0, it)).transpose()?;
        let session = binding::session(binder, &self.url)?;
        if self.when == When::Before {
            self.before(binder, &session)?;
            let bound = Bound::new(binder.input()).stage(|| Finished);
            return Ok(bound.not_resumable("its statements are committed before the run starts"));
        }
        let commit_every = binding::commit_every(binder, self.commit_every.as_ref())?;
        let statements = self.reader(&session).statements(binder, self.sql(), positions.len())?;
        let is_plain = field.is_none() && statements.iter().all(Statement::is_plain);
        let is_alone = self.when == When::EachRow && !is_plain && commit_every.is_some();
        if !is_alone {
            every(statements.iter().map(Statement::check))?;
        }
        let mut plan = Plan { locks_tables: true, ..Plan::default() };
        match self.when {
            When::Before | When::Start => plan.scripts.clone_from(&statements),
            When::EachRow => plan.changes.push(Change::Statements(statements.clone())),
            // Each is prepared only when the one before it has run.
            When::End => {
                plan.changes.extend(statements.chunks(1).map(|it| Change::Statements(it.to_vec())))
            }
        }
        let (plan, (counted, added)) = (Arc::new(plan), self.added()?);
        let schema = types::schema_of(binder.input().fields().iter().chain(&added).cloned())?;
        let output = Arc::clone(&schema);
        let is_stepwise =
            field.is_some() || !counted.is_empty() || is_alone || self.lenient && !is_plain;
        let (frame, problem) = if self.when != When::EachRow {
            (Frame::new(session, schema, Ending(Arc::clone(&binder.name), Arc::clone(&plan))), None)
        } else if !self.fields.is_empty() {
            let work =
                Calling { statements, is_alone, found: Arc::new(Schema::new(added)), output };
            (
                Frame::new(session, schema, work),
                Some("statements that ran again might not give the same `fields`"),
            )
        } else if is_stepwise {
            let script =
                field.map_or(Script::Fixed(statements), |at| Script::Field(at, self.whole));
            let work = Scripting { script, counted, is_alone, output };
            (
                Frame::new(session, schema, work),
                Some("it does not keep the statements that it has run"),
            )
        } else {
            (Frame::new(session, schema, Writing(Arc::clone(&plan))), None)
        };
        let frame = frame.sends_parameters(positions, self.lenient).commits_every(commit_every);
        Ok(problem.into_iter().fold(frame.writes(plan).bind(binder), Bound::not_resumable))
    }
}
