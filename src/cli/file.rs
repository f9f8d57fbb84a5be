//! The options that say what to load.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::Args;

use super::memory::half_the_memory;
use super::secrets;

use crate::definition::{Parameters, files_under, parse_size};
use crate::error::{Error, Result};
pub(super) use crate::job::Loaded;
use crate::job::{Child, Reader, Registry};
use crate::kettle::Project;
use crate::plan::Checked;
use crate::step::{Frame, Purpose};

#[derive(Args)]
pub(super) struct Values {
    /// Give a value to a parameter that the file declares
    #[arg(short, long = "param", value_name = "NAME=VALUE", value_parser = assignment)]
    params: Vec<(String, String)>,
    /// Set a variable
    #[arg(long = "var", value_name = "NAME=VALUE", value_parser = assignment)]
    vars: Vec<(String, String)>,
    #[command(flatten)]
    surroundings: Surroundings,
}

#[derive(Args, Default, PartialEq)]
pub(super) struct Surroundings {
    /// Send a connection to another database
    #[arg(long = "connection", value_name = "NAME=URL", value_parser = assignment, help_heading = KETTLE)]
    connections: Vec<(String, String)>,
    /// Look in the folder TO for what the files have under FROM
    #[arg(long = "map-path", value_name = "FROM=TO", value_parser = assignment, help_heading = KETTLE)]
    paths: Vec<(String, String)>,
    /// The folder that has `.kettle` in it [default: KETTLE_HOME, or the user's home]
    #[arg(long, value_name = "FOLDER", help_heading = KETTLE)]
    kettle_home: Option<PathBuf>,
    /// The root of a file repository
    #[arg(long, value_name = "FOLDER", help_heading = KETTLE)]
    repository: Option<PathBuf>,
    /// Take variables from one of Hop's environment files
    #[arg(long = "environment", value_name = "FILE", help_heading = KETTLE)]
    environments: Vec<PathBuf>,
}

const KETTLE: &str = "Kettle and Hop files";

/// What `run` and `preview` share.
#[derive(Args)]
pub(super) struct RunFile {
    /// A YAML, Kettle or Hop file; for `preview`, also a file of data
    pub file: PathBuf,
    #[command(flatten)]
    values: Values,
    /// What the run may hold before it spills to disk, such as 256M [default: half the memory]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    memory_limit: Option<usize>,
    /// Where rows are spilled [default: the temporary folder]
    #[arg(long, value_name = "FOLDER")]
    spill_folder: Option<PathBuf>,
}

pub(super) fn assignment(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text
        .split_once('=')
        .filter(|(name, _)| !name.is_empty())
        .ok_or("write it as NAME=VALUE")?;
    Ok((name.to_owned(), value.to_owned()))
}

/// Has the values of the environment variables that YAML files use kept out of logs.
struct Reading(Project);

impl Reader for Reading {
    fn read(&self, path: &Path, registry: &Arc<Registry>, caller: &Frame) -> Result<Child> {
        let child = self.0.read(path, registry, caller)?;
        secrets::add(&child.definition.parameters().environment);
        Ok(child)
    }

    fn local_path(&self, path: &str) -> Result<PathBuf> {
        Reader::local_path(&self.0, path)
    }
}

impl Loaded {
    /// Keeps the mistakes in its steps or entries, so that they are reported with those that a check
    /// finds.
    pub fn read(path: &Path, project: Project) -> Result<Self> {
        let child = match Project::reads(path) {
            true => project.open(path)?.definition()?,
            false => Child::read_yaml(path, &Arc::default())?.definition,
        };
        secrets::add(&child.parameters().environment);
        Ok(Self::new(child, None, Arc::new(Reading(project))))
    }

    pub async fn check(&self, purpose: Purpose) -> Result<Checked> {
        match self {
            Self::Transformation(it) => it.check_for(purpose).await,
            Self::Job(it) => it.check_for(purpose).await,
        }
    }
}

impl Values {
    pub fn load(&self, path: &Path) -> Result<Loaded> {
        let mut loaded = Loaded::read(path, self.project())?;
        let is_plain = matches!(loaded, Loaded::Transformation(_)) && !Project::reads(path);
        if is_plain && self.surroundings != Surroundings::default() {
            let error =
                format!("{} is YAML, but options for Kettle's files are given", path.display());
            return Err(Error::invalid(error).help("use parameters for its connections and paths"));
        }
        self.give(loaded.parts().0);
        Ok(loaded)
    }

    /// Sets the parameters and variables.
    pub fn give(&self, to: &mut Parameters) {
        let given = self.params.iter().chain(&self.vars);
        given.for_each(|(name, value)| secrets::SECRETS.add_variable(name, value));
        to.given_params.extend(self.params.iter().cloned());
        to.given_vars.extend(self.vars.iter().cloned());
    }

    pub fn project(&self) -> Project {
        self.surroundings.project()
    }
}

impl Surroundings {
    pub fn project(&self) -> Project {
        let Self { connections, paths, kettle_home, repository, environments } = self;
        let project =
            connections.iter().fold(Project::new(), |it, (name, url)| it.connection(name, url));
        let project = paths.iter().fold(project, |it, (from, to)| it.map_path(from, to));
        let project = kettle_home.iter().fold(project, Project::kettle_home);
        let project = repository.iter().fold(project, Project::repository);
        environments.iter().fold(project, Project::environment)
    }
}

impl RunFile {
    pub fn params(&self) -> Vec<(String, String)> {
        self.values.params.clone()
    }

    pub fn load(&self) -> Result<Loaded> {
        let mut loaded = self.load_as_given()?;
        let (_, settings) = loaded.parts();
        settings.memory_limit = settings.memory_limit.or_else(half_the_memory);
        Ok(loaded)
    }

    /// A file of data declares nothing that they could set.
    pub fn refuse_for_data(&self) -> Result<()> {
        let Values { params, vars, surroundings } = &self.values;
        let given = [
            ("`--param`", !params.is_empty()),
            ("`--var`", !vars.is_empty()),
            ("options for Kettle's files", *surroundings != Surroundings::default()),
        ];
        Error::all(given.into_iter().filter(|(_, is_given)| *is_given).map(|(option, _)| {
            Error::invalid(format!("{} is data, so it takes no {option}", self.file.display()))
                .help("preview a transformation that reads it")
        }))
    }

    /// With no default for the memory limit, which depends on the machine.
    pub fn load_as_given(&self) -> Result<Loaded> {
        let mut loaded = self.values.load(&self.file)?;
        let (_, settings) = loaded.parts();
        settings.memory_limit = self.memory_limit.or(settings.memory_limit);
        settings.spill_folder = self.spill_folder.clone().or(settings.spill_folder.take());
        Ok(loaded)
    }
}

/// A file itself, or the wanted ones under a folder, without those that are hidden.
pub(super) fn files_in(
    path: &Path,
    what: &str,
    is_wanted: fn(&Path) -> bool,
) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let mut files = files_under(path).collect::<Result<Vec<_>>>()?;
    files.retain(|file| is_wanted(file));
    match files.is_empty() {
        true => Err(Error::invalid(format!("{} has no {what}", path.display()))),
        false => Ok(files),
    }
}
