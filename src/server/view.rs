//! A run as the API and the page show it.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Map, Value};

use super::record::{Control, Kind, Record, State};
use super::timeline::{Point, Timeline};
use crate::job::EntryReport;
use crate::runtime::{CheckpointReport, DiagramHop, DiagramNode, Monitor, Sample, StepReport};
use crate::step::LogLine;

/// Of all the samples in one view, a job's children included.
const MOST_SAMPLE_BYTES: usize = 4 << 20;
/// What only a view with details has.
const DETAILS: [&str; 4] = ["timeline", "samples", "children", "log"];

/// A run with its steps or entries.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Run")]
pub(super) struct View {
    #[serde(flatten)]
    pub record: Record,
    /// What can be done to it now.
    controls: Vec<Control>,
    #[serde(flatten)]
    #[schemars(with = "Scene")]
    scene: Shown,
}

#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum Shown {
    Seen(Box<Scene>),
    /// A scene from the history.
    Stored(Map<String, Value>),
}

/// What a monitor sees.
#[derive(Default, Serialize, JsonSchema)]
pub(super) struct Scene {
    /// Every copy of every step of a transformation.
    steps: Vec<StepReport>,
    /// Every entry of a job.
    entries: Vec<EntryReport>,
    checkpoints: Option<CheckpointReport>,
    nodes: Vec<Node>,
    hops: Vec<Hop>,
    /// The step that holds the others back, if one does.
    bottleneck: Option<String>,
    /// With details: at most 240 moments, spread over the run.
    #[serde(skip_serializing_if = "Option::is_none")]
    timeline: Option<Vec<Point>>,
    /// With details: rows that have left each step, or that it has rejected.
    #[serde(skip_serializing_if = "Option::is_none")]
    samples: Option<Vec<Sample>>,
    /// With details: what each entry of a job is running, or ran last.
    #[serde(skip_serializing_if = "Option::is_none")]
    children: Option<IndexMap<String, Child>>,
    /// With details: the latest 1,000 lines, those of children included.
    #[serde(skip_serializing_if = "Option::is_none")]
    log: Option<Vec<LogLine>>,
}

/// Rates are of the last two seconds, or of the whole run once it has ended.
#[derive(Serialize, JsonSchema)]
struct Node {
    #[serde(flatten)]
    drawn: DiagramNode,
    /// The rows that it has handled.
    rows: u64,
    rows_per_second: f64,
    /// The share of one core that it works.
    busy: f64,
}

#[derive(Serialize, JsonSchema)]
struct Hop {
    #[serde(flatten)]
    drawn: DiagramHop,
    rows_per_second: f64,
    /// Its fill over the time that the rate is of.
    mean_fill: f64,
}

#[derive(Serialize, JsonSchema)]
struct Child {
    name: String,
    kind: Kind,
    status: State,
    seconds: f64,
    #[serde(flatten)]
    scene: Scene,
}

impl View {
    pub fn new(record: Record, scene: Shown) -> Self {
        Self { controls: record.controls(), record, scene }
    }

    /// For a run that no server can take up again.
    pub fn without_controls(self) -> Self {
        Self { controls: Vec::new(), ..self }
    }
}

impl Shown {
    /// A run that the server's end cut short has none.
    pub fn stored(scene: Option<Map<String, Value>>, has_details: bool) -> Self {
        let Some(mut scene) = scene else { return Self::Seen(Box::default()) };
        scene.retain(|key, _| has_details || !DETAILS.contains(&key.as_str()));
        Self::Stored(scene)
    }
}

impl Scene {
    pub fn of(monitor: &Monitor, timeline: &Timeline, has_details: bool) -> Self {
        let mut room = has_details.then_some(MOST_SAMPLE_BYTES);
        let scene = Child::of(monitor, Some(timeline), &mut room).scene;
        Self { log: has_details.then(|| monitor.log()), ..scene }
    }
}

impl Child {
    /// `room` is what is left for samples, or `None` without details.
    fn of(monitor: &Monitor, timeline: Option<&Timeline>, room: &mut Option<usize>) -> Self {
        let (diagram, empty) = (monitor.diagram(), Timeline::default());
        let node = |drawn| Node { drawn, rows: 0, rows_per_second: 0.0, busy: 0.0 };
        let hop = |drawn| Hop { drawn, rows_per_second: 0.0, mean_fill: 0.0 };
        let mut scene = Scene {
            nodes: diagram.nodes.iter().cloned().map(node).collect(),
            hops: diagram.hops.iter().cloned().map(hop).collect(),
            ..Scene::default()
        };
        if let Some(report) = monitor.job().map(|job| job.report()) {
            let has_details = room.is_some();
            let children = report.entries.iter().filter_map(|EntryReport { name, .. }| {
                let timeline = timeline.and_then(|it| it.children.get(name));
                Some((name.clone(), Self::of(&monitor.child(name)?, timeline, room)))
            });
            scene.children = has_details.then(|| children.collect());
            scene.entries = report.entries;
            let (status, seconds) = (report.status.into(), report.elapsed.as_secs_f64());
            return Self { name: report.name, kind: Kind::Job, status, seconds, scene };
        }
        let kind = Kind::Transformation;
        let Some(report) = monitor.run().map(|run| run.report()) else {
            return Self {
                name: String::new(),
                kind,
                status: State::Preparing,
                seconds: 0.0,
                scene,
            };
        };
        let timeline = timeline.filter(|it| it.is_of(&report)).unwrap_or(&empty);
        let rates = timeline.rates(&report, &diagram);
        for (at, node) in scene.nodes.iter_mut().enumerate() {
            (node.rows, node.rows_per_second, node.busy) =
                (rates.rows[at], rates.nodes[at], rates.busy[at]);
        }
        for (at, hop) in scene.hops.iter_mut().enumerate() {
            (hop.rows_per_second, hop.mean_fill) = (rates.hops[at], rates.fills[at]);
        }
        scene.bottleneck = rates.bottleneck(&diagram).map(|node| diagram.nodes[node].name.clone());
        if let Some(room) = room {
            let fits = |sample: &Sample| {
                let values = sample.rows.iter().flatten();
                let size: usize = values.map(|it| it.as_ref().map_or(0, String::len) + 4).sum();
                room.checked_sub(size).map(|left| *room = left).is_some()
            };
            scene.samples = Some(monitor.samples().into_iter().filter(fits).collect());
            scene.timeline = Some(timeline.points.clone());
        }
        (scene.steps, scene.checkpoints) = (report.steps, report.checkpoints);
        let (status, seconds) = (report.status.into(), report.elapsed.as_secs_f64());
        Self { name: report.name, kind, status, seconds, scene }
    }
}
