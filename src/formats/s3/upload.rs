//! Writes each file as a multipart upload, which nobody can see until a commit completes it.
//!
//! A checkpoint holds the upload's id, the tags of its parts, and the bytes that are too few for a
//! part. So a run can resume on another machine.

use std::collections::{BTreeSet, VecDeque};
use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

use object_store::multipart::PartId;
use object_store::path::Path;
use object_store::{Attribute, Attributes, GetOptions};
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::{Address, Bucket, Buckets, Patience, Request, cancelled};
use crate::error::{Error, Result};
use crate::formats::outlet::{Outlet, Place};
use crate::formats::staged::{Mark, Tidying, Unsynced};

/// All but the last have this size, since some servers insist on that.
const PART_SIZE: usize = 16 << 20;
const MOST_PARTS: usize = 10_000;
const MOST_REQUESTS: usize = 3;
/// How many bytes all the open files of one copy may hold back.
const MOST_HELD: usize = 256 << 20;
/// How long a run that has failed waits for each request that cleans up.
const ABORT_TIMEOUT: Duration = Duration::from_secs(3);
/// An object has its upload's staged name under this key, which tells that it was committed.
const STAGED_NAME: Attribute = Attribute::Metadata(std::borrow::Cow::Borrowed("samovar-upload"));

/// An upload in a checkpoint.
#[derive(Clone, Serialize, Deserialize)]
pub(in crate::formats) struct SavedUpload {
    id: String,
    /// The tag of each part that the server has.
    parts: Vec<String>,
    /// What comes after those.
    #[serde(with = "serde_bytes")]
    rest: Vec<u8>,
}

/// The key of one step's file, or the prefix of its parts.
pub(in crate::formats) struct Uploads(Arc<Shared>);

struct Shared {
    quick: Bucket,
    slow: Bucket,
    name: String,
    key: String,
    cancel: CancellationToken,
    held: AtomicUsize,
    /// Once one abort has had no answer, the others do not wait for the server too.
    is_unreachable: AtomicBool,
}

struct Upload {
    shared: Arc<Shared>,
    key: Path,
    mark: Mark,
    state: SavedUpload,
    sending: VecDeque<Request<PartId>>,
    /// Whether it is to outlive a failure.
    is_kept: bool,
}

impl Shared {
    fn warn_of_leftover(&self, key: &Path) {
        tracing::warn!("an unfinished upload to s3://{}/{key} may be left behind", self.name);
    }
}

impl Uploads {
    pub fn new(buckets: &Buckets, address: Address, cancel: CancellationToken) -> Result<Self> {
        Ok(Self(Arc::new(Shared {
            quick: buckets.open(address.bucket, Patience::Short)?,
            slow: buckets.open(address.bucket, Patience::Long)?,
            name: address.bucket.to_owned(),
            key: address.key.to_owned(),
            cancel,
            held: AtomicUsize::new(0),
            is_unreachable: AtomicBool::new(false),
        })))
    }

    fn key(&self, part: Option<&str>) -> io::Result<Path> {
        let key = format!("{}/{}", self.0.key.trim_end_matches('/'), part.unwrap_or_default());
        Path::parse(key).map_err(io::Error::other)
    }

    fn upload(&self, key: Path, mark: Mark, state: SavedUpload, is_kept: bool) -> Box<dyn Outlet> {
        self.0.held.fetch_add(state.rest.len(), Relaxed);
        let (shared, sending) = (Arc::clone(&self.0), VecDeque::new());
        Box::new(Upload { shared, key, mark, state, sending, is_kept })
    }
}

impl Place for Uploads {
    fn create(&mut self, staged: String, part: Option<String>) -> io::Result<Box<dyn Outlet>> {
        let Shared { quick, cancel, .. } = &*self.0;
        if cancel.is_cancelled() {
            return Err(cancelled());
        }
        let key = self.key(part.as_deref())?;
        let (to, options) =
            (key.clone(), Attributes::from_iter([(STAGED_NAME, staged.clone())]).into());
        let mut request =
            quick.start(|store| async move { store.create_multipart_opts(&to, options).await });
        // The server may have begun it when the run is cancelled, and only its id can abort it.
        let created = request.answer_unless(cancel);
        let Some(created) = created.or_else(|| quick.wait_for(request, ABORT_TIMEOUT)) else {
            self.0.warn_of_leftover(&key);
            return Err(cancelled());
        };
        let id = created?;
        let state = SavedUpload { id, parts: Vec::new(), rest: Vec::new() };
        Ok(self.upload(key, Mark::new(staged, part), state, false))
    }

    /// Parts that were sent after the checkpoint are replaced, or left out of the object.
    fn resume(&self, mut mark: Mark, _: bool, _: &mut Tidying) -> Result<Box<dyn Outlet>> {
        let state = mark
            .upload
            .take()
            .ok_or_else(|| Error::new("it was a local file at the checkpoint"))?;
        Ok(self.upload(self.key(mark.part.as_deref())?, mark, state, true))
    }

    fn is_full(&self) -> bool {
        self.0.held.load(Relaxed) > MOST_HELD
    }
}

impl Upload {
    fn send_rest(&mut self) -> io::Result<()> {
        self.await_parts(MOST_REQUESTS - 1)?;
        let index = self.state.parts.len() + self.sending.len();
        if index == MOST_PARTS {
            return Err(io::Error::other("an object can have 156 GiB at most; use `parts`"));
        }
        let (key, id, bytes) = (self.key.clone(), self.state.id.clone(), self.take_rest());
        self.sending.push_back(
            self.shared
                .slow
                .start(|store| async move { store.put_part(&key, &id, index, bytes.into()).await }),
        );
        Ok(())
    }

    fn take_rest(&mut self) -> Vec<u8> {
        self.shared.held.fetch_sub(self.state.rest.len(), Relaxed);
        std::mem::take(&mut self.state.rest)
    }

    /// Waits until only `most` are under way.
    fn await_parts(&mut self, most: usize) -> io::Result<()> {
        while self.sending.len() > most
            && let Some(mut request) = self.sending.pop_front()
        {
            self.state
                .parts
                .push(request.wait_unless(&self.shared.cancel).map_err(explained)?.content_id);
        }
        Ok(())
    }

    /// Whether the object at its key is this upload.
    fn is_complete(&self, cancel: &CancellationToken) -> bool {
        let (key, options) = (self.key.clone(), GetOptions { head: true, ..GetOptions::default() });
        let mut head = self
            .shared
            .quick
            .start(|store| async move { Ok(store.get_opts(&key, options).await?.attributes) });
        let attributes = head.wait_unless(cancel).unwrap_or_default();
        attributes.get(&STAGED_NAME).is_some_and(|name| name.as_ref() == self.mark.staged)
    }

    /// Whether the server is known to have it no longer.
    fn abort(&self) -> bool {
        let Shared { quick, is_unreachable, .. } = &*self.shared;
        if is_unreachable.load(Relaxed) {
            return false;
        }
        let (key, id) = (self.key.clone(), self.state.id.clone());
        let request = quick.start(|store| async move { store.abort_multipart(&key, &id).await });
        let answer = quick.wait_for(request, ABORT_TIMEOUT);
        is_unreachable.fetch_or(answer.is_none(), Relaxed);
        answer.is_some_and(|it| it.err().is_none_or(|why| why.kind() == ErrorKind::NotFound))
    }
}

/// Adds advice to the failure of an upload that the server no longer has.
fn explained(why: io::Error) -> io::Error {
    if why.to_string().contains("NoSuchUpload") {
        return io::Error::other(format!("{why}; start over (with checkpoints, `--fresh`)"));
    }
    why
}

impl Outlet for Upload {
    fn write(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        self.mark.length += bytes.len() as u64;
        while !bytes.is_empty() {
            let (now, later) = bytes.split_at(bytes.len().min(PART_SIZE - self.state.rest.len()));
            self.state.rest.extend_from_slice(now);
            self.shared.held.fetch_add(now.len(), Relaxed);
            if self.state.rest.len() == PART_SIZE {
                self.send_rest()?;
            }
            bytes = later;
        }
        Ok(())
    }

    fn length(&self) -> u64 {
        self.mark.length
    }

    fn is_settled(&self) -> bool {
        self.sending.is_empty()
    }

    fn settle(&mut self) -> io::Result<()> {
        self.await_parts(0)
    }

    fn close(&mut self) -> io::Result<()> {
        if !self.state.rest.is_empty() || self.mark.length == 0 {
            self.send_rest()?;
        }
        self.settle()
    }

    fn save(&mut self, _: &mut Unsynced) -> Option<Mark> {
        self.is_kept = true;
        let mut mark = self.mark.clone();
        mark.upload = Some(self.state.clone());
        Some(mark)
    }

    fn publish(&mut self, _: bool, _: &mut BTreeSet<PathBuf>) -> Result<()> {
        let (key, id) = (self.key.clone(), self.state.id.clone());
        let parts = self.state.parts.iter().map(|tag| PartId { content_id: tag.clone() }).collect();
        // A run that resumes finds out what became of it. Any other must know before it ends.
        let cancel =
            if self.is_kept { self.shared.cancel.clone() } else { CancellationToken::new() };
        let mut completed = self
            .shared
            .slow
            .start(|store| async move { store.complete_multipart(&key, &id, parts).await });
        // It was completed already if the run has resumed, or if an answer was lost.
        if let Err(why) = completed.wait_unless(&cancel)
            && !self.is_complete(&cancel)
        {
            let name = format!("s3://{}/{}", self.shared.name, self.key);
            return Err(Error::io("write", name, explained(why)));
        }
        self.is_kept = true;
        Ok(())
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        let answered = self.state.parts.len() * PART_SIZE + self.take_rest().len();
        self.sending.clear();
        if self.is_kept {
            return;
        }
        // A part that the server is still storing can outlive the first abort.
        let times = if self.mark.length > answered as u64 { 2 } else { 1 };
        if !(0..times).all(|_| self.abort()) {
            self.shared.warn_of_leftover(&self.key);
        }
    }
}
