//! A transformation or a job, for a caller that runs whatever a file defines.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::{Definition, Job, Library, Reader, Registry};
use crate::definition::{Parameters, Settings, Transformation};
use crate::error::Result;
use crate::runtime::{Diagram, Monitor};
use crate::step::Launcher;

/// It is for one run.
pub(crate) enum Loaded {
    Transformation(Transformation),
    Job(Job),
}

impl Loaded {
    /// Its children are read with `registry` and `reader`.
    pub fn new(
        definition: Definition,
        registry: Option<Arc<Registry>>,
        reader: Arc<dyn Reader>,
    ) -> Self {
        match definition {
            Definition::Job(job) => {
                Self::Job(Job { registry, reader: Some(reader), ..Arc::unwrap_or_clone(job) })
            }
            Definition::Transformation(it) => {
                let mut it = Arc::unwrap_or_clone(it);
                let link = it.link.insert(it.link());
                link.launcher.get_or_init(|| Launcher(Library::new(registry, Some(reader))));
                Self::Transformation(it)
            }
        }
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Transformation(it) => it.name(),
            Self::Job(it) => it.name(),
        }
    }

    pub fn parts(&mut self) -> (&mut Parameters, &mut Settings) {
        match self {
            Self::Transformation(it) => (&mut it.parameters, &mut it.settings),
            Self::Job(it) => (&mut it.parameters, &mut it.settings),
        }
    }

    pub fn cancelled_by(self, token: CancellationToken) -> Self {
        match self {
            Self::Transformation(it) => Self::Transformation(it.cancelled_by(token)),
            Self::Job(it) => Self::Job(it.cancelled_by(token)),
        }
    }

    pub fn monitor(self, monitor: &Monitor) -> Self {
        match self {
            Self::Transformation(it) => Self::Transformation(it.monitor(monitor)),
            Self::Job(it) => Self::Job(it.monitor(monitor)),
        }
    }

    pub fn diagram(&self) -> Result<Diagram> {
        match self {
            Self::Transformation(it) => it.diagram(),
            Self::Job(it) => it.diagram(),
        }
    }
}
