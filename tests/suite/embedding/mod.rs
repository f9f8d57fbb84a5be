//! What a service that embeds the library relies on.

mod engine;
mod harness;
mod pipes;
mod reuse;
