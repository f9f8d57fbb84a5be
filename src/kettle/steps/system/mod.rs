//! Steps that use the machine and web services.

use super::StepType;

pub(super) const TYPES: &[StepType] = &[];
