//! A task: one chain of steps and one mailbox. Its loop reads mail first, and otherwise works.

use std::future::poll_fn;
use std::task::{Context, Poll};

use tokio_util::sync::CancellationToken;

use super::chain::Action;
use super::checkpointer::Event;
use super::mailbox::Mail;
use super::{Chain, Execution, Mailbox};
use crate::error::{ErrorKind, Result, catch_panic};
use crate::step::Slice;

pub(crate) struct Task {
    pub(super) chain: Chain,
    mailbox: Mailbox,
    /// How much mail to read before the next action. Mail that comes meanwhile waits for that
    /// action, so that a flood of it cannot stop the rows.
    mail_due: usize,
    /// Whether the default action is suspended.
    is_paused: bool,
    /// Whether every step has ended, and only checkpoints are left to answer.
    has_ended: bool,
    /// Whether nothing is left to answer either.
    is_closed: bool,
    /// `None` while it waits.
    slice: Option<Slice>,
}

enum Work {
    Mail(Mail),
    Action(Action),
    /// Every step has ended, and its rows have gone. This comes once.
    Ended,
}

impl Task {
    pub fn new(chain: Chain, mailbox: Mailbox) -> Self {
        Self {
            chain,
            mailbox,
            mail_due: 0,
            is_paused: false,
            has_ended: false,
            is_closed: false,
            slice: None,
        }
    }

    /// Runs until every step has ended, or with checkpoints until it is closed. Steps that write
    /// are left for the supervisor to commit; after a failure or a cancellation, all are disposed
    /// here.
    pub(super) async fn run(&mut self, execution: &Execution) {
        let kill = execution.attempt().kill.clone();
        let result = catch_panic(self.run_mailbox_loop(execution, &kill)).await;
        self.mailbox.close();
        // The failure is recorded before any channel closes, so that it is the one reported.
        if let Err(error) = result {
            execution.fail(error);
        }
        if kill.is_cancelled() {
            self.chain.dispose(&execution.outcome(), execution).await;
        }
    }

    async fn run_mailbox_loop(
        &mut self,
        execution: &Execution,
        kill: &CancellationToken,
    ) -> Result<()> {
        let mut killed = std::pin::pin!(kill.cancelled());
        self.mail_due = self.mailbox.len();
        while !self.is_closed && !kill.is_cancelled() {
            let work = tokio::select! {
                biased;
                work = poll_fn(|cx| self.poll_work(cx)) => work,
                () = &mut killed => return Ok(()),
            };
            // Tasks that are killed close their channels. That is neither a failure of this task
            // nor a sign that its readers have had enough.
            let work = match work {
                Err(error) if error.kind() != ErrorKind::Cancelled => return Err(error),
                _ if kill.is_cancelled() => return Ok(()),
                work => work.map_err(|error| error.with_kind(ErrorKind::Failed))?,
            };
            let mut slice = self.slice.take().unwrap_or_else(Slice::start);
            match work {
                Work::Mail(mail) => self.read(mail).await?,
                // Disposing must not be interrupted.
                Work::Action(end @ Action::End(_)) => self.chain.perform(end, execution).await?,
                Work::Action(action) => tokio::select! {
                    biased;
                    result = self.chain.perform(action, execution) => result?,
                    () = &mut killed => return Ok(()),
                },
                Work::Ended => {
                    (self.has_ended, self.is_closed) = (true, !execution.is_checkpointed());
                    execution.tell_checkpointer(Event::Ended);
                }
            }
            if slice.end_turn().await {
                self.chain.rewind();
            }
            self.slice = Some(slice);
        }
        Ok(())
    }

    /// The mail that was there at the last action, then an action, and failing that any mail.
    fn poll_work(&mut self, cx: &mut Context<'_>) -> Poll<Result<Work>> {
        if let Some(mail) = self.take_due_mail() {
            return Poll::Ready(Ok(Work::Mail(mail)));
        }
        if let Some(work) = self.default_action(cx)? {
            self.mail_due = self.mailbox.len();
            return Poll::Ready(Ok(work));
        }
        self.mailbox.wake_on_mail(cx);
        self.mail_due = self.mailbox.len();
        if let Some(mail) = self.take_due_mail() {
            return Poll::Ready(Ok(Work::Mail(mail)));
        }
        self.slice = None;
        Poll::Pending
    }

    fn default_action(&mut self, cx: &mut Context<'_>) -> Result<Option<Work>> {
        if self.is_paused {
            return Ok(None);
        }
        Ok(match self.chain.next_action(cx)? {
            Some(action) => Some(Work::Action(action)),
            None => (!self.has_ended && self.chain.has_ended()).then_some(Work::Ended),
        })
    }

    fn take_due_mail(&mut self) -> Option<Mail> {
        self.mail_due = self.mail_due.checked_sub(1)?;
        // A step cannot end its yield during a pause, so it must not hold up the end of the pause.
        let mail = self.mailbox.take(self.chain.least_priority().filter(|_| !self.is_paused));
        if mail.is_none() {
            self.mail_due = 0;
        }
        mail
    }

    async fn read(&mut self, mail: Mail) -> Result<()> {
        match mail {
            Mail::Step(position, letter) => self.chain.read_letter(position, letter)?,
            Mail::Pause => self.is_paused = true,
            Mail::Resume => self.is_paused = false,
            Mail::Stop => self.chain.stop_source()?,
            Mail::Checkpoint(barrier) => self.chain.begin(barrier),
            Mail::Commit(id) => self.chain.commit(id).await?,
            Mail::CheckpointEnded(id) => self.chain.end_checkpoint(id)?,
            Mail::Close => self.is_closed = true,
        }
        Ok(())
    }
}
