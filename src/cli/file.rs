//! The options that say what to load.

use std::path::{Path, PathBuf};

use clap::Args;
use sysinfo::System;

use super::secrets;
use super::signals::Stops;
use crate::definition::{Registry, Transformation, parse_size};
use crate::error::{Error, Result};
use crate::kettle::Project;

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
struct Surroundings {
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
    /// A YAML, Kettle or Hop file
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

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text
        .split_once('=')
        .filter(|(name, _)| !name.is_empty())
        .ok_or("write it as NAME=VALUE")?;
    Ok((name.to_owned(), value.to_owned()))
}

/// Keeps the mistakes in its steps, so that they are reported with those that binding finds.
pub(super) fn load_yaml(path: &Path) -> Result<Transformation> {
    Registry::default()
        .load_with_problems(path)
        .inspect(|it| secrets::add(&it.parameters.environment))
}

impl Values {
    pub fn load(&self, path: &Path) -> Result<Transformation> {
        if Project::reads(path) {
            return Ok(self.give(self.project().load(path)?));
        }
        if self.surroundings != Surroundings::default() {
            let error =
                format!("{} is YAML, but options for Kettle's files are given", path.display());
            return Err(Error::invalid(error).help("use parameters for its connections and paths"));
        }
        Ok(self.give(load_yaml(path)?))
    }

    /// Sets the parameters and variables.
    pub fn give(&self, to: Transformation) -> Transformation {
        let to = self.params.iter().fold(to, |it, (name, value)| it.set_param(name, value));
        self.vars.iter().fold(to, |it, (name, value)| it.set_var(name, value))
    }

    pub fn project(&self) -> Project {
        let Surroundings { connections, paths, kettle_home, repository, environments } =
            &self.surroundings;
        let project =
            connections.iter().fold(Project::new(), |it, (name, url)| it.connection(name, url));
        let project = paths.iter().fold(project, |it, (from, to)| it.map_path(from, to));
        let project = kettle_home.iter().fold(project, Project::kettle_home);
        let project = repository.iter().fold(project, Project::repository);
        environments.iter().fold(project, Project::environment)
    }
}

impl RunFile {
    pub fn load(&self, stops: &Stops) -> Result<Transformation> {
        let mut transformation =
            self.values.load(&self.file)?.cancelled_by(stops.interrupted.clone());
        let settings = &mut transformation.settings;
        settings.memory_limit =
            self.memory_limit.or(settings.memory_limit).or_else(half_the_memory);
        settings.spill_folder = self.spill_folder.clone().or(settings.spill_folder.take());
        Ok(transformation)
    }
}

/// Of the machine, or of the container if that has less.
fn half_the_memory() -> Option<usize> {
    let mut system = System::new();
    system.refresh_memory();
    let total = system.cgroup_limits().map_or(system.total_memory(), |limits| limits.total_memory);
    usize::try_from(total / 2).ok().filter(|bytes| *bytes > 0)
}
