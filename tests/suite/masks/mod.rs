//! Date, number and boolean masks. `servers::java` compares them with Java's.

mod dates;
mod declaring;
mod numbers;
pub mod support;
