//! The options that say what to load.

use std::path::{Path, PathBuf};

use clap::Args;
use sysinfo::System;

use super::secrets;
use super::signals::Stops;
use crate::definition::{Registry, Transformation, parse_size};
use crate::error::Result;
use crate::kettle::Project;

#[derive(Args)]
pub(super) struct Values {
    /// Give a value to a parameter that the file declares
    #[arg(short, long = "param", value_name = "NAME=VALUE", value_parser = assignment)]
    params: Vec<(String, String)>,
    /// Set a variable
    #[arg(long = "var", value_name = "NAME=VALUE", value_parser = assignment)]
    vars: Vec<(String, String)>,
}

/// What `run` and `preview` share.
#[derive(Args)]
pub(super) struct RunFile {
    /// A YAML file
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
pub(super) fn load(path: &Path) -> Result<Transformation> {
    match Project::reads(path) {
        true => Project::new().load(path),
        false => Registry::default()
            .load_with_problems(path)
            .inspect(|it| secrets::add(&it.parameters.environment)),
    }
}

impl Values {
    pub fn load(&self, path: &Path) -> Result<Transformation> {
        let with_params =
            self.params.iter().fold(load(path)?, |it, (name, value)| it.set_param(name, value));
        Ok(self.vars.iter().fold(with_params, |it, (name, value)| it.set_var(name, value)))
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
