//! Running only what feeds one step.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;

use super::RowStream;
use super::graph::{Graph, Hop};
use crate::definition::{Declaration, Transformation};
use crate::error::{Error, Result};
use crate::step::Purpose;
use crate::steps::Discard;

impl Transformation {
    /// The rows that leave a step or port, or else the last step. Nothing is written.
    pub(crate) async fn preview(
        &self,
        name: Option<&str>,
    ) -> Result<(SchemaRef, RowStream<RecordBatch>)> {
        let native = self.native(Purpose::Preview, name).await?;
        let last = native.steps.iter().rfind(|it| it.name == *it.shown_name());
        native.preview_native(name.or(last.map(|it| &*it.name)).unwrap_or_default()).await
    }

    async fn preview_native(&self, name: &str) -> Result<(SchemaRef, RowStream<RecordBatch>)> {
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
        previewed.batches_of(Some(name), Purpose::Preview).await
    }
}
