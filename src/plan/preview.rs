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
use crate::steps::Discard;

impl Transformation {
    /// The rows that leave a step or port, such as `orders.errors`. Only what feeds it runs, and
    /// built-in steps write nothing.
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
        let mut is_kept = vec![false; self.steps.len()];
        is_kept[graph.find(&self.steps, name)?.0] = true;
        for &step in graph.order.iter().rev() {
            let feeds_kept = graph.steps[step].readers.iter().any(|hop| is_kept[hop.to]);
            is_kept[step] |= feeds_kept;
        }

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
        for ((step, vertex), is_kept) in self.steps.iter().zip(&graph.steps).zip(&is_kept) {
            if *is_kept {
                let has_main_input =
                    step.config.as_ref().is_some_and(|it| it.ports().has_main_input);
                let from = has_main_input.then(|| vertex.inputs[0].iter().map(source).collect());
                steps.push(Declaration { from, ..step.clone() });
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
        // The preview would be one more reader to deal rows to.
        let target = graph.find(&self.steps, name)?.0;
        steps
            .iter_mut()
            .filter(|it| it.name == self.steps[target].name)
            .for_each(|it| it.distributes = false);
        let mut previewed = Self { steps, ..self.clone() };
        previewed.settings.checkpoints = None;
        Ok(previewed)
    }
}
