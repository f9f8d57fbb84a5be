//! Reads the children of a run, each once, and starts them.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::SystemTime;

use async_trait::async_trait;
use indexmap::IndexMap;

use super::execution::Execution;
use super::{Job, Registry, transformation};
use crate::definition::yaml::Source;
use crate::definition::{Parameters, Transformation};
use crate::error::{Error, ErrorKind, Result};
use crate::runtime::{Checkpoints, Monitor};
use crate::step::{Call, Frame, Inherit, Launch, Launcher, Purpose, Results, Values};
use crate::sync::Lock;

const DEEPEST: usize = 50;
const MOST_KEPT: usize = 1000;

/// Reads files in other languages than our YAML.
pub(crate) trait Reader: Send + Sync {
    /// `caller` has the variables that the file is run with. Blocks.
    fn read(&self, path: &Path, registry: &Arc<Registry>, caller: &Frame) -> Result<Child>;

    /// Where a path that such a file has is on this machine.
    fn local_path(&self, path: &str) -> Result<PathBuf>;
}

#[derive(Clone)]
pub(crate) enum Definition {
    Transformation(Arc<Transformation>),
    Job(Arc<Job>),
}

pub(crate) struct Child {
    pub definition: Definition,
    /// Each name that it declares, and whether that is a parameter.
    pub names: IndexMap<String, bool>,
    /// Variables that it has if its caller does not.
    pub defaults: Values,
    /// For some counters, the step that they are taken from.
    pub counted: HashMap<&'static str, String>,
    /// Whether a problem that a check finds in it is certain to be one when it runs.
    pub is_certain: fn(&Error) -> bool,
    /// What the first check of it found.
    pub verdict: OnceLock<Result<()>>,
}

pub(crate) struct Library {
    registry: Arc<Registry>,
    reader: Arc<dyn Reader>,
    /// By canonical path. A file is read again if its time or its size has changed.
    kept: Mutex<HashMap<PathBuf, (Stamp, Arc<Child>)>>,
}

/// When a file was changed, and its size.
type Stamp = (Option<SystemTime>, u64);

impl Child {
    pub fn new(definition: Definition) -> Self {
        let (names, defaults, counted, verdict) = Default::default();
        let is_certain = |problem: &Error| problem.kind() == ErrorKind::Invalid;
        let mut child = Self { definition, names, defaults, counted, is_certain, verdict };
        child.names = child.definition.parameters().names().collect();
        child
    }

    /// Keeps what is right in a YAML file, so that checking it finds the other mistakes too.
    pub fn read_yaml(path: &Path, registry: &Arc<Registry>) -> Result<Self> {
        let source = Source::read(path)?;
        Ok(Self::new(match source.is_job() {
            true => Definition::Job(Arc::new(registry.job(source)?)),
            false => Definition::Transformation(Arc::new(registry.steps.transformation(source)?)),
        }))
    }

    /// Its own, with the values that it gets from `call`.
    fn parameters(&self, call: &Call) -> Parameters {
        let mut parameters = self.definition.parameters().clone();
        let inherited = call.caller.values();
        let mut vars = self.defaults.clone();
        vars.extend(inherited.iter().map(|(name, value)| (name.clone(), value.clone())));
        parameters.names().for_each(|(name, _)| _ = vars.shift_remove(&name));
        vars.extend(std::mem::take(&mut parameters.given_vars));
        let params = &mut parameters.given_params;
        for (name, _) in self.names.iter().filter(|(_, is_param)| **is_param) {
            let value = match call.inherit {
                Inherit::Variables => inherited.get(name),
                Inherit::Params => call.caller.params.get(name),
                Inherit::Nothing => None,
            };
            if let Some(value) = value {
                params.entry(name.clone()).or_insert_with(|| value.clone());
            }
        }
        for (name, value) in &call.vars {
            let is_param = self.names.get(name) == Some(&true);
            if is_param {
                params.insert(name.clone(), value.clone());
            }
            if !is_param || vars.contains_key(name) {
                vars.insert(name.clone(), value.clone());
            }
        }
        params.extend(call.params.clone());
        (parameters.given_vars, parameters.is_open) = (vars, call.purpose.is_check());
        parameters
    }
}

impl Definition {
    pub fn parameters(&self) -> &Parameters {
        match self {
            Self::Transformation(it) => &it.parameters,
            Self::Job(it) => &it.parameters,
        }
    }

    fn file(&self) -> Option<&Path> {
        match self {
            Self::Transformation(it) => it.file.as_deref(),
            Self::Job(it) => it.file.as_deref(),
        }
    }
}

impl Library {
    pub fn new(registry: Option<Arc<Registry>>, reader: Option<Arc<dyn Reader>>) -> Arc<Self> {
        let reader = reader.unwrap_or_else(crate::default_reader);
        Arc::new(Self { registry: registry.unwrap_or_default(), reader, kept: Mutex::default() })
    }

    /// One that is missing is [not known yet](Error::not_known_yet).
    pub(super) async fn open(
        self: &Arc<Self>,
        path: &Path,
        caller: &Arc<Frame>,
    ) -> Result<Arc<Child>> {
        let found = path.canonicalize().and_then(|it| Ok((it.metadata()?, it)));
        let Some((metadata, canonical)) = found.ok().filter(|(it, _)| it.is_file()) else {
            return Err(Error::not_known_yet(format!("there is no file {}", path.display())));
        };
        let version = (metadata.modified().ok(), metadata.len());
        if let Some((_, child)) = self.kept.locked().get(&canonical).filter(|it| it.0 == version) {
            return Ok(Arc::clone(child));
        }
        let (library, path, caller) = (Arc::clone(self), path.to_owned(), Arc::clone(caller));
        let read = move || library.reader.read(&path, &library.registry, &caller);
        let child = Arc::new(tokio::task::spawn_blocking(read).await??);
        let mut kept = self.kept.locked();
        if kept.len() == MOST_KEPT {
            kept.clear();
        }
        kept.insert(canonical, (version, Arc::clone(&child)));
        Ok(child)
    }

    pub(super) async fn run(
        self: Arc<Self>,
        child: &Child,
        call: Call,
        checkpoints: Option<Checkpoints>,
        monitor: Option<Monitor>,
    ) -> Result<Results> {
        refuse_recursion(child, &call.caller)?;
        let job = match &child.definition {
            Definition::Job(job) if let Some(monitor) = &monitor => {
                Arc::new(Job::clone(job).monitor(monitor))
            }
            Definition::Job(job) => Arc::clone(job),
            Definition::Transformation(it) => {
                let it = transformation::linked(it, child.parameters(&call), self, &call);
                let it = monitor.iter().fold(it, Transformation::monitor);
                return Ok(transformation::run(it, &child.counted, call, checkpoints).await);
            }
        };
        if call.purpose == Purpose::Preview {
            return Err(Error::invalid("a preview cannot run a job, since that may write"));
        }
        Arc::clone(&self)
            .inspect(child, Call { purpose: Purpose::OfflineCheck, ..call.clone() })
            .await?;
        let caller = Some(Arc::clone(&call.caller));
        let execution = Execution::new(job, &child.parameters(&call), self, caller, &call)?;

        let report = execution.run(call.given, checkpoints).await;
        Ok(report.error.into_iter().fold(report.results, Results::failed))
    }

    /// Fails with what is certain to stop the child. Otherwise returns, the first time, what it needs
    /// and what may stop it.
    pub(super) async fn inspect(self: Arc<Self>, child: &Child, call: Call) -> Result<Vec<Error>> {
        refuse_recursion(child, &call.caller)?;
        if let Some(verdict) = child.verdict.get() {
            return verdict.clone().map(|()| Vec::new());
        }
        let file = child.definition.file();
        if file.is_some() && call.caller.chain().any(|frame| frame.file.as_deref() == file) {
            return Ok(Vec::new());
        }
        let parameters = child.parameters(&call);
        let checked = match &child.definition {
            Definition::Transformation(it) => {
                transformation::linked(it, parameters, self, &call).check_for(call.purpose).await
            }
            Definition::Job(job) => {
                // What it sets while it is checked must not reach a caller that is running.
                let caller = Some(call.caller.outline());
                match Execution::new(Arc::clone(job), &parameters, self, caller, &call) {
                    Ok(execution) => execution.check().await,
                    Err(error) => Err(error),
                }
            }
        };
        let found =
            checked.map_or_else(|it| it.problems().map(Error::alone).collect(), |it| it.needs);
        let is_certain =
            |it: &Error| !it.is_unknown() && (it.is_endless() || (child.is_certain)(it));
        let (certain, doubtful): (Vec<_>, Vec<_>) = found.into_iter().partition(is_certain);
        child.verdict.get_or_init(|| Error::all(certain)).clone().map(|()| doubtful)
    }
}

/// As in Kettle, a job cannot run itself. With a transformation between, rows can end the recursion.
fn refuse_recursion(child: &Child, caller: &Frame) -> Result<()> {
    let file = child.definition.file();
    let is_child = |frame: &&Frame| file.is_some() && frame.file.as_deref() == file;
    let mut jobs = caller.chain().take_while(|frame| frame.is_job);
    let why = match caller.chain().count() {
        _ if jobs.any(|it| is_child(&it)) => "a job would run itself without end".to_owned(),
        DEEPEST.. => format!("jobs and transformations are nested more than {DEEPEST} deep"),
        _ => return Ok(()),
    };
    let length = caller.chain().position(|it| is_child(&it)).map_or(DEEPEST, |at| at + 1);
    let files = caller.chain().take(length).filter_map(|frame| frame.file.as_deref());
    let names = file.into_iter().chain(files).filter_map(Path::file_name);
    let mut names = Vec::from_iter(names.map(|name| name.to_string_lossy()));
    names.reverse();
    Err(Error::endless(format!("{why}: {}", names.join(" → "))))
}

#[async_trait]
impl Launch for Library {
    async fn launch(self: Arc<Self>, file: &Path, call: Call) -> Results {
        let run = async {
            let child = self.open(file, &call.caller).await?;
            self.run(&child, call, None, None).await
        };
        run.await.unwrap_or_else(|error| Results::default().failed(error))
    }

    async fn check(self: Arc<Self>, file: &Path, call: Call) -> Result<Vec<Error>> {
        let child = self.open(file, &call.caller).await?;
        self.inspect(&child, call).await
    }

    fn local_path(&self, path: &str) -> Result<PathBuf> {
        self.reader.local_path(path)
    }
}

impl Default for Launcher {
    fn default() -> Self {
        Self(Library::new(None, None))
    }
}

/// Reads only our YAML.
#[cfg(not(feature = "kettle"))]
pub(crate) struct YamlReader;

#[cfg(not(feature = "kettle"))]
impl Reader for YamlReader {
    fn read(&self, path: &Path, registry: &Arc<Registry>, _: &Frame) -> Result<Child> {
        Child::read_yaml(path, registry)
    }

    fn local_path(&self, path: &str) -> Result<PathBuf> {
        Ok(path.into())
    }
}
