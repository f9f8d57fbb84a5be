//! Kettle's and Hop's files.

mod cases;
