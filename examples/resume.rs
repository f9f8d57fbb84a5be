//! A process that dies half-way through a job, and is started again until the job is done.
//!
//! ```sh
//! cargo run --example resume
//! ```

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use samovar::steps::{Compute, Generate, GroupBy, Throttle, WriteCsv};
use samovar::{Checkpoints, Result, Transformation};

/// Takes two seconds, and so can never finish in one life.
async fn work(folder: &Path) -> Result<()> {
    let checkpoints =
        Checkpoints::new(folder.join("checkpoints")).every(Duration::from_millis(100));
    let run = Transformation::new("totals")
        .batch_size(100)
        .step("numbers", Generate::new(10_000))
        .step("slowly", Throttle::new(5000.0))
        .step("parity", Compute::new().field("is_even", "n % 2 = 0"))
        .step(
            "totals",
            GroupBy::new(["is_even"]).aggregate("rows", "count(*)").aggregate("total", "sum(n)"),
        )
        .step("file", WriteCsv::new(folder.join("totals.csv").display().to_string()))
        .checkpoints(checkpoints)
        .execute()
        .await?;

    match run.report().checkpoints.and_then(|it| it.restored_from) {
        Some(id) => println!("resuming from checkpoint {id}"),
        None => println!("starting"),
    }
    match tokio::time::timeout(Duration::from_millis(800), run.wait_until_finished()).await {
        Ok(finished) => finished.map(drop),
        Err(_) => {
            println!("dying, with no time to clean up");
            std::process::exit(1)
        }
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    if let Some(folder) = std::env::args_os().nth(1) {
        return work(Path::new(&folder)).await;
    }
    let folder = tempfile::tempdir()?;
    for _ in 0..20 {
        if Command::new(std::env::current_exe()?).arg(folder.path()).status()?.success() {
            break;
        }
    }
    print!("{}", std::fs::read_to_string(folder.path().join("totals.csv"))?);
    Ok(())
}
