//! The ways to drop digits.

use std::cmp::Ordering;
use std::str::FromStr;

use crate::error::{Error, Result};

const NAMES: [(&str, Rounding); 8] = [
    ("up", Rounding::Up),
    ("down", Rounding::Down),
    ("ceiling", Rounding::Ceiling),
    ("floor", Rounding::Floor),
    ("half_up", Rounding::HalfUp),
    ("half_down", Rounding::HalfDown),
    ("half_even", Rounding::HalfEven),
    ("half_ceiling", Rounding::HalfCeiling),
];

/// Up is away from zero.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Rounding {
    Up,
    Down,
    Ceiling,
    Floor,
    HalfUp,
    HalfDown,
    HalfEven,
    HalfCeiling,
}

impl Rounding {
    /// Whether the last digit that is kept grows, when what is dropped is not zero. `to_half`
    /// compares that with half of a step.
    pub fn goes_up(self, is_negative: bool, is_odd: bool, to_half: Ordering) -> bool {
        let or_if_tied = |goes_up| to_half.is_gt() || to_half.is_eq() && goes_up;
        match self {
            Self::Up => true,
            Self::Down => false,
            Self::Ceiling => !is_negative,
            Self::Floor => is_negative,
            Self::HalfUp => or_if_tied(true),
            Self::HalfDown => or_if_tied(false),
            Self::HalfEven => or_if_tied(is_odd),
            Self::HalfCeiling => or_if_tied(!is_negative),
        }
    }
}

impl FromStr for Rounding {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let found = NAMES.iter().find(|it| it.0 == name).map(|it| it.1);
        found.ok_or_else(|| Error::unknown("rounding", name, NAMES.map(|it| it.0)))
    }
}
