//! Two ways to end an endless run: the host's token cancels it, and a safe stop lets it drain.
//!
//! ```sh
//! cargo run --example cancellation
//! ```

use std::time::Duration;

use samovar::steps::{Generate, GroupBy, for_each};
use samovar::{CancellationToken, Result, Transformation};
use tokio::time::sleep;

const A_WHILE: Duration = Duration::from_millis(100);

#[tokio::main]
async fn main() -> Result<()> {
    let count = Transformation::new("count")
        .step("events", Generate::endless())
        .step("total", GroupBy::all().aggregate("events", "count(*)"))
        .step("report", for_each(|events: u64| println!("counted {events} events")));

    // One token can serve every run of a service. Rows under way are dropped: nothing is counted.
    let shutdown = CancellationToken::new();
    let run = count.clone().cancelled_by(shutdown.clone()).execute().await?;
    sleep(A_WHILE).await;
    shutdown.cancel();
    if let Err(error) = run.wait_until_finished().await {
        println!("parent token: {error}");
    }

    // The source ends as if it had run dry, so the total comes out and the run succeeds.
    let run = count.execute().await?;
    sleep(A_WHILE).await;
    run.safe_stop();
    println!("safe stop: {:?}", run.wait_until_finished().await?.status);
    Ok(())
}
