//! Looking inside a run.

use std::any::Any;
use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

use tokio::sync::watch;

use super::diagram::Instruments;
use super::{Diagram, Run, Sample};
use crate::step::{Journal, Log, LogLine};
use crate::sync::Lock;

/// Sees inside one run: the rows on each hop, a few of each step's rows, and the log. A run without
/// one keeps none of these.
///
/// It does not keep the run alive, and still has it all when the run has ended or has failed to
/// start. The values of `${env.NAME}`, and of parameters with names such as `password`, are hidden.
///
/// ```
/// use samovar::steps::{Filter, Generate};
/// use samovar::{Monitor, Transformation};
///
/// # #[tokio::main] async fn main() -> samovar::Result<()> {
/// let monitor = Monitor::new();
/// Transformation::new("even")
///     .step("numbers", Generate::new(100))
///     .step("even", Filter::new("n % 2 = 0"))
///     .monitor(&monitor)
///     .run()
///     .await?;
/// assert_eq!(monitor.diagram().hops[0].rows, 100);
/// assert_eq!(monitor.samples()[0].fields, ["n"]);
/// # Ok(()) }
/// ```
#[derive(Clone, Default)]
pub struct Monitor(Arc<Shared>);

/// For the run, which its monitor holds.
#[derive(Default)]
pub(crate) struct WeakMonitor(Weak<Shared>);

#[derive(Default)]
struct Shared {
    journal: Arc<Journal>,
    seen: Mutex<Seen>,
    /// A job's children have the same one.
    is_held: Arc<watch::Sender<bool>>,
}

#[derive(Default)]
struct Seen {
    diagram: Diagram,
    instruments: Instruments,
    /// A handle on a transformation's or a job's run.
    run: Option<Box<dyn Any + Send>>,
    /// For each entry of a job, that of its latest child.
    children: HashMap<String, Monitor>,
}

impl Monitor {
    /// It has seen nothing yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// The transformation's run, once its steps are bound. Dropping this handle cancels nothing.
    pub fn run(&self) -> Option<Run> {
        self.handle()
    }

    /// The steps or entries, and the hops as they are now. After a restart, rows count from zero.
    pub fn diagram(&self) -> Diagram {
        let seen = self.0.seen.locked();
        let mut diagram = seen.diagram.clone();
        seen.instruments.read(&mut diagram.hops);
        diagram
    }

    /// One for each port that rows have left by. They are the first rows; after each call, the next
    /// rows that pass replace them.
    pub fn samples(&self) -> Vec<Sample> {
        let seen = self.0.seen.locked();
        seen.instruments.samples(&seen.diagram)
    }

    /// The latest 1,000 lines. A job and its children have one log.
    pub fn log(&self) -> Vec<LogLine> {
        self.0.journal.lines()
    }

    /// That of the transformation or job which this entry of a job is running, or ran last.
    pub fn child(&self, entry: &str) -> Option<Self> {
        self.0.seen.locked().children.get(entry).cloned()
    }

    pub(crate) fn journal(&self) -> &Arc<Journal> {
        &self.0.journal
    }

    /// `log`, with its lines shown here too.
    pub(crate) fn reading(&self, log: &Log) -> Log {
        log.with_journal(self.journal())
    }

    pub(crate) fn new_child(&self, entry: &str) -> Self {
        let (journal, is_held) = (Arc::clone(self.journal()), Arc::clone(&self.0.is_held));
        let child = Self(Arc::new(Shared { journal, seen: Mutex::default(), is_held }));
        self.0.seen.locked().children.insert(entry.to_owned(), child.clone());
        child
    }

    pub(crate) fn draw(&self, diagram: Diagram, instruments: Instruments) {
        let mut seen = self.0.seen.locked();
        (seen.diagram, seen.instruments) = (diagram, instruments);
    }

    /// The diagram without figures.
    pub(crate) fn outline(&self) -> Diagram {
        self.0.seen.locked().diagram.clone()
    }

    pub(crate) fn attach(&self, handle: impl Any + Send) {
        self.0.seen.locked().run = Some(Box::new(handle));
    }

    pub(crate) fn handle<T: Any + Clone>(&self) -> Option<T> {
        self.0.seen.locked().run.as_ref()?.downcast_ref().cloned()
    }

    pub(crate) fn downgrade(&self) -> WeakMonitor {
        WeakMonitor(Arc::downgrade(&self.0))
    }

    /// Pauses or resumes a job: it starts no entry meanwhile, and its transformations are paused.
    #[cfg(feature = "server")]
    pub(crate) fn hold(&self, is_held: bool) {
        self.0.is_held.send_replace(is_held);
        let children = Vec::from_iter(self.0.seen.locked().children.values().cloned());
        children.iter().for_each(|child| child.hold(is_held));
        self.run().iter().for_each(|run| if is_held { run.pause() } else { run.resume() });
    }

    pub(crate) fn is_held(&self) -> bool {
        *self.0.is_held.borrow()
    }

    pub(crate) async fn released(&self) {
        _ = self.0.is_held.subscribe().wait_for(|is_held| !is_held).await;
    }
}

impl WeakMonitor {
    pub fn upgrade(&self) -> Option<Monitor> {
        self.0.upgrade().map(Monitor)
    }
}

impl std::fmt::Debug for Monitor {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Monitor").finish_non_exhaustive()
    }
}
