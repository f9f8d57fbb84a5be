//! Which streams are idle together.
//!
//! Streams that get their watermarks from one place wake up together, but the news reaches a
//! reader on one of them first. If the others still counted as idle then, their rows would be late.

use super::bind::Plan;
use super::graph::Hop;

/// Where a step's watermarks come from.
#[derive(Clone, Copy)]
struct Origin {
    /// The step that makes them, or at which several origins meet.
    step: usize,
    /// Whether each copy has its own.
    is_per_copy: bool,
}

pub(super) struct Idleness(Vec<Origin>);

impl Idleness {
    pub fn new(plan: &Plan) -> Self {
        let mut origins: Vec<_> = (0..plan.steps.len())
            .map(|step| Origin { step, is_per_copy: plan.steps[step].copies > 1 })
            .collect();
        for &step in plan.graph.order.iter().filter(|it| !plan.steps[**it].bound.makes_watermarks) {
            let hops = || plan.graph.steps[step].inputs.iter().flatten();
            let Some(first) = hops().next().map(|hop| origins[hop.from].step) else { continue };
            origins[step] = Origin {
                step: if hops().all(|hop| origins[hop.from].step == first) { first } else { step },
                is_per_copy: hops()
                    .any(|hop| plan.is_pointwise(hop) && origins[hop.from].is_per_copy),
            };
        }
        Self(origins)
    }

    /// The group of the streams on these hops, if all are in one.
    pub fn group(&self, hops: &[Hop]) -> Option<usize> {
        let group =
            |hop: &Hop| Some(self.0[hop.from]).filter(|it| !it.is_per_copy).map(|it| it.step);
        hops.first()
            .and_then(group)
            .filter(|first| hops.iter().all(|hop| group(hop) == Some(*first)))
    }
}
