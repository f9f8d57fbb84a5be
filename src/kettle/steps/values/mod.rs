//! Steps that make, convert and test values.

mod calculator;
mod constants;
mod mapping;
mod replacing;
pub(super) mod routing;
mod select_values;

use super::StepType;

pub(super) const TYPES: &[StepType] = &[
    calculator::CALCULATOR,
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
