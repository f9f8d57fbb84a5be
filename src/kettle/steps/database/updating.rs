//! Steps that change the rows that they find in a table.

use serde_json::{Value as Json, json};

use super::keys::{Keys, is_same};
use super::target::{FROM_ROW, Target, column, listed, new_field};
use crate::error::Result;
use crate::kettle::field::Kind;
use crate::kettle::lowering::Lowering;
use crate::kettle::native::{flag, merged};
use crate::kettle::steps::StepType;
use crate::kettle::value::Value;
use crate::kettle::xml::Xml;

const EVERY_MATCH: &str = "Every matching row that differs is updated, not only if the first does.";

pub const INSERT_UPDATE: StepType =
    step_type!(["InsertUpdate"], insert_update).notes(&[EVERY_MATCH]);

pub const UPDATE: StepType =
    step_type!(["Update"], update).harmless("use_batch").notes(&[EVERY_MATCH]);

pub const DELETE: StepType = step_type!(["Delete"], delete).harmless("use_batch");

pub const SYNCHRONIZE_AFTER_MERGE: StepType =
    step_type!(["SynchronizeAfterMerge"], synchronize).harmless("use_batch").notes(&[
        "A row that asks for no operation, or has none, is passed on without being looked up.",
    ]);

/// A field that is written.
struct Written<'a> {
    field: &'a str,
    column: &'a str,
    is_updated: bool,
}

/// The native options that find rows and say what is written to them.
async fn changes(
    step: &mut Lowering<'_>,
    xml: Xml<'_>,
    target: &mut Target<'_>,
    inserts: bool,
    updates: bool,
) -> Result<Json> {
    let keys = Keys::read(xml);
    let mut values = Vec::from_iter(xml.all("lookup/value").into_iter().map(|it| Written {
        field: it.text("rename|name"),
        column: column(it.text("name")),
        is_updated: (it.flag_or("update", true) || !inserts) && updates,
    }));
    // A native key is inserted with its own field and never updated, so Kettle must ask the same.
    let pairs = keys.pairs().filter(|pairs| {
        pairs.iter().all(|(field, column)| {
            let value = values.iter().find(|it| is_same(it.column, column));
            value.map_or(!inserts, |it| is_same(it.field, field))
        })
    });
    values.retain(|it| !pairs.iter().flatten().any(|(_, column)| is_same(it.column, column)));
    let found = keys.options(step, target, pairs.is_some()).await?;
    let fields =
        target.pairs(step, &Vec::from_iter(values.iter().map(|it| (it.field, it.column)))).await?;
    let kept =
        fields.keys().zip(&values).filter(|(_, it)| !it.is_updated).map(|(name, _)| name.clone());
    let kept = Vec::from_iter(kept);
    let options = json!({ "fields": listed(fields), "insert_only": kept, "commit_every": target.commit_size(1) });
    Ok(merged(found, options))
}

async fn insert_update(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    let mut target = Target::read(xml);
    let options =
        json!({ "table": target.table("lookup/"), "action": "upsert", "skip_unchanged": true });
    let changes = changes(step, xml, &mut target, true, !xml.flag("update_bypassed")).await?;
    target.add_with(step, "write_table", merged(options, changes), None).await
}

async fn update(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    let mut target = Target::read(xml);
    let (looks, may_miss) = (!xml.flag("skip_lookup"), xml.flag("error_ignored"));
    let found = new_field(step, xml, "ignore_flag_field", Value::new("true", Kind::Boolean));
    let looked = found.clone().filter(|_| looks);
    let options = json!({
        "table": target.table("lookup/"),
        "action": "update",
        "skip_unchanged": flag(looks),
        "must_match": flag(looks && !may_miss),
        "found": looked.as_ref().map(|it| &it.name),
    });
    let changes = changes(step, xml, &mut target, false, true).await?;
    target.add_with(step, "write_table", merged(options, changes), looked).await?;
    if let Some(found) = found.filter(|_| !looks) {
        step.append(&found.name, Value::new("true", Kind::Boolean)).await?;
    }
    Ok(())
}

async fn delete(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    let mut target = Target::read(xml);
    let options = json!({ "table": target.table("lookup/"), "action": "delete", "commit_every": target.commit_size(1) });
    let keys = Keys::read(xml).options(step, &mut target, true).await?;
    target.add_with(step, "write_table", merged(options, keys), None).await
}

async fn synchronize(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    let mut target = Target::read(xml);
    let order = step.field(xml.text("operation_order_field"))?.to(Kind::String)?.nulled();
    let cases = ["insert", "update", "delete"].map(|action| {
        format!(
            "when {} then '{action}'",
            Value::template(&xml.template(&format!("order_{action}"))).sql
        )
    });
    let action = Value::new(format!("case {} {} end", order.sql, cases.join(" ")), Kind::String);
    let (table, name) = (target.table("lookup/"), xml.text("tablename_field"));
    let place = match xml.flag("tablename_in_field") {
        true => {
            let name = step.field(name)?.value;
            json!({ "table_field": target.table_field(step, "lookup/schema", FROM_ROW, name).await? })
        }
        false => json!({ "table": table }),
    };
    let options = json!({ "action_field": step.temporary(action).await?.name, "must_match": flag(xml.flag("perform_lookup")) });
    let changes = changes(step, xml, &mut target, true, true).await?;
    target.add_with(step, "write_table", merged(merged(place, options), changes), None).await
}
