//! What only the command line asks of Kettle's files.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::document::Document;
use super::hops::Graph;
use super::origin::File;
use super::xml::unsupported;
use super::{Project, scope};
use crate::definition::{Declaration, Transformation};
use crate::error::{Error, Result};
use crate::step::StepConfig;
use crate::steps::{Rows, Select};

/// The name, the default and the description of each parameter of a transformation or a job.
pub(crate) fn parameters(path: &Path) -> Result<Vec<[String; 3]>> {
    let document = Document::read(path)?;
    let parameters = document.root.all(scope::PARAMETERS).into_iter();
    Ok(parameters
        .map(|it| ["name", "default_value", "description"].map(|tag| it.text(tag).into()))
        .collect())
}

impl Project {
    /// A value in `kettle.properties`.
    pub(crate) fn property(&self, name: &str) -> Option<String> {
        let path = self.settings_folder()?.join("kettle.properties");
        scope::properties(&path).ok()?.swap_remove(name)
    }

    /// The folder of a file repository in `repositories.xml`.
    pub(crate) fn repository_named(&self, name: &str) -> Result<PathBuf> {
        let path = self.settings_folder().unwrap_or_default().join("repositories.xml");
        let document = Document::read(&path)?;
        let all = document.root.all("repository");
        let found = all.iter().find(|it| it.text("name").eq_ignore_ascii_case(name));
        let names = all.iter().map(|it| it.text("name"));
        match found.ok_or_else(|| Error::unknown("repository", name, names))?.text("base_directory")
        {
            "" => {
                Err(unsupported("a repository in a database or on a server")
                    .help("export it as files"))
            }
            folder => Ok(self.local_path(folder)?.into()),
        }
    }
}

impl File {
    /// Its own steps and hops, to draw. They do nothing.
    pub fn outline(&self) -> Result<Transformation> {
        let graph = Graph::new(&self.document)?;
        let mut sources = vec![Vec::new(); graph.steps.len()];
        let mut outline = Transformation::new(self.document.name());
        for &at in &graph.order {
            let step = &graph.steps[at];
            step.readers.iter().for_each(|reader| sources[*reader].push(step.name.to_owned()));
            if let Some((_, target)) = step.errors {
                sources[target].push(format!("{}.errors", step.name));
            }
            let from = Some(std::mem::take(&mut sources[at])).filter(|it| !it.is_empty());
            let config: Arc<dyn StepConfig> =
                if from.is_some() { Arc::new(Select::all()) } else { Arc::new(Rows::new()) };
            let kind = Some(step.element.text("type").to_owned());
            outline.steps.push(Declaration {
                kind,
                from,
                ..Declaration::new(step.name, Some(config))
            });
        }
        Ok(outline)
    }
}
