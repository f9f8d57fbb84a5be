//! What a script can ask of its run: the log, and Kettle's variables.

use std::sync::Arc;

use serde_json::Value as Json;

use super::Kettle;
use crate::error::{Error, Result};
use crate::script::{Host, kettle};
use crate::step::{Binder, Link, Reach, Values};

#[derive(Clone)]
pub(super) struct Surroundings {
    link: Arc<Link>,
    subject: String,
    /// As in Kettle, each copy has its own, and sees what another has set only by asking the
    /// transformation.
    variables: Values,
    /// The transformation's, before any script has run.
    before: Arc<Values>,
    withheld: Vec<String>,
    is_kettles: bool,
    may_write: bool,
}

impl Surroundings {
    pub fn new(binder: &Binder, variables: Values, kettle: Option<&Kettle>) -> Self {
        let link = binder.link();
        Self {
            before: link.frame.values(),
            link,
            subject: binder.subject(),
            variables,
            withheld: kettle.map(|it| it.withheld.clone()).unwrap_or_default(),
            is_kettles: kettle.is_some(),
            may_write: !binder.is_preview(),
        }
    }

    pub fn host(&self) -> Host {
        let mut own = self.clone();
        let host = Box::new(move |asked: &str, arguments: &[Json]| own.answer(asked, arguments));
        if !self.is_kettles {
            return host;
        }
        let launcher = self.link.launcher();
        kettle::host(host, Box::new(move |path: &str| launcher.local_path(path)), self.may_write)
    }

    fn answer(&mut self, asked: &str, arguments: &[Json]) -> Result<Json> {
        let [first, second, third] =
            [0, 1, 2].map(|at| arguments.get(at).and_then(Json::as_str).unwrap_or_default());
        match asked {
            "getVariable" => return self.get(first, second).map(Json::from),
            "setVariable" => self.set(first, second, third),
            _ => {
                let level = serde_json::from_value(first.into()).unwrap_or_default();
                self.link.given.log.say(level, &self.subject, second);
            }
        }
        Ok(Json::Null)
    }

    /// The scope is one of Kettle's letters, `t` for the transformation, or empty for the step.
    fn get(&self, name: &str, scope: &str) -> Result<Option<String>> {
        let is_set = |value: &String| !scope.is_empty() && self.before.get(name) != Some(value);
        match self.link.frame.get(name).filter(is_set).or_else(|| self.variables.get(name).cloned())
        {
            None if self.withheld.iter().any(|it| it == name) => {
                Err(Error::new(format!("add `{name}` to the step's `variables`")))
            }
            value => Ok(value),
        }
    }

    fn set(&mut self, name: &str, value: &str, scope: &str) {
        self.variables.insert(name.to_owned(), value.to_owned());
        let frame = &self.link.frame;
        match scope {
            "" => {}
            "t" => frame.define([(name.to_owned(), value.to_owned())]),
            "p" => frame.set(name, value, Reach::Job),
            "g" => frame.set(name, value, Reach::Parent),
            _ => frame.set(name, value, Reach::Root),
        }
    }
}
