//! Runs one of Kettle's scripts once, for its value.

use serde_json::Value as Json;
use tokio_util::sync::CancellationToken;

use super::engine::{self, DEFAULT_MEMORY, Engine, Host, Source};
use super::kettle;
use crate::error::Result;

pub(crate) struct Evaluation {
    pub script: String,
    /// More of the library. It has `given`, `host`, and all else that the library declares, and
    /// gives the script what it needs with `define(globalThis, { … })`.
    pub prelude: &'static str,
    pub given: Json,
    /// Gets `getVariable` with a name, `setVariable` with a name, a value and Kettle's letter for a
    /// scope, and whatever the prelude calls.
    pub host: Host,
    pub paths: kettle::Paths,
}

impl Evaluation {
    /// Gives the value of the last statement. Dropping the future ends the script too.
    pub async fn run(self, kill: &CancellationToken) -> Result<Json> {
        let work = move |engine: &Engine| {
            let given = engine.caught(engine::from_json(&engine.ctx, &self.given))?;
            let library = [kettle::LIBRARY, self.prelude];
            engine.load::<()>(&library, kettle::host(self.host, self.paths, true), given)?;
            let text = kettle::translate(&self.script);
            engine.caught(engine::to_json(&engine.run(&Source { name: "script", text })?))
        };
        engine::start(DEFAULT_MEMORY, kill, work)?.await
    }
}
