//! Binds each step again, without the fields and the rows that no later step uses.

use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};

use super::bind::{BoundStep, Plan};
use crate::error::{Error, Result};
use crate::row::types;
use crate::step::{Needs, Reads};

impl BoundStep {
    /// Whether it, or a step after it, would use an input field that none of them names.
    fn takes_any_field(&self) -> bool {
        let passes = self.bound.reads != Reads::Named || !self.bound.diverts.is_empty();
        self.bound.reads == Reads::All || passes && self.binder.takes_any_field
    }

    /// The input fields that it depends on, if later steps use only `needs` of its output and
    /// `diverted` of its input.
    fn pruned_inputs(&self, needs: &Needs, diverted: &Needs) -> Vec<SchemaRef> {
        // A rejected row is kept whole.
        let keeps_all = self.bound.reads == Reads::All || self.errors.is_some();
        let passes = self.bound.reads == Reads::NamedAndPassesTheRest;
        let passed = self.bound.passes.iter().filter(|(_, output)| needs.has(output));
        let passed: foldhash::HashSet<&String> = passed.map(|(input, _)| input).collect();
        let pruned = self.inputs().iter().zip(&self.binder.uses).map(|(schema, uses)| {
            let is_kept = |name: &String| {
                keeps_all
                    || uses.contains(name)
                    || passed.contains(name)
                    || diverted.has(name)
                    || passes && needs.has(name)
            };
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
    pub(super) async fn prune(&mut self) -> Result<()> {
        let mut steps: Vec<Option<BoundStep>> = self.steps.drain(..).map(Some).collect();
        for &position in self.graph.order.iter().rev() {
            let (declared, vertex) =
                (&self.transformation.steps[position], &self.graph.steps[position]);
            let Some(mut step) = steps[position].take() else { continue };
            let [needs, diverted] = [false, true].map(|is_diverted| {
                let readers = vertex.readers.iter().filter(|hop| {
                    hop.output != vertex.errors_port()
                        && step.diverted_input(hop.output).is_some() == is_diverted
                });
                let wanted = readers.filter_map(|hop| {
                    let fields = steps[hop.to].as_ref()?.inputs()[hop.input].fields().iter();
                    // The reader may spell a name otherwise.
                    let output = step.output(hop.output);
                    let position = types::positions(output);
                    Some(fields.filter_map(move |it| Some(output.field(position(it.name()).ok()?))))
                });
                Needs::Only(wanted.flatten().map(|field| field.name().clone()).collect())
            });
            let needs = if declared.makes_all_fields { Needs::All } else { needs };
            let inputs = step.pruned_inputs(&needs, &diverted);
            step.binder.takes_any_field = declared.makes_all_fields
                || vertex.readers.iter().any(|hop| {
                    hop.output != vertex.errors_port()
                        && steps[hop.to].as_ref().is_some_and(BoundStep::takes_any_field)
                });
            if let [hop] = vertex.readers[..]
                && hop.output == 0
                && self.graph.steps[hop.to].readers.iter().all(|it| it.output == 0)
                && let Some(reader) = steps[hop.to].as_ref().filter(|_| step.bound.heeds_wants)
            {
                step.binder.wanted = reader.bound.wants.clone();
            }
            if inputs != step.inputs()
                || !step.binder.wanted.is_all()
                || step.bound.meets_new_fields && !step.binder.takes_any_field
                || !step.bound.schema.fields().iter().all(|it| needs.has(it.name()))
            {
                (step.binder.inputs, step.binder.needs) = (inputs, needs);
                let rebound = BoundStep::new(declared, step.binder, vertex.has_error_hop()).await;
                step = rebound.map_err(|error| declared.blame(error))?;
            }
            steps[position] = Some(step);
        }
        self.steps = steps.into_iter().flatten().collect();
        let steps = self.transformation.steps.iter().zip(&self.steps);
        Error::all(steps.filter_map(|(declared, step)| {
            Some(declared.blame(step.bound.problem.clone()?.before_start()))
        }))
    }
}
