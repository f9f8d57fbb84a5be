//! What only the command line asks of Kettle's files.

use std::path::PathBuf;

use super::document::Document;

use super::xml::unsupported;
use super::{Project, surroundings};
use crate::error::{Error, Result};

impl Project {
    /// A value in `kettle.properties`.
    pub(crate) fn property(&self, name: &str) -> Option<String> {
        let path = self.settings_folder()?.join("kettle.properties");
        surroundings::properties(&path).ok()?.swap_remove(name)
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
