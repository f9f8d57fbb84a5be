//! The two readers that Kettle has for speed: delimited text, and records of a fixed length.

use serde_json::json;

use super::columns::{Column, convert_rest, encoding, read_delimited};
use super::selection::{Chosen, Detail, InputFiles};
use super::text_input::{read_lines, symbols};
use crate::error::Result;
use crate::kettle::field::{Field, Kind};
use crate::kettle::lowering::Lowering;
use crate::kettle::steps::StepType;
use crate::kettle::value::Value;
use crate::kettle::xml::Xml;
use crate::steps::FileFact;

pub const CSV_INPUT: StepType = step_type!(["CsvInput"], csv_input)
    .runs_without_input()
    .side_inputs()
    .harmless("buffer_size format position ignore")
    .notes(&[
        "Empty lines are skipped, with either line end.",
        "A value with a stray quote is read as it stands, less any quotes at both its ends.",
        "Without an error hop, a value that does not fit its type is no error if its field is never used.",
        "A rejected row has each field as text, and has no row number.",
        "With `parallel`, the first copy reads the whole file, on all cores.",
        "With lazy conversion, `TextFileOutput` copies a value as it was read if the steps between only filter, sort, select, look up or add fields, and this one has no error hop. Otherwise it keeps all digits, but `1.50` becomes `1.5`.",
    ]);

pub const FIXED_INPUT: StepType = step_type!(["FixedInput"], fixed_input)
    .runs_without_input()
    .harmless("buffer_size line_width file_type")
    .notes(&[
        "A record is a line. Records without line ends are refused.",
        "With `parallel`, the first copy reads the whole file.",
    ]);

async fn csv_input(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    let mut columns = lazily(xml)?;
    let (path_field, number_field) = (xml.text("filename_field"), xml.text("rownum_field"));
    let has_path = xml.flag("include_filename") && !path_field.is_empty();
    let (files, path);
    if step.has_input {
        xml.ignore("filename");
        let needs_path = has_path || !number_field.is_empty();
        let (field, facts) =
            (xml.value("filename_field"), if needs_path { &[FileFact::Path][..] } else { &[] });
        files = InputFiles { field: Some(&field), facts, ..InputFiles::default() }
            .choose(step, xml)
            .await?;
        path = files.value(Detail::Fact(FileFact::Path));
    } else {
        files = Chosen::file(xml, "filename");
        files.add_to_result(step, xml).await?;
        path = Value::template(&if has_path { xml.template("filename") } else { String::new() });
    }
    Column::name_apart(&mut columns, step);
    for column in columns.iter_mut().filter(|it| it.format.read_lazily_as.is_some()) {
        column.keeps_text = !step.has_error_hop() && step.copied.has(&column.name, &column.format);
    }
    let [delimiter, quote] = symbols(xml, ["separator", "enclosure"]);
    let options = json!({
        "header": xml.flag("header"),
        "delimiter": delimiter,
        "quote": Some(quote).filter(|it| it != "\""),
        "bare_line_ends": xml.flag("newline_possible").then_some(true),
        "encoding": encoding(xml),
    });
    read_delimited(step, &files, &columns, true, options).await?;
    step.errors = None;
    share(step, xml).await?;
    convert_rest(step, &columns).await?;
    if has_path {
        step.append(path_field, path).await?;
    }
    if !number_field.is_empty() {
        files.add_row_number(step, number_field, true).await?;
    }
    Ok(())
}

async fn fixed_input(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    if !xml.flag("line_feed") {
        xml.refuse("line_feed", "a file without line ends");
    }
    let (columns, files) = (lazily(xml)?, Chosen::file(xml, "filename"));
    step.errors = None;
    step.switch_to(Default::default()).await?;
    let line = read_lines(step, xml, &files, json!({ "header": xml.flag("header") })).await?;
    share(step, xml).await?;
    let mut start = 0;
    for column in &columns {
        let width = column.xml.map_or(0, |it| it.number_or::<u32>("width", 0)).into();
        let text = super::text_input::cut(&line, start, width, true, xml);
        let field = step.append(&column.name, column.value_of(&text)?).await?;
        if column.format.read_lazily_as.is_some() && step.copied.has(&field.name, &column.format) {
            step.keep_text(&Field { name: field.name, value: text }).await?;
        }
        start += width;
    }
    files.add_to_result(step, xml).await
}

/// The columns, which with lazy conversion remember how they were read.
fn lazily(xml: Xml<'_>) -> Result<Vec<Column<'_>>> {
    let (mut columns, is_lazy) = (Column::all(xml)?, xml.flag("lazy_conversion"));
    for column in columns.iter_mut().filter(|it| is_lazy && it.kind != Kind::String) {
        column.format.read_lazily_as = Some((column.kind, column.format.mask.clone()));
    }
    Ok(columns)
}

/// Leaves all the rows of a file that its copies are to share to the first.
async fn share(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    if xml.flag("parallel") && step.whole.copy > 0 && !step.has_input {
        step.add("limit", json!({ "rows": 0 })).await?;
    }
    Ok(())
}
