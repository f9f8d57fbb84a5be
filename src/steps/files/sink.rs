//! What the steps that write files share: their binding.
//!
//! A step gives a [`FileSink`] its [`Encoder`], and gets staging, parts, two-phase commit, standard
//! output, compression and an error hop.

use std::sync::Arc;

use arrow::datatypes::Schema;
use twox_hash::XxHash3_64;

use super::encoding::{EncodeStage, NumberStage};
use super::file_options::Division;
use super::gathering::GatherStage;
use super::writing::WriteStage;
use super::{FileOptions, Parts, shipping};
use crate::error::{Error, Result};
use crate::formats::{
    Address, Compression, Destination, Encoder, FileType, IfEmpty, Layout, Target, check_format,
    check_path, is_standard_stream, resolved, split_archive,
};
use crate::state::CheckpointMode;
use crate::step::{Binder, Bound, Reads, Scale};
use crate::steps::route::PassStep;

/// A step that writes its rows to files.
pub(super) struct FileSink<'a, F> {
    pub path: &'a str,
    pub parts: Option<&'a Parts>,
    /// The format must have been made for the columns that it has [narrowed](FileOptions::narrowed).
    pub file: &'a FileOptions,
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
        let Self { path, parts, file, extension, options, header, format } = self;
        let encoder = Box::new(format);
        let file_type = FileType { encoder, header, extension, compression: None };
        bind(binder, path, parts, file, &options, file_type)
    }
}

fn bind(
    binder: &mut Binder,
    written: &str,
    parts: Option<&Parts>,
    file: &FileOptions,
    options: &str,
    mut file_type: FileType,
) -> Result<Bound> {
    let mut bound = Bound::new(binder.input());
    let columns = file.positions(binder)?.zip(file.narrowed(binder)?.map(|it| it.input()));
    if columns.is_some() {
        bound = bound.reads(Reads::NamedAndPassesTheRest);
    }
    if parts.is_none() {
        bound = bound.single("it writes one file, and formats it on all cores already");
    }
    if binder.is_preview() {
        return Ok(bound.stage(|| PassStep).resumable());
    }
    let ((path, division), manner) = (file.divide(binder, written)?, file.manner(binder)?);
    check(&path, parts.is_some(), file_type.extension).map_err(|error| error.about(written))?;
    let (layout, by);
    if let Some(parts) = parts {
        let is_plain = !manner.is_early && !manner.appends && manner.if_empty == IfEmpty::Header;
        if file.names_files() || !is_plain {
            let error = Error::invalid("with `parts`, `file` can have only `columns` and `result`");
            return Err(error.about("file"));
        }
        (layout, by, file_type.compression) = parts.bind(binder)?;
    } else {
        layout = if division.is_some() { Layout::Named } else { Layout::of(&path) };
        (by, file_type.compression) = (Vec::new(), Compression::split(&path).1);
        // Two steps may share a file that they add to, or that only one will have rows for.
        let is_shared = manner.appends || manner.if_empty == IfEmpty::Nothing;
        bound.file = Destination::identity(&path).filter(|_| !is_shared);
    }
    let (owner, file_type) = (owner(binder, &path)?, Arc::new(file_type));
    let (buckets, streams) = (super::buckets(binder), binder.surroundings.streams.clone());
    let target = Target {
        path,
        layout,
        file_type: Arc::clone(&file_type),
        buckets,
        streams,
        owner,
        stamp: None,
        manner,
    };
    check_manner(&target)?;
    if matches!(layout, Layout::File) && !target.manner.appends && !written.contains("${") {
        let refused = binder.refuse_shards("each would replace the same file");
        refused.map_err(|it| {
            it.about(written).help("add `parts: true`, or put `${shard}` in the path")
        })?;
    }
    // Files that are numbered depend on all the rows before.
    if binder.surroundings.scale == Scale::Cluster && !matches!(division, Some(Division::Rows(..)))
    {
        bound = bound.spreads(shipping::spread(binder, target.clone()));
    }
    let input = columns.as_ref().map_or(binder.input(), |(_, columns)| Arc::clone(columns));
    bound = match refusal_to_resume(binder, &target) {
        Some(reason) => bound.not_resumable(reason),
        None => bound.resumable_as(shape(binder, &input, &target, options, &by)),
    };
    if let Some(Division::Rows(per_file, _)) = division {
        bound = bound.stage(move || NumberStage { per_file, seen: 0 });
    }
    let encode =
        EncodeStage { file_type: Arc::clone(&file_type), by, division, columns, row_size: 64 };
    bound = bound.concurrent_stage(move || encode.clone()).rejects(binder.input());
    if let Some(rows) = file_type.encoder.piece_rows() {
        let (target, store) = (target.clone(), binder.store());
        bound = bound.stage(move || GatherStage::new(target.clone(), rows, store.clone()));
    }
    Ok(bound.stage(move || WriteStage::new(target.clone())).writes())
}

fn check_manner(Target { path, file_type, manner, .. }: &Target) -> Result<()> {
    let is_zip = file_type.compression == Some(Compression::Zip);
    let what = match file_type.encoder.has_no_end() {
        _ if manner.appends && Address::parse(path)?.is_some() => {
            "an object in a bucket cannot be appended to"
        }
        is_open if manner.appends && (is_zip || !is_open) => {
            "a file of this kind cannot be appended to"
        }
        false if manner.if_empty == IfEmpty::Blank => "a file of this kind cannot be blank",
        _ => return Ok(()),
    };
    Err(Error::invalid(what).about("file"))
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
        (Layout::Named, _) => Some("its files are numbered, or named by its rows; use `parts`"),
        _ if target.manner.appends => Some("rows that were appended cannot be taken back"),
        _ if is_remote && target.manner.is_early => {
            Some("an object cannot appear early and resume")
        }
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
fn shape(
    binder: &Binder,
    columns: &Schema,
    target: &Target,
    options: &str,
    by: &[usize],
) -> String {
    let input = binder.input();
    let names: Vec<&str> = columns.fields().iter().map(|field| field.name().as_str()).collect();
    let by: Vec<&str> = by.iter().map(|position| input.field(*position).name().as_str()).collect();
    let kind = match target.layout {
        Layout::Stream => "a stream".into(),
        Layout::File | Layout::Named => "a file".into(),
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
