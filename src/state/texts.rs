//! One copy of each long text among a table's keys.

use std::hash::BuildHasher;

use arrow::array::{ByteView, make_view};
use arrow::buffer::Buffer;
use foldhash::fast::RandomState;

use super::index::Index;

const BUFFER_SIZE: usize = 64 << 20;
/// A view that no text has.
const UNKNOWN: u128 = u128::MAX;

/// A text is filed under its hash, or if another has that, under the next that is free.
pub(super) struct Texts {
    index: Index,
    /// For each number of the index.
    views: Vec<u128>,
    buffers: Vec<Vec<u8>>,
    hasher: RandomState,
}

impl Texts {
    pub fn new() -> Self {
        let (views, buffers, hasher) = Default::default();
        Self { index: Index::new(1), views, buffers, hasher }
    }

    pub fn size(&self) -> usize {
        self.index.size() + 16 * self.views.len() + self.buffers.iter().map(Vec::len).sum::<usize>()
    }

    /// What its views point into.
    pub fn into_buffers(self) -> Vec<Buffer> {
        self.buffers.into_iter().map(Buffer::from_vec).collect()
    }

    /// The view of each text's copy, or one that no key has.
    pub fn find(&self, texts: &[&[u8]]) -> Vec<u128> {
        self.find_under(texts, &self.hashes(texts))
    }

    /// The view of each text's copy; new texts are added.
    pub fn insert(&mut self, texts: &[&[u8]]) -> Vec<u128> {
        self.insert_under(texts, &self.hashes(texts))
    }

    fn hashes(&self, texts: &[&[u8]]) -> Vec<u64> {
        texts.iter().map(|text| self.hasher.hash_one(text)).collect()
    }

    fn find_under(&self, texts: &[&[u8]], hashes: &[u64]) -> Vec<u128> {
        let mut views = self.views_of(&self.index.find(hashes));
        for ((view, text), hash) in views.iter_mut().zip(texts).zip(hashes) {
            if *view != UNKNOWN && self.text(*view) != *text {
                *view = self.find_under(&[text], &[hash.wrapping_add(1)])[0];
            }
        }
        views
    }

    fn insert_under(&mut self, texts: &[&[u8]], hashes: &[u64]) -> Vec<u128> {
        let numbers = self.index.insert(hashes);
        for (text, number) in texts.iter().zip(&numbers) {
            if *number == self.views.len() {
                self.copy(text);
            }
        }
        let mut views = self.views_of(&numbers);
        for ((view, text), hash) in views.iter_mut().zip(texts).zip(hashes) {
            if self.text(*view) != *text {
                *view = self.insert_under(&[text], &[hash.wrapping_add(1)])[0];
            }
        }
        views
    }

    /// It also pulls their texts into the cache, many at a time.
    fn views_of(&self, numbers: &[usize]) -> Vec<u128> {
        let views = numbers.iter().map(|it| self.views.get(*it).copied().unwrap_or(UNKNOWN));
        let views = Vec::from_iter(views);
        if self.views.len() > numbers.len() {
            let known = views.iter().filter(|view| **view != UNKNOWN);
            std::hint::black_box(known.fold(0, |all, view| all | self.text(*view)[0]));
        }
        views
    }

    fn copy(&mut self, text: &[u8]) {
        if self.buffers.last().is_none_or(|last| last.len() > BUFFER_SIZE) {
            self.buffers.push(Vec::new());
        }
        let last = self.buffers.len() - 1;
        self.views.push(make_view(text, last as u32, self.buffers[last].len() as u32));
        self.buffers[last].extend_from_slice(text);
    }

    fn text(&self, view: u128) -> &[u8] {
        let view = ByteView::from(view);
        &self.buffers[view.buffer_index as usize][view.offset as usize..][..view.length as usize]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn texts_that_have_one_hash_stay_apart() {
        let texts: [&[u8]; 3] = [b"the first long text", b"the second long text", b"the third one"];
        let mut table = Texts::new();
        let views = table.insert_under(&[texts[0], texts[1], texts[0], texts[1]], &[7; 4]);
        assert_eq!([table.text(views[0]), table.text(views[1])], texts[..2]);
        assert_eq!(views[..2], views[2..]);
        assert_eq!(table.find_under(&texts, &[7; 3]), [views[0], views[1], UNKNOWN]);
    }
}
