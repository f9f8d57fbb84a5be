//! Steps that work in event time.

mod expiring;
mod field;
mod join;
mod join_pairs;
mod join_state;
mod join_step;
mod progress;
mod span;
mod waiting;
mod watermark;
mod window;

pub(super) use expiring::Expiring;
#[cfg(feature = "kafka")]
pub(super) use field::TimeField;
pub use field::TimeUnit;
pub use join::{IntervalJoin, WindowJoin};
pub use span::TimeSpan;
pub use watermark::Watermark;
pub use window::{Top, Window};
