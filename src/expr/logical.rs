//! From a syntax tree to a typed one: fields are resolved and variables get their values.

use std::ops::ControlFlow;
use std::sync::Arc;

use arrow::array::{ArrayRef, StringViewArray};
use arrow::datatypes::SchemaRef;
use chrono::{DateTime, Utc};
use datafusion_common::tree_node::{Transformed, TreeNode};
use datafusion_common::{DFSchema, DFSchemaRef, ScalarValue};
use datafusion_expr::Expr as Logical;
use datafusion_sql::planner::{ParserOptions, PlannerContext, SqlToRel};
use datafusion_sql::sqlparser::ast::{self, Ident, visit_expressions_mut};

use super::catalog::Catalog;
use super::functions::Function;

use super::syntax::{Placed, Sql, Syntax};
use super::{Memo, literals, rules};
use crate::error::{Error, ErrorKind, Result};
use crate::row::infer::Inference;
use crate::row::parse::Text;
use crate::row::{Type, Value, convert, types};

/// What an expression can refer to.
#[derive(Clone, Copy)]
pub(crate) struct Scope<'a> {
    pub schema: &'a SchemaRef,
    /// Replaces each `${name}` in a text.
    pub expand: &'a dyn Fn(&str) -> Result<String>,
    /// What `now()` is, throughout the run.
    pub now: &'a dyn Fn() -> DateTime<Utc>,
    pub memo: &'a Memo,
}

impl Scope<'_> {
    pub(super) fn fields(&self) -> Result<DFSchemaRef> {
        Ok(Arc::new(DFSchema::try_from(Arc::clone(self.schema))?))
    }

    pub(super) fn plan(&self, sql: &Sql) -> Result<Logical> {
        let Syntax { mut tree, values } = sql.parse(self.expand)?;
        let mut used = Vec::new();
        if let ControlFlow::Break(error) =
            visit_expressions_mut(&mut tree, |it| self.resolve(it, &mut used))
        {
            return Err(error);
        }
        let fields = self.fields()?;
        let options = ParserOptions::new().with_enable_ident_normalization(false);
        let planner = SqlToRel::new_with_options(Catalog::get(), options);
        let plan = || {
            let planned = planner.sql_to_expr(tree, &fields, &mut PlannerContext::new())?;
            rules::prepare(with_values(planned, &values)?, &fields, self.now)
        };
        plan().map_err(|error| {
            match used.iter().find_map(|it| types::doubt(self.schema.field(*it))) {
                Some(doubt) => error.help(doubt),
                None => error,
            }
        })
    }

    fn resolve(&self, expr: &mut ast::Expr, used: &mut Vec<usize>) -> ControlFlow<Error> {
        let name = match expr {
            ast::Expr::Identifier(name) => name.value.clone(),
            ast::Expr::CompoundIdentifier(parts) => {
                parts.iter().map(|part| part.value.as_str()).collect::<Vec<_>>().join(".")
            }
            ast::Expr::Cast { data_type, .. } => {
                widen(data_type);
                return ControlFlow::Continue(());
            }
            ast::Expr::Function(ast::Function {
                name,
                args: ast::FunctionArguments::List(list),
                ..
            }) if let Some(function) = Function::named(&name.to_string()) => {
                return function
                    .place(&mut list.args)
                    .map_or_else(ControlFlow::Break, ControlFlow::Continue);
            }
            _ => return ControlFlow::Continue(()),
        };
        match types::position(self.schema, &name) {
            Ok(position) => {
                used.push(position);
                *expr = ast::Expr::Identifier(Ident::with_quote(
                    '"',
                    self.schema.field(position).name(),
                ));
                ControlFlow::Continue(())
            }
            Err(error) => ControlFlow::Break(error),
        }
    }
}

/// To DataFusion, `integer` and `float` have 32 bits and `number` is unknown. Fields have 64.
fn widen(kind: &mut ast::DataType) {
    use ast::DataType::{BigInt, Custom, DoublePrecision, Float, Int, Integer};
    match kind {
        Int(_) | Integer(_) => *kind = BigInt(None),
        Float(_) => *kind = DoublePrecision,
        Custom(name, size)
            if size.is_empty() && name.to_string().eq_ignore_ascii_case("number") =>
        {
            *kind = DoublePrecision;
        }
        _ => {}
    }
}

/// Marks an error as a mistake in `sql`.
pub(super) fn mistake_in(sql: &Sql, error: Error) -> Error {
    match error.subject() {
        Some(_) => error,
        None if error.kind() == ErrorKind::Invalid => error.about(sql.as_str()),
        None => error
            .prefixed(format_args!("in `{sql}`"))
            .with_kind(ErrorKind::Invalid)
            .about(sql.as_str()),
    }
}

fn with_values(expr: Logical, values: &[Placed]) -> Result<Logical> {
    let bound = expr.transform_up(|node| {
        let Logical::Placeholder(placeholder) = &node else { return Ok(Transformed::no(node)) };
        let number: usize = placeholder.id[1..].parse().unwrap_or(1);
        let beside = placeholder.field.as_ref().and_then(|field| Type::of(field.data_type()).ok());
        let value = match &values[number - 1] {
            Placed::Variable(text) => typed(text, beside),
            Placed::Number(float, digits) => {
                return Ok(Transformed::yes(literals::long(*float, digits)));
            }
        };
        Ok(Transformed::yes(Logical::Literal(ScalarValue::try_from_array(&value, 0)?, None)))
    })?;
    Ok(bound.data)
}

/// A variable is text. It takes the type of what it stands `beside` if it fits; else the type that
/// it looks like, if that loses nothing.
fn typed(text: &str, beside: Option<Type>) -> ArrayRef {
    let string: ArrayRef = Arc::new(StringViewArray::from(vec![text]));
    let convert = |kind| convert::convert_all(&Type::String.field(""), &string, kind).ok();
    let mut inference = Inference::default();
    inference.observe(Text::new(text.as_bytes()));
    let typed = match beside {
        None | Some(Type::Null) => {
            convert(inference.kind()).filter(|value| Value::at(value, 0).to_string() == text)
        }
        Some(kind) => convert(kind).or_else(|| convert(inference.kind())),
    };
    typed.filter(|_| !text.is_empty()).unwrap_or(string)
}
