//! A panic in a step, a closure or a task becomes an error.

use std::panic::AssertUnwindSafe;

use futures::FutureExt;

use super::{Error, Result};

/// Awaits user code, turning a panic into an error.
pub(crate) async fn catch_panic<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    AssertUnwindSafe(work).catch_unwind().await.unwrap_or_else(|panic| Err(from_panic(&*panic)))
}

/// Calls user code, turning a panic into an error.
pub(crate) fn catch_panic_now<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    std::panic::catch_unwind(AssertUnwindSafe(work))
        .unwrap_or_else(|panic| Err(from_panic(&*panic)))
}

fn from_panic(panic: &(dyn std::any::Any + Send)) -> Error {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    let text = text.or_else(|| panic.downcast_ref::<&str>().copied());
    Error::new(format!("panicked: {}", text.unwrap_or("no message")))
}

impl From<tokio::task::JoinError> for Error {
    fn from(error: tokio::task::JoinError) -> Self {
        error.try_into_panic().map_or_else(|_| Self::cancelled(), |panic| from_panic(&*panic))
    }
}
