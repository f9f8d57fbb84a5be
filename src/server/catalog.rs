//! The definitions in the folder. Everything here blocks.

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use axum::http::StatusCode;
use schemars::JsonSchema;
use serde::Serialize;

use super::record::{Kind, Order, masked};
use super::refusal::{Answer, Refusal};
use crate::definition::{files_under, is_hidden};
use crate::error::{Error, Result};
use crate::job::{Loaded, Reader, Registry};
use crate::kettle::{self, Project};
use crate::step::Frame;
use crate::text::secrets::{Secrets, is_secret};

const MOST_LISTED: usize = 10_000;

pub(super) struct Catalog {
    folder: PathBuf,
    /// It reads nothing outside the folder.
    project: Arc<Project>,
    registry: Arc<Registry>,
}

/// A file that can be run.
#[derive(Serialize, JsonSchema)]
pub(super) struct Definition {
    /// Its path inside the folder, by which it is started.
    definition: String,
    /// What it calls itself.
    name: Option<String>,
    kind: Option<Kind>,
    params: Vec<Parameter>,
    /// Why it cannot be loaded.
    error: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Parameter {
    name: String,
    /// Masked if it is a secret.
    default: Option<String>,
    required: bool,
    /// Whether its value is masked and never stored.
    secret: bool,
    description: Option<String>,
}

impl Catalog {
    pub fn new(folder: PathBuf, project: Project, registry: Arc<Registry>) -> Result<Self> {
        let canonical = folder.canonicalize().ok().filter(|it| it.is_dir());
        let root = canonical
            .ok_or_else(|| Error::invalid(format!("there is no folder {}", folder.display())))?;
        Ok(Self { folder, project: Arc::new(project.confined_to(root)), registry })
    }

    pub fn list(&self) -> Vec<Definition> {
        let names = files_under(&self.folder).flatten().filter_map(|path| {
            let parts = path.strip_prefix(&self.folder).ok()?.iter().map(|it| it.to_str());
            Some(parts.collect::<Option<Vec<_>>>()?.join("/"))
        });
        let listed = names.filter_map(|definition| {
            let (name, kind, params, error) = match self.read(&self.find(&definition)?) {
                Ok((it, params)) => (Some(it.name().to_owned()), Some(Kind::of(&it)), params, None),
                Err(error) => (None, None, Vec::new(), Some(shown(&error))),
            };
            Some(Definition { definition, name, kind, params, error })
        });
        listed.take(MOST_LISTED).collect()
    }

    /// With its parameters set.
    pub fn load(&self, order: &Order) -> Answer<Loaded> {
        let path = self.find(&order.definition).ok_or_else(|| Refusal::missing("definition"))?;
        let invalid = |error| Refusal::new(StatusCode::UNPROCESSABLE_ENTITY, shown(&error));
        let (mut loaded, declared) = self.read(&path).map_err(invalid)?;
        let names = || declared.iter().map(|it| &*it.name);
        let unknown = order.params.keys().filter(|name| !names().any(|it| it == *name));
        let unknown = unknown.map(|name| Error::unknown("parameter", name, names()));
        let missing =
            declared.iter().filter(|it| it.required && !order.params.contains_key(&it.name));
        let missing = missing.map(|it| {
            Error::invalid(format!("the parameter `{}` needs a value", it.name))
                .help("give it under `params`")
        });
        Error::all(unknown.chain(missing).take(10)).map_err(Refusal::bad)?;
        loaded.parts().0.given_params.extend(order.params.clone());
        Ok(loaded)
    }

    /// What is outside the folder or hidden is not told apart from what does not exist.
    fn find(&self, name: &str) -> Option<PathBuf> {
        let is_plain = |part| matches!(part, Component::Normal(name) if !is_hidden(name));
        let path = self.folder.join(name);
        let is_inside =
            Path::new(name).components().all(is_plain) && self.project.admit(&path).is_ok();
        (is_inside && Project::is_definition(&path) && path.is_file()).then_some(path)
    }

    fn read(&self, path: &Path) -> Result<(Loaded, Vec<Parameter>)> {
        let child = self.project.read(path, &self.registry, &Frame::default())?;
        let params = match Project::reads(path) {
            true => Vec::from_iter(kettle::parameters(path)?.into_iter().map(
                |[name, default, about]| {
                    Parameter::new(&name, Some(&default), Some(about).filter(|it| !it.is_empty()))
                },
            )),
            false => {
                let declared = child.definition.parameters().defaults();
                declared.map(|(name, default)| Parameter::new(name, default, None)).collect()
            }
        };
        let (registry, reader) = (Arc::clone(&self.registry), Arc::clone(&self.project));
        let loaded = Loaded::new(child.definition, Some(registry), reader);
        loaded.diagram().map(|_| (loaded, params))
    }
}

impl Parameter {
    fn new(name: &str, default: Option<&str>, description: Option<String>) -> Self {
        Self {
            name: name.to_owned(),
            default: default.map(|it| masked(name, it, &Secrets::default())),
            required: default.is_none(),
            secret: is_secret(name),
            description,
        }
    }
}

fn shown(error: &Error) -> String {
    Secrets::default().hidden_in_message(&error.to_string())
}
