//! The running half of [`process`](super::process).

use std::pin::Pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use arrow::datatypes::SchemaRef;
use tokio::time::{Instant, Sleep, sleep_until};

use super::AnyError;
use super::process::{Keyed, Options, Timer, Turn};
use super::records::{Fields, Pace, Records};
use crate::error::{Error, Result};
use crate::row::conform::Conformer;
use crate::row::serde::Layout;
use crate::row::{Row, Time};
use crate::state::keyed::{Clock, Key, KeyedState, State, group_hash};
use crate::step::{
    Binder, Bound, Context, Flow, Input, KeyHasher, Output, Packet, Record, Share, Snapshot, Step,
};

pub(super) fn bind<A: Record, K: Key, S: State, O: Record, G, F>(
    key: &Arc<G>,
    f: &Arc<F>,
    options: &Options<K, S, O>,
    binder: &mut Binder,
) -> Bound
where
    G: Fn(&A) -> K + Send + Sync + 'static,
    F: Fn(A, &mut Keyed<K, S, O>) -> Result<(), AnyError> + Send + Sync + 'static,
{
    let (fields, layout, store) =
        (Fields::bind::<A>(binder), Arc::new(Layout::of::<O>()), binder.store());
    let share = share_by(Arc::clone(key), fields.clone(), binder.input());
    let bound = Fields::bound::<A>(&layout).shares([share]).resumable_as("process");
    let bound = if options.on_timer.is_some() { bound.outside_loops() } else { bound };
    let (key, f, options) = (Arc::clone(key), Arc::clone(f), options.clone());
    bound.stage(move || ProcessStep {
        work: Work {
            key: Arc::clone(&key),
            f: Arc::clone(&f),
            records: Records::new(&fields),
            keys: KeyedState::new(&store, options.backend)
                .restoring_expiry(options.time_to_live.is_some()),
            options: options.clone(),
        },
        layout: Arc::clone(&layout),
        pace: Pace::new(),
        watermark: Time::MIN,
        clock: WallClock::new(),
        alarm: None,
    })
}

fn share_by<A: Record, K: Key>(
    key: Arc<impl Fn(&A) -> K + Send + Sync + 'static>,
    fields: Fields,
    input: SchemaRef,
) -> Share {
    let hash = Arc::new(move |packet: &Packet| {
        let mut scratch = Vec::new();
        let mut hash = |record: &A| group_hash(&key(record), &mut scratch);
        if let Some(records) = packet.records::<A>() {
            return records.iter().map(hash).collect();
        }
        let rows = Conformer::new(Arc::clone(&input)).apply(packet.to_batch()?)?;
        // Any copy can reject a row that cannot be read.
        Row::all(&rows).map(|row| fields.read(row).map_or(Ok(0), |record| hash(&record))).collect()
    });
    Share::Hashed(KeyHasher { hash, keys: None })
}

struct ProcessStep<A, K: Key, S, O, G, F> {
    work: Work<A, K, S, O, G, F>,
    layout: Arc<Layout>,
    pace: Pace,
    watermark: Time,
    clock: WallClock,
    /// For the next processing-time timer or expiry.
    alarm: Option<(Time, Pin<Box<Sleep>>)>,
}

struct Work<A, K: Key, S, O, G, F> {
    key: Arc<G>,
    f: Arc<F>,
    options: Options<K, S, O>,
    records: Records<A>,
    keys: KeyedState<K, S>,
}

impl<A: Record, K: Key, S: State, O: Record, G, F> Work<A, K, S, O, G, F>
where
    G: Fn(&A) -> K,
    F: Fn(A, &mut Keyed<K, S, O>) -> Result<(), AnyError>,
{
    /// Takes on up to `count` timers, or if none is due, as many rows.
    fn run(
        &mut self,
        count: usize,
        turn: &mut Turn<O>,
        input: &mut Input,
        output: &mut Output,
    ) -> Result<Flow> {
        for _ in 0..count {
            if !self.fire(turn)? && !self.keys.expire(turn.now)? {
                return self.take_rows(count, turn, input, output);
            }
            if turn.emitted.len() >= output.batch_size() {
                break;
            }
        }
        Ok(Flow::Continue)
    }

    fn take_rows(
        &mut self,
        count: usize,
        turn: &mut Turn<O>,
        input: &mut Input,
        output: &mut Output,
    ) -> Result<Flow> {
        let (key_of, f, most) = (&*self.key, &*self.f, output.batch_size());
        let expires = self.options.time_to_live.map(|duration| turn.now + duration);
        turn.has_due_timer = false;
        for taken in 0..count {
            let Some(record) = self.records.next(input, output)? else {
                return Ok(Flow::NeedInput);
            };
            if taken == 0 {
                turn.emitted.reserve(count);
            }
            let emitted = turn.emitted.len();
            let called = self.keys.with(key_of(&record), |mut slot| {
                if expires.is_some() {
                    slot.review_expiry(turn.now);
                }
                let mut keyed = Keyed { slot, turn };
                let called = f(record, &mut keyed);
                if let Some(time) = expires.filter(|_| keyed.peek().is_some()) {
                    keyed.slot.expire_at(time);
                }
                called
            })?;
            if let Err(error) = called {
                turn.emitted.truncate(emitted);
                self.records.origin().reject(Error::caused_by(error), output)?;
            }
            if turn.has_due_timer || turn.emitted.len() >= most {
                break;
            }
        }
        Ok(Flow::Continue)
    }

    /// Fires one timer, if any is due.
    fn fire(&mut self, turn: &mut Turn<O>) -> Result<bool> {
        let now = if turn.is_ending { Time::MAX } else { turn.now };
        for (clock, until) in [(Clock::Event, turn.watermark), (Clock::Processing, now)] {
            let fired = self.keys.fire(clock, until, |time, mut slot| {
                let Some(on_timer) = &self.options.on_timer else {
                    return Err(Error::new("a timer has fired, and the step has no `on_timer`")
                        .help("add `.on_timer(|timer, key| …)` to it"));
                };
                slot.review_expiry(turn.now);
                let mut keyed = Keyed { slot, turn };
                on_timer(Timer { time, clock }, &mut keyed).map_err(Error::caused_by)?;
                // A timer does not prolong the state's life, but may have begun it.
                if let Some(duration) = self.options.time_to_live
                    && keyed.peek().is_some()
                    && keyed.slot.expires().is_none()
                {
                    keyed.slot.expire_at(keyed.turn.now + duration);
                }
                Ok(())
            })?;
            if fired.transpose()?.is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

impl<A: Record, K: Key, S: State, O: Record, G, F> Step for ProcessStep<A, K, S, O, G, F>
where
    G: Fn(&A) -> K + Send + Sync + 'static,
    F: Fn(A, &mut Keyed<K, S, O>) -> Result<(), AnyError> + Send + Sync + 'static,
{
    async fn init(&mut self, context: &mut Context) -> Result<()> {
        context.restore_keys(&mut self.work.keys).await
    }

    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        let is_ending = input.is_ended() && self.work.records.is_empty();
        // The end of time may come ahead of the end of the input, and would fire a timer that
        // sets the next for ever.
        if is_ending || input.watermark() < Time::MAX {
            self.watermark = input.watermark();
        } else {
            output.hold_watermark(self.watermark);
        }
        let mut turn = Turn {
            emitted: Vec::new(),
            watermark: self.watermark,
            now: self.clock.now(),
            is_ending,
            has_due_timer: false,
        };
        let flow = self
            .pace
            .run(output.batch_size(), |count| self.work.run(count, &mut turn, input, output))?;
        // Channels count a packet by its length, not by the room that it has.
        if turn.emitted.len() < turn.emitted.capacity() / 4 {
            turn.emitted.shrink_to_fit();
        }
        output.put_records(turn.emitted, &self.layout);

        let keys = &mut self.work.keys;
        if flow == Flow::NeedInput && input.is_ended() {
            if !is_ending {
                return Ok(Flow::Continue);
            }
            keys.clear();
            return Ok(Flow::Done);
        }
        keys.make_room().await?;
        let next = keys.next_timer(Clock::Processing)?.into_iter().chain(keys.next_expiry()?).min();
        if next != self.alarm.as_ref().map(|(time, _)| *time) {
            self.alarm = next.map(|time| (time, Box::pin(sleep_until(self.clock.instant(time)))));
        }
        Ok(flow)
    }

    fn poll_ready(&mut self, cx: &mut std::task::Context<'_>) -> Poll<()> {
        match self.alarm.take_if(|(_, sleep)| sleep.as_mut().poll(cx).is_ready()) {
            Some(_) => Poll::Ready(()),
            None => Poll::Pending,
        }
    }

    fn can_snapshot(&self) -> bool {
        self.work.records.is_empty()
    }

    async fn snapshot(&mut self, to: &mut Snapshot) -> Result<()> {
        to.put_keys(&mut self.work.keys).await
    }
}

/// The wall clock, carried on by tokio's. So it never goes back, and it stops when a test pauses.
struct WallClock {
    time: Time,
    at: Instant,
}

impl WallClock {
    fn new() -> Self {
        Self { time: chrono::Utc::now().into(), at: Instant::now() }
    }

    fn now(&self) -> Time {
        self.time + self.at.elapsed()
    }

    /// When it will be `time`; or sooner, if an `Instant` might not reach that far.
    fn instant(&self, time: Time) -> Instant {
        const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);
        let ahead = time.min(self.now() + YEAR).micros().saturating_sub(self.time.micros());
        self.at + Duration::from_micros(ahead.max(0) as u64)
    }
}
