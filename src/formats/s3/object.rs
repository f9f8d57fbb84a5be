//! Finds objects, and reads them in blocks.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read};
use std::ops::Range;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use futures::TryStreamExt;
use object_store::path::Path;
use object_store::{GetOptions, ObjectMeta, ObjectStoreExt};
use twox_hash::XxHash3_64;

use super::{Address, Bucket, Buckets, Patience, Request};
use crate::error::{Error, Result};
use crate::formats::Ranges;
use crate::formats::pattern::{Selection, WILDCARDS};
use crate::formats::ranges::ReadRange;
use crate::formats::stamp::Stamp;

/// Blocks grow from this, so that a look at an object's start fetches little…
const FIRST_BLOCK: u64 = 1 << 20;
/// …to this.
const LARGEST_BLOCK: u64 = 8 << 20;
const MOST_REQUESTS: usize = 4;

/// One version of an object. A read fails once another has replaced it.
pub(in crate::formats) struct Object {
    bucket: Bucket,
    meta: ObjectMeta,
}

impl Object {
    /// The objects that a key, a prefix or a pattern stands for, each with its path. Blocks.
    pub fn find(buckets: &Buckets, address: Address) -> Result<Vec<(String, Self)>> {
        let (bucket, selection) =
            (buckets.open(address.bucket, Patience::Short)?, Selection::new(address.key)?);
        let name = |key: &str| format!("s3://{}/{key}", address.bucket);
        let found =
            list(&bucket, address.key).map_err(|why| Error::io("open", name(address.key), why))?;
        let found = found.into_iter().map(|meta| (meta.location.to_string(), meta)).collect();
        let object = |(key, meta): (String, _)| (name(&key), Self { bucket: bucket.clone(), meta });
        Ok(selection.among(found).into_iter().map(object).collect())
    }

    /// Its bytes from `start` on, fetched ahead of the reader.
    pub fn stream(self: &Arc<Self>, start: u64) -> impl Read + Send + use<> {
        self.blocks(start..self.meta.size, FIRST_BLOCK)
    }

    pub fn ranges(self: &Arc<Self>) -> Ranges {
        Ranges::new(Arc::clone(self), self.meta.size)
    }

    pub fn stamp(&self) -> Stamp {
        // Some servers quote the tag in one answer and not in another.
        let tag = self.meta.e_tag.as_deref().unwrap_or_default().trim_matches('"');
        Stamp { len: self.meta.size, identity: 0, version: XxHash3_64::oneshot(tag.as_bytes()) }
    }

    fn blocks(self: &Arc<Self>, left: Range<u64>, size: u64) -> Blocks {
        Blocks {
            object: Arc::clone(self),
            left,
            size,
            requests: VecDeque::new(),
            block: Bytes::new(),
        }
    }

    fn get(&self, range: Range<u64>) -> Request<Bytes> {
        let (key, if_match) = (self.meta.location.clone(), self.meta.e_tag.clone());
        let options = GetOptions { if_match, range: Some(range.into()), ..GetOptions::default() };
        self.bucket.start(|store| async move { store.get_opts(&key, options).await?.bytes().await })
    }
}

/// The object at `key`; or else those that it may pick as a prefix or a pattern. Blocks.
fn list(bucket: &Bucket, key: &str) -> io::Result<Vec<ObjectMeta>> {
    let wildcard = key.find(WILDCARDS);
    let (prefix, rest) =
        key.split_at(wildcard.map_or(key.len(), |at| key[..at].rfind('/').map_or(0, |it| it + 1)));
    let prefix = Path::parse(prefix).map_err(io::Error::other)?;
    let mut exact = None;
    if wildcard.is_none() && !key.is_empty() && !key.ends_with('/') {
        let key = prefix.clone();
        match bucket.start(|store| async move { store.head(&key).await }).wait() {
            Ok(meta) if meta.size > 0 => return Ok(vec![meta]),
            // Some servers show a folder as an empty object.
            Ok(meta) => exact = Some(meta),
            Err(why) if why.kind() == ErrorKind::NotFound => {}
            Err(why) => return Err(why),
        }
    }
    let is_deep = rest.contains('/') || rest.contains("**");
    let listed = bucket.start(|store| async move {
        match is_deep {
            true => store.list(Some(&prefix)).try_collect().await,
            false => Ok(store.list_with_delimiter(Some(&prefix)).await?.objects),
        }
    });
    // An empty object has no rows, and may only mark a folder or the end of a job.
    let found =
        Vec::from_iter(listed.wait()?.into_iter().filter(|meta: &ObjectMeta| meta.size > 0));
    Ok(if found.is_empty() { Vec::from_iter(exact) } else { found })
}

/// A range of an object, as a series of requests. A single one for all of it would be cut off
/// whenever the reader is held up for long.
struct Blocks {
    object: Arc<Object>,
    /// What has not been asked for.
    left: Range<u64>,
    /// That of the next block.
    size: u64,
    requests: VecDeque<Request<Bytes>>,
    block: Bytes,
}

impl Blocks {
    fn next(&mut self) -> io::Result<Option<Bytes>> {
        let most = if self.size == FIRST_BLOCK { 1 } else { MOST_REQUESTS };
        while self.requests.len() < most && !self.left.is_empty() {
            let end = self.left.end.min(self.left.start + self.size);
            self.requests.push_back(self.object.get(self.left.start..end));
            (self.left.start, self.size) = (end, LARGEST_BLOCK.min(self.size * 2));
        }
        self.requests.pop_front().map(Request::wait).transpose()
    }
}

impl Read for Blocks {
    fn read(&mut self, to: &mut [u8]) -> io::Result<usize> {
        if self.block.is_empty() {
            self.block = self.next()?.unwrap_or_default();
        }
        (&mut self.block).reader().read(to)
    }
}

impl ReadRange for Arc<Object> {
    fn read_range(&self, range: Range<u64>) -> io::Result<Bytes> {
        let mut blocks = self.blocks(range, LARGEST_BLOCK);
        let mut all =
            std::iter::from_fn(|| blocks.next().transpose()).collect::<io::Result<Vec<_>>>()?;
        Ok(if all.len() == 1 { all.swap_remove(0) } else { all.concat().into() })
    }

    fn block_size(&self) -> u64 {
        FIRST_BLOCK
    }
}
