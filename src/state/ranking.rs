//! Putting keys that are bytes in order.
//!
//! The first bits in which the keys differ and a key's position make one integer, which sorts
//! without a pointer to follow. Keys that tie are sorted again by their later bits.

use arrow::array::BinaryArray;

/// How many words of each key one pass looks at.
const WORDS: usize = 4;
/// How many of their bits an entry holds.
const HELD: u32 = 96;
/// So few entries are compared rather than dealt into buckets.
const FEW: usize = 32;

/// The first `len` bytes of `rest`. No key is the start of another.
#[derive(Clone, Copy)]
pub(super) struct Key<'a> {
    rest: &'a [u8],
    len: usize,
}

impl<'a> Key<'a> {
    #[inline(always)]
    pub fn at(keys: &'a BinaryArray, row: usize) -> Self {
        let bounds = &keys.value_offsets()[row..row + 2];
        Self {
            rest: &keys.value_data()[bounds[0] as usize..],
            len: (bounds[1] - bounds[0]) as usize,
        }
    }

    /// Its bytes from `depth` on, and then zeros.
    #[inline(always)]
    fn words(self, depth: usize) -> [u64; WORDS] {
        const SIZE: usize = 8 * WORDS;
        static MASKS: [[u8; SIZE]; 2] = [[u8::MAX; SIZE], [0; SIZE]];
        let (rest, len, mut padded) = (&self.rest[depth..], (self.len - depth).min(SIZE), None);
        let bytes = rest.first_chunk::<SIZE>().unwrap_or_else(|| {
            let padded = padded.insert([0; SIZE]);
            padded[..len].copy_from_slice(&rest[..len]);
            padded
        });
        let masks = &MASKS.as_flattened()[SIZE - len..][..SIZE];
        let word = |bytes: &[u8], at: usize| u64::from_be_bytes(bytes.as_chunks().0[at]);
        let masked = |at| word(bytes, at) & word(masks, at);
        [masked(0), masked(1), masked(2), masked(3)]
    }
}

/// The bits of each word that go into an entry.
struct Spans {
    /// Those of a word, and how far its top is from where they go.
    masks: [u64; WORDS],
    turns: [u32; WORDS],
    /// How many words they cover whole.
    whole: usize,
}

impl Spans {
    /// `differs` has the bits in which the keys are not all alike.
    fn of(differs: [u64; WORDS]) -> Self {
        let mut spans = Self { masks: [0; WORDS], turns: [0; WORDS], whole: WORDS };
        let mut used = 0;
        for (word, bits) in differs.into_iter().enumerate().filter(|(_, bits)| *bits != 0) {
            let (above, width) = (bits.leading_zeros(), bits.ilog2() + 1 - bits.trailing_zeros());
            let taken = width.min(HELD - used);
            spans.masks[word] = !u64::MAX.unbounded_shr(taken) >> above;
            spans.turns[word] = (64 + above + 128 - used) % 128;
            used += taken;
            if taken < width {
                return Self { whole: word, ..spans };
            }
        }
        spans
    }

    #[inline(always)]
    fn pick(&self, words: [u64; WORDS]) -> u128 {
        let span = |at: usize| u128::from(words[at] & self.masks[at]).rotate_left(self.turns[at]);
        span(0) | span(1) | span(2) | span(3)
    }
}

/// The positions of `len` keys in order; equal keys keep theirs.
pub(super) fn stable_order<'a>(
    len: usize,
    key: impl Fn(usize) -> Key<'a>,
) -> impl ExactSizeIterator<Item = usize> {
    let position = |entry: u128| entry as u32 as usize;
    let mut entries: Vec<u128> = (0..len as u128).collect();
    let mut scratch = Vec::new();
    let mut ties = Vec::from_iter((len > 1).then_some((0..len, 0)));
    while let Some((range, depth)) = ties.pop() {
        let tied = &mut entries[range.clone()];
        let (first, mut differs) = (key(position(tied[0])).words(depth), [0; WORDS]);
        for entry in tied.iter() {
            let words = key(position(*entry)).words(depth);
            (0..WORDS).for_each(|at| differs[at] |= words[at] ^ first[at]);
        }
        let spans = Spans::of(differs);
        for entry in tied.iter_mut() {
            *entry = spans.pick(key(position(*entry)).words(depth)) | position(*entry) as u128;
        }
        sort(tied, &mut scratch);
        let (mut start, depth) = (range.start, depth + 8 * spans.whole);
        for same in tied.chunk_by(|a, b| a >> 32 == b >> 32) {
            // Keys that tie to the end of one are equal.
            if same.len() > 1 && key(position(same[0])).len > depth {
                ties.push((start..start + same.len(), depth));
            }
            start += same.len();
        }
    }
    entries.into_iter().map(position)
}

/// Deals the entries into buckets of equal width, and sorts each. Keys that are spread evenly are
/// then nearly in place, and clusters are dealt again.
fn sort(entries: &mut [u128], scratch: &mut Vec<u128>) {
    if entries.len() <= FEW || entries.is_sorted() {
        return entries.sort_unstable();
    }
    let (least, most) =
        entries.iter().fold((u128::MAX, 0), |(least, most), it| (least.min(*it), most.max(*it)));
    let bits = (entries.len().ilog2() - 2).min(16);
    let shift = ((most - least).ilog2() + 1).saturating_sub(bits);
    let bucket = |entry: u128| ((entry - least) >> shift) as usize;
    let mut ends = vec![0u32; 1 << bits];
    entries.iter().for_each(|entry| ends[bucket(*entry)] += 1);
    ends.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start));
    scratch.clear();
    scratch.extend_from_slice(entries);
    for entry in scratch.iter() {
        let end = &mut ends[bucket(*entry)];
        entries[*end as usize] = *entry;
        *end += 1;
    }
    let mut start = 0;
    for end in ends {
        sort(&mut entries[std::mem::replace(&mut start, end) as usize..end as usize], scratch);
    }
}
