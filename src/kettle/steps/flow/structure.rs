//! Steps that are about fields rather than rows.

use serde_json::{Map, json};

use super::picking::count_rows;
use crate::error::Result;
use crate::kettle::field::{Field, Format, Kind};
use crate::kettle::lowering::Lowering;
use crate::kettle::steps::StepType;
use crate::kettle::value::Value;
use crate::kettle::xml::{Xml, verbatim};

pub const INJECTOR: StepType = step_type!(["Injector"], injector)
    .runs_without_input()
    .notes(&["It gives the rows of its hops, since no Java program adds any."]);

pub const METASTRUCTURE: StepType =
    step_type!(["StepMetastructure", "TransformMetaStructure"], metastructure)
        .notes(&["The comments are null."]);

async fn injector(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    for field in xml.all("fields/field") {
        let (name, kind, format) =
            (field.text("name"), Kind::read(field, "type"), Format::read(field));
        if !step.has_input {
            step.append(name, Value::null(kind).with_format(&format)).await?;
        }
    }
    Ok(())
}

async fn metastructure(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    type Column = (&'static str, &'static str, &'static str, fn(usize, &Field) -> Option<String>);
    const COLUMNS: [Column; 8] = [
        ("Position", "position", "Position", |at, _| Some((at + 1).to_string())),
        ("Fieldname", "field", "Fieldname", |_, it| Some(it.name.clone())),
        ("Comments", "comments", "Comments", |_, _| None),
        ("Type", "type", "Type", |_, it| Some(format!("{:?}", it.kind))),
        ("Length", "length", "Length", |_, it| Some(size(it.format.length))),
        ("Precision", "precision", "Precision", |_, it| Some(precision(it))),
        ("Mask", "mask", "FormatMask", |_, it| it.format.mask.clone()),
        ("Origin", "origin", "Origin", |_, it| it.origin.as_deref().map(str::to_owned)),
    ];
    let (mut types, mut values) = (Map::new(), vec![Map::new(); step.fields().list.len()]);
    for (word, tag, default, value) in COLUMNS {
        let name = xml.given(&format!("{tag}Fieldname")).unwrap_or(default);
        if xml.flag_or(&format!("include{word}Field"), word != "Mask" || xml.is_hop()) {
            let is_integer = ["Position", "Length", "Precision"].contains(&word);
            types.insert(name.into(), json!(if is_integer { "integer" } else { "string" }));
            for (at, (field, row)) in step.fields().list.iter().zip(&mut values).enumerate() {
                row.insert(name.into(), json!(value(at, field).as_deref().map(verbatim)));
            }
        }
    }
    let counted = xml.given("rowcountField").unwrap_or("Rowcount");
    let counted = xml.flag_or("outputRowcount", xml.is_hop()).then_some(counted);

    // Without rows, Kettle knows no fields.
    let count = count_rows(step).await?;
    step.add("filter", json!(format!("{} > 0", count.sql))).await?;
    let counts = step.stream().await?;
    step.switch_to(Default::default()).await?;
    step.add("rows", json!({ "values": values, "fields": types })).await?;
    step.add("join", json!({ "table": counts.port(), "type": "cross" })).await?;
    match counted {
        Some(name) => step.append(name, count.value).await.map(drop),
        None => Ok(()),
    }
}

fn size(size: Option<u32>) -> String {
    size.map_or(-1, i64::from).to_string()
}

fn precision(field: &Field) -> String {
    match field.kind {
        Kind::Integer => size(Some(0)),
        Kind::String | Kind::Boolean => size(None),
        _ => size(field.format.precision),
    }
}
