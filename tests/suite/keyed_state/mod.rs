//! Steps that keep state for each key.

mod expiring;
mod joins;
mod process;
mod restored_watermarks;
mod support;
mod timers;
