//! The server, mounted in a host's app and as the binary.

mod access;
mod command_line;
mod restarts;
mod runs;

use std::time::Duration;

use reqwest::{Method, RequestBuilder};
use samovar::server::{Server, ServerBuilder};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use crate::engine::support::finishes;
use crate::files::Folder;

const TOKEN: &str = "tea-for-two";

const SHORT: &str = "
params: { rows: 10 }
steps:
  - name: numbers
    generate: ${rows}
  - name: even
    filter: n % 2 = 0";

/// Its batches are small, so that a barrier or an end soon gets through.
const ENDLESS: &str = "
params: { api_token: none }
batch_size: 10
steps:
  - name: numbers
    generate: {}
  - name: paced
    throttle: 2000";

/// With `short.yaml` and `endless.yaml` under `served`.
pub fn folder() -> Folder {
    Folder::new().with("served/short.yaml", SHORT).with("served/endless.yaml", ENDLESS)
}

/// Calls the API of a server.
pub struct Client {
    /// The page's address, without a token.
    pub base: String,
    pub token: String,
    pub http: reqwest::Client,
}

/// A server that is mounted under a prefix.
pub struct Mounted {
    pub server: Server,
    client: Client,
    _serving: AbortOnDropHandle<std::io::Result<()>>,
}

impl Mounted {
    pub async fn new(folder: &Folder) -> Self {
        Self::with(folder, |builder| builder).await
    }

    pub async fn with(folder: &Folder, set: impl FnOnce(ServerBuilder) -> ServerBuilder) -> Self {
        let server = set(Server::builder(folder.path("served")).token(TOKEN)).open().await.unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let client = Client::new(&format!("http://{}/etl", listener.local_addr().unwrap()), TOKEN);
        let app: axum::Router = axum::Router::new().nest("/etl", server.router());
        let serving = tokio::spawn(axum::serve(listener, app).into_future());
        Self { server, client, _serving: AbortOnDropHandle::new(serving) }
    }

    pub async fn shut_down(self) {
        finishes(self.server.shutdown(Duration::from_millis(300))).await;
    }
}

impl std::ops::Deref for Mounted {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl Client {
    pub fn new(base: &str, token: &str) -> Self {
        let http = reqwest::Client::builder().no_proxy().build().unwrap();
        Self { base: base.to_owned(), token: token.to_owned(), http }
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, format!("{}/api{path}", self.base)).bearer_auth(&self.token)
    }

    async fn text(&self, path: &str) -> String {
        let response = self.request(Method::GET, path).send().await.unwrap();
        finishes(response.error_for_status().unwrap().text()).await.unwrap()
    }

    pub async fn get(&self, path: &str) -> Value {
        serde_json::from_str(&self.text(path).await).unwrap()
    }

    async fn post(&self, path: &str, body: Value) -> (u16, Value) {
        answer(self.request(Method::POST, path).body(body.to_string())).await
    }

    /// Returns the run's path.
    async fn start(&self, order: Value) -> String {
        let (status, run) = self.post("/runs", order).await;
        assert_eq!(status, 201, "{run}");
        format!("/runs/{}", run["id"])
    }

    /// Returns the run.
    async fn control(&self, run: &str, control: &str) -> Value {
        let (status, run) = self.post(&format!("{run}/{control}"), json!({})).await;
        assert_eq!(status, 200, "{run}");
        run
    }

    /// Follows the run's events until it is as wanted.
    async fn until(&self, run: &str, is_wanted: impl Fn(&Value) -> bool) -> Value {
        let request = self.request(Method::GET, &format!("{run}/events?details=true"));
        let (mut events, mut unread, mut last) =
            (request.send().await.unwrap(), Vec::new(), json!(null));
        finishes(async {
            loop {
                unread.extend(events.chunk().await.unwrap().unwrap_or_else(|| panic!("{last}")));
                while let Some(end) = unread.iter().position(|byte| *byte == b'\n') {
                    let line = Vec::from_iter(unread.drain(..=end));
                    let Some(data) = line.strip_prefix(b"data: ") else { continue };
                    last = serde_json::from_slice(data).unwrap();
                    if is_wanted(&last) {
                        return last.clone();
                    }
                }
            }
        })
        .await
    }

    async fn until_status(&self, run: &str, status: &str) -> Value {
        self.until(run, |it| it["status"] == status).await
    }
}

pub async fn answer(request: RequestBuilder) -> (u16, Value) {
    let response = finishes(request.send()).await.unwrap();
    (response.status().as_u16(), serde_json::from_str(&response.text().await.unwrap()).unwrap())
}

fn short() -> Value {
    json!({ "definition": "short.yaml" })
}

fn endless() -> Value {
    json!({ "definition": "endless.yaml" })
}

fn checkpointed() -> Value {
    json!({ "definition": "endless.yaml", "checkpoint_every": "20ms" })
}

fn has_checkpoint(run: &Value) -> bool {
    run["checkpoints"]["latest"].is_u64()
}

/// All that is in the state folder.
fn stored(folder: &Folder) -> String {
    let files = walkdir::WalkDir::new(folder.path("served/.samovar")).into_iter().flatten();
    let bytes = files.flat_map(|file| std::fs::read(file.path())).flatten();
    String::from_utf8_lossy(&Vec::from_iter(bytes)).into_owned()
}
