//! A bounded mpsc channel between one producer and one consumer, bounded in bytes too.
//!
//! Each pair of step copies has its own, so a gate can hold back one producer and not the others.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::task::{Context, Poll, ready};

use futures::task::AtomicWaker;
use tokio::sync::mpsc;

use crate::error::{Error, ErrorKind, Result};
use crate::step::Packet;

/// A channel takes no more once it holds this much, so it never exceeds it by more than a batch.
const MOST_BYTES: usize = 4 << 20;

/// What travels in a channel. Markers travel in band, so they keep their place among the rows.
pub(crate) enum Element {
    Rows(Packet),
    /// The producer has finished. A channel that closes without this has failed.
    End,
}

/// How full a channel is.
#[derive(Default)]
pub(crate) struct Depth {
    rows: AtomicUsize,
    bytes: AtomicUsize,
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

impl Sender {
    /// Whether the consumer still wants rows. Wakes the task when that changes or room comes free.
    pub fn poll_open(&self, cx: &Context<'_>) -> bool {
        self.depth.producer.register(cx.waker());
        !self.messages.is_closed()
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
            Element::End => (0, 0),
        };
        self.depth.rows.fetch_add(rows, SeqCst);
        self.depth.bytes.fetch_add(bytes, SeqCst);
        slot.send(Message { element, rows, bytes });
        true
    }
}

impl Receiver {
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
        self.depth.producer.wake();
    }
}
