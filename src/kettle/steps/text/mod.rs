//! Steps that cut, join, match and check text.

use super::StepType;

pub(super) const TYPES: &[StepType] = &[];
