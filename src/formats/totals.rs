//! Tells a last row of totals from one of data, such as that of a firm named Total.

use super::title::is_value;

const LABELS: [&str; 10] = [
    "total",
    "totals",
    "totale",
    "totaal",
    "grand total",
    "sum",
    "summe",
    "gesamt",
    "gesamtsumme",
    "gesamtergebnis",
];

/// A number as it is with a decimal point, and as it is with a comma.
#[derive(Clone, Copy, Default)]
pub(super) struct Amount([f64; 2]);

/// What the rows of a table add up to.
#[derive(Default)]
pub(super) struct Sums {
    columns: Vec<Amount>,
    rows: u64,
}

/// Whether a text labels a row of totals.
pub(super) fn is_label(text: &str) -> bool {
    LABELS.iter().any(|label| text.trim().trim_end_matches(':').eq_ignore_ascii_case(label))
}

pub(super) fn starts_with_label(text: &[u8]) -> bool {
    let starts = |label: &&str| {
        text.get(..label.len()).is_some_and(|it| it.eq_ignore_ascii_case(label.as_bytes()))
    };
    LABELS.iter().any(starts)
}

/// The warning for a last row that has been left out.
pub(super) fn skipped(file: &str, line: u64) -> String {
    format!(
        "{file}:{line}: skipped the last row, which has the totals of the others; \
         `keep_totals: true` reads it"
    )
}

/// The warning for a last row that has the label, and is not known to have the sums.
pub(super) fn doubted(file: &str, line: u64) -> String {
    format!(
        "{file}:{line}: the last row looks like totals, but is read as data; a `filter` can leave \
         it out, and `keep_totals: true` reads it without a warning"
    )
}

impl Amount {
    pub fn parse(text: &str) -> Option<Self> {
        let read = |mark: char| {
            let kept = text.chars().filter(|it| it.is_ascii_digit() || ['-', mark].contains(it));
            let plain = String::from_iter(kept.map(|it| if it == mark { '.' } else { it }));
            plain.parse().unwrap_or(f64::NAN)
        };
        is_value(text).then(|| Self(['.', ','].map(read)))
    }

    /// A total may have been rounded to cents.
    fn is_total_of(self, sum: Self) -> bool {
        self.0.into_iter().zip(sum.0).any(|(total, sum)| {
            let is_near = |sum: f64| (sum - total).abs() <= total.abs() * 1e-9;
            is_near(sum) || is_near((sum * 100.0).round() / 100.0)
        })
    }
}

impl From<f64> for Amount {
    fn from(number: f64) -> Self {
        Self([number; 2])
    }
}

impl Sums {
    /// Adds a row's numbers, each with its column.
    pub fn add(&mut self, row: impl Iterator<Item = (usize, Amount)>) {
        self.rows += 1;
        for (column, Amount(amount)) in row {
            self.columns.resize(self.columns.len().max(column + 1), Amount::default());
            self.columns[column].0.iter_mut().zip(amount).for_each(|(sum, it)| *sum += it);
        }
    }

    /// Whether they are half of a row's numbers at least. The others may be means. Zeros prove
    /// nothing, and neither does a copy of the only row.
    pub fn are_in(&self, row: impl Iterator<Item = (usize, Amount)>) -> bool {
        let is_sum = |(column, total): (usize, Amount)| {
            self.columns.get(column).is_some_and(|sum| total.is_total_of(*sum))
        };
        let found = Vec::from_iter(row.filter(|(_, total)| total.0[0] != 0.0).map(is_sum));
        let sums = found.iter().filter(|it| **it).count();
        self.rows > 1 && sums > 0 && sums * 2 >= found.len()
    }
}
