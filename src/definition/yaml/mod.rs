//! YAML files: `tree` parses the text, `read` gives a node to serde, and `file` says what the
//! nodes mean.
//!
//! A ready-made YAML deserializer would keep no lines for the mistakes that show only when a step
//! is bound, and would stop at the first step that is wrong.

mod file;
pub(crate) mod item;
mod read;
#[cfg(feature = "cli")]
mod tests;
mod tree;

use std::collections::BTreeSet;
use std::io::Read;
use std::path::{Path, PathBuf};

pub(super) use file::{FileOptions, StepOptions};
#[cfg(feature = "cli")]
pub(crate) use tests::{Fixture, Test, Tests};
pub(crate) use tree::Node;

use super::{Registry, Transformation};
use crate::error::{Error, ErrorKind, Result};
use crate::formats;

const LARGEST_FILE: usize = 16 << 20;

/// A file that has been parsed.
pub(crate) struct Source {
    pub root: Node,
    /// The name of what it defines, unless it gives one.
    pub name: String,
    /// Canonical.
    pub file: Option<PathBuf>,
    /// The environment variables that it uses.
    pub environment: Vec<String>,
}

impl Source {
    /// Blocks.
    pub fn read(path: &Path) -> Result<Self> {
        let text = read_text(path)?;
        Ok(Self {
            root: tree::parse(&path.display().to_string(), &text)?,
            name: path.file_stem().unwrap_or_default().to_string_lossy().into_owned(),
            file: path.canonicalize().ok(),
            environment: environment_names(&text),
        })
    }

    pub fn parse(yaml: &str, name: &str) -> Result<Self> {
        let (root, environment) = (tree::parse("YAML", yaml)?, environment_names(yaml));
        Ok(Self { root, name: name.to_owned(), file: None, environment })
    }

    pub fn is_job(&self) -> bool {
        item::get(self.root.entries().unwrap_or_default(), "entries").is_some()
    }
}

impl Transformation {
    /// Reads a YAML file that uses the built-in steps. It blocks while it reads.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Registry::default().load(path)
    }

    /// Like [`load`](Self::load), from the text itself.
    ///
    /// ```
    /// # use samovar::Transformation;
    /// # #[tokio::main] async fn main() -> samovar::Result<()> {
    /// let yaml = "
    /// steps:
    ///   - generate: 6
    ///   - filter: n % 2 = 0
    /// ";
    /// assert_eq!(Transformation::parse(yaml)?.collect::<i64>().await?, [2, 4, 6]);
    /// # Ok(()) }
    /// ```
    pub fn parse(yaml: &str) -> Result<Self> {
        Registry::default().parse(yaml)
    }

    fn without_problems(self) -> Result<Self> {
        Error::all(self.problems.iter().cloned()).map(|()| self)
    }
}

impl Registry {
    /// Reads a YAML file that uses these types of step. It blocks while it reads.
    pub fn load(&self, path: impl AsRef<Path>) -> Result<Transformation> {
        self.transformation(Source::read(path.as_ref())?)?.without_problems()
    }

    /// Like [`load`](Self::load), from the text itself.
    pub fn parse(&self, yaml: &str) -> Result<Transformation> {
        self.transformation(Source::parse(yaml, "transformation")?)?.without_problems()
    }

    /// One step, from what a file would say of it. Its mistakes are given the place `location`.
    #[cfg(feature = "kettle")]
    pub(crate) fn declare(
        &self,
        step: &serde_json::Value,
        location: &crate::Location,
    ) -> Result<super::Declaration> {
        self.declare_node(&Node::from_json(step, location))
    }

    #[cfg(feature = "kettle")]
    pub(crate) fn declare_node(&self, node: &Node) -> Result<super::Declaration> {
        let mut problems = Vec::new();
        let declaration = file::step(node, self, &mut Default::default(), &mut problems);
        Error::all(problems).map(|()| declaration)
    }

    /// Keeps what is right in a file, so that checking it finds the other mistakes too.
    pub(crate) fn transformation(&self, source: Source) -> Result<Transformation> {
        if source.is_job() {
            return Err(source.root.mistake("this is a job, not a transformation"));
        }
        let mut transformation = file::transformation(&source.root, &source.name, self)?;
        (transformation.file, transformation.parameters.environment) =
            (source.file, source.environment);
        Ok(transformation)
    }
}

/// The `NAME` of each `${env.NAME}`, once.
fn environment_names(text: &str) -> Vec<String> {
    let names = text.split("${").filter_map(|it| it.split_once('}')?.0.trim().strip_prefix("env."));
    names.collect::<BTreeSet<_>>().into_iter().map(str::to_owned).collect()
}

/// A definition's text, or enough of it to show that it is too large.
pub(crate) fn read_text(path: &Path) -> Result<String> {
    let mut text = String::new();
    let read = std::fs::File::open(path).and_then(|file| {
        formats::decoded(file, None).take(LARGEST_FILE as u64 + 1).read_to_string(&mut text)
    });
    read.map(|_| text).map_err(|why| {
        let advice = (why.kind() == std::io::ErrorKind::InvalidData).then_some("save it as UTF-8");
        let error = Error::io("read", path.display(), why).with_kind(ErrorKind::Invalid);
        advice.into_iter().fold(error, Error::help)
    })
}
