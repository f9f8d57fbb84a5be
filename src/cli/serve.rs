//! `samovar serve`, and the listening that `run --monitor` shares with it.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use super::file::Surroundings;
use super::logging::Console;
use super::memory::half_the_memory;
use super::secrets::SECRETS;
use super::signals::Stops;
use crate::definition::parse_size;
use crate::error::{Error, Result};
use crate::runtime::Engine;
use crate::server::Server;

const TOKEN: &str = "SAMOVAR_TOKEN";
/// How long the last answers have to go out.
const FAREWELL: Duration = Duration::from_secs(2);

#[derive(Args)]
pub(super) struct Options {
    /// The folder whose YAML, Kettle and Hop files can be run
    folder: PathBuf,
    /// Where to listen; port 0 is any that is free
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:7268")]
    listen: String,
    #[command(flatten)]
    door: Door,
    /// Where the history, schedules and checkpoints are kept [default: FOLDER/.samovar]
    #[arg(long, value_name = "DIR")]
    state_dir: Option<PathBuf>,
    /// The most runs at a time [default: 8]
    #[arg(long, value_name = "N")]
    max_runs: Option<std::num::NonZeroUsize>,
    /// The most runs that wait for their turn [default: 100]
    #[arg(long, value_name = "N")]
    max_queued: Option<usize>,
    /// How many runs that have ended are kept [default: 200]
    #[arg(long, value_name = "N")]
    history: Option<std::num::NonZeroUsize>,
    /// What all runs together may hold before they spill to disk [default: half the memory]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    memory_limit: Option<usize>,
    /// How long runs without checkpoints have to finish after a signal
    #[arg(long, value_name = "TIME", default_value = "5s", value_parser = humantime::parse_duration)]
    grace: Duration,
    #[command(flatten)]
    surroundings: Surroundings,
}

/// Who is let in.
#[derive(Args)]
pub(super) struct Door {
    /// What each request must carry [default: SAMOVAR_TOKEN, or else one that is made and printed]
    #[arg(long)]
    token: Option<String>,
    /// Answer to this host name, besides localhost and IP addresses
    #[arg(long = "allow-host", value_name = "NAME")]
    pub hosts: Vec<String>,
}

pub(super) async fn serve(options: Options, console: &Console) -> Result<()> {
    use crate::server::ServerBuilder as Builder;

    let stops = Stops::listen(false)?;
    // First, so that no run is resumed by a server that cannot listen.
    let listener = bind(&options.listen).await?;
    let memory = options.memory_limit.or_else(half_the_memory);
    let engine = memory.into_iter().fold(Engine::new(), Engine::memory_limit);
    let mut builder =
        Server::builder(options.folder).engine(&engine).project(options.surroundings.project());
    builder.secrets = SECRETS.clone();
    builder = options.door.token().into_iter().fold(builder, Builder::token);
    builder = options.door.hosts.iter().fold(builder, Builder::allow_host);
    builder = options.state_dir.into_iter().fold(builder, Builder::state_folder);
    builder = options.max_runs.map(usize::from).into_iter().fold(builder, Builder::max_runs);
    builder = options.max_queued.into_iter().fold(builder, Builder::max_queued);
    builder = options.history.map(usize::from).into_iter().fold(builder, Builder::history);
    let server = builder.open().await.map_err(Error::before_start)?;
    let lifetime = async {
        stops.interrupted.cancelled().await;
        console.note("shutting down");
        server.shutdown(options.grace).await;
        engine.shutdown(Duration::ZERO).await;
    };
    options.door.open_during(listener, &server, console, lifetime).await
}

pub(super) async fn bind(address: &str) -> Result<TcpListener> {
    TcpListener::bind(address).await.map_err(|why| {
        Error::io("listen on", address, why)
            .help("give another, such as `--listen 127.0.0.1:0`")
            .before_start()
    })
}

impl Door {
    pub fn token(&self) -> Option<String> {
        self.token.clone().or_else(|| Some(std::env::var_os(TOKEN)?.to_string_lossy().into_owned()))
    }

    /// Says where the page is, and serves it for as long as `work` takes.
    pub async fn open_during<T>(
        &self,
        listener: TcpListener,
        server: &Server,
        console: &Console,
        work: impl Future<Output = T>,
    ) -> Result<T> {
        let address = listener.local_addr()?;
        // One that the user has set is not repeated where it might be logged.
        let query =
            self.token().map_or_else(|| format!("?token={}", server.token()), |_| String::new());
        console.address(&format!("http://{address}/{query}"));
        if !address.ip().is_loopback() {
            tracing::warn!(
                "other machines can reach {address}, and nothing is encrypted; put a proxy with TLS before it"
            );
        }
        let done = CancellationToken::new();
        let serving = axum::serve(listener, server.router::<()>())
            .with_graceful_shutdown(done.clone().cancelled_owned());
        let serving = tokio::spawn(serving.into_future());
        let result = work.await;
        done.cancel();
        _ = tokio::time::timeout(FAREWELL, serving).await;
        Ok(result)
    }
}
