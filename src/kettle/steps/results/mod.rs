//! Steps that pass rows, files and variables to and from a job, or run children.

mod executors;
mod files;
mod rows;
mod variables;

use super::StepType;

pub const TYPES: &[StepType] = &[
    rows::ROWS_TO_RESULT,
    rows::ROWS_FROM_RESULT,
    files::FILES_TO_RESULT,
    files::FILES_FROM_RESULT,
    variables::SET_VARIABLE,
    executors::TRANS_EXECUTOR,
    executors::JOB_EXECUTOR,
];
