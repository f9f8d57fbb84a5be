//! Casts and shifts that give an exact result or an error.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array};
use arrow::compute::try_binary;
use arrow::datatypes::{DataType, Int64Type};
use arrow::error::ArrowError;
use datafusion_common::DataFusionError;
use datafusion_expr::{
    ColumnarValue, Expr as Logical, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility, cast, try_cast,
};

use crate::error::{Error, Result};
use crate::row::{Type, convert};

/// Either kind of cast.
pub(super) struct Cast<'a> {
    pub inner: &'a Logical,
    pub target: &'a DataType,
    or_null: bool,
}

impl<'a> Cast<'a> {
    pub fn of(node: &'a Logical) -> Option<Self> {
        let (inner, field, or_null) = match node {
            Logical::Cast(cast) => (&cast.expr, &cast.field, false),
            Logical::TryCast(cast) => (&cast.expr, &cast.field, true),
            _ => return None,
        };
        Some(Self { inner, target: field.data_type(), or_null })
    }

    /// The same cast by the rules of `row::convert`. `to` is the target's type.
    pub fn exact(self, to: Type) -> Logical {
        let (or_null, signature) = (self.or_null, Signature::any(1, Volatility::Immutable));
        let converted =
            ScalarUDF::from(Convert { to, or_null, signature }).call(vec![self.inner.clone()]);
        match self.target {
            same if *same == to.data_type() => converted,
            other if or_null => try_cast(converted, other.clone()),
            other => cast(converted, other.clone()),
        }
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Convert {
    to: Type,
    /// Whether a value that does not fit becomes null, as in `TRY_CAST`.
    or_null: bool,
    signature: Signature,
}

impl Convert {
    fn apply(&self, call: ScalarFunctionArgs) -> Result<ArrayRef> {
        let (field, value) = (&call.arg_fields[0], &call.args[0]);
        let array = convert::normalize(value.to_array(call.number_rows)?)?;
        if self.or_null {
            return convert::convert(field, &array, self.to, &mut Vec::new());
        }
        convert::convert_all(field, &array, self.to)
    }
}

impl ScalarUDFImpl for Convert {
    fn name(&self) -> &'static str {
        "convert"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> datafusion_common::Result<DataType> {
        Ok(self.to.data_type())
    }

    fn invoke_with_args(
        &self,
        call: ScalarFunctionArgs,
    ) -> datafusion_common::Result<ColumnarValue> {
        self.apply(call).map(ColumnarValue::Array).map_err(external)
    }
}

pub(super) fn external(error: Error) -> DataFusionError {
    DataFusionError::External(error.into())
}

/// `value << bits`, or `value >> bits`.
pub(super) fn shift(value: Logical, is_left: bool, bits: Logical) -> Logical {
    let signature = Signature::exact(vec![DataType::Int64; 2], Volatility::Immutable);
    ScalarUDF::from(Shift { is_left, signature }).call(vec![value, bits])
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Shift {
    is_left: bool,
    signature: Signature,
}

impl Shift {
    fn apply(&self, value: i64, bits: i64) -> Result<i64> {
        match bits {
            ..0 | 64.. => Err(Error::new(format!("a shift must be of 0 to 63 bits, not {bits}"))),
            _ if !self.is_left => Ok(value >> bits),
            _ if (value << bits) >> bits == value => Ok(value << bits),
            _ => Err(Error::new(format!("{value} << {bits} overflows an integer"))),
        }
    }
}

impl ScalarUDFImpl for Shift {
    fn name(&self) -> &'static str {
        if self.is_left { "<<" } else { ">>" }
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> datafusion_common::Result<DataType> {
        Ok(DataType::Int64)
    }

    fn invoke_with_args(
        &self,
        call: ScalarFunctionArgs,
    ) -> datafusion_common::Result<ColumnarValue> {
        let values = call.args[0].to_array(call.number_rows)?;
        let bits = call.args[1].to_array(call.number_rows)?;
        let (values, bits) = (values.as_primitive::<Int64Type>(), bits.as_primitive::<Int64Type>());
        let shifted: Int64Array = try_binary(values, bits, |value, bits| {
            self.apply(value, bits).map_err(|it| ArrowError::ExternalError(external(it).into()))
        })?;
        Ok(ColumnarValue::Array(Arc::new(shifted)))
    }
}
