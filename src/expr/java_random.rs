//! The generator that `java.util.Random` specifies, so that a seed gives the numbers of Kettle's.

use serde::{Deserialize, Serialize};

const MULTIPLIER: u64 = 0x5_DEEC_E66D;
const INCREMENT: u64 = 11;
const BITS: u32 = 48;

#[derive(Serialize, Deserialize)]
pub(crate) struct JavaRandom(u64);

impl JavaRandom {
    /// As it is after `draws` draws. An integer takes one, and a number or a long two.
    pub fn new(seed: i64, draws: u64) -> Self {
        // A draw is a linear map, so 2, 4, 8… of them are one too.
        let (mut state, mut times, mut plus) = (seed as u64 ^ MULTIPLIER, MULTIPLIER, INCREMENT);
        for bit in 0..u64::BITS - draws.leading_zeros() {
            if draws >> bit & 1 == 1 {
                state = state.wrapping_mul(times).wrapping_add(plus);
            }
            (times, plus) = (times.wrapping_mul(times), plus.wrapping_mul(times.wrapping_add(1)));
        }
        Self(state)
    }

    /// From 0 to just below 1.
    pub fn number(&mut self) -> f64 {
        (self.draw(26) << 27 | self.draw(27)) as f64 / (1u64 << 53) as f64
    }

    pub fn integer(&mut self) -> i32 {
        self.draw(32) as i32
    }

    pub fn long(&mut self) -> i64 {
        (i64::from(self.integer()) << 32).wrapping_add(self.integer().into())
    }

    fn draw(&mut self, bits: u32) -> u64 {
        self.0 = self.0.wrapping_mul(MULTIPLIER).wrapping_add(INCREMENT) % (1 << BITS);
        self.0 >> (BITS - bits)
    }
}
