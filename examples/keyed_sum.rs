//! A running sum for each of 100,000 keys, with a checkpoint a second. Prints records a second.
//! It is the job of `benches/peers/flink/KeyedSum.java`.
//!
//! `cargo run --release --example keyed_sum -- [RECORDS] [--no-checkpoints]`

use std::time::{Duration, Instant};

use samovar::steps::{Generate, Keyed, filter, for_each, map, process};
use samovar::{Checkpoints, Transformation};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
struct Entry {
    account: i64,
    amount: i64,
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut arguments: Vec<String> = std::env::args().skip(1).collect();
    let is_checkpointed = arguments.extract_if(.., |it| it == "--no-checkpoints").count() == 0;
    let records: u64 = arguments.first().map_or(Ok(1_000_000), |count| count.parse())?;

    let running_sum = process(
        |entry: &Entry| entry.account,
        |entry, key: &mut Keyed<i64, i64, Entry>| {
            *key.state() += entry.amount;
            let amount = *key.state();
            key.emit(Entry { amount, ..entry });
            Ok(())
        },
    );
    let mut job = Transformation::new("keyed sum")
        .step("numbers", Generate::new(records))
        .step("entries", map(|n: i64| Entry { account: n * 7919 % 100_000, amount: n % 1000 }))
        .step("most", filter(|entry: &Entry| entry.amount % 10 != 0))
        .step("sums", running_sum)
        .step("discard", for_each(|_: Entry| {}));
    let folder = tempfile::tempdir()?;
    if is_checkpointed {
        job = job.checkpoints(Checkpoints::new(folder.path()).every(Duration::from_secs(1)));
    }

    let start = Instant::now();
    job.run().await?;
    println!("{:.0}", records as f64 / start.elapsed().as_secs_f64());
    Ok(())
}
