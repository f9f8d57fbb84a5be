//! Closures with state and timers for each key.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use super::AnyError;
use super::process_step;
use crate::error::Result;
use crate::row::Time;
use crate::state::keyed::{Clock, Key, Slot, State, StateBackend};
use crate::step::{Binder, Bound, Record, StepConfig};

/// Calls `f` with each row, in order, and with the state of the key that `key` gives for it.
///
/// A row for which `f` fails goes to `errors`, or else fails the run. What that call emitted is
/// dropped, but what it did to the state and the timers stays.
///
/// ```
/// use samovar::Transformation;
/// use samovar::steps::{Generate, Keyed, process};
///
/// # #[tokio::main] async fn main() -> samovar::Result<()> {
/// let running_total = process(
///     |n: &i64| n % 2,
///     |n, key: &mut Keyed<i64, i64, i64>| {
///         *key.state() += n;
///         let total = *key.state();
///         key.emit(total);
///         Ok(())
///     },
/// );
/// let totals: Vec<i64> = Transformation::new("odd and even")
///     .step("numbers", Generate::new(5))
///     .step("totals", running_total)
///     .collect()
///     .await?;
/// assert_eq!(totals, [1, 2, 4, 6, 9]);
/// # Ok(()) }
/// ```
pub fn process<A: Record, K: Key, S: State, O: Record>(
    key: impl Fn(&A) -> K + Send + Sync + 'static,
    f: impl Fn(A, &mut Keyed<K, S, O>) -> Result<(), AnyError> + Send + Sync + 'static,
) -> Process<K, S, O> {
    let (key, f) = (Arc::new(key), Arc::new(f));
    Process {
        bind: Box::new(move |options, binder| process_step::bind(&key, &f, options, binder)),
        options: Options { on_timer: None, time_to_live: None, backend: StateBackend::default() },
    }
}

/// The step that [`process`] makes: keys `K`, each with state `S`, and output rows `O`.
pub struct Process<K, S, O> {
    /// Hides the types of the closures, which the running half is compiled for.
    bind: Box<BindWith<K, S, O>>,
    options: Options<K, S, O>,
}

type BindWith<K, S, O> = dyn Fn(&Options<K, S, O>, &mut Binder) -> Bound + Send + Sync;
type OnTimer<K, S, O> = dyn Fn(Timer, &mut Keyed<K, S, O>) -> Result<(), AnyError> + Send + Sync;

pub(super) struct Options<K, S, O> {
    pub on_timer: Option<Arc<OnTimer<K, S, O>>>,
    pub time_to_live: Option<Duration>,
    pub backend: StateBackend,
}

impl<K, S, O> Clone for Options<K, S, O> {
    fn clone(&self) -> Self {
        Self { on_timer: self.on_timer.clone(), ..*self }
    }
}

impl<K: Key, S: State, O: Record> Process<K, S, O> {
    /// Calls `f` for each timer that fires, in order of time and then of key. If it fails, the
    /// run does.
    ///
    /// When the input ends, every timer that is left fires: those of event time, then the others.
    #[must_use]
    pub fn on_timer(
        mut self,
        f: impl Fn(Timer, &mut Keyed<K, S, O>) -> Result<(), AnyError> + Send + Sync + 'static,
    ) -> Self {
        self.options.on_timer = Some(Arc::new(f));
        self
    }

    /// Clears a key's state when it has had no row for this long, in processing time. Its timers
    /// still fire.
    #[must_use]
    pub fn time_to_live(mut self, duration: Duration) -> Self {
        self.options.time_to_live = Some(duration);
        self
    }

    /// Sets where the state is kept.
    #[must_use]
    pub fn backend(mut self, backend: StateBackend) -> Self {
        self.options.backend = backend;
        self
    }
}

#[async_trait]
impl<K: Key, S: State, O: Record> StepConfig for Process<K, S, O> {
    async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
        Ok((self.bind)(&self.options, binder))
    }
}

/// A timer that has fired.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Timer {
    /// The time that it was set for.
    pub time: Time,
    /// The kind of time that it waited for.
    pub clock: Clock,
}

/// What the closures of [`process`] work with: one key `K`, its state `S` and its timers, and the
/// output of rows `O`.
pub struct Keyed<'a, K, S, O> {
    pub(super) slot: Slot<'a, K, S>,
    pub(super) turn: &'a mut Turn<O>,
}

/// What the calls of one turn share.
pub(super) struct Turn<O> {
    pub emitted: Vec<O>,
    pub watermark: Time,
    pub now: Time,
    pub is_ending: bool,
    /// Whether a timer has been set for a time that has come already.
    pub has_due_timer: bool,
}

impl<'a, K: Key, S: State, O> Keyed<'a, K, S, O> {
    /// The key.
    #[inline]
    pub fn key(&self) -> &'a K {
        self.slot.key()
    }

    /// The key's state, which starts as the default and is kept until it is
    /// [cleared](Self::clear).
    #[inline]
    pub fn state(&mut self) -> &mut S {
        self.slot.state()
    }

    /// The key's state, if it has any. Unlike [`state`](Self::state), this makes none.
    #[inline]
    pub fn peek(&self) -> Option<&S> {
        self.slot.peek()
    }

    /// Drops the key's state; its timers stay. A key with neither takes no room.
    pub fn clear(&mut self) {
        self.slot.clear();
    }

    /// Puts out a row.
    #[inline]
    pub fn emit(&mut self, row: O) {
        self.turn.emitted.push(row);
    }

    /// How far event time has come. A row from before it is late.
    pub fn watermark(&self) -> Time {
        self.turn.watermark
    }

    /// The wall clock. It is read once for a run of rows, and moves with tokio's clock.
    pub fn processing_time(&self) -> Time {
        self.turn.now
    }

    /// Whether the input has ended, and the timers that were left are firing. Timers that are set
    /// from then on never fire.
    pub fn is_ending(&self) -> bool {
        self.turn.is_ending
    }

    /// Sets a timer that fires when the watermark reaches `time`; if it has, before the next row.
    /// A key has one timer for each time, however often that is set.
    pub fn set_timer(&mut self, time: Time) {
        self.set(Clock::Event, time, self.turn.watermark);
    }

    /// Like [`set_timer`](Self::set_timer), for [processing time](Self::processing_time).
    pub fn set_processing_timer(&mut self, time: Time) {
        self.set(Clock::Processing, time, self.turn.now);
    }

    /// Cancels the key's event-time timer for `time`, if it has one.
    pub fn cancel_timer(&mut self, time: Time) {
        self.slot.cancel_timer(Clock::Event, time);
    }

    /// Cancels the key's processing-time timer for `time`, if it has one.
    pub fn cancel_processing_timer(&mut self, time: Time) {
        self.slot.cancel_timer(Clock::Processing, time);
    }

    fn set(&mut self, clock: Clock, time: Time, reached: Time) {
        // Otherwise a timer that sets the next would keep the run from ending.
        if !self.turn.is_ending {
            self.slot.set_timer(clock, time);
            self.turn.has_due_timer |= time <= reached;
        }
    }
}
