//! Steps that use a database.

mod calling;
mod dimensions;
mod keys;
mod loading;
mod looking_up;
mod pasting;
mod reading;
mod target;
mod updating;

pub(super) use calling::next_value;

use super::StepType;

pub(super) const TYPES: &[StepType] = &[
    reading::TABLE_INPUT,
    loading::TABLE_OUTPUT,
    updating::INSERT_UPDATE,
    looking_up::DB_LOOKUP,
    calling::EXEC_SQL,
    updating::UPDATE,
    dimensions::DIMENSION_LOOKUP,
    reading::DB_JOIN,
    updating::DELETE,
    dimensions::COMBINATION_LOOKUP,
    calling::DB_PROC,
    reading::DYNAMIC_SQL_ROW,
    loading::PG_BULK_LOADER,
    loading::MYSQL_BULK_LOADER,
    updating::SYNCHRONIZE_AFTER_MERGE,
    calling::EXEC_SQL_ROW,
    looking_up::TABLE_EXISTS,
    looking_up::COLUMN_EXISTS,
];
