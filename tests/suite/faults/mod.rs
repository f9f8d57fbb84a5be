//! What goes wrong around a run: stops, crashes, large inputs, and a system that refuses.

mod decimals;
mod ending;
mod restoring;
#[cfg(all(feature = "cli", target_os = "linux"))]
mod system;
mod volume;
