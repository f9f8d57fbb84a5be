use std::sync::Arc;

use async_trait::async_trait;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::handover::Assignments;
use crate::error::{Error, Result};
use crate::step::withheld::{Withheld, given_again};
use crate::step::{
    Binder, Bound, Context, Flow, Input, Link, Output, Reach, Reads, Snapshot, Sql, Step,
    StepConfig, Values,
};

/// Sets variables of the job from one row, and passes that on. A second row fails the run.
///
/// The job's next entries see them. Other steps of the same transformation do not.
///
/// ```
/// use samovar::steps::SetVariables;
///
/// let since = SetVariables::new().set("since", "latest").otherwise("since", "2000-01-01");
/// ```
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SetVariables {
    /// Each variable with the expression that gives its value. Null gives the empty text.
    set: IndexMap<String, Sql>,
    /// Variables with the values that they get if no row arrives.
    #[serde(default)]
    otherwise: IndexMap<String, String>,
    /// Where they are set.
    #[serde(default)]
    reach: Reach,
}

impl SetVariables {
    /// No variables yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets a variable to the value of an expression.
    #[must_use]
    pub fn set(mut self, name: impl Into<String>, value: impl Into<Sql>) -> Self {
        self.set.insert(name.into(), value.into());
        self
    }

    /// Sets a variable if no row arrives.
    #[must_use]
    pub fn otherwise(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.otherwise.insert(name.into(), value.into());
        self
    }

    /// Says where they are set.
    #[must_use]
    pub fn reach(self, reach: Reach) -> Self {
        Self { reach, ..self }
    }
}

#[async_trait]
impl StepConfig for SetVariables {
    async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
        let step = SetVariablesStep {
            assignments: Assignments::new(binder, &self.set)?,
            otherwise: binder.expand_each(&self.otherwise)?,
            reach: self.reach,
            link: binder.link(),
            values: None,
        };
        let bound = Bound::new(binder.input()).reads(Reads::NamedAndPassesTheRest);
        let bound = bound.stage(move || step.clone()).writes().resumable_as("set_variables");
        Ok(bound.single("it takes one row"))
    }
}

#[derive(Clone)]
struct SetVariablesStep {
    assignments: Assignments,
    otherwise: Values,
    reach: Reach,
    link: Arc<Link>,
    /// What has been set.
    values: Option<Values>,
}

#[derive(Default, Serialize, Deserialize)]
struct State {
    /// What has been set. A secret has no value.
    values: Option<IndexMap<String, Option<String>>>,
}

impl SetVariablesStep {
    fn set(&mut self, values: Option<Values>) {
        values.iter().flatten().for_each(|(name, it)| self.link.frame.set(name, it, self.reach));
        self.values = values;
    }
}

impl Step for SetVariablesStep {
    async fn init(&mut self, context: &mut Context) -> Result<()> {
        let restored = |(name, value): (String, Option<String>)| {
            let value = value.map_or_else(|| given_again(&name), Ok);
            value.map(|value| (name, value))
        };
        let State { values } = context.restored().get()?.unwrap_or_default();
        self.set(values.map(|it| it.into_iter().map(restored).collect::<Result<_>>()).transpose()?);
        Ok(())
    }

    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        let Some(rows) = input.get_batch() else {
            if input.is_ended() && self.values.is_none() {
                self.set(Some(self.otherwise.clone()));
            }
            return Ok(Flow::NeedInput);
        };
        if rows.num_rows() > 1 || self.values.is_some() {
            let error = Error::new("more than one row came to set variables from");
            return Err(error.help("keep one, or make one of them by grouping"));
        }
        self.set(Some(self.assignments.evaluate(&rows)?));
        output.put_batch(rows)?;
        Ok(Flow::Continue)
    }

    async fn snapshot(&mut self, to: &mut Snapshot) -> Result<()> {
        let known = self.link.frame.values();
        let withheld = Withheld::among(&known);
        let saved = |(name, value): (&String, &String)| {
            (name.clone(), (!withheld.has(name, value)).then(|| value.clone()))
        };
        to.put(&State { values: self.values.as_ref().map(|it| it.iter().map(saved).collect()) })
    }
}
