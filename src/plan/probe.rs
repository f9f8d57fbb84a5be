//! Binds steps one at a time, for an origin that chooses each by the fields of those before it.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;

use super::bind::BoundStep;
use crate::definition::{Declaration, Transformation};
use crate::error::{Result, every};
use crate::row::conform;
use crate::step::{Binder, Purpose, Surroundings, Variables};

pub(crate) struct Probe(Arc<Surroundings>);

/// The fields that leave a step.
pub(crate) struct Probed {
    /// Of the main port, then of each named one.
    pub outputs: Vec<SchemaRef>,
    /// If the port is read.
    pub errors: Option<SchemaRef>,
}

impl Probe {
    pub fn new(transformation: &Transformation, purpose: Purpose) -> Self {
        Self(Arc::new(transformation.surroundings(purpose, Variables::default())))
    }

    pub fn set_variable(&mut self, name: &str, value: &str) {
        if !self.0.variables.contains(name) {
            let variables = &mut Arc::make_mut(&mut self.0).variables;
            Arc::make_mut(variables).set(name, Some(value.to_owned()));
        }
    }

    /// `inputs` has, for each input port, the name and the fields of each step that feeds it.
    pub async fn bind(
        &self,
        step: &Declaration,
        inputs: &[Vec<(&str, SchemaRef)>],
        has_error_hop: bool,
    ) -> Result<Probed> {
        let inputs = every(inputs.iter().map(|sources| conform::unify(sources)))?;
        let binder = Binder::new(&self.0, &step.name, inputs);
        let bound = BoundStep::first(step, binder, has_error_hop).await?;
        let named = step.config.as_ref().map_or(0, |config| config.ports().outputs.len());
        let outputs = (0..=named).map(|port| Arc::clone(bound.output(port))).collect();
        Ok(Probed { outputs, errors: bound.errors })
    }
}
