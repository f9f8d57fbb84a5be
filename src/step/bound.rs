//! A step that is ready to be planned.

use std::any::TypeId;
use std::sync::Arc;

use arrow::datatypes::{FieldRef, SchemaRef};

use super::packet::Records;
use super::{DynStep, Record, Step};

/// What [binding](super::StepConfig::bind) gives: the step's fields, what runs, and what the
/// planner may do with it.
pub struct Bound {
    pub(crate) schema: SchemaRef,
    pub(crate) stages: Vec<Stage>,
    pub(crate) reads: Reads,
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
}

#[derive(Clone)]
pub(crate) struct Stage {
    pub make: Arc<dyn Fn() -> Box<dyn DynStep> + Send + Sync>,
    pub is_concurrent: bool,
}

/// Which input fields a step depends on. Those that no step depends on are never parsed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reads {
    /// All of them.
    All,
    /// Those that it asked the [`Binder`](super::Binder) for.
    Named,
    /// Those that it asked for; the rest it only passes on under their own names.
    NamedAndPassesTheRest,
}

/// Which of a port's rows each copy of a step must see.
#[derive(Clone, Debug, PartialEq)]
pub enum Share {
    /// Any of them: rows are dealt to the copies in turn.
    Any,
    /// All rows that are equal in these fields, when converted to these fields' types.
    Keys(Vec<FieldRef>),
    /// All of them.
    All,
}

impl Bound {
    /// A step whose output has these fields. Add at least one stage.
    pub fn new(schema: SchemaRef) -> Self {
        Self {
            schema,
            stages: Vec::new(),
            reads: Reads::All,
            shares: Vec::new(),
            single: None,
            writes: false,
            rejects: None,
            record: None,
            file: None,
        }
    }

    /// Adds a stage: `make` is called once for each copy of the step.
    ///
    /// Most steps have one. With more, the first gets the step's input, each feeds the next, and
    /// the last gives the step's output. That lets a step keep a part in order, such as writing a
    /// file, and spread another over the cores, such as formatting it.
    #[must_use]
    pub fn stage<S: Step>(mut self, make: impl Fn() -> S + Send + Sync + 'static) -> Self {
        self.stages.push(Stage { make: Arc::new(move || Box::new(make())), is_concurrent: false });
        self
    }

    /// Adds a stage that does not care which batches it gets. Under load the engine makes more of
    /// it, up to one for each core, and puts their output back in order.
    ///
    /// Such a stage has one input, returns only `Continue`, `NeedInput` or (once its input has
    /// ended) `Done`, and has no mailbox.
    #[must_use]
    pub fn concurrent_stage<S: Step>(
        mut self,
        make: impl Fn() -> S + Send + Sync + 'static,
    ) -> Self {
        self.stages.push(Stage { make: Arc::new(move || Box::new(make())), is_concurrent: true });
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

    pub(crate) fn takes<T: Record>(self) -> Self {
        Self { record: Some(TypeId::of::<Records<T>>()), ..self }
    }
}
