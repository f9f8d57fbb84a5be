//! Runs a planned transformation as tokio tasks.
//!
//! From the outside in: the `supervisor` owns every `task`; a task is a `mailbox` and a `chain`;
//! a chain is a `gate` and some `operator`s, whose rows a `route` sends to the next operator or
//! into a `channel`. A `stretch` is an operator that runs others on many cores.
//!
//! The `checkpointer` triggers checkpoints. A gate's `alignment` waits for their barriers, and
//! `barriers` takes them through a chain.

mod alignment;
mod barriers;
mod chain;
mod channel;
mod checkpointer;
mod checkpoints;
mod coordination;
mod copy;
mod diagram;
mod engine;
mod events;
mod execution;
mod gate;
mod listener;
mod mailbox;
mod monitor;
mod node;
mod operator;
pub(crate) mod report;
mod route;
mod run;
mod stretch;
mod supervisor;
mod task;

pub(crate) use chain::Chain;
pub(crate) use channel::{Receiver, channel};
pub(crate) use checkpointer::Checkpointer;
pub use checkpoints::Checkpoints;
pub(crate) use coordination::Coordination;
pub(crate) use copy::{Locate, StepCopy};
pub use diagram::{Diagram, DiagramHop, DiagramNode, Sample};
pub(crate) use diagram::{Instruments, Meter, Outlet};
pub use engine::Engine;
pub(crate) use engine::Ticket;
pub use events::RunEvent;
pub(crate) use events::{Eventful, events};
pub(crate) use execution::{Attempt, Execution};
pub(crate) use gate::Gate;
pub(crate) use listener::Listeners;
pub use listener::{StepListener, TransformationListener};
pub(crate) use mailbox::Mailbox;
pub use monitor::Monitor;
pub(crate) use node::{Node, NodeStage};
pub(crate) use operator::Blueprint;
pub use report::{
    CheckpointReport, Counters, PerformanceSnapshot, Report, Status, StepReport, StepStatus,
};
pub(crate) use route::{Gauge, Link, Router};
pub use run::{Prepared, Run};
pub(crate) use stretch::Stretch;
pub(crate) use supervisor::{Launch, Planned, Recovery, Relaunch, prepare};
pub(crate) use task::Task;
