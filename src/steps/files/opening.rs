//! What the readers share when they are bound: finding the files and sampling them.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use arrow::datatypes::SchemaRef;
use indexmap::IndexMap;

use super::dividing::Dividing;
use super::finding::Finder;
use super::listed::ListedStage;
use super::masks::DeclaredMasks;
use super::parsing::{Origins, ParseStage};
use super::reading::ReadStage;
use super::settings::Settings;
use super::splits::Splits;
use crate::error::{Error, Result, every};
use crate::formats::header::Headers;
use crate::formats::{
    self, ColumnPlan, Evidence, Findings, Format, Parser, Sample, Source, is_standard_stream,
};
use crate::row::notation::Habits;
use crate::row::{Declared, Type, types};
use crate::step::{Binder, Bound, Ports, Reads, Spread};
use crate::sync::{Lock, spawn_blocking};

const POLL_EVERY: Duration = Duration::from_millis(250);

/// Where a reader finds its files in this run.
#[derive(Clone)]
pub(super) struct Opening {
    /// Empty if only a field names the files.
    pub path: Arc<str>,
    /// `None` unless the files are followed.
    pub poll_every: Option<Duration>,
    /// The position of the input field that names the files.
    path_field: Option<usize>,
    pub finder: Finder,
    is_sampled: bool,
}

/// What the sample has shown.
struct Sampled<F: Format> {
    plans: Vec<ColumnPlan>,
    sources: Arc<[Source]>,
    format: F,
    /// A pipe cannot be read twice, so the run goes on from its sample.
    piped: Option<Mutex<Option<Sample<F>>>>,
}

/// A reader whose columns are known, and which lacks only its parser.
pub(super) struct Opened<F: Format> {
    pub plans: Arc<[ColumnPlan]>,
    /// The needed columns.
    pub schema: SchemaRef,
    /// What the run opens its files with.
    pub format: F,
    opening: Opening,
    origins: Origins,
    sampled: Arc<Sampled<F>>,
}

impl Settings<'_> {
    pub fn ports(&self) -> Ports {
        if self.path_field.is_some() { Ports::default() } else { Ports::source() }
    }

    /// Finds the files and samples them. `observe` is given the path and the sample, which has one
    /// chunk until it is [filled](Sample::fill); it names the columns, and may block.
    pub async fn open<F: Format>(
        &self,
        binder: &mut Binder,
        format: F,
        observe: impl FnOnce(&str, &mut Sample<F>) -> Result<Vec<Evidence>> + Send + 'static,
    ) -> Result<Opened<F>> {
        let (opening, decimal) = (self.opening(binder)?, binder.expand_some(self.decimal)?);
        let habits = Habits::given(decimal.as_deref(), self.date_order)?;
        let masks = DeclaredMasks::new(self.fields, habits.mark, binder)?;
        if is_standard_stream(&opening.path) {
            claim_standard_input(binder)?;
        }
        let source = format!("{}{}", opening.path, self.selection.as_deref().unwrap_or_default());
        let earlier = binder.earlier_findings::<Findings>()?.filter(|it| it.source == source);
        let is_by_name = self.selection.is_some();
        let plan = move |path: &str, sample: &mut Sample<F>| {
            let mut columns = observe(path, sample)?;
            if let Some(earlier) = earlier.as_ref().filter(|_| is_by_name) {
                columns = earlier.arrange(columns);
            }
            masks.apply(&mut columns);
            formats::plans(columns, habits, sample.is_all(), earlier.as_ref())
        };
        let mut sampling = opening.clone();
        let sampled = if !self.sample && binder.surroundings.purpose.is_check() {
            sampling.path = "".into();
            sampling.sample(format, plan).map(Arc::new)
        } else {
            let sample = move || sampling.sample(format, plan);
            binder.inspect(async { spawn_blocking(sample).await? }).await
        };
        let sampled = sampled.map_err(|error| match (error.subject(), self.path) {
            (None, Some(path)) => error.about(path),
            _ => error,
        })?;
        if binder.checkpoint_mode().is_some() {
            binder.keep_findings(&Findings::new(source, &sampled.plans))?;
        }
        let mut plans = sampled.plans.clone();
        plans.iter_mut().for_each(|plan| plan.is_needed = binder.is_needed(&plan.name));
        let plans: Arc<[ColumnPlan]> = plans.into();
        let needed = plans.iter().filter(|plan| plan.is_needed);
        let schema = types::schema_of(needed.map(|plan| Arc::clone(&plan.field)))?;
        let origins = Origins::new(binder, self, &schema)?;
        Ok(Opened { plans, schema, format: sampled.format.clone(), opening, origins, sampled })
    }

    fn opening(&self, binder: &mut Binder) -> Result<Opening> {
        let refuse = |what: &str, subject| Err(Error::invalid(what).about(subject));
        let poll_every = match self.poll_every {
            _ if self.follow && self.path_field.is_some() => {
                return refuse("files that a field names cannot be followed", "follow");
            }
            None => self.follow.then_some(POLL_EVERY),
            Some(wait) if self.follow => Some(wait.duration(binder, "poll_every")?),
            Some(_) => return refuse("`poll_every` needs `follow: true`", "poll_every"),
        };
        let path = match (self.path, self.path_field) {
            (Some(path), _) => {
                let expanded = binder.expand(path)?;
                formats::check_path(&expanded).map_err(|error| error.about(path))?;
                expanded
            }
            (None, None) => return Err(Error::invalid("`path` is missing")),
            (None, Some(_)) if self.fields.is_empty() => {
                return Err(Error::invalid("the columns of the files are unknown")
                    .about("path_field")
                    .help("declare them under `fields`, or name a file like them as `path`"));
            }
            (None, Some(_)) => String::new(),
        };
        let path_field = self.path_field.map(|name| binder.field(name)).transpose()?;
        let finder = Finder {
            is_literal: self.literal,
            is_required: self.required,
            compression: self.compression,
            ..Finder::new(binder)
        };
        Ok(Opening { path: path.into(), poll_every, path_field, finder, is_sampled: self.sample })
    }
}

impl Opening {
    /// Blocks.
    fn sample<F: Format>(
        &self,
        format: F,
        plan: impl FnOnce(&str, &mut Sample<F>) -> Result<Vec<ColumnPlan>>,
    ) -> Result<Sampled<F>> {
        let sources = match &*self.path {
            "" => Vec::new(),
            path if self.poll_every.is_some() => self.finder.find(path)?,
            path => self.finder.find_some(path)?,
        };
        // A pipe is read on from its sample.
        let is_sampled = self.is_sampled || sources.iter().any(Source::is_pipe);
        let sampled = if is_sampled { &sources[..] } else { &[] };
        let mut sample = Sample::new(sampled, format, self.poll_every.is_some())?;
        sample.is_open_ended |= self.path_field.is_some() || !self.is_sampled;
        let plans = plan(&self.path, &mut sample)?;
        let format = sample.files.format.clone();
        let piped = (!sample.is_regular).then(|| Mutex::new(Some(sample)));
        Ok(Sampled { plans, sources: sources.into(), format, piped })
    }
}

impl<F: Format> Opened<F> {
    /// The whole step. A rejected row has each column as text.
    pub fn bind<P: Parser<F::Chunk>>(
        self,
        parser: impl Fn() -> P + Send + Sync + 'static,
    ) -> Result<Bound> {
        self.bind_with_record(None, parser)
    }

    /// Like [`bind`](Self::bind), where a rejected row also has its whole record, last, in a field
    /// that is named like `record`.
    pub fn bind_with_record<P: Parser<F::Chunk>>(
        self,
        record: Option<&str>,
        parser: impl Fn() -> P + Send + Sync + 'static,
    ) -> Result<Bound> {
        let mut names: Vec<String> = self.plans.iter().map(|plan| plan.name.clone()).collect();
        if let Some(mut name) = record.map(str::to_owned) {
            while names.contains(&name) {
                name.push('_');
            }
            names.push(name);
        }
        let texts = types::schema_of(names.iter().map(|name| Type::String.field(name)))?;
        let parsed = || self.plans.iter().filter(|plan| plan.is_parsed());
        let problem = Error::all(parsed().filter_map(|plan| plan.problem.clone())).err();
        let assumptions = parsed().filter_map(|plan| plan.assumption.clone()).collect();
        let origins = self.origins.clone();
        let bound = self.reading(assumptions);
        let bound = bound.concurrent_stage(move || ParseStage::new(parser(), origins.clone()));
        Ok(Bound { problem, ..bound.rejects(texts) })
    }

    /// A step with the stage that reads.
    fn reading(self, assumptions: Arc<[String]>) -> Bound {
        let (bound, shape) = (Bound::new(Arc::clone(&self.origins.schema)), self.shape());
        let Self { format, opening, sampled, .. } = self;
        if let Some(field) = opening.path_field {
            let stage =
                move || ListedStage::new(format.clone(), field, &opening.finder, &assumptions);
            let bound = bound.stage(stage).spreads(Spread::Anywhere);
            return bound.reads(Reads::NamedAndPassesTheRest).resumable_as(shape);
        }
        if sampled.piped.is_some() {
            let stage = move || {
                let sample = sampled.piped.as_ref().and_then(|it| it.locked().take());
                ReadStage::of_pipe(&opening, sample, &assumptions)
            };
            return bound
                .stage(stage)
                .single("a pipe can have only one reader")
                .spreads(Spread::Refused("its tasks cannot reach standard input or a pipe"))
                .not_resumable("what was read from standard input or a pipe cannot be read again");
        }
        let (place, found) = (opening.clone(), Arc::clone(&sampled.sources));
        let bound = bound.spreads(match opening.poll_every {
            Some(_) => Spread::Refused("files that are followed never end"),
            None => Spread::Files(Arc::new(Dividing {
                opening: opening.clone(),
                format: format.clone(),
                sources: Arc::clone(&found),
                assumptions: Arc::clone(&assumptions),
            })),
        });
        let stage =
            move || ReadStage::of_files(&opening, format.clone(), &sampled.sources, &assumptions);
        bound.stage(stage).coordinator(move || Splits::<F>::new(&place, &found)).resumable_as(shape)
    }

    /// The sample of a followed file grows, so there a column that plays no part does not count.
    fn shape(&self) -> String {
        let is_fixed = self.opening.poll_every.is_none();
        let columns = self.plans.iter().filter(|it| it.is_needed || it.is_declared || is_fixed);
        let columns = Vec::from_iter(columns.map(|it| match &it.mask {
            Some(mask) => format!("{}: {} with {}", it.name, it.kind, mask.mask),
            None => format!("{}: {}", it.name, it.kind),
        }));
        let files = if self.opening.path_field.is_some() { "listed files" } else { "files" };
        format!("{files} of {}", columns.join(", "))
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
    let name = if is_standard_stream(path) { "standard input" } else { path };
    Error::new(format!("{name} is empty, so its columns are unknown"))
        .help("declare them under `fields`")
}

/// The columns of a table whose first header has been read, with what `fields` declares of them.
pub(super) fn table_columns(
    path: &str,
    headers: &Headers,
    fields: &IndexMap<String, Declared>,
) -> Result<Vec<Evidence>> {
    let declared = fields.iter().map(|(name, it)| Evidence::new(name, Some(it)));
    match (headers.names(), fields.len()) {
        (None, 0) => Err(no_columns(path)),
        (None, _) => Ok(declared.collect()),
        (Some(names), count) if !headers.has_header && count == names.len() => {
            Ok(declared.collect())
        }
        (Some(names), count @ 1..) if !headers.has_header => Err(Error::invalid(format!(
            "{path} has {} columns, but `fields` names {count}",
            names.len()
        ))
        .about("fields")),
        (Some(names), _) => {
            let header = types::schema_of(names.iter().map(|name| Type::String.field(name)))?;
            let mut columns: Vec<_> =
                names.into_iter().map(|name| Evidence::new(name, None)).collect();
            let position = types::positions(&header);
            every(declared.map(|column| position(&column.name).map(|it| columns[it] = column)))?;
            Ok(columns)
        }
    }
}
