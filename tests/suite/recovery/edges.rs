//! Corners in which a restore could lose rows, or never end.

use std::time::Duration;

use samovar::CheckpointMode::{Aligned, AtLeastOnce};
use samovar::steps::{
    Compute, Filter, Generate, Iterate, Join, JoinMethod, Limit, Repeat, Watermark, Window, custom,
};
use samovar::{Context, Error, Flow, Input, Output, Result, Step, Transformation};
use tokio_stream::StreamExt;

use super::support::{Ledger, Tripwire, assert_resumes, crash, in_memory, on_demand};

#[tokio::test(start_paused = true)]
async fn a_checkpoint_covers_only_the_rows_that_a_program_has_taken() {
    let checkpoints = on_demand(&in_memory(), Aligned).every(Duration::from_secs(1));
    let numbers = Transformation::new("read")
        .batch_size(10)
        .step("numbers", Generate::new(30))
        .checkpoints(checkpoints);
    let mut stream = numbers.stream::<i64>().await.unwrap();
    for n in 1..=25 {
        assert_eq!(stream.try_next().await.unwrap(), Some(n));
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    let run = stream.run().clone();
    drop(stream);
    run.wait_until_finished().await.unwrap_err();
    let rest = numbers.collect::<i64>().await.unwrap();
    assert!(rest.ends_with(&[26, 27, 28, 29, 30]), "{rest:?}");
}

#[tokio::test(start_paused = true)]
async fn no_watermark_overtakes_the_rows_that_a_spilled_join_has_saved() {
    let timed = |it: Transformation, name: &str| {
        let seconds = Compute::new()
            .field("ts", "to_timestamp_seconds(n)")
            .field("text", "repeat('x', 40) || n");
        it.step(format!("{name} numbers"), Generate::new(1500))
            .step(format!("{name} times"), seconds)
            .step(name, Watermark::new("ts"))
    };
    assert_resumes(1000, |wire| {
        timed(timed(Transformation::new("joined").batch_size(50).memory_limit(1), "table"), "input")
            .step("wire", wire)
            .step("joined", Join::new("table").key("n").field("text"))
            .step("counted", Window::tumbling("1m").aggregate("rows", "count(*)"))
    })
    .await;
}

#[tokio::test]
async fn steps_that_could_not_be_restored_are_refused() {
    let numbers = Transformation::new("refused")
        .step("table", Generate::new(1))
        .step("numbers", Generate::new(1));
    let merged = numbers.clone().step("it", Join::new("table").key("n").method(JoinMethod::Merge));
    let looped = numbers
        .step("loop", Iterate::new())
        .step("it", Limit::new(1))
        .step("again", Repeat::new("loop"));
    for refused in [merged, looped] {
        let error =
            refused.checkpoints(on_demand(&in_memory(), AtLeastOnce)).check().await.unwrap_err();
        assert_eq!(error.step(), Some("it"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_step_whose_input_had_ended_cannot_read_one_that_still_runs() {
    let (storage, wire) = (in_memory(), Tripwire::after(100));
    let reading = |sources: &[&str], wire| {
        let both = Transformation::new("edited")
            .batch_size(10)
            .step("short", Generate::new(1))
            .step("long", Generate::new(1000));
        both.step("wire", wire).step("all", Filter::new("true")).from(sources.to_vec())
    };
    crash(reading(&["short"], wire.clone()), &wire, on_demand(&storage, Aligned)).await;
    let edited =
        reading(&["short", "wire"], Tripwire::none()).checkpoints(on_demand(&storage, Aligned));
    assert_eq!(edited.run().await.unwrap_err().step(), Some("all"));
}

struct RefusesToStart;

impl Step for RefusesToStart {
    async fn init(&mut self, _: &mut Context) -> Result<()> {
        Err(Error::new("no"))
    }

    async fn process_row(&mut self, _: &mut Input, _: &mut Output) -> Result<Flow> {
        Ok(Flow::Done)
    }
}

#[tokio::test(start_paused = true)]
async fn a_fresh_run_that_cannot_start_discards_nothing() {
    let (storage, wire, ledger) = (in_memory(), Tripwire::after(100), Ledger::default());
    let numbers = |wire| {
        Transformation::new("kept")
            .batch_size(10)
            .step("numbers", Generate::new(1000))
            .step("wire", wire)
    };
    crash(numbers(wire.clone()).step("ledger", ledger.sink()), &wire, on_demand(&storage, Aligned))
        .await;
    let refusing =
        numbers(Tripwire::none()).step("refusing", custom(|| RefusesToStart).resumable());
    refusing.checkpoints(on_demand(&storage, Aligned).fresh()).run().await.unwrap_err();
    assert_eq!(storage.list().await.unwrap().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_paused_run_says_at_once_that_it_takes_no_checkpoint() {
    let endless = Transformation::new("paused").step("numbers", Generate::endless());
    let run = endless.checkpoints(on_demand(&in_memory(), Aligned)).execute().await.unwrap();
    run.pause();
    assert_eq!(run.checkpoint().await.unwrap_err().message(), "the run is paused");
}
