//! Steps that work in event time.

mod field;
mod span;
mod watermark;

pub use field::TimeUnit;
pub use span::TimeSpan;
pub use watermark::Watermark;
