//! Steps that read and write text files, and what all steps share that read or write files.

pub(super) mod naming;
pub(super) mod selection;

use super::StepType;

pub(super) const TYPES: &[StepType] = &[];
