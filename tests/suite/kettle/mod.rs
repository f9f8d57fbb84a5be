//! Kettle's and Hop's files.

pub mod cases;
