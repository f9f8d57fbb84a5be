//! Neighbouring concurrent stages, run on all cores with the order of their rows kept.
//!
//! A *lane* is one instance of every stage of the stretch. Each packet gets a number and a lane,
//! and goes through all the stages on one core. Output leaves in the order of the numbers.
//!
//! Packets that take little time are worked on in place. So a small or quiet run has one lane and
//! spawns nothing.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

use tokio::runtime::Handle;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::Blueprint;
use super::channel::Element;
use super::operator::Operator;
use crate::error::{Error, Result};
use crate::row::Time;
use crate::step::{
    Context, Flow, Input, InputSpec, Outcome, Output, OutputSpec, Packet, PortSpec, Progress,
    Slice, Staged, Step, TIME_SLICE,
};

/// Below this, handing a packet to another core costs more than it gains.
const WORTH_SPAWNING: Duration = Duration::from_micros(40);
/// A lane stops at this much output until its turn comes, since one packet can give any amount.
const MOST_OUTPUT: usize = 4 << 20;

pub(crate) struct Stretch {
    blueprints: Arc<[Blueprint]>,
    idle: Vec<Lane>,
    /// Lanes whose input has ended.
    ended: Vec<Lane>,
    lanes: usize,
    most_lanes: usize,
    /// One for each packet whose output has not all left, oldest first.
    slots: VecDeque<Slot>,
    /// The number of the first slot.
    first: u64,
    jobs: JoinSet<(u64, Lane, Work)>,
    /// A job that `poll_ready` saw finish.
    finished: Option<Result<(u64, Lane, Work)>>,
    /// How long recent packets took.
    cost: Duration,
    /// When a job was last told to yield.
    yielded_at: Instant,
    /// The input's progress when it was last looked at.
    progress: Progress,
    cancel: CancellationToken,
}

#[derive(Default)]
struct Slot {
    /// `None` while the lane is at work.
    work: Option<Work>,
    /// The lane, if it has more output to give for this packet.
    stalled: Option<Lane>,
    /// What followed the packet.
    progress: Vec<Progress>,
}

/// What a lane is given.
enum Feed {
    Rows(Packet),
    /// Has each stage put out what it holds back, for a checkpoint.
    Flush,
    End,
}

/// What a lane did in one go.
struct Work {
    /// Each packet with the stretch's port for it.
    output: Vec<(usize, Packet)>,
    /// Whether the lane has more to give.
    has_more: Result<bool>,
    took: Duration,
}

struct Lane {
    stages: Vec<LaneStage>,
    is_initialised: bool,
    /// Whether it has had rows since it was flushed.
    may_hold_rows: bool,
}

struct LaneStage {
    operator: Operator,
    /// From the stage before.
    waiting: VecDeque<Feed>,
    /// The stretch's port for this stage's port 0; its other ports follow.
    first_port: usize,
    has_ended: bool,
}

impl Stretch {
    /// An operator that has the ports of all the `blueprints`, one stage's after another's.
    pub fn operator(blueprints: Vec<Blueprint>) -> Result<Operator> {
        let count = blueprints.iter().map(|blueprint| blueprint.output.ports.len()).sum();
        let ports = vec![PortSpec::INNER; count];
        let output = Arc::new(OutputSpec {
            ports,
            errors: None,
            batch_size: usize::MAX,
            is_blocking: true,
            is_in_loop: false,
        });
        let blueprints: Arc<[Blueprint]> = blueprints.into();
        let stretch = Self {
            idle: vec![Lane::new(&blueprints)?],
            blueprints: Arc::clone(&blueprints),
            ended: Vec::new(),
            lanes: 1,
            most_lanes: Handle::current().metrics().num_workers(),
            slots: VecDeque::new(),
            first: 0,
            jobs: JoinSet::new(),
            finished: None,
            cost: Duration::ZERO,
            yielded_at: Instant::now(),
            progress: Progress::Watermark(Time::MIN),
            cancel: CancellationToken::new(),
        };
        Ok(blueprints[0].around(Box::new(stretch), &[InputSpec::default()], &output))
    }

    fn has_room(&self) -> bool {
        self.slots.len() < self.most_lanes * 2
            && (!self.idle.is_empty() || self.lanes < self.most_lanes)
    }

    fn unflushed_lane(&self) -> Option<usize> {
        self.idle.iter().position(|lane| lane.may_hold_rows)
    }

    /// Gives the last idle lane, or a new one, something to do.
    async fn start(&mut self, feed: Feed) -> Result<()> {
        if self.idle.is_empty() {
            self.idle.push(Lane::new(&self.blueprints)?);
            self.lanes += 1;
        }
        if let Some(lane) = self.idle.last_mut() {
            lane.may_hold_rows = matches!(feed, Feed::Rows(_));
            lane.stages[0].waiting.push_back(feed);
        }
        self.slots.push_back(Slot::default());
        self.work(self.first + self.slots.len() as u64 - 1).await;
        Ok(())
    }

    /// Sets the last idle lane to work for slot `number`.
    async fn work(&mut self, number: u64) {
        if self.cost < WORTH_SPAWNING || self.most_lanes == 1 {
            // The lane stays where `dispose` finds it, in case this future is dropped.
            let Some(lane) = self.idle.last_mut() else { return };
            let work = lane.work().await;
            if let Some(lane) = self.idle.pop() {
                self.file(number, lane, work);
            }
        } else if let Some(mut lane) = self.idle.pop() {
            let cancel = self.cancel.clone();
            // A worker that goes from one short job to the next looks at its timers and sockets only
            // every 61 of them, unless one yields.
            let yields = self.yielded_at.elapsed() >= TIME_SLICE / 2;
            if yields {
                self.yielded_at = Instant::now();
            }
            self.jobs.spawn(async move {
                if yields {
                    tokio::task::yield_now().await;
                }
                let work = cancel.run_until_cancelled(lane.work()).await;
                let cancelled = || Work {
                    output: Vec::new(),
                    has_more: Err(Error::cancelled()),
                    took: Duration::ZERO,
                };
                (number, lane, work.unwrap_or_else(cancelled))
            });
        }
    }

    fn file(&mut self, number: u64, lane: Lane, work: Work) {
        self.cost = (self.cost + work.took) / 2;
        let slot = &mut self.slots[(number - self.first) as usize];
        match work.has_more {
            Ok(false) if lane.stages[0].has_ended => self.ended.push(lane),
            Ok(false) => self.idle.push(lane),
            _ => slot.stalled = Some(lane),
        }
        slot.work = Some(work);
    }

    fn next_finished(&mut self) -> Option<Result<(u64, Lane, Work)>> {
        self.finished.take().or_else(|| Some(self.jobs.try_join_next()?.map_err(Error::from)))
    }
}

impl Step for Stretch {
    async fn init(&mut self, _: &mut Context) -> Result<()> {
        self.idle[0].init().await
    }

    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        while let Some(finished) = self.next_finished() {
            let (number, lane, work) = finished?;
            self.file(number, lane, work);
        }
        if std::mem::replace(&mut self.progress, input.progress()) != self.progress {
            match self.slots.back_mut() {
                Some(slot) => slot.progress.push(self.progress),
                None => output.put_progress(self.progress)?,
            }
        }
        if self.has_room()
            && !input.is_flushing()
            && let Some(packet) = input.get_packet()
        {
            self.start(Feed::Rows(packet)).await?;
        }
        while input.is_flushing()
            && let Some(lane) = self.unflushed_lane()
        {
            self.idle[lane..].rotate_left(1);
            self.start(Feed::Flush).await?;
        }
        // A lane may hold rows back, as a partial aggregate does, until it is told of the end.
        while input.is_ended() && !self.idle.is_empty() {
            self.start(Feed::End).await?;
        }
        if let Some(work) = self.slots.front_mut().and_then(|slot| slot.work.take()) {
            work.output.into_iter().for_each(|(port, packet)| output.stage(port, packet));
            if work.has_more? {
                self.idle.extend(self.slots[0].stalled.take());
                self.work(self.first).await;
            } else {
                let progress = self.slots.pop_front().into_iter().flat_map(|slot| slot.progress);
                self.first += 1;
                progress.into_iter().try_for_each(|progress| output.put_progress(progress))?;
            }
        }
        Ok(match self.slots.front() {
            Some(Slot { work: Some(_), .. }) => Flow::Continue,
            None if input.is_ended() && !self.idle.is_empty() => Flow::Continue,
            _ if input.is_flushing() && self.unflushed_lane().is_some() => Flow::Continue,
            _ if input.is_flushing() => Flow::Wait,
            Some(_) if input.is_ended() || !self.has_room() => Flow::Wait,
            _ => Flow::NeedInput,
        })
    }

    fn poll_ready(&mut self, cx: &mut std::task::Context<'_>) -> Poll<()> {
        if self.finished.is_none()
            && !self.jobs.is_empty()
            && let Poll::Ready(finished) = self.jobs.poll_join_next(cx)
        {
            self.finished = finished.map(|finished| finished.map_err(Error::from));
        }
        if self.finished.is_some() { Poll::Ready(()) } else { Poll::Pending }
    }

    fn can_snapshot(&self) -> bool {
        self.slots.is_empty() && self.unflushed_lane().is_none()
    }

    async fn dispose(&mut self, outcome: &Outcome) -> Result<()> {
        self.cancel.cancel();
        let mut lanes: Vec<Lane> = self.idle.drain(..).chain(self.ended.drain(..)).collect();
        lanes.extend(self.slots.drain(..).filter_map(|slot| slot.stalled));
        lanes.extend(self.finished.take().and_then(Result::ok).map(|(_, lane, _)| lane));
        while let Some(finished) = self.jobs.join_next().await {
            lanes.extend(finished.ok().map(|(_, lane, _)| lane));
        }
        let mut result = Ok(());
        for stage in lanes.iter_mut().flat_map(|lane| &mut lane.stages) {
            result = result.and(stage.operator.dispose(outcome).await);
        }
        result
    }
}

impl Lane {
    fn new(blueprints: &[Blueprint]) -> Result<Self> {
        let mut ports = 0;
        let stages = blueprints.iter().map(|blueprint| {
            let first_port = ports;
            ports += blueprint.output.ports.len();
            Ok(LaneStage {
                operator: blueprint.build(None)?,
                waiting: VecDeque::new(),
                first_port,
                has_ended: false,
            })
        });
        Ok(Self {
            stages: stages.collect::<Result<_>>()?,
            is_initialised: false,
            may_hold_rows: false,
        })
    }

    async fn init(&mut self) -> Result<()> {
        self.is_initialised = true;
        let inits = self.stages.iter_mut().map(|stage| stage.operator.init());
        futures::future::join_all(inits).await.into_iter().collect()
    }

    async fn work(&mut self) -> Work {
        let (start, mut output) = (Instant::now(), Vec::new());
        let has_more = self.advance(&mut output).await;
        Work { output, has_more, took: start.elapsed() }
    }

    /// Runs the stages, the most downstream first, until all need input or `output` is full.
    async fn advance(&mut self, output: &mut Vec<(usize, Packet)>) -> Result<bool> {
        if !self.is_initialised {
            self.init().await?;
        }
        let (mut size, mut slice) = (0, Slice::start());
        let last = self.stages.len() - 1;
        let mut position = last;
        while size < MOST_OUTPUT {
            let (upstream, downstream) = self.stages.split_at_mut(position + 1);
            let stage = &mut upstream[position];
            if !stage.take_turn().await? {
                let Some(before) = position.checked_sub(1) else { return Ok(false) };
                position = before;
                continue;
            }
            while let Some(Staged::Rows(port, packet)) = stage.operator.output.take_staged() {
                match downstream.first_mut() {
                    Some(next) if port == 0 => next.waiting.push_back(Feed::Rows(packet)),
                    _ => {
                        size += packet.size();
                        output.push((stage.first_port + port, packet));
                    }
                }
            }
            let has_flushed = stage.operator.input.is_flushing && stage.operator.wants(0);
            stage.operator.input.is_flushing &= !has_flushed;
            if let Some(next) = downstream.first_mut() {
                next.waiting.extend(has_flushed.then_some(Feed::Flush));
                next.waiting.extend(stage.operator.is_finished().then_some(Feed::End));
                position += 1;
            }
            slice.end_turn().await;
        }
        Ok(true)
    }
}

impl LaneStage {
    /// Whether there was anything to do.
    async fn take_turn(&mut self) -> Result<bool> {
        if self.operator.wants(0)
            && let Some(feed) = self.waiting.pop_front()
        {
            self.has_ended = matches!(feed, Feed::End);
            match feed {
                Feed::Rows(packet) => self.operator.receive(0, Element::Rows(packet))?,
                Feed::Flush => self.operator.start_flushing(),
                Feed::End => self.operator.receive(0, Element::End)?,
            }
        }
        match self.operator.flow() {
            Flow::Continue => self.operator.run().await.map(|()| true),
            Flow::NeedInput | Flow::NeedPort(_) => Ok(false),
            Flow::Done if self.has_ended => Ok(false),
            other => self
                .operator
                .blame(Err(Error::new(format!("a concurrent stage cannot return {other:?} here")))),
        }
    }
}
