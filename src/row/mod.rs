//! Types, values, rows and the conversions between them.
//!
//! Rows travel as Arrow record batches. Each [`Type`] has exactly one Arrow type, so a step never
//! meets two layouts of the same thing.

pub(crate) mod batch;
mod builder;
pub(crate) mod conform;
pub(crate) mod convert;
pub(crate) mod decimals;
mod declared;
pub(crate) mod format;
pub(crate) mod infer;
mod interval;
pub(crate) mod mask;
pub(crate) mod notation;
pub(crate) mod parse;
mod rounding;
pub(crate) mod serde;
mod time;
pub(crate) mod types;
mod value;
mod view;

pub(crate) use builder::BatchBuilder;
pub use declared::Declared;
pub(crate) use interval::Interval;
pub use mask::Mask;
pub use notation::DateOrder;
pub(crate) use rounding::Rounding;
pub use time::Time;
pub use types::Type;
pub use value::Value;
pub use view::{Row, Values};
