//! The exact percentiles that DataFusion lacks.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, ListArray};
use arrow::datatypes::{DataType, Float64Type};
use datafusion_common::{Result, ScalarValue, plan_err};
use datafusion_expr::function::AccumulatorArgs;
use datafusion_expr::{Accumulator, AggregateUDF, Volatility, create_udaf};
use datafusion_physical_expr::expressions::Literal;

/// From sorted values, of which there is at least one, and a fraction.
type Pick = fn(&[f64], f64) -> f64;

pub(super) fn functions() -> Vec<Arc<AggregateUDF>> {
    vec![function("percentile_disc", nearest_rank), function("percentile_exc", exclusive)]
}

fn nearest_rank(sorted: &[f64], fraction: f64) -> f64 {
    sorted[((fraction * sorted.len() as f64).ceil() as usize).max(1) - 1]
}

fn exclusive(sorted: &[f64], fraction: f64) -> f64 {
    let rank = (fraction * (sorted.len() + 1) as f64).clamp(1.0, sorted.len() as f64);
    let lower = sorted[rank as usize - 1];
    match rank.fract() {
        0.0 => lower,
        part => lower + part * (sorted[rank as usize] - lower),
    }
}

fn function(name: &'static str, pick: Pick) -> Arc<AggregateUDF> {
    let accumulator = move |arguments: AccumulatorArgs| -> Result<Box<dyn Accumulator>> {
        if arguments.is_distinct {
            return plan_err!("DISTINCT is not supported in {name}()");
        }
        match arguments.exprs[1].downcast_ref::<Literal>().map(Literal::value) {
            Some(&ScalarValue::Float64(Some(fraction @ 0.0..=1.0))) => {
                Ok(Box::new(Percentile { values: Vec::new(), fraction, pick }))
            }
            _ => plan_err!("the second argument of {name}() must be a constant from 0.0 to 1.0"),
        }
    };
    Arc::new(create_udaf(
        name,
        vec![DataType::Float64; 2],
        Arc::new(DataType::Float64),
        Volatility::Immutable,
        Arc::new(accumulator),
        Arc::new(vec![DataType::new_list(DataType::Float64, true)]),
    ))
}

#[derive(Debug)]
struct Percentile {
    values: Vec<f64>,
    fraction: f64,
    pick: Pick,
}

impl Accumulator for Percentile {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.values.extend(values[0].as_primitive::<Float64Type>().iter().flatten());
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        states[0].as_list::<i32>().iter().flatten().try_for_each(|it| self.update_batch(&[it]))
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let values = self.values.iter().copied().map(Some);
        let list = ListArray::from_iter_primitive::<Float64Type, _, _>([Some(values)]);
        Ok(vec![ScalarValue::List(Arc::new(list))])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        self.values.sort_unstable_by(f64::total_cmp);
        Ok((!self.values.is_empty()).then(|| (self.pick)(&self.values, self.fraction)).into())
    }

    fn size(&self) -> usize {
        size_of::<Self>() + 8 * self.values.capacity()
    }
}
