//! Running only what feeds one step.

use std::sync::Arc;

#[cfg(feature = "cli")]
use arrow::{array::RecordBatch, datatypes::SchemaRef};
use futures::TryStreamExt;

use super::RowStream;
use super::graph::{Graph, Hop};
use crate::definition::{Declaration, Transformation};
use crate::error::{Error, Result};
use crate::step::{Purpose, Record};
use crate::steps::{Discard, Iterate, Repeat};

impl Transformation {
    /// The rows that leave a step or port, such as `orders.errors`. Only what feeds it runs, and
    /// built-in steps write nothing.
    ///
    /// A step whose rejected rows are shown makes all its fields. So it rejects every row that it
    /// would in a run, and also those whose only bad values are in fields that the run never uses.
    /// The [limits](crate::ErrorHop) of a port that is previewed do not apply.
    ///
    /// ```
    /// # use samovar::{Transformation, steps::{Filter, Generate, WriteCsv}};
    /// # #[tokio::main] async fn main() -> samovar::Result<()> {
    /// let evens = Transformation::new("evens")
    ///     .step("numbers", Generate::new(4))
    ///     .step("even", Filter::new("n % 2 = 0"))
    ///     .step("file", WriteCsv::new("evens.csv"));
    /// assert_eq!(evens.preview::<i64>("even.false").await?, [1, 3]);
    /// # Ok(()) }
    /// ```
    pub async fn preview<T: Record>(&self, step: &str) -> Result<Vec<T>> {
        self.preview_stream(step).await?.try_collect().await
    }

    pub(crate) async fn preview_stream<T: Record>(&self, step: &str) -> Result<RowStream<T>> {
        let (feeding, step) = self.feeding(Some(step)).await?;
        feeding.stream_of(Some(&step), Purpose::Preview).await
    }

    /// With `None`, of the last step.
    #[cfg(feature = "cli")]
    pub(crate) async fn preview_batches(
        &self,
        step: Option<&str>,
    ) -> Result<(SchemaRef, RowStream<RecordBatch>)> {
        let (feeding, step) = self.feeding(step).await?;
        feeding.batches_of(Some(&step), Purpose::Preview).await
    }

    /// Without what does not feed the step, and that step's name.
    async fn feeding(&self, name: Option<&str>) -> Result<(Self, String)> {
        let cancel = self.parent.clone().unwrap_or_default();
        let native = self.native(Purpose::Preview, name, &cancel).await?;
        let last = native.steps.iter().rfind(|it| it.name == *it.shown_name());
        let name = name.or(last.map(|it| &*it.name)).unwrap_or_default();
        Ok((native.feeding_native(name)?, name.to_owned()))
    }

    fn feeding_native(&self, name: &str) -> Result<Self> {
        let mut problems = self.problems.clone();
        let graph = Graph::new(&self.steps, &mut problems)?;
        Error::all(problems)?;
        let (target, port) = graph.find(&self.steps, name)?;
        let is_kept = graph.reached(target, |step| {
            graph.steps[step].upstream().chain(self.repeats_of(step, &graph))
        });

        let source = |hop: &Hop| match (&self.steps[hop.from].name, hop.output) {
            (step, 0) => step.to_string(),
            (step, port) => format!("{step}.{}", graph.steps[hop.from].outputs[port]),
        };
        // Without such a reader, a bad row would fail the run, or the others would get its share.
        let matters = |hop: &&Hop| {
            is_kept[hop.from]
                && (self.steps[hop.from].distributes
                    || hop.output == graph.steps[hop.from].errors_port())
        };
        let mut steps = Vec::new();
        for (position, (step, vertex)) in self.steps.iter().zip(&graph.steps).enumerate() {
            if is_kept[position] {
                let from =
                    (!step.is_source()).then(|| vertex.inputs[0].iter().map(source).collect());
                let mut kept = Declaration { from, ..step.clone() };
                let shows_errors = (position, vertex.errors_port()) == (target, port);
                if shows_errors {
                    kept.errors = kept.errors.without_limits();
                }
                // A step that is left out may use the very field that has a bad value.
                kept.makes_all_fields = shows_errors
                    || vertex.readers_of(vertex.errors_port()).any(|hop| is_kept[hop.to]);
                // The preview would be one more reader to deal rows to.
                kept.distributes &= position != target;
                steps.push(kept);
                continue;
            }
            for hop in vertex.inputs.iter().flatten().filter(matters) {
                let stand_in = Declaration::new(
                    &format!("{} ({})", step.name, steps.len()),
                    Some(Arc::new(Discard)),
                );
                steps.push(Declaration { from: Some(vec![source(hop)]), ..stand_in });
            }
        }
        let mut previewed = Self { steps, ..self.clone() };
        previewed.settings.checkpoints = None;
        Ok(previewed)
    }

    /// If `head` starts a loop, the steps that can send rows back to it. No hop shows that.
    fn repeats_of(&self, head: usize, graph: &Graph) -> Vec<usize> {
        let starts_loop = |step: usize| self.steps[step].is::<Iterate>();
        if !starts_loop(head) {
            return Vec::new();
        }
        let is_reached = graph
            .reached(head, |step| graph.steps[step].downstream().filter(|it| !starts_loop(*it)));
        (0..self.steps.len())
            .filter(|it| is_reached[*it] && self.steps[*it].is::<Repeat>())
            .collect()
    }
}
