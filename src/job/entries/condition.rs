use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::error::Result;
use crate::expr::{Expr, Scope, Sql};
use crate::job::{Context, Entry};
use crate::row::{BatchBuilder, Type, Value, types};

/// Succeeds if an expression is true. Otherwise it takes the failure hop, without an error.
///
/// Its fields say what the entry before left: `succeeded`, `errors` (0 or 1), how many `rows` and
/// `files`, the counters `input`, `output`, `read`, `written`, `updated` and `rejected`,
/// `exit_status`, and the text of the `log`.
///
/// ```
/// let is_worth_it = samovar::job::entries::Condition::new("rows > 0 and '${mode}' = 'full'");
/// ```
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Condition {
    /// The expression.
    test: Sql,
}

impl Condition {
    /// With this expression.
    pub fn new(test: impl Into<Sql>) -> Self {
        Self { test: test.into() }
    }
}

#[async_trait]
impl Entry for Condition {
    async fn run(&self, context: &mut Context) -> Result<bool> {
        Ok(evaluate(&self.test, context, Expr::condition)? == Value::Boolean(true))
    }

    async fn check(&self, context: &mut Context) -> Result<()> {
        check(&self.test, context, Expr::condition)
    }
}

type Compile = fn(&Sql, Scope) -> Result<Expr>;

const COUNTS: [&str; 10] = [
    "errors",
    "rows",
    "files",
    "input",
    "output",
    "read",
    "written",
    "updated",
    "rejected",
    "exit_status",
];

fn schema() -> Result<SchemaRef> {
    let others = [Type::Boolean.field("succeeded"), Type::String.field("log")];
    types::schema_of(COUNTS.map(|name| Type::Integer.field(name)).into_iter().chain(others))
}

pub(super) fn compiled(
    sql: &Sql,
    schema: &SchemaRef,
    context: &Context,
    compile: Compile,
) -> Result<Expr> {
    let expand = &|text: &str| context.expand(text);
    compile(sql, Scope { schema, expand, now: &chrono::Utc::now, memo: &Default::default() })
}

/// The value of an expression over one row.
pub(super) fn value_for(
    expr: &Expr,
    schema: SchemaRef,
    values: impl IntoIterator<Item = Value<'static>>,
) -> Result<Value<'static>> {
    let mut row = BatchBuilder::new(schema, 1)?;
    row.push_row(values)?;
    Ok(Value::at(&expr.evaluate(&row.finish()?)?, 0).into_owned())
}

/// The value of an expression over the results so far.
pub(super) fn evaluate(sql: &Sql, context: &Context, compile: Compile) -> Result<Value<'static>> {
    let (expr, results) = (compiled(sql, &schema()?, context, compile)?, &context.results);
    let it = results.counters;
    let sizes = [usize::from(results.error.is_some()), results.rows.len(), results.files.len()];
    let counters = [it.input, it.output, it.read, it.written, it.updated, it.rejected];
    let counts = sizes.map(|it| it as i64).into_iter().chain(counters.map(|it| it as i64));
    let log = expr.uses().contains(&(COUNTS.len() + 1)).then(|| results.log_text());
    let others = [results.exit_status.into(), results.has_succeeded.into(), log.into()];
    value_for(&expr, schema()?, counts.map(Value::from).chain(others))
}

/// Variables may have other values by the time that it runs, so a mistake counts only without them.
pub(super) fn check(sql: &Sql, context: &Context, compile: Compile) -> Result<()> {
    match sql.as_str().contains("${") {
        true => context.expand(sql.as_str()).map(drop),
        false => compiled(sql, &schema()?, context, compile).map(drop),
    }
}
