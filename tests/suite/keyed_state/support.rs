//! A seeded stream of events.

use samovar::Transformation;
use samovar::steps::{Generate, TimeUnit, Watermark, map};
use serde::{Deserialize, Serialize};

pub use crate::engine::support::*;

pub const PLENTY: usize = 1 << 30;
pub const MEMORIES: [usize; 2] = [PLENTY, TINY_MEMORY];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Event {
    pub n: i64,
    pub key: Option<String>,
    pub ts: i64,
}

/// Events about a millisecond apart and up to 20 out of order. One key in ten is null.
#[derive(Clone, Copy)]
pub struct Events {
    pub count: i64,
    pub keys: u64,
    pub seed: u64,
    /// The watermark's, in milliseconds. Below 20, some events are late.
    pub delay: i64,
}

impl Events {
    pub fn new(count: i64, keys: u64) -> Self {
        Self { count, keys, seed: 1, delay: 20 }
    }

    fn event(self, n: i64) -> Event {
        let mixed = (n as u64 + (self.seed << 32)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let random = (mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 24;
        let key = (!random.is_multiple_of(10)).then(|| format!("key {}", random / 10 % self.keys));
        Event { n, key, ts: n - 100 - (random >> 25) as i64 % 21 }
    }

    /// Each event, with the watermark before it.
    pub fn all(self) -> Vec<(Event, i64)> {
        let mut watermark = i64::MIN;
        let with_watermark = |event: Event| {
            let before = watermark;
            watermark = watermark.max(event.ts - self.delay);
            (event, before)
        };
        (1..=self.count).map(|n| self.event(n)).map(with_watermark).collect()
    }

    /// Adds steps that make them, the last of which is `name`.
    pub fn add(self, to: Transformation, name: &str) -> Transformation {
        let delay = format!("{}ms", self.delay);
        to.step(format!("{name} numbers"), Generate::new(self.count as u64))
            .step(format!("{name} events"), map(move |n| self.event(n)))
            .step(name, Watermark::new("ts").unit(TimeUnit::Milliseconds).delay(delay.as_str()))
    }

    pub fn start(self, memory: usize) -> Transformation {
        let empty = Transformation::new("test").batch_size(64).channel_capacity(1);
        self.add(empty.memory_limit(memory), "events")
    }
}
