use std::sync::Arc;

use async_trait::async_trait;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::LogFile;
use crate::definition::Transformation;
use crate::error::{Error, Result};
use crate::job::library::{Child, Definition};
use crate::job::{Context, Entry, Job};
use crate::step::{Call, Inherit, Level, ResultFiles, ResultRows, Results, Values};

/// Runs a transformation or a job, and fails if that does.
///
/// The child sees the job's variables, and is given its result rows and files. Rows that the child
/// leaves replace those.
///
/// ```
/// use samovar::job::entries::Run;
///
/// let load = Run::file("load.yaml").param("table", "${row.table_name}");
/// ```
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Run {
    /// A YAML, Kettle or Hop file. A relative path starts from the folder of the job's file.
    file: String,
    /// Values for parameters that the child declares.
    #[serde(default)]
    #[schemars(with = "IndexMap<String, serde_json::Value>")]
    params: IndexMap<String, String>,
    /// Whether those of `params` that are empty, or that the child does not declare, are left out.
    #[serde(default)]
    lenient_params: bool,
    /// Variables for the child alone. One that it declares as a parameter is given as that.
    #[serde(default)]
    #[schemars(with = "IndexMap<String, serde_json::Value>")]
    vars: IndexMap<String, String>,
    /// Variables that take the first result row's values in turn, or else the empty text.
    #[serde(default)]
    vars_from_row: Vec<String>,
    /// What the child's other parameters are set to.
    #[serde(default)]
    inherit: Inherit,
    /// Whether the result rows are dropped first.
    #[serde(default)]
    clear_rows: bool,
    /// Whether the result files are dropped first.
    #[serde(default)]
    clear_files: bool,
    /// A file for the child's messages, counters and errors. It becomes a result file.
    log: Option<LogFile>,
    #[serde(skip)]
    definition: Option<Definition>,
}

impl Run {
    /// Runs what a YAML, Kettle or Hop file defines.
    pub fn file(path: impl Into<String>) -> Self {
        Self { file: path.into(), ..Self::default() }
    }

    /// Runs this transformation.
    pub fn transformation(transformation: Transformation) -> Self {
        Self {
            definition: Some(Definition::Transformation(transformation.into())),
            ..Self::default()
        }
    }

    /// Runs this job.
    pub fn job(job: Job) -> Self {
        Self { definition: Some(Definition::Job(job.into())), ..Self::default() }
    }

    /// Gives a value to a parameter that the child declares.
    #[must_use]
    pub fn param(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.params.insert(name.into(), value.into());
        self
    }

    /// Sets a variable for the child alone.
    #[must_use]
    pub fn var(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.vars.insert(name.into(), value.into());
        self
    }

    /// Says what the child's other parameters are set to.
    #[must_use]
    pub fn inherit(self, inherit: Inherit) -> Self {
        Self { inherit, ..self }
    }

    /// Drops the result rows and files first.
    #[must_use]
    pub fn clear_results(self) -> Self {
        Self { clear_rows: true, clear_files: true, ..self }
    }

    /// Writes the child's log to a file.
    #[must_use]
    pub fn log(self, file: LogFile) -> Self {
        Self { log: Some(file), ..self }
    }

    async fn child(&self, context: &Context) -> Result<Arc<Child>> {
        if let Some(definition) = &self.definition {
            return Ok(Arc::new(Child::new(definition.clone())));
        }
        let path = context.frame().beside(context.path(&self.file)?);
        context.execution.library.open(&path, context.frame()).await
    }

    /// A check leaves out the values that it cannot know.
    fn call(&self, child: &Child, context: &Context) -> Result<Call> {
        let execution = &context.execution;
        let values = |texts: &IndexMap<String, String>| {
            let values = texts.iter().map(|(name, it)| Ok((name.clone(), context.expand(it)?)));
            let is_wanted = |it: &Result<_>| !execution.is_check() || it.is_ok();
            values.filter(is_wanted).collect::<Result<Values>>()
        };
        let (mut params, mut vars) = (values(&self.params)?, values(&self.vars)?);
        params.retain(|name, it| {
            !self.lenient_params || !it.is_empty() && child.names.get(name) == Some(&true)
        });
        let row = context.results.rows.first_texts().into_iter().chain(std::iter::repeat(None));
        vars.extend(self.vars_from_row.iter().cloned().zip(row.map(Option::unwrap_or_default)));
        Ok(Call { params, vars, inherit: self.inherit, ..context.call() })
    }
}

#[async_trait]
impl Entry for Run {
    async fn run(&self, context: &mut Context) -> Result<bool> {
        context.results.log = context.execution.log.inner(None);
        let child = self.child(context).await?;
        let mut call = self.call(&child, context)?;
        if self.clear_rows {
            context.results.rows = ResultRows::default();
        }
        if self.clear_files {
            context.results.files = ResultFiles::default();
        }
        let log = match &self.log {
            Some(file) => context.results.log.clone().inner(Some(file.open(context).await?)),
            None => context.results.log.clone(),
        };
        call.given = Results { log: log.clone(), ..context.results.clone() };
        let (library, checkpoints) =
            (Arc::clone(&context.execution.library), context.checkpoints.clone());
        let monitor =
            context.execution.job.settings.monitor.as_ref().map(|it| it.new_child(context.name()));
        let left = context
            .spawn(async move { library.run(&child, call, checkpoints, monitor).await })
            .await?;

        context.count(left.counters);
        let results = &mut context.results;
        (results.files, results.counters, results.exit_status) =
            (left.files, left.counters, left.exit_status);
        if left.rows.first.is_some() {
            results.rows = left.rows;
        }
        if let Some(error) = left.error {
            if self.log.is_some() {
                log.record(Level::Error, context.name(), &error.to_string());
            }
            return Err(error);
        }
        log.take_failure().map_or(Ok(true), |why| Err(Error::io("write", "the log file", why)))
    }

    async fn check(&self, context: &mut Context) -> Result<()> {
        let child = self.child(context).await?;
        let call = self.call(&child, context)?;
        let declared =
            || child.names.iter().filter(|(_, is_param)| **is_param).map(|(it, _)| &**it);
        if let Some(name) = self
            .params
            .keys()
            .find(|name| !self.lenient_params && !declared().any(|it| it == *name))
        {
            return Err(
                Error::unknown("parameter", name, declared()).or_help("give it under `vars`")
            );
        }
        let needs = Arc::clone(&context.execution.library).inspect(&child, call).await?;
        context.needs.extend(needs);
        self.log.iter().try_for_each(|file| file.path(context).map(drop))
    }
}
