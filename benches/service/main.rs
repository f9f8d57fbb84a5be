//! What a service that embeds the library can count on.
//!
//! ```sh
//! cargo bench --bench service             # everything
//! cargo bench --bench service -- latency  # one measure
//! ```
//!
//! Each measure has a process of its own, with one worker thread for each core and the system's
//! allocator. Memory, threads and descriptors are read from Linux's `/proc`.

mod many;
mod neighbours;
mod process;

use std::process::Command;

use futures::FutureExt;
use futures::future::BoxFuture;
use samovar::Result;

type Measure = fn() -> BoxFuture<'static, Result<()>>;

const MEASURES: [(&str, Measure); 8] = [
    ("alive", || many::alive(true).boxed()),
    ("alive_unchained", || many::alive(false).boxed()),
    ("alive_as_threads", || many::alive_as_threads().boxed()),
    ("small_runs", || many::small_runs().boxed()),
    ("soak", || many::soak().boxed()),
    ("latency", || neighbours::latency().boxed()),
    ("timers", || neighbours::timers().boxed()),
    ("cancelling", || neighbours::cancelling().boxed()),
];

#[tokio::main]
async fn main() -> Result<()> {
    let wanted = std::env::args().skip(1).find(|word| !word.starts_with("--"));
    if let Some(wanted) = wanted {
        let found = MEASURES.iter().find(|(name, _)| *name == wanted);
        let (_, measure) = found.expect("there is no such measure");
        // On the thread that blocks, each wake-up would cost a switch of threads.
        return tokio::spawn(measure()).await?;
    }
    for (name, _) in MEASURES {
        assert!(Command::new(std::env::current_exe()?).arg(name).status()?.success());
    }
    Ok(())
}
