//! Binds every step to the fields of its input, then again without the fields that nothing uses.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use chrono::Utc;

use super::graph::{Graph, Hop};
use crate::definition::{Declaration, Transformation};
use crate::error::{Error, Result, catch_panic, every};
use crate::row::conform;
use crate::runtime::KEY_GROUPS;
use crate::state::Store;
use crate::step::{Binder, Bound, Needs, Purpose, Reads, Share, Surroundings};

const DEFAULT_MEMORY_LIMIT: usize = 1 << 30;

/// A transformation whose steps have all been bound.
pub(crate) struct Plan<'a> {
    pub(super) transformation: &'a Transformation,
    pub(super) graph: Graph,
    pub(super) steps: Vec<BoundStep>,
    pub(super) surroundings: Arc<Surroundings>,
}

pub(super) struct BoundStep {
    /// It has a share for every input port.
    pub bound: Bound,
    binder: Binder,
    pub copies: usize,
    /// The fields of the `errors` port, if that is read.
    pub errors: Option<SchemaRef>,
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
        Binding::new(self, Purpose::Check).await.map(Binding::unchecked)
    }

    /// Like [`check`](Self::check), but opens no file, so fewer steps can be checked in full.
    pub async fn check_offline(&self) -> Result<Vec<String>> {
        Binding::new(self, Purpose::OfflineCheck).await.map(Binding::unchecked)
    }

    pub(crate) async fn plan(&self, purpose: Purpose) -> Result<Plan<'_>> {
        let binding = async {
            let Binding { transformation, graph, steps, surroundings } =
                Binding::new(self, purpose).await?;
            let mut plan = Plan {
                transformation,
                graph,
                steps: steps.into_iter().flatten().collect(),
                surroundings,
            };
            plan.prune().await.map(|()| plan)
        };
        let parent = self.parent.clone().unwrap_or_default();
        parent.run_until_cancelled(binding).await.unwrap_or_else(|| Err(Error::cancelled()))
    }
}

impl<'a> Binding<'a> {
    /// Only a check can succeed with steps left unbound.
    async fn new(transformation: &'a Transformation, purpose: Purpose) -> Result<Self> {
        let Transformation { steps, parameters, settings, .. } = transformation;
        let mut problems: Vec<Error> =
            transformation.problems.iter().cloned().chain(settings.problems()).collect();
        let graph = Graph::new(steps, &mut problems)?;
        let variables = match parameters.resolve(purpose.is_check()) {
            Ok(variables) => Arc::new(variables),
            Err(error) => return Err(error.and(problems)),
        };
        let spill_folder = settings.spill_folder.clone().unwrap_or_else(std::env::temp_dir);
        let store = Store::new(settings.memory_limit.unwrap_or(DEFAULT_MEMORY_LIMIT), spill_folder);
        let surroundings = Arc::new(Surroundings { variables, now: Utc::now(), purpose, store });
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
                Err(error) => problems.push(steps[position].blame(error)),
            }
        }
        problems.extend(binding.clashing_writers());
        let position =
            |error: &Error| steps.iter().position(|step| Some(&*step.name) == error.step());
        problems.sort_by_cached_key(position);
        Error::all(problems).map(|()| binding)
    }

    /// `None` if a mistake elsewhere leaves its input unknown.
    async fn bind_step(&self, position: usize) -> Result<Option<BoundStep>> {
        let (step, vertex) = (&self.transformation.steps[position], &self.graph.steps[position]);
        if vertex.is_broken {
            return Ok(None);
        }
        let is_complete = self.transformation.problems.is_empty()
            && self.graph.steps.iter().all(|it| !it.is_broken);
        if step.errors.has_limit() && !vertex.has_error_hop() && is_complete {
            let error = Error::invalid("`errors` has a limit, but no step reads the rejected rows")
                .about("errors");
            return Err(error.help(format!("add a step with `from: {}.errors`", step.name)));
        }
        let sources =
            vertex.inputs.iter().map(|hops| hops.iter().map(|hop| self.source(hop)).collect());
        let Some(sources) = sources.collect::<Option<Vec<Vec<_>>>>() else { return Ok(None) };
        let inputs = every(sources.iter().map(|sources| conform::unify(sources)))?;
        let binder = Binder::new(&self.surroundings, inputs);
        BoundStep::new(step, binder, vertex.has_error_hop()).await.map(Some)
    }

    /// The name of the step that a hop leaves, and the hop's fields.
    fn source(&self, hop: &Hop) -> Option<(&str, SchemaRef)> {
        let step = self.steps[hop.from].as_ref()?;
        let is_errors = hop.output == self.graph.steps[hop.from].errors_port();
        let schema = if is_errors { step.errors.as_ref()? } else { &step.bound.schema };
        Some((&self.transformation.steps[hop.from].name, Arc::clone(schema)))
    }

    fn clashing_writers(&self) -> Vec<Error> {
        let mut writers = HashMap::new();
        let clash = |(step, bound): (&'a Declaration, &Option<BoundStep>)| {
            let other = writers.insert(bound.as_ref()?.bound.file.clone()?, &step.name)?;
            let error = Error::invalid(format!("`{other}` writes the same file"));
            Some(
                step.blame(error.help("name another file, or have one step read both with `from`")),
            )
        };
        self.transformation.steps.iter().zip(&self.steps).filter_map(clash).collect()
    }

    fn unchecked(self) -> Vec<String> {
        let steps = self.transformation.steps.iter().zip(&self.steps);
        steps.filter(|(_, bound)| bound.is_none()).map(|(step, _)| step.name.to_string()).collect()
    }
}

impl BoundStep {
    async fn new(step: &Declaration, mut binder: Binder, has_error_hop: bool) -> Result<Self> {
        let config =
            step.config.as_ref().ok_or_else(|| Error::invalid("the step could not be loaded"))?;
        let mut bound = catch_panic(config.bind(&mut binder)).await.map_err(Error::before_start)?;
        if bound.stages.is_empty() {
            return Err(Error::invalid("the step has no stage").help("call `Bound::stage`"));
        }
        crate::row::types::schema_of(bound.schema.fields().iter().cloned())?;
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

    /// The input fields that it depends on, if later steps use only `needs`.
    fn pruned_inputs(&self, needs: &Needs) -> Vec<SchemaRef> {
        // A rejected row is kept whole.
        let keeps_all = self.bound.reads == Reads::All || self.errors.is_some();
        let passes = self.bound.reads == Reads::NamedAndPassesTheRest;
        let pruned = self.inputs().iter().zip(&self.binder.uses).map(|(schema, uses)| {
            let is_kept =
                |name: &String| keeps_all || uses.contains(name) || passes && needs.has(name);
            let kept: Vec<_> =
                schema.fields().iter().filter(|field| is_kept(field.name())).cloned().collect();
            if kept.len() == schema.fields().len() {
                Arc::clone(schema)
            } else {
                Arc::new(Schema::new(kept))
            }
        });
        pruned.collect()
    }
}

impl Plan<'_> {
    /// Goes upstream. A step's input port drops whatever else it is sent.
    async fn prune(&mut self) -> Result<()> {
        let mut steps: Vec<Option<BoundStep>> = self.steps.drain(..).map(Some).collect();
        for &position in self.graph.order.iter().rev() {
            let (declared, vertex) =
                (&self.transformation.steps[position], &self.graph.steps[position]);
            let readers = vertex.readers.iter().filter(|hop| hop.output != vertex.errors_port());
            let wanted = readers
                .filter_map(|hop| Some(steps[hop.to].as_ref()?.inputs()[hop.input].fields()));
            let needs = Needs::Only(wanted.flatten().map(|field| field.name().clone()).collect());
            let Some(mut step) = steps[position].take() else { continue };
            let inputs = step.pruned_inputs(&needs);
            if inputs != step.inputs()
                || !step.bound.schema.fields().iter().all(|it| needs.has(it.name()))
            {
                (step.binder.inputs, step.binder.needs) = (inputs, needs);
                let rebound = BoundStep::new(declared, step.binder, vertex.has_error_hop()).await;
                step = rebound.map_err(|error| declared.blame(error))?;
            }
            steps[position] = Some(step);
        }
        self.steps = steps.into_iter().flatten().collect();
        Ok(())
    }

    #[cfg(feature = "cli")]
    pub fn writes_standard_output(&self) -> bool {
        let output = crate::formats::Destination::identity(crate::formats::STANDARD_STREAM);
        self.steps.iter().any(|step| step.bound.file.is_some() && step.bound.file == output)
    }
}
