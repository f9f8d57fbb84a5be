//! Masks: how a date, a number or a boolean is spelled, for reading and for writing.
//!
//! A [`Mask`] is what a user declares, and a [`CompiledMask`] does the work. The patterns are those
//! of `java.text`; docs/masks.md lists where the results differ.

mod compiled;
mod date;
mod locale;
mod number;
mod pattern;
mod zone;

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::{Field, FieldRef};

use super::Type;
use super::format::quoted;
use crate::error::Result;
pub(crate) use compiled::CompiledMask;

/// What the metadata keys start with that hold the mask a field is written with.
const KEY: &str = "samovar.mask.";

/// How the values of a field are spelled. Its texts may hold `${name}`.
///
/// ```
/// use samovar::steps::{ReadCsv, Select};
/// use samovar::{Mask, Type};
///
/// let german = Mask::new("d. MMMM yyyy").locale("de");
/// let people = ReadCsv::new("people.csv").field("born", Type::Date.with_mask(german));
/// let shown = Select::all().convert("salary", Type::String.with_mask("#,##0.00"));
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Mask {
    pub(crate) format: Option<String>,
    pub(crate) locale: Option<String>,
    pub(crate) zone: Option<String>,
    pub(crate) decimal: Option<String>,
    pub(crate) grouping: Option<String>,
    pub(crate) currency: Option<String>,
    pub(crate) rounding: Option<String>,
    pub(crate) lenient: bool,
    pub(crate) tolerant: bool,
    pub(crate) or_iso: bool,
}

impl Mask {
    /// The options that are true or false.
    pub(crate) const FLAGS: [&str; 3] = ["lenient", "tolerant", "or_iso"];

    /// A pattern such as `dd/MM/yyyy`, `#,##0.00` or `Y/N`. [`Mask::default`] has none.
    pub fn new(format: impl Into<String>) -> Self {
        Self { format: Some(format.into()), ..Self::default() }
    }

    /// Takes names and symbols from a locale such as `de` or `fr-CH`, and not from `en-US`.
    #[must_use]
    pub fn locale(self, locale: impl Into<String>) -> Self {
        Self { locale: Some(locale.into()), ..self }
    }

    /// Says whose clocks the text shows, such as `Europe/Berlin`. The timestamp is in UTC.
    #[must_use]
    pub fn zone(self, zone: impl Into<String>) -> Self {
        Self { zone: Some(zone.into()), ..self }
    }

    /// Sets what comes before the decimals.
    #[must_use]
    pub fn decimal(self, symbol: impl Into<String>) -> Self {
        Self { decimal: Some(symbol.into()), ..self }
    }

    /// Sets what comes between groups of digits.
    #[must_use]
    pub fn grouping(self, symbol: impl Into<String>) -> Self {
        Self { grouping: Some(symbol.into()), ..self }
    }

    /// Sets what `¤` stands for.
    #[must_use]
    pub fn currency(self, symbol: impl Into<String>) -> Self {
        Self { currency: Some(symbol.into()), ..self }
    }

    /// Reads as Java does by default: 31 February is 3 March, and what follows a value is ignored.
    #[must_use]
    pub fn lenient(self) -> Self {
        Self { lenient: true, ..self }
    }

    /// Reads Java's loose spellings, but no day that does not exist, and no number that other text
    /// follows.
    #[must_use]
    pub fn tolerant(self) -> Self {
        Self { tolerant: true, ..self }
    }

    /// Also reads a timestamp such as `2026-01-31 23:59:59.5`, whatever the pattern is.
    #[must_use]
    pub fn or_iso(self) -> Self {
        Self { or_iso: true, ..self }
    }

    /// Writes numbers by a rule such as `half_up` or `floor`, in place of `half_even`.
    #[must_use]
    pub fn rounding(self, rule: impl Into<String>) -> Self {
        Self { rounding: Some(rule.into()), ..self }
    }

    /// Whether it takes the spellings that Java does.
    fn is_loose(&self) -> bool {
        self.lenient || self.tolerant
    }

    /// The same with each `${name}` replaced.
    pub(crate) fn expanded(&self, expand: impl Fn(&str) -> Result<String>) -> Result<Self> {
        let mut mask = Self::default();
        for (name, text) in self.options() {
            mask.set(name, expand(text)?);
        }
        Ok(mask)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.options().next().is_none()
    }

    /// Whether it says, itself or by its locale, what comes before decimals.
    pub(crate) fn has_symbols(&self) -> bool {
        self.locale.is_some() || self.decimal.is_some()
    }

    /// Makes a field's values be written with it, in place of any other mask.
    pub(crate) fn put_on(&self, field: &Field) -> FieldRef {
        let others = field.metadata().iter().filter(|(key, _)| !key.starts_with(KEY));
        let others = others.map(|(key, value)| (key.clone(), value.clone()));
        let own = self.options().map(|(name, text)| (format!("{KEY}{name}"), text.to_owned()));
        let metadata: std::collections::HashMap<_, _> = others.chain(own).collect();
        Arc::new(field.clone().with_metadata(metadata))
    }

    /// The mask that a field's values are written with.
    pub(crate) fn of(field: &Field) -> Self {
        let mut mask = Self::default();
        for (key, text) in field.metadata().iter() {
            if let Some(name) = key.strip_prefix(KEY) {
                mask.set(name, text.clone());
            }
        }
        mask
    }

    /// Makes it ready for a type, unless it is empty.
    pub(crate) fn compile(&self, kind: Type) -> Result<Option<Arc<CompiledMask>>> {
        (!self.is_empty()).then(|| CompiledMask::new(self, kind).map(Arc::new)).transpose()
    }

    /// The name and value of each option that is given.
    pub(crate) fn options(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let flag = |is_set: bool| is_set.then_some("true");
        let options = [
            ("format", self.format.as_deref()),
            ("locale", self.locale.as_deref()),
            ("decimal", self.decimal.as_deref()),
            ("grouping", self.grouping.as_deref()),
            ("currency", self.currency.as_deref()),
            ("lenient", flag(self.lenient)),
            ("zone", self.zone.as_deref()),
            ("rounding", self.rounding.as_deref()),
            ("tolerant", flag(self.tolerant)),
            ("or_iso", flag(self.or_iso)),
        ];
        options.into_iter().filter_map(|(name, text)| Some((name, text?)))
    }

    pub(crate) fn set(&mut self, name: &str, text: String) {
        match name {
            "format" => self.format = Some(text),
            "locale" => self.locale = Some(text),
            "decimal" => self.decimal = Some(text),
            "grouping" => self.grouping = Some(text),
            "currency" => self.currency = Some(text),
            "lenient" => self.lenient = true,
            "tolerant" => self.tolerant = true,
            "or_iso" => self.or_iso = true,
            "rounding" => self.rounding = Some(text),
            "zone" => self.zone = Some(text),
            _ => {}
        }
    }
}

impl<T: Into<String>> From<T> for Mask {
    fn from(format: T) -> Self {
        Self::new(format)
    }
}

/// `format "dd/MM/yyyy", locale "de"`
impl fmt::Display for Mask {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let options = self.options().map(|(name, text)| match text {
            "true" => format!("the option {name}"),
            _ => format!("{name} {}", quoted(text)),
        });
        f.write_str(&Vec::from_iter(options).join(", "))
    }
}
