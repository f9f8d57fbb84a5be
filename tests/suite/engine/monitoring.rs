//! Events, and what a monitor sees.

use std::time::Duration;

use futures::StreamExt;
use samovar::job::entries;
use samovar::steps::{Compute, Filter, Log, Select};
use samovar::{Checkpoints, Job, Monitor, RunEvent, Status, StepStatus, Transformation};

use super::support::{Fault, endless, finishes, numbers, probe, until_idle};

const NEVER: Duration = Duration::MAX;

fn rows_on_hops(monitor: &Monitor) -> Vec<u64> {
    monitor.diagram().hops.iter().map(|hop| hop.rows).collect()
}

#[tokio::test]
async fn events_follow_a_run_to_its_end() {
    let folder = tempfile::tempdir().unwrap();
    let checkpoints = Checkpoints::new(folder.path()).every(NEVER);
    let run = endless().checkpoints(checkpoints).execute().await.unwrap();
    let mut events = run.events(NEVER);
    let mut until = async |is_it: fn(&RunEvent) -> bool| {
        while !is_it(&finishes(events.next()).await.unwrap()) {}
    };
    until(|it| matches!(it, RunEvent::Status(Status::Running))).await;
    until(|it| matches!(it, RunEvent::Step { status: StepStatus::Running, .. })).await;
    run.checkpoint().await.unwrap();
    until(|it| matches!(it, RunEvent::Checkpoint(_))).await;
    run.pause();
    until(|it| matches!(it, RunEvent::Status(Status::Paused))).await;
    drop(run);
    until(|it| matches!(it, RunEvent::Ended(report) if report.status == Status::Cancelled)).await;
    assert!(events.next().await.is_none());
}

#[tokio::test(start_paused = true)]
async fn progress_comes_at_the_interval() {
    let run = endless().step("stuck", probe(Fault::HangsIn("rows")).0).execute().await.unwrap();
    let times = run.events(Duration::from_secs(5)).filter_map(async |event| match event {
        RunEvent::Progress(report) => Some(report.elapsed.as_secs()),
        _ => None,
    });
    assert_eq!(times.take(3).collect::<Vec<_>>().await, [5, 10, 15]);
}

#[tokio::test]
async fn a_late_reader_sees_the_end() {
    let run = numbers(10).execute().await.unwrap();
    run.wait_until_finished().await.unwrap();
    let events: Vec<_> = run.events(NEVER).collect().await;
    let Some(RunEvent::Ended(report)) = events.last() else { panic!("{events:?}") };
    assert_eq!(report.counters("numbers").written, 10);
}

#[tokio::test]
async fn hops_count_their_rows_however_they_are_wired() {
    for chaining in [true, false] {
        let monitor = Monitor::new();
        let transformation = numbers(100)
            .step("some", Filter::new("n <= 7"))
            .step("dealer", Compute::new().field("m", "n + 1"))
            .distribute()
            .step("first", Select::all())
            .step("second", Select::all())
            .from(["dealer"])
            .step("others", Select::all())
            .from(["some.false"]);
        transformation.chaining(chaining).monitor(&monitor).run().await.unwrap();
        assert_eq!(rows_on_hops(&monitor), [100, 7, 4, 3, 93]);
        assert_eq!(monitor.diagram().hops[4].port, "false");
    }
}

#[tokio::test(start_paused = true)]
async fn the_hop_into_a_stuck_step_is_full() {
    let monitor = Monitor::new();
    let stuck =
        endless().step("stuck", probe(Fault::HangsIn("rows")).0).step("after", Select::all());
    let _run = stuck.chaining(false).monitor(&monitor).execute().await.unwrap();
    until_idle().await;
    let hops = monitor.diagram().hops;
    assert_eq!((hops[0].fill, hops[0].queued, hops[1].fill), (1.0, 64, 0.0));
}

#[tokio::test]
async fn samples_and_the_log_are_bounded_and_hide_secrets() {
    let yaml = "
        params: { api_token: ~ }
        steps:
          - generate: 3000
          - name: divide
            compute: { inverse: 1 / (n - 1), key: '${api_token}' }
          - log: {}
          - from: divide.errors
            log: {}";
    let monitor = Monitor::new();
    let transformation = Transformation::parse(yaml).unwrap().monitor(&monitor);
    transformation.set_param("api_token", "tea-for-two").run().await.unwrap();
    let (samples, log) = (monitor.samples(), monitor.log());
    let rows =
        |port| &samples.iter().find(|it| it.step == "divide" && it.port == port).unwrap().rows;
    assert_eq!((rows("").len(), rows("errors").len(), log.len()), (20, 1, 1000));
    let shown = format!("{samples:?} {log:?}");
    assert!(shown.contains("********") && !shown.contains("tea-for-two"));
}

#[tokio::test]
async fn a_job_shows_its_entries_and_their_children() {
    let monitor = Monitor::new();
    let job = Job::new("job")
        .entry("load", entries::Run::transformation(numbers(5).step("show", Log::new())))
        .entry("tell", entries::Log::new("loaded"));
    let run = job.monitor(&monitor).execute().await.unwrap();
    let events: Vec<_> = finishes(run.events(NEVER).collect()).await;
    let is_told = |event: &RunEvent<_>| matches!(event, RunEvent::Step { name, status: StepStatus::Finished, .. } if name == "tell");
    assert!(events.iter().any(is_told));
    assert!(matches!(events.last(), Some(RunEvent::Ended(it)) if it.status == Status::Finished));
    assert_eq!(rows_on_hops(&monitor.child("load").unwrap()), [5]);
    assert_eq!(monitor.job().unwrap().report().entries[1].runs, 1);
    assert!(monitor.log().iter().any(|line| line.text == "loaded"));
}

#[cfg(feature = "kettle")]
#[tokio::test]
async fn kettles_steps_are_drawn_whole_and_in_their_places() {
    let monitor = Monitor::new();
    let file = samovar::kettle::Project::new().load("tests/fixtures/monitor/orders.ktr").unwrap();
    let folder = tempfile::tempdir().unwrap();
    let file = file.set_param("out", folder.path().display());
    file.set_param("rows", 1000).monitor(&monitor).run().await.unwrap();
    let diagram = monitor.diagram();
    assert_eq!(diagram.nodes.len(), 40);
    assert!(diagram.nodes.iter().all(|node| node.position.is_some()));
    assert_eq!(diagram.hops[0].rows, 1000);
}
