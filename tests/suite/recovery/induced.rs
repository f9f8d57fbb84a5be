//! A source whose own stream says where its barriers go, and its coordinator.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use samovar::arrow::datatypes::Schema;
use samovar::step::{Binder, Bound, Coordinator, Copies, Ports, Snapshot, StepConfig};
use samovar::{
    CheckpointId, Context, Flow, Input, Output, Result, Step, Transformation, Type, async_trait,
};
use tokio::time::Instant;

use super::support::{Tripwire, assert_resumes};

/// An outside system that delivers 100 transactions of 10 rows, and puts a marker, when it is
/// asked for one, only between two of them.
#[derive(Clone, Default)]
struct Broker {
    wanted_marker: Arc<Mutex<Option<CheckpointId>>>,
}

#[async_trait]
impl StepConfig for Broker {
    fn ports(&self) -> Ports {
        Ports::source()
    }

    async fn bind(&self, _: &mut Binder) -> Result<Bound> {
        let (for_step, for_coordinator) = (self.clone(), self.clone());
        Ok(Bound::new(Arc::new(Schema::new([Type::Integer.field("n")])))
            .stage(move || Subscriber { broker: for_step.clone(), delivered: 0 })
            .coordinator(move || for_coordinator.clone())
            .induces_checkpoints()
            .resumable())
    }
}

impl Coordinator for Broker {
    type Event = ();

    async fn event(&mut self, _: usize, (): (), _: &Copies) -> Result<()> {
        Ok(())
    }

    async fn checkpoint(&mut self, id: CheckpointId) -> Result<()> {
        *self.wanted_marker.lock().unwrap() = Some(id);
        Ok(())
    }
}

struct Subscriber {
    broker: Broker,
    delivered: i64,
}

impl Step for Subscriber {
    async fn init(&mut self, context: &mut Context) -> Result<()> {
        self.delivered = 10 * context.restored().get::<i64>()?.unwrap_or(0);
        Ok(())
    }

    async fn process_row(&mut self, _: &mut Input, output: &mut Output) -> Result<Flow> {
        let marker =
            self.broker.wanted_marker.lock().unwrap().take_if(|_| self.delivered % 10 == 0);
        match marker {
            Some(id) => return Ok(Flow::Checkpoint(id)),
            None if self.delivered == 1000 => return Ok(Flow::Done),
            None => self.delivered += 1,
        }
        output.put_row([self.delivered.into()])?;
        Ok(Flow::Sleep(Instant::now() + Duration::from_millis(1)))
    }

    /// It can only go on from a whole transaction.
    async fn snapshot(&mut self, to: &mut Snapshot) -> Result<()> {
        to.put(&(self.delivered / 10))
    }
}

#[tokio::test(start_paused = true)]
async fn the_snapshot_waits_for_the_marker() {
    for trip_after in [103, 257] {
        let build = |wire: Tripwire| {
            Transformation::new("induced").step("broker", Broker::default()).step("wire", wire)
        };
        assert_resumes(trip_after, build).await;
    }
}
