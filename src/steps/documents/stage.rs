//! Runs a query on the document that each row holds or names.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch, UInt32Array};
use arrow::compute::take_arrays;
use arrow::datatypes::{FieldRef, SchemaRef};
use tokio::sync::mpsc;
use tokio::task::{JoinHandle, spawn_blocking};

use crate::error::{Error, Result};

use crate::formats::query::{Answers, Document, Query};
use crate::row::{Row, Type, batch, types};
use crate::state::Budget;
use crate::step::{Binder, Bound, Flow, Input, Outcome, Output, Reads, Step};
use crate::steps::files::{Finder, sources};

/// A step that adds those of the query's `columns` that have a name to its input. It has one of
/// `field` and `path_field`.
pub(super) fn bind(
    binder: &mut Binder,
    [field, path_field]: [Option<&str>; 2],
    columns: impl IntoIterator<Item = Option<FieldRef>>,
    query: impl Query,
) -> Result<Bound> {
    let Some(name) = field.xor(path_field) else {
        return Err(Error::invalid("it needs either `field` or `path_field`"));
    };
    let (input, field, passed) = (binder.input(), binder.field(name)?, binder.needed());
    let kind = Type::of(input.field(field).data_type())?;
    if !matches!(kind, Type::String | Type::Binary) {
        let what = format!("`{name}` is {}, not a string", kind.with_article());
        return Err(Error::invalid(what).about(name));
    }
    let (mut needed, mut places) = (Vec::new(), Vec::new());
    for column in columns {
        let column = column.filter(|it| binder.is_needed(it.name()));
        places.push(column.is_some().then_some(needed.len()));
        needed.extend(column);
    }
    let added = types::schema_of(needed)?;
    let fields = passed.iter().map(|position| &input.fields()[*position]).chain(added.fields());
    let bound = Bound::new(types::schema_of(fields.cloned())?).reads(Reads::NamedAndPassesTheRest);
    let finder = path_field.map(|_| Finder::new(binder));
    let (query, budget) = (Box::new(query), Arc::clone(&binder.store().budget));
    let plan = Arc::new(Plan { query, field, finder, passed, added, places, budget });
    Ok(bound.concurrent_stage(move || QueryStage { plan: Arc::clone(&plan), job: None }))
}

struct Plan {
    query: Box<dyn Query>,
    field: usize,
    /// With `None`, the field has the text itself.
    finder: Option<Finder>,
    /// The positions of the input's fields that are needed.
    passed: Vec<usize>,
    added: SchemaRef,
    places: Vec<Option<usize>>,
    budget: Arc<Budget>,
}

enum Answer {
    /// With the input row of each.
    Rows(RecordBatch, Vec<u32>),
    Rejected(usize, Error),
}

impl Plan {
    /// Blocks.
    fn answer(&self, input: &RecordBatch, to: &mpsc::Sender<Answer>) -> Result<()> {
        let send = |answer| to.blocking_send(answer).map_err(|_| Error::cancelled());
        let send_rows = |rows, owners| send(Answer::Rows(rows, owners));
        let mut rows = Answers::new(&self.places, &self.added, &self.budget, &send_rows)?;
        let column = input.column(self.field);
        let strings = column.as_string_view_opt().map(|it| it.clone().to_binary_view());
        let texts = strings.as_ref().unwrap_or_else(|| column.as_binary_view());
        for (index, text) in texts.iter().map(Option::unwrap_or_default).enumerate() {
            if to.is_closed() {
                return Err(Error::cancelled());
            }
            rows.document = index as u32;
            let result = match &self.finder {
                Some(finder) => {
                    sources(&input.slice(index, 1), self.field, |it| finder.find_some(it)).and_then(
                        |files| {
                            files
                                .iter()
                                .try_for_each(|it| self.query.run(Document::File(it), &mut rows))
                        },
                    )
                }
                None => {
                    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
                    let name = input.schema_ref().field(self.field).name();
                    self.query.run(Document::Text(text), &mut rows).map_err(|it| it.in_field(name))
                }
            };
            result.or_else(|error| send(Answer::Rejected(index, error)))?;
        }
        rows.flush()
    }
}

struct QueryStage {
    plan: Arc<Plan>,
    job: Option<Job>,
}

/// The work on one batch, which stops once `answers` is dropped.
struct Job {
    input: RecordBatch,
    answers: mpsc::Receiver<Answer>,
    thread: JoinHandle<Result<()>>,
}

impl Step for QueryStage {
    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        let job = match &mut self.job {
            Some(job) => job,
            none => {
                let Some(input) = input.get_batch() else { return Ok(Flow::NeedInput) };
                let (plan, rows, (to, answers)) =
                    (Arc::clone(&self.plan), input.clone(), mpsc::channel(2));
                let thread = spawn_blocking(move || plan.answer(&rows, &to));
                none.insert(Job { input, answers, thread })
            }
        };
        match job.answers.recv().await {
            Some(Answer::Rows(rows, owners)) => {
                let passed = batch::columns(&job.input, &self.plan.passed);
                let mut columns = take_arrays(&passed, &UInt32Array::from(owners), None)?;
                columns.extend_from_slice(rows.columns());
                if self.plan.finder.is_some() {
                    output.count_input(rows.num_rows());
                }
                output.put_columns(columns, rows.num_rows())?;
            }
            Some(Answer::Rejected(index, error)) => {
                output.put_error(Row { batch: &job.input, index }, error)?;
            }
            None => {
                let ended = (&mut job.thread).await;
                self.job = None;
                ended??;
            }
        }
        Ok(Flow::Continue)
    }

    async fn dispose(&mut self, _: &Outcome) -> Result<()> {
        if let Some(Job { answers, thread, .. }) = self.job.take() {
            drop(answers);
            // All that it can say now is that it was stopped.
            let _ = thread.await;
        }
        Ok(())
    }
}
