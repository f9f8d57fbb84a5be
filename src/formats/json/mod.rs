//! JSON lines.

mod write;

pub(crate) use write::Writer;
