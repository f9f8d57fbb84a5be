//! What the tasks of a run have said, put together as if one process had run it.

use std::collections::{BTreeMap, HashSet};
use std::time::Instant;

use indexmap::IndexMap;

use super::edges::Sent;
use super::envelope::Envelope;
use super::request::{Note, StepNote};
use crate::definition::Declaration;
use crate::error::{Error, Result};
use crate::plan::{Cut, Plan};
use crate::runtime::{Counters, Report, Status, StepReport, StepStatus};
use crate::state::decode;
use crate::step::Route;

pub(super) struct Tally<'a> {
    plan: &'a Plan<'a>,
    cut: &'a Cut,
    started: Instant,
    /// The copies of each step, in the order of the definition.
    steps: IndexMap<&'a str, BTreeMap<usize, StepReport>>,
    /// By fragment and task, from the first attempt that ended.
    sent: BTreeMap<(usize, usize), Vec<Sent>>,
    /// Every task warns of what its files have in common.
    warnings: HashSet<String>,
}

impl<'a> Tally<'a> {
    pub fn new(plan: &'a Plan<'a>, cut: &'a Cut) -> Self {
        let steps =
            plan.declarations().iter().map(|it| (&**it.shown_name(), BTreeMap::new())).collect();
        let (sent, warnings) = Default::default();
        Self { plan, cut, started: Instant::now(), steps, sent, warnings }
    }

    /// Takes a worker's note or log. Fails if the worker has.
    pub fn hear(&mut self, envelope: &Envelope) -> Result<()> {
        if envelope.link == Envelope::LOG {
            String::from_utf8_lossy(&envelope.data).lines().for_each(|line| self.log(line));
            return Ok(());
        }
        let Note { fragment, steps, sent, problems } = decode(&envelope.data)?;
        let key = fragment.map(|fragment| (fragment, envelope.task as usize));
        let first = key.and_then(|key| self.sent.get(&key));
        let changed =
            first.and_then(|first| first.iter().zip(&sent).find(|(a, b)| a.digest != b.digest));
        let changed = changed.filter(|_| problems.is_empty()).map(|(it, _)| self.unsteady(it.link));
        if let Some(key) = key.filter(|_| first.is_none()) {
            self.sent.insert(key, sent);
            self.add(steps);
        }
        Error::all(
            problems.into_iter().map(|it| it.into_error(self.plan.declarations())).chain(changed),
        )
    }

    /// Other tasks may have got their share from either attempt.
    fn unsteady(&self, link: usize) -> Error {
        let error = Error::new(
            "a task that Spark ran again gave this step other keys, so rows could be lost or repeated",
        );
        let advice =
            "keys must not be random, and the input must not change; otherwise run it again";
        self.step_of(self.cut.links[link].hop.to).blame(error.help(advice))
    }

    fn log(&mut self, line: &str) {
        let event: serde_json::Value = serde_json::from_str(line).unwrap_or_default();
        let (step, message) =
            (event["span"]["step"].as_str(), event["message"].as_str().unwrap_or(line));
        match event["level"].as_str() {
            Some("INFO") if event["target"] == "samovar::rows" => {
                tracing::info!(target: "samovar::rows", step, "{message}");
            }
            Some("INFO") => {}
            _ if self.warnings.insert(message.to_owned()) => tracing::warn!(step, "{message}"),
            _ => {}
        }
    }

    pub fn add(&mut self, notes: Vec<StepNote>) {
        for StepNote { name, copy, counters, busy, back_pressured } in notes {
            let Some(copies) = self.steps.get_mut(&*name) else { continue };
            let step = copies.entry(copy).or_insert_with(|| blank(&name, copy));
            step.counters = step.counters.joined(counters, u64::saturating_add);
            (step.busy, step.back_pressured) =
                (step.busy + busy, step.back_pressured + back_pressured);
            step.status =
                if step.counters.errors > 0 { StepStatus::Failed } else { StepStatus::Stopped };
        }
    }

    /// What each task has sent on a link.
    pub fn sent(&self, link: usize) -> impl Iterator<Item = &Sent> {
        let fragment = self.cut.ends(&self.cut.links[link])[0];
        let tasks = self.sent.range((fragment, 0)..(fragment + 1, 0));
        tasks.flat_map(|(_, sent)| sent).filter(move |sent| sent.link == link)
    }

    /// How many tasks of a fragment have ended.
    pub fn tasks(&self, fragment: usize) -> usize {
        self.sent.range((fragment, 0)..(fragment + 1, 0)).count()
    }

    /// All of a fragment's tasks have succeeded. Fails if together they have rejected too many rows.
    pub fn finish(&mut self, fragment: usize) -> Result<()> {
        let cut = self.cut;
        let tables =
            cut.exchanges_to(fragment).filter(|(_, it)| matches!(it.inlet.route, Route::Broadcast));
        for (position, link) in tables {
            let rows: u64 = self.sent(position).map(|sent| sent.rows).sum();
            let again = rows * (self.tasks(fragment) as u64 - 1);
            let [from, to] = [link.hop.from, link.hop.to].map(|piece| self.step_of(piece));
            if from.part_of.is_none() || from.part_of != to.part_of {
                self.copies_of(to)
                    .take(1)
                    .for_each(|it| it.counters.read = it.counters.read.saturating_sub(again));
            }
        }
        for (piece, _) in cut.pieces_of(fragment) {
            let declared = self.step_of(piece);
            for step in self.copies_of(declared) {
                let Counters { rejected, read, input, .. } = step.counters;
                let checked = declared.errors.check_limits(rejected, read.max(input));
                step.status =
                    if checked.is_ok() { StepStatus::Finished } else { StepStatus::Failed };
                checked.map_err(|error| declared.blame(error))?;
            }
        }
        Ok(())
    }

    fn step_of(&self, piece: usize) -> &'a Declaration {
        &self.plan.declarations()[self.cut.pieces[piece].step]
    }

    fn copies_of(&mut self, step: &Declaration) -> impl Iterator<Item = &mut StepReport> {
        self.steps.get_mut(&**step.shown_name()).into_iter().flat_map(BTreeMap::values_mut)
    }

    pub fn report(&self, result: &Result<()>) -> Report {
        let mut report = Report::unstarted(self.plan.transformation().name(), result.clone().err());
        for (name, copies) in &self.steps {
            report
                .steps
                .extend(copies.values().cloned().chain(copies.is_empty().then(|| blank(name, 0))));
        }
        report.status = if result.is_ok() { Status::Finished } else { report.status };
        report.error.take_if(|_| report.status == Status::Cancelled);
        Report {
            started_at: self.plan.surroundings().now,
            elapsed: self.started.elapsed(),
            ..report
        }
    }
}

fn blank(name: &str, copy: usize) -> StepReport {
    let (counters, busy, back_pressured, queued_in, queued_out, watermark) = Default::default();
    let (name, status) = (name.to_owned(), StepStatus::Halted);
    StepReport {
        name,
        copy,
        status,
        counters,
        busy,
        back_pressured,
        queued_in,
        queued_out,
        watermark,
    }
}
