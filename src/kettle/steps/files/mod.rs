//! Steps that read and write text files.

use super::StepType;

pub(super) const TYPES: &[StepType] = &[];
