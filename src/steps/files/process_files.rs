use std::path::{Path, PathBuf};

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::error::{Error, Result};
use crate::formats::handling::{self, Transfer, folder_of, missing, provide_folder};
use crate::formats::{IfExists, Listed};
use crate::row::{Row, batch};
use crate::step::{Binder, Bound, Flow, Input, Output, Reads, Step, StepConfig};

/// Copies, moves or deletes the file that each row names, and passes the row on.
///
/// A row whose file is missing, or cannot be handled, is rejected. A preview changes no file.
///
/// ```
/// use samovar::steps::{IfExists, ProcessFiles};
///
/// let archive = ProcessFiles::move_to("path", "archived").if_exists(IfExists::Overwrite);
/// ```
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ProcessFiles {
    /// What is done.
    action: Action,
    /// The field that has the file's path.
    field: String,
    /// The field that has its new path, unless it is deleted.
    to: Option<String>,
    /// What happens if there is a file at the new path.
    #[serde(default)]
    if_exists: IfExists,
    /// Whether a missing folder is an error. Otherwise it is made.
    #[serde(default)]
    needs_folder: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Action {
    Copy,
    Move,
    Delete,
}

impl ProcessFiles {
    /// Copies each file from the path in `field` to that in the field `to`.
    pub fn copy_to(field: impl Into<String>, to: impl Into<String>) -> Self {
        Self { action: Action::Copy, to: Some(to.into()), ..Self::delete(field) }
    }

    /// Moves each file from the path in `field` to that in the field `to`.
    pub fn move_to(field: impl Into<String>, to: impl Into<String>) -> Self {
        Self { action: Action::Move, ..Self::copy_to(field, to) }
    }

    /// Deletes the file at the path in `field`.
    pub fn delete(field: impl Into<String>) -> Self {
        let (field, if_exists) = (field.into(), IfExists::default());
        Self { action: Action::Delete, field, to: None, if_exists, needs_folder: false }
    }

    /// Says what happens if there is a file at the new path.
    #[must_use]
    pub fn if_exists(self, if_exists: IfExists) -> Self {
        Self { if_exists, ..self }
    }

    /// Makes a missing folder an error.
    #[must_use]
    pub fn needs_folder(self) -> Self {
        Self { needs_folder: true, ..self }
    }
}

#[async_trait]
impl StepConfig for ProcessFiles {
    async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
        if self.to.is_some() == (self.action == Action::Delete) {
            return Err(Error::invalid("`copy` and `move` need `to`, and `delete` takes none"));
        }
        let transfer = Transfer { moves: self.action == Action::Move, if_exists: self.if_exists };
        transfer.check()?;
        let step = ProcessFilesStep {
            from: binder.field(&self.field)?,
            to: self.to.as_ref().map(|it| binder.field(it)).transpose()?,
            transfer,
            needs_folder: self.needs_folder,
            is_preview: binder.is_preview(),
        };
        let bound = Bound::new(binder.input()).reads(Reads::NamedAndPassesTheRest);
        let bound = bound.rejects(binder.input()).stage(move || step);
        Ok(match (self.action, self.if_exists) {
            _ if step.is_preview => bound.resumable(),
            (Action::Copy, IfExists::Skip | IfExists::Overwrite) => bound.writes().resumable(),
            _ => bound.writes().not_resumable("it cannot handle a file a second time"),
        })
    }
}

#[derive(Clone, Copy)]
struct ProcessFilesStep {
    from: usize,
    to: Option<usize>,
    transfer: Transfer,
    needs_folder: bool,
    is_preview: bool,
}

impl ProcessFilesStep {
    /// Blocks.
    fn handle(self, from: &Path, to: Option<&Path>) -> Result<()> {
        for path in [from].into_iter().chain(to).map(Path::to_string_lossy) {
            if path.trim().is_empty() || path.contains("://") {
                return Err(Error::new(format!("{path:?} is not the path of a local file")));
            }
        }
        if !Listed::at(from)?.ok_or_else(|| missing(from))?.metadata.is_file() {
            return Err(Error::new(format!("{} is not a plain file", from.display())));
        }
        let Some(to) = to else { return handling::delete(from) };
        provide_folder(folder_of(to), self.needs_folder)?;
        self.transfer.apply(from, to).map(drop)
    }
}

impl Step for ProcessFilesStep {
    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        let Some(rows) = input.get_batch() else { return Ok(Flow::NeedInput) };
        let (step, mut rejected) = (*self, Vec::new());
        // A task for each file, so that a cancellation stops between two.
        for index in 0..if step.is_preview { 0 } else { rows.num_rows() } {
            let row = || Row { batch: &rows, index };
            let path = |position: usize| PathBuf::from(&*row().value(position).text(b' '));
            let (from, to) = (path(step.from), step.to.map(path));
            let work = move || step.handle(&from, to.as_deref());
            if let Err(error) = tokio::task::spawn_blocking(work).await? {
                output.put_error(row(), error)?;
                rejected.push(index);
            }
        }
        output.put_batch(batch::without(&rows, rejected)?)?;
        Ok(Flow::NeedInput)
    }
}
