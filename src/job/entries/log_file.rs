//! The file that `run` and `shell` can write a log to.

use std::fs::File;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::error::{Error, Result};
use crate::job::Context;
use crate::step::{FileKind, Level};

/// A file that a child's log is written to. Missing folders are made.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LogFile {
    /// Where it is.
    path: String,
    /// What follows the path, in which `%Y` and the like stand for the time in UTC.
    #[serde(default)]
    suffix: String,
    /// Whether a file that exists is added to, instead of replaced.
    #[serde(default)]
    append: bool,
    /// The least that a line must matter.
    #[serde(default)]
    level: Level,
}

impl LogFile {
    /// One that replaces any at this path.
    pub fn new(path: impl Into<String>) -> Self {
        Self { path: path.into(), suffix: String::new(), append: false, level: Level::default() }
    }

    /// Adds to a file that exists.
    #[must_use]
    pub fn append(self) -> Self {
        Self { append: true, ..self }
    }

    pub(super) fn path(&self, context: &Context) -> Result<PathBuf> {
        let (mut path, mut suffix) = (context.path(&self.path)?.into_os_string(), String::new());
        let written =
            chrono::Utc::now().format(&context.expand(&self.suffix)?).write_to(&mut suffix);
        written
            .map_err(|_| Error::invalid("`suffix` is not a format for times").about("suffix"))?;
        path.push(suffix);
        Ok(path.into())
    }

    pub(super) async fn open(&self, context: &mut Context) -> Result<(File, Level)> {
        let path = self.path(context)?;
        // The runs for each row share one file.
        let appends = self.append || context.is_later_row;
        context.add_file(&path, FileKind::Log);
        let open = move || {
            let made = path.parent().map_or(Ok(()), std::fs::create_dir_all);
            let mut options = File::options();
            options.create(true).write(true).append(appends).truncate(!appends);
            made.and_then(|()| options.open(&path))
                .map_err(|why| Error::io("write", path.display(), why))
        };
        Ok((context.spawn_blocking(open).await?, self.level))
    }
}
