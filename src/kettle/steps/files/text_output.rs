//! The writer for delimited and fixed text.

use indexmap::IndexMap;
use serde_json::{Value as Json, json};

use super::columns::{Column, encoding};
use super::naming::OutputFiles;
use crate::error::Result;
use crate::kettle::field::{Field, Format, Kind, Trim};
use crate::kettle::lazy;
use crate::kettle::lowering::Lowering;
use crate::kettle::steps::StepType;
use crate::kettle::value::Value;
use crate::kettle::xml::{Xml, verbatim};
use crate::steps::Compression;

pub const TEXT_FILE_OUTPUT: StepType = step_type!(["TextFileOutput", "TextFileOutputLegacy"], text_file_output)
    .lacks(&[("file/is_command", "writing to a command")])
    .notes(&[
        "A file appears when the step ends. One that is appended to gets all its new rows then.",
        "Missing folders are always made. A date in a name is in UTC.",
        "Output for a servlet goes to standard output.",
        "Where there are several files, each gets the footer and the ending line.",
        "A string whose length is 0, or above a million, is neither cut nor padded.",
        "A file that Kettle 8 or later has saved also quotes numbers and dates, and keeps a field's mask if none is given.",
    ]);

/// The lengths to which strings are cut or padded. Kettle gives a text without a limit a larger one.
const WIDTHS: std::ops::RangeInclusive<u32> = 1..=1_000_000;

async fn text_file_output(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    // Only recent versions write this element when it is empty.
    let is_recent = xml.has("attributes") && !xml.is_hop();
    let listed = listed(step, xml, is_recent || xml.is_hop())?;
    let (separator, quote) = (xml.value("separator"), xml.value("enclosure"));
    let (is_forced, is_fixed) =
        (xml.flag("enclosure_forced"), !xml.flag_or("enclosure_fix_disabled", true));
    let (is_padded, is_fast) = (xml.flag("file/pad"), xml.flag("file/fast_dump"));
    let ends = [("UNIX", "\n"), ("DOS", "\r\n"), ("CR", "\r"), ("None", "")];
    let line_end = xml.choice("format", &ends);

    let (mut columns, mut names, mut as_others) = (IndexMap::new(), Vec::new(), Vec::new());
    let (mut formats, mut nulls, mut widths) = (IndexMap::new(), IndexMap::new(), IndexMap::new());
    for (field, null) in &listed {
        let has = |symbol: &String| !symbol.is_empty() && field.name.contains(symbol);
        let is_quoted =
            is_forced && field.kind == Kind::String || is_fixed && (has(&separator) || has(&quote));
        names.push(if is_quoted {
            format!("{quote}{}{quote}", field.name)
        } else {
            field.name.clone()
        });

        let mut name = field.name.clone();
        while columns.contains_key(&name) {
            name.push('_');
        }
        let text = copied_text(step, field, is_fast)?;
        as_others.extend(text.is_some().then(|| name.clone()));
        let (mut value, format) =
            text.clone().map_or_else(|| written(field, is_fast), |it| (it.value, None));
        formats.extend(format.map(|it| (name.clone(), it)));
        if !null.is_empty() {
            nulls.insert(name.clone(), verbatim(null));
            value = value.nulled();
        }
        let width = field
            .format
            .length
            .filter(|it| field.kind == Kind::String && !is_fast && WIDTHS.contains(it));
        widths.extend(width.map(|it| (name.clone(), it)));
        let field = text.as_ref().unwrap_or(field);
        let source =
            if value.sql == field.sql { field.clone() } else { step.temporary(value).await? };
        columns.insert(name, source.name);
    }

    let header = verbatim(&(names.join(&separator) + line_end));
    let (has_header, has_footer) = (xml.flag("header"), xml.flag("footer"));
    let end = Some(xml.template("endedLine")).filter(|it| !it.trim().is_empty());
    let quoting = match (is_forced && !is_padded, is_fixed) {
        (true, _) => "always",
        (false, true) => "needed",
        (false, false) => "never",
    };
    let charset = encoding(xml);
    let has_mark = charset.as_ref().map(|_| !xml.value("encoding").to_uppercase().ends_with(['E']));
    let options = json!({
        "separator": verbatim(&separator),
        "quote": verbatim(&quote),
        "quote_strings": quoting,
        "quote_others": if is_recent { quoting } else { "never" },
        "as_others": as_others,
        "line_end": line_end,
        "header": has_header.then_some(&header),
        "footer": has_footer.then_some(&header),
        "end": end,
        "formats": formats,
        "nulls": nulls,
        "widths": widths,
        "bom": has_mark.filter(|it| !it),
        "lossy": charset.is_some().then_some(true),
        "encoding": charset,
    });
    let files = files(step, xml, u64::from(has_header) + u64::from(has_footer), end.is_some());
    files.write(step, "write_text", options, columns).await?;
    // Later steps see the formats too.
    step.describe(listed.into_iter().map(|(field, _)| field));
    step.drop_texts().await
}

/// `frame` is how many of a file's lines are not rows.
fn files<'a>(step: &Lowering, xml: Xml<'a>, frame: u64, has_end: bool) -> OutputFiles<'a> {
    let mut files = OutputFiles::read(step, xml);
    let kinds = [
        ("None", files.compression),
        ("Zip", Some(Compression::Zip)),
        ("GZip", Some(Compression::Gzip)),
        ("Zstandard", Some(Compression::Zstd)),
    ];
    files.compression = xml.choice("compression|file/compression", &kinds);
    if files.rows > 0 {
        files.rows = files.rows.saturating_sub(frame).max(1);
    }
    // Kettle writes the header with the first row.
    if files.if_empty == "nothing" && has_end || files.if_empty == "header" && !xml.is_hop() {
        files.if_empty = "blank";
    }
    if xml.flag("file/servlet_output") {
        files.use_standard_output();
    }
    files
}

/// The fields to write with the formats that they get, each with its text for null.
fn listed<'a>(step: &Lowering, xml: Xml<'a>, keeps_masks: bool) -> Result<Vec<(Field, &'a str)>> {
    let columns = Column::all(xml)?;
    if columns.is_empty() {
        let fields = step.fields().list.iter().filter(|it| !lazy::is_text(it));
        return Ok(fields.map(|field| (field.clone(), "")).collect());
    }
    let field = |Column { xml, name, format, .. }: Column<'a>| {
        let field = step.field(&name)?;
        let (own, keeps_mask) = (&field.format, keeps_masks && format.mask.is_none());
        let format = Format {
            mask: if keeps_mask { own.mask.clone() } else { format.mask },
            pads_numbers: !keeps_mask || own.pads_numbers,
            locale: own.locale.clone(),
            zone: own.zone.clone(),
            read_lazily_as: own.read_lazily_as.clone(),
            ..format
        };
        Ok((
            Field::new(name, field.value.with_format(&format)),
            xml.map_or("", |it| it.text("nullif")),
        ))
    };
    columns.into_iter().map(field).collect()
}

/// Whether Kettle has not converted the field's values, and copies their text.
fn is_unconverted(Field { value: Value { kind, format, .. }, .. }: &Field, is_fast: bool) -> bool {
    format.read_lazily_as.as_ref().is_some_and(|(read_as, mask)| {
        let has_size = format.length.is_some() || format.precision.is_some();
        read_as == kind
            && (is_fast || *mask == format.mask && !has_size && format.trim == Trim::None)
    })
}

/// That text, if the reader has kept it.
fn copied_text(step: &Lowering, field: &Field, is_fast: bool) -> Result<Option<Field>> {
    let read = step.field(&field.name)?;
    let symbols = |it: &Field| (it.format.decimal.clone(), it.format.grouping.clone());
    let is_alike = is_fast || !field.kind.is_numeric() || symbols(&read) == symbols(field);
    Ok(step.text_of(&read).filter(|_| is_alike && is_unconverted(field, is_fast)))
}

/// What is written for a field, and its entry in `formats`.
fn written(field: &Field, is_fast: bool) -> (Value, Option<Json>) {
    let (kind, format, is_unconverted) =
        (field.kind, &field.format, is_unconverted(field, is_fast));
    let is_plain = || matches!(format.pattern(kind).as_deref(), Some("0" | "#" | "#;-#"));
    let own = |mask: &str| Format { mask: Some(mask.into()), ..format.clone() }.written(kind);
    let entry = match kind {
        Kind::String if !is_fast => return (field.trimmed(format.trim), None),
        Kind::Number | Kind::BigNumber if is_unconverted => own(&format!("0.{}", "#".repeat(38))),
        // Such a mask changes nothing, and takes longer.
        Kind::Integer if is_unconverted || is_fast || is_plain() => None,
        Kind::Date | Kind::Timestamp if is_unconverted => {
            let mask = format.read_lazily_as.clone().and_then(|(_, mask)| mask);
            Format { mask, ..format.clone() }.written(kind)
        }
        _ if !is_fast || is_unconverted => format.written(kind),
        // The rest is as Java's `toString` has it.
        Kind::Number => {
            return (Value::new(format!("java_double_text({})", field.sql), Kind::String), None);
        }
        Kind::BigNumber => Some(json!(format!("0.{}", "#".repeat(38)))),
        Kind::Date => Some(json!("EEE MMM dd HH:mm:ss 'UTC' yyyy")),
        Kind::Timestamp => Some(json!("yyyy-MM-dd HH:mm:ss.SSS")),
        _ => None,
    };
    (field.value.clone(), entry)
}
