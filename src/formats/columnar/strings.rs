//! Strings of an Arrow file as views. Arrow's own ways take a call for each string, which would be
//! most of the time that reading takes.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, ByteView, GenericStringArray, MAX_INLINE_VIEW_LEN, OffsetSizeTrait,
    StringViewArray,
};
use arrow::buffer::{Buffer, NullBuffer, ScalarBuffer};

use crate::formats::strings::{self, Cell};
use crate::row::parse::Text;

/// For each length, the bits that are not set in the view of a short string of ASCII.
const UNSET: [u128; MAX_INLINE_VIEW_LEN as usize + 1] = {
    let (mut masks, mut len) = ([0; _], 0);
    while len < masks.len() {
        let (padding, high_bits) = (u128::MAX << (8 * len), u128::from_le_bytes([0x80; 16]));
        masks[len] = (padding | high_bits) << 32;
        len += 1;
    }
    masks
};

#[expect(unsafe_code)]
pub(super) fn from_offsets<O: OffsetSizeTrait>(array: &GenericStringArray<O>) -> StringViewArray {
    let (offsets, bytes) = (array.value_offsets(), array.value_data());
    let cell = |row: usize| {
        let [start, end] = [row, row + 1].map(|at| offsets[at].as_usize());
        Cell::InChunk(Text { rest: &bytes[start..], len: end - start })
    };
    // SAFETY: each text is a value of an array of strings.
    let views = unsafe {
        match array.nulls() {
            None => strings::column(array.len(), cell),
            Some(nulls) => strings::column(array.len(), |row| {
                if nulls.is_null(row) { Cell::Null } else { cell(row) }
            }),
        }
    };
    views.as_string_view().clone()
}

/// `None` unless the parts are plainly sound.
#[expect(unsafe_code)]
pub(super) fn from_views(
    views: ScalarBuffer<u128>,
    buffers: &[Buffer],
    nulls: Option<NullBuffer>,
) -> Option<ArrayRef> {
    let texts = buffers.iter().map(|buffer| simdutf8::basic::from_utf8(buffer).ok());
    let texts = texts.collect::<Option<Vec<_>>>()?;
    let is_sound = |view: &u128| match UNSET.get(*view as u32 as usize) {
        Some(unset) if view & unset == 0 => true,
        Some(_) => {
            let bytes = view.to_le_bytes();
            let (text, padding) = bytes[4..].split_at(*view as u32 as usize);
            padding.iter().all(|byte| *byte == 0) && str::from_utf8(text).is_ok()
        }
        None => {
            let ByteView { length, prefix, buffer_index, offset } = (*view).into();
            let text = texts.get(buffer_index as usize).and_then(|all| all.get(offset as usize..));
            let text = text.and_then(|rest| rest.get(..length as usize));
            text.is_some_and(|text| text.as_bytes().first_chunk() == Some(&prefix.to_le_bytes()))
        }
    };
    if !views.iter().all(is_sound) || nulls.as_ref().is_some_and(|it| it.len() != views.len()) {
        return None;
    }
    // SAFETY: each view is UTF-8 padded with zeros, or points at UTF-8 that starts as it says.
    Some(Arc::new(unsafe { StringViewArray::new_unchecked(views, buffers.into(), nulls) }))
}
