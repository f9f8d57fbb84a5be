//! Values that are written in the file.

use serde_json::{Map, json};

use crate::error::Result;
use crate::kettle::field::{Format, Kind};
use crate::kettle::lowering::Lowering;
use crate::kettle::steps::StepType;
use crate::kettle::value::Value;
use crate::kettle::xml::{Xml, verbatim};

pub const CONSTANT: StepType = step_type!(["Constant"], constant);

pub const ROW_GENERATOR: StepType = step_type!(["RowGenerator"], row_generator)
    .runs_without_input()
    .harmless("interval_in_ms row_time_field last_time_field")
    .lacks(&[("never_ending", "generating rows without end")]);

pub const DATA_GRID: StepType = step_type!(["DataGrid"], data_grid).runs_without_input();

async fn constant(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    for field in xml.all("fields/field") {
        let (kind, format) = (Kind::read(field, "type"), Format::read(field));
        let value = match (field.text("nullif"), field.flag("set_empty_string")) {
            (_, true) => Value::text(""),
            (text, false) => Value::constant(text, kind, &format)?,
        };
        step.append(field.text("name"), value).await?;
    }
    Ok(())
}

async fn row_generator(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    let rows = xml.number::<u64>("limit").unwrap_or(0);
    step.add("generate", json!({ "rows": rows, "field": step.temporary_name() })).await?;
    constant(step, xml).await
}

async fn data_grid(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    let fields = xml.all("fields/field");
    let names = Vec::from_iter(fields.iter().map(|field| field.text("name")));
    let row = |line: Xml| {
        let items = line.all("item").into_iter().map(|it| it.given("").map(verbatim).into());
        Map::from_iter(
            names
                .iter()
                .map(|name| name.to_string())
                .zip(items.chain(std::iter::repeat(json!(null)))),
        )
    };
    let values = Vec::from_iter(xml.all("data/line").into_iter().map(row));
    let types = Map::from_iter(names.iter().map(|name| (name.to_string(), json!("string"))));
    step.add("rows", json!({ "values": values, "fields": types })).await?;
    for (field, name) in fields.into_iter().zip(names) {
        let text = Value { may_be_empty: false, ..step.field(name)?.value };
        let value = match field.flag("set_empty_string") {
            true => Value::text(""),
            false => text.parse(Kind::read(field, "type"), &Format::read(field))?,
        };
        step.set(name, value).await?;
    }
    Ok(())
}
