//! Works out a column's type and notation from a sample of its texts.

use super::{DateOrder, Mark, Notation, dates, numbers};
use crate::error::{Error, Result};
use crate::row::Type;
use crate::row::infer::Inference;
use crate::row::parse::{self, TRUTHS, Text};

/// What holds for all the columns of a file: by the user's word, or as its values show.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Habits {
    pub mark: Mark,
    pub order: Option<DateOrder>,
}

/// What the texts of one column show.
#[derive(Clone, Default)]
pub(crate) struct Clues {
    /// The texts, with a number that is in doubt read with a decimal point.
    inference: Inference,
    /// The same with a decimal comma, once that makes a difference.
    with_comma: Option<Inference>,
    /// Whether some number can only have a decimal point, and whether one can only have a comma.
    marks: [bool; 2],
    /// Whether some date can only have its day first, and whether one can only have its month.
    orders: [bool; 2],
    has_ambiguous: bool,
    has_other_dates: bool,
    /// Whether some number could be a code such as `552 100 554`, and whether one could not.
    codes: [bool; 2],
    /// A bit for each of the [`TRUTHS`] that has been seen.
    truths: u32,
    plain: Vec<u8>,
}

impl Clues {
    /// Returns whether the text may be in doubt, depending on what else is seen.
    pub fn observe(&mut self, text: Text) -> bool {
        let mut plain = self.inference;
        plain.observe(text);
        let is_telling = plain.kind() == Type::Number && !self.marks[0];
        if plain.kind() != Type::String && !is_telling && self.with_comma.is_none() {
            self.inference = plain;
            self.codes[1] |= text.len > 0;
            return false;
        }
        let text = text.bytes().trim_ascii();
        if let Some(date) = dates::Written::of(text).filter(|date| !date.is_compact) {
            return self.observe_date(date);
        }
        if let Some(number) = numbers::Written::of(text) {
            return self.observe_number(&number);
        }
        match parse::truth(text) {
            Some(word) => {
                self.truths |= 1 << word;
                self.observe_plain(b"true");
            }
            None => self.observe_plain(text),
        }
        false
    }

    /// Notes a value that has a type of its own, by its plain spelling.
    pub fn observe_plain(&mut self, text: &[u8]) {
        self.inferences().for_each(|it| it.observe(Text::new(text)));
    }

    /// Notes a text that is a string whatever it looks like.
    pub fn observe_string(&mut self) {
        self.inferences().for_each(Inference::observe_string);
    }

    fn inferences(&mut self) -> impl Iterator<Item = &mut Inference> {
        [&mut self.inference].into_iter().chain(&mut self.with_comma)
    }

    fn observe_date(&mut self, date: dates::Written) -> bool {
        if let Some(order) = date.order() {
            self.orders[usize::from(order == DateOrder::MonthFirst)] = true;
        }
        let is_in_doubt = date.is_ambiguous() && !date.is_dotted || !date.has_century();
        self.has_ambiguous |= date.is_ambiguous() && !date.is_dotted;
        self.has_other_dates |= date.is_either_way;
        let order = date.order().or(Some(DateOrder::DayFirst));
        let mut plain = std::mem::take(&mut self.plain);
        plain.clear();
        date.in_any_century().respell(order, &mut plain);
        self.observe_plain(&plain);
        self.plain = plain;
        is_in_doubt
    }

    fn observe_number(&mut self, number: &numbers::Written) -> bool {
        self.codes[usize::from(!number.may_be_code())] = true;
        let is_ambiguous = number.is_ambiguous();
        if is_ambiguous {
            self.has_ambiguous = true;
            self.with_comma.get_or_insert(self.inference);
        } else if number.fits_point != number.fits_comma {
            self.marks[usize::from(number.fits_comma)] = true;
        }
        let marks = if is_ambiguous { [Mark::Point, Mark::Comma] } else { [Mark::Mixed; 2] };
        let inferences = [&mut self.inference].into_iter().chain(&mut self.with_comma);
        for (inference, mark) in inferences.zip(marks) {
            self.plain.clear();
            number.respell(mark, &mut self.plain);
            inference.observe(Text::new(&self.plain));
        }
        is_ambiguous
    }

    /// The type that the texts so far suggest.
    pub fn kind(&self) -> Type {
        self.inference.kind()
    }

    /// Whether the column is a string, whatever else comes.
    pub fn is_string(&self) -> bool {
        self.kind() == Type::String
    }

    /// The column's type in `notation`, and the decimals of its numbers.
    pub fn inference(&self, notation: Notation) -> Inference {
        let with_comma = self.with_comma.filter(|_| notation.mark == Mark::Comma);
        let mut inference = with_comma.unwrap_or(self.inference);
        let has_other_mark = match notation.mark {
            Mark::Point => self.marks[1],
            Mark::Comma => self.marks[0],
            _ => false,
        };
        if has_other_mark || self.codes == [true, false] || self.has_lone_truth() {
            inference.observe_string();
        }
        inference
    }

    /// `N`, `F` or `NO` without its opposite may be a direction, a sex or a country.
    fn has_lone_truth(&self) -> bool {
        let has = |word: usize| self.truths & 1 << word != 0;
        (0..TRUTHS.len()).any(|word| has(word) && !has(word ^ 1) && TRUTHS[word].len() < 3)
    }

    /// The notation of a column of type `kind`. `given` is the user's word; `shown` is what the
    /// file's other columns show, and counts only where this one shows nothing.
    pub fn notation(&self, kind: Type, given: Habits, shown: Habits) -> Notation {
        let own = Habits::shown_by([(self, kind)]);
        match kind {
            Type::Integer | Type::Number | Type::Decimal { .. } => {
                let shown = Some(shown.mark).filter(|_| self.has_ambiguous);
                let marks = [given.mark, own.mark].into_iter().chain(shown);
                let mark = marks.into_iter().find(|mark| *mark != Mark::Unknown);
                Notation { mark: mark.unwrap_or_default(), order: None }
            }
            Type::Date | Type::Timestamp => {
                let is_plain = !self.has_other_dates && self.inference.kind() != Type::Null;
                let shown = shown.order.filter(|_| self.orders == [false; 2] && !is_plain);
                Notation { mark: Mark::Unknown, order: given.order.or(own.order).or(shown) }
            }
            _ => Notation::default(),
        }
    }
}

impl Habits {
    /// What the options `decimal` and `date_order` say.
    pub fn given(decimal: Option<&str>, order: Option<DateOrder>) -> Result<Self> {
        let mark = match decimal {
            None => Mark::Unknown,
            Some(".") => Mark::Point,
            Some(",") => Mark::Comma,
            _ => return Err(Error::invalid("`decimal` must be \".\" or \",\"").about("decimal")),
        };
        Ok(Self { mark, order })
    }

    /// What columns of these types show.
    pub fn shown_by<'a>(columns: impl IntoIterator<Item = (&'a Clues, Type)>) -> Self {
        let (mut marks, mut orders) = ([false; 2], [false; 2]);
        for (clues, _) in columns.into_iter().filter(|(_, kind)| *kind != Type::String) {
            marks = std::array::from_fn(|it| marks[it] || clues.marks[it]);
            orders = std::array::from_fn(|it| orders[it] || clues.orders[it]);
        }
        let mark = match marks {
            [false, false] => Mark::Unknown,
            [true, false] => Mark::Point,
            [false, true] => Mark::Comma,
            [true, true] => Mark::Mixed,
        };
        let order = match orders {
            [true, false] => Some(DateOrder::DayFirst),
            [false, true] => Some(DateOrder::MonthFirst),
            _ => None,
        };
        Self { mark, order }
    }
}
