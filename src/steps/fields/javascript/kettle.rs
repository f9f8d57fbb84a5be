//! What differs for a script that was written for Kettle or Hop.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::script::{Program, kettle};
use crate::step::{Binder, Bound, Reads, Spread};

#[derive(Clone, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Kettle {
    /// Whether the status is `pipeline_Status`, as in Hop, and not `trans_Status`.
    hop: bool,
    /// Whether fields are objects with methods such as `getString`, as in compatibility mode.
    compatible: bool,
    /// For each of `fields` that has its value from a variable of another name, that name.
    sources: IndexMap<String, String>,
    /// More scripts by name, for `LoadScriptFromTab`.
    tabs: IndexMap<String, String>,
    /// What the script is told the transformation's name is.
    transformation: String,
    /// What it is told the step's name is.
    step: String,
    /// Which copy of the step it is told that this is.
    copy: usize,
    /// The length and precision of fields, for a script that asks.
    sizes: IndexMap<String, [i64; 2]>,
    /// Variables that exist but were left out of `variables`. To read one is an error.
    pub withheld: Vec<String>,
}

impl Kettle {
    pub fn adapt(&self, binder: &mut Binder, program: &mut Program, bound: Bound) -> Bound {
        let sources = [&program.start, &program.script, &program.end].map(|it| &it.text);
        let texts = Vec::from_iter(sources.into_iter().chain(self.tabs.values()));
        let takes_row = texts.iter().any(|it| kettle::takes_row(it));
        let has_effects = texts.iter().any(|it| kettle::has_effects(it));
        let reads_files = texts.iter().any(|it| kettle::reads_files(it));
        for (_, variable) in &mut program.given {
            *variable = variable.take().map(|it| self.sources.get(&it).cloned().unwrap_or(it));
        }
        // A script can change a field through `row`, or through the field's object.
        let changeable = match takes_row {
            true => Vec::from_iter(0..program.input.fields().len()),
            false if self.compatible => program.named.clone(),
            false => Vec::new(),
        };
        for position in changeable {
            if program.given.iter().all(|(at, _)| *at != position) {
                program.given.push((position, None));
            }
            binder.note_uses(0, [position]);
        }
        let options = program.kettle.insert(json!(self));
        options["takes_row"] = takes_row.into();
        let bound = if takes_row { bound.reads(Reads::All) } else { bound };
        match (has_effects, reads_files) {
            (true, _) => bound.writes(),
            // Only there is it known where Kettle's paths are.
            (false, true) => bound.spreads(Spread::Driver),
            (false, false) => bound,
        }
    }
}
