//! Binds every step to the fields of its input.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use chrono::{DateTime, Utc};
use tokio_util::sync::CancellationToken;

use super::graph::{Graph, Hop};
use crate::definition::{Declaration, Expanded, Transformation};
use crate::error::{Error, Result, catch_panic, every};
use crate::row::{conform, types};
use crate::state::key_groups::KEY_GROUPS;
use crate::state::{Checkpoint, Store};
use crate::step::{Binder, Bound, Purpose, Scale, Share, Spread, Surroundings, Variables};
use crate::sync::Lock;

/// The code of the error for a step that a run with checkpoints refuses.
pub(crate) const NOT_RESUMABLE: &str = "not resumable";

/// A transformation whose steps have all been bound.
pub(crate) struct Plan<'a> {
    pub(super) transformation: &'a Transformation,
    pub(super) graph: Graph,
    pub(super) steps: Vec<BoundStep>,
    pub(super) surroundings: Arc<Surroundings>,
    pub(super) is_in_loop: Vec<bool>,
}

pub(super) struct BoundStep {
    /// It has a share for every input port.
    pub bound: Bound,
    pub binder: Binder,
    pub copies: usize,
    /// The fields of the `errors` port, if that is read.
    pub errors: Option<SchemaRef>,
}

/// What a check that found no mistake has to say.
#[derive(Default)]
pub(crate) struct Checked {
    /// The steps that could not be checked in full.
    pub unchecked: Vec<String>,
    /// What is missing from the surroundings, as far as an origin has said.
    pub needs: Vec<Error>,
}

/// The steps that could be bound.
struct Binding<'a> {
    transformation: &'a Transformation,
    graph: Graph,
    steps: Vec<Option<BoundStep>>,
    surroundings: Arc<Surroundings>,
}

impl Transformation {
    /// Finds every mistake that can be found without running, and writes nothing.
    ///
    /// It returns the names of the steps that could not be checked in full, because they depend on
    /// a parameter without a value or on standard input.
    pub async fn check(&self) -> Result<Vec<String>> {
        Ok(self.check_for(Purpose::Check).await?.unchecked)
    }

    /// Like [`check`](Self::check), but opens no file, so fewer steps can be checked in full.
    pub async fn check_offline(&self) -> Result<Vec<String>> {
        Ok(self.check_for(Purpose::OfflineCheck).await?.unchecked)
    }

    pub(crate) async fn check_for(&self, purpose: Purpose) -> Result<Checked> {
        let Some(origin) = &self.origin else {
            return Ok(Checked { unchecked: self.check_native(purpose).await?, needs: Vec::new() });
        };
        let Expanded { transformation, mut unchecked, needs } =
            origin.expand(self, purpose, None).await?;
        if unchecked.is_empty() && !transformation.steps.is_empty() {
            unchecked = transformation.check_native(purpose).await?;
        }
        Ok(Checked { unchecked, needs })
    }

    async fn check_native(&self, purpose: Purpose) -> Result<Vec<String>> {
        let binding = Binding::new(self, purpose, &self.settings.store(), Utc::now(), None).await?;
        let unchecked = binding.unchecked();
        if unchecked.is_empty() {
            binding.into_plan()?.prune().await?;
        }
        Ok(unchecked)
    }

    /// Those of a new run without checkpoints.
    pub(super) fn surroundings(&self, purpose: Purpose, variables: Variables) -> Surroundings {
        Surroundings {
            variables: Arc::new(variables),
            now: Utc::now(),
            purpose,
            store: self.settings.store(),
            checkpoints: None,
            findings: HashMap::new(),
            shared: Arc::default(),
            standard_input: Default::default(),
            link: self.link(),
            memo: self.memo.clone(),
            commons: self.settings.commons.clone(),
            streams: self.streams.clone(),
            scale: self.settings.scale,
        }
    }

    /// The same without an origin. `wanted` is as for that.
    pub(crate) async fn native(
        &self,
        purpose: Purpose,
        wanted: Option<&str>,
        cancel: &CancellationToken,
    ) -> Result<Cow<'_, Self>> {
        let Some(origin) = &self.origin else { return Ok(Cow::Borrowed(self)) };

        let expanded = cancel.run_until_cancelled(origin.expand(self, purpose, wanted)).await;
        Ok(Cow::Owned(expanded.ok_or_else(Error::cancelled)??.transformation))
    }

    pub(crate) async fn plan(
        &self,
        purpose: Purpose,
        store: &Store,
        now: DateTime<Utc>,
        restored: Option<&Checkpoint>,
        cancel: &CancellationToken,
    ) -> Result<Plan<'_>> {
        let binding = async {
            let mut plan = Binding::new(self, purpose, store, now, restored).await?.into_plan()?;
            plan.prune().await.map(|()| plan)
        };
        cancel.run_until_cancelled(binding).await.unwrap_or_else(|| Err(Error::cancelled()))
    }
}

impl<'a> Binding<'a> {
    /// Only a check can succeed with steps left unbound.
    async fn new(
        transformation: &'a Transformation,
        purpose: Purpose,
        store: &Store,
        now: DateTime<Utc>,
        restored: Option<&Checkpoint>,
    ) -> Result<Self> {
        let Transformation { steps, parameters, settings, .. } = transformation;
        let mut problems: Vec<Error> =
            transformation.problems.iter().cloned().chain(settings.problems()).collect();
        let graph = Graph::new(steps, &mut problems)?;
        let variables = match parameters.resolve(purpose.is_check()) {
            Ok(variables) => variables,
            Err(error) => return Err(error.and(problems)),
        };
        let surroundings = Arc::new(Surroundings {
            now,
            store: store.clone(),
            checkpoints: settings.checkpoints.as_ref().map(|it| (it.storage.clone(), it.mode)),
            findings: restored.map(Checkpoint::findings).unwrap_or_default(),
            ..transformation.surroundings(purpose, variables)
        });
        let Surroundings { link, variables, .. } = &*surroundings;
        link.frame.define(variables.known());
        match every(transformation.result_files.iter().map(|it| variables.expand(it))) {
            Ok(patterns) => link.made.locked().patterns = patterns,
            Err(error) if purpose.is_check() && error.problems().all(Error::is_unknown) => {}
            Err(error) => problems.push(error),
        }
        let mut binding = Self {
            transformation,
            graph,
            steps: steps.iter().map(|_| None).collect(),
            surroundings,
        };

        for position in binding.graph.order.clone() {
            match binding.bind_step(position).await {
                Ok(step) => binding.steps[position] = step,
                Err(error) if purpose.is_check() && error.problems().all(Error::is_unknown) => {}
                Err(error)
                    if purpose.is_check()
                        && error.is_for_set_up()
                        && steps.iter().any(Declaration::sets_up) => {}
                Err(error) => problems.push(steps[position].blame(error)),
            }
        }
        problems.extend(binding.clashes());
        let positions: HashMap<&str, usize> =
            steps.iter().map(|step| &*step.name).zip(0..).collect();
        problems.sort_by_cached_key(|error| error.step().map(|step| positions.get(step).copied()));
        Error::all(problems).map(|()| binding)
    }

    /// `None` if a mistake elsewhere leaves its input unknown.
    async fn bind_step(&self, position: usize) -> Result<Option<BoundStep>> {
        let (step, vertex) = (&self.transformation.steps[position], &self.graph.steps[position]);
        if vertex.is_broken {
            return Ok(None);
        }
        let is_complete = || {
            self.transformation.problems.is_empty()
                && self.graph.steps.iter().all(|it| !it.is_broken)
        };
        if step.errors.has_limit() && !vertex.has_error_hop() && is_complete() {
            let error = Error::invalid("`errors` has a limit, but no step reads the rejected rows")
                .about("errors");
            return Err(error.help(format!("add a step with `from: {}.errors`", step.name)));
        }
        let sources =
            vertex.inputs.iter().map(|hops| hops.iter().map(|hop| self.source(hop)).collect());
        let Some(sources) = sources.collect::<Option<Vec<Vec<_>>>>() else { return Ok(None) };
        let inputs = every(sources.iter().map(|sources| conform::unify(sources)))?;
        let binder = Binder::new(&self.surroundings, &step.name, inputs);
        BoundStep::first(step, binder, vertex.has_error_hop()).await.map(Some)
    }

    /// The name of the step that a hop leaves, and the hop's fields.
    fn source(&self, hop: &Hop) -> Option<(&str, SchemaRef)> {
        let step = self.steps[hop.from].as_ref()?;
        let is_errors = hop.output == self.graph.steps[hop.from].errors_port();
        let schema = if is_errors { step.errors.as_ref()? } else { step.output(hop.output) };
        Some((&self.transformation.steps[hop.from].name, Arc::clone(schema)))
    }

    /// Steps that write one file.
    fn clashes(&self) -> Vec<Error> {
        let mut writers = HashMap::new();
        let clash = |(step, bound): (&'a Declaration, &Option<BoundStep>)| {
            let bound = &bound.as_ref()?.bound;
            let error = Error::invalid(format!(
                "`{}` writes the same file",
                writers.insert(bound.file.clone()?, step.shown_name())?
            ));
            Some(
                step.blame(error.help("name another file, or have one step read both with `from`")),
            )
        };
        self.transformation.steps.iter().zip(&self.steps).filter_map(clash).collect()
    }

    /// Every step must have been bound.
    fn into_plan(self) -> Result<Plan<'a>> {
        let Self { transformation, graph, steps, surroundings } = self;
        let steps = steps.into_iter().flatten().collect();
        let plan = Plan { transformation, graph, steps, surroundings, is_in_loop: Vec::new() };
        if let Scale::Shard(_) = plan.surroundings.scale {
            plan.check_shards()?;
        }
        Ok(Plan { is_in_loop: plan.find_loops()?, ..plan })
    }

    fn unchecked(&self) -> Vec<String> {
        let steps = self.transformation.steps.iter().zip(&self.steps);
        steps
            .filter(|(_, bound)| bound.is_none())
            .map(|(step, _)| step.shown_name().to_string())
            .collect::<indexmap::IndexSet<_>>()
            .into_iter()
            .collect()
    }
}

impl BoundStep {
    /// Binds it, and once more if it spells a field's name otherwise.
    pub async fn first(step: &Declaration, binder: Binder, has_error_hop: bool) -> Result<Self> {
        let mut bound = Self::new(step, binder, has_error_hop).await?;
        match bound.binder.respell()? {
            true => Self::new(step, bound.binder, has_error_hop).await,
            false => Ok(bound),
        }
    }

    pub async fn new(step: &Declaration, mut binder: Binder, has_error_hop: bool) -> Result<Self> {
        let config =
            step.config.as_ref().ok_or_else(|| Error::invalid("the step could not be loaded"))?;
        binder.has_error_hop = has_error_hop;
        binder.part_of = step.part_of.clone().map(|whole| (whole.name, whole.copy));
        let mut bound = catch_panic(config.bind(&mut binder)).await.map_err(Error::before_start)?;
        if bound.stages.is_empty() {
            return Err(Error::invalid("the step has no stage").help("call `Bound::stage`"));
        }
        types::schema_of(bound.schema.fields().iter().cloned())?;
        let is_stateless = !bound.writes && bound.stages.iter().all(|stage| stage.is_concurrent);
        let undeclared =
            if is_stateless { Ok(()) } else { Err("it does not say that it is `resumable`") };
        if let (Some(_), Err(reason)) =
            (binder.checkpoint_mode(), bound.resumes.unwrap_or(undeclared))
        {
            return Err(Error::invalid(format!(
                "it cannot resume from a checkpoint, because {reason}"
            ))
            .with_code(NOT_RESUMABLE));
        }
        if binder.surroundings.scale == Scale::Cluster
            && let Spread::Refused(reason) = bound.spread()
        {
            let error = Error::invalid(format!("it cannot run on Spark, because {reason}"));
            return Err(error.help("run it in one process, or a stream from Kafka with `--shard`"));
        }
        bound.shares.resize(binder.inputs().len(), Share::Any);
        if !step.partition_by.is_empty() {
            if bound.shares.first() != Some(&Share::Any) {
                let error = Error::invalid(
                    "this step has no input to partition, or does so by its own keys",
                );
                return Err(error.about("partition_by").help("remove `partition_by`"));
            }
            bound.shares[0] = Share::Keys(binder.keys(&step.partition_by)?.1);
        }
        let copies = match (
            step.copies.as_ref().map_or(Ok(1), |it| binder.setting(it))? as usize,
            bound.single,
        ) {
            (2.., Some(reason)) => Err(format!("it cannot have copies, because {reason}")),
            (copies @ 1..=KEY_GROUPS, _) => Ok(copies),
            _ => Err(format!("`copies` must be from 1 to {KEY_GROUPS}")),
        };
        let copies = copies.map_err(|why| Error::invalid(why).about("copies"))?;
        let rejected =
            bound.rejects.as_ref().map_or_else(|| binder.input(), |(_, schema)| Arc::clone(schema));
        let errors = has_error_hop.then(|| step.errors.schema(&rejected)).transpose()?;
        Ok(Self { bound, binder, copies, errors })
    }

    /// The fields that it was bound to, for each input port.
    pub fn inputs(&self) -> &[SchemaRef] {
        self.binder.inputs()
    }

    /// The fields of the main output port, or of a named one.
    pub fn output(&self, port: usize) -> &SchemaRef {
        let own = self.bound.ports.iter().find(|(it, _)| *it == port).map(|(_, schema)| schema);
        own.or_else(|| self.inputs().get(self.diverted_input(port)?)).unwrap_or(&self.bound.schema)
    }

    /// The input port whose rows an output port passes on, if it does.
    pub fn diverted_input(&self, output: usize) -> Option<usize> {
        self.bound.diverts.iter().find(|(port, _)| *port == output).map(|(_, input)| *input)
    }
}

#[cfg(feature = "cli")]
impl Plan<'_> {
    pub fn writes_standard_output(&self) -> bool {
        let output = crate::formats::Destination::identity(crate::formats::STANDARD_STREAM);
        self.steps.iter().any(|step| step.bound.file.is_some() && step.bound.file == output)
    }
}
