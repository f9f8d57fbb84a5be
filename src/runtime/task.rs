//! A task: one chain of steps and one mailbox. Its loop reads mail first, and otherwise works.

use std::future::poll_fn;
use std::task::{Context, Poll};
use std::time::Instant;

use super::chain::Action;
use super::checkpointer::Event;
use super::mailbox::Mail;
use super::{Chain, Execution, Mailbox};
use crate::error::{ErrorKind, Result, catch_panic};
use crate::step::TIME_SLICE;
use tokio_util::sync::CancellationToken;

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
    /// When the task last gave up its thread.
    slice_start: Option<Instant>,
}

enum Work {
    Mail(Mail),
    Action(Action),
}

impl Task {
    pub fn new(chain: Chain, mailbox: Mailbox) -> Self {
        Self { chain, mailbox, mail_due: 0, is_paused: false, has_ended: false, slice_start: None }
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
        while !kill.is_cancelled() {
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
            let slice_start = *self.slice_start.get_or_insert_with(Instant::now);
            match work {
                None if execution.is_checkpointed() => {
                    self.has_ended = true;
                    execution.tell_checkpointer(Event::Ended);
                }
                None | Some(Work::Mail(Mail::Close)) => return Ok(()),
                Some(Work::Mail(mail)) => self.read(mail).await?,
                // Disposing must not be interrupted.
                Some(Work::Action(end @ Action::End(_))) => {
                    self.chain.perform(end, execution).await?
                }
                Some(Work::Action(action)) => tokio::select! {
                    biased;
                    result = self.chain.perform(action, execution) => result?,
                    () = &mut killed => return Ok(()),
                },
            }
            // tokio's own budget counts operations, and one batch can be a lot of work.
            if slice_start.elapsed() >= TIME_SLICE {
                tokio::task::yield_now().await;
                self.slice_start = Some(Instant::now());
                self.chain.rewind();
            }
        }
        Ok(())
    }

    fn poll_work(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<Work>>> {
        if let Some(mail) = self.take_due_mail() {
            return Poll::Ready(Ok(Some(Work::Mail(mail))));
        }
        if !self.is_paused
            && let Poll::Ready(action) = self.chain.poll_action(cx)?
            && (action.is_some() || !self.has_ended)
        {
            self.mail_due = self.mailbox.len();
            return Poll::Ready(Ok(action.map(Work::Action)));
        }
        self.mailbox.wake_on_mail(cx);
        self.mail_due = self.mailbox.len();
        if let Some(mail) = self.take_due_mail() {
            return Poll::Ready(Ok(Some(Work::Mail(mail))));
        }
        self.slice_start = None;
        Poll::Pending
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
            Mail::Abort(id) => self.chain.end_checkpoint(id)?,
            Mail::Close => {}
        }
        Ok(())
    }
}
