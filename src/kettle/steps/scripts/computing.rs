//! The steps that compute with formulas and with Java expressions.

use std::collections::HashMap;

use super::formula::Formula;
use super::java::Java;
use super::syntax::{self, Language, Node};
use crate::error::Result;
use crate::kettle::field::{Field, Format, Kind};
use crate::kettle::lowering::Lowering;
use crate::kettle::steps::StepType;
use crate::kettle::steps::values::routing::filter;
use crate::kettle::value::Value;
use crate::kettle::xml::{Xml, is_unsupported};

pub const FORMULA: StepType = step_type!(["Formula"], formula).notes(&[
    "Functions of arrays, ranges, finance and engineering are refused, as is a format for `TEXT` \
     that is not a constant. A formula can nest 128 deep.",
    "Kettle's formulas calculate with 18 decimals and 20 whole digits. Where one gives a function \
     a null for a number or a date, the result is null and not an error.",
    "A number that becomes a Date counts days, also in Kettle. One that becomes a String is its \
     text, also in Hop.",
    "`NOW()` is the same throughout a run.",
]);

const JAVA_NOTES: &[&str] = &[
    "An expression can use Java's operators and casts, and the common methods of `String`, `Math`, \
     the number classes, `Boolean`, `Date`, `SimpleDateFormat` and `DecimalFormat`. Other Java is \
     refused.",
    "`==` compares values, also those of strings. Integers have 64 bits, and overflow is an error.",
    "A BigNumber has 18 decimals, and as text it has no zeros at the end.",
];

pub const JANINO: StepType = step_type!(["Janino", "UserDefinedJavaExpression"], janino)
    .harmless("java_target_version")
    .notes(JAVA_NOTES);

pub const JAVA_FILTER: StepType = step_type!(["JavaFilter"], java_filter).notes(JAVA_NOTES);

async fn formula(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    let language = if xml.is_hop() { Language::Excel } else { Language::OpenFormula };
    // In Hop, the name of a formula that replaces a field stands for that field.
    let mut aliases = HashMap::new();
    for entry in xml.all("formulas/formula|formula") {
        let target = Target::read(step, entry)?;
        let text = entry.text("formula_string|formula");
        let text = if xml.is_hop() { xml.substitute(text) } else { text.to_owned() };
        if let Some(old) = target.replaced.as_ref().filter(|_| xml.is_hop()) {
            aliases.insert(target.name, old.name.clone());
        }
        let formula = Formula::new(step.fields(), &aliases, xml.is_hop(), entry.flag("set_na"));
        let value = compiled(entry, &text, language, |node| formula.result(node, target.kind));
        target.set(step, value?).await?;
    }
    Ok(())
}

async fn janino(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    for entry in xml.all("formula") {
        let (target, java) = (Target::read(step, entry)?, Java { fields: step.fields() });
        let text = entry.text("formula_string|formula");
        let value = compiled(entry, text, Language::Java, |node| java.value(node)?.to(target.kind));
        target.set(step, value?).await?;
    }
    Ok(())
}

async fn java_filter(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    let (text, java) = (xml.value("condition"), Java { fields: step.fields() });
    let condition = compiled(xml, &text, Language::Java, |node| java.condition(node))?;
    filter(step, xml, condition.sql).await
}

/// What is wrong whatever the fields are is noted, and gives null, so that the rest is checked too.
fn compiled(
    xml: Xml,
    text: &str,
    language: Language,
    compile: impl FnOnce(&Node) -> Result<Value>,
) -> Result<Value> {
    let has_unset = text.contains("${") || text.contains("%%");
    let error = match syntax::parse(text, language).map(|node| compile(&node)) {
        Ok(Ok(value)) => return Ok(value),
        Ok(Err(error)) if is_unsupported(&error) => error,
        Err(error) if !has_unset => error,
        Ok(Err(error)) | Err(error) => return Err(xml.located("", error)),
    };
    xml.report("formula_string|formula|condition", error);
    Ok(Value::null(Kind::None))
}

/// Where a result goes.
struct Target<'a> {
    name: &'a str,
    /// It keeps its type and its mask.
    replaced: Option<Field>,
    kind: Kind,
    sizes: [Option<u32>; 2],
}

impl<'a> Target<'a> {
    fn read(step: &Lowering, xml: Xml<'a>) -> Result<Self> {
        let replaced = xml.given("replace_field").map(|name| step.field(name)).transpose()?;
        Ok(Self {
            name: xml.text("field_name"),
            kind: replaced
                .as_ref()
                .map_or(Kind::None, |it| it.kind)
                .or(Kind::read(xml, "value_type")),
            sizes: ["value_length", "value_precision"].map(|it| xml.text(it).trim().parse().ok()),
            replaced,
        })
    }

    async fn set(self, step: &mut Lowering<'_>, value: Value) -> Result<()> {
        let [length, precision] = self.sizes;
        let format = self.replaced.as_ref().map(|it| it.format.clone()).unwrap_or_default();
        let value = value.with_format(&Format { length, precision, ..format });
        match self.replaced {
            Some(old) => step.set(&old.name, value).await.map(drop),
            None => step.append(self.name, value).await.map(drop),
        }
    }
}
