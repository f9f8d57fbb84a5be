//! The reader for delimited and fixed text with headers, footers, filters and pages.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value as Json, json};

use super::columns::{Column, convert_rest, encoding, fill_down, read_delimited};
use super::selection::{Chosen, InputFiles};
use crate::error::Result;
use crate::kettle::field::{Field, Kind};
use crate::kettle::lowering::Lowering;
use crate::kettle::native::{merged, without_nulls};
use crate::kettle::steps::StepType;
use crate::kettle::value::Value;
use crate::kettle::xml::Xml;
use crate::steps::FileFact;

pub const TEXT_FILE_INPUT: StepType = step_type!(["TextFileInput", "TextFileInput2", "OldTextFileInput"], text_file_input)
    .runs_without_input()
    .side_inputs()
    .harmless(
        "format accept_stepname accept_transform_name type_filter ignore null_if_not_enclosed \
         bad_line_files_destination_directory bad_line_files_extension error_line_files_extension \
         line_number_files_extension source_configuration_name",
    )
    .lacks(&[("prependFileName", "the file's name before the names of fields")])
    .notes(&[
        "Any line end is read, whatever the format says.",
        "A value with a stray quote is read as it stands, less any quotes at both its ends.",
        "Unless errors are ignored, a value that does not fit its type is no error if its field is never used.",
        "Every file in a zip archive is read, and not only the first.",
        "Skipping bad files passes over only those that are missing. Files of errors and of line numbers, and Snappy, are refused.",
    ]);

async fn text_file_input(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    let (ignores_errors, is_by_file) = (xml.flag("error_ignored"), xml.flag("rownumByFile"));
    let (is_named, field) = (xml.flag("accept_filenames"), xml.text("accept_field"));
    let files = InputFiles {
        field: is_named.then_some(field),
        passes_fields: xml.flag("passing_through_fields"),

        ignores_missing: (xml.flag("skip_bad_files") || !is_named) && ignores_errors,
        facts: if is_by_file && xml.flag("rownum") { &[FileFact::Path] } else { &[] },
        ..InputFiles::default()
    };
    refuse_reports(step, xml, ignores_errors);
    // A value that does not fit never takes the error hop.
    step.errors = None;
    let (files, mut columns) = (files.choose(step, xml).await?, columns(xml)?);
    Column::name_apart(&mut columns, step);
    let (options, header) = layout(xml);
    let [delimiter, quote, escape] = symbols(xml, ["separator", "enclosure", "escapechar"]);
    let dialect = json!({
        "delimiter": delimiter,
        "quote": Some(quote).filter(|it| it != "\""),
        "escape": Some(escape).filter(|it| it != "none"),
        "multiline": xml.flag("enclosure_breaks"),
        "encoding": encoding(xml),
    });
    let is_in_bytes = xml.choice("length", &[("Characters", false), ("Bytes", true)]);
    let is_fixed = xml.choice("file/type|file_type", &[("CSV", false), ("Fixed", true)]);
    // What comes after a limit need not fit.
    let limit = Some(xml.number_or("limit", 0_i64)).filter(|it| *it > 0);
    let converts = !is_fixed && !ignores_errors && limit.is_none();
    if is_fixed {
        let line = read_lines(step, xml, &files, options).await?;
        for column in &columns {
            let start = column.xml.map_or(0, |it| it.number_or("position", 0));
            let length = column.format.length.unwrap_or(0).into();
            step.set(&column.name, cut(&line, start, length, is_in_bytes, xml)).await?;
        }
    } else {
        read_delimited(step, &files, &columns, converts, merged(dialect, options)).await?;
    }
    // Kettle counts the lines of the header too.
    if let Some(limit) = limit {
        step.add("limit", json!({ "rows": (limit - i64::from(header)).max(1) })).await?;
    }
    xml.ignore("error_line_skipped error_count_field error_fields_field error_text_field");
    match (ignores_errors, converts) {
        (true, _) => convert_what_fits(step, xml, &columns).await?,
        (false, true) => convert_rest(step, &columns).await?,
        (false, false) => {
            for column in &columns {
                step.set(&column.name, column.value_of(&step.field(&column.name)?.value)?).await?;
            }
        }
    }
    fill_down(step, &columns).await?;
    files.add_path(step, xml, 100).await?;
    let number_field = xml.text("rownum_field");
    if xml.flag("rownum") {
        files.add_row_number(step, number_field, is_by_file).await?;
    }
    files.add_details(step, xml, Kind::String).await
}

fn refuse_reports(step: &Lowering, xml: Xml, ignores_errors: bool) {
    for path in
        ["error_line_files_destination_directory", "line_number_files_destination_directory"]
    {
        if xml.is_set(path) && ignores_errors {
            xml.refuse(path, "a file that lists errors");
        }
    }
    let path = "file_error_field|file_error_message_field";
    if xml.is_set(path) && step.has_error_hop() && ignores_errors {
        xml.refuse(path, "an error row for a bad file");
    }
}

fn columns(xml: Xml<'_>) -> Result<Vec<Column<'_>>> {
    let (mut columns, is_lenient) = (Column::all(xml)?, xml.flag_or("date_format_lenient", true));
    let locale = xml.given("date_format_locale").map(str::to_owned);
    xml.ignore("position");
    for column in &mut columns {
        let words =
            column.xml.map(|it| (it.text("nullif|null_string"), it.text("ifnull|if_null_value")));
        column.nulls = Some(words.unwrap_or_default());
        (column.format.has_lenient_dates, column.format.locale) = (is_lenient, locale.clone());
    }
    Ok(columns)
}

/// The options of `read_csv` that pick the lines, and how many of those are the header.
fn layout(xml: Xml) -> (Json, u32) {
    let count = |flag, path| {
        let count = xml.number_or(path, 1_i32).max(0) as u32;
        xml.flag(flag).then_some(count)
    };
    let (header, footer) = (count("header", "nr_headerlines"), count("footer", "nr_footerlines"));
    // The first line is dropped before any is counted.
    let header = header.map(|it| it.max(1));
    let mut rules = json!({
        "footer": footer.filter(|it| *it > 0),
        "join": count("line_wrapped", "nr_wraps").map(|it| it + 1),
        "page": count("layout_paged", "nr_lines_per_page"),
    });
    let mut skip = count("layout_paged", "nr_lines_doc_header");
    for filter in xml.all("filters/filter").into_iter().chain(xml.has("filter").then_some(xml)) {
        let at = filter.text("filter_position").trim().parse::<u32>().ok();
        let list = match (filter.flag("filter_is_positive"), filter.flag("filter_is_last_line")) {
            (true, _) => "keep",
            (false, true) => "until",
            (false, false) => "drop",
        };
        let text = filter.text("filter_string");
        let decoded =
            text.strip_prefix("Base64: ").and_then(|it| BASE64_STANDARD.decode(it.trim()).ok());
        let text = decoded.map_or(text.to_owned(), |it| String::from_utf8_lossy(&it).into_owned());
        if !text.is_empty() {
            let mut texts = rules[list].as_array().cloned().unwrap_or_default();
            texts.push(without_nulls(json!({ "text": filter.template_of(&text), "at": at })));
            rules[list] = texts.into();
        }
    }
    let mut rules = Some(without_nulls(rules)).filter(|it| *it != json!({}));
    match (&mut rules, header) {
        (Some(rules), Some(header)) => rules["header"] = header.into(),
        (None, _) => skip = header,
        (Some(_), None) => {}
    }
    let is_zipped = xml.flag("file/zipped");
    let choices = [
        ("None", is_zipped.then_some("zip")),
        ("Zip", Some("zip")),
        ("GZip", Some("gzip")),
        ("Zstandard", Some("zstd")),
    ];
    let options = json!({
        "header": false,
        "skip": skip.filter(|it| *it > 0),
        "lines": rules,
        "keep_blank_rows": (!xml.flag_or("noempty", true)).then_some(true),
        "compression": xml.choice("file/compression|compression", &choices),
    });
    (options, header.unwrap_or(0))
}

/// The texts at these paths as options of `read_csv`.
pub fn symbols<const N: usize>(xml: Xml, paths: [&str; N]) -> [String; N] {
    paths.map(|path| Some(xml.template(path)).filter(|it| !it.is_empty()).unwrap_or("none".into()))
}

/// Adds a reader that gives each line in a temporary field.
pub async fn read_lines(
    step: &mut Lowering<'_>,
    xml: Xml<'_>,
    files: &Chosen,
    options: Json,
) -> Result<Field> {
    let line = Column { name: step.temporary_name(), ..Column::default() };
    let own = json!({ "delimiter": "none", "quote": "none", "encoding": encoding(xml) });
    read_delimited(step, files, std::slice::from_ref(&line), true, merged(own, options)).await?;
    step.field(&line.name)
}

/// The `length` characters or bytes of a line that have `start` before them.
pub fn cut(line: &Field, start: u64, length: u64, is_in_bytes: bool, xml: Xml) -> Value {
    let place = format!("{}, {}, {length}", line.sql, start.saturating_add(1));
    let sql = match encoding(xml) {
        _ if !is_in_bytes => format!("substr({place})"),
        Some(name) => format!("substr_bytes({place}, {})", Value::template(&name).sql),
        None => format!("substr_bytes({place})"),
    };
    Value::new(sql, Kind::String)
}

/// Converts the columns, which are text, with null for what does not fit. Adds the fields that tell
/// of that, or drops such rows.
async fn convert_what_fits(
    step: &mut Lowering<'_>,
    xml: Xml<'_>,
    columns: &[Column<'_>],
) -> Result<()> {
    let (mut counts, mut names, mut texts) = (vec!["0".to_owned()], Vec::new(), Vec::new());
    for column in columns {
        let text = step.field(&column.name)?;
        let mut value = column.value_of(&text)?;
        if value.sql.starts_with("parse_") {
            let (null_if, if_null) = column.nulls.unwrap_or_default();
            let text = text.parse_field(Kind::String, &column.format, null_if, if_null)?;
            let text = step.temporary(text).await?;
            value.sql.insert_str(0, "try_");
            let is_bad = format!(
                "({} is null and trim({}) <> '')",
                Value::identifier(&column.name),
                text.sql
            );
            let name = Value::text(&column.name).sql;
            counts.push(format!("case when {is_bad} then 1 else 0 end"));
            names.push(format!("case when {is_bad} then {name} end"));
            texts.push(format!(
                "case when {is_bad} then concat({name}, ': cannot read [', {}, ']') end",
                text.sql
            ));
        }
        step.set(&column.name, value).await?;
    }
    let count = Value::new(format!("({})", counts.join(" + ")), Kind::Integer);
    if xml.flag("error_line_skipped") {
        step.add("filter", json!(format!("{} = 0", count.sql))).await?;
    }
    let joined = |between, parts: Vec<String>| match parts.is_empty() {
        true => Value::null(Kind::String),
        false => Value::new(format!("concat_ws('{between}', {})", parts.join(", ")), Kind::String),
    };
    let values = [count.sized(10), joined('\t', names), joined('\n', texts)];
    for (path, value) in
        ["error_count_field", "error_fields_field", "error_text_field"].into_iter().zip(values)
    {
        if let Some(name) = xml.given(path) {
            step.append(name, value).await?;
        }
    }
    Ok(())
}
