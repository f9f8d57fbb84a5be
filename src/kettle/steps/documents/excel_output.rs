//! Rows to spreadsheets.

use indexmap::IndexMap;
use serde_json::{Value as Json, json};

use crate::error::Result;
use crate::kettle::field::{Field, Kind};
use crate::kettle::lowering::Lowering;
use crate::kettle::steps::StepType;
use crate::kettle::steps::files::columns::Column;
use crate::kettle::steps::files::naming::OutputFiles;
use crate::kettle::xml::Xml;

const FOREIGN_XLS: &str = "An xls file that another program has saved cannot be added to.";
const LONG_INTEGERS: &str = "An Integer of over 15 digits is written as text.";

pub const EXCEL_OUTPUT: StepType = step_type!(["ExcelOutput"], excel_output)
    .harmless("encoding nullisblank usetempfiles tempdirectory password template")
    .lacks(&[
        ("template/enabled", "a template for an xls file"),
        ("file/protect_sheet", "protecting a sheet"),
        ("custom/header_image", "a picture in the header"),
    ])
    .notes(&[
        "Fonts, colours, alignment and a height of the header other than the usual ones are refused. A null is a blank cell.",
        FOREIGN_XLS,
        LONG_INTEGERS,
    ]);

pub const EXCEL_WRITER: StepType =
    step_type!(["TypeExitExcelWriterStep", "TypeExitExcelWriterTransform"], excel_writer)
        .harmless(
            "createParentFolder create_parent stream_data forceFormulaRecalculation password \
             protected_by commentAuthorField retainNullValues retain_null_values extendDataValidationRanges",
        )
        .lacks(&[
            ("fields/field/commentField", "writing comments"),
            ("fields/field/hyperlinkField", "writing links"),
        ])
        .notes(&[
            "It writes xlsx and xls, but not ods. For xls, templates, style cells, formulas and protection are refused.",
            FOREIGN_XLS,
            "Formulas are computed when a spreadsheet program opens the file.",
            "Rows are not pushed down: the run fails if there are any where the new ones start, or below.",
            "A template sheet that has pictures, comments or tables cannot be copied.",
            "A field without a format gets one that suits its type.",
            LONG_INTEGERS,
        ]);

/// The fields that a step lists, or else every field.
fn fields<'a>(step: &Lowering, xml: Xml<'a>) -> Result<Vec<(Field, Column<'a>)>> {
    let mut listed = Column::all(xml)?;
    if listed.is_empty() {
        listed.extend(
            step.fields().names().into_iter().map(|name| Column { name, ..Column::default() }),
        );
    }
    listed.into_iter().map(|it| Ok((step.field(&it.name)?, it))).collect()
}

/// The start of a column of `write_cells`, for a field's values as `kind`.
async fn column(step: &mut Lowering<'_>, field: &Field, kind: Kind, title: &str) -> Result<Json> {
    let name = match kind == field.kind || field.kind == Kind::None {
        true => field.name.clone(),
        false => step.temporary(field.to(kind)?).await?.name,
    };
    Ok(json!({ "field": name, "title": title }))
}

/// Java's mask of a date, in Excel's letters.
fn date_format(mask: &str) -> String {
    mask.replace("SSS", "000").replace('\'', "\"").replace(" a", " AM/PM").replace('E', "d")
}

/// What Kettle writes for the looks that the user has left alone. Any other is refused.
const USUAL_LOOKS: [(&str, &str); 10] = [
    ("header_font_name", "arial"),
    ("header_font_size", "10"),
    ("header_font_underline", "no"),
    ("header_font_orientation", "horizontal"),
    ("header_font_color", "black|none"),
    ("header_row_height", "255"),
    ("header_alignment", "left"),
    ("row_font_name", "arial"),
    ("row_font_size", "10"),
    ("row_font_color", "black|none"),
];

async fn excel_output(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    for (tag, usual) in USUAL_LOOKS {
        xml.choice(&format!("custom/{tag}"), &[(usual, ())]);
    }
    let mut columns = Vec::new();
    for (field, listed) in fields(step, xml)? {
        let mask = listed.format.mask.as_deref();
        let (kind, format) = match field.kind {
            Kind::Date | Kind::Timestamp => {
                (field.kind, Some(date_format(mask.unwrap_or("M/d/yy H:mm"))))
            }
            kind if kind.is_numeric() => {
                let kind = if kind == Kind::BigNumber { Kind::Number } else { kind };
                (kind, Some(mask.unwrap_or("#,###.00").to_owned()))
            }
            _ => (Kind::String, None),
        };
        let mut column = column(step, &field, kind, &listed.name).await?;
        format.into_iter().for_each(|format| column["format"] = format.into());
        columns.push(column);
    }
    let keeps = xml.flag("append").then_some(true);
    let options = json!({
        "xls": true,
        "sheet": xml.given("file/sheetname").map(|it| xml.template_of(it)),
        "columns": columns,
        "header": xml.flag("header"),
        "footer": xml.flag("footer").then_some(true),
        "keep_file": keeps,
        "replace_sheet": keeps,
        "fit_columns": xml.flag("file/autosizecolums").then_some(true),
    });
    let files = OutputFiles::read(step, xml);
    files.write(step, "write_cells", options, IndexMap::new()).await
}

async fn excel_writer(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    let mut files = OutputFiles::read(step, xml);
    let (name, appends) = (xml.text("file/filename_field"), xml.flag("appendLines"));
    if xml.flag("file/filename_in_field") {
        (files.field, files.time, files.copy, files.rows) =
            (Some(name), String::new(), String::new(), 0);
    } else if appends && std::mem::take(&mut files.rows) > 0 {
        files.copy += "_0";
    }
    let is_xls = !files.extension.eq_ignore_ascii_case("xlsx");
    if files.extension.eq_ignore_ascii_case("ods") {
        xml.refuse("file/extension", "writing an ods file");
    }
    let [has_template, has_template_sheet, is_protected] =
        ["template/enabled", "template/sheet_enabled", "file/protect_sheet"].map(|it| xml.flag(it));
    if is_xls && (has_template || has_template_sheet) {
        xml.refuse("template", "a template for an xls file");
    }
    // Kettle protects no other kind.
    if is_xls && is_protected {
        xml.refuse("file/protect_sheet", "protecting a sheet");
    }
    // Those of a list whose place a schema has taken.
    xml.ignore("title formula styleCell titleStyleCell");
    let mut columns = Vec::new();
    for (field, listed) in fields(step, xml)? {
        let given = |path| listed.xml.and_then(|it| it.given(path));
        let is_formula = listed.xml.is_some_and(|it| it.flag("formula"));
        let kind = match field.kind {
            Kind::Timestamp | Kind::Binary => Kind::String,
            _ if is_formula => Kind::String,
            Kind::BigNumber => Kind::Number,
            kind => kind,
        };
        let mut column = column(step, &field, kind, given("title").unwrap_or(&listed.name)).await?;
        let own = field.format.mask.as_deref().filter(|_| xml.is_hop() && kind == Kind::Date);
        let format = listed.format.mask.clone().filter(|it| !it.starts_with("Image"));
        let options = [
            ("format", format.or(own.map(date_format)).map(Json::from)),
            ("formula", is_formula.then_some(true.into())),
            ("style", given("styleCell").map(Json::from)),
            ("title_style", given("titleStyleCell").map(Json::from)),
        ];
        options.into_iter().for_each(|(name, it)| it.into_iter().for_each(|it| column[name] = it));
        columns.push(column);
    }
    let [keeps_file, keeps_sheet] = ["file/if_file_exists", "file/if_sheet_exists"]
        .map(|path| xml.choice(path, &[("reuse", true), ("new", false)]));
    let pushes = xml.choice("rowWritingMethod", &[("overwrite", false), ("push", true)]);
    let gap = xml.number_or("appendOffset", 0_i64) + xml.number_or("appendEmpty", 0_i64).max(0);
    let flag = |path| xml.flag(path).then_some(true);
    let text = |path| xml.given(path).map(|it| xml.template_of(it));
    xml.ignore("template/filename template/sheetname");
    let options = json!({
        "xls": is_xls,
        "sheet": text("file/sheetname"),
        "columns": columns,
        "start": text("startingCell").filter(|it| it != "A1"),
        "header": xml.flag("header"),
        "footer": flag("footer"),
        "keep_file": keeps_file.then_some(true),
        "replace_sheet": (keeps_file && !keeps_sheet).then_some(true),
        "append": (appends && keeps_file && keeps_sheet).then_some(true),
        "gap": Some(gap).filter(|it| *it != 0),
        "header_once": flag("appendOmitHeader"),
        "protect_rows": pushes.then_some(true),
        "template": has_template.then(|| xml.path("template/filename")),
        "template_sheet": has_template_sheet.then(|| xml.template("template/sheetname")),
        "hide_template_sheet": flag("template/hidden").filter(|_| has_template_sheet),
        "keep_styles": flag("leaveExistingStylesUnchanged"),
        "fit_columns": flag("file/autosizecolums"),
        "activate": flag("makeSheetActive"),
    });
    files.write(step, "write_cells", options, IndexMap::new()).await
}
