use std::sync::Arc;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::error::Result;
use crate::row::{Row, Type, Value, types};
use crate::step::{
    Binder, Bound, Context, FileKind, Flow, Input, Link, Output, Ports, Reads, ResultFile,
    ResultFiles, Snapshot, Step, StepConfig,
};
use crate::sync::Lock;

/// Adds the files that its rows name to the results of the job, and passes the rows on.
///
/// ```
/// use samovar::steps::PutFiles;
///
/// let attachments = PutFiles::new("path");
/// ```
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PutFiles {
    /// The field that has the paths. Null names no file.
    field: String,
    /// What the files hold.
    #[serde(default)]
    kind: FileKind,
}

impl PutFiles {
    /// With the paths in this field.
    pub fn new(field: impl Into<String>) -> Self {
        Self { field: field.into(), kind: FileKind::default() }
    }

    /// Says what the files hold.
    #[must_use]
    pub fn kind(self, kind: FileKind) -> Self {
        Self { kind, ..self }
    }
}

#[async_trait]
impl StepConfig for PutFiles {
    async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
        let (position, kind, link) = (binder.field(&self.field)?, self.kind, binder.link());
        let origin = binder.part_of.as_ref().map_or(&binder.name, |(name, _)| name).to_string();
        let step = move || PutFilesStep {
            position,
            kind,
            origin: origin.clone(),
            link: Arc::clone(&link),
            own: ResultFiles::default(),
        };
        let bound = Bound::new(binder.input()).reads(Reads::NamedAndPassesTheRest).stage(step);
        Ok(bound.writes().resumable_as("put_files"))
    }
}

struct PutFilesStep {
    position: usize,
    kind: FileKind,
    origin: String,
    link: Arc<Link>,
    own: ResultFiles,
}

impl PutFilesStep {
    fn add(&mut self, file: ResultFile) {
        self.own.add(file.clone());
        self.link.made.locked().files.add(file);
    }
}

impl Step for PutFilesStep {
    async fn init(&mut self, context: &mut Context) -> Result<()> {
        let saved = context.restored().dealt::<Vec<ResultFile>>()?;
        saved.into_iter().flatten().for_each(|file| self.add(file));
        Ok(())
    }

    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        let Some(rows) = input.get_batch() else { return Ok(Flow::NeedInput) };
        if self.link.frame.caller.is_some() {
            let (position, mut last) = (self.position, Value::Null);
            for path in Row::all(&rows).map(|row| row.value(position)) {
                if path != last && !path.text(b' ').is_empty() {
                    self.add(ResultFile::new(&*path.text(b' '), self.kind, &self.origin));
                }
                last = path;
            }
        }
        output.put_batch(rows)?;
        Ok(Flow::NeedInput)
    }

    async fn snapshot(&mut self, to: &mut Snapshot) -> Result<()> {
        to.put(&self.own.list())
    }
}

/// Gives a row for each file that earlier entries of the job have named.
///
/// The fields are `path`, `name`, `kind`, `origin` and `added_at`.
///
/// ```
/// use samovar::steps::GetFiles;
///
/// let files = GetFiles::new();
/// ```
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct GetFiles {}

impl GetFiles {
    /// All of them.
    pub fn new() -> Self {
        Self::default()
    }
}

#[async_trait]
impl StepConfig for GetFiles {
    fn ports(&self) -> Ports {
        Ports::source()
    }

    async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
        let files = binder.link().given.files.clone();
        let bound = Bound::new(schema()?).stage(move || GetFilesStep(files.clone()));
        Ok(bound.resumable().single("each would give all the files"))
    }
}

pub(super) fn schema() -> Result<arrow::datatypes::SchemaRef> {
    let texts = ["path", "name", "kind", "origin"].map(|name| Type::String.field(name));
    types::schema_of(texts.into_iter().chain([Type::Timestamp.field("added_at")]))
}

/// A row for each of `files`.
pub(super) fn put(files: &ResultFiles, port: usize, output: &mut Output) -> Result<()> {
    for ResultFile { path, kind, origin, added_at } in files.list() {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let texts = [path.display().to_string(), name.into(), kind.name().into(), origin];
        let values = texts.into_iter().map(Value::from).chain([added_at.naive_utc().into()]);
        output.put_row_on(port, values)?;
    }
    Ok(())
}

struct GetFilesStep(ResultFiles);

impl Step for GetFilesStep {
    async fn process_row(&mut self, _: &mut Input, output: &mut Output) -> Result<Flow> {
        put(&self.0, 0, output).map(|()| Flow::Done)
    }
}
