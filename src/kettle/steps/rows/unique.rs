//! Dropping repeated rows.

use serde_json::{Value as Json, json};

use super::keys::{compared, listed, mark, names};
use crate::error::Result;
use crate::kettle::field::{Field, Kind, Sorting};
use crate::kettle::lowering::Lowering;
use crate::kettle::steps::StepType;
use crate::kettle::value::Value;
use crate::kettle::xml::Xml;

pub const UNIQUE: StepType = step_type!(["Unique"], unique);

pub const BY_HASH_SET: StepType = step_type!(["UniqueRowsByHashSet"], by_hash_set)
    .harmless("store_values")
    .notes(&["Values are always compared, so no row is lost because two hash codes are equal."]);

async fn unique(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    let (counts, count_name) = (xml.flag("count_rows"), xml.text("count_field"));
    for key in xml.all("fields/field") {
        let (field, ignores_case) =
            (step.field(key.text("name"))?, key.flag_or("case_insensitive", !xml.is_hop()));
        mark(step, &field, Sorting { ignores_case, ..field.format.sorting });
    }
    let fields = key_names(step, xml);
    let keys = names(&compared(step, &fields).await?);
    if counts {
        let name = step.fields().free_name(count_name);
        let aggregates = json!({ &name: "count(*)" });
        let options = json!({ "keys": keys, "consecutive": true, "keep_rows": true, "aggregates": aggregates });
        step.add("group_by", options).await?;
        step.describe([Field::new(name, Value::count(""))]);
    }
    let options =
        json!({ "keys": keys, "consecutive": true, "reject": rejects(step, xml, "UNR001") });
    step.add("unique", options).await
}

async fn by_hash_set(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    let mut keys = Vec::new();
    for name in key_names(step, xml) {
        keys.push(step.key(&name).await?.name);
    }
    let options = json!({ "keys": keys, "reject": rejects(step, xml, "UNRH001") });
    step.add("unique", options).await
}

fn key_names(step: &Lowering, xml: Xml) -> Vec<String> {
    match listed(xml, "fields/field/name") {
        keys if keys.is_empty() => step.fields().names(),
        keys => keys.into_iter().map(str::to_owned).collect(),
    }
}

/// The native option `reject`.
fn rejects(step: &mut Lowering, xml: Xml, code: &str) -> Json {
    let description = xml.given("error_description");
    if !xml.flag("reject_duplicate_row") || !step.has_error_hop() {
        return Json::Null;
    }
    let description = description.map(|it| Value::template(&xml.template_of(it)));
    let fields = Some(listed(xml, "fields/field/name").join(",")).filter(|it| !it.is_empty());
    let or_null = |value: Option<Value>| value.unwrap_or(Value::null(Kind::String));
    step.error_values = vec![
        ("description", or_null(description)),
        ("fields", or_null(fields.as_deref().map(Value::text))),
        ("codes", Value::text(code)),
    ];
    true.into()
}
