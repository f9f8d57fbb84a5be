//! A bounded mpsc channel between one producer and one consumer, bounded in bytes too.
//!
//! Each pair of step copies has its own, so a gate can hold back one producer and not the others.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::task::{Context, Poll, ready};

use futures::task::AtomicWaker;
use tokio::sync::mpsc;

use super::alignment::Barrier;
use crate::error::{Error, ErrorKind, Result};
use crate::state::{Block, Unread};
use crate::step::{Packet, Progress};

/// A channel takes no more once it holds this much, so it never exceeds it by more than a batch.
const MOST_BYTES: usize = 4 << 20;

/// What travels in a channel. Markers travel in band, so they keep their place among the rows.
pub(crate) enum Element {
    Rows(Packet),
    Progress(Progress),
    Barrier(Barrier),
    /// The producer has finished. A channel that closes without this has failed.
    End,
}

/// An element that waits outside a channel, perhaps on disk.
#[derive(Clone)]
pub(super) enum Queued {
    Rows(Block),
    Progress(Progress),
}

impl Queued {
    pub async fn load(self) -> Result<Element> {
        Ok(match self {
            Self::Rows(block) => Element::Rows(Packet::Batch(block.load().await?)),
            Self::Progress(progress) => Element::Progress(progress),
        })
    }

    /// Idleness is not saved: after a restore, it is found out again.
    pub fn into_unread(self) -> Option<Unread> {
        match self {
            Self::Rows(block) => Some(Unread::Rows(block)),
            Self::Progress(Progress::Watermark(time)) => Some(Unread::Watermark(time)),
            Self::Progress(Progress::Idle) => None,
        }
    }
}

impl From<&Unread> for Queued {
    fn from(unread: &Unread) -> Self {
        match unread {
            Unread::Rows(block) => Self::Rows(block.clone()),
            Unread::Watermark(time) => Self::Progress(Progress::Watermark(*time)),
        }
    }
}

/// How full a channel is.
#[derive(Default)]
pub(crate) struct Depth {
    rows: AtomicUsize,
    bytes: AtomicUsize,
    /// Whether it counts as full, because rows that were drained from it are still waiting.
    is_held: AtomicBool,
    producer: AtomicWaker,
}

struct Message {
    element: Element,
    rows: usize,
    bytes: usize,
}

pub(crate) struct Sender {
    messages: mpsc::Sender<Message>,
    pub depth: Arc<Depth>,
}

pub(crate) struct Receiver {
    messages: mpsc::Receiver<Message>,
    depth: Arc<Depth>,
}

/// Looks at a channel without keeping it open.
pub(crate) struct Level {
    messages: mpsc::WeakSender<Message>,
    depth: Arc<Depth>,
}

/// `capacity` counts batches.
pub(crate) fn channel(capacity: usize) -> (Sender, Receiver) {
    let (sender, receiver) = mpsc::channel(capacity);
    let depth = Arc::new(Depth::default());
    (Sender { messages: sender, depth: Arc::clone(&depth) }, Receiver { messages: receiver, depth })
}

impl Depth {
    pub fn rows(&self) -> u64 {
        self.rows.load(SeqCst) as u64
    }
}

impl Level {
    /// The rows that are waiting, and how full it is.
    pub(super) fn read(&self) -> (u64, f64) {
        let rows = self.depth.rows();
        let Some(sender) = self.messages.upgrade().filter(|_| rows > 0) else { return (rows, 0.0) };
        let in_batches = 1.0 - sender.capacity() as f64 / sender.max_capacity() as f64;
        let in_bytes = self.depth.bytes.load(SeqCst) as f64 / MOST_BYTES as f64;
        (rows, in_batches.max(in_bytes).min(1.0))
    }
}

impl Sender {
    pub(super) fn level(&self) -> Level {
        Level { messages: self.messages.downgrade(), depth: Arc::clone(&self.depth) }
    }

    /// Whether the consumer still wants rows. Wakes the task when that changes or room comes free.
    pub fn poll_open(&self, cx: &Context<'_>) -> bool {
        self.depth.producer.register(cx.waker());
        !self.messages.is_closed()
    }

    /// Whether the producer should make no more rows for now. Those that it has may still be sent.
    pub fn is_held(&self) -> bool {
        self.depth.is_held.load(SeqCst)
    }

    /// Sends what `next` gives, if there is room. An element is taken only once its slot is
    /// certain, so none is ever lost in a send that did not happen.
    pub fn try_send(&self, next: impl FnOnce() -> Option<Element>) -> bool {
        if self.depth.bytes.load(SeqCst) >= MOST_BYTES {
            return false;
        }
        let Ok(slot) = self.messages.try_reserve() else { return false };
        let Some(element) = next() else { return false };
        let (rows, bytes) = match &element {
            Element::Rows(packet) => (packet.rows(), packet.size()),
            _ => (0, 0),
        };
        self.depth.rows.fetch_add(rows, SeqCst);
        self.depth.bytes.fetch_add(bytes, SeqCst);
        slot.send(Message { element, rows, bytes });
        true
    }
}

impl Receiver {
    pub fn hold(&self, is_held: bool) {
        if self.depth.is_held.load(SeqCst) != is_held {
            self.depth.is_held.store(is_held, SeqCst);
            self.depth.producer.wake();
        }
    }

    pub fn poll_receive(&mut self, cx: &mut Context<'_>) -> Poll<Result<Element>> {
        let Some(message) = ready!(self.messages.poll_recv(cx)) else {
            let error = Error::new("a step before this one ended without finishing");
            return Poll::Ready(Err(error.with_kind(ErrorKind::Cancelled)));
        };
        self.depth.rows.fetch_sub(message.rows, SeqCst);
        self.depth.bytes.fetch_sub(message.bytes, SeqCst);
        self.depth.producer.wake();
        Poll::Ready(Ok(message.element))
    }
}

impl Drop for Receiver {
    fn drop(&mut self) {
        self.messages.close();
        self.depth.rows.store(0, SeqCst);
        self.hold(false);
        self.depth.producer.wake();
    }
}
