//! Splits the lines of a chunk into the values of each column.
//!
//! Lines mostly have the same keys in the same order. So each key remembers the text that led from
//! its value to the next one, such as `,"country":`, and one comparison then stands in for scanning
//! a key and looking it up.

use std::collections::HashMap;

use fearless_simd::{Level, dispatch};
use foldhash::fast::RandomState;
use wide::u8x32;

use super::scan::{self, Member, Token};
use crate::formats::chunks::Chunk;

/// A batch has at most this many values, however short its lines and however many its columns.
const MOST_TOKENS: usize = 1 << 20;
/// Keys that are not columns are forgotten when there are more than this.
const MOST_STRANGERS: usize = 4096;
/// The place in `keys` that stands for the start of a line.
const START: usize = 0;

pub(super) struct Splitter {
    /// [`START`], the columns, and the other keys that were met.
    keys: Vec<Key>,
    positions: HashMap<Box<[u8]>, usize, RandomState>,
    columns: usize,
    /// The tokens in a row. The last takes the values that nothing needs.
    width: usize,
    refuses_strangers: bool,
    /// Numbers the lines, to tell whether a key has been in this one.
    line: u64,
    tokens: Vec<Token>,
    starts: Vec<u32>,
}

struct Key {
    /// The text that followed its value last time, a bit for each of its bytes, and the key in it.
    lead: u8x32,
    lead_bits: u32,
    lead_len: usize,
    next: usize,
    /// Where a row has its value.
    slot: usize,
    last_line: u64,
}

/// The first lines of a chunk.
pub(super) struct Table<'a> {
    /// Their tokens are in lines of valid UTF-8.
    tokens: &'a [Token],
    width: usize,
    /// Where the line of each row starts.
    pub starts: &'a [u32],
    /// Where each line starts that is neither a row nor blank.
    pub broken: Vec<usize>,
    /// The bytes and the number of all these lines.
    pub len: usize,
    pub lines: usize,
}

impl Table<'_> {
    #[inline(always)]
    pub fn token(&self, row: usize, slot: usize) -> Token {
        self.tokens[row * self.width + slot]
    }
}

impl Key {
    fn new(slot: usize) -> Self {
        // No line matches this, since it is not UTF-8.
        let (lead, lead_bits) = (u8x32::splat(0xff), u32::MAX);
        Self { lead, lead_bits, lead_len: 0, next: START, slot, last_line: 0 }
    }
}

impl Splitter {
    /// Each column comes with whether its values are wanted. Those that are get slots, from zero.
    pub fn new<'a>(
        columns: impl Iterator<Item = (&'a str, bool)> + Clone,
        refuses_strangers: bool,
    ) -> Self {
        let spare = columns.clone().filter(|(_, is_wanted)| *is_wanted).count();
        let (mut keys, mut positions, mut slots) = (vec![Key::new(spare)], HashMap::default(), 0..);
        for (name, is_wanted) in columns {
            positions.insert(name.as_bytes().into(), keys.len());
            keys.push(Key::new(is_wanted.then(|| slots.next()).flatten().unwrap_or(spare)));
        }
        Self {
            columns: keys.len() - 1,
            keys,
            positions,
            width: spare + 1,
            refuses_strangers,
            line: 0,
            tokens: Vec::new(),
            starts: Vec::new(),
        }
    }

    pub fn split(&mut self, chunk: &Chunk) -> Table<'_> {
        dispatch!(Level::new(), _ => self.split_lines(chunk))
    }

    #[inline(always)]
    fn split_lines(&mut self, chunk: &Chunk) -> Table<'_> {
        let (text, width) = (chunk.padded(), self.width);
        let lines = (chunk.lines as usize).min(MOST_TOKENS.div_ceil(width));
        let is_utf8 = simdutf8::basic::from_utf8(chunk.text()).is_ok();
        let mut tokens = std::mem::take(&mut self.tokens);
        tokens.clear();
        tokens.resize(lines * width, Token::default());
        self.starts.clear();
        let (mut at, mut broken) = (0, Vec::new());
        for _ in 0..lines {
            let row = &mut tokens[self.starts.len() * width..][..width];
            let next = || at + memchr::memchr(b'\n', &text[at..]).unwrap_or_default() + 1;
            if (is_utf8 || str::from_utf8(&text[at..next()]).is_ok())
                && let Some(end) = self.split_line(text, at, row)
            {
                self.starts.push(at as u32);
                at = end;
            } else {
                row.fill(Token::default());
                broken.extend(scan::line_end(text, at).is_none().then_some(at));
                at = next();
            }
        }
        self.tokens = tokens;
        Table { tokens: &self.tokens, width, starts: &self.starts, broken, len: at, lines }
    }

    /// Fills `row`, and returns where the next line starts.
    #[inline(always)]
    fn split_line(&mut self, text: &[u8], mut at: usize, row: &mut [Token]) -> Option<usize> {
        self.line += 1;
        let (line, mut before) = (self.line, START);
        loop {
            let ahead: &[u8; 32] = text.get(at..at + 32)?.try_into().ok()?;
            let guess = &self.keys[before];
            let same = u8x32::from_array(*ahead).simd_eq(guess.lead).to_bitmask();
            let (position, start) = if guess.lead_bits & !same == 0 {
                (guess.next, at + guess.lead_len)
            } else if before != START && ahead.starts_with(b"}\n") {
                return Some(at + 2);
            } else {
                let after = if before == START { scan::line_start(text, at)? } else { at };
                match scan::member(text, after, before == START)? {
                    Member::End(end) => return scan::line_end(text, end),
                    Member::Key(key, start) => (self.learn(text, before, key, at, start)?, start),
                }
            };
            let (token, end) = match scan::value(text, start) {
                Some(value) => value,
                // The guess may have matched with more spaces to come.
                None => spaced_value(text, start)?,
            };
            let key = &mut self.keys[position];
            if std::mem::replace(&mut key.last_line, line) == line {
                return None;
            }
            (row[key.slot], at, before) = (token, end, position);
        }
    }

    /// Looks a key up, and has the one `before` expect it after `text[at..start]`.
    #[inline(never)]
    fn learn(
        &mut self,
        text: &[u8],
        before: usize,
        key: Token,
        at: usize,
        start: usize,
    ) -> Option<usize> {
        let name = key.content(text);
        let position = match self.positions.get(&*name) {
            Some(position) => *position,
            None if self.refuses_strangers => return None,
            None => {
                self.positions.insert(name.into(), self.keys.len());
                self.keys.push(Key::new(self.width - 1));
                self.keys.len() - 1
            }
        };
        if let (len @ 1..=32, Some(lead)) = (start - at, text[at..].first_chunk()) {
            let guess = &mut self.keys[before];
            (guess.lead, guess.lead_bits) = (u8x32::from_array(*lead), u32::MAX >> (32 - len));
            (guess.lead_len, guess.next) = (len, position);
        }
        Some(position)
    }

    /// Bounds the memory that ever new keys take.
    pub fn forget_strangers(&mut self) {
        if self.keys.len() > self.columns + MOST_STRANGERS {
            self.keys.truncate(self.columns + 1);
            self.keys.iter_mut().for_each(|key| *key = Key::new(key.slot));
            self.positions.retain(|_, position| *position <= self.columns);
        }
    }
}

#[cold]
fn spaced_value(text: &[u8], start: usize) -> Option<(Token, usize)> {
    scan::value(text, scan::spaces(text, start))
}
