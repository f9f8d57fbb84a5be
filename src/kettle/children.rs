//! Finds the transformation or job that a step or an entry runs.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::document::Document;
use super::paths::plain;
use super::scope::Scope;
use super::xml::{Xml, unset_variable, verbatim};
use crate::error::{Error, Result};

/// How a child is named. The texts may have variables in them.
#[derive(Clone, Debug)]
pub(super) enum Child {
    Path(String),
    /// The name has its extension.
    InRepository {
        directory: String,
        name: String,
    },
}

impl Child {
    /// `extension` is that of the child in a repository: `ktr` or `kjb`.
    pub fn read(xml: Xml, extension: &str) -> Self {
        xml.ignore("trans_object_id job_object_id");
        let path = xml.text("filename");
        let name = xml.text("trans_name|transname|job_name|jobname");
        let directory = xml.text("directory_path|directory").to_owned();
        // A reference is an id in a database repository, and comes with the name.
        let is_by_name =
            xml.choice("specification_method", &[("filename", false), ("rep_name|rep_ref", true)]);
        match name {
            "" if path.is_empty() => {
                xml.report("", Error::not_known_yet("no file is named for it to run"));
                Self::Path(String::new())
            }
            _ if !name.is_empty() && (is_by_name || path.is_empty()) => {
                Self::InRepository { directory, name: format!("{name}.{extension}") }
            }
            _ => Self::Path(path.to_owned()),
        }
    }

    /// The `file` of a native step or entry that runs the child.
    pub fn template(xml: Xml, extension: &str) -> String {
        let child = Self::read(xml, extension);
        let found = match &child {
            Self::Path(path) => return xml.path_of(path),
            Self::InRepository { directory, name } => {
                // A conversion has to know that it is given the values.
                xml.substitute(&format!("{directory}/{name}"));
                child.find(xml.scope()).and_then(|path| Ok(std::path::absolute(path)?))
            }
        };
        verbatim(
            &found.map_err(|error| xml.report("", error)).unwrap_or_default().to_string_lossy(),
        )
    }

    /// Reads it. Blocks. One that is missing is [not known yet](Error::not_known_yet).
    pub fn open(&self, scope: &Scope) -> Result<Arc<Document>> {
        let path = self.find(scope)?;
        if !path.is_file() {
            return Err(Error::not_known_yet(format!("there is no file {}", path.display())));
        }
        scope.project.admit(&path)?;
        Document::read(&path).map(Arc::new)
    }

    pub fn find(&self, scope: &Scope) -> Result<PathBuf> {
        let value = |text: &str| {
            let it = scope.substitute(text)?;
            it.unset.first().map_or(Ok(it.text), |name| Err(unset_variable(name)))
        };
        match self {
            Self::Path(path) => Ok(scope.project.local_path(&value(path)?)?.into()),
            Self::InRepository { directory, name } => {
                in_repository(scope, &plain(&value(directory)?), &value(name)?)
            }
        }
    }
}

fn in_repository(scope: &Scope, directory: &str, name: &str) -> Result<PathBuf> {
    let inside = Path::new(directory.trim_start_matches('/')).join(name);
    let roots = match &scope.project.repository {
        Some(root) => vec![root.as_path()],
        None => scope.document.folder().ancestors().collect(),
    };
    // `Internal.Entry.Current.Directory` is a folder of this machine.
    let beside = Path::new(directory)
        .starts_with(scope.document.folder())
        .then(|| Path::new(directory).join(name));
    let mut places = beside.into_iter().chain(roots.into_iter().map(|root| root.join(&inside)));
    places.find(|it| it.is_file()).ok_or_else(|| {
        Error::not_known_yet(format!("the repository has no file {}", inside.display()))
            .help("name the folder of a file repository with --repository")
    })
}

impl Scope {
    /// Fails if `child` is this file, or one of those that led here.
    pub fn refuse_recursion(&self, child: &Document) -> Result<()> {
        let same = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let chain = Vec::from_iter(self.callers.iter().chain([&self.document.path]));
        let Some(start) = chain.iter().position(|it| same(it) == same(&child.path)) else {
            return Ok(());
        };
        let names = chain[start..].iter().copied().chain([&child.path]);
        let names =
            Vec::from_iter(names.map(|it| it.file_name().unwrap_or_default().to_string_lossy()));
        Err(Error::invalid(format!("a file would run itself without end: {}", names.join(" → "))))
    }
}
