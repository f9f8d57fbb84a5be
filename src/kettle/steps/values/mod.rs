//! Steps that make, convert and test values.

mod constants;

use super::StepType;

pub(super) const TYPES: &[StepType] =
    &[constants::CONSTANT, constants::ROW_GENERATOR, constants::DATA_GRID];
