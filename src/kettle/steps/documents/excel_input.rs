//! Rows from spreadsheets.

use serde_json::{Value as Json, json};

use super::reading;
use crate::error::Result;
use crate::kettle::connections::password;
use crate::kettle::field::{Format, Kind, Trim};
use crate::kettle::lowering::Lowering;
use crate::kettle::steps::StepType;
use crate::kettle::steps::files::columns::{Column, fill_down_within};
use crate::kettle::steps::files::selection::{self, Detail, InputFiles};
use crate::kettle::value::Value;
use crate::kettle::xml::{Xml, verbatim};
use crate::row::Mask;
use crate::steps::FileFact;

pub const EXCEL_INPUT: StepType = step_type!(["ExcelInput"], excel_input)
    .runs_without_input()
    .harmless(
        "spreadsheet_type encoding accept_stepname accept_step_name \
         bad_line_files_destination_directory bad_line_files_extension error_line_files_extension \
         line_number_files_extension",
    )
    .notes(&[
        "The type of a workbook is told by its content, whichever engine is chosen.",
        "A password opens only xlsx files with the encryption of Excel 2010 and later, and xls files with RC4 by CryptoAPI.",
        "A formula without a stored value is null.",
        "The files that list bad lines and missing files are refused.",
    ]);

/// What ends the names of the fields that `read_cells` gives for a column.
const CELLS: [(&str, Kind); 4] = [
    ("", Kind::String),
    (".number", Kind::Number),
    (".timestamp", Kind::Date),
    (".boolean", Kind::Boolean),
];

async fn excel_input(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    let [is_strict, ignores_errors, skips_errors] =
        ["strict_types", "error_ignored", "error_line_skipped"].map(|it| xml.flag(it));
    for path in
        ["error_line_files_destination_directory", "line_number_files_destination_directory"]
    {
        if xml.is_set(path) && ignores_errors {
            xml.refuse(path, "writing files that list errors");
        }
    }
    let field = Some(xml.text("accept_field")).filter(|_| xml.flag("accept_filenames"));
    let files = InputFiles {
        field,
        ignores_missing: ignores_errors,
        facts: &[FileFact::Path],
        ..Default::default()
    };
    let files = files.choose(step, xml).await?;

    let columns = reading::columns(step, xml)?;
    let [sheet, line] = ["sheet", "row"].map(|it| format!("{} {it}", step.temporary_name()));
    let password = Some(password(xml, xml.text("password"))).filter(|it| !it.is_empty());
    let options = json!({
        "path_field": files.path_field(),
        "columns": Vec::from_iter(columns.iter().map(|it| &it.name)),
        "sheets": sheets(xml),
        "blank_rows": (!xml.flag("noempty")).then_some(true),
        "stop_at_blank": xml.flag("stoponempty").then_some(true),
        "sheet_field": sheet,
        "line_field": line,
        "password": password.map(|it| step.secret("workbook password", &it)),
    });
    step.add("read_cells", options).await?;
    let (mut values, mut faults, mut typed) = (Vec::new(), Vec::new(), Vec::new());
    for column in &columns {
        let (value, fault) = converted(column, is_strict, ignores_errors)?;
        faults.extend(fault.map(|it| (&column.name, it)));
        typed.extend(CELLS[1..].iter().map(|(ending, _)| format!("{}{ending}", column.name)));
        values.push(value);
    }
    if ignores_errors && skips_errors && !faults.is_empty() {
        let faults = Vec::from_iter(faults.into_iter().map(|(_, fault)| fault));
        step.add("filter", json!(format!("not ({})", faults.join(" or ")))).await?;
    } else if !ignores_errors {
        for (name, fault) in faults {
            let message = verbatim(&format!("a cell for `{name}` is of another type"));
            step.add("abort", json!({ "when": fault, "message": message })).await?;
        }
    }
    for (column, value) in columns.iter().zip(values) {
        step.set(&column.name, value).await?;
    }
    step.remove(&typed).await?;
    fill_down_within(step, &columns, &[files.path_field(), &sheet]).await?;
    let places = [
        ("filefield", files.value(Detail::Fact(FileFact::Path)).sized(250)),
        ("sheetfield", Value::new(Value::identifier(&sheet), Kind::String).sized(250)),
        ("sheetrownumfield", Value::count(Value::identifier(&line))),
    ];
    for (tag, value) in places.into_iter().filter(|(tag, _)| xml.given(tag).is_some()) {
        step.append(xml.text(tag), value).await?;
    }
    if let Some(name) = xml.given("rownumfield") {
        files.add_row_number(step, name, false).await?;
    }
    files.add_details(step, xml, Kind::Integer).await?;
    selection::limit(step, xml).await
}

fn sheets(xml: Xml) -> Vec<Json> {
    let header = u32::from(xml.flag("header"));
    let listed = xml.all("sheets/sheet");
    let sheet = |sheet: &Xml| {
        let mut part = json!({
            "skip_rows": sheet.number_or("startrow", 0_u32).saturating_add(header),
            "skip_columns": sheet.number_or("startcol", 0_u32),
        });
        let option = if sheet.flag("is_regex") { "pattern" } else { "name" };
        // One sheet without a name stands for all.
        if listed.len() > 1 || sheet.given("name").is_some() {
            part[option] = sheet.template("name").into();
        }
        part
    };
    if listed.is_empty() {
        vec![json!({ "skip_rows": header })]
    } else {
        listed.iter().map(sheet).collect()
    }
}

/// A column's value, from whichever type its cell has, and the condition that it is at fault.
fn converted(
    column: &Column,
    is_strict: bool,
    is_lenient: bool,
) -> Result<(Value, Option<String>)> {
    let Column { kind, format, .. } = column;
    let format = &Format { trim: Trim::None, ..format.clone() };

    let (mut values, mut faults, mut held_as) = (Vec::new(), Vec::new(), kind.native());
    for (ending, cell) in CELLS {
        let value = Value::new(Value::identifier(&format!("{}{ending}", column.name)), cell);
        let is_there = format!("{} is not null", value.sql);
        let value = if cell == Kind::String { value.trimmed(column.format.trim) } else { value };
        let is_allowed = match cell {
            Kind::String => {
                !matches!(kind, Kind::Boolean | Kind::Date | Kind::Integer | Kind::Number)
            }
            _ => *kind == Kind::String || *kind == cell || kind.is_numeric() && cell.is_numeric(),
        };
        // The mask is for the cells that the user expects, and may not suit the others.
        let typed = if cell == Kind::String { *kind } else { cell };
        let mask = format.mask.clone().filter(|it| Mask::new(it).compile(typed.native()).is_ok());
        let of_cell = Format { mask, length: None, precision: None, ..format.clone() };
        let converted = value.clone().with_format(&of_cell).to(*kind).ok();
        if converted.is_none() || is_strict && !is_allowed {
            faults.push(is_there);
        }
        let Some(mut converted) = converted else { continue };
        if is_lenient && converted.sql.starts_with("parse_") {
            converted.sql.insert_str(0, "try_");
            faults.push(format!("not {} and {}", value.is_null(), converted.is_null()));
        }
        held_as = if cell == Kind::String { converted.held_as } else { held_as };
        values.push(converted.sql);
    }
    let value = Value { held_as, ..Value::new(format!("coalesce({})", values.join(", ")), *kind) };
    Ok((value.with_format(format), (!faults.is_empty()).then(|| faults.join(" or "))))
}
