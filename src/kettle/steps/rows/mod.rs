//! Steps that sort, group, join and reshape rows.

use super::StepType;

pub(super) const TYPES: &[StepType] = &[];
