//! How far apart, or how alike, two texts are.

use std::borrow::Cow;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A way to compare two texts. A distance counts edits; a similarity runs from 0 to 1.
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Likeness {
    /// The distance in characters that are added, dropped or changed.
    #[default]
    Levenshtein,
    /// The same, where swapping two neighbours is one edit too.
    DamerauLevenshtein,
    /// The same, but no character is edited twice: optimal string alignment.
    Osa,
    /// Jaro's similarity.
    Jaro,
    /// Jaro's similarity, raised for texts that start alike.
    JaroWinkler,
    /// The share of pairs of letters that the words have in common, in any case and order.
    PairSimilarity,
    /// Jaro's similarity as Kettle works it out, in any case.
    KettleJaro,
    /// Jaro and Winkler's similarity as Kettle works it out, in any case.
    KettleJaroWinkler,
}

/// Scores pairs of texts, and reuses its memory from one to the next.
#[derive(Default)]
pub(crate) struct Scorer {
    texts: [Vec<char>; 2],
    rows: [Vec<usize>; 3],
    common: [Vec<char>; 2],
    unused: Vec<char>,
}

impl Likeness {
    pub(crate) fn is_distance(self) -> bool {
        matches!(self, Self::Levenshtein | Self::DamerauLevenshtein | Self::Osa)
    }

    /// The form in which [`Scorer::score`] takes a text.
    pub(crate) fn prepare(self, text: &str) -> Cow<'_, str> {
        match self {
            Self::KettleJaro | Self::KettleJaroWinkler => text.to_lowercase().into(),
            Self::PairSimilarity => {
                let letters = Vec::from_iter(text.to_uppercase().chars());
                let words = letters.split(|it| it.is_ascii_whitespace());
                let mut pairs = Vec::from_iter(words.flat_map(|word| word.windows(2)));
                pairs.sort_unstable();
                String::from_iter(pairs.concat()).into()
            }
            _ => text.into(),
        }
    }
}

impl Scorer {
    /// A distance above `enough` may come out as any that is above it. The pair similarity of texts
    /// with no pairs is NaN.
    pub fn score(&mut self, measure: Likeness, a: &str, b: &str, enough: f64) -> f64 {
        for (characters, text) in self.texts.iter_mut().zip([a, b]) {
            characters.clear();
            characters.extend(text.chars());
        }
        match measure {
            Likeness::Levenshtein => self.edits(false, enough as usize) as f64,
            Likeness::DamerauLevenshtein => strsim::damerau_levenshtein(a, b) as f64,
            Likeness::Osa => self.edits(true, enough as usize) as f64,
            Likeness::Jaro => strsim::jaro(a, b),
            Likeness::JaroWinkler => strsim::jaro_winkler(a, b),
            Likeness::PairSimilarity => self.shared_pairs(),
            Likeness::KettleJaro => self.kettle_jaro(),
            Likeness::KettleJaroWinkler => {
                let prefix = a.chars().zip(b.chars()).take(4).take_while(|(a, b)| a == b).count();
                let jaro = self.kettle_jaro();
                jaro + prefix as f64 * 0.1 * (1.0 - jaro)
            }
        }
    }

    /// Unlike `strsim`'s, it allocates nothing and gives up early, which a search needs.
    fn edits(&mut self, swaps: bool, enough: usize) -> usize {
        let ([a, b], [older, old, new]) = (&self.texts, &mut self.rows);
        if a.len().abs_diff(b.len()) > enough {
            return enough + 1;
        }
        old.clear();
        old.extend(0..=b.len());
        for (i, x) in a.iter().enumerate() {
            new.clear();
            new.push(i + 1);
            for (j, y) in b.iter().enumerate() {
                let mut least = (old[j] + usize::from(x != y)).min(old[j + 1].min(new[j]) + 1);
                if swaps && i > 0 && j > 0 && *x == b[j - 1] && *y == a[i - 1] {
                    least = least.min(older[j - 1] + 1);
                }
                new.push(least);
            }
            if new.iter().all(|it| *it > enough) {
                return enough + 1;
            }
            std::mem::swap(older, old);
            std::mem::swap(old, new);
        }
        old[b.len()]
    }

    fn shared_pairs(&self) -> f64 {
        let [a, b] = &self.texts;
        let (mut others, mut shared) = (b.chunks(2).peekable(), 0);
        for pair in a.chunks(2) {
            while others.next_if(|it| *it < pair).is_some() {}
            shared += usize::from(others.next_if_eq(&pair).is_some());
        }
        (4 * shared) as f64 / (a.len() + b.len()) as f64
    }

    /// Its reach is half of the shorter text, and each text finds its common characters by itself.
    fn kettle_jaro(&mut self) -> f64 {
        let [a, b] = &self.texts;
        let reach = a.len().min(b.len()) / 2 + 1;
        for (common, (text, other)) in self.common.iter_mut().zip([(a, b), (b, a)]) {
            common.clear();
            self.unused.clone_from(other);
            for (at, character) in text.iter().enumerate() {
                let mut near =
                    self.unused.iter_mut().take(at + reach + 1).skip(at.saturating_sub(reach));
                if let Some(found) = near.find(|it| *it == character) {
                    // Kettle's mark for a used character, which a text's own stars then match.
                    *found = '*';
                    common.push(*character);
                }
            }
        }
        let [first, second] = &self.common;
        if first.is_empty() || first.len() != second.len() {
            return 0.0;
        }
        let swaps = first.iter().zip(second).filter(|(x, y)| x != y).count() / 2;
        let common = first.len() as f64;
        (common / a.len() as f64 + common / b.len() as f64 + (common - swaps as f64) / common) / 3.0
    }
}
