//! Steps that number rows.

use serde_json::json;

use crate::error::Result;
use crate::kettle::document::Element;
use crate::kettle::field::Kind;
use crate::kettle::lowering::Lowering;
use crate::kettle::steps::StepType;
use crate::kettle::steps::database::next_value;
use crate::kettle::value::Value;
use crate::kettle::xml::Xml;

pub const SEQUENCE: StepType = step_type!(["Sequence"], sequence)
    .harmless("use_counter connection schema seqname start_at increment_by max_value");

pub const CLONE_ROW: StepType = step_type!(["CloneRow"], clone_row);

pub const FIELDS_CHANGE_SEQUENCE: StepType =
    step_type!(["FieldsChangeSequence"], fields_change_sequence);

pub const DETECT_LAST_ROW: StepType = step_type!(["DetectLastRow"], detect_last_row);

async fn sequence(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    let field = step.fields().free_name(xml.text("valuename"));
    xml.ignore("counter_name");
    if xml.flag("use_database") {
        return next_value(step, xml, &field).await;
    }
    let number = |path, default| xml.number::<i64>(path).unwrap_or(default);
    let (start, increment) = (number("start_at", 1), number("increment_by", 1));
    let room = i128::from(number("max_value", i64::MAX)) - i128::from(start);
    let wraps = room != 0 && room.signum() == i128::from(increment.signum());
    let cycle =
        wraps.then(|| room / i128::from(increment) + 1).and_then(|it| u64::try_from(it).ok());

    // All the copies of all the steps with one counter's name take turns at it.
    let counter = |step: &Element| step.text("counter_name|valuename").to_owned();
    let is_same = |other: &&&Element| {
        other.text("type") == "Sequence" && counter(other) == counter(xml.element)
    };
    let users = xml.scope().document.root.all("step").iter().filter(is_same).count();
    let transformation = step.whole.name.strip_suffix(xml.text("name")).unwrap_or_default();
    let counter =
        (users > 1 || step.copies > 1).then(|| format!("{transformation}{}", counter(xml.element)));
    let options = json!({ "field": field, "start": start, "increment": increment, "cycle": cycle, "counter": counter });
    step.add("sequence", options).await
}

async fn clone_row(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    let added =
        |flag, path| Some(xml.value(path)).filter(|name| xml.flag(flag) && !name.is_empty());
    let (flag, number) =
        (added("addcloneflag", "cloneflagfield"), added("addclonenum", "clonenumfield"));
    xml.ignore("nrclones nrclonefield addcloneflag addclonenum");
    let times = match xml.flag("nrcloneinfield") {
        true => {
            let clones = step.field(xml.text("nrclonefield"))?.to(Kind::Integer)?.sql;
            format!("case when {clones} < 0 then 1 else {clones} + 1 end")
        }
        false => xml.count::<i64>("nrclones").unwrap_or(0).max(0).saturating_add(1).to_string(),
    };
    let counted = (flag.is_some() || number.is_some()).then(|| step.temporary_name());
    step.add("duplicate", json!({ "times": times, "field": counted })).await?;
    let counted = Value::identifier(&counted.unwrap_or_default());
    if let Some(name) = flag {
        step.append(&name, Value::new(format!("({counted} > 1)"), Kind::Boolean)).await?;
    }
    if let Some(name) = number {
        step.append(&name, Value::new(format!("({counted} - 1)"), Kind::Integer)).await?;
    }
    Ok(())
}

async fn fields_change_sequence(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    let mut keys = Vec::new();
    for field in xml.all("fields/field") {
        keys.push(step.key(field.text("name")).await?.name);
    }
    let [start, increment] =
        ["start", "increment"].map(|path| xml.number::<i64>(path).unwrap_or(1));
    let number = step.temporary_name();
    step.add("neighbours", json!({ "keys": keys, "fields": { &number: "row_number()" } })).await?;
    let sql = format!("({start} + ({} - 1) * {increment})", Value::identifier(&number));
    step.append(xml.text("resultfieldName"), Value::count(sql)).await.map(drop)
}

async fn detect_last_row(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    let last = is_last(step).await?;
    step.append(&xml.value("resultfieldname"), last).await.map(drop)
}

/// Whether no row follows.
pub async fn is_last(step: &mut Lowering<'_>) -> Result<Value> {
    let next = step.temporary_name();
    step.add("neighbours", json!({ "fields": { &next: "lead(true)" } })).await?;
    Ok(Value::new(format!("({} is null)", Value::identifier(&next)), Kind::Boolean))
}
