//! Finds the type that holds a column of texts without changing any of them.

use arrow::datatypes::FieldRef;

use super::parse::{self, Spelling, Text};
use super::{Type, types};

/// What the texts seen so far could be.
#[derive(Clone)]
pub(crate) struct Inference {
    /// The types that every text has fitted, narrowest first.
    possible: Vec<Type>,
    /// The fewest decimals of any text; `None` until there has been one.
    decimals: Option<usize>,
}

impl Default for Inference {
    fn default() -> Self {
        let possible =
            vec![Type::Integer, Type::Number, Type::Boolean, Type::Date, Type::Timestamp];
        Self { possible, decimals: None }
    }
}

impl Inference {
    pub fn observe(&mut self, text: Text) {
        if text.len == 0 || self.possible.is_empty() {
            return;
        }
        let (bytes, exact) = (text.bytes(), Spelling::Exact);
        self.possible.retain(|kind| match kind {
            Type::Integer => parse::integer(text, exact).is_some(),
            Type::Number => parse::number(text, exact).is_some(),
            Type::Boolean => parse::boolean(bytes, exact).is_some(),
            Type::Date => parse::date(bytes, exact).is_some(),
            _ => parse::timestamp(bytes, exact).is_some(),
        });
        let fraction = bytes.iter().skip_while(|byte| **byte != b'.').skip(1);
        let decimals = fraction.take_while(|byte| byte.is_ascii_digit()).count();
        self.decimals = Some(self.decimals.map_or(decimals, |fewest| fewest.min(decimals)));
    }

    /// Notes a text that is a string whatever it looks like.
    pub fn observe_string(&mut self) {
        self.possible.clear();
        self.decimals = Some(0);
    }

    /// The narrowest type that fits; [`Type::Null`] if every text was empty.
    pub fn kind(&self) -> Type {
        match self.decimals {
            None => Type::Null,
            Some(_) => self.possible.first().copied().unwrap_or(Type::String),
        }
    }

    /// A field of type `kind` that writes numbers with as many decimals as they had.
    pub fn field(&self, name: &str, kind: Type) -> FieldRef {
        let field = kind.field(name);
        match self.decimals {
            Some(decimals) if kind == Type::Number => types::with_decimals(&field, decimals),
            _ => field,
        }
    }
}
