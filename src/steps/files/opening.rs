//! What the readers share when they are bound: finding the files and sampling them.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::datatypes::FieldRef;
use tokio::task::spawn_blocking;

use super::reading::ReadStage;
use super::splits::Splits;
use crate::error::{Error, Result};
use crate::formats::{self, ColumnPlan, Format, STANDARD_STREAM, Sample, Source};
use crate::row::{Type, Value, types};
use crate::step::{Binder, Bound, Output, Setting};
use crate::steps::TimeSpan;
use crate::sync::Lock;

const POLL_EVERY: Duration = Duration::from_millis(250);

/// The settings that every reader has.
#[derive(Clone)]
pub(super) struct Opening {
    /// As the user wrote it, for messages to point at.
    written: String,
    pub path: Arc<str>,
    /// `None` unless the files are followed.
    pub poll_every: Option<Duration>,
}

struct Opened<F: Format> {
    /// Each with whether its type is declared.
    columns: Vec<(FieldRef, bool)>,
    sources: Arc<[Source]>,
    format: F,
    /// A pipe cannot be read twice, so the run goes on from its sample.
    piped: Option<Mutex<Option<Sample<F>>>>,
}

impl Opening {
    pub fn new(
        binder: &Binder,
        path: &str,
        follow: bool,
        poll_every: Option<&Setting<TimeSpan>>,
    ) -> Result<Self> {
        let poll_every = match poll_every {
            None => follow.then_some(POLL_EVERY),
            Some(wait) if follow => {
                Some(Duration::from_micros(wait.positive(binder, "poll_every")? as u64))
            }
            Some(_) => {
                return Err(Error::invalid("`poll_every` needs `follow: true`").about("poll_every"));
            }
        };
        let expanded = binder.expand(path)?;
        formats::check_path(&expanded).map_err(|error| error.about(path))?;
        Ok(Self { written: path.to_owned(), path: expanded.into(), poll_every })
    }

    /// A step with the stage that reads, to which one that parses must be added. `infer` gives
    /// each column and whether its type is declared, and may block.
    pub async fn bind<F: Format>(
        self,
        binder: &mut Binder,
        format: F,
        infer: impl FnOnce(&str, &mut Sample<F>) -> Result<Vec<(FieldRef, bool)>> + Send + 'static,
    ) -> Result<(Bound, Arc<[ColumnPlan]>)> {
        if *self.path == *STANDARD_STREAM {
            claim_standard_input(binder)?;
        }
        let opening = self.clone();
        let opened = binder
            .inspect(async { spawn_blocking(move || opening.open(format, infer)).await? })
            .await;
        let opened = opened.map_err(|error| {
            if error.subject().is_some() { error } else { error.about(&self.written) }
        })?;

        let plans = opened.columns.iter().map(|(field, is_declared)| {
            let (name, kind) = (field.name().clone(), Type::of(field.data_type())?);
            let (is_declared, is_needed) = (*is_declared, binder.is_needed(&name));
            Ok(ColumnPlan { name, kind, is_declared, is_needed })
        });
        let plans: Arc<[ColumnPlan]> = plans.collect::<Result<_>>()?;
        let fields = opened.columns.iter().map(|(field, _)| Arc::clone(field));
        let schema = types::schema_of(fields.filter(|field| binder.is_needed(field.name())))?;
        let bound = Bound::new(schema);
        let bound = if opened.piped.is_some() {
            let stage = move || {
                let sample = opened.piped.as_ref().and_then(|it| it.locked().take());
                ReadStage::of_pipe(&self, sample)
            };
            bound
                .stage(stage)
                .single("a pipe can have only one reader")
                .not_resumable("what was read from standard input or a pipe cannot be read again")
        } else {
            let (shape, path) = (self.shape(&plans), Arc::clone(&self.path));
            let found = Arc::clone(&opened.sources);
            bound
                .stage(move || ReadStage::of_files(&self, opened.format.clone(), &opened.sources))
                .coordinator(move || Splits::<F>::new(&path, &found))
                .resumable_as(shape)
        };
        Ok((bound, plans))
    }

    /// Blocks.
    fn open<F: Format>(
        &self,
        format: F,
        infer: impl FnOnce(&str, &mut Sample<F>) -> Result<Vec<(FieldRef, bool)>>,
    ) -> Result<Opened<F>> {
        let (sources, follows) = (Source::find(&self.path)?, self.poll_every.is_some());
        if sources.is_empty() && !follows {
            return Err(Error::new(format!("no file matches `{}`", self.path))
                .help("paths start at the current folder"));
        }
        let mut sample = Sample::new(&sources, format, follows)?;
        let columns = infer(&self.path, &mut sample)?;
        let format = sample.files.format.clone();
        let piped = (!sample.is_regular).then(|| Mutex::new(Some(sample)));
        Ok(Opened { columns, sources: sources.into(), format, piped })
    }

    /// The sample of a followed file grows, so there a column that plays no part does not count.
    fn shape(&self, plans: &[ColumnPlan]) -> String {
        let counts = |it: &&ColumnPlan| it.is_needed || it.is_declared || self.poll_every.is_none();
        let columns = plans.iter().filter(counts).map(|it| format!("{}: {}", it.name, it.kind));
        format!("files of {}", Vec::from_iter(columns).join(", "))
    }
}

/// A second reader must be refused before its sample takes text away, or waits for some.
fn claim_standard_input(binder: &Binder) -> Result<()> {
    let reader = binder.surroundings.standard_input.get_or_init(|| Arc::clone(&binder.name));
    if *reader != binder.name {
        return Err(Error::invalid(format!("`{reader}` reads standard input too"))
            .help("read it once, and have both use that step with `from`"));
    }
    if binder.surroundings.purpose.is_check() {
        return Err(Error::not_known_yet("a check leaves standard input unread"));
    }
    Ok(())
}

/// The error for an input that has no record to take columns from.
pub(super) fn no_columns(path: &str) -> Error {
    let name = if path == STANDARD_STREAM { "standard input" } else { path };
    Error::new(format!("{name} is empty, so its columns are unknown"))
        .help("declare them under `fields`")
}

/// Puts the rows that `parse` returns, and those that it rejects.
pub(super) fn put_parsed(
    output: &mut Output,
    parse: impl FnOnce(&mut dyn FnMut(Vec<Value<'static>>, Error) -> Result<()>) -> Result<RecordBatch>,
) -> Result<()> {
    let rows = parse(&mut |texts, error| {
        output.count_input(1);
        output.put_error(texts, error)
    })?;
    output.count_input(rows.num_rows());
    output.put_batch(rows)
}
