//! What the steps that write text files share: their binding, and the stage that formats rows.

use arrow::array::RecordBatch;
use twox_hash::XxHash3_64;

use super::Parts;
use super::writing::{Formatted, WriteStage};
use crate::error::{Error, Result};
use crate::formats::{
    Destination, Layout, STANDARD_STREAM, Target, Text, check_path, partition, resolved,
};
use crate::state::CheckpointMode;
use crate::step::{Binder, Bound, Flow, Input, Output, Step};
use crate::steps::route::PassStep;

/// A step that writes its rows as text.
pub(super) struct FileSink<'a, F> {
    pub path: &'a str,
    pub parts: Option<&'a Parts>,
    /// That of a part.
    pub extension: &'static str,
    /// The options that shape the text. Checkpoints store it, so its wording must not change.
    pub options: String,
    /// What each file starts with.
    pub header: Vec<u8>,
    /// Appends the text of some rows.
    pub format: F,
}

pub(super) trait Format:
    Fn(&RecordBatch, &mut Vec<u8>) -> Result<()> + Clone + Send + Sync + 'static
{
}

impl<F: Fn(&RecordBatch, &mut Vec<u8>) -> Result<()> + Clone + Send + Sync + 'static> Format for F {}

impl<F: Format> FileSink<'_, F> {
    pub fn bind(self, binder: &mut Binder) -> Result<Bound> {
        let mut bound = Bound::new(binder.input());
        if self.parts.is_none() {
            bound = bound.single("it writes one file, and formats it on all cores already");
        }
        if binder.is_preview() {
            return Ok(bound.stage(|| PassStep).resumable());
        }
        let path = binder.expand(self.path)?;
        self.check(&path).map_err(|error| error.about(self.path))?;
        let (layout, by) = match self.parts {
            Some(parts) => parts.bind(binder, self.extension, self.header.clone())?,
            None => {
                bound.file = Destination::identity(&path);
                (Layout::of(&path), Vec::new())
            }
        };
        let may_repeat_rows = binder.checkpoint_mode() == Some(CheckpointMode::AtLeastOnce);
        bound = match layout {
            Layout::Stream if !may_repeat_rows => bound.not_resumable(
                "rows that went to standard output, a pipe or a device cannot be taken back; \
                 write a file, or allow repeats with at-least-once checkpoints",
            ),
            _ => bound.resumable_as(self.shape(binder, &path, &layout, &by)),
        };
        let target = Target { owner: owner(binder, &path)?, path, layout };
        let Self { format, header, .. } = self;
        Ok(bound
            .concurrent_stage(move || FormatStage {
                format: format.clone(),
                by: by.clone(),
                row_size: 64,
            })
            .stage(move || WriteStage::new(target.clone(), header.clone()))
            .writes())
    }

    fn check(&self, path: &str) -> Result<()> {
        check_path(path)?;
        match self.parts {
            Some(_) if path == STANDARD_STREAM => {
                Err(Error::invalid("standard output cannot have `parts`").help("name a folder"))
            }
            None if path.ends_with(std::path::is_separator) => {
                Err(Error::invalid(format!("`{path}` is not the name of a file"))
                    .help("to write a folder of files, add `parts: true`"))
            }
            _ => Ok(()),
        }
    }

    /// The path is hashed, since a parameter in it may be a secret.
    fn shape(&self, binder: &Binder, path: &str, layout: &Layout, by: &[usize]) -> String {
        let input = binder.input();
        let names: Vec<&str> = input.fields().iter().map(|field| field.name().as_str()).collect();
        let by: Vec<&str> = by.iter().map(|position| names[*position]).collect();
        let kind = match layout {
            Layout::Stream => "a stream".into(),
            Layout::File => "a file".into(),
            Layout::Parts { .. } => format!("parts by ({})", by.join(", ")),
        };
        let path = XxHash3_64::oneshot(path.as_bytes());
        format!("({}) as {} to {kind} at path #{path:016x}", names.join(", "), self.options)
    }
}

/// A hash of the checkpoint storage and the step. Only one run at a time has the storage, so what
/// is staged under this hash is this step's to remove.
fn owner(binder: &Binder, path: &str) -> Result<Option<u64>> {
    let Some((storage, _)) = &binder.surroundings.checkpoints else { return Ok(None) };
    let place = match storage.folder() {
        Some(folder) => {
            let folder = resolved(folder).map_err(|why| Error::io("open", storage, why))?;
            folder.display().to_string()
        }
        // Two object stores can have the same description.
        None => format!("{storage}\0{path}"),
    };
    Ok(Some(XxHash3_64::oneshot(format!("{place}\0{}", binder.name).as_bytes())))
}

struct FormatStage<F> {
    format: F,
    /// The positions of the fields that choose a row's folder.
    by: Vec<usize>,
    /// The bytes in a row of the last batch, to size the next buffer by.
    row_size: usize,
}

impl<F: Format> FormatStage<F> {
    fn text(&self, folder: String, rows: &RecordBatch) -> Result<Text> {
        let mut bytes = Vec::with_capacity(((self.row_size + 2) * rows.num_rows()).min(4 << 20));
        (self.format)(rows, &mut bytes)?;
        Ok(Text { folder, bytes })
    }
}

impl<F: Format> Step for FormatStage<F> {
    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        let Some(rows) = input.get_batch() else { return Ok(Flow::NeedInput) };
        let texts = if self.by.is_empty() {
            vec![self.text(String::new(), &rows)?]
        } else {
            let groups = partition(&rows, &self.by)?.into_iter();
            groups.map(|(folder, rows)| self.text(folder, &rows)).collect::<Result<_>>()?
        };
        let size = texts.iter().map(|text| text.bytes.len()).sum::<usize>();
        self.row_size = size / rows.num_rows();
        output.put_item(Formatted { texts, rows }, size);
        Ok(Flow::NeedInput)
    }
}
