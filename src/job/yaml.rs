//! What the nodes of a job's file mean.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::builder::Declaration;
use super::{Job, Registry};
use crate::definition::yaml::item::{Item, ItemOptions, item, list, parameters, read_leniently};
use crate::definition::yaml::{Node, Source};
use crate::error::{Error, Result};
use crate::step::Setting;
use crate::steps::TimeSpan;

/// A samovar job.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct FileOptions {
    /// For logs and reports. By default, the file's name.
    name: Option<String>,
    /// For the reader of the file.
    description: Option<String>,
    /// Each parameter with its default; one that has none (`~`) is required.
    #[schemars(with = "IndexMap<String, serde_json::Value>")]
    params: IndexMap<String, Option<String>>,
    /// Variables, which can use the parameters and the variables above them.
    #[schemars(with = "IndexMap<String, serde_json::Value>")]
    vars: IndexMap<String, String>,
    /// Whether, as in Kettle, a value can name other variables, and one that is not set stays as it
    /// is written, except in a path.
    lenient_variables: bool,
    /// A table that gets a row for each run, as for a transformation. The job's name is `transname`.
    #[cfg(feature = "database")]
    log_tables: Option<crate::LogTables>,
    #[schemars(skip)]
    entries: serde::de::IgnoredAny,
}

/// An entry: one type of entry with its options, and any of these.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct EntryOptions {
    /// What hops, logs and errors call it. By default, its type.
    name: Option<String>,
    /// For the reader of the file.
    description: Option<String>,
    /// The entries that follow if it succeeds; `[]` for none. By default, the entry below.
    #[schemars(extend("type" = ["array", "string"]))]
    on_success: Option<Vec<String>>,
    /// The entries that follow if it fails. Without any, the job fails.
    #[schemars(extend("type" = ["array", "string"]))]
    on_failure: Vec<String>,
    /// The entries that follow in either case. The entry below then follows only if it is named.
    #[schemars(extend("type" = ["array", "string"]))]
    always: Vec<String>,
    /// Whether the entries that follow start at the same time, instead of in turn.
    parallel: bool,
    /// Whether it runs once, when every branch that can reach it has.
    join: bool,
    /// Whether it runs for each result row in turn, with the row's fields as `${row.name}`.
    for_each_row: bool,
    /// Whether it passes on the error that it is given, so that a job that ends here fails.
    keep_errors: bool,
    /// How often it is tried again if it fails. By default, never.
    retries: Option<Setting<u64>>,
    /// The wait before the first retry, which then doubles up to 64 times that. By default, 1s.
    backoff: Option<Setting<TimeSpan>>,
    /// A try that takes longer is cancelled, and has failed. By default, or with 0s, none is.
    timeout: Option<Setting<TimeSpan>>,
}

impl ItemOptions for EntryOptions {
    const NOUN: &str = "entry";
    const ONE: &str = "an entry";
    const EXAMPLE: &str = "run";
    const KEYS: &[&str] = &[
        "name",
        "description",
        "on_success",
        "on_failure",
        "always",
        "parallel",
        "join",
        "for_each_row",
        "keep_errors",
        "retries",
        "backoff",
        "timeout",
    ];

    fn name(&self) -> Option<String> {
        self.name.clone()
    }
}

impl Job {
    /// Reads a YAML file that uses the built-in entries. It blocks while it reads.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Registry::default().load(path)
    }

    /// Like [`load`](Self::load), from the text itself.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> samovar::Result<()> {
    /// let yaml = "
    /// entries:
    ///   - variables: { set: { who: world } }
    ///   - log: hello ${who}
    /// ";
    /// samovar::Job::parse(yaml)?.run().await?;
    /// # Ok(()) }
    /// ```
    pub fn parse(yaml: &str) -> Result<Self> {
        Registry::default().parse(yaml)
    }
}

impl Registry {
    /// Reads a YAML file that uses these types of entry. It blocks while it reads.
    pub fn load(&self, path: impl AsRef<Path>) -> Result<Job> {
        self.without_problems(Source::read(path.as_ref())?)
    }

    /// Like [`load`](Self::load), from the text itself.
    pub fn parse(&self, yaml: &str) -> Result<Job> {
        self.without_problems(Source::parse(yaml, "job")?)
    }

    fn without_problems(&self, source: Source) -> Result<Job> {
        let job = Job { registry: Some(Arc::new(self.clone())), ..self.job(source)? };
        Error::all(job.problems.iter().cloned()).map(|()| job)
    }

    /// Mistakes in entries are kept in the job; any other is returned.
    pub(super) fn job(&self, source: Source) -> Result<Job> {
        let (root, mut problems, mut counts) = (&source.root, Vec::new(), HashMap::new());
        let keys = root.entries().ok_or_else(|| root.expected("a map with `entries` in it"))?;
        let options: FileOptions = read_leniently(root, keys, &mut problems)?;
        let mut job = Job::new(options.name.unwrap_or(source.name));
        job.parameters = parameters(keys, options.params, options.vars, &mut problems);
        job.parameters.environment = source.environment;
        (job.file, job.is_lenient) = (source.file, options.lenient_variables);
        #[cfg(feature = "database")]
        {
            job.log_tables = options.log_tables;
        }
        for node in list(root, "entries", &mut problems)? {
            job.entries.push(self.entry(node, &mut counts, &mut problems));
        }
        Ok(Job { problems, ..job })
    }

    /// One entry, from what a file would say of it. Its mistakes are given the place `location`.
    #[cfg(feature = "kettle")]
    pub(crate) fn declare(
        &self,
        entry: &serde_json::Value,
        location: &crate::Location,
    ) -> Result<Arc<dyn super::Entry>> {
        let node = Node::from_json(entry, location);
        let item = item::<_, EntryOptions>(&node, &self.kinds, &mut HashMap::new());
        Error::all(item.problems)?;
        item.config.ok_or_else(|| Error::invalid("the entry could not be loaded"))
    }

    fn entry(
        &self,
        node: &Node,
        counts: &mut HashMap<String, usize>,
        all: &mut Vec<Error>,
    ) -> Declaration {
        let Item { name, kind, config, options, locate, problems } =
            item::<_, EntryOptions>(node, &self.kinds, counts);
        let entry = Declaration {
            position: None,
            name,
            kind,
            entry: config,
            on_success: options.on_success,
            on_failure: options.on_failure,
            always: options.always,
            is_parallel: options.parallel,
            is_join: options.join,
            is_for_each_row: options.for_each_row,
            keeps_errors: options.keep_errors,
            retries: options.retries,
            backoff: options.backoff,
            timeout: options.timeout,
            locate,
        };
        all.extend(problems.into_iter().map(|problem| entry.blame(problem)));
        entry
    }
}
