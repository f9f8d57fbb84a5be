//! Steps that read and write text files, and what all steps share that read or write files.

pub(super) mod columns;
mod csv_input;
mod listing;
pub(super) mod naming;
mod places;
mod properties;
pub(super) mod row_paths;
pub(super) mod selection;
mod text_input;
mod text_output;

use super::StepType;

pub(super) const TYPES: &[StepType] = &[
    csv_input::CSV_INPUT,
    csv_input::FIXED_INPUT,
    text_input::TEXT_FILE_INPUT,
    text_output::TEXT_FILE_OUTPUT,
    listing::GET_FILE_NAMES,
    listing::GET_SUB_FOLDERS,
    listing::FILE_EXISTS,
    listing::LOAD_FILE_INPUT,
    listing::GET_FILES_ROWS_COUNT,
    properties::PROPERTY_INPUT,
    properties::PROPERTY_OUTPUT,
];
