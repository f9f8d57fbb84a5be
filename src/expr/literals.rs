//! Literals that take their type from what they stand beside.

use std::collections::BTreeMap;

use arrow::datatypes::DataType;
use datafusion_common::tree_node::Transformed;
use datafusion_common::{DFSchema, ScalarValue};
use datafusion_expr::expr::{Between, Case, Cast, TryCast};
use datafusion_expr::{BinaryExpr, Expr as Logical, ExprSchemable, Operator, lit};

use super::rules::Rewritten;
use crate::row::parse;

/// The key in a literal's metadata for how it was written.
const DIGITS: &str = "digits";

/// A float that remembers the digits which it has lost, until [`forget_digits`].
pub(super) fn long(float: f64, digits: &str) -> Logical {
    let written = BTreeMap::from([(DIGITS.to_owned(), digits.to_owned())]);
    Logical::Literal(float.into(), Some(written.into()))
}

pub(super) fn forget_digits(node: Logical) -> Rewritten<Logical> {
    Ok(match node {
        Logical::Literal(float @ ScalarValue::Float64(_), Some(_)) => Transformed::yes(lit(float)),
        other => Transformed::no(other),
    })
}

/// A file's `Y` and `N` are read as booleans, which people then compare with what they see in it.
pub(super) fn booleans(mut node: Logical, fields: &DFSchema) -> Rewritten<Logical> {
    use Operator::{Eq, IsDistinctFrom, IsNotDistinctFrom, NotEq};
    let beside = |other: &Logical, literal: &mut Logical| {
        if let Logical::Literal(value, _) = literal
            && let Some(Some(text)) = value.try_as_str()
            && let Some(truth) = parse::boolean(text.as_bytes(), parse::Spelling::Lenient)
            && other.get_type(fields).is_ok_and(|kind| kind == DataType::Boolean)
        {
            *literal = lit(truth);
        }
    };
    match &mut node {
        Logical::BinaryExpr(BinaryExpr {
            left,
            op: Eq | NotEq | IsDistinctFrom | IsNotDistinctFrom,
            right,
        }) => {
            beside(left, right);
            beside(right, left);
        }
        Logical::InList(within) => within.list.iter_mut().for_each(|it| beside(&within.expr, it)),
        Logical::Case(Case { expr: Some(value), when_then_expr, .. }) => {
            when_then_expr.iter_mut().for_each(|(when, _)| beside(value, when));
        }
        _ => return Ok(Transformed::no(node)),
    }
    Ok(Transformed::yes(node))
}

/// A literal like `1.1` is exact beside a decimal, and in a cast to one or to an integer.
pub(super) fn decimals(mut node: Logical, fields: &DFSchema) -> Rewritten<Logical> {
    let beside = |other: &Logical, literal: &mut Logical| {
        if let Some(exact) = as_decimal(literal)
            && other.get_type(fields).is_ok_and(|kind| kind.is_decimal())
        {
            *literal = exact;
        }
    };
    match &mut node {
        Logical::BinaryExpr(BinaryExpr { left, right, .. }) => {
            beside(left, right);
            beside(right, left);
        }
        Logical::InList(within) => within.list.iter_mut().for_each(|it| beside(&within.expr, it)),
        Logical::Between(Between { expr, low, high, .. }) => {
            beside(expr, low);
            beside(expr, high);
        }
        Logical::Cast(Cast { expr, field }) | Logical::TryCast(TryCast { expr, field })
            if field.data_type().is_decimal() || field.data_type().is_integer() =>
        {
            if let Some(digits) = lost_digits(expr) {
                **expr = lit(digits);
            }
        }
        _ => return Ok(Transformed::no(node)),
    }
    Ok(Transformed::yes(node))
}

fn lost_digits(literal: &Logical) -> Option<String> {
    match literal {
        Logical::Literal(_, Some(written)) => written.inner().get(DIGITS).map(|it| it.to_string()),
        Logical::Negative(inner) if matches!(**inner, Logical::Literal(..)) => {
            Some(format!("-{}", lost_digits(inner)?))
        }
        _ => None,
    }
}

fn as_decimal(literal: &Logical) -> Option<Logical> {
    let text = lost_digits(literal).or_else(|| match literal {
        Logical::Literal(ScalarValue::Float64(Some(value)), _) => Some(value.to_string()),
        _ => None,
    })?;
    let scale = text.split_once('.').map_or(0, |(_, fraction)| fraction.len());
    let (precision, scale) = (text.len().min(38) as u8, (scale <= 38).then_some(scale as u8)?);
    let units = parse::decimal(text.as_bytes(), precision, scale)?;
    Some(lit(ScalarValue::Decimal128(Some(units), precision, scale as i8)))
}
