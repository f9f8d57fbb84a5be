//! Lines that end with `\n`, `\r\n` or `\r`, in any mix.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x64};

use super::bits::{BLOCK, equal};
use super::chunks::Chunker;
use crate::error::Result;

/// What to tell the user of a line that does not end.
pub(super) const ADVICE: &str = "check that the file is text, with a record a line";

/// A line that is longer than this is not waited for while another is in sight.
const LONG: usize = 1 << 20;

/// The length of the line end that `text` starts with, or 0.
#[inline(always)]
pub(super) fn line_end(text: &[u8]) -> usize {
    match text {
        [b'\r', b'\n', ..] => 2,
        [b'\r' | b'\n', ..] => 1,
        _ => 0,
    }
}

/// The lines of `text` that are known to have ended. A last `\r` may yet get its `\n`.
pub(super) fn whole(text: &[u8]) -> &[u8] {
    let sure = text.strip_suffix(b"\r").unwrap_or(text);
    &text[..memchr::memrchr2(b'\r', b'\n', sure).map_or(0, |last| last + 1)]
}

/// How many line ends `text` has.
pub(super) fn count(text: &[u8]) -> u64 {
    dispatch!(Level::new(), simd => count_blocks(simd, text))
}

#[inline(always)]
fn count_blocks(simd: impl Simd, text: &[u8]) -> u64 {
    let (blocks, tail) = text.as_chunks::<BLOCK>();
    let mut last = [0; BLOCK];
    last[..tail.len()].copy_from_slice(tail);
    let (mut count, mut after_return) = (0, 0);
    for block in blocks.iter().chain([&last]) {
        let block = u8x64::from_slice(simd, block);
        let (feeds, returns) = (equal(block, b'\n'), equal(block, b'\r'));
        count += u64::from((returns | feeds & !(returns << 1 | after_return)).count_ones());
        after_return = returns >> 63;
    }
    count
}

/// Each line without its end, and the offset of the next.
pub(super) fn split(text: &[u8]) -> impl Iterator<Item = (&[u8], usize)> {
    let mut next = 0;
    std::iter::from_fn(move || {
        let rest = text.get(next..).filter(|rest| !rest.is_empty())?;
        let len = memchr::memchr2(b'\r', b'\n', rest).unwrap_or(rest.len());
        next += len + line_end(&rest[len..]);
        Some((&rest[..len], next))
    })
}

impl Chunker {
    /// The next whole lines, and whether they are all that there is for now. They are more than
    /// `seen` bytes unless that is so, or the line after those is very long.
    pub(super) fn peek_lines(&mut self, seen: usize) -> Result<(&[u8], bool)> {
        let is_enough =
            |text: &[u8]| seen > 0 && text.len() > seen + LONG || whole(text).len() > seen;
        let has_ended = self.peek(is_enough)?.map(|text| !is_enough(text));
        let text = self.peek(|_| true)?.unwrap_or_default();
        Ok(if has_ended == Some(true) { (text, true) } else { (whole(text), has_ended.is_none()) })
    }

    /// Drops lines for as long as `is_dropped`. Returns whether there is one after them.
    pub(super) fn skip_lines(&mut self, mut is_dropped: impl FnMut(&[u8]) -> bool) -> Result<bool> {
        loop {
            let (text, _) = self.peek_lines(0)?;
            let dropped = split(text).take_while(|(line, _)| is_dropped(line));
            let (len, lines) = dropped.fold((0, 0), |(_, lines), (_, next)| (next, lines + 1));
            let has_line = len < text.len();
            self.skip(len, lines);
            if has_line || len == 0 {
                return Ok(has_line);
            }
        }
    }
}
