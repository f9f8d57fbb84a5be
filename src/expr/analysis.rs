//! What the shape of an expression says about rows.

use std::sync::Arc;

use arrow::array::{Array, RecordBatch};
use arrow::compute::kernels::cmp::eq;
use datafusion_common::ScalarValue;
use datafusion_expr::Operator::{Divide, Eq, Gt, GtEq, Lt, LtEq, Modulo};
use datafusion_physical_expr::expressions::{BinaryExpr, Column, Literal};
use datafusion_physical_expr::{PhysicalExpr, split_conjunction};

use crate::row::Interval;

/// Intervals that hold every row for which a condition is true.
pub(super) fn intervals(condition: &Arc<dyn PhysicalExpr>) -> Vec<Interval> {
    let interval = |part: &Arc<dyn PhysicalExpr>| {
        let part = part.downcast_ref::<BinaryExpr>()?;
        let (field, op, value) = match part.left().is::<Column>() {
            true => (part.left(), *part.op(), part.right()),
            false => (part.right(), part.op().swap()?, part.left()),
        };
        let value = value.downcast_ref::<Literal>()?.value().to_array().ok()?;
        let least = matches!(op, Eq | Gt | GtEq).then(|| Arc::clone(&value));
        let greatest = matches!(op, Eq | Lt | LtEq).then_some(value);
        let field = field.downcast_ref::<Column>()?.name().to_owned();
        (least.is_some() || greatest.is_some()).then_some(Interval { field, least, greatest })
    };
    split_conjunction(condition).into_iter().filter_map(interval).collect()
}

/// The rows for which some divisor is zero, in order.
pub(super) fn zero_divisors(expr: &Arc<dyn PhysicalExpr>, rows: &RecordBatch) -> Vec<usize> {
    let (mut found, mut nodes) = (Vec::new(), vec![expr]);
    while let Some(node) = nodes.pop() {
        nodes.extend(node.children());
        let zeros = || {
            let division = node.downcast_ref::<BinaryExpr>()?;
            let divisor = matches!(division.op(), Divide | Modulo).then(|| division.right())?;
            let values = divisor.evaluate(rows).ok()?.into_array(rows.num_rows()).ok()?;
            eq(&values, &ScalarValue::new_zero(values.data_type()).ok()?.to_scalar().ok()?).ok()
        };
        zeros().inspect(|zeros| found.extend(zeros.values().set_indices()));
    }
    found.sort_unstable();
    found.dedup();
    found
}
