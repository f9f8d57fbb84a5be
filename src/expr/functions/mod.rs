//! Scalar functions of samovar's own, one file for each topic.
//!
//! A [`Function`] is a name, the names of its parameters, and a closure that runs once for each
//! call in an expression, before any row moves. That closure prepares the constant arguments, and
//! gives the code for the rows:
//!
//! ```text
//! Function::new("repeat_text", &["text", "times", "between"], |call| {
//!     let between = call.option(Text("between"))?.unwrap_or_default().to_owned();
//!     call.write((Text("text"), Integer("times")), move |(text, times), out| { … })
//! })
//! ```
//!
//! Any argument can be given by name, as in `between => ', '`. One that is left out is null.

mod arguments;
mod call;
mod site;

mod checksums;
mod codes;
mod collation;
mod conversions;
mod dates;
mod documents;
mod formula_dates;
mod formulas;
mod java_patterns;
mod java_strings;
mod kettle_files;
mod kettle_hash;
mod kettle_sql;
mod kettle_strings;
mod kettle_values;
mod likeness;
mod masks;
mod numbers;
mod surroundings;

use arguments::{Any, Boolean, Bytes, Integer, Nullable, Number, Text, Timestamp};
use call::{Call, Kernel};

#[cfg(feature = "kettle")]
pub(crate) use kettle_values::list_items;

use crate::error::Result;

const TOPICS: &[&[Function]] = &[
    checksums::FUNCTIONS,
    collation::FUNCTIONS,
    codes::FUNCTIONS,
    conversions::FUNCTIONS,
    documents::FUNCTIONS,
    dates::FUNCTIONS,
    kettle_files::FUNCTIONS,
    formula_dates::FUNCTIONS,
    formulas::FUNCTIONS,
    java_patterns::FUNCTIONS,
    java_strings::FUNCTIONS,
    kettle_hash::FUNCTIONS,
    kettle_strings::FUNCTIONS,
    kettle_sql::FUNCTIONS,
    kettle_values::FUNCTIONS,
    likeness::FUNCTIONS,
    masks::FUNCTIONS,
    numbers::FUNCTIONS,
    surroundings::FUNCTIONS,
];

#[derive(Debug)]
pub(super) struct Function {
    name: &'static str,
    parameters: &'static [&'static str],
    bind: fn(&Call) -> Result<Kernel>,
    is_volatile: bool,
}

impl Function {
    const fn new(
        name: &'static str,
        parameters: &'static [&'static str],
        bind: fn(&Call) -> Result<Kernel>,
    ) -> Self {
        Self { name, parameters, bind, is_volatile: false }
    }

    /// The same arguments may give another result, so it is never worked out in advance.
    const fn volatile(self) -> Self {
        Self { is_volatile: true, ..self }
    }

    pub fn named(name: &str) -> Option<&'static Self> {
        Self::all().find(|function| function.name.eq_ignore_ascii_case(name))
    }

    pub fn names<'a>() -> impl Iterator<Item = &'a str> {
        Self::all().map(|function| function.name)
    }

    fn all() -> impl Iterator<Item = &'static Self> {
        TOPICS.iter().copied().flatten()
    }
}
