//! What Kettle knows of a field: its type, and how it is written as text.

use std::ops::Deref;

use arrow::datatypes::SchemaRef;
use serde::{Deserialize, Serialize};

use super::value::Value;
use super::xml::Xml;
use crate::error::{Error, Result};
use crate::row::{Type, types};

/// Kettle's types. A `Date` has a time of day too.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Kind {
    /// Of a value that is always null, or whose field a check cannot see. It fits anywhere.
    #[default]
    None,
    String,
    Integer,
    Number,
    BigNumber,
    Date,
    Timestamp,
    Boolean,
    Binary,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) enum Trim {
    #[default]
    None,
    Left,
    Right,
    Both,
}

/// How a value is converted from and to text. It travels with the field, as in Kettle, but only
/// here: a native step is told all that it needs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Format {
    pub mask: Option<String>,
    pub length: Option<u32>,
    pub precision: Option<u32>,
    pub decimal: Option<String>,
    pub grouping: Option<String>,
    pub currency: Option<String>,
    pub trim: Trim,
    /// Whether a number without a mask is written with zeros up to its length, after a space or a
    /// minus. So it is where a step lets the user give a mask, and that was left empty.
    pub pads_numbers: bool,
    pub has_lenient_dates: bool,
    /// Whether other text may follow a number.
    pub has_lenient_numbers: bool,
    /// Of dates, as in `pt_BR`.
    pub locale: Option<String>,
    pub zone: Option<String>,
    /// Of a string as bytes.
    pub encoding: Option<String>,
    /// Of a number as text, as in `half_up`.
    pub rounding: Option<String>,
    /// The type and the mask that a reader with lazy conversion gave it.
    #[serde(skip)]
    pub read_lazily_as: Option<(Kind, Option<String>)>,

    #[serde(skip)]
    pub sorting: Sorting,
}

/// What a sort leaves on a field. Later steps compare the field in the same way.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Sorting {
    pub ignores_case: bool,
    /// The strength of Java's collator, if that compares it.
    pub collator: Option<u8>,
    pub is_descending: bool,
    /// Its place among the keys that the rows are known to be sorted by.
    pub rank: Option<usize>,
}

/// A named value, whose SQL is its name.
#[derive(Clone, Debug)]
pub(super) struct Field {
    pub name: String,
    pub value: Value,
}

/// The fields of a stream. No two names differ only in letter case.
#[derive(Clone, Debug, Default)]
pub(super) struct Fields {
    pub list: Vec<Field>,
    /// Whether there may be others, which a check cannot see.
    pub is_open: bool,
}

impl Kind {
    /// Kettle writes a name, and in places a number.
    pub fn read(xml: Xml, path: &str) -> Self {
        xml.choice(
            path,
            &[
                ("-|None|0|-1", Self::None),
                ("String|2|Internet Address|10|JSON|UUID", Self::String),
                ("Integer|5", Self::Integer),
                ("Number|1", Self::Number),
                ("BigNumber|6", Self::BigNumber),
                ("Date|3", Self::Date),
                ("Timestamp|9", Self::Timestamp),
                ("Boolean|4", Self::Boolean),
                ("Binary|8", Self::Binary),
            ],
        )
    }

    pub fn of(native: Type) -> Self {
        match native {
            Type::Null => Self::None,
            Type::String => Self::String,
            Type::Integer => Self::Integer,
            Type::Number => Self::Number,
            Type::Decimal { .. } => Self::BigNumber,
            Type::Date | Type::Timestamp => Self::Date,
            Type::Boolean => Self::Boolean,
            Type::Binary => Self::Binary,
        }
    }

    /// The type that holds it.
    pub fn native(self) -> Type {
        match self {
            Self::None => Type::Null,
            Self::String => Type::String,
            Self::Integer => Type::Integer,
            Self::Number => Type::Number,
            Self::BigNumber => Type::Decimal { precision: 38, scale: 18 },
            Self::Date | Self::Timestamp => Type::Timestamp,
            Self::Boolean => Type::Boolean,
            Self::Binary => Type::Binary,
        }
    }

    pub fn is_numeric(self) -> bool {
        matches!(self, Self::Integer | Self::Number | Self::BigNumber)
    }

    pub fn or(self, other: Self) -> Self {
        if self == Self::None { other } else { self }
    }
}

impl Trim {
    pub fn read(xml: Xml, path: &str) -> Self {
        let words = [
            ("none|0", Self::None),
            ("left|1", Self::Left),
            ("right|2", Self::Right),
            ("both|3", Self::Both),
        ];
        xml.choice(path, &words)
    }

    /// What `kettle_trim` calls it; empty for none.
    pub fn side(self) -> &'static str {
        match self {
            Self::None => "",
            Self::Left => "left",
            Self::Right => "right",
            Self::Both => "both",
        }
    }
}

impl Format {
    /// From the tags that most steps use for a field.
    pub fn read(xml: Xml) -> Self {
        let text = |path| xml.given(path).map(str::to_owned);
        let size = |path| xml.text(path).trim().parse().ok();
        Self {
            mask: text("format|conversion_mask"),
            length: size("length"),
            precision: size("precision"),
            decimal: text("decimal|decimal_symbol"),
            grouping: text("group|grouping_symbol"),
            currency: text("currency|currency_symbol"),
            trim: Trim::read(xml, "trim_type|trimtype"),

            pads_numbers: true,
            rounding: text("roundingType|rounding_type"),
            ..Self::default()
        }
    }
}

impl Field {
    /// The field that holds `value`, once that has been computed.
    pub fn new(name: impl Into<String>, value: Value) -> Self {
        let name = name.into();
        Self { value: Value { sql: Value::identifier(&name), ..value }, name }
    }
}

impl Deref for Field {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.value
    }
}

impl Fields {
    pub fn open() -> Self {
        Self { list: Vec::new(), is_open: true }
    }

    /// The fields of a native step. Each that has the name and the type of one that is `known`
    /// keeps what is known of it.
    pub fn of(schema: &SchemaRef, known: &[&Self]) -> Result<Self> {
        let known = known.iter().rev().flat_map(|fields| &fields.list);
        let known: foldhash::HashMap<&str, &Field> = known.map(|it| (&*it.name, it)).collect();
        let field = |native: &arrow::datatypes::FieldRef| {
            let held_as = Type::of(native.data_type())?;
            let value = match known.get(&**native.name()) {
                Some(it) if Kind::of(it.held_as) == Kind::of(held_as) => it.value.clone(),
                _ => Value::new("", Kind::of(held_as))
                    .with_format(&Format { length: types::length(native), ..Format::default() }),
            };
            Ok(Field::new(native.name(), Value { held_as, ..value }))
        };
        Ok(Self { list: schema.fields().iter().map(field).collect::<Result<_>>()?, is_open: false })
    }

    pub fn schema(&self) -> Result<SchemaRef> {
        types::schema_of(self.list.iter().map(|field| field.held_as.field(&field.name)))
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        let lower = name.to_lowercase();
        let is_it = |other: &str| match other.is_ascii() {
            true => other.eq_ignore_ascii_case(&lower),
            false => other.to_lowercase() == lower,
        };
        self.list.iter().position(|field| is_it(&field.name))
    }

    /// The field `name`, whatever its letter case.
    pub fn get(&self, name: &str) -> Result<Field> {
        match self.position(name) {
            Some(position) => Ok(self.list[position].clone()),
            None if self.is_open => Ok(Field::new(name, Value::null(Kind::None))),
            None => Err(Error::unknown("field", name, self.list.iter().map(|it| &*it.name))),
        }
    }

    /// What Kettle calls a new field: `wanted`, or if that is taken, `wanted_1` and so on.
    pub fn free_name(&self, wanted: &str) -> String {
        let numbered = (1..).map(|number| format!("{wanted}_{number}"));
        let mut names = std::iter::once(wanted.to_owned()).chain(numbered);
        names.find(|name| self.position(name).is_none()).unwrap_or_default()
    }

    /// Adds a field under a [free name](Self::free_name), and returns that.
    pub fn append(&mut self, name: &str, value: Value) -> String {
        let name = self.free_name(name);
        self.list.push(Field::new(&name, value));
        name
    }

    /// Takes a name for a field that is yet to be made.
    pub fn claim(&mut self, name: &str) -> String {
        self.append(name, Value::null(Kind::None))
    }

    /// Replaces the field of that name, or else adds it.
    pub fn set(&mut self, field: Field) {
        match self.position(&field.name) {
            Some(position) => self.list[position] = field,
            None => self.list.push(field),
        }
    }

    /// For rows that are no longer in the order of their last sort.
    pub fn forget_order(&mut self) {
        self.list.iter_mut().for_each(|field| field.value.format.sorting.rank = None);
    }

    pub fn names(&self) -> Vec<String> {
        self.list.iter().map(|field| field.name.clone()).collect()
    }
}
