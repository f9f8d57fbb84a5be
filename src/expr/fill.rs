//! `coalesce(number, 0)`. DataFusion turns it into a `CASE`, which splits the column in two and
//! merges the halves again; that costs more than the rest of a typical expression.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, ArrowPrimitiveType, AsArray, PrimitiveArray};
use arrow::datatypes::{DataType, Float64Type, Int64Type};
use datafusion_common::{DFSchema, Result};
use datafusion_expr::{
    ColumnarValue, Expr as Logical, ExprSchemable, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl,
    Signature, Volatility,
};

/// The quicker call for these coerced arguments of `coalesce`, if there is one.
pub(super) fn call(arguments: &[Logical], fields: &DFSchema) -> Option<Logical> {
    let [values, filler] = arguments else { return None };
    let constant = if let Logical::Cast(cast) = filler { &cast.expr } else { filler };
    let is_number = matches!(values.get_type(fields), Ok(DataType::Int64 | DataType::Float64));
    let is_constant =
        matches!(constant, Logical::Literal(it, _) if it.data_type().is_numeric() && !it.is_null());
    let fill = Fill(Signature::any(2, Volatility::Immutable));
    (is_number && is_constant).then(|| ScalarUDF::from(fill).call(arguments.to_vec()))
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Fill(Signature);

impl ScalarUDFImpl for Fill {
    fn name(&self) -> &'static str {
        "fill"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        Ok(arguments[0].clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let (values, filler) =
            (call.args[0].to_array(call.number_rows)?, call.args[1].to_array(1)?);
        Ok(ColumnarValue::Array(match values.data_type() {
            DataType::Int64 => fill::<Int64Type>(values, &filler),
            _ => fill::<Float64Type>(values, &filler),
        }))
    }
}

fn fill<T: ArrowPrimitiveType>(values: ArrayRef, filler: &ArrayRef) -> ArrayRef {
    let Some(nulls) = values.nulls() else { return values };
    let (mut filled, filler) =
        (values.as_primitive::<T>().values().to_vec(), filler.as_primitive::<T>().value(0));
    (!nulls.inner()).set_indices().for_each(|row| filled[row] = filler);
    Arc::new(PrimitiveArray::<T>::new(filled.into(), None))
}
