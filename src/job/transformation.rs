//! Runs a transformation as the child of a job or of a step.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use super::library::Library;
use crate::definition::{Declaration, Parameters, Transformation};
use crate::error::Result;
use crate::formats::pattern::matching_files;
use crate::plan::NOT_RESUMABLE;
use crate::runtime::{Checkpoints, Counters, Prepared, Report};
use crate::step::{
    Call, FileKind, Frame, Launcher, Level, Link, Purpose, ResultFile, ResultRows, Results,
};
use crate::sync::Lock;

/// `declared` for one run.
pub(super) fn linked(
    declared: &Transformation,
    parameters: Parameters,
    library: Arc<Library>,
    call: &Call,
) -> Transformation {
    let frame = Frame {
        file: declared.file.clone(),
        caller: Some(Arc::clone(&call.caller)),
        params: parameters.given_params.clone(),
        ..Frame::default()
    };
    let link = Link {
        frame: Arc::new(frame),
        given: call.given.clone(),
        launcher: OnceLock::from(Launcher(library)),
        ..Link::default()
    };
    let mut linked = declared.clone().cancelled_by(call.cancel.clone());
    (linked.parameters, linked.link) = (parameters, Some(Arc::new(link)));
    if call.commons.budget.is_some() {
        linked.settings.commons = call.commons.clone();
    }
    linked.settings.engine = None;
    linked.settings.memory_limit.get_or_insert(call.store.budget.limit);
    linked.settings.spill_folder.get_or_insert_with(|| call.store.spill_folder().to_owned());
    linked
}

/// The results have only the rows that it has put, and the files that it was given too.
pub(super) async fn run(
    linked: Transformation,
    counted: &HashMap<&str, String>,
    call: Call,
    checkpoints: Option<Checkpoints>,
) -> Results {
    let Results { files, log, .. } = call.given;
    let mut results = Results { has_succeeded: true, files, log, ..Results::default() };
    let ran = async {
        let run = prepare(&linked, call.purpose, checkpoints).await?.start();
        let ended = run.wait_until_finished().await;
        let report = run.report();
        for step in &report.steps {
            let line = format!("Finished processing ({})", step.counters);
            results.log.record(Level::Info, &format!("{}.{}", step.name, step.copy), &line);
        }
        results.counters = counters(&report, counted);
        let made = std::mem::take(&mut *linked.link().made.locked());
        results.files.extend(made.files.list());
        if !made.patterns.is_empty() {
            let paths = tokio::task::spawn_blocking(move || existing(&made.patterns)).await?;
            let file = |path| ResultFile::new(path, FileKind::General, linked.name());
            results.files.extend(paths.into_iter().map(file));
        }
        ended?;
        results.rows = made.rows.values().fold(ResultRows::default(), ResultRows::and);
        Ok(())
    };
    let failure = ran.await.err();
    failure.into_iter().fold(results, Results::failed)
}

/// One that cannot resume from a checkpoint takes none, and a resumed job runs it from its start.
async fn prepare(
    linked: &Transformation,
    purpose: Purpose,
    checkpoints: Option<Checkpoints>,
) -> Result<Prepared> {
    let cancel = linked.parent.clone().unwrap_or_default();
    let mut native = linked.native(purpose, None, &cancel).await?;
    // What a step sets up cannot be resumed either, and must not be done twice.
    if checkpoints.is_some() && !native.steps.iter().any(Declaration::sets_up) {
        native.to_mut().settings.checkpoints = checkpoints;
        match native.prepare(purpose, |_| ()).await {
            Err(error) if error.problems().any(|it| it.code() == Some(NOT_RESUMABLE)) => {
                tracing::info!("it takes no checkpoints of its own: {error}");
                native.to_mut().settings.checkpoints = None;
            }
            prepared => return prepared,
        }
    }
    native.prepare(purpose, |_| ()).await
}

fn counters(report: &Report, counted: &HashMap<&str, String>) -> Counters {
    let steps = report.steps.iter().filter(|it| it.copy == 0).map(|it| report.counters(&it.name));
    let greatest = steps.fold(Counters::default(), |all, step| all.joined(step, u64::max));
    let of = |counter| counted.get(counter).map_or(greatest, |step| report.counters(step));
    Counters {
        input: of("input").input,
        output: of("output").output,
        read: of("read").read,
        written: of("written").written,
        updated: of("updated").updated,
        rejected: of("rejected").rejected,
        ..greatest
    }
}

/// Blocks.
fn existing(patterns: &[String]) -> Vec<PathBuf> {
    let files = patterns.iter().flat_map(|pattern| match PathBuf::from(pattern) {
        path if path.is_file() || path.starts_with("s3:") => vec![path],
        _ => matching_files(pattern).unwrap_or_default(),
    });
    files.collect()
}
