//! A job that runs a small transformation once for each of 10,000 rows.
//!
//! ```sh
//! cargo bench --bench each_row
//! ```
//!
//! The child is in YAML, and then in Kettle's format. Memory is the process's resident size after a
//! tenth of the rows and at the end, where the system says.

use std::sync::{Arc, OnceLock};

use samovar::job::{EntryReport, JobListener};
use samovar::{Job, Result, async_trait};

const ROWS: u64 = 10_000;

/// Notes the memory once the job has warmed up.
struct Gauge(Arc<OnceLock<String>>);

#[async_trait]
impl JobListener for Gauge {
    async fn entry_started(&self, entry: &EntryReport) -> Result<()> {
        if entry.runs == ROWS / 10 {
            self.0.get_or_init(memory);
        }
        Ok(())
    }
}

fn memory() -> String {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    status.lines().find_map(|it| it.strip_prefix("VmRSS:")).unwrap_or("unknown").trim().to_owned()
}

#[tokio::main]
async fn main() -> Result<()> {
    let job = Job::load(concat!(env!("CARGO_MANIFEST_DIR"), "/benches/each_row/job.yaml"))?;
    for child in ["child.yaml", "child.ktr"] {
        let early = Arc::default();
        let job = job.clone().set_param("rows", ROWS).set_param("child", child);
        let report = job.listener(Gauge(Arc::clone(&early))).run().await?;
        assert_eq!(report.entry("each").map(|entry| entry.runs), Some(ROWS));
        let (time, early) = (report.elapsed, early.get_or_init(memory));
        println!("{child}: {ROWS} runs in {time:.2?}; memory {early}, then {}", memory());
    }
    Ok(())
}
