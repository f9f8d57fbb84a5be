//! How soon things happen: in a run, and in the host while a run takes every core.

use std::time::{Duration, Instant};

use futures::TryStreamExt;
use samovar::steps::{Compute, Filter, Generate, WriteCsv, channel};
use samovar::{Result, Transformation};
use tempfile::TempDir;
use tokio::time::sleep;

const ORDERS: u64 = 10_000_000;
const JOBS: [&str; 2] = ["rollup", "sort"];

/// From a sender, through three steps that are a task each, to a stream. A thread sends a row every
/// 100 µs, which holds the time when it was sent.
pub async fn latency() -> Result<()> {
    const ROWS: u32 = 100_000;
    let ((feed, source), start) = (channel::<i64>(1024), Instant::now());
    let mut rows = Transformation::new("latency")
        .chaining(false)
        .step("source", source)
        .step("more", Compute::new().field("value", "value + 1"))
        .step("kept", Filter::new("value > 0"))
        .step("less", Compute::new().field("value", "value - 1"))
        .stream::<i64>()
        .await?;
    let first = Instant::now();
    std::thread::spawn(move || {
        for row in 0..ROWS {
            std::thread::sleep((Duration::from_micros(100) * row).saturating_sub(first.elapsed()));
            futures::executor::block_on(feed.send(start.elapsed().as_nanos() as i64)).unwrap();
        }
        feed.finish();
    });
    let mut times = Vec::with_capacity(ROWS as usize);
    while let Some(sent) = rows.try_next().await? {
        times.push(start.elapsed() - Duration::from_nanos(sent as u64));
    }
    let rate = times.len() as f64 / first.elapsed().as_secs_f64();
    println!("latency at {rate:.0} rows a second: {}", spread(times));
    Ok(())
}

/// How much longer than a millisecond a host's task sleeps. tokio's timer itself adds about one.
pub async fn timers() -> Result<()> {
    let data = orders().await?;
    let idle = lateness(sleep(Duration::from_secs(1))).await.1;
    println!("a timer is late, with no run: {}", spread(idle));
    for name in JOBS {
        let (job, mut times) = (job(name, &data)?, Vec::new());
        for _ in 0..3 {
            let job = job.clone();
            let (ended, late) = lateness(tokio::spawn(async move { job.run().await })).await;
            ended??;
            times.extend(late);
        }
        println!("a timer is late, during {name}: {}", spread(times));
    }
    Ok(())
}

async fn lateness<T>(work: impl Future<Output = T>) -> (T, Vec<Duration>) {
    const NAP: Duration = Duration::from_millis(1);
    let (mut work, mut times) = (std::pin::pin!(work), Vec::new());
    loop {
        let start = Instant::now();
        tokio::select! {
            () = sleep(NAP) => times.push(start.elapsed() - NAP),
            done = &mut work => return (done, times),
        }
    }
}

/// From `kill_all_no_wait` until all has been cleaned up, at moments spread over a run.
pub async fn cancelling() -> Result<()> {
    const MOMENTS: u32 = 15;
    let data = orders().await?;
    for name in JOBS {
        let (job, mut times) = (job(name, &data)?, Vec::new());
        let whole = job.run().await?.elapsed;
        for moment in 0..MOMENTS {
            let run = job.execute().await?;
            sleep(whole * moment / MOMENTS).await;
            let start = Instant::now();
            run.kill_all_no_wait();
            times.extend(run.wait_until_finished().await.is_err().then(|| start.elapsed()));
        }
        println!("cancelling {name}: {}", spread(times));
    }
    Ok(())
}

fn job(name: &str, data: &TempDir) -> Result<Transformation> {
    let job =
        Transformation::load(format!("{}/benches/jobs/{name}.yaml", env!("CARGO_MANIFEST_DIR")))?;
    let output = data.path().join("output.csv");
    Ok(job.set_param("data", data.path().display()).set_param("output", output.display()))
}

/// A folder with an `orders.csv` that has the columns which the jobs use.
async fn orders() -> Result<TempDir> {
    let folder = tempfile::tempdir()?;
    let columns = Compute::new()
        .field("ordered_at", "to_timestamp_seconds(1767225600 + order_id * 7919 % 31536000)")
        .field("status", "CASE WHEN order_id % 9 = 0 THEN 'cancelled' ELSE 'shipped' END")
        .field("country", "'C' || (order_id * 31 % 23)")
        .field("category", "'category ' || (order_id * 17 % 13)")
        .field("quantity", "1 + order_id % 12")
        .field("unit_price", "(order_id * 613 % 99991) / 100.0")
        .field("discount", "(order_id % 5) / 20.0");
    Transformation::new("orders")
        .step("ids", Generate::new(ORDERS).field("order_id"))
        .step("columns", columns)
        .step("file", WriteCsv::new(folder.path().join("orders.csv").display().to_string()))
        .run()
        .await?;
    Ok(folder)
}

fn spread(mut times: Vec<Duration>) -> String {
    times.sort();
    let at = |percent: usize| times[(times.len() * percent).div_ceil(100) - 1];
    format!("median {:.2?}, p99 {:.2?}, most {:.2?} of {}", at(50), at(99), at(100), times.len())
}
