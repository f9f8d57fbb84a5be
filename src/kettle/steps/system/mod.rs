//! Steps that use the machine and web services.

mod files;
mod information;
mod kafka;
mod messages;
mod process;
mod random;
mod web;

pub(super) use information::{NOW, STARTED};

use super::StepType;

pub(super) const TYPES: &[StepType] = &[
    files::PROCESS_FILES,
    information::GET_VARIABLE,
    information::SYSTEM_INFO,
    kafka::CONSUMER,
    kafka::PRODUCER,
    messages::ABORT,
    process::EXEC_PROCESS,
    messages::WRITE_TO_LOG,
    random::RANDOM_VALUE,
    web::HTTP,
    web::HTTP_POST,
    web::REST,
];
