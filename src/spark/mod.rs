//! A transformation on Apache Spark, which schedules, shuffles and retries, and never sees a row.
//!
//! The `driver` cuts the plan into fragments, and has a `session` of PySpark run them one after
//! another. Each task starts this binary as a `worker`, and sends it a `request`. Rows travel in
//! `envelope`s, which a task's `edges` open and fill. The last fragment, which commits, is the
//! driver's own.

mod driver;
mod edges;
mod envelope;
mod ranges;
mod request;
mod session;
mod stages;
mod tally;
mod worker;

pub(crate) use driver::run;
pub(crate) use session::Cluster;
pub(crate) use stages::diagram;
pub(crate) use worker::work;

use chrono::Utc;
use tokio_util::sync::CancellationToken;

use crate::definition::Transformation;
use crate::error::{Error, Result};
use crate::plan::{Cut, Measures, Plan};
use crate::step::{Purpose, Scale};

/// Gives `then` the plan of a transformation, and its cut into tasks of about `task_size` bytes.
async fn with_cut<T>(
    transformation: &Transformation,
    purpose: Purpose,
    task_size: u64,
    cancel: &CancellationToken,
    then: impl AsyncFnOnce(&Plan, Measures, Cut) -> Result<T>,
) -> Result<T> {
    let mut transformation = transformation.clone();
    transformation.settings.scale = Scale::Cluster;
    let native = transformation.native(purpose, None, cancel).await?;
    if native.log_tables.is_some() {
        let error = Error::invalid("a run on Spark cannot have log tables");
        return Err(error.help("remove them; `--report` has the counters"));
    }
    let native = native.after_set_up(purpose, cancel).await?;
    let plan = native.plan(purpose, &native.settings.store(), Utc::now(), None, cancel).await?;
    let measures = tokio::task::block_in_place(|| Measures::of(&plan, rand::random(), task_size))?;
    let cut = Cut::new(&plan, &measures, 0)?;
    then(&plan, measures, cut).await
}
