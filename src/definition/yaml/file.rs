//! What the nodes of a file mean.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::tree::{Content, Node};
use crate::definition::parameters::Declared;
use crate::definition::registry::Kind;
use crate::definition::settings::parse_size;
use crate::definition::{Declaration, Registry, Transformation};
use crate::error::{Error, Result};
use crate::step::{ErrorHop, Setting, StepConfig};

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

const STEP_OPTIONS: [&str; 7] =
    ["name", "description", "from", "copies", "partition_by", "distribute", "errors"];

/// Mistakes in steps are kept in the transformation; any other is returned.
pub(super) fn transformation(
    root: &Node,
    name: &str,
    registry: &Registry,
) -> Result<Transformation> {
    let Content::Map(entries) = &root.content else {
        return Err(root.expected("a map with `steps` in it"));
    };
    let mut problems = Vec::new();
    let options: FileOptions = read_leniently(root, entries, &mut problems)?;
    let located = |error: Error| error.located(|error| root.find(error.subject()?));

    let mut transformation = Transformation::new(options.name.unwrap_or_else(|| name.to_owned()));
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

    let params = options.params.into_iter().map(|(name, default)| ("params", name, default));
    let vars = options.vars.into_iter().map(|(name, value)| ("vars", name, Some(value)));
    let places = ["params", "vars"].map(|section| keys_of(get(entries, section)));
    for (section, name, default) in params.chain(vars) {
        let is_param = section == "params";
        let location = places[usize::from(!is_param)].get(&*name).map(|key| key.location.clone());
        let declared = Declared { is_param, default, location: location.clone() };
        if transformation.parameters.declared.insert(name.clone(), declared).is_some() {
            problems.push(
                Error::invalid(format!("`{name}` is both a parameter and a variable"))
                    .located(|_| location),
            );
        }
    }

    match get(entries, "steps") {
        Some(Node { content: Content::List(steps), .. }) if !steps.is_empty() => {
            let mut counts = HashMap::new();
            let steps = steps.iter().map(|node| step(node, registry, &mut counts, &mut problems));
            transformation.steps = steps.collect();
        }
        Some(other) => return Err(other.expected("a list of steps, each starting with `-`")),
        None => {
            Error::all(problems.drain(..))?;
            return Err(root.mistake("`steps` is missing"));
        }
    }
    transformation.problems = problems;
    Ok(transformation)
}

fn get<'a>(entries: &'a [(Node, Node)], name: &str) -> Option<&'a Node> {
    entries.iter().find(|(key, _)| key.text() == Some(name)).map(|(_, value)| value)
}

fn keys_of(map: Option<&Node>) -> HashMap<&str, &Node> {
    let Some(Node { content: Content::Map(entries), .. }) = map else { return HashMap::new() };
    entries.iter().filter_map(|(key, _)| Some((key.text()?, key))).collect()
}

/// Reads the entries that are right. `T` must need none of them.
fn read_leniently<T: DeserializeOwned>(
    map: &Node,
    entries: &[(Node, Node)],
    problems: &mut Vec<Error>,
) -> Result<T> {
    let read = |entries: &[(Node, Node)]| map.with(Content::Map(entries.into())).read::<T>();
    read(entries).or_else(|_| {
        let is_right = |entry: &&(Node, Node)| {
            read(std::slice::from_ref(entry)).map_err(|it| problems.push(it)).is_ok()
        };
        read(&Vec::from_iter(entries.iter().filter(is_right).cloned()))
    })
}

/// `counts` has how many steps of each type have had no name.
pub(super) fn step(
    node: &Node,
    registry: &Registry,
    counts: &mut HashMap<String, usize>,
    all: &mut Vec<Error>,
) -> Declaration {
    let mut problems = Vec::new();
    let entries = match &node.content {
        Content::Map(entries) => Arc::clone(entries),
        // A type alone, as in `- log`.
        Content::Text { .. } if !node.is_null() => {
            [(node.clone(), node.with(Content::Map([].into())))].into()
        }
        _ => [].into(),
    };
    let (common, others): (Vec<_>, Vec<_>) = entries
        .iter()
        .cloned()
        .partition(|(key, _)| key.text().is_some_and(|it| STEP_OPTIONS.contains(&it)));
    let options: StepOptions = read_leniently(node, &common, &mut problems).unwrap_or_default();

    let mut found: Option<(&str, &Kind, &Node, &Node)> = None;
    for (key, value) in &others {
        let name = key.text().unwrap_or_default();
        match (registry.kinds.get(name), found) {
            (Some(kind), None) => found = Some((name, kind, key, value)),
            (Some(_), Some((first, ..))) => problems.push(
                key.mistake(format!("a step cannot be both `{first}` and `{name}`"))
                    .about(name)
                    .help("start the next step with `-`"),
            ),
            (None, _) => {
                let error = Error::unknown(
                    "type of step or option",
                    name,
                    registry.names().chain(STEP_OPTIONS),
                );
                let advice = match found {
                    Some((kind, ..)) => {
                        format!("if it is an option of `{kind}`, indent it under that")
                    }
                    None => "`samovar steps` lists the types".to_owned(),
                };
                problems.push(error.at(key.location.clone()).or_help(advice));
            }
        }
    }
    if others.is_empty() {
        problems.push(
            node.mistake("the step has no type, such as `filter`")
                .help("`samovar steps` lists the types"),
        );
    }
    let config = found.and_then(|(_, kind, key, value)| {
        config(kind, key, value).map_err(|it| problems.push(it)).ok()
    });

    let kind = found.map(|(name, ..)| name.to_owned());
    let name = options.name.unwrap_or_else(|| {
        let kind = kind.as_deref().unwrap_or("step");
        match *counts.entry(kind.to_owned()).and_modify(|count| *count += 1).or_insert(1) {
            1 => kind.to_owned(),
            count => format!("{kind}_{count}"),
        }
    });
    // The step's own name is searched last, since it is often that of a field too.
    let parts: Vec<Node> =
        found.map(|(.., value)| value.clone()).into_iter().chain([node.clone()]).collect();
    let place = found.map_or(node, |(_, _, key, _)| key).location.clone();
    let step = Declaration {
        kind,
        from: options.from,
        copies: options.copies,
        distributes: options.distribute,
        partition_by: options.partition_by,
        errors: options.errors,
        locate: Arc::new(move |error| {
            let exact = error
                .subject()
                .and_then(|subject| parts.iter().find_map(|part| part.find(subject)));
            exact.or_else(|| Some(place.clone()))
        }),
        ..Declaration::new(&name, config.filter(|_| problems.is_empty()))
    };
    all.extend(problems.into_iter().map(|problem| step.blame(problem)));
    step
}

fn config(kind: &Kind, key: &Node, value: &Node) -> Result<Arc<dyn StepConfig>> {
    (kind.load)(&match (&value.content, kind.short) {
        // An option that is missing is the type's fault, not that of the first option.
        (Content::Map(_), _) => key.with(value.content.clone()),
        (_, Some(option)) if !value.is_null() => {
            let option = key.with(Content::Text { text: option.into(), is_quoted: false });
            key.with(Content::Map([(option, value.clone())].into()))
        }
        _ => value.clone(),
    })
}
