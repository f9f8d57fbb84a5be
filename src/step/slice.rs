//! How long a task works before it lets other tasks of the runtime have the thread.
//!
//! It goes by tokio's clock, so that on a paused one a run takes the same course every time. Work
//! takes no time on that clock, so a slice also ends after a number of turns.

use std::time::Duration;

use tokio::time::Instant;

pub(crate) const TIME_SLICE: Duration = Duration::from_millis(1);
const MOST_TURNS: u32 = 256;

pub(crate) struct Slice {
    start: Instant,
    turns: u32,
}

impl Slice {
    pub fn start() -> Self {
        Self { start: Instant::now(), turns: 0 }
    }

    /// Counts a turn, and if that ends the slice, yields and starts the next. Returns whether it did.
    ///
    /// tokio's own budget counts operations, and one batch can be a lot of work.
    pub async fn end_turn(&mut self) -> bool {
        self.turns += 1;
        let is_over = self.turns == MOST_TURNS || self.start.elapsed() >= TIME_SLICE;
        if is_over {
            tokio::task::yield_now().await;
            *self = Self::start();
        }
        is_over
    }
}
