use std::sync::Arc;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::error::{Error, Result};
use crate::row::conform::{self, Conformer};
use crate::step::{Binder, Bound, Flow, Input, Output, Ports, Reads, Step, StepConfig};
use crate::steps::strings;

/// Gives all the rows of one step, then all those of the next.
///
/// Fields are matched by name. If the order does not matter, any step can read several with
/// `from`, and need not wait for them in turn.
///
/// ```
/// use samovar::steps::Append;
///
/// let both = Append::new(["this_year", "last_year"]);
/// ```
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Append {
    /// The steps or ports to read, in order.
    inputs: Vec<String>,
}

impl Append {
    /// Reads these steps or ports, in order.
    pub fn new(inputs: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { inputs: strings(inputs) }
    }
}

#[async_trait]
impl StepConfig for Append {
    fn ports(&self) -> Ports {
        self.inputs.iter().fold(Ports::source(), Ports::input)
    }

    async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
        let count = self.inputs.len();
        if count == 0 {
            return Err(Error::invalid("there is nothing to append").help("list the steps to read"));
        }
        let names = self.inputs.iter().map(String::as_str);
        let schema =
            conform::unify(&names.zip(binder.inputs().iter().cloned()).collect::<Vec<_>>())?;
        Ok(Bound::new(Arc::clone(&schema))
            .reads(Reads::NamedAndPassesTheRest)
            .resumable()
            .outside_loops()
            .stage(move || AppendStep {
                ports: 0..count,
                conformer: Conformer::new(Arc::clone(&schema)),
            })
            .single("they would mix the rows"))
    }
}

struct AppendStep {
    /// Those that have not been read to their end.
    ports: std::ops::Range<usize>,
    conformer: Conformer,
}

impl Step for AppendStep {
    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        let port = input.port(self.ports.start);
        if let Some(rows) = port.get_batch() {
            output.put_batch(self.conformer.apply(rows)?)?;
        } else if port.is_ended() {
            self.ports.start += 1;
        }
        Ok(if self.ports.is_empty() { Flow::Done } else { Flow::NeedPort(self.ports.start) })
    }
}
