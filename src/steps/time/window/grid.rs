//! Where tumbling and sliding windows lie. Times are microseconds since 1970.

use crate::error::{Error, Result};
use crate::row::Time;
use crate::steps::TimeSpan;

/// Every firing merges a window's panes, so this bounds the work for one row of results.
const MOST_PANES: i64 = 10_000;
/// Beyond every window, and yet far from overflow.
const FAR: i64 = i64::MAX / 4;

/// Windows of `size` that start at each multiple of `slide`.
#[derive(Clone, Copy)]
pub(super) struct Grid {
    pub size: i64,
    pub slide: i64,
    /// The longest stretch of time that no window starts or ends in.
    pub pane: i64,
}

impl Grid {
    pub fn new(size: i64, slide: i64) -> Result<Self> {
        if slide > size {
            return Err(Error::invalid("`every` is longer than `sliding`, so rows would be lost")
                .about("every")
                .help("swap them, or filter the windows afterwards"));
        }
        let (mut pane, mut rest) = (size, slide);
        while rest > 0 {
            (pane, rest) = (rest, pane % rest);
        }
        if size / pane > MOST_PANES {
            let (count, length) = (size / pane, TimeSpan::from_micros(pane));
            return Err(Error::invalid(format!(
                "each window would be made of {count} parts of {length}, and the most is {MOST_PANES}"
            ))
            .about("every")
            .help("make `every` longer, and `sliding` a multiple of it"));
        }
        Ok(Self { size, slide, pane })
    }

    /// The start of the pane that has `time`.
    pub fn pane_of(self, time: i64) -> i64 {
        time - time.rem_euclid(self.pane)
    }

    /// The start of the earliest window that ends after `time`.
    pub fn first_after(self, time: Time) -> i64 {
        let start = time.micros().clamp(-FAR, FAR) - self.size;
        start - start.rem_euclid(self.slide) + self.slide
    }

    /// The end of the window before the one that starts at `start`.
    pub fn end_before(self, start: i64) -> i64 {
        start - self.slide + self.size
    }
}
