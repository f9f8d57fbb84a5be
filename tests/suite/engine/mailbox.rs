//! The mailbox executor, and what `Flow::Yield` holds back.

use std::sync::Arc;

use samovar::step::{MailboxExecutor, StepConfig};
use samovar::steps::{Limit, channel, custom};
use samovar::{Context, Error, Flow, Input, Output, Result, Step, Transformation};

use super::support::*;

/// Passes rows on, and then asks for `flow`.
struct Addressee {
    flow: Flow,
    addresses: Addresses,
}

#[derive(Clone)]
struct Addresses(Journal<MailboxExecutor<Addressee>>);

impl Addresses {
    fn only(&self) -> MailboxExecutor<Addressee> {
        self.0.entries().remove(0)
    }
}

fn addressee(flow: Flow) -> (impl StepConfig, Addresses) {
    let addresses = Addresses(Journal::new());
    let own = addresses.clone();
    (custom(move || Addressee { flow, addresses: own.clone() }).pure(), addresses)
}

impl Step for Addressee {
    async fn init(&mut self, context: &mut Context) -> Result<()> {
        self.addresses.0.add(context.mailbox::<Self>()?);
        Ok(())
    }

    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        input.get_batch().map_or(Ok(()), |batch| output.put_batch(batch))?;
        Ok(self.flow)
    }
}

fn send_note(to: &Addresses, notes: &Journal<&'static str>, note: &'static str) {
    let notes = notes.clone();
    let letter = move |_: &mut Addressee, _: &mut Output| {
        notes.add(note);
        Ok(())
    };
    to.only().execute(letter).unwrap();
}

#[tokio::test(start_paused = true)]
async fn mail_is_read_in_order_while_the_step_is_back_pressured() {
    let ((step, address), notes) = (addressee(Flow::NeedInput), Journal::new());
    let stuck = endless().step("step", step).step("stuck", probe(Fault::HangsIn("rows")).0);
    let run = stuck.chaining(false).execute().await.unwrap();
    until_idle().await;
    let before = run.report().counters("step");

    send_note(&address, &notes, "first");
    send_note(&address, &notes, "second");
    until_idle().await;
    assert_eq!(notes.entries(), ["first", "second"]);
    assert_eq!(run.report().counters("step"), before);
}

#[tokio::test(start_paused = true)]
async fn a_yielding_step_holds_back_only_upstream_mail() {
    let (upstream, to_upstream) = addressee(Flow::NeedInput);
    let (yielding, to_yielding) = addressee(Flow::Yield);
    let (downstream, to_downstream) = addressee(Flow::NeedInput);
    let ((_feed, source), notes) = (channel::<i64>(1), Journal::new());
    let chain = Transformation::new("yield").step("source", source).step("up", upstream);
    let _run = chain.step("yields", yielding).step("down", downstream).execute().await.unwrap();
    until_idle().await;

    send_note(&to_upstream, &notes, "upstream");
    send_note(&to_downstream, &notes, "downstream");
    until_idle().await;
    assert_eq!(notes.entries(), ["downstream"]);

    let go_on = |step: &mut Addressee, _: &mut Output| {
        step.flow = Flow::NeedInput;
        Ok(())
    };
    to_yielding.only().execute(go_on).unwrap();
    until_idle().await;
    assert_eq!(notes.entries(), ["downstream", "upstream"]);
}

#[tokio::test(start_paused = true)]
async fn a_step_does_not_end_before_its_futures_have() {
    let ((step, address), seen) = (addressee(Flow::NeedInput), Journal::<i64>::new());
    let steps = numbers(2).step("step", step).step("seen", seen.sink());
    let prepared = steps.prepare_execution().await.unwrap();
    address.only().spawn(until_idle(), |_, (), output| output.put_row([99.into()]));
    finishes(prepared.start().wait_until_finished()).await.unwrap();

    assert_eq!(seen.entries(), [1, 2, 99]);
    assert!(address.only().execute(|_, _| Ok(())).is_err());
}

#[tokio::test]
async fn a_letter_that_fails_or_a_future_that_panics_fails_the_step() {
    let fails: fn(MailboxExecutor<Addressee>) =
        |mailbox| mailbox.execute(|_, _| Err(Error::new("broken"))).unwrap();
    let panics: fn(MailboxExecutor<Addressee>) =
        |mailbox| mailbox.spawn(async { panic!("broken") }, |_, (), _| Ok(()));
    for send in [fails, panics] {
        let (step, address) = addressee(Flow::NeedInput);
        let run = endless().step("step", step).execute().await.unwrap();
        send(address.only());

        let error = finishes(run.wait_until_finished()).await.unwrap_err();
        assert_eq!(error.step(), Some("step"));
        assert_mentions(&error, "broken");
    }
}

#[tokio::test]
async fn futures_are_dropped_when_no_step_wants_more_rows() {
    let ((step, address), held) = (addressee(Flow::NeedInput), Arc::new(()));
    let limited = endless().step("step", step).step("first", Limit::new(1));
    let prepared = limited.prepare_execution().await.unwrap();
    let holder = Arc::clone(&held);
    let never = async move {
        let _holder = holder;
        std::future::pending().await
    };
    address.only().spawn(never, |_, (), _| Ok(()));
    finishes(prepared.start().wait_until_finished()).await.unwrap();

    assert_eq!(Arc::strong_count(&held), 1);
}
