//! From what Kettle knows of a field to the native mask that gives the same results.

use serde_json::{Map, Value as Json, json};

use super::{Rules, Value};
use crate::kettle::field::{Format, Kind};
use crate::kettle::xml::verbatim;
use crate::row::{Mask, Type};

/// Kettle would pad to any length; no number has more digits than this.
const LONGEST: u32 = 400;

impl Format {
    /// The declaration of a native reader's field that reads text as Kettle does.
    ///
    /// `None` for a Boolean and for Binary: read a string, and [parse](Value::parse) that. A string
    /// is not trimmed.
    pub fn declaration(&self, kind: Kind) -> Option<Json> {
        let Some(mask) = self.reading(kind) else {
            return matches!(kind, Kind::String | Kind::None).then(|| json!("string"));
        };
        let mut options = Map::from_iter([("type".into(), self.holder(kind).to_string().into())]);
        options.extend(to_json(&mask));
        Some(options.into())
    }

    /// The entry in a native writer's `formats` that writes a value as Kettle does. `None` for a
    /// String, for Binary, and for a field whose type is not known.
    pub fn written(&self, kind: Kind) -> Option<Json> {
        let mut options = to_json(&self.writing(kind)?);
        Some(if options.len() == 1 { options["format"].take() } else { options.into() })
    }

    /// The type that holds text which is read as `kind`. A BigNumber has more decimals than usual,
    /// or more whole digits, if its precision or its length asks for them.
    pub fn holder(&self, kind: Kind) -> Type {
        let Type::Decimal { precision, scale } = kind.native() else { return kind.native() };
        let scale = match (self.length, self.precision) {
            (length, Some(decimals @ ..38)) if length.is_none_or(|it| it <= 38) => {
                let whole = length.unwrap_or(0).saturating_sub(decimals);
                u32::from(scale).min(38 - whole).max(decimals) as u8
            }
            _ => scale,
        };
        Type::Decimal { precision, scale }
    }

    /// The pattern by which a value of `kind` is written.
    pub fn pattern(&self, kind: Kind) -> Option<String> {
        let length = self.length.filter(|it| self.pads_numbers && (1..=LONGEST).contains(it));
        let zeros = |count: u32| "0".repeat(count as usize);
        let digits = match (kind, length, self.precision) {
            _ if let Some(mask) = self.own_mask(kind) => return Some(mask),
            (Kind::Integer, Some(length), _) => zeros(length),
            (Kind::Number | Kind::BigNumber, Some(length), None) => zeros(length) + ".00",
            (Kind::Number | Kind::BigNumber, Some(length), Some(decimals)) => {
                match length.checked_sub(decimals) {
                    Some(whole) => format!("{}.{}", zeros(whole), zeros(decimals)),
                    None => zeros(length + 1),
                }
            }
            _ => return Rules::current().mask(kind),
        };
        Some(format!(" {digits};-{digits}"))
    }

    /// A field keeps its mask when its type changes. One that is left from another type has no
    /// place for the value, and is passed over.
    fn own_mask(&self, kind: Kind) -> Option<String> {
        let is_place =
            |it: char| if kind.is_numeric() { "0#".contains(it) } else { it.is_ascii_alphabetic() };
        self.mask.clone().filter(|it| it.contains(is_place))
    }

    pub(super) fn reading(&self, kind: Kind) -> Option<Mask> {
        let (mut mask, is_lenient) = match kind {
            Kind::Date | Kind::Timestamp => (self.for_times(kind), self.has_lenient_dates),
            Kind::Integer | Kind::Number | Kind::BigNumber => (
                self.for_numbers(self.own_mask(kind)),
                self.has_lenient_numbers || Rules::current().has_lenient_numbers,
            ),
            _ => return None,
        };
        (mask.lenient, mask.tolerant) = (is_lenient, !is_lenient);
        mask.or_iso = kind == Kind::Timestamp;
        Some(mask)
    }

    pub(super) fn writing(&self, kind: Kind) -> Option<Mask> {
        Some(match kind {
            Kind::Boolean => Mask::new(self.words().join("/")),
            Kind::Timestamp => self.for_times(kind),
            Kind::Date => {
                let mut mask = self.for_times(kind);
                // To Java, `S` is a count of milliseconds however many there are.
                let count = mask.format.iter().flat_map(|it| it.matches('S')).count();
                mask.tolerant = !matches!(count, 0 | 3);
                mask
            }
            Kind::Integer | Kind::Number | Kind::BigNumber => {
                let mut mask = self.for_numbers(self.pattern(kind));
                mask.rounding = self.rounding.clone().filter(|it| it != "half_even");
                mask.tolerant = mask.decimal.is_some() && mask.decimal == mask.grouping;
                mask
            }
            _ => return None,
        })
    }

    /// For true and for false.
    pub(super) fn words(&self) -> [&'static str; 2] {
        if self.length >= Some(3) { ["true", "false"] } else { ["Y", "N"] }
    }

    fn for_times(&self, kind: Kind) -> Mask {
        let pattern = self.pattern(kind).unwrap_or_default();
        // Kettle's editor fills in its own locale, which few patterns have a use for.
        let is_local = pattern.contains(['E', 'G', 'W', 'Y', 'a', 'w'])
            || pattern.contains("MMM")
            || pattern.contains("LLL");
        let locale = self.locale.as_deref().filter(|it| is_local && !matches!(*it, "en" | "en_US"));
        let is_known = |it: &str| Mask::new("y").locale(it).compile(Type::Date).is_ok();
        let language = |it: &str| it.split('_').next().unwrap_or_default().to_owned();
        let mut mask = Mask::new(pattern);
        mask.locale = locale.map(|it| if is_known(it) { it.to_owned() } else { language(it) });
        mask.zone = self.zone.clone().filter(|it| !matches!(&**it, "UTC" | "GMT" | "Etc/UTC"));
        mask
    }

    fn for_numbers(&self, pattern: Option<String>) -> Mask {
        let first = |symbol: &Option<String>| {
            symbol.as_ref()?.chars().next().filter(|it| !it.is_numeric()).map(String::from)
        };
        let has = |sign| pattern.as_ref().is_none_or(|it| it.contains(sign));
        let (decimal, grouping) = (first(&self.decimal), first(&self.grouping));
        let is_usual = decimal.as_deref().is_none_or(|it| it == ".")
            && grouping.as_deref().is_none_or(|it| it == "," || !has(','));
        let mut mask = Mask::default();
        if !is_usual {
            (mask.decimal, mask.grouping) = (decimal, grouping.filter(|_| has(',')));
        }
        mask.currency = self.currency.clone().filter(|_| pattern.is_some() && has('¤'));
        mask.format = pattern;
        mask
    }
}

fn to_json(mask: &Mask) -> Map<String, Json> {
    let option = |(name, text): (&str, &str)| match Mask::FLAGS.contains(&name) {
        true => (name.to_owned(), json!(true)),
        false => (name.to_owned(), json!(verbatim(text))),
    };
    mask.options().map(option).collect()
}

/// The arguments that follow the value in `parse_date` and its like.
pub(super) fn to_arguments(mask: &Mask) -> String {
    let argument = |(name, text): (&str, &str)| match name {
        "format" => Value::text(text).sql,
        _ if Mask::FLAGS.contains(&name) => format!("{name} => true"),
        _ => format!("{name} => {}", Value::text(text).sql),
    };
    Vec::from_iter(mask.options().map(argument)).join(", ")
}
