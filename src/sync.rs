//! Locking that outlives a panic, and work that blocks.

use std::sync::{Mutex, MutexGuard, PoisonError};

use tokio::task::JoinHandle;

pub(crate) trait Lock<T> {
    /// Locks even a poisoned mutex. A panic fails its run, which must then still be able to clean
    /// up and report.
    fn locked(&self) -> MutexGuard<'_, T>;
}

impl<T> Lock<T> for Mutex<T> {
    fn locked(&self) -> MutexGuard<'_, T> {
        self.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Like tokio's, in the current span, so that a warning says which run and step it is about.
pub(crate) fn spawn_blocking<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> JoinHandle<T> {
    let span = tracing::Span::current();
    tokio::task::spawn_blocking(move || span.in_scope(work))
}

/// Drops a value that holds about `size` bytes. Giving much memory or a large file back to the system
/// takes tens of milliseconds, for which neither other tasks nor a cancellation should wait.
pub(crate) fn discard<T: Send + 'static>(value: T, size: usize) {
    const LARGE: usize = 32 << 20;
    if size >= LARGE
        && let Ok(runtime) = tokio::runtime::Handle::try_current()
    {
        runtime.spawn_blocking(move || drop(value));
    }
}
