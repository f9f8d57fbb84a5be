//! The checkpoint options of `samovar run`, and `samovar checkpoints`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use humantime::parse_duration;

use super::{print, secrets, table};
use crate::error::{Error, Result};
use crate::formats::{Address, Buckets};
use crate::runtime::{Checkpoints, Run};
use crate::state::{CheckpointMode, Storage};
use crate::step::Shard;

#[derive(Args)]
#[command(next_help_heading = "Checkpoints")]
pub(super) struct RunOptions {
    /// Keep checkpoints in this folder or under s3://bucket/prefix; the same command then resumes after a crash
    #[arg(long, value_name = "DIR")]
    checkpoint_dir: Option<PathBuf>,
    /// The time between checkpoints [default: 10s]
    #[arg(long, value_name = "TIME", value_parser = parse_duration, requires = "checkpoint_dir")]
    checkpoint_every: Option<Duration>,
    /// How barriers pass rows [default: aligned]
    #[arg(long, value_name = "MODE", value_parser = mode_parser(), requires = "checkpoint_dir")]
    checkpoint_mode: Option<CheckpointMode>,
    /// Abort a checkpoint that takes longer [default: 10m]
    #[arg(long, value_name = "TIME", value_parser = parse_duration, requires = "checkpoint_dir")]
    checkpoint_timeout: Option<Duration>,
    /// How many checkpoints are kept [default: 3]
    #[arg(long, value_name = "N", requires = "checkpoint_dir")]
    checkpoint_keep: Option<std::num::NonZeroUsize>,
    /// Discard the folder's checkpoints and start over
    #[arg(long, requires = "checkpoint_dir")]
    fresh: bool,
    /// Start from this savepoint or checkpoint
    #[arg(long, value_name = "PATH", requires = "checkpoint_dir")]
    from: Option<PathBuf>,
    /// Drop saved state that no step matches any more
    #[arg(long, requires = "checkpoint_dir")]
    discard_unmatched_state: bool,
    /// Restart a run that fails, up to N times
    #[arg(long, value_name = "N", default_value_t = 0, requires = "checkpoint_dir")]
    restarts: u32,
    /// The wait before the first restart; it doubles each time
    #[arg(long, value_name = "TIME", default_value = "1s", value_parser = parse_duration, requires = "restarts")]
    restart_backoff: Duration,
    /// The folder in which SIGTERM makes a savepoint [default: the checkpoint folder]
    #[arg(long, value_name = "DIR", requires = "checkpoint_dir")]
    savepoint_dir: Option<PathBuf>,
    /// On SIGTERM, end the sources, fire every window and finish, instead of stopping to resume
    #[arg(long, requires = "checkpoint_dir")]
    drain: bool,
}

#[derive(Args)]
pub(super) struct ListOptions {
    /// A checkpoint folder or a savepoint
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

const MODES: [CheckpointMode; 3] =
    [CheckpointMode::Aligned, CheckpointMode::Unaligned, CheckpointMode::AtLeastOnce];

fn mode_parser() -> impl TypedValueParser<Value = CheckpointMode> {
    let named = |name: String| MODES.into_iter().find(|it| it.name() == name).unwrap_or_default();
    PossibleValuesParser::new(MODES.map(CheckpointMode::name)).map(named)
}

impl RunOptions {
    /// Gives a shard folders of its own inside those that were named.
    pub fn enter(&mut self, shard: Shard) {
        let folders = [&mut self.checkpoint_dir, &mut self.savepoint_dir].into_iter().flatten();
        folders.for_each(|folder| folder.push(format!("shard-{}", shard.index)));
    }

    pub fn checkpoints(&self) -> Result<Option<Checkpoints>> {
        let Some(folder) = &self.checkpoint_dir else { return Ok(None) };
        let mut checkpoints =
            Checkpoints::new(storage(folder)?).restarts(self.restarts, self.restart_backoff);
        checkpoints = self.checkpoint_every.into_iter().fold(checkpoints, Checkpoints::every);
        checkpoints = self.checkpoint_mode.into_iter().fold(checkpoints, Checkpoints::mode);
        checkpoints = self.checkpoint_timeout.into_iter().fold(checkpoints, Checkpoints::timeout);
        checkpoints =
            self.checkpoint_keep.map(usize::from).into_iter().fold(checkpoints, Checkpoints::keep);
        let from = self.from.as_deref().map(storage).transpose()?;
        checkpoints = from.into_iter().fold(checkpoints, Checkpoints::start_from);
        if self.fresh {
            checkpoints = checkpoints.fresh();
        }
        Ok(Some(if self.discard_unmatched_state {
            checkpoints.discard_unmatched_state()
        } else {
            checkpoints
        }))
    }

    /// A job takes no savepoint, so the options for one would do nothing.
    pub fn refuse_for_job(&self) -> Result<()> {
        let given = [("--drain", self.drain), ("--savepoint-dir", self.savepoint_dir.is_some())];
        let given = given.into_iter().filter(|(_, is_given)| *is_given);
        Error::all(given.map(|(option, _)| {
            Error::invalid(format!("a job has no savepoints, so it takes no `{option}`"))
                .help("SIGTERM cancels it, and the same command resumes it")
        }))
    }

    pub fn savepoint_folder(&self) -> PathBuf {
        self.savepoint_dir.clone().or(self.checkpoint_dir.clone()).unwrap_or_default()
    }

    /// What SIGTERM does to a run with checkpoints. Returns the savepoint.
    pub async fn stop(&self, run: &Run) -> Result<PathBuf> {
        let savepoint = self
            .savepoint_folder()
            .join(chrono::Utc::now().format("savepoint-%Y%m%dT%H%M%S%.3fZ").to_string());
        let stopped = if self.drain {
            run.drain_with_savepoint(storage(&savepoint)?).await
        } else {
            run.stop_with_savepoint(storage(&savepoint)?).await
        };
        stopped.map(|_| savepoint)
    }
}

/// A folder, or a prefix in a bucket.
pub(super) fn storage(path: &Path) -> Result<Storage> {
    let Some(address) = Address::parse(path.to_str().unwrap_or_default())? else {
        return Ok(path.into());
    };
    secrets::add(&["AWS_SECRET_ACCESS_KEY".into(), "AWS_SESSION_TOKEN".into()]);
    Buckets::new(|_| None).store(address).map(Storage::object_store)
}

/// Fails if any is damaged, having listed the others.
pub(super) async fn list(options: ListOptions) -> Result<()> {
    // A folder that cannot be read is reported below.
    let entries = std::fs::read_dir(&options.folder).into_iter().flatten();
    let is_savepoint = |path: &PathBuf| {
        path.is_dir()
            && path.file_name().is_some_and(|it| it.as_encoded_bytes().starts_with(b"savepoint-"))
    };
    let mut savepoints: Vec<PathBuf> =
        entries.flatten().map(|entry| entry.path()).filter(is_savepoint).collect();
    savepoints.sort();

    let (mut sound, mut problems) = (Vec::new(), Vec::new());
    for folder in savepoints.iter().chain([&options.folder]) {
        for listed in storage(folder)?.list().await? {
            match listed {
                Ok(checkpoint) if *folder == options.folder => {
                    sound.push((folder.join(checkpoint.file_name()), checkpoint))
                }
                Ok(checkpoint) => sound.push((folder.clone(), checkpoint)),
                Err(problem) => problems.push(problem),
            }
        }
    }
    match sound.last() {
        Some((path, latest)) => {
            _ = print(format!(
                "{}\n\n{}\n",
                table::checkpoints(&sound),
                table::saved_steps(path, latest)
            ))?
        }
        None if problems.is_empty() => {
            problems.push(Error::new(format!("{} holds no checkpoint", options.folder.display())))
        }
        None => {}
    }
    Error::all(problems)
}
