//! A bound on the functions that make a text as long as a number says.
//!
//! They ask for all that memory at once, and if there is not enough the process ends.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::compute::kernels::length::length;
use arrow::compute::{cast, unary};
use arrow::datatypes::{DataType, Int64Type};
use datafusion_common::{Result, ScalarValue, exec_err};
use datafusion_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature};

/// In bytes for `repeat`, and in characters for padding.
const LONGEST: i64 = 1 << 26;

/// The function, with the bound if it needs one.
pub(super) fn bounded(function: Arc<ScalarUDF>) -> Arc<ScalarUDF> {
    match function.name() {
        "lpad" | "rpad" | "repeat" => Arc::new(ScalarUDF::new_from_impl(Bounded(function))),
        _ => function,
    }
}

/// Its first argument is a text, and its second the number.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Bounded(Arc<ScalarUDF>);

impl Bounded {
    fn is_too_long(&self, arguments: &[ColumnarValue]) -> Result<bool> {
        let integers = |array: &ArrayRef| -> Result<_> {
            Ok(cast(array, &DataType::Int64)?.as_primitive::<Int64Type>().clone())
        };
        let values = |at: usize| arguments[at].to_array(1);
        let counts = integers(&values(1)?)?;
        if self.name() != "repeat" {
            return Ok(counts.iter().flatten().any(|count| count > LONGEST));
        }
        // A constant has one value, which goes with each of the other's.
        let lengths = integers(&length(&values(0)?)?)?;
        let pairs = lengths.iter().cycle().zip(counts.iter().cycle());
        let mut pairs = pairs.take(lengths.len().max(counts.len())).filter_map(|(a, b)| a.zip(b));
        Ok(pairs.any(|(length, count)| length.max(1).saturating_mul(count) > LONGEST))
    }
}

impl ScalarUDFImpl for Bounded {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        self.0.return_type(arguments)
    }

    fn invoke_with_args(&self, mut call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        if self.is_too_long(&call.args)? {
            return exec_err!("`{}` would make a text of more than 64 MiB", self.name());
        }
        // To size its result, padding takes a negative number for a huge one.
        match &mut call.args[1] {
            ColumnarValue::Scalar(ScalarValue::Int64(Some(count))) => *count = 0.max(*count),
            ColumnarValue::Array(counts) if let Some(signed) = counts.as_primitive_opt() => {
                *counts = Arc::new(unary::<Int64Type, _, Int64Type>(signed, |it| it.max(0)));
            }
            _ => {}
        }
        self.0.invoke_with_args(call)
    }
}
