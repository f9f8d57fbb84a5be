//! What a sample says of each column, and the plans that follow from it.

use arrow::datatypes::FieldRef;

use super::{ColumnPlan, Findings};
use crate::error::{Location, Result};
use crate::row::notation::{Clues, Habits, Notation};
use crate::row::parse::Text;
use crate::row::{Declared, Type, format, types};

/// What is known of one column. Each `observe` is given the value's place, in case it is needed.
#[derive(Clone)]
pub(crate) struct Evidence {
    pub name: String,
    pub declared: Option<Declared>,
    /// The type that the file itself gives it.
    stored: Option<Type>,
    clues: Clues,
    /// The value that made the column a string, and its place.
    doubt: Option<String>,
    /// The first values that could be read in two ways.
    suspects: Vec<(String, Location)>,
    /// The texts of a number with a mask, a line each. Only the mask can tell their decimals.
    masked: Vec<u8>,
}

impl Evidence {
    pub fn new(name: impl Into<String>, declared: Option<&Declared>) -> Self {
        let (name, declared) = (name.into(), declared.cloned());
        let (clues, suspects, masked) = Default::default();
        Self { name, declared, stored: None, clues, doubt: None, suspects, masked }
    }

    /// For a column whose type the file states. Its strings need observing only if it is declared
    /// as something else.
    pub fn stored_as(self, kind: Type) -> Self {
        Self { stored: Some(kind), ..self }
    }

    /// Whether no further value could change its plan.
    pub fn is_settled(&self) -> bool {
        match &self.declared {
            Some(declared) => matches!(declared.kind, Type::String | Type::Boolean | Type::Binary),
            None => self.stored.is_some() || self.clues.is_string(),
        }
    }

    /// Notes a text that could be of any type, as a cell of CSV could.
    pub fn observe(&mut self, text: Text, place: impl FnOnce() -> Location) {
        if let Some(declared) = self.declared.as_ref().filter(|it| !it.mask.is_empty()) {
            if declared.kind == Type::Number {
                self.masked.extend(text.bytes().iter().chain(b"\n"));
            }
            return;
        }
        if !self.clues.observe(text) {
            return self.note_doubt(text.bytes(), place);
        }
        let has_comma = text.bytes().contains(&b',');
        if self.suspects.iter().all(|(other, _)| other.contains(',') != has_comma) {
            self.suspects.push((String::from_utf8_lossy(text.bytes()).into_owned(), place()));
        }
    }

    /// Notes a text that its format marks as a string. Unless the column is declared, it can only
    /// be that, a date or a timestamp.
    pub fn observe_quoted(&mut self, text: Text, mut place: impl FnMut() -> Location) {
        self.observe(text, &mut place);
        if text.len == 0 || !matches!(self.clues.kind(), Type::Date | Type::Timestamp) {
            self.observe_string(text.bytes(), place);
        }
    }

    /// Notes a value that has a type of its own, such as a JSON number, by its plain spelling.
    pub fn observe_typed(&mut self, text: &[u8], place: impl FnOnce() -> Location) {
        self.clues.observe_plain(text);
        self.note_doubt(text, place);
    }

    /// Notes a text that is a string whatever it looks like.
    pub fn observe_string(&mut self, text: &[u8], place: impl FnOnce() -> Location) {
        if self.declared.is_none() {
            self.clues.observe_string();
            self.note_doubt(text, place);
        }
    }

    fn note_doubt(&mut self, text: &[u8], place: impl FnOnce() -> Location) {
        if self.doubt.is_none() && self.clues.is_string() {
            let text = format::quoted(&String::from_utf8_lossy(text));
            self.doubt = Some(format!("{} has {text}", place()));
        }
    }

    /// The declared or stored type.
    pub(super) fn known(&self) -> Option<Type> {
        self.declared.as_ref().map(|declared| declared.kind).or(self.stored)
    }

    fn kind(&self) -> Type {
        self.known().unwrap_or(self.clues.kind())
    }

    fn plan(self, given: Habits, shown: Habits, is_all: bool) -> Result<ColumnPlan> {
        let notation = self.clues.notation(self.kind(), given, shown);
        let field = self.field(notation, is_all);
        let mut plan = ColumnPlan::new(field, self.declared.as_ref(), notation)?;
        let decimals = |text| plan.mask.as_ref()?.decimals(text);
        if let Some(fewest) = self.masked.split(|byte| *byte == b'\n').filter_map(decimals).min() {
            plan.field = types::with_decimals(&plan.field, fewest);
        }
        plan.problem = self.suspects.iter().find_map(|(text, place)| {
            Some(plan.doubt(text)?.in_field(&self.name).at(place.clone()))
        });
        if notation != self.clues.notation(self.kind(), given, Habits::default()) {
            plan.assumption = self.suspects.first().and_then(|(text, place)| {
                let plain = plan.reading(text).filter(|plain| plain != text)?;
                let (text, name) = (format::quoted(text), &self.name);
                Some(format!(
                    "{place}: {text} in `{name}` is read as {plain}, as other columns show"
                ))
            });
        }
        Ok(plan)
    }

    fn field(&self, notation: Notation, is_all: bool) -> FieldRef {
        let string = |doubt| types::with_doubt(&Type::String.field(&self.name), doubt);
        let inference = self.clues.inference(notation);
        match (self.known(), inference.kind(), &self.doubt) {
            (Some(kind), ..) => inference.field(&self.name, kind),
            (None, Type::Null, _) if !is_all => string("it is empty in the first rows".into()),
            (None, Type::String, Some(doubt)) => string(doubt.clone()),
            (None, kind, _) => inference.field(&self.name, kind),
        }
    }
}

/// A plan for each column. `is_all` says whether the sample is the whole input.
pub(crate) fn plans(
    columns: Vec<Evidence>,
    given: Habits,
    is_all: bool,
    earlier: Option<&Findings>,
) -> Result<Vec<ColumnPlan>> {
    let shown = Habits::shown_by(columns.iter().map(|column| (&column.clues, column.kind())));
    let plan = |column: Evidence| {
        let earlier = earlier.map_or(Ok(None), |it| it.plan(&column, given))?;
        earlier.map_or_else(|| column.plan(given, shown, is_all), Ok)
    };
    columns.into_iter().map(plan).collect()
}
