//! Steps for JSON, XML and spreadsheets.

use super::StepType;

pub(super) const TYPES: &[StepType] = &[];
