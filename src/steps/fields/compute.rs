use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::error::{Result, every};
use crate::expr::Scope;
use crate::row::{Type, batch, types};
use crate::step::{Binder, Bound, Expr, Flow, Input, Output, Reads, Sql, Step, StepConfig};

/// Sets fields to the values of expressions.
///
/// A new field goes last; one that exists is replaced where it stands. A name in double quotes
/// replaces only a field that is spelled exactly so. An expression can use the fields that were set
/// before it. A row for which one fails goes to `errors`, or else fails the run.
///
/// ```
/// use samovar::steps::Compute;
///
/// let priced = Compute::new().field("net", "quantity * unit_price").field("tax", "net * 0.2");
/// ```
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
pub struct Compute(IndexMap<String, Sql>);

impl Compute {
    /// No fields yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets a field, after the others.
    #[must_use]
    pub fn field(mut self, name: impl Into<String>, expression: impl Into<Sql>) -> Self {
        self.0.insert(name.into(), expression.into());
        self
    }
}

#[async_trait]
impl StepConfig for Compute {
    async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
        let (mut schema, inputs) = (binder.input(), binder.input().fields().len());
        let assignments = self.0.iter().map(|(name, sql)| {
            let exact = name.strip_prefix('"').and_then(|it| it.strip_suffix('"'));
            let name = exact.unwrap_or(name);
            // It replaces a field that is spelled otherwise too, once that has been renamed.
            if exact.is_none() && schema.index_of(name).is_err() {
                binder.field(name).ok();
            }
            let expr = binder.compile(
                |scope| Expr::new(sql, Scope { schema: &schema, ..scope }),
                |expr| expr.uses().into_iter().filter(|position| *position < inputs).collect(),
            );
            // After a mistake the field still exists, so that its uses are not reported too.
            let field =
                expr.as_ref().map_or_else(|_| Type::Null.field(name), |expr| expr.field(name));
            let position = schema.index_of(name).unwrap_or(schema.fields().len());
            schema = types::schema_of(set(schema.fields().to_vec(), position, field))?;
            Ok(Assignment { expr: expr?, position, schema: Arc::clone(&schema) })
        });
        let assignments: Arc<[Assignment]> = every(assignments)?.into();
        let bound = Bound::new(schema).reads(Reads::NamedAndPassesTheRest);
        Ok(bound.concurrent_stage(move || ComputeStep(Arc::clone(&assignments))))
    }
}

/// Replaces an item, or adds it if `position` is the length.
fn set<T>(mut items: Vec<T>, position: usize, item: T) -> Vec<T> {
    items.splice(position..items.len().min(position + 1), [item]);
    items
}

struct Assignment {
    expr: Expr,
    position: usize,
    /// The fields once it has been made.
    schema: SchemaRef,
}

impl Assignment {
    fn apply(&self, rows: RecordBatch) -> Result<RecordBatch> {
        let name = self.schema.field(self.position).name();
        let values = self.expr.evaluate(&rows).map_err(|error| error.in_field(name))?;
        let (_, columns, count) = rows.into_parts();
        batch::new(Arc::clone(&self.schema), set(columns, self.position, values), count)
    }
}

struct ComputeStep(Arc<[Assignment]>);

impl Step for ComputeStep {
    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        let Some(rows) = input.get_batch() else { return Ok(Flow::NeedInput) };
        let compute =
            |rows: &RecordBatch| self.0.iter().try_fold(rows.clone(), |rows, it| it.apply(rows));
        let (_, computed) = output.isolate(rows, compute)?;
        output.put_batch(computed)?;
        Ok(Flow::NeedInput)
    }
}
