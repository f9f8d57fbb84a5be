//! Masks with a bit for each of 64 bytes.

use fearless_simd::prelude::*;
use fearless_simd::u8x64;

pub(super) const BLOCK: usize = 64;

#[inline(always)]
pub(super) fn equal<S: Simd>(block: u8x64<S>, byte: u8) -> u64 {
    block.simd_eq(byte).to_bitmask()
}

/// Sets each bit that has an odd number of bits set at or below it.
#[inline(always)]
pub(super) fn prefix_xor(mask: u64) -> u64 {
    [1, 2, 4, 8, 16, 32].iter().fold(mask, |mask, shift| mask ^ mask << shift)
}
