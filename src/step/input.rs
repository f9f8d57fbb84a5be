//! A step's inbox.

use std::any::{Any, TypeId};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;

use super::packet::{Packet, Record, Records};
use super::{Progress, Watermarks};
use crate::error::Result;
use crate::row::conform::Conformer;
use crate::row::{Row, Time};

/// The rows that are waiting for a step. Nothing here waits: when it is empty, return
/// [`Flow::NeedInput`](super::Flow::NeedInput).
///
/// Its methods read the first port. A step with several inputs reaches the others through
/// [`port`](Self::port).
///
/// ```
/// use samovar::{Flow, Input, Output, Result, Step};
///
/// /// Holds its first input back until the second has ended.
/// struct After;
///
/// impl Step for After {
///     async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
///         input.port(1).get_batch();
///         if !input.port(1).is_ended() {
///             return Ok(Flow::NeedPort(1));
///         }
///         if let Some(rows) = input.get_batch() {
///             output.put_batch(rows)?;
///         }
///         Ok(Flow::NeedInput)
///     }
/// }
/// ```
pub struct Input {
    ports: Vec<InputPort>,
    watermarks: Watermarks,
    pub(crate) is_flushing: bool,
}

/// One input of a step. Several hops may lead to it; each keeps its own order.
pub struct InputPort {
    conformer: Option<Conformer>,
    record: Option<TypeId>,
    staged: Option<Packet>,
    /// How many rows of `staged` have been read.
    taken: usize,
    is_closed: bool,
    /// Rows read since the count was last collected.
    read: usize,
}

#[derive(Clone, Default)]
pub(crate) struct InputSpec {
    /// The fields that the step was bound to. With `None`, packets pass as they are.
    pub schema: Option<SchemaRef>,
    /// The [`Record`] type that the step takes without a trip through Arrow.
    pub record: Option<TypeId>,
    /// Ports of one group are idle together.
    pub group: Option<usize>,
}

impl Input {
    pub(crate) fn new(specs: &[InputSpec]) -> Self {
        let port = |spec: &InputSpec| InputPort {
            conformer: spec.schema.clone().map(Conformer::new),
            record: spec.record,
            staged: None,
            taken: 0,
            is_closed: false,
            read: 0,
        };
        Self {
            ports: specs.iter().map(port).collect(),
            watermarks: Watermarks::new(specs.iter().map(|spec| spec.group)),
            is_flushing: false,
        }
    }

    /// The next row, if one is waiting.
    pub fn get_row(&mut self) -> Option<Row<'_>> {
        self.ports.first_mut()?.get_row()
    }

    /// The waiting rows, if there are any. A batch is never empty.
    pub fn get_batch(&mut self) -> Option<RecordBatch> {
        self.ports.first_mut()?.get_batch()
    }

    /// What the stage before this one [put](super::Output::put_item), if that is waiting.
    pub fn get_item<T: Any>(&mut self) -> Option<T> {
        let is_it = |it: &mut Packet| matches!(it, Packet::Item { item, .. } if item.is::<T>());
        match self.ports.first_mut()?.staged.take_if(is_it)? {
            Packet::Item { item, .. } => item.downcast().ok().map(|item| *item),
            _ => None,
        }
    }

    /// Whether every port has ended and been read to its end.
    pub fn is_ended(&self) -> bool {
        self.ports.iter().all(InputPort::is_ended)
    }

    /// How far event time has come: the least watermark of the ports, or [`Time::MAX`] once they
    /// have ended. It changes only while no row is waiting, and the step then gets a turn.
    pub fn watermark(&self) -> Time {
        if self.is_ended() { Time::MAX } else { self.watermarks.least() }
    }

    /// Whether a checkpoint is waiting for the step to [be able](super::Step::can_snapshot) to
    /// take its snapshot.
    pub fn is_flushing(&self) -> bool {
        self.is_flushing
    }

    /// A port, numbered in the order of [`Ports`](super::Ports).
    ///
    /// # Panics
    /// If the step has no such port.
    pub fn port(&mut self, port: usize) -> &mut InputPort {
        &mut self.ports[port]
    }

    pub(crate) fn progress(&self) -> Progress {
        self.watermarks.progress()
    }

    pub(crate) fn watermark_of(&self, port: usize) -> Time {
        self.watermarks.of(port)
    }

    pub(crate) fn note(&mut self, port: usize, progress: Progress) {
        self.watermarks.update(port, progress);
    }

    pub(crate) fn close(&mut self, port: usize) {
        self.ports[port].is_closed = true;
        self.watermarks.end(port);
    }

    /// Whether every port has had its end marker.
    pub(crate) fn is_closed(&self) -> bool {
        self.ports.iter().all(|port| port.is_closed)
    }

    pub(crate) fn ports(&self) -> &[InputPort] {
        &self.ports
    }

    /// The waiting values, if they came as `T`s rather than as a batch.
    pub(crate) fn get_records<T: Record>(&mut self) -> Option<Vec<T>> {
        let port = self.ports.first_mut()?;
        let Packet::Records(records) =
            port.staged.take_if(|it| matches!(it, Packet::Records(_)))?
        else {
            return None;
        };
        port.read += records.rows();
        (records as Box<dyn Any>).downcast::<Records<T>>().ok().map(|records| records.values)
    }

    pub(crate) fn get_packet(&mut self) -> Option<Packet> {
        self.ports.first_mut()?.staged.take()
    }

    /// The rows read since the last call. Lets go of batches that have been read to their end.
    pub(crate) fn collect_count(&mut self) -> u64 {
        let count = |port: &mut InputPort| {
            if port.is_empty() {
                port.staged = None;
            }
            std::mem::take(&mut port.read) as u64
        };
        self.ports.iter_mut().map(count).sum()
    }
}

impl InputPort {
    /// The next row, if one is waiting.
    pub fn get_row(&mut self) -> Option<Row<'_>> {
        let Some(Packet::Batch(batch)) = &self.staged else { return None };
        let index = self.taken;
        (index < batch.num_rows()).then(|| {
            self.taken += 1;
            self.read += 1;
            Row { batch, index }
        })
    }

    /// The waiting rows, if there are any. A batch is never empty.
    pub fn get_batch(&mut self) -> Option<RecordBatch> {
        let Packet::Batch(batch) = self.staged.take_if(|it| matches!(it, Packet::Batch(_)))? else {
            return None;
        };
        let left = batch.num_rows() - self.taken;
        self.read += left;
        (left > 0).then(|| if self.taken == 0 { batch } else { batch.slice(self.taken, left) })
    }

    /// Whether it has ended and been read to its end.
    pub fn is_ended(&self) -> bool {
        self.is_closed && self.is_empty()
    }

    pub(crate) fn is_empty(&self) -> bool {
        match &self.staged {
            Some(Packet::Batch(batch)) => self.taken == batch.num_rows(),
            other => other.is_none(),
        }
    }

    /// Stages a packet in the form that the step was bound to. The port must be empty.
    pub(crate) fn push(&mut self, packet: Packet) -> Result<()> {
        let is_own_type = |records: &dyn Any| Some(records.type_id()) == self.record;
        self.taken = 0;
        self.staged = Some(match (&mut self.conformer, packet) {
            (None, packet) => packet,
            (_, Packet::Records(records)) if is_own_type(&*records) => Packet::Records(records),
            (Some(conformer), Packet::Batch(batch)) => Packet::Batch(conformer.apply(batch)?),
            (Some(conformer), other) => Packet::Batch(conformer.apply(other.to_batch()?)?),
        });
        Ok(())
    }

    /// The waiting rows, which stay.
    pub(crate) fn peek(&self) -> Result<Option<RecordBatch>> {
        let batch = self.staged.as_ref().map(Packet::to_batch).transpose()?;
        Ok(batch.map(|batch| batch.slice(self.taken, batch.num_rows() - self.taken)))
    }
}
