//! Reads the files that jobs and steps run.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::error::Result;
use crate::job::{Child, Definition, Reader, Registry};
use crate::kettle::Project;
use crate::kettle::document::Document;
use crate::kettle::origin::File;
use crate::kettle::surroundings::surrounding;
use crate::kettle::xml::is_unsupported;
use crate::step::Frame;

impl File {
    pub fn definition(self) -> Result<Definition> {
        Ok(match self.is_job() {
            true => Definition::Job(Arc::new(self.job()?)),
            false => Definition::Transformation(Arc::new(self.transformation())),
        })
    }
}

impl Reader for Project {
    fn read(&self, path: &Path, registry: &Arc<Registry>, caller: &Frame) -> Result<Child> {
        if !Self::reads(path) {
            return self.admit(path).and_then(|()| Child::read_yaml(path, registry));
        }
        let file = self.open(path)?;
        let document = Arc::clone(&file.document);
        Ok(Child {
            names: document.parameters().into_keys().map(|name| (name, true)).collect(),
            defaults: surrounding(self, &document, &caller.values())?,
            counted: counted(&document).collect(),
            // Its fields and the rest may depend on what only the run knows.
            is_certain: is_unsupported,
            ..Child::new(file.definition()?)
        })
    }

    fn local_path(&self, path: &str) -> Result<PathBuf> {
        self.local_path(path).map(Into::into)
    }
}

/// The steps that a transformation's log settings choose for its counters.
fn counted(document: &Document) -> impl Iterator<Item = (&'static str, String)> {
    let fields = document.root.all("info/log/trans-log-table/field");
    let counters = [
        ("input", "input"),
        ("output", "output"),
        ("read", "read"),
        ("written", "write"),
        ("updated", "update"),
        ("rejected", "rejected"),
    ];
    counters.into_iter().filter_map(move |(counter, old_tag)| {
        let id = format!("LINES_{}", counter.to_uppercase());
        let step = match fields.iter().find(|field| field.text("id") == id) {
            Some(field) => field.text("subject"),
            None => document.root.text(&format!("info/log/{old_tag}")),
        };
        (!step.is_empty()).then(|| (counter, step.to_owned()))
    })
}
