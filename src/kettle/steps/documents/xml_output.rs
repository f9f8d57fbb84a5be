//! Rows to XML. Each row's text is made in SQL, so that it is laid out exactly as Kettle's is.

use std::collections::BTreeMap;

use serde_json::json;

use crate::error::Result;
use crate::kettle::field::{Field, Format, Kind};
use crate::kettle::lowering::Lowering;
use crate::kettle::steps::StepType;
use crate::kettle::steps::files::naming::OutputFiles;
use crate::kettle::value::Value;
use crate::kettle::xml::{Xml, verbatim};
use crate::text::xml::escape;

pub const ADD_XML: StepType = step_type!(["AddXML"], add_xml)
    .notes(&["A character that XML cannot hold, such as U+0001, is an error."]);

pub const XML_OUTPUT: StepType = step_type!(["XMLOutput"], xml_output).harmless("nullif").notes(&[
    "A file that was last saved by Kettle 7 or earlier is laid out as by Kettle 5.",
    "A character that XML cannot hold, such as U+0001, is an error. An attribute that is null is left out.",
    "What Kettle would send to a servlet goes to standard output.",
]);

pub(super) fn literal(text: &str) -> String {
    Value::text(text).sql
}

/// Nulls are left out.
pub(super) fn concat(parts: impl IntoIterator<Item = String>) -> Value {
    let mut joined: Vec<(String, bool)> = Vec::new();
    for part in parts {
        let inner = part.strip_prefix('\'').and_then(|it| it.strip_suffix('\''));
        let is_literal = inner.is_some_and(|it| !it.contains(['\'', '$']));
        match joined.last_mut() {
            Some((last, true)) if is_literal => last.replace_range(last.len() - 1.., &part[1..]),
            _ => joined.push((part, is_literal)),
        }
    }
    match &Vec::from_iter(joined.into_iter().map(|(sql, _)| sql))[..] {
        [] => Value::text(""),
        parts => Value::new(format!("concat({})", parts.join(", ")), Kind::String),
    }
}

/// Null if `inner` is.
fn between(before: &str, inner: &str, after: &str) -> String {
    format!("({} || {inner} || {})", literal(before), literal(after))
}

fn escaped(text: &Value, is_attribute: bool, encoding: &str) -> String {
    let attribute = if is_attribute { ", attribute => true" } else { "" };
    let above = match &*encoding.to_lowercase() {
        "us-ascii" | "ascii" => ", above => 127",
        "iso-8859-1" | "windows-1252" | "cp1252" => ", above => 255",
        _ => "",
    };
    format!("xml_escape({}{attribute}{above})", text.sql)
}

async fn xml_output(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    let mut files = OutputFiles::read(step, xml);
    files.first = "00001";
    if xml.flag("file/servlet_output") {
        files.use_standard_output();
    }
    let is_old = !xml.is_hop() && !xml.has("attributes");
    let encoding = xml.given("encoding").unwrap_or("UTF-8");
    let (root, row) = (xml.text("xml_main_element"), xml.text("xml_repeat_element"));
    // Each with its name, and whether it is an attribute.
    let mut fields = Vec::new();
    for field in xml.all("fields/field") {
        let value = step.field(field.text("name"))?.value;
        let Format { mask, length, precision, decimal, grouping, currency, pads_numbers, .. } =
            Format::read(field);
        // Kettle 5 leaves room for a sign.
        let spaced = match value.kind {
            _ if !is_old || length.is_some_and(|it| it > 0) => None,
            Kind::Integer => Some(" 0;-0"),
            Kind::Number | Kind::BigNumber => Some(" 0.0########;-0.0########"),
            _ => None,
        };
        let format = Format {
            mask: mask.or(spaced.map(str::to_owned)),
            length,
            precision,
            decimal,
            grouping,
            currency,
            pads_numbers,
            ..value.format.clone()
        };
        let is_attribute = field.choice("content_type", &[("Element", false), ("Attribute", true)]);
        fields.push((
            field.text("element|name").to_owned(),
            value.with_format(&format),
            is_attribute,
        ));
    }
    let omits_nulls = xml.flag("file/omit_null_values") && !fields.is_empty();
    if fields.is_empty() {
        fields.extend(
            step.fields().list.iter().cloned().map(|Field { name, value }| (name, value, false)),
        );
    }
    let margin = if is_old { " " } else { "" };
    let (mut start, mut content) = (vec![literal(&format!("{margin}<{row}"))], vec![literal(">")]);
    for (position, (name, value, is_attribute)) in fields.into_iter().enumerate() {
        let text = value.to(Kind::String)?;
        let text = if !is_attribute && (is_old || omits_nulls) { text.nulled() } else { text };
        let text = match is_old {
            true => format!("kettle_xml_escape({})", text.sql),
            false => escaped(&text, is_attribute, encoding),
        };
        if is_attribute {
            start.push(between(&format!(" {name}=\""), &text, "\""));
            continue;
        }
        let element = between(&format!("<{name}>"), &text, &format!("</{name}>"));
        content.extend((position > 0).then(|| literal(" ")));
        content.push(match omits_nulls {
            true => element,
            false => format!("coalesce({element}, {})", literal(&format!("<{name}/>"))),
        });
    }
    let parts = start.into_iter().chain(content).chain([literal(&format!("{margin}</{row}>"))]);
    let columns = [("xml".to_owned(), step.temporary(concat(parts)).await?.name)].into();
    let mut header = format!("<?xml version=\"1.0\" encoding=\"{encoding}\"?>\n<{root}");
    if let Some(namespace) = xml.given("name_space") {
        header += " xmlns=\"";
        escape(namespace, true, char::MAX, &mut header)?;
        header += "\"";
    }
    let options = json!({
        "header": verbatim(&(header + ">\n")),
        "end": verbatim(&format!("</{root}>\n")),
        "encoding": Some(encoding).filter(|it| *it != "UTF-8"),
    });
    files.write(step, "write_text", options, columns).await
}

/// An element of AddXML's, as SQL.
#[derive(Default)]
struct Element<'a> {
    name: &'a str,
    /// Java writes them in the order of their names.
    attributes: BTreeMap<&'a str, String>,
    /// Null if the element is left out.
    text: String,
}

impl Element<'_> {
    fn sql(self) -> String {
        let attribute = |(name, text): (_, String)| between(&format!(" {name}=\""), &text, "\"");
        let content =
            between(">", &format!("nullif({}, '')", self.text), &format!("</{}>", self.name));
        let parts = [literal(&format!("<{}", self.name))].into_iter();
        let parts = parts.chain(self.attributes.into_iter().map(attribute));
        concat(parts.chain([format!("coalesce({content}, '/>')")])).sql
    }
}

async fn add_xml(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    let (encoding, omits_nulls) =
        (xml.given("encoding").unwrap_or("UTF-8"), xml.flag("file/omitNullValues"));
    let mut root = Element { name: xml.text("xml_repeat_element"), ..Element::default() };
    // Each with the condition that it is there. One without a name is the root's own text.
    let mut children: Vec<(Element, String)> = Vec::new();
    for field in xml.all("fields/field") {
        let (name, parent) = (field.text("element|name"), field.text("attributeParentName"));
        let (value, is_attribute) = (step.field(field.text("name"))?, field.flag("attribute"));
        let (mut text, if_null) = (formatted(&value, field)?.nulled(), field.text("nullif"));
        if !omits_nulls {
            text.sql = format!("coalesce({}, {})", text.sql, literal(if_null));
        }
        let text = escaped(&text, is_attribute, encoding);
        if !is_attribute {
            let name = if name == root.name { "" } else { name };
            children.push((
                Element { name, text, ..Element::default() },
                format!("not {}", value.is_null()),
            ));
        } else if let Some((owner, is_there)) =
            children.iter_mut().find(|it| !parent.is_empty() && it.0.name == parent)
        {
            if omits_nulls {
                root.attributes
                    .entry(name)
                    .or_insert(format!("case when not {is_there} then {text} end"));
            }
            owner.attributes.insert(name, text);
        } else {
            root.attributes.insert(name, text);
        }
    }
    let content = children.into_iter().map(|(child, is_there)| match child.name {
        "" => child.text,
        _ if omits_nulls => format!("case when {is_there} then {} end", child.sql()),
        _ => child.sql(),
    });
    root.text = concat(content).sql;
    let declaration = format!("<?xml version=\"1.0\" encoding=\"{encoding}\" standalone=\"no\"?>");
    let declaration = (!xml.flag("file/omitXMLheader")).then(|| literal(&declaration));
    let value = concat(declaration.into_iter().chain([root.sql()]));
    step.append(xml.text("valueName"), Value { may_be_empty: false, ..value }).await.map(drop)
}

/// A number without a mask has Java's default one, not its field's.
fn formatted(value: &Value, field: Xml) -> Result<Value> {
    let Format { mask, decimal, grouping, currency, .. } = Format::read(field);
    let format = match (value.kind, mask) {
        (kind, mask) if kind.is_numeric() => {
            let mask = Some(mask.unwrap_or("#,##0.###".into()));
            Format { mask, decimal, grouping, currency, ..Format::default() }
        }
        (Kind::Date | Kind::Timestamp, mask @ Some(_)) => Format { mask, ..Format::default() },
        _ => value.format.clone(),
    };
    value.clone().with_format(&format).to(Kind::String)
}
