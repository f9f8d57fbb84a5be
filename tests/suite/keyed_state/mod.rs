//! Steps that keep state for each key.

mod expiring;
mod joins;
mod process;
mod support;
mod timers;
