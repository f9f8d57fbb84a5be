//! Which steps of a transformation run, in what order, and how they are joined.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};

use super::document::{Document, Element};
use crate::error::{Error, Result};
use crate::runtime::{Diagram, DiagramHop, DiagramNode};

/// Steps are known by their positions.
pub(super) struct Graph<'a> {
    /// Each comes after those that feed it.
    pub order: Vec<usize>,
    pub steps: Vec<Vertex<'a>>,
}

pub(super) struct Vertex<'a> {
    pub element: &'a Element,
    pub name: &'a str,
    /// In the order of the hops, which is that in which rows are dealt.
    pub readers: Vec<usize>,
    /// The steps that wait for it to end.
    waiters: Vec<usize>,
    /// The names of the steps that feed it, in the order of the hops.
    pub feeders: Vec<&'a str>,
    /// Its error handling, and the step that gets the rows.
    pub errors: Option<(&'a Element, usize)>,
}

impl<'a> Graph<'a> {
    pub fn new(document: &'a Document) -> Result<Self> {
        let vertex = |element: &'a Element| Vertex {
            element,
            name: element.text("name"),
            readers: Vec::new(),
            waiters: Vec::new(),
            feeders: Vec::new(),
            errors: None,
        };
        let mut steps: Vec<Vertex> = document.root.all("step").into_iter().map(vertex).collect();
        let mistake =
            |element, message: String| Error::invalid(message).at(document.location(element));
        let mut positions = HashMap::new();
        for (position, step) in steps.iter().enumerate() {
            if positions.insert(step.name.to_lowercase(), position).is_some() {
                return Err(mistake(step.element, format!("two steps are named `{}`", step.name)));
            }
        }
        let find =
            |element: &Element, path| positions.get(&element.text(path).to_lowercase()).copied();

        // A step runs if it has a hop that is enabled, or is drawn and has no hop at all.
        let mut runs: Vec<Option<bool>> = vec![None; steps.len()];
        let mut unmet = vec![0; steps.len()];
        for hop in document.root.all("order/hop") {
            let (Some(from), Some(to)) = (find(hop, "from"), find(hop, "to")) else { continue };
            let is_enabled = hop.flag("enabled").unwrap_or(true);
            for end in [from, to] {
                *runs[end].get_or_insert(false) |= is_enabled;
            }
            if is_enabled && !steps[from].readers.contains(&to) {
                steps[from].readers.push(to);
                let feeder = steps[from].name;
                steps[to].feeders.push(feeder);
                unmet[to] += 1;
            }
        }
        let runs =
            |at: &usize| runs[*at].unwrap_or(steps[*at].element.flag("GUI/draw") != Some(false));
        let running = Vec::from_iter((0..steps.len()).filter(runs));
        for &at in &running {
            let element = steps[at].element;
            let awaited = element.all("steps/step").into_iter().filter_map(|it| find(it, "name"));
            for awaited in awaited
                .filter(|it| element.text("type").starts_with("BlockUntil") && running.contains(it))
            {
                steps[awaited].waiters.push(at);
                unmet[at] += 1;
            }
        }
        let mut ready: BinaryHeap<_> =
            running.into_iter().filter(|it| unmet[*it] == 0).map(Reverse).collect();
        let mut order = Vec::new();
        while let Some(Reverse(step)) = ready.pop() {
            order.push(step);
            for &reader in steps[step].readers.iter().chain(&steps[step].waiters) {
                unmet[reader] -= 1;
                ready.extend((unmet[reader] == 0).then_some(Reverse(reader)));
            }
        }
        if let Some(step) = unmet.iter().position(|count| *count > 0).map(|at| &steps[at]) {
            return Err(mistake(
                step.element,
                format!("the hops before `{}` form a loop", step.name),
            ));
        }

        for handling in document.root.all("step_error_handling/error") {
            if let (Some(from), Some(to)) =
                (find(handling, "source_step"), find(handling, "target_step"))
                && handling.flag("is_enabled") == Some(true)
                && steps[from].readers.contains(&to)
            {
                steps[from].readers.retain(|reader| *reader != to);
                steps[from].errors = Some((handling, to));
            }
        }
        Ok(Self { order, steps })
    }

    /// The steps that run, in order.
    pub fn diagram(&self) -> Diagram {
        let nodes: HashMap<usize, usize> = self.order.iter().copied().zip(0..).collect();
        let mut diagram = Diagram::default();
        for (from, step) in self.order.iter().map(|at| &self.steps[*at]).enumerate() {
            let (kind, position) = (step.element.text("type"), step.element.position());
            diagram.nodes.push(DiagramNode::new(step.name, Some(kind), position));
            let errors = step.errors.map(|(_, target)| (target, "errors"));
            let hops = step.readers.iter().map(|reader| (*reader, "")).chain(errors);
            diagram.hops.extend(hops.map(|(to, port)| DiagramHop::new(from, nodes[&to], port)));
        }
        diagram.hops.sort_by_key(|hop| hop.to);
        diagram
    }

    /// For each step, whether its rows reach the step `name`, or it is that step.
    pub fn feeding(&self, name: &str) -> Result<Vec<bool>> {
        let step = |at: &usize| self.steps[*at].name;
        let is_it = |at: &usize| {
            name.strip_prefix(step(at))
                .is_some_and(|it| it.is_empty() || it.starts_with(['/', '.']))
        };
        if !self.order.iter().any(is_it) {
            return Err(Error::unknown("step", name, self.order.iter().map(step)));
        }
        let mut feeds = vec![false; self.steps.len()];
        for at in self.order.iter().rev() {
            let mut later =
                self.steps[*at].all_readers().chain(self.steps[*at].waiters.iter().copied());
            feeds[*at] = is_it(at) || later.any(|step| feeds[step]);
        }
        Ok(feeds)
    }
}

impl Vertex<'_> {
    pub fn all_readers(&self) -> impl Iterator<Item = usize> {
        self.readers.iter().copied().chain(self.errors.map(|(_, target)| target))
    }
}
