//! Functions that read and write text by a mask, such as `parse_date(day, 'dd/MM/yyyy')`.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, FieldRef};
use datafusion_common::ScalarValue;
use datafusion_expr::{
    ColumnarValue, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility,
};

use super::exact::external;
use crate::error::{Error, Result};
use crate::row::convert::{self, Conversion};
use crate::row::{Mask, Type, types};

pub(super) fn functions() -> Vec<Arc<ScalarUDF>> {
    let function = |name: String, to, or_null| {
        let signature = Signature::variadic_any(Volatility::Immutable);
        Arc::new(ScalarUDF::from(Masked { name, to, or_null, signature }))
    };
    let mut all = Vec::new();
    for name in ["integer", "number", "decimal", "date", "timestamp"] {
        let kind = name.parse().expect("it is the name of a type");
        all.push(function(format!("parse_{name}"), kind, false));
        all.push(function(format!("try_parse_{name}"), kind, true));
    }
    for name in ["number", "date", "timestamp"] {
        all.push(function(format!("format_{name}"), Type::String, false));
    }
    all
}

/// Takes a value, a format, and perhaps a locale and a zone.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Masked {
    name: String,
    to: Type,
    /// Whether a value that does not fit becomes null.
    or_null: bool,
    signature: Signature,
}

impl Masked {
    /// `constants` has an entry for each argument after the value.
    fn conversion(
        &self,
        value: &FieldRef,
        constants: &[Option<&ScalarValue>],
    ) -> Result<Conversion> {
        let Self { name, to, .. } = self;
        let is_for_times = name.ends_with("date") || name.ends_with("timestamp");
        let texts = constants.iter().map(|it| Some((*it)?.try_as_str()??.to_owned()));
        let texts = texts.collect::<Option<Vec<_>>>();
        let Some(texts) =
            texts.filter(|it| (1..=2 + usize::from(is_for_times)).contains(&it.len()))
        else {
            let rest = if is_for_times { "a locale and a zone" } else { "a locale" };
            return Err(Error::new(format!(
                "`{name}` takes a value, a format, and perhaps {rest}"
            ))
            .help("write all but the value in single quotes, a parameter too: '${format}'"));
        };
        let from = Type::of(value.data_type())?;
        let (fits, wanted) = match from {
            Type::Null => (true, ""),
            Type::Integer if is_for_times && *to != Type::String => (true, ""),
            _ if *to != Type::String => (from == Type::String, "a string"),
            _ if is_for_times => {
                (matches!(from, Type::Date | Type::Timestamp), "a date or a timestamp")
            }
            _ => (from.is_numeric(), "a number"),
        };
        if !fits {
            let error = Error::new(format!("`{name}` takes {wanted}, not {}", from.with_article()));
            return Err(match types::doubt(value) {
                Some(doubt) => error.help(doubt),
                None if *to == Type::String => error,
                None => {
                    error.help("a reader's `fields` can declare it as a string, or give the format")
                }
            });
        }
        let mut texts = texts.into_iter();
        let mut mask = Mask::default();
        (mask.format, mask.locale, mask.zone) = (texts.next(), texts.next(), texts.next());
        Conversion::new(value, &to.with_mask(mask))
    }

    fn apply(&self, call: &ScalarFunctionArgs) -> Result<ArrayRef> {
        let constants = call.args[1..].iter().map(|argument| match argument {
            ColumnarValue::Scalar(value) => Some(value),
            ColumnarValue::Array(_) => None,
        });
        let conversion = self.conversion(&call.arg_fields[0], &Vec::from_iter(constants))?;
        let array = convert::normalize(call.args[0].to_array(call.number_rows)?)?;
        let mut failures = Vec::new();
        let converted = conversion.apply(&array, &mut failures)?;
        match failures.first() {
            Some(&row) if !self.or_null => Err(conversion.misfit(&array, row)),
            _ => Ok(converted),
        }
    }
}

impl ScalarUDFImpl for Masked {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> datafusion_common::Result<DataType> {
        Ok(self.to.data_type())
    }

    /// Finds a wrong mask before any row moves.
    fn return_field_from_args(&self, call: ReturnFieldArgs) -> datafusion_common::Result<FieldRef> {
        if let ([value, ..], [_, constants @ ..]) = (call.arg_fields, call.scalar_arguments) {
            self.conversion(value, constants).map_err(external)?;
        }
        Ok(self.to.field(&self.name))
    }

    fn invoke_with_args(
        &self,
        call: ScalarFunctionArgs,
    ) -> datafusion_common::Result<ColumnarValue> {
        self.apply(&call).map(ColumnarValue::Array).map_err(external)
    }
}
