//! Parameters, which a transformation declares, and variables, which it does not have to.

use indexmap::IndexMap;

use super::Transformation;
use crate::error::{Error, Location, Result};
use crate::step::Variables;
use crate::text::secrets::Secrets;

/// Values can repeat each other, so a short file could otherwise fill the memory.
const MOST_BYTES: usize = 16 << 20;

#[derive(Clone, Default)]
pub(crate) struct Parameters {
    /// In the order in which they are expanded.
    pub(super) declared: IndexMap<String, Declared>,
    /// The environment variables that its file uses, whose values are kept out of logs.
    pub environment: Vec<String>,
    pub given_params: IndexMap<String, String>,
    pub given_vars: IndexMap<String, String>,
    /// Whether a job may set more variables before the run, while checking.
    pub is_open: bool,
}

#[derive(Clone)]
pub(super) struct Declared {
    pub is_param: bool,
    /// It may use the names before it. With `None`, a value must be given.
    pub default: Option<String>,
    pub location: Option<Location>,
}

impl Parameters {
    /// With no default, it is required.
    pub fn declare(&mut self, name: String, default: Option<String>) {
        self.declared.insert(name, Declared { is_param: true, default, location: None });
    }

    /// Each name that is declared, and whether it is a parameter rather than a variable.
    pub fn names(&self) -> impl Iterator<Item = (String, bool)> {
        self.declared.iter().map(|(name, it)| (name.clone(), it.is_param))
    }

    /// Each parameter, with its default as it is written.
    #[cfg(feature = "server")]
    pub fn defaults(&self) -> impl Iterator<Item = (&str, Option<&str>)> {
        let params = self.declared.iter().filter(|(_, it)| it.is_param);
        params.map(|(name, it)| (name.as_str(), it.default.as_deref()))
    }

    /// Has those of its values hidden that are secrets.
    pub fn note_secrets(&self, secrets: &Secrets) {
        secrets.add_environment(&self.environment);
        let defaults =
            self.declared.iter().filter_map(|(name, it)| Some((name, it.default.as_ref()?)));
        let values = self.given_params.iter().chain(&self.given_vars).chain(defaults);
        values.for_each(|(name, value)| secrets.add_variable(name, value));
    }

    /// The values for one run. With `may_lack_values`, a required parameter can stay unknown.
    pub fn resolve(&self, may_lack_values: bool) -> Result<Variables> {
        let params =
            || self.declared.iter().filter(|(_, it)| it.is_param).map(|(name, _)| name.as_str());
        let mut problems = Vec::new();
        let mut variables = Variables::default();
        variables.is_open = self.is_open;
        for (name, value) in &self.given_params {
            if !params().any(|param| param == name) {
                let error = Error::unknown("parameter", name, params());
                problems.push(error.or_help("declare it under `params`, or give it as a variable"));
            }
            variables.set(name, Some(value.clone()));
        }
        for (name, value) in &self.given_vars {
            if params().any(|param| param == name) {
                let error = Error::invalid(format!("`{name}` is a parameter, not a variable"));
                problems.push(error.help("give it with `--param`, or `set_param`"));
            }
            variables.set(name, Some(value.clone()));
        }
        let mut bytes = 0;
        for (name, declared) in &self.declared {
            if variables.contains(name) {
                continue;
            }
            let value = match &declared.default {
                Some(default) => variables.expand(default),
                None => Err(Error::not_known_yet(format!("the parameter `{name}` needs a value"))
                    .about(name)
                    .help(format!("give it with `--param {name}=…`, or `set_param`"))),
            };
            let located = |error: Error| error.located(|_| declared.location.clone());
            bytes += value.as_ref().map_or(0, String::len);
            if bytes > MOST_BYTES {
                return Err(located(Error::invalid("the parameters and variables exceed 16 MiB")));
            }
            variables.set(name, value.clone().ok());
            problems.extend(
                value.err().filter(|it| !(may_lack_values && it.is_unknown())).map(located),
            );
        }
        Error::all(problems).map(|()| variables)
    }
}

impl Transformation {
    /// Declares a parameter, which steps use as `${name}`. The default can use earlier ones.
    pub fn param(self, name: impl Into<String>, default: impl Into<String>) -> Self {
        self.declare_param(name.into(), Some(default.into()))
    }

    /// Declares a parameter that each run must be [given](Self::set_param).
    pub fn required_param(self, name: impl Into<String>) -> Self {
        self.declare_param(name.into(), None)
    }

    /// Gives a declared parameter its value, which is taken as it is.
    pub fn set_param(mut self, name: impl Into<String>, value: impl ToString) -> Self {
        self.parameters.given_params.insert(name.into(), value.to_string());
        self
    }

    /// Sets a variable: a `${name}` that need not be declared. The value is taken as it is.
    pub fn set_var(mut self, name: impl Into<String>, value: impl ToString) -> Self {
        self.parameters.given_vars.insert(name.into(), value.to_string());
        self
    }

    fn declare_param(mut self, name: String, default: Option<String>) -> Self {
        self.parameters.declare(name, default);
        self
    }
}
