//! What Spark carries: rows whose payload is opaque to it. Between processes they are Arrow IPC.

use std::io::{BufReader, BufWriter, Read, Write};
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BinaryArray, Int32Array, RecordBatch};
use arrow::buffer::{Buffer, OffsetBuffer};
use arrow::datatypes::Int32Type;
use arrow::ipc::reader::{StreamDecoder, StreamReader};
use arrow::ipc::writer::StreamWriter;
use serde::Serialize;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use crate::error::{Error, Result};
use crate::row::batch;

/// How many may wait between a pipe and a task.
pub(super) const WAITING: usize = 4;

/// `driver.py` has the same fields.
#[derive(Default)]
pub(super) struct Envelope {
    /// The position of its link in the cut, or else one of the constants.
    pub link: i32,
    /// The task that sent it, and its place among those that this task sent on this link.
    pub task: i32,
    pub number: i32,
    /// The task that is to get it.
    pub partition: i32,
    pub data: Buffer,
}

impl Envelope {
    /// Has no data, and tells a task its number.
    pub const MARKER: i32 = -1;
    /// What a worker is asked, and last what it has to say.
    pub const NOTE: i32 = -2;
    /// What a worker has logged.
    pub const LOG: i32 = -3;
    /// Spark has done what it was told. If there is data, that says why it could not.
    pub const DONE: i32 = -4;

    pub fn note(task: usize, note: &impl Serialize) -> Result<Self> {
        let mut data = Vec::new();
        crate::state::encode(note, &mut data)?;
        Ok(Self { link: Self::NOTE, task: task as i32, data: data.into(), ..Self::default() })
    }

    /// The data for some batches, which have the same fields.
    pub fn pack(batches: &[RecordBatch]) -> Result<Buffer> {
        let Some(first) = batches.first() else { return Ok(Buffer::default()) };
        let size = batches.iter().map(|it| batch::size(it) / 8 * 9 + 1024).sum();
        let mut writer = StreamWriter::try_new(Vec::with_capacity(size), first.schema_ref())?;
        batches
            .iter()
            .try_for_each(|rows| Ok::<_, Error>(writer.write(&batch::compact(rows)?)?))?;
        Ok(writer.into_inner()?.into())
    }

    pub fn unpack(mut self) -> impl Iterator<Item = Result<RecordBatch>> {
        let mut decoder = StreamDecoder::new();
        std::iter::from_fn(move || decoder.decode(&mut self.data).map_err(Error::from).transpose())
    }

    fn into_row(self) -> Result<RecordBatch> {
        if self.data.len() > i32::MAX as usize {
            return Err(Error::new("a batch is too large for Spark").help("lower `batch_size`"));
        }
        let number = |value: i32| Arc::new(Int32Array::from_value(value, 1)) as ArrayRef;
        let data = BinaryArray::new(OffsetBuffer::from_lengths([self.data.len()]), self.data, None);
        Ok(RecordBatch::try_from_iter_with_nullable([
            ("link", number(self.link), true),
            ("task", number(self.task), true),
            ("number", number(self.number), true),
            ("partition", number(self.partition), true),
            ("data", Arc::new(data), true),
        ])?)
    }

    fn of_row(rows: &RecordBatch, row: usize) -> Result<Self> {
        let column = |at: usize| rows.columns().get(at);
        let number = |at| Some(column(at)?.as_primitive_opt::<Int32Type>()?.value(row));
        let envelope = || {
            let data = column(4)?.as_binary_opt::<i32>()?;
            let (start, len) = (data.value_offsets()[row] as usize, data.value(row).len());
            let data = data.values().slice_with_length(start, len);
            Some(Self {
                link: number(0)?,
                task: number(1)?,
                number: number(2)?,
                partition: number(3)?,
                data,
            })
        };
        envelope().ok_or_else(|| Error::new("Spark has sent rows of an unknown form"))
    }
}

/// The envelopes in a pipe, read by a thread. It calls `at_eof` when the pipe is closed, which may
/// be long after the last of them.
pub(super) fn receive(
    pipe: impl Read + Send + 'static,
    at_eof: impl FnOnce() + Send + 'static,
) -> mpsc::Receiver<Result<Envelope>> {
    let (sender, receiver) = mpsc::channel(WAITING);
    tokio::task::spawn_blocking(move || {
        let mut pipe = BufReader::new(pipe);
        let mut read = || {
            for rows in StreamReader::try_new(&mut pipe, None)? {
                let rows = rows?;
                // What is no longer wanted is still read, so that the writer does not fail.
                (0..rows.num_rows())
                    .for_each(|at| _ = sender.blocking_send(Envelope::of_row(&rows, at)));
            }
            Ok(())
        };
        if let Err(error) = read() {
            _ = sender.blocking_send(Err(error));
        }
        drop(sender);
        _ = std::io::copy(&mut pipe, &mut std::io::sink());
        at_eof();
    });
    receiver
}

/// Has a thread write envelopes to a pipe, until every sender has gone.
pub(super) fn send(pipe: impl Write + Send + 'static) -> (Post, JoinHandle<Result<()>>) {
    let (sender, mut envelopes) = mpsc::channel::<Envelope>(WAITING);
    let writing = tokio::task::spawn_blocking(move || {
        let schema = Envelope::default().into_row()?.schema();
        let mut writer = StreamWriter::try_new(BufWriter::new(pipe), &schema)?;
        while let Some(envelope) = envelopes.blocking_recv() {
            writer.write(&envelope.into_row()?)?;
        }
        writer.finish()?;
        Ok(writer.flush()?)
    });
    (Post(sender), writing)
}

#[derive(Clone)]
pub(super) struct Post(mpsc::Sender<Envelope>);

impl Post {
    pub async fn send(&self, envelope: Envelope) -> Result<()> {
        self.0.send(envelope).await.map_err(|_| Error::new("Spark takes no more rows"))
    }
}
