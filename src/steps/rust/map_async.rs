//! An async function over records, with a bound on the calls under way.

use std::convert::Infallible;
use std::sync::Arc;

use async_trait::async_trait;
use futures::future::BoxFuture;

use super::AnyError;
use super::records::{Fields, Origin, Records};
use crate::error::{Error, Result};
use crate::row::serde::Layout;
use crate::step::{Binder, Bound, Input, Output, Record, Snapshot, StepConfig};
use crate::steps::calls::{CallStep, Caller};

type Call<A, B> = Arc<dyn Fn(A) -> BoxFuture<'static, Result<B>> + Send + Sync>;

/// Turns each row into another by awaiting `f`, with at most `limit` calls under way in each copy.
///
/// Each call is a tokio task, dropped if the run ends first. Rows keep their order unless the
/// step is made [`unordered`](MapAsync::unordered).
///
/// ```
/// # use samovar::{Transformation, steps::{Generate, map_async}};
/// # async fn fetch_name(id: i64) -> String { format!("user {id}") }
/// # #[tokio::main] async fn main() -> samovar::Result<()> {
/// let names: Vec<String> = Transformation::new("names")
///     .step("ids", Generate::new(100))
///     .step("fetched", map_async(16, fetch_name))
///     .collect()
///     .await?;
/// assert_eq!(names[99], "user 100");
/// # Ok(()) }
/// ```
pub fn map_async<A: Record, B: Record, F>(
    limit: usize,
    f: impl Fn(A) -> F + Send + Sync + 'static,
) -> MapAsync<A, B>
where
    F: Future<Output = B> + Send + 'static,
{
    try_map_async(limit, move |record| futures::FutureExt::map(f(record), Ok::<B, Infallible>))
}

/// Like [`map_async`], but a row for which `f` fails goes to `errors`, or else fails the run.
pub fn try_map_async<A: Record, B: Record, E, F>(
    limit: usize,
    f: impl Fn(A) -> F + Send + Sync + 'static,
) -> MapAsync<A, B>
where
    E: Into<AnyError>,
    F: Future<Output = Result<B, E>> + Send + 'static,
{
    let call: Call<A, B> = Arc::new(move |record| {
        let future = f(record);
        Box::pin(async { future.await.map_err(Error::caused_by) })
    });
    MapAsync { call, limit, is_ordered: true }
}

/// The step that [`map_async`] makes.
pub struct MapAsync<A, B> {
    call: Call<A, B>,
    limit: usize,
    is_ordered: bool,
}

impl<A, B> MapAsync<A, B> {
    /// Lets each row go on when its call ends, so that a slow call holds up no other.
    #[must_use]
    pub fn unordered(self) -> Self {
        Self { is_ordered: false, ..self }
    }
}

#[async_trait]
impl<A: Record, B: Record> StepConfig for MapAsync<A, B> {
    async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
        if self.limit == 0 {
            return Err(Error::invalid("the limit on calls under way must be at least 1"));
        }
        let (call, limit, is_ordered) = (Arc::clone(&self.call), self.limit, self.is_ordered);
        let (fields, layout) = (Fields::bind::<A>(binder), Arc::new(Layout::of::<B>()));
        Ok(Fields::bound::<A>(&layout).resumable().stage(move || {
            let (call, layout) = (Arc::clone(&call), Arc::clone(&layout));
            CallStep::new(
                Mapper { call, records: Records::new(&fields), layout },
                limit,
                is_ordered,
            )
        }))
    }
}

struct Mapper<A, B> {
    call: Call<A, B>,
    records: Records<A>,
    layout: Arc<Layout>,
}

impl<A: Record, B: Record> Caller for Mapper<A, B> {
    type Answer = (Result<B>, Origin);

    fn next(
        &mut self,
        input: &mut Input,
        output: &mut Output,
    ) -> Result<Option<impl Future<Output = Self::Answer> + Send + 'static + use<A, B>>> {
        Ok(self.records.next(input, output)?.map(|record| {
            let (call, origin) = ((self.call)(record), self.records.origin());
            async { (call.await, origin) }
        }))
    }

    fn put(&self, answers: impl Iterator<Item = Self::Answer>, output: &mut Output) -> Result<()> {
        let mut mapped = Vec::new();
        for (result, origin) in answers {
            match result {
                Ok(record) => mapped.push(record),
                Err(error) => origin.reject(error, output)?,
            }
        }
        output.put_records(mapped, &self.layout);
        Ok(())
    }

    fn snapshot(&self, to: &mut Snapshot) -> Result<()> {
        self.records.snapshot(to)
    }
}
