//! Entries that run SQL. Each is a transformation of a step or two.

use std::io::Read;
use std::time::Duration;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::time::{Instant, sleep};

use super::condition;
use super::tables::{address, table_name};
use crate::database::{Url, run_alone};
use crate::definition::Transformation;
use crate::error::{Error, Result};
use crate::expr::{Expr, Sql};
use crate::job::library::{Child, Definition};
use crate::job::{Context, Entry};
use crate::row::Value;
use crate::step::{ResultRows, Results, Setting, expand, verbatim};
use crate::steps::{ExecuteSql, PutRows, ReadTable, TimeSpan};

const LARGEST_SCRIPT: u64 = 256 << 20;

/// Runs statements. With none, it only connects.
///
/// Each commits by itself, unless one has a `${name}` as a value: then they are one transaction.
///
/// ```
/// use samovar::job::entries::Statements;
///
/// let tidy = Statements::new("${warehouse}").sql("DELETE FROM orders WHERE day = ${day}");
/// ```
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Statements {
    /// The database, as in `read_table`.
    url: Url,
    /// A file of statements parted by semicolons. They run first.
    file: Option<String>,
    /// The file's character set. By default, UTF-8.
    encoding: Option<String>,
    /// Whether the file is one statement, such as a procedure's definition.
    #[serde(default)]
    whole: bool,
    /// Whether `${` in the file is only text.
    #[serde(default)]
    literal: bool,
    /// One statement, or a list. A `${name}` or a `${row.name}` in one is a value.
    #[serde(default)]
    #[schemars(extend("type" = ["array", "string"]))]
    sql: Vec<String>,
    /// Pastes each `${name}` into the SQL as text instead. A row's values cannot be used then.
    #[serde(default)]
    splice: bool,
}

impl Statements {
    /// None yet.
    pub fn new(url: impl Into<String>) -> Self {
        let (file, encoding, whole, literal, sql, splice) = Default::default();
        Self { url: Url(url.into()), file, encoding, whole, literal, sql, splice }
    }

    /// Adds a statement.
    #[must_use]
    pub fn sql(mut self, statement: impl Into<String>) -> Self {
        self.sql.push(statement.into());
        self
    }

    /// Runs the statements in a file first.
    #[must_use]
    pub fn file(self, path: impl Into<String>) -> Self {
        Self { file: Some(path.into()), ..self }
    }

    /// Pastes each `${name}` into the SQL as text.
    #[must_use]
    pub fn splice(self) -> Self {
        Self { splice: true, ..self }
    }

    /// As a template.
    async fn script(&self, context: &Context) -> Result<String> {
        let Some(file) = &self.file else { return Ok(String::new()) };
        let label = self.encoding.as_ref().map(|it| context.expand(it)).transpose()?;
        let (path, encoding) =
            (context.path(file)?, label.as_deref().map_or(Ok(None), crate::formats::encoding)?);
        let read = move || {
            let mut text = String::new();
            let decoded =
                std::fs::File::open(&path).map(|file| crate::formats::decoded(file, encoding));
            match decoded.and_then(|it| it.take(LARGEST_SCRIPT + 1).read_to_string(&mut text)) {
                Ok(bytes) if bytes as u64 > LARGEST_SCRIPT => {
                    Err(Error::new(format!("{} is larger than 256 MiB", path.display())))
                }
                read => read.map(|_| text).map_err(|why| Error::io("read", path.display(), why)),
            }
        };
        let text = context.spawn_blocking(read).await?;
        Ok(if self.literal { verbatim(&text) } else { text })
    }
}

#[async_trait]
impl Entry for Statements {
    async fn run(&self, context: &mut Context) -> Result<bool> {
        let (address, script) = (address(&self.url, context)?, self.script(context).await?);
        let has_variables = |sql: &String| expand(sql, &|_| Err(Error::new("a variable"))).is_err();
        let has_values = !self.splice && self.sql.iter().chain([&script]).any(has_variables);
        let text =
            |sql: &str| if has_values { Ok(sql.to_owned()) } else { context.expand_code(sql) };
        let script = text(&script)?;
        let of_file =
            address.dialect.statements(&script, self.whole).into_iter().map(|it| Ok(it.to_owned()));
        let all = of_file.chain(self.sql.iter().map(|it| text(it))).collect::<Result<Vec<_>>>()?;
        match all.split_first().filter(|_| has_values) {
            None => context.spawn(run_alone(address, all, context.cancellation_token())).await?,
            Some((first, rest)) => {
                let step = rest.iter().fold(ExecuteSql::new(&self.url.0, first), ExecuteSql::then);
                run(Transformation::new(context.name()).step("sql", step), context).await?;
            }
        }
        Ok(true)
    }

    async fn check(&self, context: &mut Context) -> Result<()> {
        self.sql
            .iter()
            .filter(|_| self.splice)
            .try_for_each(|it| context.expand_code(it).map(drop))?;
        address(&self.url, context)?;
        match self.file.as_ref().map(|it| context.path(it)).transpose()? {
            Some(path) if !path.exists() => {
                Err(Error::not_known_yet(format!("there is no file {}", path.display())))
            }
            _ => Ok(()),
        }
    }
}

/// Counts the rows of a query or a table, and succeeds if they pass a test.
///
/// Their number becomes the counter `read`. The rows of a query replace the result rows.
///
/// ```
/// use samovar::job::entries::Query;
///
/// let tables = Query::new("${warehouse}", "SELECT name FROM sources");
/// let has_arrived = Query::count("${warehouse}", "staged_orders").test("read > 0");
/// ```
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Query {
    /// The database, as in `read_table`.
    url: Url,
    /// The query. A `${name}` or a `${row.name}` in it is a value.
    sql: Option<String>,
    /// In place of `sql`, a table whose rows are only counted.
    table: Option<String>,
    /// What becomes of the result rows.
    #[serde(default)]
    rows: RowsLeft,
    /// An expression with the fields that a `condition` has. By default, any number passes.
    test: Option<Sql>,
    /// Asks again this often until the test is passed.
    poll_every: Option<Setting<TimeSpan>>,
    /// Gives up asking after this long, and answers no. By default, or with 0s, it never does.
    poll_for: Option<Setting<TimeSpan>>,
    /// Whether it succeeds even so.
    #[serde(default)]
    succeed_anyway: bool,
    /// Pastes each `${name}` into the SQL as text instead. A row's values cannot be used then.
    #[serde(default)]
    splice: bool,
    /// Takes values and names as Kettle does.
    #[serde(default)]
    lenient: bool,
}

/// What a query does with the result rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum RowsLeft {
    /// Its own take their place.
    #[default]
    Replace,
    /// Its own follow them.
    Append,
    /// They stay as they are.
    Keep,
    /// They are dropped.
    Clear,
}

impl Query {
    /// Leaves the rows of a query as the result rows.
    pub fn new(url: impl Into<String>, sql: impl Into<String>) -> Self {
        let (table, rows, test, poll_every, poll_for, succeed_anyway, splice, lenient) =
            Default::default();
        let (url, sql) = (Url(url.into()), Some(sql.into()));
        Self { url, sql, table, rows, test, poll_every, poll_for, succeed_anyway, splice, lenient }
    }

    /// Counts the rows of a table.
    pub fn count(url: impl Into<String>, table: impl Into<String>) -> Self {
        Self { sql: None, table: Some(table.into()), ..Self::new(url, "") }
    }

    /// Succeeds only if this expression is true, in which `read` is the number of rows.
    #[must_use]
    pub fn test(self, test: impl Into<Sql>) -> Self {
        Self { test: Some(test.into()), ..self }
    }

    /// Asks again `every` so often until the test is passed, for at `most` so long.
    #[must_use]
    pub fn poll(self, every: Duration, most: Duration) -> Self {
        Self { poll_every: Some(every.into()), poll_for: Some(most.into()), ..self }
    }

    fn reader(&self, context: &Context) -> Result<ReadTable> {
        let url = verbatim(&context.expand(&self.url.0)?);
        let reader = match (&self.sql, &self.table) {
            (Some(sql), None) if self.splice => {
                ReadTable::query(url, verbatim(&context.expand_code(sql)?)).splice()
            }
            (Some(sql), None) => ReadTable::query(url, sql),
            (None, Some(table)) => {
                let name = table_name(
                    &context.expand(table)?,
                    &address(&self.url, context)?,
                    self.lenient,
                )?;
                ReadTable::query(url, verbatim(&format!("SELECT COUNT(*) FROM {name}"))).splice()
            }
            _ => return Err(Error::invalid("give either `sql` or `table`")),
        };
        Ok(if self.lenient { reader.lenient() } else { reader })
    }

    /// `before` are the result rows that the entry was given.
    async fn ask(&self, context: &mut Context, before: &ResultRows) -> Result<bool> {
        context.results.rows = before.clone();
        let steps = Transformation::new(context.name()).step("query", self.reader(context)?);
        let rows = run(steps.step("rows", PutRows::new()), context).await?.rows;
        let results = &mut context.results;
        results.counters.read = rows.len() as u64;
        match self.rows {
            _ if self.table.is_some() => {
                // Some databases count in decimals.
                let count =
                    rows.first_texts().pop().flatten().and_then(|it| it.parse::<f64>().ok());
                results.counters.read =
                    count.ok_or_else(|| Error::new("the database gave no count"))? as u64;
            }
            RowsLeft::Replace => results.rows = rows,
            RowsLeft::Append => results.rows = before.clone().and(&rows),
            RowsLeft::Keep => {}
            RowsLeft::Clear => results.rows = ResultRows::default(),
        }
        let answer =
            self.test.as_ref().map(|test| condition::evaluate(test, context, Expr::condition));
        Ok(answer.transpose()?.is_none_or(|it| it == Value::Boolean(true)))
    }
}

#[async_trait]
impl Entry for Query {
    async fn run(&self, context: &mut Context) -> Result<bool> {
        let [every, most] =
            [&self.poll_every, &self.poll_for].map(|it| it.as_ref().map(|it| context.duration(it)));
        let (every, most) = (every.transpose()?, most.transpose()?.filter(|it| !it.is_zero()));
        let (start, before) = (Instant::now(), context.results.rows.clone());
        while !self.ask(context, &before).await? {
            let left = most.map_or(Duration::MAX, |most| most.saturating_sub(start.elapsed()));
            match every.filter(|_| !left.is_zero()) {
                Some(every) => sleep(every.min(left)).await,
                None => return Ok(self.succeed_anyway),
            }
        }
        Ok(true)
    }

    async fn check(&self, context: &mut Context) -> Result<()> {
        self.test.iter().try_for_each(|test| condition::check(test, context, Expr::condition))?;
        self.reader(context)?;
        address(&self.url, context).map(drop)
    }
}

/// The steps have the first result row's fields as the variables `row.name`.
async fn run(steps: Transformation, context: &Context) -> Result<Results> {
    let (mut call, rows) = (context.call(), &context.results.rows);
    let names = rows.schema().into_iter().flat_map(|it| it.fields().to_vec());
    let names = names.map(|field| format!("row.{}", field.name()));
    call.vars.extend(names.zip(rows.first_texts().into_iter().map(Option::unwrap_or_default)));
    let (library, child) =
        (context.execution.library.clone(), Child::new(Definition::Transformation(steps.into())));
    let results = context.spawn(async move { library.run(&child, call, None, None).await }).await?;
    results.error.clone().map_or(Ok(results), Err)
}
