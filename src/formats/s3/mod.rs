//! Objects in S3-compatible storage, for threads that may block. The requests themselves are tasks
//! of the runtime, so several are under way at once, and all end when it does.

#[cfg(feature = "s3")]
mod connect;
mod object;
mod upload;

use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use object_store::ObjectStore;
use object_store::multipart::MultipartStore;
use object_store::path::Path;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

#[cfg(feature = "s3")]
use connect::connect;
pub(super) use object::Object;
pub(super) use upload::{SavedUpload, Uploads};

use crate::error::{Error, Result};
use crate::sync::Lock;

/// `s3://bucket/key`, where the key may be a prefix or a pattern.
#[derive(Clone, Copy)]
pub(crate) struct Address<'a> {
    bucket: &'a str,
    pub key: &'a str,
}

impl<'a> Address<'a> {
    /// `None` for any other path.
    pub fn parse(path: &'a str) -> Result<Option<Self>> {
        let Some(rest) = path.strip_prefix("s3://") else { return Ok(None) };
        let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
        let is_plain = |it: char| it.is_ascii_alphanumeric() || "._-".contains(it);
        if cfg!(not(feature = "s3")) {
            return Err(without_the_feature());
        }
        // What is there instead may be a password.
        if !bucket.starts_with(|it: char| it.is_ascii_alphanumeric())
            || !bucket.chars().all(is_plain)
        {
            return Err(Error::invalid("`s3://` is not followed by the name of a bucket").help(
                "write `s3://bucket/key`; the server and the credentials are `AWS_…` variables",
            ));
        }
        if key.starts_with('/') || Path::parse(key).is_err() {
            return Err(Error::invalid(format!(
                "the key of `{path}` has a control character, or a part that is empty, `.` or `..`"
            )));
        }
        Ok(Some(Self { bucket, key }))
    }
}

/// The value of a transformation's variable, if it has one.
type Variable = dyn Fn(&str) -> Option<String> + Send + Sync;

/// The buckets that one step uses. Nothing is read or contacted until one is asked for.
#[derive(Clone)]
pub(crate) struct Buckets {
    variable: Arc<Variable>,
    opened: Arc<Mutex<HashMap<(String, Patience), Bucket>>>,
}

/// How long a request may take.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Patience {
    Short,
    /// For sending a part of an upload, and for completing one.
    Long,
}

trait Store: ObjectStore + MultipartStore {}

impl<T: ObjectStore + MultipartStore> Store for T {}

#[derive(Clone)]
struct Bucket {
    store: Arc<dyn Store>,
    /// The credentials, which no message may show.
    secrets: Arc<[String]>,
    runtime: Handle,
}

/// Dropping it ends the request.
struct Request<T>(AbortOnDropHandle<io::Result<T>>);

impl Buckets {
    /// Settings that `variable` does not give come from the environment.
    pub fn new(variable: impl Fn(&str) -> Option<String> + Send + Sync + 'static) -> Self {
        Self { variable: Arc::new(variable), opened: Arc::default() }
    }

    /// What is below an address, as a store of its own.
    #[cfg(feature = "cli")]
    pub fn store(&self, address: Address) -> Result<impl ObjectStore + use<>> {
        let store: Arc<dyn ObjectStore> = self.open(address.bucket, Patience::Long)?.store;
        let prefix = Path::parse(address.key).map_err(Error::caused_by)?;
        Ok(object_store::prefix::PrefixStore::new(store, prefix))
    }

    fn open(&self, name: &str, patience: Patience) -> Result<Bucket> {
        let (mut opened, key) = (self.opened.locked(), (name.to_owned(), patience));
        if let Some(bucket) = opened.get(&key) {
            return Ok(bucket.clone());
        }
        let bucket = connect(name, &*self.variable, patience)?;
        Ok(opened.entry(key).or_insert(bucket).clone())
    }
}

#[cfg(not(feature = "s3"))]
fn connect(_: &str, _: &Variable, _: Patience) -> Result<Bucket> {
    Err(without_the_feature())
}

fn without_the_feature() -> Error {
    Error::invalid("this build cannot use `s3://` paths").help("build with the feature `s3`")
}

impl Bucket {
    fn start<T, F>(&self, request: impl FnOnce(Arc<dyn Store>) -> F) -> Request<T>
    where
        T: Send + 'static,
        F: Future<Output = object_store::Result<T>> + Send + 'static,
    {
        let (request, secrets) = (request(Arc::clone(&self.store)), Arc::clone(&self.secrets));
        let task =
            self.runtime.spawn(async move { request.await.map_err(|it| failure(&it, &secrets)) });
        Request(AbortOnDropHandle::new(task))
    }

    /// `None` if there is no answer in time. It keeps its own, since the runtime may not be running.
    fn wait_for<T: Send + 'static>(
        &self,
        request: Request<T>,
        time: Duration,
    ) -> Option<io::Result<T>> {
        let (answer, answered) = mpsc::channel();
        let relay = self.runtime.spawn(async move { _ = answer.send(request.0.await) });
        let _relay = AbortOnDropHandle::new(relay);
        answered.recv_timeout(time).ok()?.ok()
    }
}

impl<T> Request<T> {
    fn wait(mut self) -> io::Result<T> {
        self.wait_unless(&CancellationToken::new())
    }

    fn wait_unless(&mut self, cancel: &CancellationToken) -> io::Result<T> {
        self.answer_unless(cancel).unwrap_or_else(|| Err(cancelled()))
    }

    /// After `None` the request is still under way.
    fn answer_unless(&mut self, cancel: &CancellationToken) -> Option<io::Result<T>> {
        let ended = futures::executor::block_on(cancel.run_until_cancelled(&mut self.0))?;
        Some(ended.unwrap_or_else(|why| Err(io::Error::other(Error::from(why)))))
    }
}

fn cancelled() -> io::Error {
    io::Error::other(Error::cancelled())
}

/// Only the code and the message of a server's answer are kept, since the rest can quote the request
/// with its token.
fn failure(why: &object_store::Error, secrets: &[String]) -> io::Error {
    let all = why.to_string();
    let element = |name: &str| {
        Some(all.split_once(&format!("<{name}>"))?.1.split_once(&format!("</{name}>"))?.0)
    };
    let answer = element("Code").map(|code| match element("Message") {
        Some(message) => format!("{code}: {}", message.trim_end_matches('.')),
        None => code.to_owned(),
    });
    let (kind, text) = match (why, answer) {
        (object_store::Error::Precondition { .. }, _) => {
            (ErrorKind::Other, "it was replaced while it was being read".into())
        }
        (object_store::Error::NotFound { .. }, answer) => {
            (ErrorKind::NotFound, answer.unwrap_or("there is no such object".into()))
        }
        (object_store::Error::PermissionDenied { .. }, answer) => {
            let answer = answer.unwrap_or("access is denied".into());
            (ErrorKind::PermissionDenied, format!("{answer}; check the `AWS_…` credentials"))
        }
        (_, Some(answer)) => (ErrorKind::Other, answer),
        (_, None) => {
            // What a user can act on, such as a refused connection, is the last of the causes.
            let cause =
                std::iter::successors(Some(why as &dyn std::error::Error), |it| it.source());
            let cause = cause.last().map(ToString::to_string).filter(|it| !all.contains(it));
            (ErrorKind::Other, cause.map_or(all.clone(), |cause| format!("{all}: {cause}")))
        }
    };
    io::Error::new(kind, secrets.iter().fold(text, |text, secret| text.replace(secret, "…")))
}
