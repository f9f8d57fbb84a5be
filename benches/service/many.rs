//! Many small runs: at once, and one after another.

use std::sync::mpsc::sync_channel;
use std::time::{Duration, Instant};

use futures::{StreamExt, TryStreamExt, stream};
use samovar::steps::{Compute, Filter, Generate, GroupBy, ReadCsv, Sort, WriteCsv, channel, map};
use samovar::{Engine, Result, Transformation};

use crate::process::Held;

/// As a service's requests would be.
const AT_ONCE: usize = 16;

/// Five steps, of which the first is `source`.
fn five_steps() -> Transformation {
    Transformation::new("five steps")
        .step("source", Generate::new(10).field("value"))
        .step("doubled", Compute::new().field("value", "value * 2"))
        .step("kept", Filter::new("value % 3 <> 0"))
        .step("next", Compute::new().field("value", "value + 1"))
        .step("negated", map(|value: i64| -value))
}

/// Each has had one row through, and waits for more. A sixth step hands the rows over.
pub async fn alive(is_chained: bool) -> Result<()> {
    const RUNS: usize = 10_000;
    let (steps, mut runs) = (five_steps().chaining(is_chained), Vec::with_capacity(RUNS));
    let mut one = None;
    for _ in 0..RUNS {
        let (feed, source) = channel::<i64>(16);
        let mut rows = steps.clone().replace("source", source).stream::<i64>().await?;
        feed.send(1).await?;
        assert_eq!(rows.try_next().await?, Some(-3));
        runs.push((feed, rows));
        one.get_or_insert_with(Held::now);
    }
    report_alive(if is_chained { "chained" } else { "unchained" }, RUNS, one.unwrap());
    Ok(())
}

/// The least that a thread for each step takes: a thread, and a bounded channel of integers.
pub async fn alive_as_threads() -> Result<()> {
    // Linux's default limit on memory maps allows a process about 16,000 of Rust's threads.
    const RUNS: usize = 2_000;
    let (mut runs, mut one) = (Vec::with_capacity(RUNS), None);
    for _ in 0..RUNS {
        let (feed, mut rows) = sync_channel::<i64>(16);
        for _ in 0..5 {
            let (sender, receiver) = sync_channel(16);
            let input = std::mem::replace(&mut rows, receiver);
            std::thread::spawn(move || input.iter().try_for_each(|value| sender.send(value + 1)));
        }
        feed.send(0).unwrap();
        assert_eq!(rows.recv(), Ok(5));
        runs.push((feed, rows));
        one.get_or_insert_with(Held::now);
    }
    report_alive("a thread for each step", RUNS, one.unwrap());
    Ok(())
}

fn report_alive(how: &str, runs: usize, one: Held) {
    let all = Held::now();
    let each = (all.resident_kib - one.resident_kib) as f64 / (runs - 1) as f64;
    println!(
        "{runs} alive, {how}: {each:.1} KiB each; {} threads, and {} for one",
        all.threads, one.threads
    );
}

/// Each is of five steps and ten rows.
pub async fn small_runs() -> Result<()> {
    const RUNS: usize = 50_000;
    let engine = Engine::new().max_runs(AT_ONCE);
    let totals = GroupBy::all().aggregate("value", "sum(value)");
    let grouped = five_steps().replace("kept", totals).replace("negated", Sort::new(["value"]));
    for (name, steps) in [("stateless", five_steps()), ("with a group and a sort", grouped)] {
        let steps = std::sync::Arc::new(steps.engine(&engine));
        steps.check().await?;
        let start = Instant::now();
        in_tasks(RUNS, |_| {
            let steps = std::sync::Arc::clone(&steps);
            async move { assert_eq!(steps.run().await.unwrap().counters("source").written, 10) }
        })
        .await;
        println!("small runs, {name}: {:.0} a second", RUNS as f64 / start.elapsed().as_secs_f64());
    }
    Ok(())
}

/// Of ten runs, one fails, one panics, one is dropped unstarted, one is dropped while it runs, and
/// one reads and writes a file.
pub async fn soak() -> Result<()> {
    std::panic::set_hook(Box::new(|_| {}));
    let (engine, folder) = (Engine::new().max_runs(AT_ONCE), tempfile::tempdir()?);
    let path = folder.path().display();
    std::fs::write(format!("{path}/in.csv"), "value\n1\n2\n")?;
    let steps = five_steps().engine(&engine);
    let files = steps.clone().replace("source", ReadCsv::new(format!("{path}/in.csv")));
    let files = files.step("file", WriteCsv::new(format!("{path}/out.csv")));
    let one = |number: usize| {
        let steps =
            if number % 10 == 4 { &files } else { &steps }.clone().chaining(number % 20 < 10);
        async move {
            let failing = Compute::new().field("value", "value / (value - value)");
            let panicking = map(|value: i64| [value][value as usize]);
            match number % 10 {
                0 => assert!(steps.replace("next", failing).run().await.is_err()),
                1 => assert!(steps.replace("next", panicking).run().await.is_err()),
                2 => drop(steps.prepare_execution().await.unwrap()),
                3 => {
                    let endless = steps.replace("source", Generate::endless().field("value"));
                    endless.batch_size(16).stream::<i64>().await.unwrap().next().await;
                }
                _ => drop(steps.run().await.unwrap()),
            }
        }
    };
    for round in 1..=10 {
        in_tasks(10_000, one).await;
        while engine.running() > 0 {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        if [1, 5, 10].contains(&round) {
            println!("after {} runs: {}", round * 10_000, Held::now());
        }
    }
    assert_eq!(std::fs::read_dir(folder.path())?.count(), 2);
    Ok(())
}

async fn in_tasks<F: Future<Output = ()> + Send + 'static>(
    count: usize,
    work: impl Fn(usize) -> F,
) {
    let tasks = stream::iter(0..count).map(|number| tokio::spawn(work(number)));
    tasks.buffer_unordered(AT_ONCE).try_collect::<()>().await.expect("a run ended wrongly");
}
