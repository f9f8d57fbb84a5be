//! Steps that make, convert and test values.

mod constants;
mod mapping;
mod replacing;
mod routing;
mod select_values;

use super::StepType;

pub(super) const TYPES: &[StepType] = &[
    constants::CONSTANT,
    constants::DATA_GRID,
    constants::ROW_GENERATOR,
    mapping::NUMBER_RANGE,
    mapping::VALUE_MAPPER,
    replacing::IF_NULL,
    replacing::NULL_IF,
    replacing::SET_VALUE_CONSTANT,
    replacing::SET_VALUE_FIELD,
    routing::FILTER_ROWS,
    routing::SWITCH_CASE,
    select_values::SELECT_VALUES,
];
