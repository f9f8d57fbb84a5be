//! An HTTP API and a page that start, watch and control the runs of the definitions in a folder.
//!
//! It is what `samovar serve` serves, as a router that a host can mount.
//!
//! ```no_run
//! use std::time::Duration;
//! use samovar::server::Server;
//!
//! # #[tokio::main] async fn main() -> samovar::Result<()> {
//! let server = Server::builder("pipelines").max_runs(4).open().await?;
//! let app = axum::Router::new().nest("/etl", server.router());
//! println!("http://127.0.0.1:3000/etl?token={}", server.token());
//! axum::serve(tokio::net::TcpListener::bind("127.0.0.1:3000").await?, app).await?;
//! server.shutdown(Duration::from_secs(5)).await;
//! # Ok(()) }
//! ```

// The `api` lets in what `access` allows. The `runner` starts what the `catalog` loads, and keeps
// each run's `record` in the `history`. While a run is `live`, its `timeline` grows, and a `view` of
// it goes to the `page`.

mod access;
mod api;
mod catalog;
mod history;
mod live;
mod metrics;
mod openapi;
mod page;
mod record;
mod refusal;
mod request;
mod runner;
mod runs;
mod schedules;
mod timeline;
mod view;
mod warnings;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use tokio_util::sync::DropGuard;

use self::access::Access;
#[cfg(feature = "cli")]
pub(crate) use self::live::Live;
use self::runner::Runner;
use self::runs::Runs;
use self::schedules::Schedules;
pub use self::warnings::Warnings;
use crate::error::Result;
use crate::job::Registry;
use crate::kettle::Project;
use crate::runtime::Engine;
use crate::text::secrets::Secrets;

/// The runs, the history and the schedules of one folder.
///
/// Clones and routers refer to the same server. Dropping the last of them cancels its runs.
#[derive(Clone)]
pub struct Server(Arc<Shared>);

struct Shared {
    access: Access,
    runs: Arc<Runs>,
    /// `None` if it only shows a run that was started elsewhere.
    folder: Option<Folder>,
}

struct Folder {
    runner: Arc<Runner>,
    schedules: Arc<Schedules>,
    _cancels_when_dropped: DropGuard,
}

/// The settings of a [`Server`].
#[must_use]
pub struct ServerBuilder {
    folder: PathBuf,
    state_folder: Option<PathBuf>,
    token: Option<String>,
    hosts: Vec<String>,
    max_runs: usize,
    max_queued: usize,
    history: usize,
    engine: Engine,
    project: Project,
    registry: Arc<Registry>,
    /// It is told the secrets of each run.
    pub(crate) secrets: Arc<Secrets>,
}

impl Server {
    /// For the YAML, Kettle and Hop files in `folder` and below.
    pub fn builder(folder: impl Into<PathBuf>) -> ServerBuilder {
        ServerBuilder {
            folder: folder.into(),
            state_folder: None,
            token: None,
            hosts: Vec::new(),
            max_runs: 8,
            max_queued: 100,
            history: 200,
            engine: Engine::new(),
            project: Project::new(),
            registry: Arc::default(),
            secrets: Arc::default(),
        }
    }

    /// One that shows and controls `run`, and starts nothing.
    #[cfg(feature = "cli")]
    pub(crate) fn of(run: &Arc<Live>, token: Option<String>, hosts: Vec<String>) -> Result<Self> {
        let runs = Arc::new(Runs::default());
        runs.add(run);
        Ok(Self(Arc::new(Shared { access: Access::new(token, hosts)?, runs, folder: None })))
    }

    /// The page at `/` and the API under `/api`. It may be nested under any prefix.
    pub fn router<S: Clone + Send + Sync + 'static>(&self) -> Router<S> {
        api::router(self)
    }

    /// What each request must carry, as `Authorization: Bearer TOKEN` or as `?token=TOKEN`.
    pub fn token(&self) -> &str {
        self.0.access.token()
    }

    /// Starts no more runs, and returns when all have ended. Those with checkpoints are suspended at
    /// once, and go on when the folder is served again. The others have `grace` to finish, and are
    /// then cancelled.
    pub async fn shutdown(&self, grace: Duration) {
        if let Some(folder) = &self.0.folder {
            folder.runner.shutdown(grace).await;
        }
    }
}

impl ServerBuilder {
    /// By default one is made at random.
    pub fn token(self, token: impl Into<String>) -> Self {
        Self { token: Some(token.into()), ..self }
    }

    /// Answers to this host name too. By default only `localhost` and IP addresses are accepted, so
    /// that another site cannot point a name of its own here.
    pub fn allow_host(mut self, name: impl Into<String>) -> Self {
        self.hosts.push(name.into());
        self
    }

    /// Where the history, schedules, checkpoints and savepoints are kept; by default `.samovar` in
    /// the folder.
    pub fn state_folder(self, folder: impl Into<PathBuf>) -> Self {
        Self { state_folder: Some(folder.into()), ..self }
    }

    /// The most runs at a time; by default 8, and at least 1.
    pub fn max_runs(self, runs: usize) -> Self {
        Self { max_runs: runs.clamp(1, tokio::sync::Semaphore::MAX_PERMITS), ..self }
    }

    /// The most runs that wait for their turn; by default 100. More are refused.
    pub fn max_queued(self, runs: usize) -> Self {
        Self { max_queued: runs, ..self }
    }

    /// How many runs that have ended are kept; by default 200, and at least 1.
    pub fn history(self, runs: usize) -> Self {
        Self { history: runs.max(1), ..self }
    }

    /// Has its runs share this engine's memory, connections and limits. By default it has an engine
    /// of its own.
    pub fn engine(self, engine: &Engine) -> Self {
        Self { engine: engine.clone(), ..self }
    }

    /// What surrounds Kettle's and Hop's files.
    pub fn project(self, project: Project) -> Self {
        Self { project, ..self }
    }

    /// The types of entry and [step](Registry::steps()) that YAML files can use.
    pub fn registry(self, registry: Registry) -> Self {
        Self { registry: Arc::new(registry), ..self }
    }

    /// Reads the history, resumes the runs that the last server left, and starts the schedules. Only
    /// one server at a time can use a state folder.
    pub async fn open(self) -> Result<Server> {
        let access = Access::new(self.token.clone(), self.hosts.clone())?;
        let runner = Runner::open(self).await?;
        let _cancels_when_dropped = runner.kill.clone().drop_guard();
        let schedules = Schedules::open(&runner).await?;
        runner.take_over().await?;
        let runs = Arc::clone(&runner.runs);
        let folder = Some(Folder { runner, schedules, _cancels_when_dropped });
        Ok(Server(Arc::new(Shared { access, runs, folder })))
    }
}

impl std::fmt::Debug for Server {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Server").finish_non_exhaustive()
    }
}

/// Does work that blocks, off the runtime's workers.
async fn unblocked<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await?
}
