//! Closures over records. They run on all cores, and the rows keep their order.

use std::convert::Infallible;
use std::marker::PhantomData;
use std::sync::Arc;

use arrow::buffer::BooleanBuffer;

use super::records::{Fields, Pace, Records, reject_unreadable};
use super::{AnyError, Bind};
use crate::error::{Error, Result};
use crate::row::serde::Layout;
use crate::row::{Row, batch};
use crate::step::{Binder, Bound, Flow, Input, Output, Ports, Reads, Record, Step, StepConfig};

/// Turns each row into another. A row that cannot be read as an `A` goes to `errors`, or else
/// fails the run.
///
/// ```
/// use samovar::Transformation;
/// use samovar::steps::{Generate, map};
/// use serde::{Deserialize, Serialize};
///
/// #[derive(Serialize, Deserialize, Debug, PartialEq)]
/// struct Square { side: i64, area: i64 }
///
/// # #[tokio::main] async fn main() -> samovar::Result<()> {
/// let squares: Vec<Square> = Transformation::new("squares")
///     .step("sides", Generate::new(3))
///     .step("areas", map(|side: i64| Square { side, area: side * side }))
///     .collect()
///     .await?;
/// assert_eq!(squares[2], Square { side: 3, area: 9 });
/// # Ok(()) }
/// ```
pub fn map<A: Record, B: Record>(f: impl Fn(A) -> B + Send + Sync + 'static) -> impl StepConfig {
    mapping(move |record| Ok::<_, Infallible>([f(record)]))
}

/// Like [`map`], but a row for which `f` fails goes to `errors`, or else fails the run.
pub fn try_map<A: Record, B: Record, E: Into<AnyError>>(
    f: impl Fn(A) -> Result<B, E> + Send + Sync + 'static,
) -> impl StepConfig {
    mapping(move |record| f(record).map(|mapped| [mapped]))
}

/// Turns each row into any number of rows. The iterator is read as rows are wanted.
pub fn flat_map<A: Record, I>(f: impl Fn(A) -> I + Send + Sync + 'static) -> impl StepConfig
where
    I: IntoIterator<Item: Record, IntoIter: Send + 'static> + 'static,
{
    mapping(move |record| Ok::<_, Infallible>(f(record)))
}

/// Keeps the rows for which `f` is true, with all their fields, also those that `A` lacks.
pub fn filter<A: Record>(f: impl Fn(&A) -> bool + Send + Sync + 'static) -> impl StepConfig {
    let f = Arc::new(f);
    Bind(Ports::default(), move |binder: &mut Binder| {
        let (f, fields, layout) =
            (Arc::clone(&f), Fields::bind::<A>(binder), Arc::new(Layout::of::<A>()));
        let step = move || FilterStep {
            f: Arc::clone(&f),
            fields: fields.clone(),
            layout: Arc::clone(&layout),
            record: PhantomData,
        };
        Ok(Bound::new(binder.input())
            .reads(Reads::NamedAndPassesTheRest)
            .takes::<A>()
            .concurrent_stage(step))
    })
}

/// Calls `f` with each row, in order, and passes none on. After a restore, it is called again
/// with the rows since the checkpoint.
pub fn for_each<A: Record>(f: impl Fn(A) + Send + Sync + 'static) -> impl StepConfig {
    let f = Arc::new(move |record| {
        f(record);
        Ok::<_, Infallible>(None::<()>)
    });
    Bind(Ports::default(), move |binder: &mut Binder| {
        let (bound, step) = MapStep::bind(&f, binder);
        Ok(bound.stage(step).writes().resumable())
    })
}

fn mapping<A: Record, I, E: Into<AnyError>>(
    f: impl Fn(A) -> Result<I, E> + Send + Sync + 'static,
) -> impl StepConfig
where
    I: IntoIterator<Item: Record, IntoIter: Send + 'static> + 'static,
{
    let f = Arc::new(f);
    Bind(Ports::default(), move |binder: &mut Binder| {
        let (bound, step) = MapStep::bind(&f, binder);
        Ok(bound.concurrent_stage(step))
    })
}

struct MapStep<A, I: IntoIterator, F> {
    f: Arc<F>,
    records: Records<A>,
    /// What is left of the last record's results.
    results: Option<I::IntoIter>,
    layout: Arc<Layout>,
    pace: Pace,
}

impl<A: Record, I: IntoIterator<Item: Record>, F: Send + Sync> MapStep<A, I, F> {
    fn bind(
        f: &Arc<F>,
        binder: &mut Binder,
    ) -> (Bound, impl Fn() -> Self + Send + Sync + use<A, I, F>) {
        let (f, fields, layout) =
            (Arc::clone(f), Fields::bind::<A>(binder), Arc::new(Layout::of::<I::Item>()));
        let bound = Fields::bound::<A>(&layout);
        let step = move || Self {
            f: Arc::clone(&f),
            records: Records::new(&fields),
            results: None,
            layout: Arc::clone(&layout),
            pace: Pace::new(),
        };
        (bound, step)
    }
}

impl<A: Record, I, E: Into<AnyError>, F> Step for MapStep<A, I, F>
where
    I: IntoIterator<Item: Record, IntoIter: Send + 'static> + 'static,
    F: Fn(A) -> Result<I, E> + Send + Sync + 'static,
{
    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        let mut mapped = Vec::new();
        let flow = self.pace.run(output.batch_size(), |count| {
            mapped.extend(self.results.iter_mut().flatten().take(count));
            if mapped.len() == count {
                return Ok(Flow::Continue);
            }
            self.results = None;
            for _ in 0..count {
                let Some(record) = self.records.next(input, output)? else {
                    return Ok(Flow::NeedInput);
                };
                match (self.f)(record) {
                    Ok(results) => {
                        let mut results = results.into_iter();
                        mapped.extend(results.by_ref().take(count - mapped.len()));
                        if mapped.len() == count {
                            self.results = Some(results);
                            break;
                        }
                    }
                    Err(error) => self.records.origin().reject(Error::caused_by(error), output)?,
                }
            }
            Ok(Flow::Continue)
        });
        output.put_records(mapped, &self.layout);
        flow
    }

    fn can_snapshot(&self) -> bool {
        self.results.is_none() && self.records.is_empty()
    }
}

struct FilterStep<A, F> {
    f: Arc<F>,
    fields: Fields,
    layout: Arc<Layout>,
    record: PhantomData<fn(A)>,
}

impl<A: Record, F: Fn(&A) -> bool + Send + Sync + 'static> Step for FilterStep<A, F> {
    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        if let Some(mut records) = input.get_records::<A>() {
            records.retain(&*self.f);
            output.put_records(records, &self.layout);
        } else if let Some(rows) = input.get_batch() {
            let is_kept = Row::all(&rows).map(|row| match self.fields.read(row) {
                Ok(record) => Ok((self.f)(&record)),
                Err(error) => reject_unreadable(row, error, output).map(|()| false),
            });
            let is_kept: BooleanBuffer = is_kept.collect::<Result<_>>()?;
            output.put_batch(batch::filter(&rows, is_kept)?)?;
        }
        Ok(Flow::NeedInput)
    }
}
