//! SQL expressions, planned and evaluated by DataFusion's crates.
//!
//! Text becomes a syntax tree in `syntax`, a typed tree in `logical`, and something that runs in
//! `scalar` or `aggregate`. `rules` holds the places where samovar is stricter than DataFusion.

mod aggregate;
mod analysis;
mod catalog;
mod exact;
mod fill;
mod functions;
mod growth;
mod java_random;
mod last_value;
mod literals;
mod logical;
mod memo;
mod percentiles;
mod quotients;
mod rules;
mod scalar;
mod syntax;
mod totals;

use datafusion_common::DataFusionError;

pub(crate) use aggregate::{Accumulators, Aggregates};
#[cfg(feature = "kettle")]
pub(crate) use functions::list_items;
pub(crate) use java_random::JavaRandom;
pub(crate) use logical::Scope;
pub(crate) use memo::Memo;
pub use scalar::Expr;
pub use syntax::Sql;

use crate::error::Error;

impl From<DataFusionError> for Error {
    fn from(error: DataFusionError) -> Self {
        let message = match error.find_root() {
            DataFusionError::External(source) => match source.downcast_ref::<Self>() {
                Some(ours) => return ours.clone(),
                None => source.to_string(),
            },
            DataFusionError::ArrowError(source, _) => source.to_string(),
            DataFusionError::SQL(source, _) => source.to_string(),
            other => other.message().into_owned(),
        };
        // Later lines list every signature of a function, or ask for a bug report.
        Self::new(message.lines().next().unwrap_or_default()).with_code("expression")
    }
}
