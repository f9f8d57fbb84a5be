//! An expression that gives one value for each row.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{DataType, FieldRef, SchemaRef};
use datafusion_common::DFSchema;
use datafusion_expr::Expr as Logical;
use datafusion_expr::utils::find_aggregate_exprs;
use datafusion_physical_expr::PhysicalExpr;
use datafusion_physical_expr::expressions::Column;
use datafusion_physical_expr::utils::collect_columns;

use super::logical::mistake_in;
use super::{Scope, Sql, analysis, rules};
use crate::error::{Error, Result};
use crate::row::{Interval, Row, Type, convert, types};

/// What the name of a field starts with if it stands for an aggregate call. No user's field does.
pub(super) const INTERNAL: char = '\0';

/// A SQL expression that has been checked against a step's input and is ready to run.
///
/// [`Binder::expression`](crate::step::Binder::expression) makes one.
#[derive(Clone, Debug)]
pub struct Expr {
    pub(super) sql: Sql,
    physical: Arc<dyn PhysicalExpr>,
    kind: Type,
    schema: SchemaRef,
}

impl Expr {
    pub(crate) fn new(sql: &Sql, scope: Scope) -> Result<Self> {
        let compile = |scope: Scope| {
            let logical = scope.plan(sql)?;
            if !find_aggregate_exprs([&logical]).is_empty() {
                return Err(Error::new("an aggregate can only be used in a `group_by` step"));
            }
            Self::from_logical(sql, &logical, &*scope.fields()?)
        };
        let compiled = scope.remembered(sql.as_str(), |scope| sql.with_stack(|| compile(scope)));
        compiled.map_err(|error| mistake_in(sql, error))
    }

    /// An expression that must be true or false.
    pub(crate) fn condition(sql: &Sql, scope: Scope) -> Result<Self> {
        let expr = Self::new(sql, scope)?;
        match expr.kind {
            Type::Boolean | Type::Null => Ok(expr),
            other => {
                Err(Error::invalid(format!("`{sql}` is {}, not a condition", other.with_article()))
                    .about(sql.as_str())
                    .help("compare it with something"))
            }
        }
    }

    pub(super) fn from_logical(sql: &Sql, logical: &Logical, fields: &DFSchema) -> Result<Self> {
        let physical = rules::physical(logical, fields)?;
        let schema = Arc::clone(fields.inner());
        let kind = result_type(&physical.data_type(&schema)?)
            .map_err(|it| it.prefixed(format_args!("in `{sql}`")))?;
        Ok(Self { sql: sql.clone(), physical, kind, schema })
    }

    /// A field for its values. An expression that only names a field keeps that field's format.
    pub fn field(&self, name: &str) -> FieldRef {
        match self.physical.downcast_ref::<Column>().map(|it| self.schema.field(it.index())) {
            Some(same) if *same.data_type() == self.kind.data_type() => types::renamed(same, name),
            _ => self.kind.field(name),
        }
    }

    /// Its value for each row. One row that fails, fails the batch;
    /// [`Output::isolate`](crate::Output::isolate) finds that row.
    pub fn evaluate(&self, batch: &RecordBatch) -> Result<ArrayRef> {
        let evaluate =
            || convert::normalize(self.physical.evaluate(batch)?.into_array(batch.num_rows())?);
        evaluate().map_err(|mut error| {
            if batch.num_rows() > 1 && error.suspects().is_empty() {
                error = error.suspecting(analysis::zero_divisors(&self.physical, batch));
            }
            explain(error, &self.sql, &self.uses(), batch)
        })
    }

    /// The rows for which a condition is true, rather than false or null.
    pub(crate) fn test(&self, batch: &RecordBatch) -> Result<BooleanBuffer> {
        let values = self.evaluate(batch)?;
        Ok(match values.as_boolean_opt().map(|values| (values.values(), values.nulls())) {
            Some((values, Some(nulls))) => values & nulls.inner(),
            Some((values, None)) => values.clone(),
            None => BooleanBuffer::new_unset(batch.num_rows()),
        })
    }

    /// Intervals that hold every row for which a condition is true.
    pub(crate) fn intervals(&self) -> Vec<Interval> {
        analysis::intervals(&self.physical)
    }

    /// The positions of the fields that it reads.
    pub(crate) fn uses(&self) -> Vec<usize> {
        uses([&self.physical])
    }
}

/// Names what a field cannot hold in a user's words, rather than Arrow's.
fn result_type(result: &DataType) -> Result<Type> {
    let (what, advice) = match result {
        DataType::Duration(_) | DataType::Interval(_) => (
            "a length of time",
            "for the seconds between two timestamps, write `to_unixtime(a) - to_unixtime(b)`",
        ),
        DataType::Time32(_) | DataType::Time64(_) => ("a time of day", "cast it to a string"),
        nested if nested.is_nested() => {
            ("a list or a struct", "compute each of its values as a field of its own")
        }
        other => return Type::of(other),
    };
    Err(Error::invalid(format!("the result is {what}, which a field cannot hold")).help(advice))
}

pub(super) fn uses<'a>(exprs: impl IntoIterator<Item = &'a Arc<dyn PhysicalExpr>>) -> Vec<usize> {
    let columns = exprs.into_iter().flat_map(collect_columns);
    let mut positions: Vec<usize> = columns.map(|column| column.index()).collect();
    positions.sort_unstable();
    positions.dedup();
    positions
}

/// Names the expression and, once the batch is down to the row at fault, the values it read.
pub(super) fn explain(error: Error, sql: &Sql, uses: &[usize], batch: &RecordBatch) -> Error {
    let is_named = |it: &usize| !batch.schema_ref().field(*it).name().starts_with(INTERNAL);
    let uses: Vec<usize> = uses.iter().copied().filter(is_named).collect();
    let read = batch.project(&uses).ok().filter(|read| read.num_rows() == 1 && !uses.is_empty());
    let error = match &read {
        Some(batch) => {
            error.prefixed(format_args!("`{sql}` failed for {}", Row { batch, index: 0 }))
        }
        None => error.prefixed(format_args!("`{sql}` failed")),
    };
    let code = error.code().unwrap_or("expression");
    error.with_code(code).about(sql.as_str())
}
