//! Ctrl-C, and its like from a service manager.

use tokio_util::sync::CancellationToken;

use crate::error::Result;

pub(super) const INTERRUPTED: u8 = 130;

/// The first signal cancels one of these. A second one ends the process at once.
pub(super) struct Stops {
    pub interrupted: CancellationToken,
    pub terminated: CancellationToken,
}

impl Stops {
    /// Unless `tells_apart`, SIGTERM counts as Ctrl-C.
    pub fn listen(tells_apart: bool) -> Result<Self> {
        let mut signals = Signals::listen()?;
        let stops =
            Self { interrupted: CancellationToken::new(), terminated: CancellationToken::new() };
        let (interrupted, terminated) = (stops.interrupted.clone(), stops.terminated.clone());
        tokio::spawn(async move {
            let is_termination = signals.next().await;
            if is_termination && tells_apart {
                terminated.cancel()
            } else {
                interrupted.cancel()
            }
            signals.next().await;
            std::process::exit(INTERRUPTED.into());
        });
        Ok(stops)
    }
}

#[cfg(unix)]
struct Signals([tokio::signal::unix::Signal; 2]);

#[cfg(unix)]
impl Signals {
    fn listen() -> Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        // Once it is caught, a write past `ulimit -f` fails instead of ending the process.
        drop(signal(SignalKind::from_raw(nix::sys::signal::SIGXFSZ as i32))?);
        Ok(Self([signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?]))
    }

    /// Whether it is SIGTERM.
    async fn next(&mut self) -> bool {
        let [interrupt, terminate] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => false,
            _ = terminate.recv() => true,
        }
    }
}

#[cfg(windows)]
struct Signals(tokio::signal::windows::CtrlC);

#[cfg(windows)]
impl Signals {
    fn listen() -> Result<Self> {
        Ok(Self(tokio::signal::windows::ctrl_c()?))
    }

    async fn next(&mut self) -> bool {
        self.0.recv().await;
        false
    }
}
