//! Splits the lines of a chunk into the values of each column.
//!
//! Lines mostly have the same keys in the same order. So each key remembers the text that led from
//! its value to the next one, such as `,"country":`, and one comparison then stands in for scanning
//! a key and looking it up.

use std::collections::HashMap;

use fearless_simd::{Level, dispatch};
use foldhash::fast::RandomState;
use wide::u8x32;

use super::keys::{Keys, Origin, Paths};
use super::lines::Lined;
use super::nested::Nested;
use super::scan::{self, Member, Token};

/// A batch has at most this many values, however short its lines and however many its columns.
const MOST_TOKENS: usize = 1 << 20;
/// Keys that are not columns are forgotten when there are more than this.
const MOST_STRANGERS: usize = 4096;
/// The place in `keys` that stands for the start of a line.
const START: usize = 0;

pub(super) struct Splitter {
    /// [`START`], the known keys, and the strangers that were met.
    keys: Vec<Key>,
    known: Keys,
    strangers: HashMap<Box<[u8]>, usize, RandomState>,
    /// The slot for the values that nothing needs. Those of the paths follow it.
    spare: usize,
    /// The tokens in a row.
    width: usize,
    nested: Nested,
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
    /// Only the columns that are `wanted` get their values into a table.
    pub fn new(known: &Keys, paths: &Paths, wanted: &[Origin], refuses_strangers: bool) -> Self {
        let (mut slots, mut used) = (vec![None; known.len()], 0);
        let mut slot = |key: usize| {
            *slots[key].get_or_insert_with(|| {
                used += 1;
                used - 1
            })
        };
        wanted.iter().filter_map(Origin::key).for_each(|key| _ = slot(key));
        let wanted_paths = wanted.iter().filter_map(Origin::path);
        let nested = Nested::new(paths, wanted_paths, |head| slot(known.head(head)));
        let spare = used;
        let slots = [spare].into_iter().chain(slots.into_iter().map(|it| it.unwrap_or(spare)));
        Self {
            keys: slots.map(Key::new).collect(),
            known: known.clone(),
            strangers: HashMap::default(),
            spare,
            width: spare + 1 + paths.len(),
            nested,
            refuses_strangers,
            line: 0,
            tokens: Vec::new(),
            starts: Vec::new(),
        }
    }

    /// Where a row has the value of a wanted column.
    pub fn slot(&self, origin: Origin) -> usize {
        match origin {
            Origin::Key(key) => self.keys[key + 1].slot,
            Origin::Path(path) => self.spare + 1 + path,
        }
    }

    /// How many lines a table can have.
    pub fn most_lines(&self) -> usize {
        MOST_TOKENS.div_ceil(self.width)
    }

    pub fn split(&mut self, lines: Lined) -> Table<'_> {
        self.forget_strangers();
        dispatch!(Level::new(), _ => self.split_lines(lines))
    }

    #[inline(always)]
    fn split_lines(&mut self, lined: Lined) -> Table<'_> {
        let (text, width, is_flat) = (lined.padded, self.width, self.nested.is_empty());
        let lines = lined.lines.min(self.most_lines());
        let is_utf8 = simdutf8::basic::from_utf8(lined.text()).is_ok();
        let mut tokens = std::mem::take(&mut self.tokens);
        tokens.clear();
        tokens.resize(lines * width, Token::default());
        self.starts.clear();
        let (mut at, mut broken) = (0, Vec::new());
        for _ in 0..lines {
            let row = &mut tokens[self.starts.len() * width..][..width];
            let next = || at + memchr::memchr(b'\n', &text[at..]).unwrap_or_default() + 1;
            if (is_utf8 || str::from_utf8(&text[at..next()]).is_ok())
                && let Some(end) =
                    self.split_line(text, at, row).or_else(|| self.nested.other_value(text, at))
                && (is_flat || self.follow_paths(text, at, row))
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

    #[inline(never)]
    fn follow_paths(&mut self, text: &[u8], at: usize, row: &mut [Token]) -> bool {
        let (keys, found) = row.split_at_mut(self.spare + 1);
        self.nested.fill(text, at, keys, found).is_ok()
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
        let stranger = self.strangers.get(&*name).copied();
        let position = match stranger.or_else(|| Some(self.known.find(&name)? + 1)) {
            Some(position) => position,
            None if self.refuses_strangers => return None,
            None => {
                self.strangers.insert(name.into(), self.keys.len());
                self.keys.push(Key::new(self.spare));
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
    fn forget_strangers(&mut self) {
        if self.strangers.len() > MOST_STRANGERS {
            self.keys.truncate(self.known.len() + 1);
            self.keys.iter_mut().for_each(|key| *key = Key::new(key.slot));
            self.strangers.clear();
        }
    }
}

#[cold]
fn spaced_value(text: &[u8], start: usize) -> Option<(Token, usize)> {
    scan::value(text, scan::spaces(text, start))
}
