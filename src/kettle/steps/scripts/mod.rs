//! Steps that run scripts and formulas.

use super::StepType;

pub(super) const TYPES: &[StepType] = &[];
