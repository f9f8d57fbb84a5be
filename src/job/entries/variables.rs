use async_trait::async_trait;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::condition;
use crate::definition::properties;
use crate::error::{Error, Result};
use crate::expr::{Expr, Sql};
use crate::job::{Context, Entry};
use crate::step::{Change, Reach, Values};

/// Sets variables for the entries that follow, and for what those run.
///
/// They are set one after another: first those of the file, then `set`, then `compute`.
///
/// ```
/// use samovar::job::entries::Variables;
///
/// let next_page = Variables::new().set("stage", "paging").compute("page", "${page} + 1");
/// ```
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Variables {
    /// A file of Java properties in UTF-8, each of which becomes a variable.
    file: Option<String>,
    /// Whether `${name}` is replaced in the file's values.
    expand_file: bool,
    /// Each variable with its text.
    #[schemars(with = "IndexMap<String, serde_json::Value>")]
    set: IndexMap<String, String>,
    /// Each variable with an expression, which has the fields that a `condition` has.
    compute: IndexMap<String, Sql>,
    /// Where they are set.
    reach: Reach,
}

impl Variables {
    /// None yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Takes variables from a file of Java properties.
    #[must_use]
    pub fn file(self, path: impl Into<String>) -> Self {
        Self { file: Some(path.into()), ..self }
    }

    /// Sets a variable to a text.
    #[must_use]
    pub fn set(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.set.insert(name.into(), value.into());
        self
    }

    /// Sets a variable to the value of an expression.
    #[must_use]
    pub fn compute(mut self, name: impl Into<String>, value: impl Into<Sql>) -> Self {
        self.compute.insert(name.into(), value.into());
        self
    }

    /// Says where they are set.
    #[must_use]
    pub fn reach(self, reach: Reach) -> Self {
        Self { reach, ..self }
    }

    async fn read_file(&self, context: &Context) -> Result<Values> {
        let Some(file) = &self.file else { return Ok(Values::new()) };
        let path = context.path(file)?;
        let read = move || match path.exists() {
            true => properties(&path, encoding_rs::UTF_8),
            false => Err(Error::not_known_yet(format!("there is no file {}", path.display()))),
        };
        context.spawn_blocking(read).await
    }

    fn assign(&self, name: &str, value: &str, expands: bool, context: &Context) -> Result<()> {
        let value = if expands { context.expand(value)? } else { value.to_owned() };
        context.set_variable(&context.expand(name)?, &value, self.reach);
        Ok(())
    }
}

#[async_trait]
impl Entry for Variables {
    async fn run(&self, context: &mut Context) -> Result<bool> {
        let file = self.file.as_ref().map(|it| context.path(it)).transpose()?;
        let file = file.map(std::path::absolute).transpose()?;
        for (key, text) in self.read_file(context).await? {
            let name = context.expand(&key)?;
            let value = if self.expand_file { context.expand(&text)? } else { text.clone() };
            let file = file.clone().filter(|_| name == key && value == text);
            context.frame().change(&name, &Change { value, file }, self.reach);
        }
        self.set.iter().try_for_each(|(name, value)| self.assign(name, value, true, context))?;
        for (name, sql) in &self.compute {
            let value = condition::evaluate(sql, context, Expr::new)?;
            self.assign(name, &value.to_string(), false, context)?;
        }
        Ok(true)
    }

    /// It sets what it can, so that the children that the variables name are found.
    async fn check(&self, context: &mut Context) -> Result<()> {
        let read = self.read_file(context).await;
        let mut results = Vec::new();
        for (name, value) in read.iter().flatten() {
            results.push(self.assign(name, value, self.expand_file, context));
        }
        results
            .extend(self.set.iter().map(|(name, value)| self.assign(name, value, true, context)));
        results.extend(self.compute.values().map(|sql| condition::check(sql, context, Expr::new)));
        Error::all(read.err().into_iter().chain(results.into_iter().filter_map(Result::err)))
    }
}
