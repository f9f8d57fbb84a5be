//! Where rows enter and leave a task.

use std::sync::{Arc, Mutex};
use std::task::{Poll, ready};

use arrow::array::RecordBatch;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;
use twox_hash::XxHash3_64;

use super::envelope::{Envelope, Post};
use super::ranges::KeySample;
use crate::error::{Error, Result};
use crate::plan::{Cut, Width};
use crate::row::batch;
use crate::state::{Numbering, key_groups};
use crate::step::{Cargo, Flow, Inlet, Input, Output, Route, Stage, Step};
use crate::sync::Lock;

/// About how much an envelope holds.
const ENVELOPE_SIZE: usize = 1 << 20;
/// With many partitions, envelopes are smaller, so that no more than this waits to fill them.
const MOST_HELD: usize = 32 << 20;
/// Each task numbers its rows from a multiple of 2 to this power.
const ROW_BITS: u32 = 48;

/// A source that puts the rows of the fragment's nth exchange on port n + 1.
pub(super) fn intake(
    cut: &Cut,
    fragment: usize,
    envelopes: mpsc::Receiver<Result<Envelope>>,
) -> Stage {
    let links = Vec::from_iter(cut.exchanges_to(fragment).map(|(link, _)| link as i32));
    let envelopes = Mutex::new(Some(envelopes));
    Stage::of(move || Intake {
        links: links.clone(),
        envelopes: envelopes.locked().take(),
        next: None,
    })
}

struct Intake {
    links: Vec<i32>,
    /// `None` after their end.
    envelopes: Option<mpsc::Receiver<Result<Envelope>>>,
    next: Option<Result<Envelope>>,
}

impl Step for Intake {
    async fn process_row(&mut self, _: &mut Input, output: &mut Output) -> Result<Flow> {
        if let Some(envelope) = self.next.take().transpose()? {
            let port = self.links.iter().position(|link| *link == envelope.link);
            let port = port.ok_or_else(|| Error::new("Spark has sent rows of another stage"))?;
            envelope.unpack().try_for_each(|rows| output.put_batch_on(port + 1, rows?))?;
        }
        Ok(if self.envelopes.is_some() { Flow::Wait } else { Flow::Done })
    }

    fn poll_ready(&mut self, cx: &mut std::task::Context<'_>) -> Poll<()> {
        if let Some(envelopes) = self.envelopes.as_mut().filter(|_| self.next.is_none()) {
            self.next = ready!(envelopes.poll_recv(cx));
            self.envelopes.take_if(|_| self.next.is_none());
        }
        Poll::Ready(())
    }
}

/// What one task has sent on one link.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Sent {
    pub link: usize,
    pub rows: u64,
    pub bytes: u64,
    pub sample: KeySample,
    /// Of the keys that decide where its rows go, in whatever order and batches they came.
    pub digest: u64,
}

/// A sink that sends the rows of a link, and at their end adds to `all`.
pub(super) fn outlet(
    cut: &Cut,
    link: usize,
    task: usize,
    post: &Post,
    all: &Arc<Mutex<Vec<Sent>>>,
) -> Stage {
    let inlet = cut.links[link].inlet.clone();
    let partitions = match cut.fragments[cut.ends(&cut.links[link])[1]] {
        Width::Keys(tasks) if matches!(inlet.route, Route::Keys(_)) => tasks,
        _ => 1,
    };
    let (post, all) = (post.clone(), Arc::clone(all));
    Stage::of(move || {
        let mut packer = Packer::new(link, task, partitions, &post);
        packer.first = if matches!(inlet.route, Route::Forward) { task } else { 0 };
        let numbering =
            Numbering { next: (task as i64) << ROW_BITS, ..Numbering::new(&inlet.schema) };
        Outlet { inlet: inlet.clone(), numbering, packer, all: Arc::clone(&all) }
    })
}

struct Outlet {
    inlet: Inlet,
    numbering: Numbering,
    packer: Packer,
    all: Arc<Mutex<Vec<Sent>>>,
}

impl Step for Outlet {
    async fn process_row(&mut self, input: &mut Input, _: &mut Output) -> Result<Flow> {
        if let Some(mut rows) = input.get_batch() {
            let Self { inlet, numbering, packer, .. } = self;
            let hashes = match &inlet.route {
                Route::Keys(keys) => key_groups::hashes(&rows, keys)?,
                // The ranges are known only when all tasks have ended.
                Route::Ranges(order) => {
                    let keys = order.keys(&rows)?;
                    packer.sent.sample.add(&keys);
                    keys.iter().flatten().map(XxHash3_64::oneshot).collect()
                }
                _ => Vec::new(),
            };
            let mix = if inlet.cargo == Cargo::States { u64::max } else { u64::wrapping_add };
            packer.sent.digest = hashes.iter().copied().fold(packer.sent.digest, mix);
            if inlet.cargo == Cargo::NumberedRows {
                rows = numbering.apply(rows)?;
            }
            let count = packer.rows_of.len();
            packer.add(rows, |row| key_groups::owner(hashes[row], count) as usize).await?;
        }
        if input.is_ended() {
            self.packer.flush().await?;
            self.all.locked().push(std::mem::take(&mut self.packer.sent));
            return Ok(Flow::Done);
        }
        Ok(Flow::NeedInput)
    }
}

/// Fills envelopes for each partition. Rows keep their order in each.
pub(super) struct Packer {
    post: Post,
    task: usize,
    /// The number of the first partition.
    first: usize,
    envelopes: i32,
    held: Vec<RecordBatch>,
    held_size: usize,
    /// For each partition, its rows among those held. With one, that is all of them.
    rows_of: Vec<Vec<(usize, usize)>>,
    sent: Sent,
}

impl Packer {
    pub fn new(link: usize, task: usize, partitions: usize, post: &Post) -> Self {
        Self {
            post: post.clone(),
            task,
            first: 0,
            envelopes: 0,
            held: Vec::new(),
            held_size: 0,
            rows_of: vec![Vec::new(); partitions],
            sent: Sent { link, ..Sent::default() },
        }
    }

    /// `partition_of` is asked only if there are several.
    pub async fn add(
        &mut self,
        rows: RecordBatch,
        partition_of: impl Fn(usize) -> usize,
    ) -> Result<()> {
        if self.rows_of.len() > 1 {
            let batch = self.held.len();
            (0..rows.num_rows()).for_each(|row| self.rows_of[partition_of(row)].push((batch, row)));
        }
        self.sent.rows += rows.num_rows() as u64;
        // A row without fields still has a place in a list.
        self.held_size += batch::size(&rows).max(rows.num_rows());
        self.held.push(rows);
        match self.held_size >= MOST_HELD.min(ENVELOPE_SIZE * self.rows_of.len()) {
            true => self.flush().await,
            false => Ok(()),
        }
    }

    pub async fn flush(&mut self) -> Result<()> {
        let (held, is_divided) = (std::mem::take(&mut self.held), self.rows_of.len() > 1);
        self.held_size = 0;
        for partition in 0..self.rows_of.len() {
            let data = match std::mem::take(&mut self.rows_of[partition]) {
                _ if !is_divided && !held.is_empty() => Envelope::pack(&held)?,
                rows if rows.is_empty() => continue,
                rows => Envelope::pack(&[batch::gather(held[0].schema_ref(), &held, &rows)?])?,
            };
            self.sent.bytes += data.len() as u64;
            self.envelopes += 1;
            let [link, task, partition] =
                [self.sent.link, self.task, self.first + partition].map(|it| it as i32);
            self.post
                .send(Envelope { link, task, number: self.envelopes, partition, data })
                .await?;
        }
        Ok(())
    }
}
