//! The types that a field can have, and their Arrow forms.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef, TimeUnit};

use crate::error::{Error, Result};

const NAMES: [(&str, Type); 8] = [
    ("string", Type::String),
    ("integer", Type::Integer),
    ("number", Type::Number),
    ("decimal", Type::Decimal { precision: 38, scale: 10 }),
    ("boolean", Type::Boolean),
    ("date", Type::Date),
    ("timestamp", Type::Timestamp),
    ("binary", Type::Binary),
];

/// The metadata key for the fewest decimals that a number is written with.
const DECIMALS: &str = "samovar.decimals";
const DOUBT: &str = "samovar.doubt";
#[cfg(feature = "database")]
const LENGTH: &str = "length";

/// The type of a field. Any field may hold nulls.
///
/// ```
/// use samovar::Type;
///
/// assert_eq!("decimal(10, 2)".parse::<Type>()?, Type::Decimal { precision: 10, scale: 2 });
/// # Ok::<(), samovar::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Type {
    /// UTF-8 text.
    String,
    /// A signed 64-bit integer.
    Integer,
    /// A 64-bit floating-point number.
    Number,
    /// An exact decimal number.
    Decimal {
        /// Digits in all, at most 38.
        precision: u8,
        /// Digits after the point.
        scale: u8,
    },
    /// True or false.
    Boolean,
    /// A day in the years 1 to 9999.
    Date,
    /// A date and a time to the microsecond, without a time zone.
    Timestamp,
    /// Bytes. Their text form is hexadecimal.
    Binary,
    /// The type of a field that holds only nulls. It fits wherever any other type does, so a file
    /// with a header and no rows runs like a full one.
    Null,
}

impl Type {
    /// The Arrow type that holds it.
    pub fn data_type(self) -> DataType {
        match self {
            Self::String => DataType::Utf8View,
            Self::Integer => DataType::Int64,
            Self::Number => DataType::Float64,
            Self::Decimal { precision, scale } => DataType::Decimal128(precision, scale as i8),
            Self::Boolean => DataType::Boolean,
            Self::Date => DataType::Date32,
            Self::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, None),
            Self::Binary => DataType::BinaryView,
            Self::Null => DataType::Null,
        }
    }

    /// The type that holds values of an Arrow type. Nested types, times of day and intervals have
    /// none.
    pub fn of(data_type: &DataType) -> Result<Self> {
        use DataType as Arrow;
        Ok(match data_type {
            Arrow::Utf8 | Arrow::LargeUtf8 | Arrow::Utf8View => Self::String,
            integer if integer.is_integer() => Self::Integer,
            number if number.is_floating() => Self::Number,
            Arrow::Decimal32(precision, scale)
            | Arrow::Decimal64(precision, scale)
            | Arrow::Decimal128(precision, scale)
            | Arrow::Decimal256(precision, scale)
                if (0..=38).contains(scale) =>
            {
                Self::Decimal { precision: (*precision).min(38), scale: *scale as u8 }
            }
            Arrow::Boolean => Self::Boolean,
            Arrow::Date32 | Arrow::Date64 => Self::Date,
            Arrow::Timestamp(..) => Self::Timestamp,
            Arrow::Binary | Arrow::LargeBinary | Arrow::BinaryView | Arrow::FixedSizeBinary(_) => {
                Self::Binary
            }
            Arrow::Null => Self::Null,
            Arrow::Dictionary(_, values) => Self::of(values)?,
            other => {
                return Err(Error::invalid(format!("a field cannot hold a value of type {other}"))
                    .help("cast it to a string or a number"));
            }
        })
    }

    /// An Arrow field of this type.
    pub fn field(self, name: impl Into<String>) -> FieldRef {
        Arc::new(Field::new(name, self.data_type(), true))
    }

    pub(crate) fn is_numeric(self) -> bool {
        matches!(self, Self::Integer | Self::Number | Self::Decimal { .. })
    }

    /// The name after "a" or "an", for messages.
    pub(crate) fn with_article(self) -> String {
        format!("{} {self}", if self == Self::Integer { "an" } else { "a" })
    }
}

/// A schema of these fields, whose names must differ.
pub(crate) fn schema_of(fields: impl IntoIterator<Item = FieldRef>) -> Result<SchemaRef> {
    let fields: Vec<FieldRef> = fields.into_iter().collect();
    let mut seen = HashSet::new();
    if let Some(twice) = fields.iter().map(|field| field.name()).find(|name| !seen.insert(*name)) {
        let error = Error::invalid(format!("two fields would be named `{twice}`"));
        return Err(error.about(twice).help("rename or drop one of them"));
    }
    for field in &fields {
        if let DataType::Decimal128(precision, scale) = *field.data_type() {
            decimal(precision, scale as u8)?;
        }
        let kind = Type::of(field.data_type())?;
        if kind.data_type() != *field.data_type() {
            let error = Error::invalid(format!(
                "{} is not held as {}",
                kind.with_article(),
                field.data_type()
            ));
            return Err(error.in_field(field.name()).help("make the field with `Type::field`"));
        }
    }
    Ok(Arc::new(Schema::new(fields)))
}

/// The forms in which names are compared, each only if the one before finds no single field.
const NAME_FORMS: [fn(&str) -> String; 2] = [str::to_lowercase, loose_name];

/// A name in lower case with `_` between its words, so that `Order ID` is `order_id`.
pub(crate) fn loose_name(name: &str) -> String {
    let words = name.split_whitespace().flat_map(|word| word.split('-'));
    Vec::from_iter(words).join("_").to_lowercase()
}

/// The position of the field `name`. Letter case, and what stands between words, matter only if two
/// fields differ in nothing else.
pub(crate) fn position(schema: &Schema, name: &str) -> Result<usize> {
    let names = || schema.fields().iter().map(|field| field.name().as_str());
    let only_alike = |form: &fn(&str) -> String| {
        let name = form(name);
        let mut alike = names().enumerate().filter(|(_, other)| form(other) == name);
        alike.next().filter(|_| alike.next().is_none()).map(|(only, _)| only)
    };
    let exact = names().position(|other| other == name);
    exact
        .or_else(|| NAME_FORMS.iter().find_map(only_alike))
        .ok_or_else(|| Error::unknown("field", name, names()))
}

/// Like [`position`], for many names: each that is found takes constant time.
pub(crate) fn positions(schema: &Schema) -> impl Fn(&str) -> Result<usize> {
    let names = || schema.fields().iter().map(|field| field.name().as_str()).zip(0..);
    let exact: HashMap<&str, usize> = names().collect();
    let forms = NAME_FORMS.map(|form| {
        let mut alike = HashMap::new();
        for (name, at) in names() {
            alike.entry(form(name)).and_modify(|only| *only = None).or_insert(Some(at));
        }
        (form, alike)
    });
    move |name| {
        let only_alike = || forms.iter().find_map(|(form, alike)| *alike.get(&form(name))?);
        exact.get(name).copied().or_else(only_alike).map_or_else(|| position(schema, name), Ok)
    }
}

/// `id integer, name string`
pub(crate) fn describe(fields: &[FieldRef]) -> Result<String> {
    let describe = |it: &FieldRef| Ok(format!("{} {}", it.name(), Type::of(it.data_type())?));
    Ok(fields.iter().map(describe).collect::<Result<Vec<_>>>()?.join(", "))
}

/// The same field under another name.
pub(crate) fn renamed(field: &Field, name: impl Into<String>) -> FieldRef {
    Arc::new(field.clone().with_name(name))
}

/// Notes that a number was read with at least `decimals` decimals, so that `12.50` is written
/// as it came.
pub(crate) fn with_decimals(field: &Field, decimals: usize) -> FieldRef {
    let metadata = HashMap::from([(DECIMALS.to_owned(), decimals.to_string())]);
    Arc::new(field.clone().with_metadata(metadata))
}

/// The fewest decimals that a number is written with.
pub(crate) fn decimals(field: &Field) -> usize {
    field.metadata().get(DECIMALS).and_then(|text| text.parse().ok()).unwrap_or(1)
}

/// Notes how many characters or digits a column has room for.
#[cfg(feature = "database")]
pub(crate) fn with_length(field: &Field, length: usize) -> FieldRef {
    Arc::new(field.clone().with_metadata(HashMap::from([(LENGTH.to_owned(), length.to_string())])))
}

#[cfg(feature = "kettle")]
pub(crate) fn length(field: &Field) -> Option<u32> {
    field.metadata().get(LENGTH)?.parse().ok()
}

/// Notes why a field that may be meant as a number was taken to be a string.
pub(crate) fn with_doubt(field: &Field, doubt: String) -> FieldRef {
    Arc::new(field.clone().with_metadata(HashMap::from([(DOUBT.to_owned(), doubt)])))
}

/// What to tell a user who expected a number in this field.
pub(crate) fn doubt(field: &Field) -> Option<String> {
    let doubt = field.metadata().get(DOUBT)?;
    Some(format!("`{}` is a string because {doubt}; declare its type under `fields`", field.name()))
}

/// Marks an error as a mistake in what a step's settings say of the field `name`.
pub(crate) fn mistake_in(name: &str, error: Error) -> Error {
    let error = if error.subject().is_some() { error } else { error.about(name) };
    error.in_field(name)
}

fn decimal(precision: u8, scale: u8) -> Result<Type> {
    if (1..=38).contains(&precision) && scale <= precision {
        return Ok(Type::Decimal { precision, scale });
    }
    Err(Error::invalid("a decimal has 1 to 38 digits, and its scale is at most its precision"))
}

impl FromStr for Type {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let name = text.trim().to_lowercase();
        if let Some(size) = name.strip_prefix("decimal(").and_then(|rest| rest.strip_suffix(')')) {
            let (precision, scale) = size.split_once(',').unwrap_or((size, "0"));
            return match (precision.trim().parse(), scale.trim().parse()) {
                (Ok(precision), Ok(scale)) => decimal(precision, scale),
                _ => Err(Error::invalid(format!("`{text}` is not like `decimal(10, 2)`"))),
            };
        }
        let found = NAMES.iter().find(|(known, _)| *known == name);
        found.map(|(_, kind)| *kind).ok_or_else(|| Error::unknown("type", text, NAMES.map(|n| n.0)))
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Self::Decimal { precision, scale } = self {
            return write!(f, "decimal({precision}, {scale})");
        }
        f.write_str(NAMES.iter().find(|(_, kind)| kind == self).map_or("null", |(name, _)| name))
    }
}

impl<'de> serde::Deserialize<'de> for Type {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

impl schemars::JsonSchema for Type {
    fn schema_name() -> Cow<'static, str> {
        "type".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({
            "title": "type",
            "anyOf": [
                { "enum": NAMES.map(|(name, _)| name) },
                { "type": "string", "pattern": r"^decimal\(\d+(, ?\d+)?\)$" },
            ],
        })
    }
}

/// The metadata key of a field that has a part in deciding which shard a row is in.
const SHARD_KEY: &str = "samovar.shard_key";

/// One of a set of fields. Rows that are equal in all of them are in the same shard.
#[derive(PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub(crate) struct ShardKey {
    pub set: String,
    /// How many fields the set has, and which this is.
    pub size: usize,
    pub member: usize,
}

impl ShardKey {
    pub fn of(field: &Field) -> Option<Self> {
        serde_json::from_str(field.metadata().get(SHARD_KEY)?).ok()
    }

    /// The same field with this mark, or none. The mark goes wherever its values go unchanged.
    pub fn put(mark: Option<&Self>, field: &Field) -> FieldRef {
        let mut metadata = field.metadata().clone();
        metadata.remove(SHARD_KEY);
        if let Some(text) = mark.and_then(|it| serde_json::to_string(it).ok()) {
            metadata.insert(SHARD_KEY.to_owned(), text);
        }
        Arc::new(field.clone().with_metadata(metadata))
    }
}
