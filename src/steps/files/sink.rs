//! What the steps that write files share: their binding, and the stage that encodes rows.
//!
//! A step gives a [`FileSink`] its [`Encoder`], and gets staging, parts, two-phase commit, standard
//! output, compression and an error hop.

use std::sync::Arc;

use arrow::array::RecordBatch;
use twox_hash::XxHash3_64;

use super::Parts;
use super::gathering::{Divided, GatherStage};
use super::writing::{Encoded, WriteStage};
use crate::error::{Error, Result};
use crate::formats::{
    Address, Compression, Destination, Encoder, FileType, Layout, Parcel, Target, check_format,
    check_path, is_standard_stream, partition, resolved, split_archive,
};
use crate::row::batch;
use crate::state::CheckpointMode;
use crate::step::{Binder, Bound, Flow, Input, Output, Step};
use crate::steps::route::PassStep;

/// A step that writes its rows to files.
pub(super) struct FileSink<'a, F> {
    pub path: &'a str,
    pub parts: Option<&'a Parts>,
    /// That of a part.
    pub extension: &'static str,
    /// The options that shape the file; for a binary format, the fields' types too. Checkpoints
    /// store it, so its wording must not change.
    pub options: String,
    /// What each file starts with.
    pub header: Vec<u8>,
    pub format: F,
}

impl<F: Encoder> FileSink<'_, F> {
    pub fn bind(self, binder: &mut Binder) -> Result<Bound> {
        let Self { path, parts, extension, options, header, format } = self;
        let encoder = Box::new(format);
        let file_type = FileType { encoder, header, extension, compression: None };
        bind(binder, path, parts, &options, file_type)
    }
}

fn bind(
    binder: &mut Binder,
    written: &str,
    parts: Option<&Parts>,
    options: &str,
    mut file_type: FileType,
) -> Result<Bound> {
    let mut bound = Bound::new(binder.input());
    if parts.is_none() {
        bound = bound.single("it writes one file, and formats it on all cores already");
    }
    if binder.is_preview() {
        return Ok(bound.stage(|| PassStep).resumable());
    }
    let path = binder.expand(written)?;
    check(&path, parts.is_some(), file_type.extension).map_err(|error| error.about(written))?;
    let (layout, by);
    if let Some(parts) = parts {
        (layout, by, file_type.compression) = parts.bind(binder)?;
    } else {
        (layout, by) = (Layout::of(&path), Vec::new());
        (bound.file, file_type.compression) =
            (Destination::identity(&path), Compression::split(&path).1);
    }
    let (owner, file_type) = (owner(binder, &path)?, Arc::new(file_type));
    let buckets = super::buckets(binder);
    let target = Target { path, layout, file_type: Arc::clone(&file_type), buckets, owner };
    bound = match refusal_to_resume(binder, &target) {
        Some(reason) => bound.not_resumable(reason),
        None => bound.resumable_as(shape(binder, &target, options, &by)),
    };
    let encode = EncodeStage { file_type: Arc::clone(&file_type), by, row_size: 64 };
    bound = bound.concurrent_stage(move || encode.clone());
    if let Some(rows) = file_type.encoder.piece_rows() {
        let (target, store) = (target.clone(), binder.store());
        bound = bound.stage(move || GatherStage::new(target.clone(), rows, store.clone()));
    }
    Ok(bound.stage(move || WriteStage::new(target.clone())).writes())
}

fn check(path: &str, has_parts: bool, extension: &str) -> Result<()> {
    check_path(path)?;
    check_format(path, "write", extension)?;
    let refuse = |what: String, advice: &str| Err(Error::invalid(what).help(advice));
    let is_bucket = Address::parse(path)?.is_some_and(|it| it.key.is_empty());
    if let (archive, Some(_)) = split_archive(path) {
        return refuse(
            format!("a file cannot be added to {archive}"),
            "name the archive alone, as in `orders.csv.zip`",
        );
    }
    match has_parts {
        true if is_standard_stream(path) => {
            refuse("standard output cannot have `parts`".into(), "name a folder")
        }
        true if Compression::split(path).1.is_some() => refuse(
            format!("with `parts`, `{path}` would be a folder"),
            "to compress each part, write `parts: { compression: gzip }`",
        ),
        false if is_bucket || path.ends_with(std::path::is_separator) => refuse(
            format!("`{path}` is not the name of a file"),
            "to write a folder of files, add `parts: true`",
        ),
        _ => Ok(()),
    }
}

fn refusal_to_resume(binder: &Binder, target: &Target) -> Option<&'static str> {
    let is_remote = matches!(Address::parse(&target.path), Ok(Some(_)));
    match (target.layout, binder.checkpoint_mode()?) {
        _ if is_remote && target.file_type.encoder.conversion().is_some() => {
            Some("a file of this kind cannot be continued in a bucket; write a local file")
        }
        (Layout::Stream, _) if !target.file_type.has_no_end() => Some(
            "a file of this kind cannot be continued on standard output, a pipe or a device; \
             write a file",
        ),
        (Layout::Stream, mode) if mode != CheckpointMode::AtLeastOnce => Some(
            "rows that went to standard output, a pipe or a device cannot be taken back; \
             write a file, or allow repeats with at-least-once checkpoints",
        ),
        _ => None,
    }
}

/// The path is hashed, since a parameter in it may be a secret.
fn shape(binder: &Binder, target: &Target, options: &str, by: &[usize]) -> String {
    let input = binder.input();
    let names: Vec<&str> = input.fields().iter().map(|field| field.name().as_str()).collect();
    let by: Vec<&str> = by.iter().map(|position| names[*position]).collect();
    let kind = match target.layout {
        Layout::Stream => "a stream".into(),
        Layout::File => "a file".into(),
        Layout::Parts { .. } => format!("parts by ({})", by.join(", ")),
    };
    let packed = target.file_type.compression.map(|it| format!(" in .{}", it.extension()));
    let (packed, path) = (packed.unwrap_or_default(), XxHash3_64::oneshot(target.path.as_bytes()));
    format!("({}) as {options}{packed} to {kind} at path #{path:016x}", names.join(", "))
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

/// Divides rows between folders and, unless they are to be gathered, encodes and compresses them.
#[derive(Clone)]
struct EncodeStage {
    file_type: Arc<FileType>,
    /// The positions of the fields that choose a row's folder.
    by: Vec<usize>,
    /// The bytes in a row of the last batch, to size the next buffer by.
    row_size: usize,
}

impl EncodeStage {
    fn divide(&self, rows: &RecordBatch) -> Result<Vec<(String, RecordBatch)>> {
        match (rows.num_rows(), self.by.is_empty()) {
            (0, _) => Ok(Vec::new()),
            (_, true) => Ok(vec![(String::new(), rows.clone())]),
            (_, false) => partition(rows, &self.by),
        }
    }

    fn encode(&self, rows: &RecordBatch) -> Result<Vec<Parcel>> {
        let parcels = self.divide(rows)?.into_iter().map(|(folder, rows)| {
            let size = ((self.row_size + 2) * rows.num_rows()).min(4 << 20);
            self.file_type.encode(folder, &[rows], size)
        });
        parcels.collect()
    }
}

impl Step for EncodeStage {
    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        let Some(rows) = input.get_batch() else { return Ok(Flow::NeedInput) };
        if self.file_type.encoder.piece_rows().is_some() {
            // The next stage would do it, on one core.
            let compact = |(folder, rows)| Ok((folder, batch::compact(&rows)?));
            let groups = self.divide(&rows)?.into_iter().map(compact).collect::<Result<_>>()?;
            let size = batch::size(&rows);
            output.put_item(Divided { groups, rows }, size);
            return Ok(Flow::NeedInput);
        }
        let (rows, parcels) = output.isolate(rows, |rows| self.encode(rows))?;
        let size = parcels.iter().map(|parcel| parcel.bytes.len()).sum::<usize>();
        self.row_size = size / rows.num_rows().max(1);
        let parcels =
            parcels.into_iter().map(|it| self.file_type.pack(it)).collect::<Result<_>>()?;
        output.put_item(Encoded { parcels, rows: Some(rows) }, size);
        Ok(Flow::NeedInput)
    }
}
