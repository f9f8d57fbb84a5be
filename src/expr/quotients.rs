//! Rounds the quotients of decimals, which Arrow cuts.
//!
//! Inside a function that rounds to fewer digits, a quotient stays cut. Otherwise it would be
//! rounded twice, and 0.00499996 would become 0.005000 and then 0.01.

use arrow::datatypes::DataType;
use datafusion_common::DFSchema;
use datafusion_common::tree_node::{Transformed, TreeNode, TreeNodeRewriter};
use datafusion_expr::expr::AggregateFunction;
use datafusion_expr::{BinaryExpr, Expr as Logical, ExprSchemable, Operator, cast};
use datafusion_functions_aggregate::count::count_udaf;
use datafusion_functions_aggregate::sum::sum_udaf;

use super::rules::Rewritten;

/// The second argument of each, if it has one, is the decimals that it keeps.
const ROUNDING: [&str; 6] = ["ceil", "floor", "round", "round_by", "to_decimal", "trunc"];

/// `expr` must have been coerced. Each of its nodes keeps its type.
pub(super) fn round(expr: Logical, fields: &DFSchema) -> Rewritten<Logical> {
    expr.rewrite(&mut Rounder { fields, kept: Vec::new() })
}

struct Rounder<'a> {
    fields: &'a DFSchema,
    /// For each node down to the current one, how many decimals are kept of what is inside it.
    /// `None` is all.
    kept: Vec<Option<f64>>,
}

impl TreeNodeRewriter for Rounder<'_> {
    type Node = Logical;

    fn f_down(&mut self, node: Logical) -> Rewritten<Logical> {
        let outside = self.kept.last().copied().flatten();
        self.kept.push(match &node {
            Logical::ScalarFunction(call) if ROUNDING.contains(&call.name()) => {
                Some(call.args.get(1).and_then(constant).unwrap_or(0.0))
            }
            // A percentage shows two more decimals of its ratio.
            Logical::BinaryExpr(BinaryExpr { left, op: Operator::Multiply, right }) => {
                let factor = constant(left).or_else(|| constant(right)).unwrap_or(1.0);
                outside.map(|kept| kept + factor.abs().log10().ceil())
            }
            _ => outside,
        });
        Ok(Transformed::no(node))
    }

    fn f_up(&mut self, node: Logical) -> Rewritten<Logical> {
        let kept = self.kept.pop().flatten();
        let Logical::BinaryExpr(BinaryExpr { left, op: Operator::Divide, right }) = &node else {
            return Ok(Transformed::no(node));
        };
        let Some(longer) = with_another_decimal(&left.get_type(self.fields)?) else {
            return Ok(Transformed::no(node));
        };
        Ok(match node.get_type(self.fields)? {
            // Arrow's cast rounds half away from zero.
            kind @ (DataType::Decimal128(_, scale @ ..38)
            | DataType::Decimal256(_, scale @ ..38))
                if kept.is_none_or(|kept| kept >= f64::from(scale)) =>
            {
                Transformed::yes(cast(cast(*left.clone(), longer) / *right.clone(), kind))
            }
            _ => Transformed::no(node),
        })
    }
}

fn with_another_decimal(kind: &DataType) -> Option<DataType> {
    match *kind {
        DataType::Decimal128(digits, scale) => {
            Some(DataType::Decimal128((digits + 1).min(38), scale + 1))
        }
        DataType::Decimal256(digits, scale) => {
            Some(DataType::Decimal256((digits + 1).min(76), scale + 1))
        }
        _ => None,
    }
}

fn constant(node: &Logical) -> Option<f64> {
    match node {
        Logical::Cast(cast) => constant(&cast.expr),
        Logical::Literal(value, _) => value.cast_to(&DataType::Float64).ok()?.try_into().ok(),
        _ => None,
    }
}

/// Makes an average of distinct decimals a quotient, which DataFusion would cut.
pub(super) fn distinct_average(node: Logical, fields: &DFSchema) -> Rewritten<Logical> {
    let Logical::AggregateFunction(call) = &node else { return Ok(Transformed::no(node)) };
    if let ("avg", true, [values]) = (call.func.name(), call.params.distinct, &*call.params.args)
        && let Ok(DataType::Decimal128(..)) = values.get_type(fields)
    {
        let of = |func| Logical::AggregateFunction(AggregateFunction { func, ..call.clone() });
        let quotient = of(sum_udaf()) / of(count_udaf());
        return Ok(Transformed::yes(cast(quotient, node.get_type(fields)?)));
    }
    Ok(Transformed::no(node))
}

/// Gives the decimals in a median or a percentile as many more digits as an average has, since the
/// result has their type and may lie between two of them.
pub(super) fn room_between(node: Logical, fields: &DFSchema) -> Rewritten<Logical> {
    let Logical::AggregateFunction(mut call) = node else { return Ok(Transformed::no(node)) };
    if let ("median" | "percentile_cont", [values, ..]) = (call.func.name(), &mut *call.params.args)
        && let Ok(DataType::Decimal128(digits, scale)) = values.get_type(fields)
    {
        let wider = DataType::Decimal128((digits + 4).min(38), (scale + 4).min(38));
        *values = cast(values.clone(), wider);
    }
    Ok(Transformed::yes(Logical::AggregateFunction(call)))
}
