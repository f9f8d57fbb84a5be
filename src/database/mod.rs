//! Databases: what the steps that read and write tables are written over.
//!
//! A driver gives a [`Dialect`] and a [`Connection`]. Above those, `column` makes values fit,
//! `change` writes rows in bulk, and `session` has the one transaction that the steps of a run
//! share, which `journal` makes good after a crash.

// Each driver uses its own part of what they share.
#![cfg_attr(not(all(feature = "mysql", feature = "postgres", feature = "sqlite")), allow(unused))]

mod change;
mod collector;
mod column;
mod commits;
mod connection;
mod dialect;
mod journal;
mod lenient;
#[cfg(feature = "mysql")]
mod mysql;
#[cfg(feature = "odbc")]
mod odbc;
mod pool;
#[cfg(feature = "postgres")]
mod postgres;
mod script;
mod session;
#[cfg(feature = "sqlite")]
mod sqlite;
mod statement;
mod stragglers;
mod table;
mod tokens;
mod url;

pub use change::Action;
pub(crate) use change::{Change, Counts, TableChange};
pub(crate) use column::{Column, Fitted, Limit, fit};
pub(crate) use connection::{Connection, Control, Found, fetch, is_about_a_row, once, refusal};
pub(crate) use dialect::{Dialect, Syntax};
pub(crate) use journal::{Journal, Plan};
pub(crate) use pool::{Lease, Pool};
pub(crate) use script::{run_alone, statements};
pub(crate) use session::{Session, Turn};
pub(crate) use statement::{Parameter, Statement};
pub(crate) use stragglers::Stragglers;
pub(crate) use table::{NewTable, Table, TableName};
pub(crate) use tokens::{Token, tokens};
pub(crate) use url::{Access, Address, Url};
