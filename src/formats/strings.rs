//! Builds a column of strings from pieces of a chunk.

use std::sync::Arc;

use arrow::array::{ArrayRef, MAX_INLINE_VIEW_LEN, StringViewArray, make_view};
use arrow::buffer::Buffer;

use crate::row::format::append_first;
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

/// One row's string.
pub(super) enum Cell<'a> {
    Null,
    InChunk(Text<'a>),
    Rewritten(Vec<u8>),
}

/// Short strings are held inline; long ones are copied, so that the chunk can be used again.
///
/// # Safety
/// Every text must be UTF-8.
#[expect(unsafe_code)]
pub(super) unsafe fn column<'a>(len: usize, cell: impl Fn(usize) -> Cell<'a>) -> ArrayRef {
    let (mut long, mut valid) = (Vec::new(), Validity::new(len));
    let mut views = vec![0; len];
    for (row, view) in views.iter_mut().enumerate() {
        match cell(row) {
            Cell::Null => valid.set_null(row),
            Cell::InChunk(text) => *view = view_of(text, &mut long),
            Cell::Rewritten(bytes) => *view = any_view(&bytes, &mut long),
        }
    }
    long.shrink_to_fit();
    let buffers = (!long.is_empty()).then(|| Buffer::from_vec(long)).into_iter().collect();
    // SAFETY: each view is inline and padded with zeros, or points at its text in `long`.
    Arc::new(unsafe { StringViewArray::new_unchecked(views.into(), buffers, valid.finish()) })
}

#[inline(always)]
fn view_of(text: Text, long: &mut Vec<u8>) -> u128 {
    let Some(block) = text.rest.first_chunk::<BLOCK>().filter(|_| text.len <= BLOCK) else {
        return any_view(text.bytes(), long);
    };
    let view =
        (u128::from_le_bytes(block.as_chunks().0[0]) & HELD[text.len]) << 32 | text.len as u128;
    let offset = long.len();
    // In a column that has both, short and long strings alternate at random, so only a column
    // without long ones is worth a branch.
    if offset == 0 && text.len <= INLINE {
        return view;
    }
    let if_long = usize::from(text.len > INLINE).wrapping_neg();
    append_first(block, text.len & if_long, long);
    ((offset & if_long) as u128) << 96 | view
}

#[inline(never)]
fn any_view(text: &[u8], long: &mut Vec<u8>) -> u128 {
    let view = make_view(text, 0, long.len() as u32);
    long.extend_from_slice(if text.len() > INLINE { text } else { &[] });
    view
}
