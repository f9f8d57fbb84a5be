//! How long a checkpoint takes behind a slow sink, in each exactly-once mode.
//!
//! ```sh
//! cargo bench --bench checkpoints
//! ```
//!
//! Rows go through a shuffle into a sink that needs a millisecond for each hundred of them. All
//! settings are the defaults, and the checkpoints go to a temporary folder.

use std::time::{Duration, Instant};

use samovar::steps::{Compute, Generate, custom};
use samovar::{CheckpointMode, Checkpoints, Flow, Input, Output, Result, Step, Transformation};

const CHECKPOINTS: usize = 9;

struct SlowSink;

impl Step for SlowSink {
    async fn process_row(&mut self, input: &mut Input, _: &mut Output) -> Result<Flow> {
        for _ in 0..100 {
            if input.get_row().is_none() {
                return Ok(Flow::NeedInput);
            }
        }
        tokio::time::sleep(Duration::from_millis(1)).await;
        Ok(Flow::Continue)
    }
}

async fn median_time(mode: CheckpointMode) -> Result<Duration> {
    let folder = tempfile::tempdir()?;
    let run = Transformation::new("slow sink")
        .step("numbers", Generate::endless())
        .step("keyed", Compute::new().field("key", "n % 1000"))
        .copies(2)
        .partition_by(["n"])
        .step("sink", custom(|| SlowSink).resumable())
        .checkpoints(Checkpoints::new(folder.path()).mode(mode).every(Duration::MAX))
        .execute()
        .await?;
    let mut times = Vec::new();
    for _ in 0..CHECKPOINTS {
        tokio::time::sleep(Duration::from_millis(500)).await;
        let start = Instant::now();
        run.checkpoint().await?;
        times.push(start.elapsed());
    }
    run.kill_all_no_wait();
    _ = run.wait_until_finished().await;
    times.sort();
    Ok(times[CHECKPOINTS / 2])
}

#[tokio::main]
async fn main() -> Result<()> {
    let aligned = median_time(CheckpointMode::Aligned).await?;
    let unaligned = median_time(CheckpointMode::Unaligned).await?;
    let ratio = aligned.as_secs_f64() / unaligned.as_secs_f64();
    println!("aligned {aligned:.1?}, unaligned {unaligned:.1?}: {ratio:.0}x sooner");
    Ok(())
}
