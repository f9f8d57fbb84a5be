//! The native steps that a file has been lowered to so far.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::{Arc, LazyLock};

use serde_json::{Value as Json, json};

use super::field::Fields;
use super::lowering::environment_name;
use super::scope::{Scope, Values};
use super::xml::unsupported;
use crate::definition::{Declaration, Registry, Transformation, Whole};
use crate::error::{Error, Location, Result};
use crate::job::Library;
use crate::plan::Probe;
use crate::step::{Launcher, Purpose};
use crate::sync::Lock;

static REGISTRY: LazyLock<Registry> = LazyLock::new(Registry::default);

pub(super) struct Assembly {
    pub purpose: Purpose,
    /// The run's settings and listeners. Its steps are added at the end.
    pub transformation: Transformation,
    pub parts: Vec<Part>,
    /// By `step` or `step.port`.
    pub ports: HashMap<String, Fields>,
    pub problems: Vec<Error>,
    /// What a check found to be missing from the surroundings.
    pub needs: Vec<Error>,
    /// The variables among that: those that are unset, or leave a path empty.
    pub lacking: BTreeSet<String>,
    /// The steps whose fields are not known.
    pub unchecked: Vec<String>,
    /// As in a [`Reading`](super::xml::Reading) and its notes.
    pub kept: Arc<Values>,
    pub passed: Values,
    pub fixed: HashSet<String>,
    /// Whether a step runs SQL before the run, so that a table which is missing is no mistake.
    pub may_make_tables: bool,
    /// The native `log_tables`, or null.
    pub log_tables: Json,
    probe: Probe,
}

/// A native step.
pub(super) struct Part {
    pub name: String,
    pub kind: &'static str,
    pub options: Json,
    /// Empty for a source.
    pub from: Vec<String>,
    /// The options of its error hop, if that is read.
    pub errors: Option<Json>,
    pub distributes: bool,
    pub whole: Whole,
    pub location: Location,
    /// `None` if its input is not known.
    pub declaration: Option<Declaration>,
}

/// Rows on their way between native steps.
#[derive(Clone, Debug, Default)]
pub(super) struct Stream {
    /// The steps or ports that they leave; none if there are no rows.
    pub ports: Vec<String>,
    pub fields: Fields,
}

impl Assembly {
    pub fn new(declared: &Transformation, scope: &Scope, purpose: Purpose) -> Self {
        let (mut transformation, link) = (declared.clone(), declared.link());
        *link.frame.values.locked() = Arc::clone(&scope.variables);
        if let Some(secrets) = link.given.log.secrets() {
            scope.variables.iter().for_each(|(name, value)| secrets.add_variable(name, value));
        }
        link.launcher
            .get_or_init(|| Launcher(Library::new(None, Some(Arc::clone(&scope.project) as _))));
        transformation.link = Some(link);
        (transformation.origin, transformation.parameters) = Default::default();
        Self {
            purpose,
            probe: Probe::new(&transformation, purpose),
            transformation,
            parts: Vec::new(),
            ports: HashMap::new(),
            problems: Vec::new(),
            needs: Vec::new(),
            lacking: BTreeSet::new(),
            unchecked: Vec::new(),
            kept: Arc::default(),
            passed: Values::new(),
            fixed: HashSet::new(),
            may_make_tables: false,
            log_tables: Json::Null,
        }
    }

    /// Lets the native steps use a variable.
    pub fn pass(&mut self, name: &str, value: &str) {
        self.probe.set_variable(name, value);
        self.passed.insert(name.to_owned(), value.to_owned());
    }

    /// See [`Lowering::secret`](super::lowering::Lowering::secret).
    pub fn secret(&mut self, name: &str, value: &str) -> String {
        let name = environment_name(name, value, &self.passed);
        self.pass(&name, value);
        format!("${{{name}}}")
    }

    /// Loads `part`, and says whether it has a main input.
    pub fn declare(part: &mut Part) -> Result<bool> {
        if !REGISTRY.names().any(|name| name == part.kind) {
            let error = unsupported(format_args!("in this build, the step `{}`", part.kind));
            return Err(error.help("build samovar with its default features"));
        }
        let step =
            json!({ "name": &*part.whole.name, part.kind: part.options, "errors": part.errors });
        let declaration = part.declaration.insert(REGISTRY.declare(&step, &part.location)?);
        Ok(declaration.config.as_ref().is_some_and(|it| it.ports().has_main_input))
    }

    /// Finds the fields of each port of a part. `input` is what is known of those of its main input.
    pub async fn bind(&mut self, part: &Part, input: &Fields) -> Result<()> {
        let Some(declaration) = part.declared() else { return Ok(()) };
        let ports = declaration.config.as_ref().map(|it| it.ports()).unwrap_or_default();
        let sides = ports.inputs.iter().map(std::slice::from_ref);
        let (mut inputs, mut known) = (Vec::new(), vec![input]);
        for sources in ports.has_main_input.then_some(&*part.from).into_iter().chain(sides) {
            let mut schemas = Vec::new();
            for source in sources {
                let Some(fields) = self.ports.get(source).filter(|it| !it.is_open) else {
                    return Ok(());
                };
                schemas.push((&**source, fields.schema()?));
                known.push(fields);
            }
            inputs.push(schemas);
        }
        let probed = self.probe.bind(&declaration, &inputs, part.errors.is_some()).await?;
        let named = ports.outputs.iter().map(|port| format!("{}.{port}", part.name));
        let outputs = [part.name.clone()].into_iter().chain(named).zip(probed.outputs);
        let outputs = outputs.chain(probed.errors.map(|it| (format!("{}.errors", part.name), it)));
        let found = outputs.map(|(port, schema)| Ok((port, Fields::of(&schema, &known)?)));
        let found = found.collect::<Result<Vec<_>>>()?;
        self.ports.extend(found);
        Ok(())
    }

    pub fn stream(&self, port: String) -> Stream {
        let fields = self.ports.get(&port).cloned().unwrap_or_else(Fields::open);
        Stream { ports: vec![port], fields }
    }

    /// What runs. Steps that were added in Rust follow the file's, and by default read `last`.
    pub fn into_transformation(self, last: Option<String>) -> Transformation {
        let mut transformation = self.transformation;
        let mut added = std::mem::take(&mut transformation.steps);
        if let Some(first) = added.first_mut()
            && first.config.as_ref().is_some_and(|it| it.ports().has_main_input)
        {
            first.from.get_or_insert_with(|| Vec::from_iter(last));
        }
        transformation.steps = self.parts.iter().filter_map(Part::declared).chain(added).collect();
        transformation.parameters.given_vars = self.passed;
        transformation
    }
}

impl Part {
    fn declared(&self) -> Option<Declaration> {
        Some(Declaration {
            name: self.name.as_str().into(),
            from: (!self.from.is_empty()).then(|| self.from.clone()),
            distributes: self.distributes,
            part_of: Some(self.whole.clone()),
            ..self.declaration.clone()?
        })
    }
}

impl Stream {
    /// The name for a native option such as `table`. The stream must come from
    /// [`take_input`](super::lowering::Lowering::take_input) or
    /// [`stream`](super::lowering::Lowering::stream).
    pub fn port(&self) -> &str {
        self.ports.first().map_or("", String::as_str)
    }
}
