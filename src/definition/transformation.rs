//! The builder.

use std::any::Any;
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use tokio_util::sync::CancellationToken;

use super::parameters::Parameters;
use super::settings::Settings;
use super::yaml::Node;
use crate::error::{Error, Result};
use crate::expr::Memo;
use crate::formats::Streams;
use crate::runtime::{
    Diagram, Listeners, Locate, Report, StepListener, StepReport, TransformationListener,
};
use crate::step::{ErrorHop, Frame, Link, Purpose, Setting, StepConfig};
use crate::steps::strings;

/// Named steps and the hops between them. It is only a definition: it can be cloned, and run any
/// number of times. Its expressions are compiled once, for it and all its clones.
///
/// [`from`](Self::from), [`copies`](Self::copies) and their like apply to the step that was added
/// last. Mistakes are reported, all at once, when it is [checked](Self::check) or run.
///
/// ```
/// use samovar::Transformation;
/// use samovar::steps::{Filter, Log, ReadCsv, WriteCsv};
///
/// let live_orders = Transformation::new("live orders")
///     .param("data", "examples/data")
///     .step("orders", ReadCsv::new("${data}/orders-*.csv"))
///     .step("live", Filter::new("status <> 'cancelled'"))
///     .step("report", WriteCsv::new("live.csv"))
///     .step("rejects", Log::new())
///     .from(["orders.errors"]);
/// ```
#[derive(Clone)]
#[must_use = "a transformation does nothing until it is run"]
pub struct Transformation {
    pub(crate) name: String,
    pub(crate) steps: Vec<Declaration>,
    pub(crate) parameters: Parameters,
    pub(crate) settings: Settings,
    pub(crate) listeners: Listeners,
    pub(crate) parent: Option<CancellationToken>,
    /// Mistakes that were found while it was being declared.
    pub(crate) problems: Vec<Error>,
    /// What gives its first steps, if those are known only once a run's values are.
    pub(crate) origin: Option<Arc<dyn Origin>>,
    /// The file that it was read from, as a canonical path.
    pub(crate) file: Option<PathBuf>,
    pub(crate) result_files: Vec<String>,
    /// Set if it is for one run only.
    pub(crate) link: Option<Arc<Link>>,
    /// The steps that have [set up](StepConfig::set_up) for the run that this is for.
    pub(crate) have_set_up: Vec<Arc<str>>,
    pub(crate) memo: Memo,
    pub(crate) streams: Streams,
    /// What takes the place of some steps of its origin.
    pub(crate) replacements: Vec<Declaration>,
    /// Those of its file, whose texts may have variables.
    #[cfg(feature = "database")]
    pub(crate) log_tables: Option<crate::LogTables>,
}

/// A definition in another language, whose steps depend on variables and on the fields of its data.
#[async_trait]
pub(crate) trait Origin: Send + Sync {
    /// `declared` with the steps for one run, and no origin. With `wanted`, those that do not feed
    /// that step may be left out.
    async fn expand(
        &self,
        declared: &Transformation,
        purpose: Purpose,
        wanted: Option<&str>,
    ) -> Result<Expanded>;

    /// Its own steps and hops.
    fn diagram(&self) -> Result<Diagram>;
}

pub(crate) struct Expanded {
    pub transformation: Transformation,
    /// The steps whose fields a check could not know. If there are any, the rest cannot be bound.
    pub unchecked: Vec<String>,
    /// What a check found to be missing from the surroundings.
    pub needs: Vec<Error>,
}

/// The step of an [`Origin`] that several declarations make up. They count and are blamed as one.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Whole {
    pub name: Arc<str>,
    pub copy: usize,
}

/// One step as it was declared.
#[derive(Clone)]
pub(crate) struct Declaration {
    pub name: Arc<str>,
    /// What a file calls this type of step.
    pub kind: Option<String>,
    /// `None` if it could not be loaded. The rest of the file can still be checked.
    pub config: Option<Arc<dyn StepConfig>>,
    /// With `None`, the step above.
    pub from: Option<Vec<String>>,
    pub copies: Option<Setting<u64>>,
    pub distributes: bool,
    pub partition_by: Vec<String>,
    pub errors: ErrorHop,
    pub locate: Locate,
    pub part_of: Option<Whole>,
    /// Whether it makes even the fields that no step uses.
    pub makes_all_fields: bool,
    /// What its file says of it, to be sent to another process.
    #[cfg_attr(not(feature = "cli"), allow(dead_code))]
    pub node: Option<Node>,
}

impl Declaration {
    pub fn new(name: &str, config: Option<Arc<dyn StepConfig>>) -> Self {
        Self {
            name: name.into(),
            kind: None,
            config,
            from: None,
            copies: None,
            distributes: false,
            partition_by: Vec::new(),
            errors: ErrorHop::default(),
            locate: Arc::new(|_| None),
            part_of: None,
            makes_all_fields: false,
            node: None,
        }
    }

    /// Whether it is a step of this type.
    pub fn is<C: StepConfig>(&self) -> bool {
        self.config.as_deref().is_some_and(|config| (config as &dyn Any).is::<C>())
    }

    pub fn is_source(&self) -> bool {
        self.config.as_ref().is_some_and(|it| !it.ports().has_main_input)
    }

    pub fn sets_up(&self) -> bool {
        self.config.as_ref().is_some_and(|it| it.sets_up())
    }

    /// What counters, logs and errors call it.
    pub fn shown_name(&self) -> &Arc<str> {
        self.part_of.as_ref().map_or(&self.name, |whole| &whole.name)
    }

    /// Names this step and its line in each of an error's problems.
    pub fn blame(&self, error: Error) -> Error {
        error.map_problems(|problem| problem.in_step(self.shown_name()).located(&*self.locate))
    }
}

impl Transformation {
    /// No steps yet. The name shows in logs and reports.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            steps: Vec::new(),
            parameters: Parameters::default(),
            settings: Settings::default(),
            listeners: Listeners::default(),
            parent: None,
            problems: Vec::new(),
            origin: None,
            file: None,
            result_files: Vec::new(),
            link: None,
            have_set_up: Vec::new(),
            memo: Memo::default(),
            streams: Streams::default(),
            replacements: Vec::new(),
            #[cfg(feature = "database")]
            log_tables: None,
        }
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Adds a step, which reads from the one above unless it is a source.
    pub fn step(mut self, name: impl AsRef<str>, config: impl StepConfig) -> Self {
        self.steps.push(Declaration::new(name.as_ref(), Some(Arc::new(config))));
        self
    }

    /// Puts another step in the place of the one named `name`: a run's own input for a source, or
    /// given rows for a database in a test. A step of Kettle's can be replaced only by a source.
    ///
    /// ```
    /// # use samovar::{Transformation, steps::{Compute, ReadCsv, from_iter}};
    /// # #[tokio::main] async fn main() -> samovar::Result<()> {
    /// let doubled = Transformation::new("doubled")
    ///     .step("numbers", ReadCsv::new("numbers.csv"))
    ///     .step("doubled", Compute::new().field("value", "value * 2"));
    /// let given = doubled.clone().replace("numbers", from_iter([1, 2]));
    /// assert_eq!(given.collect::<i64>().await?, [2, 4]);
    /// # Ok(()) }
    /// ```
    pub fn replace(self, name: impl AsRef<str>, config: impl StepConfig) -> Self {
        self.replace_by(Declaration::new(name.as_ref(), Some(Arc::new(config))))
    }

    pub(crate) fn replace_by(mut self, new: Declaration) -> Self {
        match self.steps.iter_mut().find(|step| step.name == new.name) {
            Some(old) if new.is_source() => {
                *old =
                    Declaration { distributes: old.distributes, errors: old.errors.clone(), ..new }
            }
            Some(old) => (old.kind, old.config, old.node) = (new.kind, new.config, None),
            None if self.origin.is_some() => self.replacements.push(new),
            None => {
                let names = self.steps.iter().map(|step| &*step.name);
                self.problems.push(new.blame(Error::unknown("step", &new.name, names)));
            }
        }
        self
    }

    /// Has the last step read these steps or ports, such as `orders` or `orders.errors`. The rows
    /// of several arrive mixed, and their fields are matched by name.
    pub fn from(self, sources: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.change_last("from", |step| step.from = Some(strings(sources)))
    }

    /// Runs the last step as this many copies, which gives up the order of its rows.
    ///
    /// Rows are dealt to the copies in turn, or by key if the step has keys. Stateless steps use
    /// every core without this.
    pub fn copies(self, copies: impl Into<Setting<u64>>) -> Self {
        self.change_last("copies", |step| step.copies = Some(copies.into()))
    }

    /// Sends rows that are equal in these fields to the same copy of the last step.
    pub fn partition_by(self, fields: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.change_last("partition_by", |step| step.partition_by = strings(fields))
    }

    /// Deals the last step's rows to its readers in turn, instead of giving each all of them.
    pub fn distribute(self) -> Self {
        self.change_last("distribute", |step| step.distributes = true)
    }

    /// Sets the limits and field names of the last step's `errors` port.
    pub fn errors(self, hop: ErrorHop) -> Self {
        self.change_last("errors", |step| step.errors = hop)
    }

    /// Adds the files that match a path or a pattern, when a run has ended, to the
    /// [results](crate::job::Results) of the job that runs it.
    pub fn result_file(mut self, path: impl Into<String>) -> Self {
        self.result_files.push(path.into());
        self
    }

    /// That of the job that runs it, or else a new one.
    pub(crate) fn link(&self) -> Arc<Link> {
        self.link.clone().unwrap_or_else(|| {
            let frame = Arc::new(Frame { file: self.file.clone(), ..Frame::default() });
            Arc::new(Link { frame, ..Link::default() })
        })
    }

    /// Cancels each run when `token` is cancelled.
    pub fn cancelled_by(self, token: CancellationToken) -> Self {
        Self { parent: Some(token), ..self }
    }

    /// Adds a listener for the start and end of each run.
    pub fn listener(mut self, listener: impl TransformationListener) -> Self {
        self.listeners.transformation.push(Arc::new(listener));
        self
    }

    /// Adds a listener for the start and end of each step copy.
    pub fn step_listener(mut self, listener: impl StepListener) -> Self {
        self.listeners.step.push(Arc::new(listener));
        self
    }

    /// Adds a [listener](TransformationListener::finished) that is only a closure.
    pub fn on_finished(self, f: impl Fn(&Report) + Send + Sync + 'static) -> Self {
        self.listener(OnFinished(f))
    }

    /// Adds a [step listener](StepListener::step_finished) that is only a closure.
    pub fn on_step_finished(self, f: impl Fn(&StepReport) + Send + Sync + 'static) -> Self {
        self.step_listener(OnFinished(f))
    }

    fn change_last(mut self, method: &str, change: impl FnOnce(&mut Declaration)) -> Self {
        match self.steps.last_mut() {
            Some(step) => change(step),
            None => self.problems.push(Error::invalid(format!("`{method}` must follow a `step`"))),
        }
        self
    }
}

impl std::fmt::Debug for Transformation {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let steps: Vec<&str> = self.steps.iter().map(|step| &*step.name).collect();
        f.debug_struct("Transformation").field("name", &self.name).field("steps", &steps).finish()
    }
}

struct OnFinished<F>(F);

#[async_trait]
impl<F: Fn(&Report) + Send + Sync + 'static> TransformationListener for OnFinished<F> {
    async fn finished(&self, report: &Report) -> Result<()> {
        self.0(report);
        Ok(())
    }
}

#[async_trait]
impl<F: Fn(&StepReport) + Send + Sync + 'static> StepListener for OnFinished<F> {
    async fn step_finished(&self, step: &StepReport) -> Result<()> {
        self.0(step);
        Ok(())
    }
}
