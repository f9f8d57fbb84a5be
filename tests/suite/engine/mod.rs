//! The engine and its steps, through the library.
