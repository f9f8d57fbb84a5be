//! The calculator: each new field is a function of up to three others.

mod arithmetic;
mod dates;
mod files;
mod strings;

use crate::error::{Error, Result};
use crate::kettle::field::{Field, Format, Kind};
use crate::kettle::lowering::Lowering;
use crate::kettle::steps::StepType;
use crate::kettle::value::Value;
use crate::kettle::xml::Xml;

pub const CALCULATOR: StepType = step_type!(["Calculator"], calculator).notes(&[
    "An Integer that overflows fails the run, where Kettle's wraps around.",
    "A BigNumber has 38 digits, 18 of them after the point unless an operand has more. A product or \
     a quotient is rounded to those, not to the digits of the longer operand: 12 × 12 is 144.",
    "As in Kettle, A's type governs, so Integer 1 / Number 2.0 is 0. `check` warns of that.",
    "Rounding, ABS, CEIL and FLOOR of a BigNumber are exact, where Kettle goes through a float.",
    "The hypotenuse of two Integers is right, where Kettle divides B by itself.",
    "A null operand gives null, also in the date functions in which Kettle fails at one.",
    "Weeks are numbered as in the United States, whatever the machine's locale.",
    "A file is read whole, and one that cannot be read fails the run.",
"The check of an XML file takes it for UTF-8.",
"A converted SUBSTITUTE_VARIABLE knows only the parameters and the internal variables.",
]);

/// One calculation.
struct Operation<'a> {
    xml: Xml<'a>,
    /// Kettle's name for the function.
    function: String,
    /// A, B and C, where they are given.
    operands: [Option<Value>; 3],
    /// The type that is asked for, if any.
    wanted: Kind,
}

/// What a function gives, and the type of its field if none is asked for.
type Outcome = Option<(Value, Kind)>;

impl Operation<'_> {
    fn operand(&self, at: usize) -> Result<&Value> {
        self.operands[at].as_ref().ok_or_else(|| {
            Error::invalid(format!("{} needs a field {}", self.function, ["A", "B", "C"][at]))
        })
    }

    /// The SQL of an operand as `kind`.
    fn sql(&self, at: usize, kind: Kind) -> Result<String> {
        Ok(self.operand(at)?.to(kind)?.sql)
    }
}

/// For a function whose type is always the same.
fn fixed(sql: String, kind: Kind) -> Result<Outcome> {
    Ok(Some((Value::new(sql, kind), kind)))
}

async fn calculator(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    let needs_files = xml.flag("failIfNoFile");
    // The fields as calculations name them, and what stands for each.
    let mut known = step.fields().clone();
    for xml in xml.all("calculation") {
        let (name, is_removed) = (xml.text("field_name"), xml.flag("remove"));
        let function = xml.text("calc_type").trim().to_uppercase();
        let operands = ["field_a", "field_b", "field_c"].map(|path| {
            let name = xml.given(path).filter(|_| function != "CONSTANT");
            name.map(|it| known.get(it).map(|it| it.value).map_err(|it| xml.located(path, it)))
        });
        let [a, b, c] = operands.map(Option::transpose);
        let wanted = Kind::read(xml, "value_type");
        let operation = Operation { xml, function, operands: [a?, b?, c?], wanted };
        if let Some(doubt) = arithmetic::doubt(&operation).filter(|_| !step.is_for_run()) {
            tracing::warn!("{}", xml.located("", doubt.in_field(name)));
        }
        let value = calculate(step, &operation, needs_files).await;
        let mut value = value.map_err(|error| xml.located("", error))?;
        if name.is_empty() {
            return Err(xml.located("", Error::invalid("a calculation has no field name")));
        }
        let is_constant = value.is_constant();
        let field = match is_removed {
            true if is_constant => None,
            true => Some(step.temporary(value.clone()).await?),
            false => Some(step.append(name, value.clone()).await?),
        };
        if let Some(field) = field.filter(|_| !is_constant) {
            value = field.value;
        }
        known.list.push(Field { name: known.free_name(name), value });
    }
    Ok(())
}

async fn calculate(
    step: &mut Lowering<'_>,
    operation: &Operation<'_>,
    needs_files: bool,
) -> Result<Value> {
    let Operation { xml, wanted, .. } = *operation;
    let format = format(xml, wanted);
    let outcome = match &*operation.function {
        "CONSTANT" => Some((Value::text(xml.text("field_a")).nulled(), Kind::String)),
        "" | "-" | "NONE" => Some((Value::null(Kind::None), Kind::None)),
        "COPY_FIELD" | "COPY_OF_FIELD" => Some((operation.operand(0)?.clone(), Kind::None)),
        "NVL" => Some((first_known(operation.operand(0)?, operation.operand(1)?)?, Kind::None)),
        _ if let Some(outcome) = arithmetic::calculate(operation)? => Some(outcome),
        _ if let Some(outcome) = dates::calculate(operation)? => Some(outcome),
        _ if let Some(outcome) = strings::calculate(step, operation)? => Some(outcome),
        _ => files::calculate(step, operation, needs_files).await?,
    };
    let Some((value, usual)) = outcome else {
        xml.refuse("calc_type", format_args!("the function `{}`", operation.function));
        return Ok(Value::null(wanted));
    };
    // The length has a part only in writing the field later.
    let converting = Format { pads_numbers: false, ..format.clone() };
    Ok(value.with_format(&converting).to(wanted.or(usual))?.with_format(&format))
}

fn format(xml: Xml, kind: Kind) -> Format {
    let size = |path| xml.text(path).trim().parse().ok();
    let mut format = Format::read(xml);
    (format.length, format.precision) = (size("value_length"), size("value_precision"));
    // What Kettle assumes of a file from before calculations had masks.
    if !xml.has("conversion_mask") && !xml.is_hop() {
        format.mask = match kind {
            Kind::Integer => Some("0".into()),
            Kind::Number => Some("0.0".into()),
            _ => None,
        };
    }
    format
}

/// An empty string is not null here.
fn first_known(a: &Value, b: &Value) -> Result<Value> {
    let b = b.to(a.kind)?;
    let may_be_empty = a.may_be_empty || b.may_be_empty;
    let held_as = arithmetic::wider(a, &b);
    Ok(Value { sql: format!("coalesce({}, {})", a.sql, b.sql), may_be_empty, held_as, ..b })
}
