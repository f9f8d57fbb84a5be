//! A writer whose rows are in many tasks, any of which may be run twice or die.
//!
//! For one file, the tasks encode and the driver writes. For parts, each attempt at a task stages
//! files of its own, and the driver makes those of one attempt appear.

use std::sync::Arc;

use arrow::array::{AsArray, BinaryViewArray, RecordBatch};
use arrow::datatypes::{Schema, SchemaRef};
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;
use twox_hash::XxHash3_64;

use super::writing::{Encoded, now};
use crate::error::{Error, Result};
use crate::formats::{Closed, Destination, Layout, Parcel, SavedFiles, Target, Tidying};
use crate::row::{Type, batch, types};
use crate::state::{CheckpointId, decode, encode};
use crate::step::{
    Binder, Bound, Cargo, Context, Flow, Input, Leg, Occasion, Output, Route, Spread, Stage, Step,
};
use crate::sync::spawn_blocking;

/// What a task tells the driver. It travels as a row.
#[derive(Default, Serialize, Deserialize)]
struct Shipment {
    rows: usize,
    parcels: Vec<Parcel>,
    staged: Option<SavedFiles>,
}

/// For a step whose last stage is the one that writes.
pub(super) fn spread(binder: &Binder, target: Target) -> Spread {
    let (input, name, started) =
        (binder.input(), Arc::clone(&binder.name), binder.surroundings.now);
    Spread::Shipped(Arc::new(move |bound: &Bound, Occasion { run, task, .. }| {
        let shipments = types::schema_of([Type::Binary.field("shipment")])?;
        let (mut in_tasks, mut in_driver) = (bound.stages.clone(), Vec::new());
        let (writes, mut sweep) = (in_tasks.pop(), None);
        if matches!(target.layout, Layout::Parts { .. }) {
            let target = Target {
                owner: Some(XxHash3_64::oneshot_with_seed(run, name.as_bytes())),
                stamp: Some(format!("{:012x}{task:04x}", started.timestamp_millis())),
                ..target.clone()
            };
            let [staged, published, swept] = std::array::repeat(target);
            in_tasks.push(Stage::of(move || StagingStage::new(&staged)));
            in_driver.push(Stage::of(move || PublishStage::new(&published)));
            sweep = Some(Arc::new(move || swept.sweep()) as _);
        } else {
            in_tasks.push(Stage::of(|| SendStage));
            in_driver.extend([Stage::of(|| ReceiveStage)].into_iter().chain(writes));
        }
        let [rows, shipped] = [(Route::Stay, &input), (Route::Driver, &shipments)]
            .map(|(route, schema)| [route.of(schema, Cargo::Rows)]);
        let last = Leg { sweep, ..Leg::new(shipped, &in_driver, &no_fields()) };
        Ok(vec![Leg::new(rows, &in_tasks, &shipments), last])
    }))
}

fn no_fields() -> SchemaRef {
    Arc::new(Schema::empty())
}

impl Shipment {
    fn put(&self, output: &mut Output) -> Result<()> {
        let mut bytes = Vec::new();
        encode(self, &mut bytes)?;
        output.put_columns(vec![Arc::new(BinaryViewArray::from_iter_values([bytes]))], 1)
    }

    fn all(rows: &RecordBatch) -> impl Iterator<Item = Result<Self>> {
        rows.column(0).as_binary_view().iter().flatten().map(decode)
    }

    /// They count in the driver, as they would in one process.
    fn counted_rows(&self) -> Result<RecordBatch> {
        batch::new(no_fields(), Vec::new(), self.rows)
    }
}

struct SendStage;

impl Step for SendStage {
    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        if let Some(Encoded { parcels, rows }) = input.get_item() {
            Shipment { rows: rows.map_or(0, |it| it.num_rows()), parcels, staged: None }
                .put(output)?;
        }
        Ok(Flow::NeedInput)
    }
}

struct ReceiveStage;

impl Step for ReceiveStage {
    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        let Some(shipments) = input.get_batch() else { return Ok(Flow::NeedInput) };
        for shipment in Shipment::all(&shipments) {
            let shipment = shipment?;
            let size = shipment.parcels.iter().map(|parcel| parcel.bytes.len()).sum();
            let rows = Some(shipment.counted_rows()?);
            output.put_item(Encoded { parcels: shipment.parcels, rows }, size);
        }
        Ok(Flow::NeedInput)
    }
}

/// Writes parts under hidden names, and leaves them there.
struct StagingStage {
    target: Target,
    /// `None` while a blocking thread has it.
    destination: Option<Destination>,
    rows: usize,
}

impl StagingStage {
    fn new(target: &Target) -> Self {
        Self { target: target.clone(), destination: None, rows: 0 }
    }
}

/// Also gives the files that are complete in `saved`.
async fn open(
    target: &Target,
    saved: Vec<SavedFiles>,
    cancel: CancellationToken,
) -> Result<(Destination, Vec<Closed>)> {
    let (target, now) = (target.clone(), now());
    spawn_blocking(move || Destination::open(target, saved, &mut Tidying::default(), cancel, now))
        .await?
}

impl Step for StagingStage {
    async fn init(&mut self, context: &mut Context) -> Result<()> {
        let opened = open(&self.target, Vec::new(), context.cancellation_token()).await?;
        self.destination = Some(opened.0);
        Ok(())
    }

    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        let (encoded, now) = (input.get_item::<Encoded>(), now());
        if encoded.is_none() && !input.is_ended() {
            return Ok(Flow::NeedInput);
        }
        let mut destination = self.destination.take().ok_or_else(Error::cancelled)?;
        if let Some(Encoded { parcels, rows }) = encoded {
            self.rows += rows.map_or(0, |it| it.num_rows());
            let write = move || {
                parcels.into_iter().try_for_each(|it| destination.write(it, now))?;
                Ok::<_, Error>(destination)
            };
            self.destination = Some(spawn_blocking(write).await??);
            return Ok(Flow::Continue);
        }
        let finish = move || {
            destination.finish()?;
            let mut closed = destination.take_closed();
            let (saved, unsynced) = destination.save(closed.iter_mut(), now);
            unsynced.sync().map(|()| saved)
        };
        let staged = Some(spawn_blocking(finish).await??);
        Shipment { rows: self.rows, staged, ..Shipment::default() }.put(output)?;
        Ok(Flow::Done)
    }
}

struct PublishStage {
    target: Target,
    cancel: CancellationToken,
    staged: Vec<Closed>,
}

impl PublishStage {
    fn new(target: &Target) -> Self {
        Self { target: target.clone(), cancel: CancellationToken::new(), staged: Vec::new() }
    }
}

impl Step for PublishStage {
    async fn init(&mut self, context: &mut Context) -> Result<()> {
        self.cancel = context.cancellation_token();
        Ok(())
    }

    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        let Some(shipments) = input.get_batch() else { return Ok(Flow::NeedInput) };
        for shipment in Shipment::all(&shipments).collect::<Result<Vec<_>>>()? {
            output.count_output(shipment.rows);
            output.put_batch(shipment.counted_rows()?)?;
            let saved = Vec::from_iter(shipment.staged);
            self.staged.extend(open(&self.target, saved, self.cancel.clone()).await?.1);
        }
        Ok(Flow::NeedInput)
    }

    async fn commit(&mut self, _: CheckpointId) -> Result<()> {
        let staged = std::mem::take(&mut self.staged);
        spawn_blocking(move || Closed::publish(staged, true)).await?
    }
}
