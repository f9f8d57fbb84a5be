//! Seeded events that are out of order, and what windows should make of them.

use std::collections::BTreeMap;

use samovar::steps::{Compute, Generate, TimeUnit, Watermark, Window};
use samovar::{Result, Transformation};

pub const PLENTY: usize = 1 << 30;
/// Small enough that every step spills.
pub const LITTLE: usize = 1;

/// Rows `n`, `ts` and `key`, ten milliseconds apart. They start before 1970, and jump a year ahead
/// near their end.
#[derive(Clone, Copy)]
pub struct Events {
    pub rows: i64,
    pub keys: i64,
    /// The most milliseconds by which a row is early.
    pub disorder: i64,
}

#[derive(Clone, Copy)]
pub struct Event {
    pub n: i64,
    pub ts: i64,
    pub key: i64,
}

const YEAR: i64 = 365 * 86_400_000;

impl Events {
    pub fn all(self) -> impl Iterator<Item = Event> {
        (1..=self.rows).map(move |n| Event {
            n,
            ts: n * 10 - 5000 + n * n * 7919 % self.disorder + n / (self.rows - 50) * YEAR,
            key: n * n * 104_729 % 1_000_003 % self.keys,
        })
    }

    pub fn start(self, batch_size: usize, memory: usize) -> Transformation {
        let Self { rows, keys, disorder } = self;
        let fields = Compute::new()
            .field("early", format!("n * n * 7919 % {disorder}"))
            .field("jump", format!("case when n >= {} then {YEAR} else 0 end", rows - 50))
            .field("ts", "n * 10 - 5000 + early + jump")
            .field("key", format!("n * n * 104729 % 1000003 % {keys}"));
        Transformation::new("test")
            .batch_size(batch_size)
            .channel_capacity(1)
            .memory_limit(memory)
            .step("numbers", Generate::new(rows as u64))
            .step("events", fields)
    }

    /// Each event with the watermark that it meets.
    pub fn watermarked(self, delay: i64) -> impl Iterator<Item = (Event, i64)> {
        self.all().scan(i64::MIN / 2, move |greatest, event| {
            let watermark = *greatest - delay;
            *greatest = event.ts.max(*greatest);
            Some((event, watermark))
        })
    }

    /// The rows of [`totals`] over fixed windows, and the `n` of each late row.
    pub fn windows(self, size: i64, slide: i64, delay: i64) -> (Vec<[i64; 5]>, Vec<i64>) {
        let (mut totals, mut late) = (BTreeMap::<_, (i64, i64)>::new(), Vec::new());
        for (Event { n, ts, key }, watermark) in self.watermarked(delay) {
            let last = ts.div_euclid(slide) * slide;
            let starts = || (0..).map(|it| last - it * slide).take_while(|start| start + size > ts);
            if starts().any(|start| start + size <= watermark) {
                late.push(n);
                continue;
            }
            for start in starts() {
                let (count, sum) = totals.entry((start, key)).or_default();
                (*count, *sum) = (*count + 1, *sum + n);
            }
        }
        let row = |((start, key), (count, sum))| [start, start + size, key, count, sum];
        (totals.into_iter().map(row).collect(), late)
    }
}

pub fn clock(delay: i64) -> Watermark {
    Watermark::new("ts").unit(TimeUnit::Milliseconds).delay(millis(delay).as_str())
}

pub fn millis(length: i64) -> String {
    format!("{length}ms")
}

pub fn totals(window: Window) -> Window {
    window.keys(["key"]).aggregate("hits", "count(*)").aggregate("total", "sum(n)")
}

pub fn fixed(size: i64, slide: i64) -> Window {
    totals(match size == slide {
        true => Window::tumbling(millis(size).as_str()),
        false => Window::sliding(millis(size).as_str(), millis(slide).as_str()),
    })
}

pub fn lines<const N: usize>(rows: &[[i64; N]]) -> Vec<String> {
    rows.iter().map(|row| row.map(|it| it.to_string()).join(",")).collect()
}

pub fn yaml(steps: &str) -> Result<Transformation> {
    samovar::Registry::default().parse(&format!("steps: [{steps}]"))
}
