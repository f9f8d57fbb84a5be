//! An object store in memory that can be slow, and can fail before or after it has done its work.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::BoxStream;
use samovar::object_store::memory::InMemory;
use samovar::object_store::path::Path;
use samovar::object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta,
    ObjectStore, ObjectStoreExt, PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};
use samovar::{Storage, async_trait};

use crate::world::INJECTED;

/// Its verb, the name of its file, and whether it is the `request` or the `answer`.
pub type Message<'a> = (&'a str, &'a str, &'a str);

#[derive(Default)]
pub struct Fate {
    pub delay: Option<Duration>,
    pub is_lost: bool,
}

#[derive(Clone)]
pub struct Unreliable {
    files: Arc<InMemory>,
    fate: Arc<dyn Fn(Message) -> Fate + Send + Sync>,
}

impl Unreliable {
    pub fn new(fate: impl Fn(Message) -> Fate + Send + Sync + 'static) -> Self {
        Self { files: Arc::default(), fate: Arc::new(fate) }
    }

    pub fn storage(&self) -> Storage {
        Storage::object_store(self.clone())
    }

    pub async fn names(&self) -> Vec<String> {
        self.files.list(None).map(|file| file.unwrap().location.into()).collect().await
    }

    /// What is wrong with the first checkpoint that cannot be read.
    pub async fn damage(&self) -> Option<samovar::Error> {
        let listed = Storage::object_store(Arc::clone(&self.files)).list().await.unwrap();
        listed.into_iter().find_map(Result::err)
    }

    /// The manifests before the latest `kept`, and the data files that none of those names.
    pub async fn litter(&self, kept: usize) -> Vec<String> {
        let names = self.names().await;
        let named = |prefix| names.iter().filter(move |name| name.starts_with(prefix));
        let mut manifests = String::new();
        for name in named("checkpoint-").rev().take(kept) {
            let file = self.files.get(&name.as_str().into()).await.unwrap();
            manifests += &String::from_utf8_lossy(&file.bytes().await.unwrap());
        }
        let unused = named("data-").filter(|name| !manifests.contains(*name));
        named("checkpoint-").rev().skip(kept).chain(unused).cloned().collect()
    }

    async fn request<T>(
        &self,
        verb: &str,
        at: &Path,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        self.travel((verb, at.as_ref(), "request")).await?;
        let done = work.await?;
        self.travel((verb, at.as_ref(), "answer")).await.map(|()| done)
    }

    async fn travel(&self, message: Message<'_>) -> Result<()> {
        let Fate { delay, is_lost } = (self.fate)(message);
        if let Some(delay) = delay {
            tokio::time::sleep(delay).await;
        }
        match is_lost {
            true => Err(Error::Generic { store: "simulated", source: INJECTED.into() }),
            false => Ok(()),
        }
    }
}

#[async_trait]
impl ObjectStore for Unreliable {
    async fn put_opts(&self, at: &Path, bytes: PutPayload, how: PutOptions) -> Result<PutResult> {
        self.request("put", at, self.files.put_opts(at, bytes, how)).await
    }

    async fn get_opts(&self, at: &Path, how: GetOptions) -> Result<GetResult> {
        self.request("get", at, self.files.get_opts(at, how)).await
    }

    fn delete_stream(
        &self,
        paths: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        let store = self.clone();
        let delete = move |path: Result<Path>| {
            let store = store.clone();
            async move {
                let path = path?;
                // As in a folder, removing a file that is not there fails.
                let delete = async {
                    store.files.head(&path).await?;
                    store.files.delete(&path).await
                };
                store.request("delete", &path, delete).await.map(|()| path)
            }
        };
        paths.then(delete).boxed()
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.request("list", &Path::default(), self.files.list_with_delimiter(prefix)).await
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.files.list(prefix)
    }

    async fn put_multipart_opts(
        &self,
        at: &Path,
        how: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        self.files.put_multipart_opts(at, how).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, how: CopyOptions) -> Result<()> {
        self.files.copy_opts(from, to, how).await
    }
}

impl fmt::Display for Unreliable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("simulated")
    }
}

impl fmt::Debug for Unreliable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
