//! Columnar files as a series of chunks, with their columns matched by name.

use std::collections::{BTreeSet, VecDeque};
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{FieldRef, Fields, Schema};
use indexmap::IndexMap;

use super::group::{Decoder, Group, Table};
use super::values::{self, Values};
use crate::error::{Error, Location, Result, catch_panic_now};
use crate::formats::header::{self, MOST_COLUMNS};
use crate::formats::split::even_cuts;
use crate::formats::{
    ColumnPlan, Evidence, Format, Position, Reader, Records, Sample, Source, Visit,
};
use crate::row::parse::Text;
use crate::row::{Declared, Interval, Type, conform, types};

/// What a file counts for in a sample if none of its values is looked at.
const GLANCE_SIZE: usize = 4096;

/// The files of one step.
pub(crate) struct Tables<T> {
    declared: Arc<IndexMap<String, Declared>>,
    /// The first file, whose columns all others must have.
    first: Option<Arc<str>>,
    columns: Vec<Column>,
    /// Whether it is known which columns are in use.
    is_planned: bool,
    table: PhantomData<fn() -> T>,
}

#[derive(Clone)]
struct Column {
    /// It holds the values of all the files so far.
    field: FieldRef,
    declared: Option<Declared>,
    /// Why it cannot be read.
    problem: Option<Error>,
    is_parsed: bool,
    /// Whether it is decoded for the sake of rejected rows.
    is_shown: bool,
    /// Rows are wanted only if it is within all of these.
    intervals: Vec<Interval>,
}

/// What the chunks of one file share.
struct File {
    name: Arc<str>,
    format: &'static str,
    /// For each of the step's columns that is decoded: how it is stored, and its place among those.
    columns: Vec<Option<(FieldRef, usize)>>,
}

pub(crate) struct TableReader<T> {
    /// `None` for a file that is passed over.
    table: Option<T>,
    file: Arc<File>,
    /// The group in hand, and how many of its rows have been given.
    group: Option<(Group, usize)>,
    /// Where it was opened.
    start: Position,
    /// How many rows come before the next chunk.
    rows: u64,
    /// How many of those are yet to be passed over.
    skip: usize,
    /// Whether one chunk is all that is wanted.
    is_glance: bool,
    /// The number of rows at which another reader takes over.
    until: u64,
    /// The rows of the groups to pass over.
    unwanted: VecDeque<Range<u64>>,
}

pub(crate) struct Chunk {
    file: Arc<File>,
    decoder: Arc<dyn Decoder>,
    /// Among those of the group.
    rows: Range<usize>,
    /// How many of them were read before a checkpoint.
    skip: usize,
    /// How many rows of the file come before the others.
    before: u64,
    size: usize,
    decoded: OnceLock<Result<Vec<ArrayRef>>>,
}

impl<T: Table> Tables<T> {
    pub fn new(declared: &IndexMap<String, Declared>) -> Self {
        let (declared, columns) = (Arc::new(declared.clone()), Vec::new());
        Self { declared, first: None, columns, is_planned: false, table: PhantomData }
    }

    /// The columns of the sampled files, or else those declared. Blocks.
    pub fn observe(sample: &mut Sample<Self>) -> Result<Vec<Evidence>> {
        if sample.is_regular {
            sample.fill();
        }
        let tables = &mut sample.files.format;
        if tables.first.is_none() {
            tables.adopt(&"`fields`".into(), tables.declared.keys().cloned().collect())?;
        }
        let columns = sample.files.format.columns.iter().enumerate().map(|(at, column)| {
            let mut evidence = Evidence::new(column.field.name(), column.declared.as_ref())
                .stored_as(Type::of(column.field.data_type())?);
            for chunk in sample.chunks().filter(|_| column.may_have_notation()) {
                let Some(values) = chunk.column(at)?.filter(Values::is_text) else { continue };
                for (row, text) in values.at_home()?.as_string_view().iter().enumerate() {
                    let text = Text::new(text.unwrap_or_default().as_bytes());
                    evidence.observe(text, || chunk.location(row));
                }
            }
            Ok(evidence)
        });
        columns.collect()
    }

    /// Has only the columns in use read, or all if rejected rows are wanted whole. Tells the plans
    /// of those that cannot be read.
    pub fn plan(&mut self, plans: &mut [ColumnPlan], keeps_rejects: bool) {
        self.is_planned = true;
        for (column, plan) in self.columns.iter_mut().zip(plans) {
            (column.is_parsed, column.is_shown) = (plan.is_parsed(), keeps_rejects);
            plan.problem = column.problem.take().or(plan.problem.take());
        }
    }

    /// Has the groups passed over that have no row within all the intervals.
    pub fn narrow(&mut self, intervals: &[Interval]) {
        let fields = Fields::from_iter(self.columns.iter().map(|it| Arc::clone(&it.field)));
        let schema = Schema::new(fields);
        for interval in intervals {
            // A declared column has other values than the file's.
            let position = types::position(&schema, &interval.field).ok();
            if let Some(at) = position.filter(|at| self.columns[*at].declared.is_none()) {
                self.columns[at].intervals.push(interval.clone());
            }
        }
    }

    /// The rows of each group that is not wanted, in order.
    fn unwanted(&self, table: &T, positions: &[usize]) -> Result<VecDeque<Range<u64>>> {
        let mut groups = BTreeSet::new();
        for (column, at) in self.columns.iter().zip(positions) {
            if !column.intervals.is_empty()
                && let Some(extremes) = table.extremes(*at)
            {
                let [least, greatest] =
                    extremes.map(|it| Values::new(&table.fields()[*at], &it)?.at_home());
                let extremes = [least?, greatest?];
                groups.extend(column.intervals.iter().flat_map(|it| it.excluded(&extremes)));
            }
        }
        let rows = table
            .group_sizes()
            .into_iter()
            .scan(0_u64, |end, size| Some(std::mem::replace(end, end.saturating_add(size))..*end));
        Ok(rows.enumerate().filter(|(group, _)| groups.contains(group)).map(|it| it.1).collect())
    }

    /// Takes these as the columns of all files.
    fn adopt(&mut self, file: &Arc<str>, names: Vec<String>) -> Result<()> {
        let schema = Schema::new(Fields::from_iter(names.iter().map(|it| Type::Null.field(it))));
        let columns = schema.fields().iter().cloned().map(|field| Column {
            field,
            declared: None,
            problem: None,
            is_parsed: false,
            is_shown: true,
            intervals: Vec::new(),
        });
        (self.first, self.columns) = (Some(Arc::clone(file)), columns.collect());
        let position = types::positions(&schema);
        for (name, declared) in self.declared.iter() {
            let column = &mut self.columns[position(name)?];
            (column.field, column.declared) = (Type::Null.field(name), Some(declared.clone()));
        }
        Ok(())
    }

    /// Where a file has each column.
    fn positions(&mut self, file: &Arc<str>, fields: &Fields) -> Result<Vec<usize>> {
        if fields.len() > MOST_COLUMNS {
            return Err(Error::new(format!("{file} has more than {MOST_COLUMNS} columns")));
        }
        let names = header::distinct(&Vec::from_iter(fields.iter().map(|it| it.name().clone())));
        let Some(first) = &self.first else {
            return self.adopt(file, names).map(|()| (0..fields.len()).collect());
        };
        let known = Vec::from_iter(self.columns.iter().map(|it| it.field.name().clone()));
        header::matching(&known, first, &names).map_err(|error| error.prefixed(file))
    }
}

impl<T> Clone for Tables<T> {
    fn clone(&self) -> Self {
        let Self { declared, first, columns, .. } = self;
        Self { declared: declared.clone(), first: first.clone(), columns: columns.clone(), ..*self }
    }
}

impl Column {
    /// A field that holds its values so far, and those of one more file.
    fn widened(&self, file: &str, stored: &FieldRef) -> Result<FieldRef> {
        let name = self.field.name();
        let home = values::home(stored).map_err(|error| error.prefixed(file).in_field(name))?;
        if self.declared.is_some() {
            return Ok(home.field(name));
        }
        let (ours, theirs) =
            (Type::of(self.field.data_type())?.with_article(), home.with_article());
        conform::common(&self.field, &home.field(name)).map_err(|_| {
            Error::new(format!("it is {theirs} in {file}, and {ours} in the files before"))
                .in_field(name)
                .help("declare one type for all under `fields`")
        })
    }

    /// Whether strings in it would have to be read as something else.
    fn may_have_notation(&self) -> bool {
        self.declared.as_ref().is_some_and(|declared| declared.kind != Type::String)
    }
}

impl<T: Table> Format for Tables<T> {
    type Chunk = Chunk;
    type Reader = TableReader<T>;

    fn open(&mut self, source: &Source, from: Position, visit: &Visit) -> Result<Self::Reader> {
        let mut file =
            File { name: Arc::clone(&source.name), format: T::FORMAT, columns: Vec::new() };
        // Spark leaves this mark beside the files that it has written.
        if source.name.ends_with("/_SUCCESS") {
            return Ok(TableReader::new(None, file, Position::default(), false));
        }
        let is_narrowed = self.columns.iter().any(|it| !it.intervals.is_empty());
        let mut table = file.guard(|| T::open(source, is_narrowed))?;
        let start = from.confirmed(source, table.fingerprint(), visit.is_saved)?;
        let positions = self.positions(&source.name, table.fields())?;
        // The sample of a pipe, which reports, goes on as the run without ever being planned.
        let is_glance = !self.is_planned && !visit.reports;
        let mut selected = Vec::new();
        for (column, position) in self.columns.iter_mut().zip(&positions) {
            let stored = &table.fields()[*position];
            match column.widened(&source.name, stored) {
                Ok(field) if !self.is_planned => column.field = field,
                Err(error) if !self.is_planned => drop(column.problem.get_or_insert(error)),
                Err(error) if column.is_parsed => return Err(error),
                _ => {}
            }
            let is_wanted = match values::home(stored) {
                Ok(home) if is_glance => home == Type::String && column.may_have_notation(),
                Ok(_) => column.is_parsed || column.is_shown,
                Err(_) => false,
            };
            selected.extend(is_wanted.then_some(*position));
        }
        selected.sort_unstable();
        let decoded =
            |at: &usize| Some((Arc::clone(&table.fields()[*at]), selected.binary_search(at).ok()?));
        file.columns = positions.iter().map(decoded).collect();
        file.guard(|| table.select(selected))?;
        let until = visit.until.map_or(u64::MAX, |it| it.offset());
        let unwanted = file.guard(|| self.unwanted(&table, &positions))?;
        Ok(TableReader { until, unwanted, ..TableReader::new(Some(table), file, start, is_glance) })
    }

    fn cuts(&mut self, source: &Source, parts: u64) -> Result<Vec<Position>> {
        if !source.is_stored_plain() {
            return Ok(Vec::new());
        }
        let reader = self.open(source, Position::default(), &Visit::default())?;
        let Some(table) = reader.table else { return Ok(Vec::new()) };
        let sizes = table.group_sizes();
        let ends = sizes.iter().scan(0_u64, |rows, size| {
            *rows = rows.saturating_add(*size);
            Some(Ok(Position::counted(*rows, table.fingerprint())))
        });
        even_cuts(ends, sizes.iter().copied().fold(0, u64::saturating_add), parts)
    }
}

impl File {
    /// Names the file in an error. The libraries panic on some corrupt files.
    fn guard<R>(&self, work: impl FnOnce() -> Result<R>) -> Result<R> {
        catch_panic_now(work).map_err(|error| {
            match error.message().contains(&format!(" {}:", self.name)) {
                true => error,
                false => {
                    error.prefixed(format_args!("cannot read {} as {}", self.name, self.format))
                }
            }
        })
    }
}

impl<T: Table> TableReader<T> {
    fn new(table: Option<T>, file: File, start: Position, is_glance: bool) -> Self {
        let (file, rows) = (file.into(), start.offset());
        let (skip, until, unwanted) = (rows as usize, u64::MAX, VecDeque::new());
        Self { table, file, group: None, start, rows, skip, is_glance, until, unwanted }
    }

    fn cut(&mut self) -> Result<Option<Chunk>> {
        let Some(table) = &mut self.table else { return Ok(None) };
        loop {
            let Some((group, given)) = self.group.as_mut().filter(|(it, given)| *given < it.rows)
            else {
                self.group = None;
                while let Some(rows) = self.unwanted.pop_front_if(|it| it.start <= self.rows) {
                    self.skip += rows.end.saturating_sub(self.rows) as usize;
                    self.rows = self.rows.max(rows.end);
                }
                if self.rows >= self.until {
                    return Ok(None);
                }
                let Some(group) = table.next_group(&mut self.skip)? else { return Ok(None) };
                self.group = Some((group, 0));
                continue;
            };
            let rows = *given..group.rows.min(*given + group.chunk_rows);
            *given = rows.end;
            group.decoder.load(rows.clone())?;
            if rows.len() <= self.skip {
                self.skip -= rows.len();
                group.decoder.decode(rows)?;
                continue;
            }
            let is_empty = self.file.columns.iter().all(Option::is_none);
            let chunk = Chunk {
                file: Arc::clone(&self.file),
                decoder: Arc::clone(&group.decoder),
                size: if self.is_glance && is_empty {
                    GLANCE_SIZE
                } else {
                    rows.len() * group.row_size
                },
                rows,
                skip: std::mem::take(&mut self.skip),
                before: self.rows,
                decoded: OnceLock::new(),
            };
            self.rows += chunk.len() as u64;
            return Ok(Some(chunk));
        }
    }
}

impl<T: Table> Reader for TableReader<T> {
    type Chunk = Chunk;

    fn next(&mut self) -> Result<Option<Chunk>> {
        if self.is_glance && self.rows > 0 || self.rows >= self.until {
            return Ok(None);
        }
        Arc::clone(&self.file).guard(|| self.cut())
    }

    fn position(&self) -> Position {
        self.start.at(self.rows)
    }
}

impl Chunk {
    pub(super) fn len(&self) -> usize {
        self.rows.len() - self.skip
    }

    /// One of the step's columns, if it is decoded.
    pub(super) fn column(&self, at: usize) -> Result<Option<Values>> {
        let Some((field, place)) = &self.file.columns[at] else { return Ok(None) };
        let decode = || self.guard(|| self.decoder.decode(self.rows.clone()));
        let decoded = self.decoded.get_or_init(decode).as_ref().map_err(Error::clone)?;
        self.guard(|| Values::new(field, &decoded[*place].slice(self.skip, self.len())).map(Some))
    }

    /// Counted from 1.
    pub(super) fn location(&self, row: usize) -> Location {
        let line = self.before + row as u64 + 1;
        Location { file: Arc::clone(&self.file.name), line, column: None }
    }

    pub(super) fn guard<R>(&self, work: impl FnOnce() -> Result<R>) -> Result<R> {
        self.file.guard(work)
    }
}

impl Records for Chunk {
    fn size(&self) -> usize {
        self.size
    }
}
