//! The fragments of a cut as people see them: numbered stages.

use indexmap::IndexSet;
use tokio_util::sync::CancellationToken;

use super::with_cut;
use crate::definition::Transformation;
use crate::error::{Error, Result};
use crate::plan::{Cut, Plan, Width};
use crate::runtime::{Diagram, DiagramHop, DiagramNode};
use crate::step::{Purpose, Route};

/// The stages that a transformation would have on Spark, and the exchanges between them.
pub(crate) async fn diagram(transformation: &Transformation, task_size: u64) -> Result<Diagram> {
    if let Some(step) = transformation.check().await?.first() {
        let error =
            Error::invalid("the stages depend on the data, which is not known").in_step(step);
        return Err(error.help("give each parameter its value with `--param`"));
    }
    let draw = async |plan: &Plan, _, cut: Cut| {
        let mut order = cut.order();
        order.retain(|fragment| cut.pieces_of(*fragment).next().is_some());
        let node = |(stage, &fragment): (usize, &usize)| DiagramNode {
            name: title(plan, &cut, stage, fragment),
            kind: Some(match cut.fragments[fragment] {
                Width::One => "one task".into(),
                Width::Files(_) => "a task for each split".into(),
                Width::Keys(tasks) => format!("{tasks} tasks by key"),
                Width::Ranges => "a task for each range".into(),
                Width::Forward => "as many tasks as before".into(),
                Width::Driver => "the driver".into(),
            }),
            position: None,
        };
        let stage = |fragment| order.iter().position(|it| *it == fragment).unwrap_or_default();
        let hops = cut.exchanges().map(|(_, link)| {
            let [from, to] = cut.ends(link).map(stage);
            DiagramHop { from, to, port: label(&link.inlet.route).into(), ..DiagramHop::default() }
        });
        Ok(Diagram { nodes: order.iter().enumerate().map(node).collect(), hops: hops.collect() })
    };
    with_cut(transformation, Purpose::Check, task_size, &CancellationToken::new(), draw).await
}

/// Such as `stage 1: orders, live, totals`.
pub(super) fn title(plan: &Plan, cut: &Cut, stage: usize, fragment: usize) -> String {
    let names = cut.pieces_of(fragment).map(|(_, it)| &**plan.declarations()[it.step].shown_name());
    format!("stage {}: {}", stage + 1, Vec::from_iter(names.collect::<IndexSet<_>>()).join(", "))
}

pub(super) fn label(route: &Route) -> &'static str {
    match route {
        Route::Stay | Route::Forward => "on",
        Route::Gather => "to one task",
        Route::Broadcast => "to every task",
        Route::Keys(_) => "by key",
        Route::Ranges(_) => "by range",
        Route::Driver => "to the driver",
    }
}
