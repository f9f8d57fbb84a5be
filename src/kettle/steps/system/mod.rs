//! Steps that use the machine and web services.

mod information;
mod messages;
mod random;
mod web;

pub(super) use information::{NOW, STARTED};

use super::StepType;

pub(super) const TYPES: &[StepType] = &[
    information::GET_VARIABLE,
    information::SYSTEM_INFO,
    messages::ABORT,
    messages::WRITE_TO_LOG,
    random::RANDOM_VALUE,
    web::HTTP,
    web::HTTP_POST,
    web::REST,
];
