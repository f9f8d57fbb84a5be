//! Looking values up in another stream.

use serde_json::{Map, json};

use super::keys::{comparable, held, plainly, unranked, with_sorting};
use crate::error::{Error, Result};
use crate::kettle::field::{Field, Kind, Sorting};
use crate::kettle::lowering::Lowering;
use crate::kettle::steps::StepType;
use crate::kettle::value::{Value, cast};
use crate::kettle::xml::Xml;

pub const STREAM_LOOKUP: StepType = step_type!(["StreamLookup"], stream_lookup)
    .side_inputs()
    .harmless("input_sorted integer_pair")
    .notes(&["A default is converted to the type of the field that it stands in for."]);

async fn stream_lookup(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    // Only the sorted list compares keys as a sort has left them.
    let is_listed = xml.flag("preserve_memory") & xml.flag("sorted_list");
    let table = step.take_input(xml.text("from")).await?;
    if step.inputs.is_empty() {
        xml.ignore("key name field value rename default type");
        return Ok(());
    }
    step.merge_inputs().await?;
    let mut taken = step.fields().clone();

    let mut pairs = Vec::<(Field, Field, Sorting)>::new();
    for key in xml.all("lookup/key") {
        let (own, other) = (step.field(key.text("name"))?, table.fields.get(key.text("field"))?);
        let sorting = if is_listed { other.format.sorting } else { Sorting::default() };
        let value = comparable(&with_sorting(&plainly(&own, other.kind)?, sorting));
        let own = match pairs.iter().any(|(it, ..)| it.name == own.name) {
            true => step.temporary(value).await?,
            false => held(step, &own, value).await?,
        };
        pairs.push((own, other, sorting));
    }
    if pairs.is_empty() {
        return Err(Error::invalid("the lookup has no keys").help("list the fields to compare"));
    }
    let input = step.stream().await?;

    step.switch_to(table).await?;
    let mut keys = Map::new();
    for (own, other, sorting) in pairs {
        let other = held(step, &other, comparable(&with_sorting(&other, sorting))).await?;
        keys.insert(own.name, other.name.into());
    }
    let (mut fields, mut added) = (Map::new(), Vec::new());
    for value in xml.all("lookup/value") {
        let mut field = step.field(value.text("name"))?;
        if fields.contains_key(&field.name) {
            field = step.temporary(field.value).await?;
        }
        let name = taken.free_name(value.given("rename").unwrap_or(value.text("name")));
        fields.insert(field.name.clone(), name.clone().into());
        let field = Field::new(name, unranked(&field));
        taken.list.push(field.clone());
        added.push((default(value, &field)?, field));
    }
    if added.is_empty() {
        return step.switch_to(input).await;
    }
    // A default is for rows without a match, and not for nulls that are found.
    let mut found = String::new();
    if added.iter().any(|(default, _)| default.is_some()) {
        let mark = step.temporary(Value::new("true", Kind::Boolean)).await?;
        found = input.fields.free_name(&mark.name);
        fields.insert(mark.name, found.clone().into());
    }
    let table = step.stream().await?;

    step.switch_to(input).await?;
    let options = json!({
        "table": table.port(), "keys": keys, "fields": fields, "duplicates": "last", "nulls_match": true,
    });
    step.add("lookup", options).await?;
    step.describe(added.iter().map(|(_, field)| field.clone()));
    for (default, field) in added {
        let Some(default) = default else { continue };
        let found = Value::identifier(&found);
        let sql = format!("case when {found} then {} else {} end", field.sql, default.sql);
        let may_be_empty = field.may_be_empty || default.may_be_empty;
        step.set(&field.name, Value { sql, may_be_empty, ..field.value.clone() }).await?;
    }
    Ok(())
}

/// A text that does not fit the type that the step names for it is null.
fn default(xml: Xml, field: &Field) -> Result<Option<Value>> {
    let kind = Kind::read(xml, "type").or(Kind::String);
    let text = Value::template(&xml.template("default"));
    let sql = match kind {
        Kind::Boolean => format!("(upper({}) in ('Y', 'TRUE'))", text.sql),
        _ if xml.given("default").is_none() => return Ok(None),
        Kind::Date | Kind::Timestamp => {
            format!("try_parse_timestamp({}, 'M/d/yy h:mm a')", text.sql)
        }
        Kind::Integer | Kind::Number | Kind::BigNumber => {
            format!("try_{}", cast(&text.sql, kind.native()))
        }
        _ => return text.to(field.kind).map(Some),
    };
    plainly(&Value::new(sql, kind), field.kind).map(Some)
}
