//! A [`Function`] as DataFusion sees it.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, Mutex};

use arrow::datatypes::{DataType, FieldRef};
use datafusion_common::{ScalarValue, internal_err};
use datafusion_expr::{
    ColumnarValue, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    TypeSignature, Volatility,
};
use datafusion_sql::sqlparser::ast::{self, FunctionArg, FunctionArgExpr};

use super::Function;
use super::call::{Call, Columns, Given, Kernel};
use crate::error::{Error, Result};
use crate::expr::exact::external;
use crate::row::{Type, convert};
use crate::sync::Lock;

impl Function {
    /// The function for one place in one expression.
    pub fn site(&'static self) -> Arc<ScalarUDF> {
        let any = vec![TypeSignature::Nullary, TypeSignature::VariadicAny];
        let volatility =
            if self.is_volatile { Volatility::Volatile } else { Volatility::Immutable };
        let signature = Signature::one_of(any, volatility);
        Arc::new(ScalarUDF::from(Site { function: self, signature, bound: Mutex::default() }))
    }

    /// Moves each argument that has a name to its position. DataFusion's way allows no gaps.
    pub fn place(&self, arguments: &mut Vec<FunctionArg>) -> Result<()> {
        let mut placed = Vec::new();
        for (position, argument) in std::mem::take(arguments).into_iter().enumerate() {
            let (position, value) = match argument {
                FunctionArg::Named { name, arg, .. } => {
                    let mut names = self.parameters.iter().copied();
                    let found = names.clone().position(|it| it.eq_ignore_ascii_case(&name.value));
                    let unknown = || Error::unknown("argument", &name.value, &mut names);
                    (found.ok_or_else(unknown)?, FunctionArg::Unnamed(arg))
                }
                other => (position, other),
            };
            placed.resize(placed.len().max(position + 1), None);
            if placed[position].replace(value).is_some() {
                let message = format!("`{}` is given an argument twice", self.name);
                return Err(Error::new(message).help(self.usage()));
            }
        }
        if placed.len() > self.parameters.len() {
            let message = format!("`{}` is given too many arguments", self.name);
            return Err(Error::new(message).help(self.usage()));
        }
        let null = FunctionArg::Unnamed(FunctionArgExpr::Expr(ast::Expr::value(ast::Value::Null)));
        arguments.extend(placed.into_iter().map(|it| it.unwrap_or_else(|| null.clone())));
        Ok(())
    }

    pub(super) fn usage(&self) -> String {
        format!("its arguments are {}({})", self.name, self.parameters.join(", "))
    }
}

struct Site {
    function: &'static Function,
    signature: Signature,
    /// Planning asks for the result's type many times, and last of all with the final arguments.
    bound: Mutex<Option<Arc<(Call, Kernel)>>>,
}

impl Site {
    fn bind(&self, call: &ReturnFieldArgs) -> Result<Type> {
        let given = |(field, constant): (&FieldRef, &Option<&ScalarValue>)| {
            let constant = constant.map(|it| convert::normalize(it.to_array()?)).transpose()?;
            Ok(Given { field: Arc::clone(field), kind: Type::of(field.data_type())?, constant })
        };
        let arguments = call.arg_fields.iter().zip(call.scalar_arguments).map(given);
        let call = Call { function: self.function, arguments: arguments.collect::<Result<_>>()? };
        let is_alike = |(a, b): (&Given, &Given)| a.kind == b.kind && a.constant == b.constant;
        let mut bound = self.bound.locked();
        if let Some((known, kernel)) = bound.as_deref()
            && known.arguments.iter().zip(&call.arguments).all(is_alike)
        {
            return Ok(kernel.kind);
        }
        let kernel = (self.function.bind)(&call)?;
        Ok(bound.insert(Arc::new((call, kernel))).1.kind)
    }
}

impl ScalarUDFImpl for Site {
    fn name(&self) -> &str {
        self.function.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> datafusion_common::Result<DataType> {
        internal_err!("the type of `{}` may depend on its constants", self.name())
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> datafusion_common::Result<FieldRef> {
        Ok(self.bind(&call).map_err(external)?.field(self.name()))
    }

    fn invoke_with_args(
        &self,
        call: ScalarFunctionArgs,
    ) -> datafusion_common::Result<ColumnarValue> {
        let bound = self.bound.locked().clone();
        let Some((_, kernel)) = bound.as_deref() else {
            return internal_err!("`{}` was not planned", self.name());
        };
        let columns =
            Columns { function: self.function, values: &call.args, rows: call.number_rows };
        (kernel.run)(&columns).map(ColumnarValue::Array).map_err(external)
    }
}

impl fmt::Debug for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl PartialEq for Site {
    fn eq(&self, other: &Self) -> bool {
        self.name() == other.name()
    }
}

impl Eq for Site {}

impl Hash for Site {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name().hash(state);
    }
}
