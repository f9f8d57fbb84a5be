use std::ops::Range;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::error::{Error, Result};
use crate::step::{Binder, Bound, Flow, Input, Output, Ports, Reads, Step, StepConfig};
use crate::steps::strings;

/// Lets no row pass until other steps have ended.
///
/// To hold rows until the last has come, name the step that gives them. Those that have to wait
/// spill to disk.
///
/// ```
/// use samovar::steps::Hold;
///
/// let after_the_load = Hold::until(["load customers"]);
/// ```
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Hold {
    /// The steps to wait for.
    until: Vec<String>,
}

impl Hold {
    /// Waits for these steps.
    pub fn until(steps: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { until: strings(steps) }
    }
}

#[async_trait]
impl StepConfig for Hold {
    fn ports(&self) -> Ports {
        self.until.iter().fold(Ports::default(), Ports::input)
    }

    async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
        let awaited = 1..self.until.len() + 1;
        if awaited.is_empty() {
            return Err(Error::invalid("there is nothing to wait for").help("list some steps"));
        }
        Ok(Bound::new(binder.input())
            .reads(Reads::NamedAndPassesTheRest)
            .resumable()
            .outside_loops()
            .stage(move || HoldStep { awaited: awaited.clone() })
            .single("one can pass all the rows"))
    }
}

struct HoldStep {
    /// The ports that have not been read to their end.
    awaited: Range<usize>,
}

impl Step for HoldStep {
    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        while !self.awaited.is_empty() {
            let port = input.port(self.awaited.start);
            while port.get_batch().is_some() {}
            if !port.is_ended() {
                return Ok(Flow::NeedPort(self.awaited.start));
            }
            self.awaited.start += 1;
        }
        let port = input.port(0);
        match port.get_batch() {
            Some(rows) => output.put_batch(rows).map(|()| Flow::Continue),
            None => Ok(if port.is_ended() { Flow::Done } else { Flow::NeedPort(0) }),
        }
    }
}
