//! Everything that a task is told goes through its mailbox, and is read between turns.
//!
//! Mail is first in, first out. Priority does not reorder it; it only filters what may be read
//! while a step [yields](crate::Flow::Yield).

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::task::Context;

use futures::task::AtomicWaker;

use super::alignment::Barrier;
use crate::error::{Error, Result};
use crate::state::CheckpointId;
use crate::step::{Letter, Post};
use crate::sync::Lock;

pub(super) enum Mail {
    /// For the step at this position in the chain, which is also the mail's priority.
    Step(usize, Letter),
    /// Suspends the default action.
    Pause,
    Resume,
    /// Ends a source.
    Stop,
    /// A checkpoint has begun.
    Checkpoint(Barrier),
    /// A checkpoint is stored.
    Commit(CheckpointId),
    /// A checkpoint has been committed or aborted, and nothing more is wanted for it.
    CheckpointEnded(CheckpointId),
    /// No more checkpoints will be taken.
    Close,
}

/// The least priority that may be read. `None`, the priority of the task's own mail, is lowest.
pub(super) type Priority = Option<usize>;

#[derive(Clone, Default)]
pub(crate) struct Mailbox(Arc<Shared>);

#[derive(Default)]
struct Shared {
    queue: Mutex<Queue>,
    /// Lets the task see that there is no mail without taking the lock.
    has_mail: AtomicBool,
    task: AtomicWaker,
}

#[derive(Default)]
struct Queue {
    mail: VecDeque<Mail>,
    is_closed: bool,
}

impl Mail {
    fn priority(&self) -> Priority {
        match self {
            Self::Step(position, _) => Some(*position),
            _ => None,
        }
    }
}

impl Mailbox {
    /// Queues mail; false if the task has ended. The task's own mail is urgent: it goes before
    /// that of the steps.
    pub(super) fn send(&self, mail: Mail) -> bool {
        let mut queue = self.0.queue.locked();
        if queue.is_closed {
            return false;
        }
        let place = match mail.priority() {
            None => queue.mail.iter().take_while(|it| it.priority().is_none()).count(),
            Some(_) => queue.mail.len(),
        };
        queue.mail.insert(place, mail);
        self.0.has_mail.store(true, SeqCst);
        drop(queue);
        self.0.task.wake();
        true
    }

    /// How much mail is waiting. With none, this is one atomic load.
    pub(super) fn len(&self) -> usize {
        if self.0.has_mail.load(SeqCst) { self.0.queue.locked().mail.len() } else { 0 }
    }

    /// The oldest mail of at least this priority.
    pub(super) fn take(&self, least: Priority) -> Option<Mail> {
        let mut queue = self.0.queue.locked();
        let position = queue.mail.iter().position(|mail| mail.priority() >= least)?;
        self.0.has_mail.store(queue.mail.len() > 1, SeqCst);
        queue.mail.remove(position)
    }

    pub(super) fn wake_on_mail(&self, cx: &Context<'_>) {
        self.0.task.register(cx.waker());
    }

    /// Refuses new mail and drops what is left.
    pub(super) fn close(&self) {
        let closed = Queue { mail: VecDeque::new(), is_closed: true };
        // Letters are users' closures, so they are dropped outside the lock.
        let _unread = std::mem::replace(&mut *self.0.queue.locked(), closed);
    }

    /// The address of the step at `position` in the chain.
    pub fn address(&self, position: usize) -> impl Post + use<> {
        Address { mailbox: self.clone(), position }
    }
}

struct Address {
    mailbox: Mailbox,
    position: usize,
}

impl Post for Address {
    fn post(&self, letter: Letter) -> Result<()> {
        let is_sent = self.mailbox.send(Mail::Step(self.position, letter));
        if is_sent { Ok(()) } else { Err(Error::new("the step has ended")) }
    }
}
