//! Saves what is left of a run of a job. `docs/checkpoint-format.md` describes the format.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::agenda::{Agenda, Visit};
use super::bundles::{self, Bundles};
use super::execution::Execution;
use crate::definition::properties;
use crate::error::{Error, Result, every};
use crate::runtime::{Checkpoints, Counters};
use crate::state::{self, Block, Checkpoint, CheckpointId, StageState, StepState, decode, encode};
use crate::step::withheld::{Withheld, given_again};
use crate::step::{Change, Frame, Reach, ResultFile, ResultRows, Results};
use crate::sync::Lock;

/// A job is saved as a checkpoint of one step, which has this name and this shape.
const STEP: &str = "job";
const SHAPE: &str = "job 1";
/// What the name of a child's folder starts with.
const CHILD: &str = "entry-";

pub(super) struct Archive {
    options: Checkpoints,
    folder: PathBuf,
    files: state::Archive,
    started_at: DateTime<Utc>,
    bundles: Bundles,
}

#[derive(Serialize, Deserialize)]
struct SavedJob {
    visits: Vec<SavedVisit>,
    ended: SavedResults,
    next_id: u64,
    variables: Vec<SavedVariable>,
}

#[derive(Serialize, Deserialize)]
struct SavedVisit {
    id: u64,
    entry: String,
    given: SavedResults,
    waits_for: Vec<u64>,
    is_parallel: bool,
    rows_done: usize,
    so_far: Option<SavedResults>,
}

#[derive(Serialize, Deserialize)]
struct SavedResults {
    has_succeeded: bool,
    has_error: bool,
    /// The name that they are saved under.
    rows: String,
    /// The name of the bundles of the first files, if there are many.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    bundles: Option<String>,
    files: Vec<ResultFile>,
    counters: Counters,
    exit_status: i32,
}

#[derive(Serialize, Deserialize)]
struct SavedVariable {
    name: String,
    /// `None` for a secret.
    value: Option<String>,
    reach: Reach,
    /// For a secret, the file of properties that it was read from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    file: Option<PathBuf>,
}

type Rows = BTreeMap<String, Vec<Block>>;

impl Archive {
    /// Replaces `agenda`, and sets the job's variables, with what was saved if anything was.
    pub async fn open(
        options: Checkpoints,
        execution: &Execution,
        agenda: &mut Agenda,
    ) -> Result<Self> {
        let (Some(folder), None) = (options.storage.folder(), &options.savepoint) else {
            return Err(Error::invalid(
                "a job keeps its checkpoints in a folder, and has no savepoints",
            ));
        };
        let (folder, files) = (folder.to_owned(), options.open().await?);
        let (started_at, bundles) = (Utc::now(), Bundles::default());
        let mut archive = Self { options, folder, files, started_at, bundles };
        let saved = match archive.options.is_fresh {
            true => None,
            false => archive.files.read_latest(&execution.store).await?,
        };
        if let Some(saved) = saved {
            archive.started_at = saved.started_at;
            let restored = restore(&saved, execution).await;
            *agenda = restored
                .map_err(|it| it.or_help("start over with `--fresh`, or name another folder"))?;
        } else {
            archive.files.retain(0).await?;
            archive.files.set_finished(false).await?;
            archive.sweep(HashSet::new()).await?;
            archive.save(execution, agenda, false).await?;
        }
        Ok(archive)
    }

    /// The settings for a transformation or a job that the visit runs.
    pub fn for_child(&self, visit: &Visit) -> Option<Checkpoints> {
        let mut options = self.options.clone();
        options.storage = self.folder.join(child_folder(visit)).into();
        (options.is_fresh, options.reopens) = (false, true);
        (!visit.is_aftermath).then_some(options)
    }

    pub async fn save(
        &mut self,
        execution: &Execution,
        agenda: &Agenda,
        is_final: bool,
    ) -> Result<()> {
        let left = Vec::from_iter(agenda.visits.iter().filter(|it| !it.is_aftermath && !is_final));
        let (mut stage, mut visits) = (StageState::default(), Vec::new());
        self.bundles.start_save();
        let mut saved = |it: &Results| SavedResults::new(it, &mut stage.rows, &mut self.bundles);
        for visit in &left {
            let is_left = |id: &u64| left.iter().any(|other| other.id == *id);
            visits.push(SavedVisit {
                id: visit.id,
                entry: execution.job.entries[visit.entry].name.clone(),
                given: saved(&visit.given)?,
                waits_for: visit.waits_for.iter().copied().filter(is_left).collect(),
                is_parallel: visit.is_parallel,
                rows_done: visit.rows_done,
                so_far: visit.so_far.as_ref().map(&mut saved).transpose()?,
            });
        }
        // The visits that made it fail are still to do.
        let ended = SavedResults { has_succeeded: true, has_error: false, ..saved(&agenda.ended)? };
        let variables = SavedVariable::all(&execution.frame);
        let job = SavedJob { visits, ended, next_id: agenda.next_id, variables };
        encode(&job, stage.value.insert(Default::default()))?;
        stage.is_finished = is_final;
        let step = StepState { shape: SHAPE.to_owned(), findings: None, copies: vec![vec![stage]] };
        let checkpoint = Checkpoint {
            id: CheckpointId(self.files.latest().unwrap_or_default().0 + 1),
            transformation: execution.job.name.clone(),
            mode: self.options.mode,
            is_final,
            started_at: self.started_at,
            taken_at: Utc::now(),
            origin: None,
            steps: [(STEP.to_owned(), step)].into(),
        };
        self.files.write(&checkpoint).await?;
        self.files.retain(1).await?;
        self.files.set_finished(is_final).await?;
        self.sweep(left.into_iter().map(child_folder).collect()).await
    }

    /// Removes the folders of children, but for those in `kept`.
    async fn sweep(&self, kept: HashSet<String>) -> Result<()> {
        let folder = self.folder.clone();
        let sweep = move || {
            for path in std::fs::read_dir(&folder)?.map(|it| it.map(|entry| entry.path())) {
                let path = path?;
                if child_name(&path).is_some_and(|name| !kept.contains(name)) {
                    std::fs::remove_dir_all(path)?;
                }
            }
            Ok(())
        };
        let swept = tokio::task::spawn_blocking(sweep).await?;
        swept.map_err(|why| Error::io("remove old checkpoints in", self.folder.display(), why))
    }
}

fn child_folder(visit: &Visit) -> String {
    format!("{CHILD}{}-{}", visit.id, visit.rows_done)
}

/// The name of a folder, if [`child_folder`] could have made it.
fn child_name(path: &Path) -> Option<&str> {
    let name = path.file_name()?.to_str()?;
    let (id, row) = name.strip_prefix(CHILD)?.split_once('-')?;
    (id.parse::<u64>().is_ok() && row.parse::<u64>().is_ok() && path.is_dir()).then_some(name)
}

async fn restore(saved: &Checkpoint, execution: &Execution) -> Result<Agenda> {
    let step = saved.steps.get(STEP).filter(|step| step.shape == SHAPE);
    let stage = step.and_then(|step| step.stages().next());
    let Some((stage, value)) = stage.and_then(|it| Some((it, it.value.as_ref()?))) else {
        return Err(Error::new(
            "the checkpoints are not those of a job, or are of a later release",
        ));
    };
    if saved.transformation != execution.job.name {
        return Err(Error::new(format!(
            "the checkpoints are those of the job `{}`",
            saved.transformation
        )));
    }
    let job: SavedJob = decode(value)?;
    let log = execution.log.inner(None);
    let results = async |saved: SavedResults| {
        let rows = stage.rows.get(&saved.rows).cloned().unwrap_or_default();
        let bundles = saved.bundles.and_then(|name| stage.rows.get(&name));
        Ok::<_, Error>(Results {
            has_succeeded: saved.has_succeeded,
            error: saved
                .has_error
                .then(|| Error::new("an entry failed before the job was resumed")),
            rows: ResultRows::of(rows, None).await?,
            files: bundles::join(bundles.map_or(&[], Vec::as_slice), saved.files).await?,
            counters: saved.counters,
            exit_status: saved.exit_status,
            log: log.clone(),
        })
    };
    let mut agenda =
        Agenda { visits: Vec::new(), ended: results(job.ended).await?, next_id: job.next_id };
    for SavedVisit { id, entry, given, waits_for, is_parallel, rows_done, so_far } in job.visits {
        let position = execution.job.entries.iter().position(|it| it.name == entry);
        let gone = || {
            Error::new(format!("the job stopped at the entry `{entry}`, which it no longer has"))
        };
        tracing::info!("Resuming at `{entry}`");
        let (entry, given) = (position.ok_or_else(gone)?, results(given).await?);
        let mut visit =
            Visit { id, entry, given, waits_for, is_parallel, rows_done, ..Visit::default() };
        if let Some(so_far) = so_far {
            visit.so_far = Some(results(so_far).await?);
        }
        agenda.visits.push(visit);
    }
    let frame = Arc::clone(&execution.frame);
    let restore = move || every(job.variables.into_iter().map(|it| it.restore(&frame)));
    tokio::task::spawn_blocking(restore).await?.map(|_: Vec<()>| agenda)
}

impl SavedVariable {
    fn all(frame: &Frame) -> Vec<Self> {
        let (values, changes) = (frame.values(), frame.changes.locked().clone());
        let withheld = Withheld::among(&values);
        let saved =
            |((name, reach), Change { value, file }): ((String, Reach), Change)| match withheld
                .has(&name, &value)
            {
                true => Self { name, value: None, reach, file },
                false => Self { name, value: Some(value), reach, file: None },
            };
        changes.into_iter().map(saved).collect()
    }

    /// Blocks.
    fn restore(self, frame: &Frame) -> Result<()> {
        let Self { name, value, reach, file } = self;
        let read = file.as_deref().map(|it| properties(it, encoding_rs::UTF_8)).transpose()?;
        let change = match value.or_else(|| read?.swap_remove(&name)) {
            Some(value) => Change { value, file },
            None => Change { value: given_again(&name)?, file: None },
        };
        frame.change(&name, &change, reach);
        Ok(())
    }
}

impl SavedResults {
    fn new(results: &Results, all: &mut Rows, bundles: &mut Bundles) -> Result<Self> {
        let name = all.len().to_string();
        let blocks = match &results.rows.first {
            Some(fields) if results.rows.is_empty() => vec![Block::of_fields(fields.schema())],
            _ => results.rows.blocks.to_vec(),
        };
        all.insert(name.clone(), blocks);
        let (blocks, files) = bundles.split(&results.files)?;
        let bundles = (!blocks.is_empty()).then(|| format!("files {name}"));
        all.extend(bundles.clone().map(|name| (name, blocks)));
        Ok(Self {
            has_succeeded: results.has_succeeded,
            has_error: results.error.is_some(),
            rows: name,
            bundles,
            files,
            counters: results.counters,
            exit_status: results.exit_status,
        })
    }
}
