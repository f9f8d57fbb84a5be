//! Steps that sort, group, join and reshape rows.

mod aggregates;
mod groups;
mod joins;
mod keys;
mod lookup;
mod merge_rows;
mod reshape;
mod sides;
mod sort;
mod unique;

use super::StepType;

pub(super) const TYPES: &[StepType] = &[
    sort::SORT_ROWS,
    sort::SORTED_MERGE,
    unique::UNIQUE,
    unique::BY_HASH_SET,
    groups::GROUP_BY,
    groups::MEMORY_GROUP_BY,
    groups::ANALYTIC_QUERY,
    joins::MERGE_JOIN,
    joins::MULTIWAY_MERGE_JOIN,
    joins::JOIN_ROWS,
    lookup::STREAM_LOOKUP,
    merge_rows::MERGE_ROWS,
    reshape::DENORMALISER,
    reshape::NORMALISER,
    reshape::FLATTENER,
];
