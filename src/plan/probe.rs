//! Binds steps one at a time, for an origin that chooses each by the fields of those before it.

use std::sync::{Arc, Mutex};

use arrow::datatypes::SchemaRef;
use chrono::Utc;

use super::bind::BoundStep;
use crate::definition::{Declaration, Transformation};
use crate::error::{Result, every};
use crate::row::conform;
use crate::step::{Binder, Purpose, Surroundings, Variables};
use crate::sync::Lock;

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
        Self::with_variables(transformation, purpose, Variables::default())
    }

    pub fn with_variables(
        transformation: &Transformation,
        purpose: Purpose,
        variables: Variables,
    ) -> Self {
        Self(Arc::new(Surroundings {
            variables: Arc::new(variables),
            now: Utc::now(),
            purpose,
            store: transformation.settings.store(),
            checkpoints: None,
            shared: Mutex::default(),
            link: transformation.link(),
            standard_input: Default::default(),
        }))
    }

    pub fn set_variable(&mut self, name: &str, value: &str) {
        if self.0.variables.contains(name) {
            return;
        }
        let mut variables = Variables::clone(&self.0.variables);
        variables.set(name, Some(value.to_owned()));
        let shared = Mutex::new(self.0.shared.locked().clone());
        self.0 = Arc::new(Surroundings {
            variables: Arc::new(variables),
            store: self.0.store.clone(),
            checkpoints: None,
            shared,
            standard_input: Default::default(),
            link: Arc::clone(&self.0.link),
            ..*self.0
        });
    }

    /// For a step without input.
    pub fn binder(&self, step: &Declaration) -> Binder {
        Binder::new(&self.0, &step.name, Vec::new())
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
