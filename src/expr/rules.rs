//! Where samovar departs from DataFusion, so that no value changes silently.
//!
//! - Integer arithmetic and shifts fail on overflow instead of wrapping.
//! - Casts from and to text, and written casts that could lose digits, follow `row::convert`, like
//!   the readers and writers.
//! - Timestamps stay in microseconds; nanoseconds cannot hold the year 9999.
//! - A literal like `1.1` beside a decimal is a decimal, and one like `'Y'` beside a boolean is a
//!   boolean.
//! - A quotient of decimals is rounded, not cut.
//! - A date plus hours is a timestamp, and does not lose them.
//!
//! DataFusion's optimiser is not used, because its constant folding wraps.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Schema, TimeUnit};
use chrono::{DateTime, Utc};
use datafusion_common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion_common::{DFSchema, DFSchemaRef, ScalarValue, plan_err};
use datafusion_expr::execution_props::ExecutionProps;
use datafusion_expr::expr::ScalarFunction;
use datafusion_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion_expr::{
    BinaryExpr, Expr as Logical, ExprSchemable, Operator, Volatility, cast, lit,
};
use datafusion_optimizer::analyzer::type_coercion::TypeCoercionRewriter;
use datafusion_physical_expr::expressions::{self as physical, Literal};
use datafusion_physical_expr::{PhysicalExpr, create_physical_expr};

use super::exact::{self, Cast};
use super::{literals, quotients};
use crate::error::Result;
use crate::row::{Type, batch};

pub(super) type Rewritten<T> = datafusion_common::Result<Transformed<T>>;

/// `coalesce` and its like name their arguments twice, which doubles the tree at each nesting.
const MOST_NODES: usize = 100_000;

/// Gives every node its type and applies the rules.
pub(super) fn prepare(
    expr: Logical,
    fields: &DFSchemaRef,
    now: &dyn Fn() -> DateTime<Utc>,
) -> Result<Logical> {
    let tells_time = expr.exists(|node| {
        let Logical::ScalarFunction(call) = node else { return Ok(false) };
        Ok(call.func.signature().volatility == Volatility::Stable)
    })?;
    let context = SimplifyContext::builder()
        .with_schema(Arc::clone(fields))
        .with_query_execution_start_time(tells_time.then(now))
        .build();
    let expr = expr.transform_up(|node| literals::booleans(node, fields))?.data;
    let expr = expr.transform_up(|node| literals::decimals(node, fields))?.data;
    let expr = expr.transform_up(literals::forget_digits)?.data;
    let expr = expr.transform_up(|node| keep_time_of_day(node, fields))?.data;
    let expr = expr.transform_up(|node| as_written(node, fields))?.data;
    let expr = expr.transform_up(|node| quotients::room_between(node, fields))?.data;
    let expr = expr.transform_up(|node| quotients::distinct_average(node, fields))?.data;
    let expr =
        coerce(expr, fields)?.data.transform_up(|node| expand_function(node, &context))?.data;
    let expr = expr.transform_up(|node| microseconds(node, fields))?.data;
    Ok(coerce(expr, fields)?.data.transform_up(|node| strict(node, fields))?.data)
}

/// Something that runs, with checked arithmetic and its constants worked out.
pub(super) fn physical(expr: &Logical, fields: &DFSchema) -> Result<Arc<dyn PhysicalExpr>> {
    let planning = PhysicalPlanningContext::default();
    let expr = quotients::round(expr.clone(), fields)?.data;
    let expr = create_physical_expr(&expr, fields, &ExecutionProps::new(), &planning)?;
    let one_row = batch::new(Arc::new(Schema::empty()), Vec::new(), 1)?;
    // A constant that fails is a mistake, unless it may be in a branch that no row takes.
    let has_branches = expr.exists(|node| Ok(node.is::<physical::CaseExpr>()))?;
    let folded = expr.transform_up(|node| {
        let node = checked(node);
        match fold(Arc::clone(&node), &one_row) {
            Err(_) if has_branches => Ok(Transformed::yes(node)),
            folded => folded,
        }
    });
    Ok(folded?.data)
}

fn coerce(expr: Logical, fields: &DFSchemaRef) -> Rewritten<Logical> {
    expr.rewrite(&mut TypeCoercionRewriter::new(fields))
}

/// Arrow drops the hours of an interval that is added to a date.
fn keep_time_of_day(mut node: Logical, fields: &DFSchema) -> Rewritten<Logical> {
    let Logical::BinaryExpr(BinaryExpr { left, op: Operator::Plus | Operator::Minus, right }) =
        &mut node
    else {
        return Ok(Transformed::no(node));
    };
    let has_hours = |node: &Logical| match node {
        Logical::Literal(ScalarValue::IntervalMonthDayNano(Some(it)), _) => Ok(it.nanoseconds != 0),
        _ => Ok(false),
    };
    let beside = |other: &Logical, date: &mut Logical| {
        if other.exists(has_hours).unwrap_or(false)
            && matches!(other.get_type(fields), Ok(DataType::Interval(_)))
            && matches!(date.get_type(fields), Ok(DataType::Date32))
        {
            *date = cast(std::mem::take(date), Type::Timestamp.data_type());
        }
    };
    beside(left, right);
    beside(right, left);
    Ok(Transformed::yes(node))
}

/// Some functions, such as `now`, only run in the form that they rewrite themselves to.
fn expand_function(node: Logical, context: &SimplifyContext) -> Rewritten<Logical> {
    let Logical::ScalarFunction(ScalarFunction { func, args }) = node else {
        return Ok(Transformed::no(node));
    };
    if func.name() == "coalesce"
        && let Some(quicker) = super::fill::call(&args, context.schema())
    {
        return Ok(Transformed::yes(quicker));
    }
    let expanded = match func.simplify(args, context)? {
        ExprSimplifyResult::Original(args) => func.call(args),
        // What it became may need expanding too, as `nvl` becomes `coalesce`.
        ExprSimplifyResult::Simplified(Logical::ScalarFunction(other)) if other.func != func => {
            expand_function(Logical::ScalarFunction(other), context)?.data
        }
        ExprSimplifyResult::Simplified(expanded) => expanded,
    };
    let mut nodes = 0;
    expanded.apply(|_| {
        nodes += 1;
        Ok(TreeNodeRecursion::Continue)
    })?;
    if nodes > MOST_NODES {
        return plan_err!("the expression is too large; compute its parts as fields of their own");
    }
    Ok(Transformed::yes(expanded))
}

fn microseconds(node: Logical, fields: &DFSchema) -> Rewritten<Logical> {
    let may_be_nanos = matches!(
        node,
        Logical::Cast(_) | Logical::TryCast(_) | Logical::ScalarFunction(_) | Logical::Literal(..)
    );
    let Some(Ok(DataType::Timestamp(TimeUnit::Nanosecond, zone))) =
        may_be_nanos.then(|| node.get_type(fields))
    else {
        return Ok(Transformed::no(node));
    };
    let micros = DataType::Timestamp(TimeUnit::Microsecond, zone);
    Ok(Transformed::yes(match node {
        Logical::Cast(old) => cast(*old.expr, micros),
        Logical::TryCast(old) => datafusion_expr::try_cast(*old.expr, micros),
        other => cast(other, micros),
    }))
}

/// Runs before coercion, which adds casts of its own that must stay as they are.
fn as_written(node: Logical, fields: &DFSchemaRef) -> Rewritten<Logical> {
    use Operator::{BitwiseShiftLeft as Left, BitwiseShiftRight as Right};
    use Type::{Boolean, Decimal, Integer, Number};
    if let Logical::BinaryExpr(BinaryExpr { left, op: op @ (Left | Right), right }) = node {
        let sides = [left.get_type(fields)?, right.get_type(fields)?];
        if !sides.iter().all(|side| side.is_integer() || side.is_null()) {
            return plan_err!("both sides of `{op}` must be integers");
        }
        return Ok(Transformed::yes(exact::shift(*left, op == Left, *right)));
    }
    let Some(cast) = Cast::of(&node) else { return Ok(Transformed::no(node)) };
    // Until it is coerced, a CASE claims the type of its first branch.
    let from = coerce(cast.inner.clone(), fields)?.data.get_type(fields)?;
    let (Ok(from), Ok(to)) = (Type::of(&from), Type::of(cast.target)) else {
        return Ok(Transformed::no(node));
    };
    let may_lose_digits = match (from, to) {
        (Decimal { scale: had, .. }, Decimal { scale, .. }) => scale < had,
        (Number | Decimal { .. }, Integer | Decimal { .. } | Boolean) => true,
        (Integer, Boolean) => true,
        _ => false,
    };
    Ok(if may_lose_digits { Transformed::yes(cast.exact(to)) } else { Transformed::no(node) })
}

fn strict(node: Logical, fields: &DFSchema) -> Rewritten<Logical> {
    if let Logical::Negative(inner) = &node
        && inner.get_type(fields)?.is_integer()
    {
        return Ok(Transformed::yes(cast(lit(0), inner.get_type(fields)?) - *inner.clone()));
    }
    let Some(cast) = Cast::of(&node) else { return Ok(Transformed::no(node)) };
    let (Ok(from), Ok(to)) = (Type::of(&cast.inner.get_type(fields)?), Type::of(cast.target))
    else {
        return Ok(Transformed::no(node));
    };
    // Between text and binary, SQL means the text's own bytes.
    let involves_text = (from == Type::String) != (to == Type::String);
    if !involves_text || [from, to].contains(&Type::Binary) {
        return Ok(Transformed::no(node));
    }
    Ok(Transformed::yes(cast.exact(to)))
}

fn checked(node: Arc<dyn PhysicalExpr>) -> Arc<dyn PhysicalExpr> {
    match node.downcast_ref::<physical::BinaryExpr>() {
        Some(binary) => {
            let (left, right) = (Arc::clone(binary.left()), Arc::clone(binary.right()));
            Arc::new(
                physical::BinaryExpr::new(left, *binary.op(), right).with_fail_on_overflow(true),
            )
        }
        None => node,
    }
}

fn fold(node: Arc<dyn PhysicalExpr>, one_row: &RecordBatch) -> Rewritten<Arc<dyn PhysicalExpr>> {
    let children = node.children();
    let is_constant = !children.is_empty()
        && !node.is_volatile_node()
        && children.iter().all(|child| child.is::<Literal>());
    if !is_constant {
        return Ok(Transformed::yes(node));
    }
    let value = ScalarValue::try_from_array(&node.evaluate(one_row)?.into_array(1)?, 0)?;
    Ok(Transformed::yes(Arc::new(Literal::new(value))))
}
