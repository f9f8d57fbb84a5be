//! A step that is ready to be planned.

use std::any::TypeId;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;

use super::packet::Records;
use super::{Coordinator, DynCoordinator, DynStep, Record, Share, Spread, Step, Wants};
use crate::error::Error;

/// What [binding](super::StepConfig::bind) gives: the step's fields, what runs, and what the
/// planner may do with it.
#[derive(Clone)]
pub struct Bound {
    pub(crate) schema: SchemaRef,
    pub(crate) stages: Vec<Stage>,
    pub(crate) reads: Reads,
    /// Which input rows it needs, if only its main output is read.
    pub(crate) wants: Wants,
    /// Whether it must be told what the next step [wants](super::Binder::wanted).
    pub(crate) heeds_wants: bool,
    /// For each input port; [`Share::Any`] for those left out.
    pub(crate) shares: Vec<Share>,
    /// Why it cannot have copies.
    pub(crate) single: Option<&'static str>,
    pub(crate) writes: bool,
    /// The stage that rejects rows and their fields, if not the first stage and its input.
    pub(crate) rejects: Option<(usize, SchemaRef)>,
    pub(crate) record: Option<TypeId>,
    /// The file that it writes, which no other step of the run may.
    pub(crate) file: Option<std::path::PathBuf>,
    /// Whether it must be told if later steps [take any field](super::Binder::takes_any_field).
    pub(crate) meets_new_fields: bool,
    /// What is wrong with a field that it puts out. It counts if the field survives pruning.
    pub(crate) problem: Option<Error>,
    /// Named output ports that have the fields of an input port, each with that port.
    pub(crate) diverts: Vec<(usize, usize)>,
    /// Input fields that it only hands on, each with its name in the output.
    pub(crate) passes: Vec<(String, String)>,
    /// Named output ports that have fields of their own.
    pub(crate) ports: Vec<(usize, SchemaRef)>,
    /// `None` if it has not said.
    pub(crate) resumes: Option<Result<(), &'static str>>,
    pub(crate) shape: String,
    /// Whether it lets no watermark pass.
    pub(crate) is_blocking: bool,
    /// Whether its watermarks and idleness are its own, rather than those of its input.
    pub(crate) makes_watermarks: bool,
    pub(crate) looping: Looping,
    /// `None` if it has not said.
    pub(crate) spread: Option<Spread>,
    /// Whether it is a source of which a shard reads only its share.
    pub(crate) is_sharded: bool,
}

#[derive(Clone)]
pub(crate) struct Stage {
    pub make: Arc<dyn Fn() -> Box<dyn DynStep> + Send + Sync>,
    pub is_concurrent: bool,
    pub coordinator: Option<Arc<dyn Fn() -> Box<dyn DynCoordinator> + Send + Sync>>,
    pub induces_checkpoints: bool,
}

/// Which input fields a step depends on. Those that no step depends on are never parsed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reads {
    /// All of them.
    All,
    /// Those that it asked the [`Binder`](super::Binder) for.
    Named,
    /// Those that it asked for; the rest it only passes on under their own names.
    NamedAndPassesTheRest,
}

/// A step's part in loops.
#[derive(Clone, PartialEq)]
pub(crate) enum Looping {
    May,
    Never,
    Head,
    /// With the name of its head.
    Tail(String),
}

impl Stage {
    pub fn of<S: Step>(make: impl Fn() -> S + Send + Sync + 'static) -> Self {
        Self::new(make, false)
    }

    fn new<S: Step>(make: impl Fn() -> S + Send + Sync + 'static, is_concurrent: bool) -> Self {
        Self {
            make: Arc::new(move || Box::new(make())),
            is_concurrent,
            coordinator: None,
            induces_checkpoints: false,
        }
    }
}

impl Bound {
    /// A step whose output has these fields. Add at least one stage.
    pub fn new(schema: SchemaRef) -> Self {
        Self {
            schema,
            stages: Vec::new(),
            reads: Reads::All,
            wants: Wants::default(),
            heeds_wants: false,
            shares: Vec::new(),
            single: None,
            writes: false,
            rejects: None,
            record: None,
            file: None,
            meets_new_fields: false,
            problem: None,
            diverts: Vec::new(),
            passes: Vec::new(),
            ports: Vec::new(),
            resumes: None,
            shape: String::new(),
            is_blocking: false,
            makes_watermarks: false,
            looping: Looping::May,
            spread: None,
            is_sharded: false,
        }
    }

    /// Adds a stage: `make` is called once for each copy of the step.
    ///
    /// Most steps have one. With more, the first gets the step's input, each feeds the next, and
    /// the last gives the step's output. That lets a step keep a part in order, such as writing a
    /// file, and spread another over the cores, such as formatting it.
    #[must_use]
    pub fn stage<S: Step>(mut self, make: impl Fn() -> S + Send + Sync + 'static) -> Self {
        self.stages.push(Stage::of(make));
        self
    }

    /// Adds a stage that does not care which batches it gets. Under load the engine makes more of
    /// it, up to one for each core, and puts their output back in order.
    ///
    /// Such a stage has one input, returns only `Continue`, `NeedInput` or (once its input has
    /// ended) `Done`, and has no mailbox. It takes no snapshots: if it holds rows back, it puts
    /// them out when its input [is flushing](super::Input::is_flushing) or has ended.
    #[must_use]
    pub fn concurrent_stage<S: Step>(
        mut self,
        make: impl Fn() -> S + Send + Sync + 'static,
    ) -> Self {
        self.stages.push(Stage::new(make, true));
        self
    }

    /// Says which input fields it depends on; by default, all.
    #[must_use]
    pub fn reads(self, reads: Reads) -> Self {
        Self { reads, ..self }
    }

    /// Says what its copies must see of each input port; by default, any rows.
    #[must_use]
    pub fn shares(self, shares: impl Into<Vec<Share>>) -> Self {
        Self { shares: shares.into(), ..self }
    }

    /// Refuses `copies`. The reason completes "it cannot have copies, because…".
    #[must_use]
    pub fn single(self, reason: &'static str) -> Self {
        Self { single: Some(reason), ..self }
    }

    /// Says that its last stage changes something outside the run. That stage reads all its input
    /// even if no later step wants more rows, and is asked to [commit](Step::commit).
    #[must_use]
    pub fn writes(self) -> Self {
        Self { writes: true, ..self }
    }

    /// Says that the stage added last rejects rows that have these fields. By default the first
    /// stage does, and they have the input's.
    #[must_use]
    pub fn rejects(self, schema: SchemaRef) -> Self {
        Self { rejects: Some((self.stages.len().saturating_sub(1), schema)), ..self }
    }

    /// Says that the named output port `output` passes on rows of the input port `input` as they
    /// came, and so has its fields.
    #[must_use]
    pub fn diverts(mut self, input: usize, output: usize) -> Self {
        self.diverts.push((output, input));
        self
    }

    /// Gives the named output port `output` other fields than the main output has.
    #[must_use]
    pub fn port(mut self, output: usize, schema: SchemaRef) -> Self {
        self.ports.push((output, schema));
        self
    }

    /// Says that it can go on from a checkpoint: it has no state, or saves it all in
    /// [`Step::snapshot`]. Otherwise a run with checkpoints refuses it, unless all its stages are
    /// concurrent.
    #[must_use]
    pub fn resumable(self) -> Self {
        Self { resumes: Some(Ok(())), ..self }
    }

    /// Like [`resumable`](Self::resumable), for state that depends on the step's settings. State
    /// that was saved with another `shape` is refused. It is stored and shown, so it must hold no
    /// secret, and must not change between releases.
    #[must_use]
    pub fn resumable_as(self, shape: impl Into<String>) -> Self {
        Self { shape: shape.into(), ..self.resumable() }
    }

    /// Refuses checkpoints. The reason completes "it cannot resume from a checkpoint, because…".
    #[must_use]
    pub fn not_resumable(self, reason: &'static str) -> Self {
        Self { resumes: Some(Err(reason)), ..self }
    }

    /// Says that it holds rows until its input ends, as a sort does. No watermark passes it.
    #[must_use]
    pub fn blocking(self) -> Self {
        Self { is_blocking: true, ..self.outside_loops() }
    }

    /// Says that each of its copies [puts watermarks](super::Output::put_watermark) of its own, and
    /// may be idle by itself. A source is taken to.
    #[must_use]
    pub fn makes_watermarks(self) -> Self {
        Self { makes_watermarks: true, ..self.outside_loops() }
    }

    /// Says that it waits for event time or for the end of an input, which inside a
    /// [loop](crate::steps::Iterate) would never come.
    #[must_use]
    pub fn outside_loops(self) -> Self {
        Self { looping: Looping::Never, ..self }
    }

    /// Gives the copies of the stage added last one [`Coordinator`].
    #[must_use]
    pub fn coordinator<C: Coordinator>(
        mut self,
        make: impl Fn() -> C + Send + Sync + 'static,
    ) -> Self {
        if let Some(stage) = self.stages.last_mut() {
            stage.coordinator = Some(Arc::new(move || Box::new(make())));
        }
        self
    }

    /// Says that a source takes its snapshots only where its own stream has a marker, by returning
    /// [`Flow::Checkpoint`](super::Flow::Checkpoint). Its [`Coordinator`] asks for the markers.
    #[must_use]
    pub fn induces_checkpoints(mut self) -> Self {
        if let Some(stage) = self.stages.first_mut() {
            stage.induces_checkpoints = true;
        }
        self
    }

    /// Whether its copies must see certain rows.
    pub(crate) fn is_partitioned(&self) -> bool {
        self.shares.iter().any(|share| *share != Share::Any)
    }

    pub(crate) fn takes<T: Record>(self) -> Self {
        Self { record: Some(TypeId::of::<Records<T>>()), ..self }
    }
}
