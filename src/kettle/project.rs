//! What surrounds a file: where its connections, paths and variables come from.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::IndexMap;

use super::document::Document;
use super::origin::File;
use crate::definition::Transformation;
use crate::error::{Error, Result};
use crate::job::Job;

/// Loads Kettle's and Hop's files, and says how this machine differs from the one that they were
/// made on.
///
/// ```
/// use samovar::kettle::Project;
///
/// let load = Project::new()
///     .connection("warehouse", "postgres://etl@db.example.com/warehouse")
///     .map_path(r"C:\etl", "/srv/etl")
///     .load("examples/warehouse/orders.ktr")?
///     .set_param("file", r"C:\etl\orders.csv");
/// # Ok::<(), samovar::Error>(())
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct Project {
    pub(super) connections: IndexMap<String, String>,
    pub(super) paths: Vec<(String, String)>,
    pub(super) environments: Vec<PathBuf>,
    pub(super) repository: Option<PathBuf>,
    home: Option<PathBuf>,
    /// The folder outside which no definition may be read. Canonical.
    confinement: Option<PathBuf>,
}

impl Project {
    /// With Kettle's and Hop's own defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sends the connection `name` to the database at `url`, whatever the files say of it.
    pub fn connection(mut self, name: impl Into<String>, url: impl Into<String>) -> Self {
        self.connections.insert(name.into(), url.into());
        self
    }

    /// Looks in the folder `to` for whatever the files have under `from`.
    pub fn map_path(mut self, from: impl Into<String>, to: impl Into<String>) -> Self {
        self.paths.push((from.into(), to.into()));
        self
    }

    /// The folder that has `.kettle` in it. By default `KETTLE_HOME`, or else the user's home.
    pub fn kettle_home(self, folder: impl Into<PathBuf>) -> Self {
        Self { home: Some(folder.into()), ..self }
    }

    /// Takes variables from one of Hop's environment files.
    pub fn environment(mut self, file: impl Into<PathBuf>) -> Self {
        self.environments.push(file.into());
        self
    }

    /// The root of a file repository. By default a child is looked for from each folder above its
    /// parent.
    pub fn repository(self, folder: impl Into<PathBuf>) -> Self {
        Self { repository: Some(folder.into()), ..self }
    }

    /// Reads a `.ktr` or `.hpl` file. It blocks while it reads.
    ///
    /// What we cannot run is refused when the transformation is checked or prepared.
    pub fn load(&self, path: impl AsRef<Path>) -> Result<Transformation> {
        let file = self.open(path.as_ref())?;
        if file.is_job() {
            return Err(file.mistake("this is a job, not a transformation"));
        }
        Ok(file.transformation())
    }

    /// Reads a `.kjb` or `.hwf` file. It blocks while it reads.
    ///
    /// What we cannot run, in its children too, is refused before its first entry runs.
    pub fn load_job(&self, path: impl AsRef<Path>) -> Result<Job> {
        let file = self.open(path.as_ref())?;
        if !file.is_job() {
            return Err(file.mistake("this is a transformation, not a job"));
        }
        file.job()
    }

    #[cfg(feature = "server")]
    pub(crate) fn confined_to(self, folder: PathBuf) -> Self {
        Self { confinement: Some(folder), ..self }
    }

    /// Fails if a definition is outside the confinement, once links are followed.
    pub(crate) fn admit(&self, path: &Path) -> Result<()> {
        let is_inside = |folder| path.canonicalize().is_ok_and(|it| it.starts_with(folder));
        match self.confinement.as_ref().is_none_or(is_inside) {
            true => Ok(()),
            false => Err(Error::invalid(format!(
                "{} is outside the folder that is served",
                path.display()
            ))),
        }
    }

    pub(crate) fn open(&self, path: &Path) -> Result<File> {
        self.admit(path)?;
        let document = Document::read(path)?;
        let file = File { project: Arc::new(self.clone()), document: Arc::new(document) };
        let root = &file.document.root;
        if !file.is_job() && !matches!(&*root.key, "transformation" | "pipeline") {
            return Err(file.mistake(format!("<{}> is not a transformation or a job", root.tag)));
        }
        Ok(file)
    }

    /// Whether the name is that of one of Kettle's or Hop's files.
    pub(crate) fn reads(path: &Path) -> bool {
        let extension = path.extension().unwrap_or_default();
        ["ktr", "hpl", "kjb", "hwf"].iter().any(|it| extension.eq_ignore_ascii_case(it))
    }

    /// Whether the name is that of a transformation or a job, in any language.
    #[cfg(feature = "server")]
    pub(crate) fn is_definition(path: &Path) -> bool {
        let extension = path.extension().unwrap_or_default();
        let is_yaml = ["yaml", "yml"].iter().any(|it| extension.eq_ignore_ascii_case(it));
        Self::reads(path) || is_yaml && !crate::definition::holds_tests(path)
    }

    /// Where `kettle.properties` and `shared.xml` are.
    pub(super) fn settings_folder(&self) -> Option<PathBuf> {
        let named = self.home.clone().or_else(|| Some(std::env::var_os("KETTLE_HOME")?.into()));
        Some(named.or_else(std::env::home_dir)?.join(".kettle"))
    }
}
