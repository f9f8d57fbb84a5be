//! Chooses, removes and converts fields.

use crate::error::Result;
use crate::kettle::field::{Field, Fields, Format, Kind};
use crate::kettle::lowering::Lowering;
use crate::kettle::steps::StepType;
use crate::kettle::value::Value;
use crate::kettle::xml::Xml;

pub const SELECT_VALUES: StepType =
    step_type!(["SelectValues"], select_values).harmless("storage_type").notes(&[
        "A name that is given twice gets a number, as in `name_1`.",
        "Spaces around a number or a date are passed over, whatever the field's trim type.",
        "A number that does not fit an Integer is an error, where Kettle gives the nearest limit.",
        "A BigNumber has 38 digits, 18 of them after the point unless its precision or length \
         asks for others. Text with more is an error; a Number is rounded.",
        "A Timestamp keeps microseconds. As a BigNumber it is a count of milliseconds.",
        "A mask that has no place for the value, as one left from another type, is passed over.",
    ]);

/// The output so far: its fields, and the field of the stream that each comes from.
struct Selection {
    fields: Fields,
    sources: Vec<String>,
}

async fn select_values(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    step.error_values.push(("codes", Value::text("SELECT001")));
    let mut selection = Selection::chosen(step.fields(), xml)?;
    for entry in xml.all("fields/remove") {
        let at = selection.position(entry)?;
        selection.fields.list.remove(at);
        selection.sources.remove(at);
    }
    // Each change names its field as it was before any of them.
    let changes = xml.all("fields/meta");
    let positions = changes.iter().map(|it| selection.position(*it)).collect::<Result<Vec<_>>>()?;
    for (entry, at) in changes.into_iter().zip(positions) {
        let Selection { fields, sources } = &mut selection;
        let (field, source) = (&mut fields.list[at], Value::identifier(&sources[at]));
        let value = Value { sql: source, ..field.value.clone() };
        field.value = changed(&value, entry).map_err(|it| entry.located("", it))?;
        if field.sql != value.sql {
            let is_shared = sources.iter().filter(|it| **it == sources[at]).count() > 1;
            let name = if is_shared { step.temporary_name() } else { sources[at].clone() };
            sources[at] = step.set(&name, field.value.clone()).await?.name;
        }
        if let Some(name) = entry.given("rename") {
            field.name = name.to_owned();
        }
    }
    let pairs = selection.sources.into_iter().zip(selection.fields.list);
    step.select(pairs.map(|(source, it)| (Field::new(source, it.value), it.name)).collect()).await
}

impl Selection {
    /// The first tab.
    fn chosen(input: &Fields, xml: Xml) -> Result<Self> {
        let (entries, takes_rest) =
            (xml.all("fields/field"), xml.flag("fields/select_unspecified"));
        if entries.is_empty() {
            return Ok(Self { fields: input.clone(), sources: input.names() });
        }
        let fields = Fields { list: Vec::new(), is_open: input.is_open };
        let mut selection = Self { fields, sources: Vec::new() };
        for entry in entries {
            let mut field = input.get(entry.text("name")).map_err(|it| entry.located("", it))?;
            resize(&mut field.value.format, entry);
            selection.push(entry.given("rename").unwrap_or(&field.name.clone()), field);
        }
        let mut rest = input.list.clone();
        rest.retain(|it| takes_rest && !selection.sources.contains(&it.name));
        rest.sort_by(|a, b| a.name.encode_utf16().cmp(b.name.encode_utf16()));
        rest.into_iter().for_each(|field| selection.push(&field.name.clone(), field));
        Ok(selection)
    }

    fn push(&mut self, name: &str, source: Field) {
        self.fields.append(name, source.value);
        self.sources.push(source.name);
    }

    fn position(&mut self, entry: Xml) -> Result<usize> {
        let name = entry.text("name");
        let field = self.fields.get(name).map_err(|it| entry.located("", it))?;
        Ok(self.fields.position(name).unwrap_or_else(|| {
            self.push(name, field);
            self.sources.len() - 1
        }))
    }
}

/// An entry of the third tab.
fn changed(value: &Value, xml: Xml) -> Result<Value> {
    let (from, to) = (value.kind, Kind::read(xml, "type"));
    let (given, old) = (Format::read(xml), value.format.clone());
    let text = |path| xml.given(path).map(str::to_owned);
    let mut format = Format {
        mask: given.mask.or(old.mask),
        decimal: given.decimal.or(old.decimal),
        grouping: given.grouping.or(old.grouping),
        currency: given.currency.or(old.currency),
        rounding: given.rounding.or(old.rounding),
        encoding: text("encoding").or(old.encoding),
        has_lenient_dates: xml.flag("date_format_lenient"),
        has_lenient_numbers: xml.flag("lenient_string_to_number"),
        locale: text("date_format_locale"),
        zone: text("date_format_timezone"),
        read_lazily_as: None,
        ..old
    };
    // The new length plays no part in writing the old value, but it sizes a new BigNumber.
    if from == Kind::String {
        resize(&mut format, xml);
    }
    let converted = value.clone().with_format(&format).to(to)?;
    // The new type takes over the old one's default mask, or its lack of one.
    if converted.kind != from {
        if from.is_numeric() && !format.pads_numbers && (to.is_numeric() || to == Kind::String) {
            format.mask = format.pattern(from);
        }
        format.pads_numbers = true;
    }
    resize(&mut format, xml);
    Ok(converted.with_format(&format))
}

/// -2 leaves a size as it is, and -1 clears it.
fn resize(format: &mut Format, xml: Xml) {
    for (size, path) in [(&mut format.length, "length"), (&mut format.precision, "precision")] {
        match xml.number_or(path, -2_i64) {
            -2 => {}
            given => *size = given.try_into().ok(),
        }
    }
}
