//! Matches a checkpoint to a plan, whose steps or numbers of copies may have changed.

use std::sync::Arc;

use super::bind::{BoundStep, Plan};
use super::graph::Hop;
use crate::error::{Error, Result};
use crate::row::Time;
use crate::state::{Checkpoint, CheckpointId, InputState, StageState, StepState, Store, Unread};
use crate::step::{Packet, Restored, Share};

#[derive(Default)]
pub(super) struct Restoration {
    pub id: Option<CheckpointId>,
    /// For each step, each of its stages; none for a step that starts afresh.
    steps: Vec<Vec<RestoredStage>>,
}

struct RestoredStage {
    /// For each old copy, what the step saved.
    saved: Arc<[StageState]>,
    /// For each new copy, what the engine needs.
    starts: Vec<StageState>,
}

impl Restoration {
    pub async fn new(plan: &Plan<'_>, checkpoint: Option<&Checkpoint>) -> Result<Self> {
        let Some(checkpoint) = checkpoint else { return Ok(Self::default()) };
        let matched = matched(plan, checkpoint)?;
        let mut steps: Vec<_> = matched.iter().map(|_| Vec::new()).collect();
        // Whether rows may now reach other copies than before.
        let mut is_rerouted = vec![false; matched.len()];
        // For a step that starts afresh, whether any rows can reach it.
        let mut is_fed = vec![false; matched.len()];
        for &position in &plan.graph.order {
            let (step, declared) = (&plan.steps[position], &plan.transformation.steps[position]);
            let hops = || plan.graph.steps[position].inputs.iter().flatten();
            let is_rescaled = matched[position].is_none_or(|old| old.copies.len() != step.copies);
            is_rerouted[position] = is_rescaled || hops().any(|hop| is_rerouted[hop.from]);
            let has_rows = |hop: &&Hop| match matched[hop.from] {
                Some(old) => {
                    old.copies.iter().any(|it| !it[plan.stage_of(hop.from, hop.output)].is_finished)
                }
                None => is_fed[hop.from],
            };
            let Some(old) = matched[position] else {
                is_fed[position] = hops().next().is_none() || hops().any(|hop| has_rows(&hop));
                continue;
            };
            let had_ended = |hop: &&Hop| {
                old.copies.iter().all(|stages| stages[0].ended_ports.get(hop.input) == Some(&true))
            };
            if let Some(hop) = hops().filter(had_ended).find(has_rows) {
                let (id, new) = (checkpoint.id, &plan.transformation.steps[hop.from].name);
                let error = Error::new(format!(
                    "its input had ended at checkpoint {id}, but now `{new}` has rows for it"
                ));
                return Err(declared.blame(
                    error.help("give the step another name, or start over with `--fresh`"),
                ));
            }
            for number in 0..step.bound.stages.len() {
                let saved: Arc<[StageState]> =
                    old.copies.iter().map(|stages| stages[number].clone()).collect();
                let starts =
                    starts(&saved, step, is_rerouted[position], &plan.surroundings.store).await;
                steps[position].push(RestoredStage {
                    starts: starts.map_err(|it| declared.blame(it))?,
                    saved,
                });
            }
        }
        Ok(Self { id: Some(checkpoint.id), steps })
    }

    pub fn restored(&self, step: usize, stage: usize, copy: usize, copies: usize) -> Restored {
        self.stage(step, stage).map(|it| Restored::new(&it.saved, copy, copies)).unwrap_or_default()
    }

    pub fn start(&self, step: usize, stage: usize, copy: usize) -> Option<&StageState> {
        Some(&self.stage(step, stage)?.starts[copy])
    }

    /// Whether rows are waiting for a step.
    pub fn has_unread(&self, step: usize) -> bool {
        self.stage(step, 0)
            .is_some_and(|stage| stage.starts.iter().any(|start| start.blocks().next().is_some()))
    }

    fn stage(&self, step: usize, stage: usize) -> Option<&RestoredStage> {
        self.steps.get(step)?.get(stage)
    }
}

/// For each step, the state that has its name and fits it.
fn matched<'a>(plan: &Plan, checkpoint: &'a Checkpoint) -> Result<Vec<Option<&'a StepState>>> {
    let declared = &plan.transformation.steps;
    let mut unmatched = checkpoint.steps.iter().collect::<std::collections::BTreeMap<_, _>>();
    let mut problems = Vec::new();
    let mut matched = Vec::new();
    for (declared, step) in declared.iter().zip(&plan.steps) {
        let old = unmatched.remove(&declared.name.to_string());
        let fits = |old: &&StepState| {
            let fits_copy = |stages: &Vec<StageState>| {
                stages.len() == step.bound.stages.len()
                    && [0, step.inputs().len()].contains(&stages[0].inputs.len())
            };
            old.shape == step.bound.shape
                && !old.copies.is_empty()
                && old.copies.iter().all(fits_copy)
        };
        if let Some(old) = old.filter(|old| !fits(old) && old.holds_anything()) {
            let (was, is) = (&old.shape, &step.bound.shape);
            let how = if was == is {
                "of another type of step".to_owned()
            } else {
                format!("for `{was}`, and it is now `{is}`")
            };
            problems.push(
                declared.blame(Error::new(format!(
                    "its state in checkpoint {} is {how}",
                    checkpoint.id
                ))),
            );
        }
        matched.push(old.filter(fits));
    }
    for (name, _) in unmatched.into_iter().filter(|(_, old)| old.holds_anything()) {
        problems.push(Error::new(format!(
            "checkpoint {} has state for a step `{name}`, and there is none now",
            checkpoint.id
        )));
    }
    if plan
        .transformation
        .settings
        .checkpoints
        .as_ref()
        .is_some_and(|it| it.discards_unmatched_state)
    {
        problems.drain(..).for_each(|problem| tracing::warn!("discarding state: {problem}"));
    }
    let advice = "undo the change, drop that state with `--discard-unmatched-state`, or start over with `--fresh`";
    Error::all(problems.into_iter().map(|problem| problem.help(advice))).map(|()| matched)
}

/// What each new copy of one stage starts with.
async fn starts(
    saved: &[StageState],
    step: &BoundStep,
    is_rerouted: bool,
    store: &Store,
) -> Result<Vec<StageState>> {
    let have_all_finished = saved.iter().all(|old| old.is_finished);
    // A copy may now get rows that would have gone to another. So its own watermark says nothing of
    // them, and if it had finished it has to run, and needs what all copies share.
    let is_reshuffled = is_rerouted && (step.copies > 1 || have_all_finished);
    if saved.len() == step.copies && !is_reshuffled {
        let start = |old: &StageState| StageState {
            is_finished: old.is_finished,
            inputs: old.inputs.clone(),
            turns: old.turns.clone(),
            tally: old.tally,
            ..StageState::default()
        };
        return Ok(saved.iter().map(start).collect());
    }
    let mut starts =
        vec![StageState { is_finished: have_all_finished, ..StageState::default() }; step.copies];
    for (old, copy) in saved.iter().zip((0..step.copies).cycle()) {
        starts[copy].tally =
            (starts[copy].tally.0 + old.tally.0, starts[copy].tally.1 + old.tally.1);
    }
    for port in 0..saved.iter().map(|old| old.inputs.len()).max().unwrap_or(0) {
        let olds: Vec<&InputState> = saved.iter().filter_map(|old| old.inputs.get(port)).collect();
        let watermark = olds.iter().map(|old| old.watermark).min().unwrap_or(Time::MIN);
        let unread = redistribute(
            &olds,
            step.bound.shares.get(port).unwrap_or(&Share::Any),
            step.copies,
            store,
        )
        .await?;
        starts
            .iter_mut()
            .zip(unread)
            .for_each(|(start, unread)| start.inputs.push(InputState { watermark, unread }));
    }
    Ok(starts)
}

/// The unread rows of one port for each new copy. Watermarks lose their place, and are left out.
async fn redistribute(
    olds: &[&InputState],
    share: &Share,
    copies: usize,
    store: &Store,
) -> Result<Vec<Vec<Unread>>> {
    let mut news = vec![Vec::new(); copies];
    // Each old copy had all of a shared input, so any one of them will do.
    let olds = if *share == Share::All { &olds[..1] } else { olds };
    for (old, dealt_to) in olds.iter().zip((0..copies).cycle()) {
        for unread in &old.unread {
            let Unread::Rows(block) = unread else { continue };
            match share {
                Share::Any => news[dealt_to].push(unread.clone()),
                Share::All => news.iter_mut().for_each(|new| new.push(unread.clone())),
                keyed => {
                    let parts = keyed.split_by_key(Packet::Batch(block.load().await?), copies)?;
                    for (new, part) in
                        news.iter_mut().zip(parts).filter(|(_, part)| part.rows() > 0)
                    {
                        let rows = part.to_batch()?;
                        new.push(Unread::Rows(store.keep(&rows).await?));
                    }
                }
            }
        }
    }
    Ok(news)
}
