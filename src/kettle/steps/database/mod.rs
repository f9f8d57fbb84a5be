//! Steps that use a database.

use super::StepType;

pub(super) const TYPES: &[StepType] = &[];
