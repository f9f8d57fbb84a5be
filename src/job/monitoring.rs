//! Draws a job, and hands a monitor down to its children.

use super::Job;
use super::hops::Hops;
use crate::error::Result;
use crate::runtime::{Diagram, DiagramHop, DiagramNode, Instruments, Monitor};

impl Job {
    /// Lets `monitor` see inside the next run, and inside the [children](Monitor::child) that its
    /// entries run.
    pub fn monitor(mut self, monitor: &Monitor) -> Self {
        // What cannot be drawn cannot be run either, and the run says why.
        monitor.draw(self.diagram().unwrap_or_default(), Instruments::default());
        self.settings.monitor = Some(monitor.clone());
        self
    }

    pub(crate) fn diagram(&self) -> Result<Diagram> {
        let (hops, mut diagram) = (Hops::new(&self.entries)?, Diagram::default());
        for (from, entry) in self.entries.iter().enumerate() {
            diagram.nodes.push(DiagramNode::new(
                &entry.name,
                entry.kind.as_deref(),
                entry.position,
            ));
            let [failure, success] = [false, true].map(|outcome| hops.after(from, outcome));
            let only_on_failure = failure.iter().filter(|to| !success.contains(to));
            for to in success.iter().chain(only_on_failure) {
                let port = match (success.contains(to), failure.contains(to)) {
                    (true, true) => "always",
                    (true, false) => "",
                    _ => "failure",
                };
                diagram.hops.push(DiagramHop::new(from, *to, port));
            }
        }
        Ok(diagram)
    }
}
