//! Values that are written in the file.

use serde_json::{Map, Value as Json, json};

use crate::error::{Error, Result};
use crate::kettle::field::{Field, Fields, Format, Kind};
use crate::kettle::lowering::Lowering;
use crate::kettle::steps::StepType;
use crate::kettle::steps::system::NOW;
use crate::kettle::value::Value;
use crate::kettle::xml::{Xml, verbatim};
use crate::row::{self, Type};

pub const CONSTANT: StepType = step_type!(["Constant"], constant)
    .notes(&["A Date without a format takes that of the one before it, or else the default mask."]);

pub const ROW_GENERATOR: StepType =
    step_type!(["RowGenerator"], row_generator).runs_without_input();

pub const DATA_GRID: StepType = step_type!(["DataGrid"], data_grid).runs_without_input();

async fn constant(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    let mut date_mask = None;
    for field in xml.all("fields/field") {
        let (kind, format) = (Kind::read(field, "type").or(Kind::String), Format::read(field));
        // This step has parsers of its own.
        let reading = match kind {
            Kind::Number => Format { has_lenient_numbers: true, ..format.clone() },
            Kind::Date => {
                date_mask = format.mask.clone().or(date_mask);
                Format { mask: date_mask.clone(), has_lenient_dates: true, ..Format::default() }
            }
            _ => Format::default(),
        };
        let mut value = written(field, kind, &reading)?;
        if kind == Kind::Boolean && ["1", "YES"].contains(&&*field.text("nullif").to_uppercase()) {
            value = Value::of(&false.into(), kind);
        }
        let Format { length, precision, mask, .. } = format;
        let (mask, pads_numbers) = (mask.filter(|_| xml.is_hop()), xml.is_hop());
        let format = Format { length, precision, mask, pads_numbers, ..Format::default() };
        if let Some(name) = field.given("name") {
            step.append(name, value.with_format(&format)).await?;
        }
    }
    Ok(())
}

fn written(field: Xml, kind: Kind, format: &Format) -> Result<Value> {
    match (field.text("nullif"), field.flag("set_empty_string")) {
        (_, true) if kind == Kind::String => Ok(Value::text("").with_format(format)),
        (_, true) => Value::constant("", kind, format),
        (text, false) => Value::constant(text, kind, format),
    }
}

async fn row_generator(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    xml.ignore("limit interval_in_ms row_time_field last_time_field");
    if xml.flag("never_ending") {
        endless(step, xml).await?;
    } else if xml.text("limit") == "1" {
        step.one_row().await?;
    } else {
        // The native step takes digits alone.
        let value = xml.scope().substitute(xml.text("limit")).unwrap_or_default().text;
        let is_plain = value.trim().parse::<u64>().ok() == xml.count_of(&value);
        let rows = match xml.template("limit") {
            template if is_plain && template.contains("${") && !template.contains("$${") => {
                json!(template)
            }
            template if template.trim().is_empty() => {
                return Err(xml.located("limit", Error::invalid("the step has no <limit>")));
            }
            _ => json!(xml.count::<u64>("limit").unwrap_or(0)),
        };
        step.add("generate", json!({ "rows": rows, "field": step.temporary_name() })).await?;
    }
    for field in xml.all("fields/field") {
        let kind = Kind::read(field, "type").or(Kind::String);
        let (value, name) = (written(field, kind, &Format::read(field))?, field.text("name"));
        if !name.is_empty() && field.given("type").is_some() {
            step.append(name, value).await?;
        }
    }
    Ok(())
}

async fn endless(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    let every = xml.count::<i64>("interval_in_ms").filter(|it| *it > 0).map(|it| format!("{it}ms"));
    step.add("generate", json!({ "field": step.temporary_name(), "every": every })).await?;
    let now = Value::new(NOW, Kind::Date);
    let (own, last) = (xml.given("row_time_field"), xml.given("last_time_field"));
    let time = match own {
        Some(name) => step.append(name, now).await?,
        None if last.is_some() => step.temporary(now).await?,
        None => return Ok(()),
    };
    if let Some(name) = last.map(|it| step.fields().free_name(it)) {
        step.add("neighbours", json!({ "fields": { name: format!("lag({})", time.sql) } })).await?;
    }
    Ok(())
}

/// A column of a grid, as the native step is given it.
struct Column {
    field: Field,
    cells: Vec<Option<String>>,
    /// Whether the cells are still the file's text.
    is_text: bool,
}

impl Column {
    fn read(field: Xml, name: String, texts: Vec<&str>) -> Self {
        let (kind, format) = (Kind::read(field, "type").or(Kind::String), Format::read(field));
        let is_cleared = field.flag("set_empty_string");
        let cell = |text: &str| match is_cleared || text.trim().is_empty() {
            true if kind == Kind::String && (is_cleared || !text.is_empty()) => Some(String::new()),
            true => None,
            false => Some(text.to_owned()),
        };
        let mut cells = Vec::from_iter(texts.into_iter().map(cell));
        let may_be_empty = cells.contains(&Some(String::new()));
        let mut value = Value { may_be_empty, ..Value::new("", kind) }.with_format(&format);
        // Text that does not fit is left for the run to fail at.
        let values = format.read_all(kind, &cells.iter().map(Option::as_deref).collect());
        if let Some((held_as, values)) = &values {
            let cell = |row| Some(row::Value::at(values, row)).filter(|it| *it != row::Value::Null);
            cells = (0..cells.len()).map(|row| cell(row).map(|it| it.to_string())).collect();
            value.held_as = *held_as;
        }
        Self { field: Field::new(name, value), cells, is_text: values.is_none() }
    }
}

async fn data_grid(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    xml.ignore("item");
    let lines = Vec::from_iter(xml.all("data/line").iter().map(|it| it.element.all("item")));
    let (mut columns, mut taken) = (Vec::new(), Fields::default());
    for (at, field) in xml.all("fields/field").into_iter().enumerate() {
        let texts = lines.iter().map(|items| items.get(at).map_or("", |it| &it.text));
        let column = Column::read(field, taken.free_name(field.text("name")), texts.collect());
        if field.given("name").is_some() {
            taken.list.push(column.field.clone());
            columns.push(column);
        }
    }
    let each = |json: &dyn Fn(&Column) -> Json| {
        Map::from_iter(columns.iter().map(|it| (it.field.name.clone(), json(it))))
    };
    let row = |row: usize| each(&|it| it.cells[row].as_deref().map(verbatim).into());
    let values = Vec::from_iter((0..lines.len()).map(row));
    let types =
        each(&|it| if it.is_text { Type::String } else { it.field.held_as }.to_string().into());
    step.add("rows", json!({ "values": values, "fields": types })).await?;
    for Column { field, is_text, .. } in columns {
        if is_text {
            let text =
                Value { may_be_empty: field.may_be_empty, ..Value::new(&field.sql, Kind::String) };
            step.set(&field.name, text.parse(field.kind, &field.format)?).await?;
        } else {
            step.describe([field]);
        }
    }
    Ok(())
}
