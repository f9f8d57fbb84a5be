//! What the nodes of a file mean.

use std::collections::HashMap;
use std::path::PathBuf;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::item::{Item, ItemOptions, item, list, parameters, read_leniently};
use super::tree::Node;
use crate::definition::settings::parse_size;
use crate::definition::{Declaration, Registry, Transformation};
use crate::error::{Error, Result};
use crate::step::{ErrorHop, Setting};

/// A samovar transformation.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct FileOptions {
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
    #[schemars(skip)]
    steps: serde::de::IgnoredAny,
    /// Paths and patterns of files that are added to the results of the job that runs it.
    result_files: Vec<String>,
    /// What a run may hold before it spills to disk, such as `256M`.
    memory_limit: Option<String>,
    /// Where rows are spilled. By default, the system's temporary folder.
    spill_folder: Option<PathBuf>,
    /// Whether neighbouring steps share a task. By default they do.
    chaining: Option<bool>,
    /// The most rows in a batch. By default, 8192.
    batch_size: Option<usize>,
    /// The most batches in a channel. By default, 4.
    channel_capacity: Option<usize>,
    /// Database tables in which each run is recorded.
    #[cfg(feature = "database")]
    log_tables: Option<crate::LogTables>,
}

/// A step: one type of step with its options, and any of these.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct StepOptions {
    /// What other steps, logs and errors call it. By default, its type.
    name: Option<String>,
    /// For the reader of the file.
    description: Option<String>,
    /// The steps or ports that it reads. By default, the step above.
    #[schemars(extend("type" = ["array", "string"]))]
    from: Option<Vec<String>>,
    /// How many copies run. More than one gives up the order of the rows.
    copies: Option<Setting<u64>>,
    /// Rows that are equal in these fields go to the same copy.
    partition_by: Vec<String>,
    /// Whether its rows are dealt to its readers in turn, instead of each getting all.
    distribute: bool,
    errors: ErrorHop,
}

impl ItemOptions for StepOptions {
    const NOUN: &str = "step";
    const ONE: &str = "a step";
    const EXAMPLE: &str = "filter";
    const KEYS: &[&str] =
        &["name", "description", "from", "copies", "partition_by", "distribute", "errors"];

    fn name(&self) -> Option<String> {
        self.name.clone()
    }
}

/// Mistakes in steps are kept in the transformation; any other is returned.
pub(super) fn transformation(
    root: &Node,
    name: &str,
    registry: &Registry,
) -> Result<Transformation> {
    let Some(entries) = root.entries() else {
        return Err(root.expected("a map with `steps` in it"));
    };
    let mut problems = Vec::new();
    let options: FileOptions = read_leniently(root, entries, &mut problems)?;
    let located = |error: Error| error.located(|error| root.find(error.subject()?));

    let mut transformation = Transformation::new(options.name.unwrap_or_else(|| name.to_owned()));
    #[cfg(feature = "database")]
    {
        transformation.log_tables = options.log_tables;
    }
    let settings = &mut transformation.settings;
    settings.chaining = options.chaining.unwrap_or(settings.chaining);
    settings.batch_size = options.batch_size.unwrap_or(settings.batch_size);
    settings.channel_capacity = options.channel_capacity.unwrap_or(settings.channel_capacity);
    if options.spill_folder.as_ref().is_some_and(|it| it.to_string_lossy().contains("${")) {
        let error = Error::invalid("`spill_folder` cannot use parameters").about("spill_folder");
        problems.push(located(error.help("give it with `--spill-folder`")));
    }
    settings.spill_folder = options.spill_folder;
    let memory_limit = options.memory_limit.as_deref().map(parse_size);
    settings.memory_limit =
        memory_limit.and_then(|size| size.map_err(|it| problems.push(located(it))).ok());
    if let Err(error) = Error::all(settings.problems().map(located)) {
        return Err(error.and(problems));
    }

    transformation.parameters = parameters(entries, options.params, options.vars, &mut problems);
    transformation.result_files = options.result_files;

    let mut counts = HashMap::new();
    let steps = list(root, "steps", &mut problems)?.iter();
    transformation.steps =
        steps.map(|node| step(node, registry, &mut counts, &mut problems)).collect();
    transformation.problems = problems;
    Ok(transformation)
}

/// `counts` has how many steps of each type have had no name.
pub(super) fn step(
    node: &Node,
    registry: &Registry,
    counts: &mut HashMap<String, usize>,
    all: &mut Vec<Error>,
) -> Declaration {
    let Item { name, kind, config, options, locate, problems } =
        item::<_, StepOptions>(node, &registry.kinds, counts);
    let step = Declaration {
        kind,
        from: options.from,
        copies: options.copies,
        distributes: options.distribute,
        partition_by: options.partition_by,
        errors: options.errors,
        locate,
        node: Some(node.clone()),
        ..Declaration::new(&name, config)
    };
    all.extend(problems.into_iter().map(|problem| step.blame(problem)));
    step
}
