//! Steps that use a database, each written once for all kinds.
//!
//! All but `read_table` are a `Work` in the frame that `working` gives. `binding` has what they
//! ask of the database while they are bound.

mod binding;
mod builders;
mod combination;
mod conditions;
mod dimension;
mod execute_sql;
mod join_query;
mod lookup_table;
mod matching;
mod next_value;
mod read_table;
mod reading;
mod scripting;
mod selecting;
mod table_exists;
mod versions;
mod work;
mod working;
mod write_table;
mod writing;

pub use crate::database::Action;
pub use combination::Combination;
pub use conditions::{ColumnIs, Comparator};
pub use dimension::Dimension;
pub use execute_sql::{ExecuteSql, When};
pub use join_query::JoinQuery;
pub use lookup_table::LookupTable;
pub use next_value::NextValue;
pub use read_table::ReadTable;
pub use table_exists::TableExists;
pub use write_table::{TruncateWhen, WriteTable};
