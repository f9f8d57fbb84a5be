//! The files of settings and metadata that lie around Kettle's and Hop's own.

use std::path::{Path, PathBuf};

use super::Project;
use super::document::Document;
use super::scope::{Scope, Values};
use crate::error::{Error, ErrorKind, Result};

/// A variable that every file is given.
pub(super) const VERSION: &str = "Internal.Kettle.Version";

/// What is set before any file is read.
pub(super) fn surrounding(
    project: &Project,
    document: &Document,
    given: &Values,
) -> Result<Values> {
    let shown = |path: PathBuf| path.display().to_string();
    let standard = [
        ("java.io.tmpdir", shown(std::env::temp_dir())),
        ("user.dir", std::env::current_dir().map(shown).unwrap_or_default()),
        ("user.home", std::env::home_dir().map(shown).unwrap_or_default()),
        ("user.name", whoami::username().unwrap_or_default()),
        ("file.separator", std::path::MAIN_SEPARATOR.into()),
        ("line.separator", "\n".into()),
        (VERSION, concat!("samovar ", env!("CARGO_PKG_VERSION")).into()),
    ];
    let mut values: Values = standard.into_iter().map(|(name, it)| (name.into(), it)).collect();
    if let Some(folder) = project.settings_folder().filter(|_| !document.is_hop()) {
        values.extend(properties(&folder.join("kettle.properties"))?);
    }
    let mut above = document.path.ancestors().filter(|it| it.join("project-config.json").is_file());
    let home = given.get("PROJECT_HOME").map(Path::new).or_else(|| above.next());
    if let Some(home) = home.filter(|_| document.is_hop()) {
        values.insert("PROJECT_HOME".into(), shown(home.into()));
        let path = home.join("project-config.json");
        let config = if path.is_file() { json(&path)? } else { serde_json::Value::Null };
        for (name, key, default) in [
            ("HOP_METADATA_FOLDER", "metadataBaseFolder", "${PROJECT_HOME}/metadata"),
            ("HOP_DATASETS_FOLDER", "dataSetsCsvFolder", "${PROJECT_HOME}/datasets"),
            ("HOP_UNIT_TESTS_FOLDER", "unitTestsBasePath", "${PROJECT_HOME}"),
        ] {
            values.insert(name.into(), config[key].as_str().unwrap_or(default).into());
        }
        values.extend(listed(&config["config"]));
    }
    for file in &project.environments {
        values.extend(listed(&json(file)?));
    }
    Ok(values)
}

/// One of Hop's configuration or metadata files.
fn json(path: &Path) -> Result<serde_json::Value> {
    let text = crate::definition::read_text(path)?;
    let parsed = serde_json::from_str(&text).map_err(Error::caused_by);
    parsed.map_err(|error| error.prefixed(path.display()).with_kind(ErrorKind::Invalid))
}

fn listed(config: &serde_json::Value) -> impl Iterator<Item = (String, String)> {
    config["variables"].as_array().into_iter().flatten().filter_map(|it| {
        Some((it["name"].as_str()?.into(), it["value"].as_str().unwrap_or_default().into()))
    })
}

/// A file of properties, in the encoding that Java takes one to have.
pub(super) fn properties(path: &Path) -> Result<Values> {
    crate::definition::properties(path, encoding_rs::WINDOWS_1252)
}

impl Scope {
    /// The object `name` in the folder `kind` of Hop's metadata, if there is one.
    pub fn metadata(&self, kind: &str, name: &str) -> Result<Option<serde_json::Value>> {
        let Some(folders) = self.get("HOP_METADATA_FOLDER") else { return Ok(None) };
        for folder in self.substitute(folders)?.text.rsplit(',') {
            let path = Path::new(&self.project.local_path(folder)?).join(kind);
            let path = path.join(format!("{name}.json"));
            if path.is_file() {
                return json(&path).map(Some);
            }
        }
        Ok(None)
    }
}
