//! Steps that run scripts and formulas.

pub(in crate::kettle) mod javascript;

use super::StepType;

pub(super) const TYPES: &[StepType] = &[javascript::SCRIPT_VALUE_MOD];
