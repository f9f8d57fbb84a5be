//! Steps that replace the values of fields.

use crate::error::{Error, Result};
use crate::kettle::field::{Field, Format, Kind};
use crate::kettle::lowering::Lowering;
use crate::kettle::steps::StepType;
use crate::kettle::value::Value;
use crate::kettle::xml::{Xml, verbatim};

const ONLY_STRINGS: &str = "A field that is no String gets null in place of an empty string.";

pub const IF_NULL: StepType = step_type!(["IfNull"], if_null).notes(&[ONLY_STRINGS]);

pub const NULL_IF: StepType = step_type!(["NullIf"], null_if);

pub const SET_VALUE_CONSTANT: StepType = step_type!(["SetValueConstant"], set_value_constant)
    .notes(&[
        ONLY_STRINGS,
        "A value that does not fit its field is refused before the run, even with an error hop.",
    ]);

pub const SET_VALUE_FIELD: StepType = step_type!(["SetValueField"], set_value_field);

/// A text that is to take the type of a field.
struct Replacement {
    template: String,
    mask: String,
    is_empty_string: bool,
}

impl Replacement {
    /// From the paths of the value, the mask and the flag for an empty string.
    fn read(xml: Xml, [value, mask, empty]: [&str; 3]) -> Self {
        let is_empty_string = xml.flag(empty);
        Self { template: xml.template(value), mask: xml.value(mask), is_empty_string }
    }

    fn for_field(&self, field: &Field) -> Result<Value> {
        let mask = Some(self.mask.clone()).filter(|it| !it.is_empty());
        let format = Format { mask: mask.or(field.format.mask.clone()), ..field.format.clone() };
        let value = match (field.kind.or(Kind::String), self.is_empty_string) {
            (Kind::String, true) => Value::text(""),
            (kind, is_empty) if is_empty || self.template.is_empty() => Value::null(kind),
            (kind, _) => Value::template(&self.template).parse(kind, &format)?,
        };
        Ok(value.with_format(&field.format))
    }
}

fn field(step: &Lowering, entry: Xml) -> Result<Field> {
    step.field(entry.text("name")).map_err(|error| entry.located("name", error))
}

async fn if_null(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    xml.ignore("name value mask set_empty_string set_type_empty_string");
    xml.ignore("replaceAllByValue replaceAllMask setEmptyStringAll");
    let (by_name, by_type) = (xml.flag("selectFields"), xml.flag("selectValuesType"));
    step.error_values.push(("codes", Value::text("IFNULL001")));
    let mut fills = Vec::new();
    if by_name {
        for entry in xml.all("fields/field") {
            let replacement = Replacement::read(entry, ["value", "mask", "set_empty_string"]);
            let field = field(step, entry)?;
            fills.push((replacement.for_field(&field)?, field.name));
        }
    } else if by_type {
        // The last entry for a type counts.
        let mut seen = Vec::new();
        for entry in xml.all("valuetypes/valuetype").into_iter().rev() {
            let replacement = Replacement::read(entry, ["value", "mask", "set_type_empty_string"]);
            let kind = Kind::read(entry, "name");
            for field in step.fields().list.iter().filter(|it| it.kind == kind) {
                if !seen.contains(&kind) {
                    fills.push((replacement.for_field(field)?, field.name.clone()));
                }
            }
            seen.push(kind);
        }
    } else {
        let paths = ["replaceAllByValue", "replaceAllMask", "setEmptyStringAll"];
        let for_times = Replacement { is_empty_string: false, ..Replacement::read(xml, paths) };
        let for_others = Replacement { mask: String::new(), ..Replacement::read(xml, paths) };
        for field in &step.fields().list {
            let is_time = matches!(field.kind, Kind::Date | Kind::Timestamp);
            let replacement = if is_time { &for_times } else { &for_others };
            fills.push((replacement.for_field(field)?, field.name.clone()));
        }
    }
    for (fill, name) in fills {
        let field = step.field(&name)?;
        let sql = match field.may_be_empty && fill.sql != "''" {
            _ if fill.is_always_null() => field.nulled().sql,
            true => format!("case when {0} <> '' then {0} else {1} end", field.sql, fill.sql),
            false => format!("coalesce({}, {})", field.sql, fill.sql),
        };
        let may_be_empty = fill.may_be_empty && !fill.is_constant();
        step.set(&name, Value { sql, may_be_empty, ..fill }).await?;
    }
    Ok(())
}

async fn null_if(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    for entry in xml.all("fields/field") {
        let field = field(step, entry)?;
        let format = Format { mask: field.format.mask.clone(), ..Format::default() };
        let value = match Value::constant(entry.text("value"), field.kind, &format)? {
            null if null.is_always_null() => field.nulled(),
            it => {
                Value { sql: format!("nullif({}, {})", field.sql, it.sql), ..field.value.clone() }
            }
        };
        step.set(&field.name, value).await?;
    }
    Ok(())
}

async fn set_value_constant(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    let has_variables = xml.flag("usevar");
    for entry in xml.all("fields/field") {
        let (field, text) = (field(step, entry)?, entry.text("value"));
        let replacement = Replacement {
            template: if has_variables { entry.template_of(text) } else { verbatim(text) },
            mask: entry.text("mask").to_owned(),
            is_empty_string: entry.flag("set_empty_string"),
        };
        step.set(&field.name, replacement.for_field(&field)?).await?;
    }
    Ok(())
}

async fn set_value_field(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    for entry in xml.all("fields/field") {
        let field = |path| step.field(&entry.value(path)).map_err(|it| entry.located(path, it));
        let (target, source) = (field("name")?, field("replaceby")?);
        if target.kind.or(source.kind) != source.kind.or(target.kind) {
            let error = Error::invalid(format!(
                "`{}` is of type {:?}, but `{}` of type {:?}",
                target.name, target.kind, source.name, source.kind
            ));
            return Err(entry.located("", error.help("convert one of them first")));
        }
        step.set(&target.name, source.to(target.kind)?.with_format(&target.format)).await?;
    }
    Ok(())
}
