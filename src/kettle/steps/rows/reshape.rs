//! Turning rows into fields, and fields into rows.

use indexmap::IndexMap;
use serde_json::{Map, json};

use super::aggregates::{Aggregate, Rules, carried, group};
use super::keys::{compared, listed, unranked};
use crate::error::{Error, Result};
use crate::kettle::field::{Field, Format, Kind};
use crate::kettle::lowering::Lowering;
use crate::kettle::steps::StepType;
use crate::kettle::value::Value;
use crate::kettle::xml::Xml;

pub const DENORMALISER: StepType = step_type!(["Denormaliser"], denormaliser)
    .harmless(
        "target_decimal_symbol target_grouping_symbol target_currency_symbol target_null_string",
    )
    .notes(&["CONCAT_COMMA leaves nulls out, where Kettle writes the word `null`."]);

pub const NORMALISER: StepType = step_type!(["Normaliser"], normaliser)
    .notes(&["Values are converted to the type of the first field that gives their new field."]);

pub const FLATTENER: StepType = step_type!(["Flattener", "Flatterner"], flattener);

async fn denormaliser(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    let mut kept = step.fields().names();
    let keys = compared(step, &listed(xml, "group/field/name")).await?;
    let label = step.field(xml.text("key_field"))?;
    kept.retain(|name| *name != label.name);
    let (label, rules) = (label.to_plain_text()?, Rules::read(xml));
    let mut targets = Vec::new();
    for target in xml.all("fields/field") {
        let source = step.field(target.text("field_name"))?;
        kept.retain(|name| *name != source.name);
        let rules = rules.only(match target.template("key_value") {
            wanted if wanted.is_empty() => "false".into(),
            wanted => format!("{} = {}", label.sql, Value::template(&wanted).sql),
        });
        let value = rules.finished(denormalised(target, &source, &rules)?);
        targets.push((target.text("target_name").to_owned(), value));
    }
    let kept = kept.iter().map(|name| Ok(carried(&step.field(name)?, &keys)));
    let outputs = kept.chain(targets.into_iter().map(Ok)).collect::<Result<_>>()?;
    let options = json!({ "consecutive": true, "row_if_empty": keys.is_empty().then_some(false) });
    group(step, &keys, outputs, options).await
}

fn denormalised(target: Xml, source: &Value, rules: &Rules) -> Result<Value> {
    let aggregates = [
        ("-|NONE", &Aggregate::Last(true)),
        ("SUM", &Aggregate::Sum),
        ("AVERAGE", &Aggregate::Average),
        ("MIN", &Aggregate::Min),
        ("MAX", &Aggregate::Max),
        ("COUNT_ALL", &Aggregate::CountRows),
        ("CONCAT_COMMA", &Aggregate::Concat(Value::text(","))),
    ];
    let kind = Kind::read(target, "target_type").or(source.kind);
    let mut source = source.clone();
    // The mask is only for reading dates.
    if let (Some(mask), Kind::Date | Kind::Timestamp) = (target.given("target_format"), kind) {
        source.format.mask = Some(mask.to_owned());
    }
    let value = match target.choice("target_aggregation_type", &aggregates) {
        Aggregate::Sum if kind == Kind::String => {
            rules.apply(&Aggregate::Concat(Value::text("")), &source)?
        }
        aggregate => rules.apply(aggregate, &source.to(kind)?)?,
    };
    let size = |path| target.text(path).trim().parse().ok();
    let (length, precision) = (size("target_length"), size("target_precision"));
    Ok(value.to(kind)?.with_format(&Format { length, precision, ..Format::default() }))
}

/// As in Kettle, a label's fields fill the new fields in the order in which they are listed.
async fn normaliser(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    let mut taken = step.fields().clone();
    let (mut rows, mut targets) = (IndexMap::<_, Vec<Field>>::new(), IndexMap::new());
    for line in xml.all("fields/field") {
        let source = step.field(line.text("name"))?;
        targets.entry(line.text("norm")).or_insert_with(|| unranked(&source));
        rows.entry(line.text("value")).or_default().push(source);
    }
    let label = xml.text("typefield");
    if rows.is_empty() {
        return step.add("limit", json!(0)).await;
    }
    let sources = Vec::from_iter(rows.values().flatten().map(|it| it.name.clone()));
    taken.list.retain(|it| !sources.contains(&it.name));
    let length = rows.keys().map(|it| it.chars().count() as u32).max();
    let text = Value { may_be_empty: rows.contains_key(""), ..Value::new("", Kind::String) };
    let label = taken.append(label, text.with_format(&Format { length, ..Format::default() }));

    let (mut values, mut used) = (Map::new(), Vec::new());
    for (at, (name, mut target)) in targets.into_iter().enumerate() {
        let mut names = Vec::new();
        for row in rows.values() {
            target.kind = target.kind.or(row.get(at).map_or(Kind::None, |it| it.kind));
            let source = match row.get(at) {
                Some(source) if source.kind == target.kind => source.clone(),
                Some(source) => step.temporary(source.to(target.kind)?).await?,
                None => step.temporary(Value::null(target.kind)).await?,
            };
            target.may_be_empty |= source.may_be_empty;
            names.push(source.name);
        }
        used.extend(names.iter().cloned());
        values.insert(taken.append(name, target), names.into());
    }
    step.remove(&Vec::from_iter(sources.into_iter().filter(|it| !used.contains(it)))).await?;
    let labels = Vec::from_iter(rows.into_keys());
    step.add("unpivot", json!({ "label": label, "labels": labels, "values": values })).await?;
    step.describe(taken.list);
    Ok(())
}

async fn flattener(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    let (source, targets) = (step.field(xml.text("field_name"))?, listed(xml, "fields/field/name"));
    if targets.is_empty() {
        return Err(Error::invalid("there are no target fields"));
    }
    let others = step.fields().list.iter().filter(|it| it.name != source.name);
    let mut outputs = Vec::from_iter(others.map(|it| carried(it, &[])));
    let (row, count) = (step.temporary_name(), targets.len());
    step.add("sequence", json!({ "field": row, "start": 0 })).await?;
    let row = Value::identifier(&row);
    let key = step.temporary(Value::new(format!("({row} / {count})"), Kind::Integer)).await?;
    for (at, name) in targets.into_iter().enumerate() {
        let rules = Rules::default().only(format!("{row} % {count} = {at}"));
        outputs.push((name.to_owned(), rules.apply(&Aggregate::Last(true), &source)?));
    }
    group(step, &[key], outputs, json!({ "consecutive": true })).await
}
