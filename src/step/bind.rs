//! Binding a step's configuration to the fields of its input.

use std::any::Any;
use std::collections::{HashMap, HashSet};
use std::fmt::Display;
use std::str::FromStr;
use std::sync::{Arc, Mutex, OnceLock};

use arrow::datatypes::{FieldRef, SchemaRef};
use async_trait::async_trait;
use chrono::{DateTime, Utc};
use indexmap::IndexMap;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_bytes::ByteBuf;

use super::{Bound, Commons, Link, Scale, Setting, Variables, Wants};
use crate::error::{Error, Result, every};
use crate::expr::{Expr, Memo, Scope, Sql};
use crate::formats::Streams;
use crate::row::types;
use crate::state::{CheckpointMode, Storage, Store, decode, encode};
use crate::sync::Lock;

/// The declared half of a step.
///
/// Implement it for a step whose fields depend on its input, or that
/// [YAML files can name](crate::Registry). Otherwise [`custom`](crate::steps::custom) is shorter.
///
/// ```
/// use samovar::step::{Binder, Bound, Reads, StepConfig};
/// use samovar::{Flow, Input, Output, Result, Step, Value, async_trait};
///
/// /// Drops the rows in which `field` is null.
/// struct Require { field: String }
/// struct RequireStep { position: usize }
///
/// #[async_trait]
/// impl StepConfig for Require {
///     async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
///         let position = binder.field(&self.field)?;
///         let bound = Bound::new(binder.input()).reads(Reads::NamedAndPassesTheRest);
///         Ok(bound.concurrent_stage(move || RequireStep { position }))
///     }
/// }
///
/// impl Step for RequireStep {
///     async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
///         let Some(row) = input.get_row() else { return Ok(Flow::NeedInput) };
///         if row.value(self.position) != Value::Null {
///             output.put_row(row)?;
///         }
///         Ok(Flow::Continue)
///     }
/// }
/// ```
#[async_trait]
pub trait StepConfig: Any + Send + Sync {
    /// Its inputs and outputs. By default it has one of each.
    fn ports(&self) -> Ports {
        Ports::default()
    }

    /// Whether it has something to [set up](Self::set_up).
    fn sets_up(&self) -> bool {
        false
    }

    /// Makes what other steps look at while they are bound, such as a table. It is called once for
    /// a run, when an offline check has passed, and never for a check or a preview.
    async fn set_up(&self, _: &Binder) -> Result<()> {
        Ok(())
    }

    /// Checks the settings against the input and says what runs. It may read files or ask
    /// servers, but never writes.
    ///
    /// It can be called again for one run: with the input fields named as it spelled them, and
    /// without the unused ones.
    async fn bind(&self, binder: &mut Binder) -> Result<Bound>;
}

/// The inputs and outputs of a step. Every step has a main output and `errors` besides.
///
/// ```
/// use samovar::step::Ports;
///
/// // Input 1 reads the step `rates`, and other steps can read output 1 as `name.unknown`.
/// let ports = Ports::default().input("rates").output("unknown");
/// ```
#[derive(Clone, Debug)]
pub struct Ports {
    pub(crate) has_main_input: bool,
    pub(crate) inputs: Vec<String>,
    pub(crate) outputs: Vec<String>,
}

impl Default for Ports {
    fn default() -> Self {
        Self { has_main_input: true, inputs: Vec::new(), outputs: Vec::new() }
    }
}

impl Ports {
    /// Without a main input.
    pub fn source() -> Self {
        Self { has_main_input: false, ..Self::default() }
    }

    /// Adds an input port that reads `from`, which is `step` or `step.port`.
    #[must_use]
    pub fn input(mut self, from: impl Into<String>) -> Self {
        self.inputs.push(from.into());
        self
    }

    /// Adds an output port, which others read as `step.name`. It has the main output's fields.
    #[must_use]
    pub fn output(mut self, name: impl Into<String>) -> Self {
        self.outputs.push(name.into());
        self
    }
}

/// What all the steps of a run are bound in.
#[derive(Clone)]
pub(crate) struct Surroundings {
    pub variables: Arc<Variables>,
    pub now: DateTime<Utc>,
    pub purpose: Purpose,
    pub store: Store,
    pub checkpoints: Option<(Storage, CheckpointMode)>,
    /// What each step had [found out](Binder::keep_findings), in the checkpoint that is restored.
    pub findings: HashMap<String, ByteBuf>,
    /// What steps share with each other, by the name of one of them.
    pub shared: Arc<Mutex<HashMap<String, Arc<dyn Any + Send + Sync>>>>,
    /// The one step that reads standard input.
    pub standard_input: OnceLock<Arc<str>>,
    pub link: Arc<Link>,
    pub memo: Memo,
    pub commons: Commons,
    pub streams: Streams,
    pub scale: Scale,
}

/// Why the steps are being bound.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    Run,
    Preview,
    Check,
    OfflineCheck,
}

impl Purpose {
    pub fn is_check(self) -> bool {
        matches!(self, Self::Check | Self::OfflineCheck)
    }
}

/// A set of field names, or all of them.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Needs {
    All,
    Only(HashSet<String>),
}

impl Needs {
    pub fn has(&self, name: &str) -> bool {
        match self {
            Self::All => true,
            Self::Only(names) => names.contains(name),
        }
    }
}

/// What a step can ask while it is being [bound](StepConfig::bind).
///
/// It notes each field that the step asks for, so that the others need not be read at all.
pub struct Binder {
    pub(crate) surroundings: Arc<Surroundings>,
    pub(crate) name: Arc<str>,
    /// Its name in logs, and which copy it is, if it is a part of another step.
    pub(crate) part_of: Option<(Arc<str>, usize)>,
    pub(crate) inputs: Vec<SchemaRef>,
    /// What later steps use of this one's output.
    pub(crate) needs: Needs,
    /// Which of its rows they use.
    pub(crate) wanted: Wants,
    /// Whether later steps would also use a field that none of them names, as a writer does.
    pub(crate) takes_any_field: bool,
    /// Whether a step reads this one's `errors`.
    pub(crate) has_error_hop: bool,
    /// For each input port, the fields that were asked for.
    pub(crate) uses: Vec<HashSet<String>>,
    /// Each input port's fields before pruning.
    pub(crate) full_inputs: Vec<SchemaRef>,
    pub(crate) findings: Option<ByteBuf>,
    /// How the step first spelled each field that it named, by port and position.
    spellings: HashMap<(usize, usize), String>,
    memory: Option<Arc<dyn Any + Send + Sync>>,
}

impl Binder {
    pub(crate) fn new(
        surroundings: &Arc<Surroundings>,
        name: &Arc<str>,
        inputs: Vec<SchemaRef>,
    ) -> Self {
        Self {
            surroundings: Arc::clone(surroundings),
            name: Arc::clone(name),
            part_of: None,
            uses: vec![HashSet::new(); inputs.len()],
            full_inputs: inputs.clone(),
            inputs,
            needs: Needs::All,
            wanted: Wants::default(),
            takes_any_field: true,
            spellings: HashMap::new(),
            has_error_hop: false,
            findings: None,
            memory: None,
        }
    }

    /// The fields that arrive on the first input port; none for a source.
    pub fn input(&self) -> SchemaRef {
        self.inputs.first().cloned().unwrap_or_else(|| Arc::new(arrow::datatypes::Schema::empty()))
    }

    /// The fields that arrive on each input port.
    pub fn inputs(&self) -> &[SchemaRef] {
        &self.inputs
    }

    /// The position of a field of the first input port.
    pub fn field(&mut self, name: &str) -> Result<usize> {
        self.field_on(0, name)
    }

    /// The position of a field of an input port.
    pub fn field_on(&mut self, port: usize, name: &str) -> Result<usize> {
        let missing = || Error::invalid(format!("the step has no input port {port}"));
        let position = types::position(self.inputs.get(port).ok_or_else(missing)?, name)?;
        self.note_uses(port, [position]);
        self.spellings.entry((port, position)).or_insert_with(|| name.to_owned());
        Ok(position)
    }

    /// Renames the input fields that the step spelled otherwise, so that its output is the same
    /// whether a file says `country` or `COUNTRY`. Returns whether it must be bound again.
    pub(crate) fn respell(&mut self) -> Result<bool> {
        let mut spellings = std::mem::take(&mut self.spellings);
        spellings.retain(|(port, at), name| self.inputs[*port].field(*at).name() != name);
        if spellings.is_empty() {
            return Ok(false);
        }
        for (port, input) in self.inputs.iter_mut().enumerate() {
            let fields = input.fields().iter().enumerate().map(|(at, field)| {
                types::renamed(field, spellings.get(&(port, at)).unwrap_or(field.name()))
            });
            *input = types::schema_of(fields)?;
        }
        self.full_inputs.clone_from(&self.inputs);
        self.uses.iter_mut().for_each(HashSet::clear);
        Ok(true)
    }

    /// Checks an expression against the first input port.
    pub fn expression(&mut self, sql: &Sql) -> Result<Expr> {
        self.compile(|scope| Expr::new(sql, scope), Expr::uses)
    }

    /// Like [`expression`](Self::expression), for one that must be true or false.
    pub fn condition(&mut self, sql: &Sql) -> Result<Expr> {
        self.compile(|scope| Expr::condition(sql, scope), Expr::uses)
    }

    /// Replaces each `${name}` in a text.
    pub fn expand(&self, text: &str) -> Result<String> {
        self.surroundings.variables.expand(text)
    }

    /// The value of a setting in this run.
    pub fn setting<T: FromStr<Err: Display>>(&self, setting: &Setting<T>) -> Result<T> {
        setting.resolve(|text| self.expand(text))
    }

    /// Whether a later step uses this output field. A step may leave out one that is not used.
    pub fn is_needed(&self, name: &str) -> bool {
        self.needs.has(name)
    }

    /// Whether the run is a preview, in which no step may write.
    pub fn is_preview(&self) -> bool {
        self.surroundings.purpose == Purpose::Preview
    }

    /// How the run is checkpointed, if it is.
    pub fn checkpoint_mode(&self) -> Option<CheckpointMode> {
        self.surroundings.checkpoints.as_ref().map(|(_, mode)| *mode)
    }

    /// Looks at the world: a file's header, a table's columns. That is done once however often the
    /// step is bound for a run, and not at all by an offline check, which skips the step instead.
    pub async fn inspect<T: Any + Send + Sync>(
        &mut self,
        look: impl Future<Output = Result<T>>,
    ) -> Result<Arc<T>> {
        if self.surroundings.purpose == Purpose::OfflineCheck {
            return Err(Error::not_known_yet("the step's fields are not known offline"));
        }
        if let Some(known) = self.memory.clone().and_then(|known| known.downcast().ok()) {
            return Ok(known);
        }
        let found = Arc::new(look.await?);
        self.memory = Some(Arc::clone(&found) as _);
        Ok(found)
    }

    /// Has checkpoints keep what the step found out by looking at the world, which may have changed
    /// by the time that the run resumes.
    pub(crate) fn keep_findings(&mut self, findings: &impl Serialize) -> Result<()> {
        encode(findings, self.findings.insert(ByteBuf::new()))
    }

    /// What the step had [kept](Self::keep_findings), if the run resumes.
    pub(crate) fn earlier_findings<T: DeserializeOwned>(&self) -> Result<Option<T>> {
        self.surroundings.findings.get(&*self.name).map(|bytes| decode(bytes)).transpose()
    }

    pub(crate) fn compile<T>(
        &mut self,
        compile: impl FnOnce(Scope) -> Result<T>,
        uses: impl FnOnce(&T) -> Vec<usize>,
    ) -> Result<T> {
        let (schema, expand) = (&self.input(), &|text: &str| self.expand(text));
        let (now, memo) = (&|| self.surroundings.now, &self.surroundings.memo);
        let compiled = compile(Scope { schema, expand, now, memo })?;
        self.note_uses(0, uses(&compiled));
        Ok(compiled)
    }

    /// [Expands](Self::expand) an option, if it is set.
    pub(crate) fn expand_some(&self, text: Option<&str>) -> Result<Option<String>> {
        text.map(|text| self.expand(text)).transpose()
    }

    /// [Expands](Self::expand) the values of a map.
    pub(crate) fn expand_each(
        &self,
        texts: &IndexMap<String, String>,
    ) -> Result<IndexMap<String, String>> {
        texts.iter().map(|(name, text)| Ok((name.clone(), self.expand(text)?))).collect()
    }

    /// The position and the field of each key of the first input port.
    pub(crate) fn keys(&mut self, names: &[String]) -> Result<(Vec<usize>, Vec<FieldRef>)> {
        let positions = every(names.iter().map(|name| self.field(name)))?;
        let fields = positions.iter().map(|it| Arc::clone(&self.inputs[0].fields()[*it])).collect();
        Ok((positions, fields))
    }

    /// Offers something to the steps after this one.
    pub(crate) fn share(&self, value: Arc<impl Any + Send + Sync>) {
        self.surroundings.shared.locked().insert(self.name.to_string(), value);
    }

    /// What the step `name` [shares](Self::share).
    pub(crate) fn shared<T: Any + Send + Sync>(&self, name: &str) -> Option<Arc<T>> {
        self.surroundings.shared.locked().get(name)?.clone().downcast().ok()
    }

    /// The one value that all steps of the run get for `key`.
    pub(crate) fn common<T: Any + Send + Sync>(
        &self,
        key: &str,
        make: impl FnOnce() -> T,
    ) -> Arc<T> {
        // No step has such a name.
        let key = format!("\0{} {key}", std::any::type_name::<T>());
        self.shared(&key).unwrap_or_else(|| {
            let value = Arc::new(make());
            self.surroundings.shared.locked().insert(key, Arc::clone(&value) as _);
            value
        })
    }

    /// The way to the job that runs the transformation.
    pub(crate) fn link(&self) -> Arc<Link> {
        Arc::clone(&self.surroundings.link)
    }

    /// What a job's [log](super::Log) calls the step.
    pub(crate) fn subject(&self) -> String {
        self.part_of.as_ref().map_or(self.name.to_string(), |(name, copy)| format!("{name}.{copy}"))
    }

    /// The run's memory budget and spill files.
    pub(crate) fn store(&self) -> Store {
        self.surroundings.store.clone()
    }

    /// The positions of those fields of the first input port that later steps use.
    pub(crate) fn needed(&self) -> Vec<usize> {
        let input = self.input();
        (0..input.fields().len()).filter(|it| self.is_needed(input.field(*it).name())).collect()
    }

    pub(crate) fn note_uses(&mut self, port: usize, positions: impl IntoIterator<Item = usize>) {
        for position in positions {
            self.uses[port].insert(self.inputs[port].field(position).name().clone());
        }
    }
}
