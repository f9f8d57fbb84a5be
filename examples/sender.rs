//! Feeds a running transformation through a sender, as a service's request handlers would.
//!
//! ```sh
//! cargo run --example sender
//! ```

use samovar::steps::{GroupBy, WriteCsv, channel};
use samovar::{Result, Transformation};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
struct Request {
    path: String,
    millis: u32,
}

#[tokio::main]
async fn main() -> Result<()> {
    let (feed, requests) = channel(64);
    let timings =
        GroupBy::new(["path"]).aggregate("requests", "count(*)").aggregate("worst", "max(millis)");
    let run = Transformation::new("timings")
        .step("requests", requests)
        .step("timings", timings)
        .step("report", WriteCsv::new("-"))
        .execute()
        .await?;

    for (path, millis) in [("/", 12), ("/cart", 48), ("/", 9), ("/pay", 310), ("/cart", 51)] {
        // Waits while the run is behind.
        feed.send(Request { path: path.to_owned(), millis }).await?;
    }
    // A feed that is only dropped fails the run, since its producer may have died halfway.
    feed.finish();

    run.wait_until_finished().await?;
    Ok(())
}
