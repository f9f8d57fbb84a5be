//! Steps made of a program's own closures, streams and [`Step`](crate::Step)s.

mod custom;
mod map;
mod map_async;
mod process;
mod process_step;
mod records;
mod sink;
mod source;

use std::sync::{Arc, Mutex};

use async_trait::async_trait;

pub use custom::{Custom, custom};
pub use map::{filter, flat_map, for_each, map, try_map};
pub use map_async::{MapAsync, map_async, try_map_async};
pub use process::{Keyed, Process, Timer, process};
pub(crate) use sink::{Delivery, batch_sink, record_sink};
pub use source::{
    Feed, channel, from_batches, from_iter, from_position, from_stream, try_from_stream,
};

use crate::error::{Error, Result};
use crate::step::{Binder, Bound, Ports, StepConfig};
use crate::sync::Lock;

/// Any error that a user's closure can return.
type AnyError = Box<dyn std::error::Error + Send + Sync>;

/// A configuration that is only its ports and its `bind`.
struct Bind<F>(Ports, F);

#[async_trait]
impl<F: Fn(&mut Binder) -> Result<Bound> + Send + Sync + 'static> StepConfig for Bind<F> {
    fn ports(&self) -> Ports {
        self.0.clone()
    }

    async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
        self.1(binder)
    }
}

/// Something, such as a stream, that only the first run of a transformation can have.
struct Once<T>(Arc<Mutex<Option<T>>>);

impl<T> Once<T> {
    fn new(value: T) -> Self {
        Self(Arc::new(Mutex::new(Some(value))))
    }

    fn take(&self) -> Result<T> {
        let used = || {
            Error::new("an earlier run has used its stream")
                .help("build the transformation again for each run")
        };
        self.0.locked().take().ok_or_else(used)
    }
}

impl<T> Clone for Once<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}
