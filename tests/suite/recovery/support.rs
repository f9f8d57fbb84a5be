//! Crashing a run at a known point, and resuming it.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use std::time::Duration;

use samovar::object_store::memory::InMemory;
use samovar::step::{Binder, Bound, Snapshot, StepConfig};
use samovar::steps::custom;
use samovar::{
    CheckpointId, CheckpointMode, Checkpoints, Context, ErrorKind, Flow, Input, Output, Result,
    Step, Storage, Transformation, async_trait,
};
use tokio::sync::Notify;

pub const EXACTLY_ONCE: [CheckpointMode; 2] = [CheckpointMode::Aligned, CheckpointMode::Unaligned];

/// Checkpoints in memory, taken only on demand.
pub fn on_demand(storage: &Storage, mode: CheckpointMode) -> Checkpoints {
    Checkpoints::new(storage.clone()).every(Duration::MAX).mode(mode)
}

pub fn in_memory() -> Storage {
    Storage::object_store(InMemory::new())
}

/// A transactional sink. It shows each committed row as its values with commas between them.
#[derive(Clone, Default)]
pub struct Ledger(Arc<Mutex<BTreeMap<usize, String>>>);

impl Ledger {
    pub fn sink(&self) -> impl StepConfig {
        let ledger = self.clone();
        custom(move || LedgerStep {
            ledger: ledger.clone(),
            state: (0, Vec::new()),
            fresh: Vec::new(),
        })
        .resumable()
    }

    pub fn rows(&self) -> Vec<String> {
        self.0.lock().unwrap().values().cloned().collect()
    }
}

struct LedgerStep {
    ledger: Ledger,
    /// How many rows it has numbered, and those that wait for their checkpoint's commit.
    state: (usize, Vec<(CheckpointId, usize, String)>),
    fresh: Vec<String>,
}

impl LedgerStep {
    fn prepare(&mut self, id: CheckpointId) {
        let (count, pending) = &mut self.state;
        for row in self.fresh.drain(..) {
            *count += 1;
            pending.push((id, *count, row));
        }
    }
}

impl Step for LedgerStep {
    async fn init(&mut self, context: &mut Context) -> Result<()> {
        self.state = context.restored().get()?.unwrap_or_default();
        Ok(())
    }

    async fn process_row(&mut self, input: &mut Input, _: &mut Output) -> Result<Flow> {
        let Some(row) = input.get_row() else { return Ok(Flow::NeedInput) };
        self.fresh.push(Vec::from_iter(row.into_iter().map(|value| value.to_string())).join(","));
        Ok(Flow::Continue)
    }

    async fn snapshot(&mut self, to: &mut Snapshot) -> Result<()> {
        self.prepare(to.id());
        to.put(&self.state)
    }

    async fn commit(&mut self, id: CheckpointId) -> Result<()> {
        if id == CheckpointId::END {
            self.prepare(id);
        }
        let due = self.state.1.extract_if(.., |(prepared_at, ..)| *prepared_at <= id);
        self.ledger.0.lock().unwrap().extend(due.map(|(_, number, row)| (number, row)));
        Ok(())
    }
}

/// A step that passes rows on, and at a given count slows down so that a checkpoint falls there.
///
/// From then on it passes one batch a millisecond, which lets barriers through and keeps the run
/// from ending at once.
#[derive(Clone)]
pub struct Tripwire {
    after: usize,
    tripped: Arc<Notify>,
    /// Whether it keeps the run from ending at all.
    holds: Arc<AtomicBool>,
}

impl Tripwire {
    pub fn after(rows: usize) -> Self {
        Self { after: rows, tripped: Arc::default(), holds: Arc::default() }
    }

    /// One that is never reached.
    pub fn none() -> Self {
        Self::after(usize::MAX)
    }

    pub async fn tripped(&self) {
        self.tripped.notified().await;
    }
}

#[async_trait]
impl StepConfig for Tripwire {
    async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
        let wire = self.clone();
        Ok(Bound::new(binder.input())
            .stage(move || TripwireStep { wire: wire.clone(), seen: 0 })
            .resumable())
    }
}

struct TripwireStep {
    wire: Tripwire,
    seen: usize,
}

impl Step for TripwireStep {
    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        if input.is_ended() && self.seen >= self.wire.after && self.wire.holds.load(SeqCst) {
            return Ok(Flow::Wait);
        }
        let Some(rows) = input.get_batch() else { return Ok(Flow::NeedInput) };
        self.seen += rows.num_rows();
        output.put_batch(rows)?;
        if self.seen < self.wire.after {
            return Ok(Flow::NeedInput);
        }
        self.wire.tripped.notify_one();
        Ok(Flow::Sleep(tokio::time::Instant::now() + Duration::from_millis(1)))
    }
}

/// Runs until the wire trips, takes a checkpoint, and kills the run before it has finished.
///
/// Use it with paused time: the wire's waits then last until all other work is done.
pub async fn crash(transformation: Transformation, wire: &Tripwire, checkpoints: Checkpoints) {
    // An aligned barrier may come behind the last rows, and the end would then race the kill.
    wire.holds.store(true, SeqCst);
    let run = transformation.checkpoints(checkpoints).execute().await.unwrap();
    tokio::select! {
        () = wire.tripped() => {}
        ended = run.wait_until_finished() => panic!("the run ended before the wire: {ended:?}"),
    }
    run.checkpoint().await.unwrap();
    run.kill_all_no_wait();
    let ended = run.wait_until_finished().await;
    assert_eq!(
        ended.map(drop).map_err(|it| it.kind()),
        Err(ErrorKind::Cancelled),
        "it ended before the crash"
    );
}

/// The rows of a run that is never interrupted, then those of one for each exactly-once mode that
/// crashes where `build` puts the wire. `build` is given `copies[0]` before the crash, and
/// `copies[1]` after it; a ledger is added after its last step.
pub async fn straight_and_resumed(
    trip_after: usize,
    copies: [u64; 2],
    build: impl Fn(Tripwire, u64) -> Transformation,
) -> (Vec<String>, Vec<Vec<String>>) {
    let with_ledger =
        |wire, copies, ledger: &Ledger| build(wire, copies).step("ledger", ledger.sink());
    let straight = Ledger::default();
    with_ledger(Tripwire::none(), copies[0], &straight).run().await.unwrap();
    let mut resumed = Vec::new();
    for mode in EXACTLY_ONCE {
        let (ledger, wire, storage) = (Ledger::default(), Tripwire::after(trip_after), in_memory());
        crash(with_ledger(wire.clone(), copies[0], &ledger), &wire, on_demand(&storage, mode))
            .await;
        let again = with_ledger(Tripwire::none(), copies[1], &ledger)
            .checkpoints(on_demand(&storage, mode));
        let report = again.run().await.unwrap();
        assert!(report.checkpoints.unwrap().restored_from.is_some());
        resumed.push(ledger.rows());
    }
    assert!(!straight.rows().is_empty());
    (straight.rows(), resumed)
}

/// A crash where `build` puts the wire changes neither the rows nor their order.
pub async fn assert_resumes(trip_after: usize, build: impl Fn(Tripwire) -> Transformation) {
    let (straight, resumed) = straight_and_resumed(trip_after, [1, 1], |wire, _| build(wire)).await;
    for (rows, mode) in resumed.iter().zip(EXACTLY_ONCE) {
        assert_same(rows, &straight, mode);
    }
}

/// A crash with 2 copies and a restore with 3 changes only the order of the rows.
pub async fn assert_rescales(trip_after: usize, build: impl Fn(Tripwire, u64) -> Transformation) {
    let (mut straight, resumed) = straight_and_resumed(trip_after, [2, 3], build).await;
    straight.sort();
    for (mut rows, mode) in resumed.into_iter().zip(EXACTLY_ONCE) {
        rows.sort();
        assert_same(&rows, &straight, mode);
    }
}

fn assert_same(rows: &[String], expected: &[String], mode: CheckpointMode) {
    let first_difference = rows.iter().zip(expected).enumerate().find(|(_, (a, b))| a != b);
    assert_eq!((rows.len(), first_difference), (expected.len(), None), "{mode:?}");
}
