//! Expressions over groups of rows, such as `round(sum(net) / count(*), 2)`.
//!
//! Each is split into its aggregate calls, which accumulate, and the arithmetic around them, which
//! runs once a group.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch, new_empty_array};
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use datafusion_common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion_common::{DFSchema, DataFusionError};
use datafusion_expr::expr::AggregateFunction;
use datafusion_expr::utils::find_aggregate_exprs;
use datafusion_expr::{EmitTo, Expr as Logical, ExprSchemable, GroupsAccumulator, cast, ident};
use datafusion_functions_aggregate_common::aggregate::groups_accumulator::GroupsAccumulatorAdapter;
use datafusion_physical_expr::aggregate::{AggregateExprBuilder, AggregateFunctionExpr};
use datafusion_physical_expr::{PhysicalExpr, PhysicalSortExpr};
use datafusion_sql::sqlparser::ast::NullTreatment;

use super::last_value::LastValues;
use super::logical::mistake_in;
use super::scalar::{INTERNAL, explain, uses};
use super::{Expr, Scope, Sql, rules, totals};
use crate::error::{Error, Result, every};
use crate::row::{Type, batch, convert};

/// The aggregates whose result depends on the order of the rows.
const ORDERED: [&str; 6] =
    ["any_value", "array_agg", "first_value", "last_value", "nth_value", "string_agg"];

/// What integers are summed as.
pub(super) const WIDE_INTEGER: DataType = DataType::Decimal128(38, 0);

/// The aggregate expressions of one step.
pub(crate) struct Aggregates {
    calls: Vec<Call>,
    /// The keys, then each call's [totals](Call::totals): what `results` read.
    totals: SchemaRef,
    results: Vec<(String, Expr)>,
}

/// One call of an aggregate function.
struct Call {
    sql: Sql,
    logical: AggregateFunction,
    function: Arc<AggregateFunctionExpr>,
    /// The arguments, then what the call is ordered by.
    arguments: Vec<Arc<dyn PhysicalExpr>>,
    filter: Option<Arc<dyn PhysicalExpr>>,
    /// Whether its argument is read as integers, which are widened only where there is no shortcut.
    widens: bool,
    state: Vec<FieldRef>,
    /// The type of its result, which a sum accumulates in a wider one.
    result: DataType,
}

/// What the calls read from one batch.
pub(crate) struct Arguments(Vec<(Vec<ArrayRef>, Option<BooleanArray>)>);

impl Arguments {
    pub fn slice(&self, start: usize, len: usize) -> Self {
        let call = |(values, filter): &(Vec<ArrayRef>, Option<BooleanArray>)| {
            let values = values.iter().map(|it| it.slice(start, len)).collect();
            (values, filter.as_ref().map(|it| it.slice(start, len)))
        };
        Self(self.0.iter().map(call).collect())
    }
}

impl Aggregates {
    /// `keys` are the fields that the expressions may use outside an aggregate.
    pub fn new<'a>(
        named: impl IntoIterator<Item = (&'a String, &'a Sql)>,
        keys: &[FieldRef],
        scope: Scope,
    ) -> Result<Self> {
        let fields = scope.fields()?;
        let mut calls = Vec::new();
        let outer = every(named.into_iter().map(|(name, sql)| {
            let expr = sql.with_stack(|| split(sql, scope.plan(sql)?, keys, &fields, &mut calls));
            Ok((name, sql, expr.map_err(|error| mistake_in(sql, error))?))
        }))?;

        let call_fields = calls.iter().enumerate().flat_map(|(number, call)| call.totals(number));
        let totals =
            Arc::new(Schema::new(keys.iter().cloned().chain(call_fields).collect::<Vec<_>>()));
        let total_fields = DFSchema::try_from(Arc::clone(&totals))?;
        let results = outer.into_iter().map(|(name, sql, expr)| {
            let expr = sql.with_stack(|| Expr::from_logical(sql, &expr, &total_fields));
            Ok((name.clone(), expr.map_err(|error| mistake_in(sql, error))?))
        });
        Ok(Self { results: results.collect::<Result<_>>()?, calls, totals })
    }

    /// The positions of the input fields that it reads.
    pub fn uses(&self) -> Vec<usize> {
        uses(self.calls.iter().flat_map(Call::inputs))
    }

    pub fn depends_on_order(&self) -> bool {
        self.calls.iter().any(|call| ORDERED.contains(&call.function.fun().name()))
    }

    pub fn result_fields(&self) -> impl Iterator<Item = FieldRef> {
        self.results.iter().map(|(name, expr)| expr.field(name))
    }

    /// The fields of [`Accumulators::take_state`].
    pub fn state_fields(&self) -> impl Iterator<Item = FieldRef> {
        let fields = self.calls.iter().flat_map(|call| &call.state).enumerate();
        fields.map(|(number, field)| {
            Arc::new(Field::new(call_name(number), field.data_type().clone(), true))
        })
    }

    pub fn arguments(&self, batch: &RecordBatch) -> Result<Arguments> {
        let arguments = self.calls.iter().map(|call| {
            call.read(batch).map_err(|error| explain(error, &call.sql, &uses(call.inputs()), batch))
        });
        arguments.collect::<Result<_>>().map(Arguments)
    }

    pub fn accumulators(self: &Arc<Self>) -> Result<Accumulators> {
        let each = self.calls.iter().map(Call::accumulator).collect::<Result<_>>()?;
        Ok(Accumulators { aggregates: Arc::clone(self), each })
    }

    /// The error for a sum that `expr` reads, if one is too large for its type.
    fn overflow(&self, expr: &Expr, totals: &RecordBatch) -> Option<Error> {
        let uses = expr.uses();
        let kind = self.calls.iter().enumerate().find_map(|(number, call)| {
            let position = self.totals.index_of(&call_name(number)).ok();
            let position = position.filter(|it| uses.contains(it))?;
            let total = convert::cast(totals.column(position), &call.result);
            let overflows =
                call.logical.func.name() == "sum" && total.and_then(convert::normalize).is_err();
            Type::of(&call.result).ok().filter(|_| overflows)
        })?;
        let advice = match kind {
            Type::Integer => "cast the values to decimal(38, 0) inside the sum",
            _ => "cast the values to double inside the sum",
        };
        let message = format!("`{}` failed: the sum overflows {}", expr.sql, kind.with_article());
        Some(Error::new(message).with_code("expression").about(expr.sql.as_str()).help(advice))
    }
}

fn call_name(number: usize) -> String {
    format!("{INTERNAL}{number}")
}

fn count_name(number: usize) -> String {
    format!("{INTERNAL}{number} count")
}

/// Moves the aggregate calls of `expr` to `calls`, and leaves fields that stand for their results.
fn split(
    sql: &Sql,
    expr: Logical,
    keys: &[FieldRef],
    fields: &DFSchema,
    calls: &mut Vec<Call>,
) -> Result<Logical> {
    let mut replace = |node: &Logical| match node {
        Logical::AggregateFunction(logical) => {
            let logical = widened(logical.clone(), fields)?;
            let result = node.get_type(fields)?;
            let known = calls.iter().position(|call| call.logical == logical);
            let number = known.unwrap_or(calls.len());
            if known.is_none() {
                calls.push(Call::new(sql, logical, result.clone(), fields)?);
            }
            Ok(Some(cast(calls[number].value(number), result)))
        }
        Logical::Column(column) if !keys.iter().any(|key| *key.name() == column.name) => {
            Err(Error::invalid(format!("`{}` has many values in a group", column.name))
                .help("add it to `keys`, or put it inside an aggregate such as max()"))
        }
        _ => Ok(None),
    };
    let outer = expr.transform_down(|node| match replace(&node) {
        Ok(Some(result)) => Ok(Transformed::new(result, true, TreeNodeRecursion::Jump)),
        Ok(None) => Ok(Transformed::no(node)),
        Err(error) => Err(DataFusionError::External(error.into())),
    })?;
    Ok(outer.data)
}

/// DataFusion's `sum` wraps, so it gets a type that it cannot fill. The cast back is checked.
fn widened(mut call: AggregateFunction, fields: &DFSchema) -> Result<AggregateFunction> {
    if let ("sum", [argument]) = (call.func.name(), call.params.args.as_mut_slice()) {
        let wide = match argument.get_type(fields)? {
            integer if integer.is_integer() => WIDE_INTEGER,
            DataType::Decimal128(29.., scale) => DataType::Decimal256(76, scale),
            _ => return Ok(call),
        };
        *argument = cast(argument.clone(), wide);
    }
    Ok(call)
}

impl Call {
    fn new(
        sql: &Sql,
        logical: AggregateFunction,
        result: DataType,
        fields: &DFSchema,
    ) -> Result<Self> {
        let params = &logical.params;
        if !find_aggregate_exprs(&params.args).is_empty() {
            return Err(Error::new("an aggregate cannot hold another"));
        }
        let physical = |expr| rules::physical(expr, fields);
        let mut arguments = params.args.iter().map(physical).collect::<Result<Vec<_>>>()?;
        let order = params.order_by.iter().map(|key| {
            let options = arrow::compute::SortOptions::new(!key.asc, key.nulls_first);
            Ok(PhysicalSortExpr::new(physical(&key.expr)?, options))
        });
        let function = AggregateExprBuilder::new(Arc::clone(&logical.func), arguments.clone())
            .schema(Arc::clone(fields.inner()))
            .alias(sql.as_str())
            .order_by(order.collect::<Result<_>>()?)
            .with_distinct(params.distinct)
            .with_ignore_nulls(params.null_treatment == Some(NullTreatment::IgnoreNulls.into()))
            .build()?;
        // Distinct values are sorted when the group ends.
        let sorts = params.distinct || function.order_sensitivity().is_beneficial();
        if !function.order_bys().is_empty() && !sorts {
            return Err(Error::new(format!(
                "ORDER BY is not supported in {}()",
                logical.func.name()
            ))
            .help("put a `sort` step before this one"));
        }
        let integers = match &params.args[..] {
            [Logical::Cast(cast)] if logical.func.name() == "sum" => Some(&*cast.expr),
            _ => None,
        };
        let integers = integers.filter(|it| {
            it.get_type(fields).is_ok_and(|kind| kind == DataType::Int64)
                && *function.field().data_type() == WIDE_INTEGER
        });
        if let Some(integers) = integers {
            arguments[0] = physical(integers)?;
        }
        arguments.extend(function.order_bys().iter().map(|key| Arc::clone(&key.expr)));
        let call = Self {
            sql: sql.clone(),
            widens: integers.is_some(),
            filter: params.filter.as_deref().map(physical).transpose()?,
            state: function.state_fields()?,
            function: Arc::new(function),
            arguments,
            logical,
            result,
        };
        // Some functions only look at their arguments' types here.
        call.function.create_accumulator()?;
        Ok(call)
    }

    /// For an average of decimals, the type to divide its sum by. DataFusion would cut the quotient,
    /// so the expression around the call divides instead.
    fn divisor(&self) -> Option<DataType> {
        match (self.logical.func.name(), &self.state[..]) {
            ("avg", [_count, sum]) => match sum.data_type() {
                DataType::Decimal128(..) => Some(DataType::Decimal128(20, 0)),
                DataType::Decimal256(..) => Some(DataType::Decimal256(20, 0)),
                _ => None,
            },
            _ => None,
        }
    }

    /// What the call with this number gives for a group: its result, or with a divisor its state.
    fn totals(&self, number: usize) -> Vec<FieldRef> {
        let named = |name, like: &Field| Arc::new(Field::new(name, like.data_type().clone(), true));
        match self.divisor() {
            Some(_) => vec![
                named(count_name(number), &self.state[0]),
                named(call_name(number), &self.state[1]),
            ],
            None => vec![named(call_name(number), &self.function.field())],
        }
    }

    /// Its result, from its [totals](Self::totals).
    fn value(&self, number: usize) -> Logical {
        let total = ident(call_name(number));
        match self.divisor() {
            Some(divisor) => total / cast(ident(count_name(number)), divisor),
            None => total,
        }
    }

    fn inputs(&self) -> impl Iterator<Item = &Arc<dyn PhysicalExpr>> {
        self.arguments.iter().chain(&self.filter)
    }

    fn read(&self, batch: &RecordBatch) -> Result<(Vec<ArrayRef>, Option<BooleanArray>)> {
        let rows = batch.num_rows();
        let filter = match &self.filter {
            Some(filter) => Some(filter.evaluate(batch)?.into_array(rows)?.as_boolean().clone()),
            None => None,
        };
        // A row that the filter leaves out must not fail the call.
        let values = self.arguments.iter().map(|argument| match &filter {
            Some(filter) => argument.evaluate_selection(batch, filter)?.into_array(rows),
            None => argument.evaluate(batch)?.into_array(rows),
        });
        Ok((values.collect::<datafusion_common::Result<_>>()?, filter))
    }

    fn accumulator(&self) -> Result<Box<dyn GroupsAccumulator>> {
        if self.function.groups_accumulator_supported() {
            return Ok(self.function.create_groups_accumulator()?);
        }
        if self.logical.func.name() == "last_value"
            && self.state.len() == 2
            && !self.function.ignore_nulls()
        {
            return Ok(Box::new(LastValues::new(self.state[0].data_type())));
        }
        let function = Arc::clone(&self.function);
        Ok(Box::new(GroupsAccumulatorAdapter::new(move || function.create_accumulator())))
    }
}

/// The running values of every call, for groups numbered from zero.
pub(crate) struct Accumulators {
    aggregates: Arc<Aggregates>,
    each: Vec<Box<dyn GroupsAccumulator>>,
}

impl Accumulators {
    /// Adds rows, of which row `i` belongs to `groups[i]`; `count` is the number of groups so far.
    pub fn update(&mut self, arguments: &Arguments, groups: &[usize], count: usize) -> Result<()> {
        self.add(arguments, groups, count, count == 1)
    }

    /// Like `update`, but numbers are added one by one, so that how a sum is rounded does not depend
    /// on where batches end.
    pub fn update_in_order(
        &mut self,
        arguments: &Arguments,
        groups: &[usize],
        count: usize,
    ) -> Result<()> {
        self.add(arguments, groups, count, false)
    }

    fn add(
        &mut self,
        arguments: &Arguments,
        groups: &[usize],
        count: usize,
        at_once: bool,
    ) -> Result<()> {
        let calls = self.aggregates.calls.iter().zip(&arguments.0);
        for (accumulator, (call, (values, filter))) in self.each.iter_mut().zip(calls) {
            let total = match (&values[..], filter, at_once) {
                ([values], None, true) if !call.function.is_distinct() => {
                    totals::state(call.function.fun().name(), values)
                }
                _ => None,
            };
            match total {
                Some(total) => accumulator.merge_batch(&[total], &[0], count)?,
                None if call.widens => {
                    let mut values = values.clone();
                    values[0] = convert::cast(&values[0], &WIDE_INTEGER)?;
                    accumulator.update_batch(&values, groups, filter.as_ref(), count)?;
                }
                None => accumulator.update_batch(values, groups, filter.as_ref(), count)?,
            }
        }
        Ok(())
    }

    /// Like `update`, for what [`Self::take_state`] gave.
    pub fn merge(&mut self, mut state: &[ArrayRef], groups: &[usize], count: usize) -> Result<()> {
        for (accumulator, call) in self.each.iter_mut().zip(&self.aggregates.calls) {
            let (own, rest) = state.split_at(call.state.len());
            accumulator.merge_batch(own, groups, count)?;
            state = rest;
        }
        Ok(())
    }

    /// Makes sure that `count` groups exist, even if they have no rows.
    pub fn touch(&mut self, count: usize) -> Result<()> {
        let state = self.aggregates.state_fields().map(|field| new_empty_array(field.data_type()));
        self.merge(&state.collect::<Vec<_>>(), &[], count)
    }

    pub fn take_state(mut self) -> Result<Vec<ArrayRef>> {
        let mut state = Vec::new();
        for accumulator in &mut self.each {
            state.extend(accumulator.state(EmitTo::All)?);
        }
        Ok(state)
    }

    /// The `keys` of all `count` groups, then the value of each expression.
    pub fn finish(mut self, keys: Vec<ArrayRef>, count: usize) -> Result<Vec<ArrayRef>> {
        let (mut totals, mut results) = (keys.clone(), keys);
        for (accumulator, call) in self.each.iter_mut().zip(&self.aggregates.calls) {
            match call.divisor() {
                Some(_) => totals.extend(accumulator.state(EmitTo::All)?),
                None => totals.push(accumulator.evaluate(EmitTo::All)?),
            }
        }
        let totals = batch::new(Arc::clone(&self.aggregates.totals), totals, count)?;
        for (name, expr) in &self.aggregates.results {
            let blame = |error| self.aggregates.overflow(expr, &totals).unwrap_or(error);
            results.push(expr.evaluate(&totals).map_err(|error| blame(error).in_field(name))?);
        }
        Ok(results)
    }

    pub fn size(&self) -> usize {
        self.each.iter().map(|accumulator| accumulator.size()).sum()
    }
}
