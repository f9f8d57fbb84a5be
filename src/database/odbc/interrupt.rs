//! Stops a statement from another thread than the one that waits for it.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use odbc_api::handles::{AsStatementRef, Statement};
use odbc_api::sys::{HStmt, SQLCancel};

use crate::error::{Error, Result};
use crate::sync::Lock;

/// A request to cancel is lost if it comes before the statement has started.
const AGAIN: Duration = Duration::from_millis(500);

/// What a connection is doing. Clones share it.
#[derive(Clone, Default)]
pub(super) struct Activity(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    is_stopped: bool,
    /// The address of a statement's handle, which is not freed while it is here.
    running: Option<usize>,
}

/// Dropping it stops the connection's work for good.
pub(super) struct Stop(pub Activity);

/// Takes the handle back, even in a panic.
struct Running<'a>(&'a Activity);

impl Activity {
    pub fn go_on(&self) -> Result<()> {
        if self.0.locked().is_stopped { Err(Error::cancelled()) } else { Ok(()) }
    }

    /// Does `work`, during which the statement can be interrupted.
    pub fn with<S: AsStatementRef, T>(
        &self,
        statement: &mut S,
        work: impl FnOnce(&mut S) -> Result<T>,
    ) -> Result<T> {
        let handle = statement.as_stmt_ref().as_sys();
        self.0.locked().running = Some(handle.0.expose_provenance());
        let _running = Running(self);
        self.go_on()?;
        work(statement)
    }

    /// Whether a statement was running. Blocks.
    #[expect(unsafe_code)]
    fn interrupt(&self) -> bool {
        let state = self.0.locked();
        let Some(handle) = state.running else { return false };
        // SAFETY: `with` borrows the statement, and cannot return while the lock is held. ODBC lets
        // another thread make this call.
        _ = unsafe { SQLCancel(HStmt(std::ptr::with_exposed_provenance_mut(handle))) };
        true
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.0.0.locked().running = None;
    }
}

impl Drop for Stop {
    fn drop(&mut self) {
        let mut state = self.0.0.locked();
        state.is_stopped = true;
        if state.running.is_some() {
            let activity = self.0.clone();
            _ = std::thread::Builder::new().spawn(move || {
                while activity.interrupt() {
                    std::thread::sleep(AGAIN);
                }
            });
        }
    }
}
