//! Arithmetic on the units of decimals.

/// The powers of ten that are exact as floats.
pub(super) const FLOAT_POWERS: [f64; 23] = {
    let (mut powers, mut at) = ([1.0; 23], 1);
    while at < powers.len() {
        powers[at] = powers[at - 1] * 10.0;
        at += 1;
    }
    powers
};

/// Ten to the power of `exponent`, if that fits.
#[inline(always)]
pub(crate) fn power(exponent: i32) -> Option<i128> {
    const POWERS: [i128; 39] = {
        let (mut powers, mut at) = ([1; 39], 1);
        while at < powers.len() {
            powers[at] = powers[at - 1] * 10;
            at += 1;
        }
        powers
    };
    POWERS.get(exponent as usize).copied()
}

/// The same value without zeros at the end of its decimals.
#[inline(always)]
pub(crate) fn trimmed(mut units: u128, mut scale: i32) -> (u128, i32) {
    for zeros in [16, 16, 8, 4, 2, 1] {
        let power = 10_u128.pow(zeros as u32);
        if scale >= zeros && units.trailing_zeros() >= zeros as u32 && units.is_multiple_of(power) {
            (units, scale) = (units / power, scale - zeros);
        }
    }
    (units, scale)
}

/// The nearest float, if one division gives it: that is correctly rounded if both sides are exact.
#[inline(always)]
pub(crate) fn nearest_float(units: i128, scale: i32) -> Option<f64> {
    let exact = |(size, scale): (u128, i32)| {
        let power = power(scale).filter(|_| size < 1 << 53 && scale <= 22)?;
        Some(size as i64 as f64 / power as f64)
    };
    let size = units.unsigned_abs();
    let size = exact((size, scale)).or_else(|| exact(trimmed(size, scale)))?;
    Some(if units < 0 { -size } else { size })
}
