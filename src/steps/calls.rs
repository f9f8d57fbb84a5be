//! The running half of a step that makes an asynchronous call for each row.

use std::collections::VecDeque;

use crate::error::Result;
use crate::row::Time;
use crate::step::{Context, Flow, Input, MailboxExecutor, Output, Progress, Snapshot, Step};

/// What is particular to one such step.
pub(super) trait Caller: Send + 'static {
    type Answer: Send + 'static;

    fn init(&mut self) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }

    /// The call for the next row, if one is waiting.
    fn next(
        &mut self,
        input: &mut Input,
        output: &mut Output,
    ) -> Result<Option<impl Future<Output = Self::Answer> + Send + 'static + use<Self>>>;

    fn put(&self, answers: impl Iterator<Item = Self::Answer>, output: &mut Output) -> Result<()>;

    /// Gives back the rows that it has taken from the input and made no call for.
    fn snapshot(&self, to: &mut Snapshot) -> Result<()>;
}

/// Keeps at most `limit` calls under way, each as a task. A checkpoint waits for them.
pub(super) struct CallStep<C: Caller> {
    caller: C,
    limit: usize,
    is_ordered: bool,
    mailbox: Option<MailboxExecutor<Self>>,
    /// In the order in which they go on; `None` for a call that a later one has overtaken.
    answers: VecDeque<Option<C::Answer>>,
    started: usize,
    emitted: usize,
    /// Each with how many calls had started when it came. It goes on when those have.
    watermarks: VecDeque<(usize, Progress)>,
    /// The input's, when it was last looked at.
    progress: Progress,
}

impl<C: Caller> CallStep<C> {
    pub fn new(caller: C, limit: usize, is_ordered: bool) -> Self {
        Self {
            caller,
            limit,
            is_ordered,
            mailbox: None,
            answers: VecDeque::new(),
            started: 0,
            emitted: 0,
            watermarks: VecDeque::new(),
            progress: Progress::Watermark(Time::MIN),
        }
    }

    /// A watermark follows every call that started before it. Where calls can overtake each other,
    /// none starts after it until it has gone.
    fn pass_watermarks(&mut self, input: &Input, output: &mut Output) -> Result<()> {
        if std::mem::replace(&mut self.progress, input.progress()) != self.progress {
            self.watermarks.push_back((self.started, self.progress));
        }
        while let Some((_, progress)) =
            self.watermarks.pop_front_if(|(started, _)| *started <= self.emitted)
        {
            output.put_progress(progress)?;
        }
        Ok(())
    }

    fn may_start(&self, input: &Input) -> bool {
        let is_behind_watermark = !self.is_ordered && !self.watermarks.is_empty();
        self.started - self.emitted < self.limit && !is_behind_watermark && !input.is_flushing()
    }

    fn file(&mut self, number: usize, answer: C::Answer) {
        let place = if self.is_ordered { number - self.emitted } else { self.answers.len() };
        self.answers.resize_with(self.answers.len().max(place + 1), || None);
        self.answers[place] = Some(answer);
    }
}

impl<C: Caller> Step for CallStep<C> {
    async fn init(&mut self, context: &mut Context) -> Result<()> {
        self.mailbox = Some(context.mailbox()?);
        self.caller.init().await
    }

    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        let ready = self.answers.iter().take_while(|it| it.is_some()).count();
        self.emitted += ready;
        self.caller.put(self.answers.drain(..ready).flatten(), output)?;
        self.pass_watermarks(input, output)?;
        while let Some(mailbox) = self.mailbox.as_ref().filter(|_| self.may_start(input)) {
            let Some(call) = self.caller.next(input, output)? else { return Ok(Flow::NeedInput) };
            let number = self.started;
            self.started += 1;
            mailbox.spawn(call, move |step, answer, _| {
                step.file(number, answer);
                Ok(())
            });
        }
        Ok(Flow::Wait)
    }

    fn can_snapshot(&self) -> bool {
        self.started == self.emitted
    }

    async fn snapshot(&mut self, to: &mut Snapshot) -> Result<()> {
        self.caller.snapshot(to)
    }
}
