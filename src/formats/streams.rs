//! What the path `-` stands for.

use std::io::{self, Read, Write};
use std::sync::{Arc, Mutex};

use bytes::{Buf, Bytes};
use futures::StreamExt;
use futures::stream::BoxStream;
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::sync::Lock;

/// The process's standard input and output, or those that a host gives to one run.
#[derive(Clone, Default)]
pub(crate) struct Streams(Option<Arc<Given>>);

struct Given {
    input: Mutex<Option<Inlet>>,
    output: Mutex<Option<mpsc::Sender<Bytes>>>,
}

/// Its reads block.
struct Inlet {
    chunks: BoxStream<'static, io::Result<Bytes>>,
    rest: Bytes,
    cancel: CancellationToken,
}

/// Its writes block.
struct Outflow {
    to: mpsc::Sender<Bytes>,
    cancel: CancellationToken,
}

impl Streams {
    /// `cancel` ends a read that waits for `input`.
    pub fn new(
        input: BoxStream<'static, io::Result<Bytes>>,
        output: mpsc::Sender<Bytes>,
        cancel: CancellationToken,
    ) -> Self {
        let input = Inlet { chunks: input.fuse().boxed(), rest: Bytes::new(), cancel };
        Self(Some(Arc::new(Given { input: Some(input).into(), output: Some(output).into() })))
    }

    pub(super) fn input(&self) -> io::Result<Box<dyn Read + Send>> {
        let Some(given) = &self.0 else { return Ok(Box::new(io::stdin())) };
        Ok(Box::new(given.input.locked().take().ok_or_else(used_up)?))
    }

    /// `cancel` ends a write that waits for the reader.
    pub(super) fn output(&self, cancel: &CancellationToken) -> io::Result<Box<dyn Write + Send>> {
        let Some(given) = &self.0 else { return Ok(Box::new(io::stdout())) };
        let to = given.output.locked().take().ok_or_else(used_up)?;
        Ok(Box::new(Outflow { to, cancel: cancel.clone() }))
    }
}

impl Read for Inlet {
    fn read(&mut self, to: &mut [u8]) -> io::Result<usize> {
        while self.rest.is_empty() {
            match wait(self.chunks.next(), &self.cancel)? {
                Some(chunk) => self.rest = chunk?,
                None => return Ok(0),
            }
        }
        (&mut self.rest).reader().read(to)
    }
}

impl Write for Outflow {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let sent = wait(self.to.send(Bytes::copy_from_slice(bytes)), &self.cancel)?;
        sent.map(|()| bytes.len()).map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn wait<T>(work: impl Future<Output = T>, cancel: &CancellationToken) -> io::Result<T> {
    let done = Handle::current().block_on(cancel.run_until_cancelled(work));
    done.ok_or_else(|| io::Error::other("the run was cancelled"))
}

fn used_up() -> io::Error {
    io::Error::other("it serves only one step")
}
