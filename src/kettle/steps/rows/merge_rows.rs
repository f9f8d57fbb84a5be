//! Comparing rows with an older version of them.

use serde_json::json;

use super::keys::{comparable, listed, names, with_sorting};
use super::sides::{Side, Sides, UNSORTED};
use crate::error::Result;
use crate::kettle::condition::joined;
use crate::kettle::field::{Field, Fields, Kind};
use crate::kettle::lowering::Lowering;
use crate::kettle::steps::StepType;
use crate::kettle::value::Value;
use crate::kettle::xml::Xml;

pub const MERGE_ROWS: StepType = step_type!(["MergeRows"], merge_rows)
    .side_inputs()
    .notes(&[UNSORTED, "In Hop's field of differences, a date is a JSON string."]);

/// The native `compare` wants each key once. Kettle pairs the rows of a key in turn, as a full join
/// on the keys and each row's number does.
async fn merge_rows(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    let keys = listed(xml, "keys/key");
    let old = Side::new(step.take_input(xml.text("reference")).await?, &keys)?;
    let new = Side::new(step.take_input(xml.text("compare")).await?, &keys)?;
    let (old_fields, new_fields) = (old.stream.fields.clone(), new.stream.fields.clone());
    let mut sides = Sides::new(step, [old, new], true).await?;
    let mut number = String::new();
    for side in sides.sides.iter_mut().rev() {
        step.switch_to(side.stream.clone()).await?;
        number = step.temporary_name();
        let options = json!({ "keys": names(&side.keys), "fields": { &number: "row_number()" } });
        step.add("neighbours", options).await?;
        side.stream = step.stream().await?;
        side.keys.push(Field::new(&number, Value::new("", Kind::Integer)));
    }
    let renamed = sides.join(step, "full").await?;
    let lacks = |number: &str| format!("{} is null", Value::identifier(number));
    let (is_new, is_deleted) = (lacks(&number), lacks(renamed.last().map_or("", |it| it)));

    let mut fields = old_fields.clone();
    if xml.flag("align_input_layouts") {
        let others = new_fields.list.iter().filter(|it| old_fields.position(&it.name).is_none());
        fields.list.extend(others.cloned());
    }
    let versions = Versions { old: old_fields, new: new_fields, renamed };
    let (mut differences, mut changes) = (Vec::new(), Vec::new());
    for name in listed(xml, "values/value") {
        let field = fields.get(name)?;
        let [old, new] = versions.of(&field)?;
        let [a, b] = [&old, &new].map(|it| comparable(&with_sorting(it, field.format.sorting)).sql);
        let differs = format!("({a} is distinct from {b})");
        let change = change(&field.name, &old, &new);
        changes.push(format!("case when {differs} then {change} end"));
        differences.push(differs);
    }
    let is_changed = joined(&differences, "or");

    let mut added = Vec::new();
    if xml.given("diff-field").is_some() {
        changes.push("null".into());
        let changes = format!("concat_ws(',', {})", changes.join(", "));
        let changes = format!("case when {is_new} or {is_deleted} then '' else {changes} end");
        let sql = format!(r#"concat('{{"changes":[', {changes}, ']}}')"#);
        added.push((step.temporary(Value::new(sql, Kind::String)).await?, xml.value("diff-field")));
    }
    let flag = format!(
        "case when {is_new} then 'new' when {is_deleted} then 'deleted' \
        when {is_changed} then 'changed' else 'identical' end"
    );
    let flag =
        step.temporary(Value { may_be_empty: false, ..Value::new(flag, Kind::String) }).await?;
    let takes_old = match xml
        .switch("COMPATIBILITY_MERGE_ROWS_USE_REFERENCE_STREAM_WHEN_IDENTICAL")
        .unwrap_or(false)
    {
        true => format!("{} in ('deleted', 'identical')", flag.sql),
        false => is_deleted,
    };
    added.push((flag, xml.text("flag_field").to_owned()));
    for passed in xml.all("passthrough-fields/passthrough-field") {
        let is_old = passed.flag("referenceField");
        let field =
            if is_old { &versions.old } else { &versions.new }.get(passed.text("sourceField"))?;
        let [old, new] = versions.of(&field)?;
        let name = passed.given("renameTo").unwrap_or(&field.name).to_owned();
        added.push((step.temporary(if is_old { old } else { new }).await?, name));
    }

    let mut selected = Vec::new();
    for field in &fields.list {
        let [old, new] = versions.of(field)?;
        let sql = format!("case when {takes_old} then {} else {} end", old.sql, new.sql);
        let may_be_empty = old.may_be_empty || new.may_be_empty;
        let value = Value { sql, may_be_empty, ..field.value.clone() };
        selected.push((step.set(&field.name, value).await?, field.name.clone()));
    }
    step.select([selected, added].concat()).await
}

/// The fields of both inputs.
struct Versions {
    old: Fields,
    new: Fields,
    /// What the new ones are called after the join.
    renamed: Vec<String>,
}

impl Versions {
    /// A field's old and new value, in its type. An input that lacks it has null.
    fn of(&self, field: &Field) -> Result<[Value; 2]> {
        let old = self.old.position(&field.name).map(|at| self.old.list[at].clone());
        let new = self.new.position(&field.name).and_then(|at| {
            Some(Field::new(self.renamed.get(at)?, self.new.list[at].value.clone()))
        });
        let value =
            |it: Option<Field>| it.map_or(Ok(Value::null(field.kind)), |it| it.to(field.kind));
        Ok([value(old)?, value(new)?])
    }
}

/// The SQL for the JSON that says how a field has changed.
fn change(name: &str, old: &Value, new: &Value) -> String {
    let start = Value::text(&format!(r#"{{{}:{{"from":"#, json!(name))).sql;
    format!(r#"concat({start}, java_json({}), ',"to":', java_json({}), '}}}}')"#, old.sql, new.sql)
}
