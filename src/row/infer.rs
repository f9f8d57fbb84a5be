//! Finds the type that holds a column of texts without changing any of them.

use arrow::datatypes::FieldRef;

use super::parse::{self, Spelling, Text};
use super::{Type, types};

/// Narrowest first.
const KINDS: [Type; 5] = [Type::Integer, Type::Number, Type::Boolean, Type::Date, Type::Timestamp];

/// What the plain texts seen so far could be.
#[derive(Clone, Copy)]
pub(crate) struct Inference {
    /// Whether every text has fitted each of [`KINDS`].
    possible: [bool; KINDS.len()],
    /// The fewest decimals of any text; `None` until there has been one.
    decimals: Option<usize>,
}

impl Default for Inference {
    fn default() -> Self {
        Self { possible: [true; KINDS.len()], decimals: None }
    }
}

impl Inference {
    pub fn observe(&mut self, text: Text) {
        if text.len == 0 {
            return;
        }
        let (bytes, exact) = (text.bytes(), Spelling::Exact);
        let [integer, number, boolean, date, timestamp] = &mut self.possible;
        *integer = *integer && parse::integer(text, exact).is_some();
        *number = *number && (*integer && text.len < 16 || parse::number(text, exact).is_some());
        *boolean = *boolean && parse::truth(bytes).is_some_and(|word| word < 2);
        *date = *date && parse::date(bytes, exact).is_some();
        *timestamp = *timestamp && parse::timestamp(bytes, exact).is_some();
        let decimals = if self.decimals == Some(0) { 0 } else { parse::decimals(bytes) };
        self.decimals = Some(self.decimals.map_or(decimals, |fewest| fewest.min(decimals)));
    }

    /// Notes a text that is a string whatever it looks like.
    pub fn observe_string(&mut self) {
        self.possible.fill(false);
        self.decimals = Some(0);
    }

    /// The narrowest type that fits; [`Type::Null`] if every text was empty.
    pub fn kind(&self) -> Type {
        match self.decimals {
            None => Type::Null,
            Some(_) => self.possible.iter().position(|it| *it).map_or(Type::String, |it| KINDS[it]),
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
