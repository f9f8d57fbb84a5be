//! The order of listeners, and listeners that go wrong.

use samovar::{
    Error, Report, Result, Status, StepListener, StepReport, TransformationListener, async_trait,
};

use super::support::*;

struct Listener(Journal<String>, Fault);

impl Listener {
    fn hear(&self, event: String) -> Result<()> {
        self.0.add(&event);
        match self.1 {
            Fault::FailsIn(start) if event.starts_with(start) => Err(Error::new("refused")),
            Fault::PanicsIn(start) if event.starts_with(start) => panic!("broken"),
            _ => Ok(()),
        }
    }
}

#[async_trait]
impl TransformationListener for Listener {
    async fn started(&self, _: &Report) -> Result<()> {
        self.hear("started".into())
    }

    async fn stopped(&self, _: &Report) -> Result<()> {
        self.hear("stopped".into())
    }

    async fn finished(&self, report: &Report) -> Result<()> {
        self.hear(format!("finished as {:?}", report.status))
    }
}

#[async_trait]
impl StepListener for Listener {
    async fn step_started(&self, step: &StepReport) -> Result<()> {
        self.hear(format!("{} started", step.name))
    }

    async fn step_finished(&self, step: &StepReport) -> Result<()> {
        self.hear(format!("{} finished with {}", step.name, step.counters))
    }
}

#[tokio::test]
async fn listeners_hear_the_run_around_its_steps() {
    let events = Journal::new();
    let listener = || Listener(events.clone(), Fault::None);
    let transformation = numbers(3).step("sink", probe(Fault::None).0);
    transformation.listener(listener()).step_listener(listener()).run().await.unwrap();

    let expected = [
        "started",
        "numbers started",
        "sink started",
        "numbers finished with I=0, O=0, R=0, W=3, U=0, E=0",
        "sink finished with I=0, O=0, R=3, W=3, U=0, E=0",
        "finished as Finished",
    ];
    assert_eq!(events.entries(), expected);
}

#[tokio::test]
async fn both_kinds_of_stop_are_heard_once() {
    for (stop, last) in [
        (samovar::Run::safe_stop as fn(&_), "finished as Finished"),
        (samovar::Run::kill_all_no_wait, "finished as Cancelled"),
    ] {
        let events = Journal::new();
        let heard = endless().listener(Listener(events.clone(), Fault::None));
        let mut rows = heard.stream::<i64>().await.unwrap();
        futures::StreamExt::next(&mut rows).await;
        stop(rows.run());
        stop(rows.run());
        finishes(futures::StreamExt::count(rows)).await;
        assert_eq!(events.entries(), ["started", "stopped", last]);
    }
}

#[tokio::test]
async fn a_bad_listener_silences_no_other_and_the_first_error_is_returned() {
    let events = Journal::new();
    let run = numbers(3)
        .listener(Listener(Journal::new(), Fault::PanicsIn("finished")))
        .listener(Listener(Journal::new(), Fault::FailsIn("finished")))
        .listener(Listener(events.clone(), Fault::None))
        .execute()
        .await
        .unwrap();

    assert_mentions(&finishes(run.wait_until_finished()).await.unwrap_err(), "panicked: broken");
    assert_eq!(events.entries().len(), 2);
    assert_eq!(run.report().status, Status::Failed);
}

#[tokio::test]
async fn a_listener_that_fails_at_the_start_keeps_every_row_from_moving() {
    let (step, calls) = probe(Fault::None);
    let refuses = Listener(Journal::new(), Fault::FailsIn("started"));

    assert_mentions(&failure(&numbers(3).step("probe", step).listener(refuses)).await, "refused");
    assert_eq!(calls.entries(), ["init", "dispose failed"]);
}

#[tokio::test]
async fn a_step_listener_that_panics_fails_the_run_and_every_copy_is_still_heard() {
    let heard = Journal::<(String, usize)>::new();
    let journal = heard.clone();
    let transformation = numbers(3)
        .step("probe", probe(Fault::None).0)
        .copies(2)
        .step_listener(Listener(Journal::new(), Fault::PanicsIn("numbers finished")))
        .on_step_finished(move |step| journal.add((step.name.clone(), step.copy)));

    assert_mentions(&failure(&transformation).await, "a listener failed");
    let expected = [("numbers".into(), 0), ("probe".into(), 0), ("probe".into(), 1)];
    assert_eq!(sorted(heard.entries()), expected);
}
