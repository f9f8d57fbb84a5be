//! The running half of `list_files`.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::{Arc, Mutex};

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::{Schema, SchemaRef};

use tokio::task::spawn_blocking;

use super::facts::{Content, FileFact};
use super::list_files::IfNone;
use crate::error::{Error, Result};
use crate::formats::{Listed, Listing};

use crate::row::{BatchBuilder, Value, batch};
use crate::step::{Flow, Input, Output, Step};
use crate::sync::Lock;
use crate::text::Pattern;

/// An option's text, or the position of the field that has it.
pub(super) enum Given {
    Text(String),
    Field(usize),
}

/// A pattern for whole names. An empty one is none.
pub(super) struct Names {
    given: Given,
    /// The last one that was compiled.
    compiled: Mutex<Option<(String, Arc<Pattern>)>>,
}

pub(super) struct Search {
    pub path: Given,
    pub include: Names,
    pub exclude: Names,
    pub listing: Listing,
    pub is_itself: bool,
    pub is_counted: bool,
    pub if_none: Option<IfNone>,
    /// Those that are needed, and their fields.
    pub facts: Vec<FileFact>,
    pub own: SchemaRef,
    pub content: Content,
    /// The positions of the input's fields that come first.
    pub passed: Vec<usize>,
}

pub(super) struct ListStage {
    search: Arc<Search>,
    is_source: bool,
    work: Option<Work>,
}

/// Input rows, and how far they have been listed.
struct Work {
    rows: RecordBatch,
    /// The row after the one that `found` is of.
    next: usize,
    found: VecDeque<Option<Listed>>,
}

/// One batch of output.
struct Portion {
    /// For each of its rows, the input row.
    origins: Vec<u32>,
    facts: RecordBatch,
    rejected: Vec<(usize, Error)>,
}

impl Given {
    fn at(&self, rows: &RecordBatch, row: usize) -> String {
        match self {
            Self::Text(text) => text.clone(),
            Self::Field(field) => match Value::at(rows.column(*field), row) {
                Value::Null => String::new(),
                value => value.to_string(),
            },
        }
    }
}

impl Names {
    pub fn new(given: Given) -> Result<Self> {
        let names = Self { given, compiled: Mutex::default() };
        if let Given::Text(text) = &names.given {
            names.compile(text.clone())?;
        }
        Ok(names)
    }

    fn compile(&self, text: String) -> Result<Option<Arc<Pattern>>> {
        let mut last = self.compiled.locked();
        if text.is_empty() {
            return Ok(None);
        }
        if last.as_ref().is_none_or(|(last, _)| *last != text) {
            let pattern = Pattern::whole(&text)?;
            *last = Some((text, Arc::new(pattern)));
        }
        Ok(last.as_ref().map(|(_, pattern)| Arc::clone(pattern)))
    }
}

impl Search {
    /// What one input row stands for. Blocks.
    fn find(&self, rows: &RecordBatch, row: usize) -> Result<Vec<Option<Listed>>> {
        let path = self.path.at(rows, row);
        if path.contains("://") {
            return Err(Error::new(format!(
                "{path} is not on this machine, so it cannot be listed"
            )));
        }
        let [include, exclude] =
            [&self.include, &self.exclude].map(|names| names.compile(names.given.at(rows, row)));
        let (include, exclude) = (include?, exclude?);
        let picks = |name: &str| {
            let is_included = include.as_ref().map_or(Ok(true), |it| it.is_match(name))?;
            Ok(is_included && !exclude.as_ref().map_or(Ok(false), |it| it.is_match(name))?)
        };
        let has_pattern = include.is_some() || exclude.is_some();
        let own = if path.is_empty() { None } else { Listed::at(Path::new(&path))? };
        let exists = own.is_some();
        let found = match own {
            Some(it) if it.metadata.is_dir() && (has_pattern || !self.is_itself) => {
                self.listing.of(&it.path, picks)?
            }
            own => Vec::from_iter(own.filter(|_| !(has_pattern && self.is_itself))),
        };
        let what = match self.if_none {
            Some(IfNone::Keep) if found.is_empty() => return Ok(vec![None]),
            Some(IfNone::Fail) | None if path.is_empty() => "the path is empty".to_owned(),
            Some(IfNone::Fail) | None if !exists => format!("there is no file or folder {path}"),
            Some(IfNone::Fail) if found.is_empty() => format!("no file in {path} matches"),
            _ => return Ok(found.into_iter().map(Some).collect()),
        };
        Err(Error::new(what).with_code("missing"))
    }

    fn facts_of(&self, file: Option<&Listed>) -> Result<Vec<Value<'static>>> {
        let fact = |fact: &FileFact| file.map_or(Ok(Value::Null), |it| fact.of(it, &self.content));
        self.facts.iter().map(fact).collect()
    }
}

impl Work {
    fn of(rows: RecordBatch) -> Self {
        Self { rows, next: 0, found: VecDeque::new() }
    }

    fn is_done(&self) -> bool {
        self.found.is_empty() && self.next == self.rows.num_rows()
    }

    /// Blocks.
    fn advance(&mut self, search: &Search, most: usize) -> Result<Portion> {
        let mut facts = BatchBuilder::new(Arc::clone(&search.own), 0)?;
        let (mut origins, mut rejected) = (Vec::new(), Vec::new());
        while !self.is_done() && !facts.is_full(most) {
            let result = match self.found.pop_front() {
                Some(file) => search.facts_of(file.as_ref()).and_then(|values| {
                    facts.push_row(values).map(|()| origins.push(self.next as u32 - 1))
                }),
                None => {
                    self.next += 1;
                    search.find(&self.rows, self.next - 1).map(|found| self.found = found.into())
                }
            };
            rejected.extend(result.err().map(|error| (self.next - 1, error)));
        }
        Ok(Portion { origins, facts: facts.finish()?, rejected })
    }
}

impl ListStage {
    pub fn new(search: &Arc<Search>, is_source: bool) -> Self {
        Self { search: Arc::clone(search), is_source, work: None }
    }
}

impl Step for ListStage {
    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        let mut work = match self.work.take() {
            Some(work) => work,
            None if self.is_source => Work::of(batch::new(Schema::empty().into(), Vec::new(), 1)?),
            None => match input.get_batch() {
                Some(rows) => Work::of(rows),
                None => return Ok(Flow::NeedInput),
            },
        };
        let (search, most) = (Arc::clone(&self.search), output.batch_size());
        let (portion, work) = spawn_blocking(move || (work.advance(&search, most), work)).await?;
        let Portion { origins, facts, rejected } = portion?;
        for (row, error) in rejected {
            output.put_error(work.rows.columns().iter().map(|it| Value::at(it, row)), error)?;
        }
        let origins = UInt32Array::from(origins);
        let passed =
            self.search.passed.iter().map(|it| take(work.rows.column(*it), &origins, None));
        let mut columns = passed.collect::<Result<Vec<_>, _>>()?;
        columns.extend_from_slice(facts.columns());
        if self.search.is_counted {
            output.count_input(origins.len());
        }
        output.put_columns(columns, origins.len())?;
        self.work = Some(work).filter(|work| !work.is_done());
        Ok(match self.work {
            Some(_) => Flow::Continue,
            None if self.is_source => Flow::Done,
            None => Flow::NeedInput,
        })
    }

    /// So it has nothing to save.
    fn can_snapshot(&self) -> bool {
        self.work.is_none()
    }
}
