//! Rates, throughput over time and the bottleneck, worked out from counters that are read often.

use std::collections::{HashMap, VecDeque};

use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::Serialize;

use crate::runtime::{Diagram, Monitor, Report, Status, StepReport};

/// So many readings, from the first of which rates are taken.
const WINDOW: usize = 5;
const MOST_POINTS: usize = 240;
/// A large diagram gets fewer points.
const MOST_NUMBERS: usize = 100_000;
/// A step that works this share of a core is the bottleneck, whatever the queues say.
const SATURATED: f64 = 0.75;
/// A run whose steps together work less than this share of a core is waiting for its sources.
const IDLE: f64 = 0.5;

/// That of a transformation's run, or those of the children of a job's.
#[derive(Default)]
pub(super) struct Timeline {
    /// Tells one run of an entry's child from the next.
    started_at: Option<DateTime<Utc>>,
    has_ended: bool,
    pub points: Vec<Point>,
    /// The least time between points, which doubles whenever there are too many.
    spacing: f64,
    latest: VecDeque<Reading>,
    /// For each hop, the sum of its fill over the readings while the run was running.
    fill_sums: Vec<f64>,
    readings: f64,
    pub children: HashMap<String, Timeline>,
}

/// One moment of a run.
#[derive(Clone, Serialize, JsonSchema)]
pub(super) struct Point {
    seconds: f64,
    /// For each node, the rows that it has handled so far.
    rows: Vec<u64>,
}

#[derive(Clone, Default)]
struct Reading {
    seconds: f64,
    rows: Vec<u64>,
    busy: Vec<f64>,
    hop_rows: Vec<u64>,
    fills: Vec<f64>,
}

/// Of the last moments of a run, or of all of it once it has ended.
pub(super) struct Rates {
    /// For each node, the rows that it has handled in all.
    pub rows: Vec<u64>,
    pub nodes: Vec<f64>,
    /// For each node, the share of one core that it has worked.
    pub busy: Vec<f64>,
    pub hops: Vec<f64>,
    pub fills: Vec<f64>,
}

impl Timeline {
    pub fn extend(&mut self, monitor: &Monitor) {
        for entry in monitor.job().iter().flat_map(|job| job.report().entries) {
            if let Some(child) = monitor.child(&entry.name) {
                self.children.entry(entry.name).or_default().extend(&child);
            }
        }
        let Some(report) = monitor.run().map(|run| run.report()) else { return };
        if self.started_at != Some(report.started_at) {
            *self = Self { started_at: Some(report.started_at), ..Self::default() };
        }
        if !std::mem::replace(&mut self.has_ended, report.status.has_ended()) {
            self.add(Reading::new(&report, &monitor.diagram()), report.status);
        }
    }

    /// Whether it is about this run, and not an earlier one.
    pub fn is_of(&self, report: &Report) -> bool {
        self.started_at == Some(report.started_at)
    }

    fn add(&mut self, reading: Reading, status: Status) {
        if self.points.len() >= (MOST_NUMBERS / reading.rows.len().max(1)).clamp(2, MOST_POINTS) {
            let mut is_kept = true;
            self.points.retain(|_| {
                is_kept = !is_kept;
                is_kept
            });
            self.spacing = reading.seconds / (self.points.len() + 1) as f64;
        }
        let since = reading.seconds - self.points.last().map_or(0.0, |point| point.seconds);
        if since >= self.spacing || self.has_ended {
            self.points.push(Point { seconds: reading.seconds, rows: reading.rows.clone() });
        }
        if status == Status::Running {
            self.fill_sums.resize(reading.fills.len(), 0.0);
            self.fill_sums.iter_mut().zip(&reading.fills).for_each(|(sum, fill)| *sum += fill);
            self.readings += 1.0;
        }
        if self.latest.len() == WINDOW {
            self.latest.pop_front();
        }
        self.latest.push_back(reading);
    }

    pub fn rates(&self, report: &Report, diagram: &Diagram) -> Rates {
        let (now, start) = (Reading::new(report, diagram), Reading::default());
        let has_ended = report.status.has_ended();
        let then = self.latest.front().filter(|_| !has_ended && self.latest.len() > 1);
        let then = then.unwrap_or(&start);
        let seconds = match report.status {
            Status::Paused => f64::INFINITY,
            _ => (now.seconds - then.seconds).max(1e-6),
        };
        let at = |values: &[f64], index: usize| values.get(index).copied().unwrap_or_default();
        let rates = |now: &[u64], then: &[u64]| {
            let before = then.iter().chain(std::iter::repeat(&0));
            now.iter()
                .zip(before)
                .map(|(now, then)| now.saturating_sub(*then) as f64 / seconds)
                .collect()
        };
        let fill = |hop| match has_ended {
            true => at(&self.fill_sums, hop) / self.readings.max(1.0),
            false => {
                let readings = self.latest.iter().chain([&now]);
                readings.map(|it| at(&it.fills, hop)).sum::<f64>() / (self.latest.len() + 1) as f64
            }
        };
        let busy = |node| (now.busy[node] - at(&then.busy, node)).max(0.0) / seconds;
        Rates {
            nodes: rates(&now.rows, &then.rows),
            busy: (0..now.busy.len()).map(busy).collect(),
            hops: rates(&now.hop_rows, &then.hop_rows),
            fills: (0..now.fills.len()).map(fill).collect(),
            rows: now.rows,
        }
    }
}

impl Reading {
    fn new(report: &Report, diagram: &Diagram) -> Self {
        let (mut rows, mut busy) = (vec![0; diagram.nodes.len()], vec![0.0; diagram.nodes.len()]);
        let (positions, mut mappings) = (diagram.positions(), Vec::new());
        for step in &report.steps {
            if let Some(node) = Diagram::enclosing(&positions, &step.name) {
                busy[node] += step.busy.as_secs_f64();
                rows[node] += handled(step);
                mappings.extend((diagram.nodes[node].name != step.name).then_some(node));
            }
        }
        // A source counts its rows once for each reader, and a mapping for each step, so theirs are
        // taken from their hops.
        mappings.into_iter().for_each(|node| rows[node] = 0);
        let counted = rows.clone();
        for hop in &diagram.hops {
            for end in [hop.from, hop.to].into_iter().filter(|end| counted[*end] == 0) {
                rows[end] = rows[end].max(hop.rows);
            }
        }
        Self {
            seconds: report.elapsed.as_secs_f64(),
            rows,
            busy,
            hop_rows: diagram.hops.iter().map(|hop| hop.rows).collect(),
            fills: diagram.hops.iter().map(|hop| hop.fill).collect(),
        }
    }
}

fn handled(step: &StepReport) -> u64 {
    step.counters.read.max(step.counters.input).max(step.counters.output)
}

impl Rates {
    /// The step at which full hops end, or else the busiest. Queues find a step that waits, or whose
    /// work is done on a thread of its own.
    pub fn bottleneck(&self, diagram: &Diagram) -> Option<usize> {
        let greatest = |nodes: &mut dyn Iterator<Item = usize>, values: &[f64]| {
            nodes.max_by(|a, b| values[*a].total_cmp(&values[*b]))
        };
        let mut all = 0..diagram.nodes.len();
        let busiest = greatest(&mut all.clone(), &self.busy).filter(|_| all.len() > 1)?;
        let (mut fullest, mut stretched) =
            (vec![(0.0f64, 0.0f64); all.len()], vec![None; all.len()]);
        for (hop, fill) in diagram.hops.iter().zip(&self.fills) {
            fullest[hop.to].0 = fullest[hop.to].0.max(*fill);
            fullest[hop.from].1 = fullest[hop.from].1.max(*fill);
            stretched[hop.from] = stretched[hop.from].or(hop.is_stretched.then_some(hop.to));
        }
        let drops = Vec::from_iter(fullest.iter().map(|(before, after)| before - after));
        match greatest(&mut all, &drops).filter(|node| drops[*node] >= 0.5) {
            Some(first) if self.busy[busiest] < SATURATED => {
                let mut stretch =
                    std::iter::successors(Some(first), |node| stretched[*node]).take(drops.len());
                greatest(&mut stretch, &self.busy)
            }
            _ => (self.busy.iter().sum::<f64>() >= IDLE).then_some(busiest),
        }
    }
}
