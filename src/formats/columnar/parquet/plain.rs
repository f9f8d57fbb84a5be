//! The values of a column as Parquet holds them.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};

use arrow::array::{ArrayRef, AsArray, GenericByteViewArray, MAX_INLINE_VIEW_LEN};
use arrow::buffer::Buffer;
use arrow::datatypes::{ArrowPrimitiveType, ByteViewType};

use crate::row::format::append_first;

/// A value that is not null, ordered as Parquet's statistics order it.
pub(super) trait Plain: Copy + Ord + Hash {
    /// Appends it in the encoding `PLAIN`.
    fn put(self, to: &mut Vec<u8>);

    fn put_all(values: impl ExactSizeIterator<Item = Self>, to: &mut Vec<u8>) {
        to.reserve(values.len() * size_of::<Self>());
        values.for_each(|value| value.put(to));
    }

    /// The least and the greatest value of a column, as statistics.
    fn bounds(extremes: [Self; 2]) -> Option<[Vec<u8>; 2]> {
        Some(extremes.map(|value| {
            let mut bytes = Vec::new();
            value.put(&mut bytes);
            bytes
        }))
    }
}

macro_rules! plain {
    ($kind:ty, $bytes:ident) => {
        impl Plain for $kind {
            fn put(self, to: &mut Vec<u8>) {
                to.extend_from_slice(&self.$bytes());
            }

            fn put_all(values: impl ExactSizeIterator<Item = Self>, to: &mut Vec<u8>) {
                to.extend(values.flat_map(<$kind>::$bytes));
            }
        }
    };
}

plain!(i32, to_le_bytes);
plain!(i64, to_le_bytes);
plain!(i128, to_be_bytes);

pub(super) fn natives<T: ArrowPrimitiveType>(
    array: &ArrayRef,
) -> impl ExactSizeIterator<Item = T::Native> + Clone {
    array.as_primitive::<T>().values().iter().copied()
}

/// The bits of a number, changed so that they sort as numbers do.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Number(i64);

impl Number {
    pub fn new(value: f64) -> Self {
        Self(Self::flip(value.to_bits() as i64))
    }

    fn value(self) -> f64 {
        f64::from_bits(Self::flip(self.0) as u64)
    }

    fn flip(bits: i64) -> i64 {
        bits ^ ((bits >> 63) & i64::MAX)
    }
}

impl Plain for Number {
    fn put(self, to: &mut Vec<u8>) {
        to.extend_from_slice(&self.value().to_le_bytes());
    }

    fn put_all(values: impl ExactSizeIterator<Item = Self>, to: &mut Vec<u8>) {
        to.extend(values.flat_map(|it| it.value().to_le_bytes()));
    }

    /// Readers disagree on where NaN sorts, and would skip rows by bounds that leave it out.
    fn bounds(extremes: [Self; 2]) -> Option<[Vec<u8>; 2]> {
        let [least, greatest] = extremes.map(Self::value);
        // Either zero stands for both.
        let bounds = [if least == 0.0 { -0.0 } else { least }, greatest + 0.0];
        (!least.is_nan() && !greatest.is_nan()).then(|| bounds.map(|it| it.to_le_bytes().into()))
    }
}

/// A string or bytes. Most are told apart by Arrow's view of them alone.
#[derive(Clone, Copy)]
pub(super) struct View<'a> {
    /// The length, then the bytes; or if they are too many, four of them and where all are.
    view: &'a [u8; 16],
    buffers: &'a [Buffer],
}

impl<'a> View<'a> {
    pub fn all<T: ByteViewType>(
        array: &'a GenericByteViewArray<T>,
    ) -> impl ExactSizeIterator<Item = Self> + Clone {
        let buffers: &[Buffer] = array.data_buffers();
        let (views, _) = array.views().inner().as_chunks();
        views.iter().map(move |view| Self { view, buffers })
    }

    #[inline(always)]
    fn word(self, at: usize) -> u32 {
        (u128::from_le_bytes(*self.view) >> (32 * at)) as u32
    }

    #[inline(always)]
    fn is_short(self) -> bool {
        self.word(0) <= MAX_INLINE_VIEW_LEN
    }

    #[inline(always)]
    fn bytes(self) -> &'a [u8] {
        let [len, buffer, offset] = [0, 2, 3].map(|at| self.word(at) as usize);
        if self.is_short() {
            &self.view[4..][..len]
        } else {
            &self.buffers[buffer][offset..][..len]
        }
    }
}

impl PartialEq for View<'_> {
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        if self.is_short() { self.view == other.view } else { self.bytes() == other.bytes() }
    }
}

impl Eq for View<'_> {}

impl Hash for View<'_> {
    #[inline(always)]
    fn hash<H: Hasher>(&self, state: &mut H) {
        if self.is_short() {
            state.write_u128(u128::from_le_bytes(*self.view));
        } else {
            state.write(self.bytes());
        }
    }
}

impl Ord for View<'_> {
    #[inline(always)]
    fn cmp(&self, other: &Self) -> Ordering {
        let [ours, theirs] = [self, other].map(|it| it.word(1).swap_bytes());
        ours.cmp(&theirs).then_with(|| self.bytes().cmp(other.bytes()))
    }
}

impl PartialOrd for View<'_> {
    #[inline(always)]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Plain for View<'_> {
    #[inline(always)]
    fn put(self, to: &mut Vec<u8>) {
        if self.is_short() {
            append_first(self.view, 4 + self.word(0) as usize, to);
        } else {
            to.extend_from_slice(&self.view[..4]);
            to.extend_from_slice(self.bytes());
        }
    }

    fn bounds(extremes: [Self; 2]) -> Option<[Vec<u8>; 2]> {
        /// Longer bounds would swell the footer, and every checkpoint.
        const LONGEST: usize = 256;
        let extremes = extremes.map(Self::bytes);
        extremes.iter().all(|it| it.len() <= LONGEST).then(|| extremes.map(<[u8]>::to_vec))
    }
}
