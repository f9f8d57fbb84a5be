//! Steps that count, hold back and route rows, and mappings.

use super::StepType;

pub(super) const TYPES: &[StepType] = &[step_type!(["Dummy"], |_, _| async { Ok(()) })];
