//! Runs a planned transformation as tokio tasks.
//!
//! From the outside in: the `supervisor` owns every `task`; a task is a `mailbox` and a `chain`;
//! a chain is a `gate` and some `operator`s, whose rows a `route` sends to the next operator or
//! into a `channel`. A `stretch` is an operator that runs others on many cores.

mod chain;
mod channel;
mod copy;
mod execution;
mod gate;
mod listener;
mod mailbox;
mod operator;
mod partition;
mod report;
mod route;
mod run;
mod stretch;
mod supervisor;
mod task;

pub(crate) use chain::{Chain, Node};
pub(crate) use channel::{Receiver, channel};
pub(crate) use copy::{Locate, StepCopy};
pub(crate) use execution::Execution;
pub(crate) use gate::Gate;
pub(crate) use listener::Listeners;
pub use listener::{StepListener, TransformationListener};
pub(crate) use mailbox::Mailbox;
pub(crate) use operator::Blueprint;
pub(crate) use partition::KEY_GROUPS;
pub use report::{Counters, PerformanceSnapshot, Report, Status, StepReport, StepStatus};
pub(crate) use route::{Link, Router};
pub use run::{Prepared, Run};
pub(crate) use stretch::Stretch;
pub(crate) use supervisor::prepare;
pub(crate) use task::Task;
