//! Steps that talk to a job, or run one.

use super::StepType;

pub(super) const TYPES: &[StepType] = &[];
