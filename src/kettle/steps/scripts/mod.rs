//! Steps that run scripts and formulas.

mod computing;
mod formula;
mod java;
mod javascript;
mod syntax;

use super::StepType;

pub(super) const TYPES: &[StepType] =
    &[javascript::SCRIPT_VALUE_MOD, computing::FORMULA, computing::JANINO, computing::JAVA_FILTER];
