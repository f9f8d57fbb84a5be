//! Steps that count, hold back and route rows, and mappings.

mod counting;
mod mapping;
mod picking;
mod structure;
mod waiting;

use super::StepType;

pub(super) const TYPES: &[StepType] = &[
    step_type!(["Dummy"], |_, _| async { Ok(()) }),
    counting::SEQUENCE,
    counting::CLONE_ROW,
    counting::DETECT_LAST_ROW,
    counting::FIELDS_CHANGE_SEQUENCE,
    mapping::MAPPING,
    mapping::MAPPING_INPUT,
    mapping::MAPPING_OUTPUT,
    picking::DETECT_EMPTY_STREAM,
    picking::RESERVOIR_SAMPLING,
    picking::SAMPLE_ROWS,
    structure::INJECTOR,
    structure::METASTRUCTURE,
    waiting::APPEND,
    waiting::BLOCK_UNTIL_STEPS_FINISH,
    waiting::BLOCKING_STEP,
    waiting::DELAY,
    waiting::PRIORITIZE_STREAMS,
];
