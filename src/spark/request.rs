//! What a worker is asked, and what it answers. Both ends are the same binary.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::edges::Sent;
use super::ranges::Bounds;
use crate::definition::yaml::Node;
use crate::definition::{Declaration, Registry, Transformation, Whole};
use crate::error::{Error, Location, Result};
use crate::formats::Split;
use crate::plan::{Measures, Plan};
use crate::runtime::{Counters, Report};
use crate::step::{Frame, Link, Scale, Values};

#[derive(Serialize, Deserialize)]
pub(super) struct Request {
    pub definition: Definition,
    pub work: Work,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Work {
    /// With the splits of each task, if the fragment has files to divide.
    Fragment { fragment: usize, splits: Vec<Vec<Split>> },
    /// Sends the rows that one task has put on a link to their ranges.
    Ranges { link: usize, bounds: Bounds },
}

/// The native steps of a run and their values, so that executors need none of the user's
/// definitions, nor what surrounds them.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Definition {
    name: String,
    steps: Vec<Written>,
    variables: Values,
    /// Those that Kettle's scripts see.
    frame: Values,
    file: Option<PathBuf>,
    chaining: bool,
    batch_size: usize,
    channel_capacity: usize,
    memory_limit: Option<usize>,
    spill_folder: Option<PathBuf>,
    /// Where relative paths start.
    pub folder: PathBuf,
    pub now: DateTime<Utc>,
    pub measures: Measures,
    /// What the driver has found each step's fields to be.
    pub fields: Vec<String>,
}

/// A step as its file has it, and what an origin may have changed since.
#[derive(Clone, Serialize, Deserialize)]
struct Written {
    node: Node,
    name: Arc<str>,
    from: Option<Vec<String>>,
    distributes: bool,
    part_of: Option<(Arc<str>, usize)>,
}

impl Definition {
    pub fn of(plan: &Plan, measures: Measures) -> Result<Self> {
        let (transformation, surroundings) = (plan.transformation(), plan.surroundings());
        let Transformation { name, file, settings, parameters, .. } = transformation;
        let environment = parameters.environment.iter().map(|name| format!("env.{name}"));
        let environment =
            environment.filter_map(|it| Some((it.clone(), surroundings.variables.get(&it).ok()?)));
        Ok(Self {
            name: name.clone(),
            steps: transformation.steps.iter().map(Written::of).collect::<Result<_>>()?,
            variables: surroundings.variables.known().chain(environment).collect(),
            frame: Values::clone(&surroundings.link.frame.values()),
            file: file.clone(),
            chaining: settings.chaining,
            batch_size: settings.batch_size,
            channel_capacity: settings.channel_capacity,
            memory_limit: settings.memory_limit,
            spill_folder: settings.spill_folder.clone(),
            folder: std::env::current_dir()?,
            now: surroundings.now,
            measures,
            fields: plan.fields()?,
        })
    }

    /// `memory_limit` holds unless the user has set one.
    pub fn transformation(&self, memory_limit: Option<usize>) -> Result<Transformation> {
        let (registry, mut transformation) = (Registry::default(), Transformation::new(&self.name));
        transformation.steps =
            self.steps.iter().map(|it| it.declare(&registry)).collect::<Result<_>>()?;
        transformation.parameters.given_vars = self.variables.clone();
        let values = Mutex::new(Arc::new(self.frame.clone()));
        let frame = Arc::new(Frame { file: self.file.clone(), values, ..Frame::default() });
        transformation.link = Some(Arc::new(Link { frame, ..Link::default() }));
        let settings = &mut transformation.settings;
        (settings.scale, settings.memory_limit) =
            (Scale::Cluster, self.memory_limit.or(memory_limit));
        settings.spill_folder.clone_from(&self.spill_folder);
        let sized =
            transformation.batch_size(self.batch_size).channel_capacity(self.channel_capacity);
        Ok(sized.chaining(self.chaining))
    }
}

impl Written {
    fn of(step: &Declaration) -> Result<Self> {
        let unwritten =
            || step.blame(Error::invalid("a step that is in no file cannot be sent to Spark"));
        Ok(Self {
            node: step.node.clone().ok_or_else(unwritten)?,
            name: Arc::clone(&step.name),
            from: step.from.clone(),
            distributes: step.distributes,
            part_of: step.part_of.clone().map(|whole| (whole.name, whole.copy)),
        })
    }

    /// The driver adds the places of its errors.
    fn declare(&self, registry: &Registry) -> Result<Declaration> {
        let Self { node, name, from, distributes, part_of } = self.clone();
        let (part_of, locate) =
            (part_of.map(|(name, copy)| Whole { name, copy }), Arc::new(|_: &Error| None));
        Ok(Declaration {
            name,
            from,
            distributes,
            part_of,
            locate,
            ..registry.declare_node(&node)?
        })
    }
}

/// How an attempt at a task went.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Note {
    /// `None` if it only sent rows on.
    pub fragment: Option<usize>,
    pub steps: Vec<StepNote>,
    pub sent: Vec<Sent>,
    pub problems: Vec<Problem>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct StepNote {
    pub name: String,
    pub copy: usize,
    pub counters: Counters,
    pub busy: Duration,
    pub back_pressured: Duration,
}

impl StepNote {
    pub fn all(report: Report) -> Vec<Self> {
        let note = |it: crate::StepReport| Self {
            name: it.name,
            copy: it.copy,
            counters: it.counters,
            busy: it.busy,
            back_pressured: it.back_pressured,
        };
        report.steps.into_iter().map(note).collect()
    }
}

/// One of an error's problems.
#[derive(Serialize, Deserialize)]
pub(super) struct Problem {
    message: String,
    step: Option<String>,
    field: Option<String>,
    subject: Option<String>,
    advice: Option<String>,
    /// A file of data, and a line.
    place: Option<(Arc<str>, u64)>,
}

impl Problem {
    pub fn of(error: &Error) -> Self {
        let [step, field, subject, advice] =
            [error.step(), error.field(), error.subject(), error.advice()]
                .map(|it| it.map(Into::into));
        let place =
            error.location().filter(|it| it.line > 0).map(|it| (Arc::clone(&it.file), it.line));
        Self { message: error.message().into(), step, field, subject, advice, place }
    }

    /// `steps` are those of the driver, which know their lines.
    pub fn into_error(self, steps: &[Declaration]) -> Error {
        let error = self.field.into_iter().fold(Error::new(self.message), Error::in_field);
        let error = self.subject.into_iter().fold(error, Error::about);
        let error = self.advice.into_iter().fold(error, Error::help);
        let error = error.located(|_| self.place.map(|(file, line)| Location::new(file, line)));
        let step = steps.iter().find(|it| Some(&**it.shown_name()) == self.step.as_deref());
        step.into_iter().fold(error, |error, step| step.blame(error))
    }
}
