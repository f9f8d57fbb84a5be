//! Builds a column of strings from pieces of a chunk.

use std::sync::Arc;

use arrow::array::{ArrayRef, MAX_INLINE_VIEW_LEN, StringViewArray, make_view};
use arrow::buffer::Buffer;

use crate::row::parse::{Text, Validity};

const INLINE: usize = MAX_INLINE_VIEW_LEN as usize;
/// Strings up to this long are copied as one block.
const BLOCK: usize = 32;
/// For each length, the bytes that a view holds: all of a short string, and four of a long one.
const HELD: [u128; BLOCK + 1] = {
    let (mut masks, mut len) = ([u32::MAX as u128; BLOCK + 1], 0);
    while len <= INLINE {
        masks[len] = (1 << (8 * len)) - 1;
        len += 1;
    }
    masks
};

/// Short strings are held inline; long ones are copied, so that the chunk can be used again.
///
/// # Safety
/// Every text must be UTF-8.
#[expect(unsafe_code)]
pub(super) unsafe fn column<'a>(len: usize, text: impl Fn(usize) -> Option<Text<'a>>) -> ArrayRef {
    let (mut long, mut valid) = (Vec::new(), Validity::new(len));
    let view = |row| {
        let Some(text) = text(row) else {
            valid.set_null(row);
            return 0;
        };
        let offset = long.len();
        let Some(block) = text.rest.first_chunk::<BLOCK>().filter(|_| text.len <= BLOCK) else {
            long.extend_from_slice(if text.len > INLINE { text.bytes() } else { &[] });
            return make_view(text.bytes(), 0, offset as u32);
        };
        // Short and long strings alternate at random, so a branch between them would be costly.
        let if_long = usize::from(text.len > INLINE).wrapping_neg();
        long.extend_from_slice(block);
        long.truncate(offset + (text.len & if_long));
        let held = u128::from_le_bytes(block.as_chunks().0[0]) & HELD[text.len];
        ((offset & if_long) as u128) << 96 | held << 32 | text.len as u128
    };
    let views: Vec<u128> = (0..len).map(view).collect();
    long.shrink_to_fit();
    let buffers = (!long.is_empty()).then(|| Buffer::from_vec(long)).into_iter().collect();
    // SAFETY: each view is inline and padded with zeros, or points at its text in `long`.
    Arc::new(unsafe { StringViewArray::new_unchecked(views.into(), buffers, valid.finish()) })
}
