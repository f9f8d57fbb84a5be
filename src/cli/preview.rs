//! `samovar preview`

use std::path::Path;

use arrow::array::RecordBatch;
use clap::{Args, ValueEnum};
use futures::TryStreamExt;
use serde_json::json;

use super::file::{Loaded, RunFile};
use super::logging::Console;
use super::{print, table};
use crate::definition::Transformation;
use crate::error::{Error, Result};
use crate::formats::{Compression, csv, json};
use crate::step::verbatim;

#[derive(Args)]
pub(super) struct Options {
    #[command(flatten)]
    file: RunFile,
    /// A step, or a port such as `orders.errors` [default: the last step]
    #[arg(long, value_name = "NAME")]
    step: Option<String>,
    /// How many rows to show
    #[arg(long, value_name = "N", default_value_t = 20)]
    limit: usize,
    /// Show every row
    #[arg(long, conflicts_with = "limit")]
    all: bool,
    /// How to show them
    #[arg(long, default_value = "table")]
    format: Format,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Table,
    Csv,
    Jsonl,
}

/// A table is laid out in memory, so a long one is printed as several.
const TABLE_ROWS: usize = 10_000;

/// The step that reads a file of data.
const READER: &str = "file";

pub(super) async fn preview(mut options: Options, console: &Console) -> Result<()> {
    let reading = reading(&options.file.file);
    let transformation = match &reading {
        Some(yaml) => {
            options.step.get_or_insert_with(|| READER.to_owned());
            options.file.refuse_for_data()?;
            Transformation::parse(yaml)?
        }
        None => match options.file.load()? {
            Loaded::Transformation(it) => it,
            Loaded::Job(_) => {
                let error = Error::invalid("a job has no rows to show");
                return Err(error.help("preview one of its transformations"));
            }
        },
    };
    let transformation =
        transformation.cancelled_by(super::signals::Stops::listen(false)?.interrupted);
    let (schema, mut batches) = transformation.preview_batches(options.step.as_deref()).await?;
    let csv = csv::Writer::new(csv::Dialect::default());
    let json = json::Writer::new(&schema);
    let mut is_wanted = options.format != Format::Csv || print(csv.header(&schema)?)?;
    let mut left = if options.all { usize::MAX } else { options.limit };
    let mut unprinted: Vec<RecordBatch> = Vec::new();
    let mut has_printed_table = false;
    while is_wanted && left > 0 {
        let Some(rows) = batches.try_next().await? else { break };
        let rows = rows.slice(0, rows.num_rows().min(left));
        left -= rows.num_rows();
        let mut text = Vec::new();
        match options.format {
            Format::Csv => csv.rows(&rows, &mut text)?,
            Format::Jsonl => json.rows(&rows, &mut text)?,
            Format::Table => unprinted.push(rows),
        }
        if unprinted.iter().map(RecordBatch::num_rows).sum::<usize>() >= TABLE_ROWS {
            text = table::rows(&schema, &std::mem::take(&mut unprinted))?.into_bytes();
            has_printed_table = true;
        }
        is_wanted = tokio::task::block_in_place(|| print(text))?;
    }
    let run = batches.run().clone();
    drop(batches);
    // Whatever happens after the rows that were asked for is not part of the preview.
    _ = run.wait_until_finished().await;
    if options.format == Format::Table && !(has_printed_table && unprinted.is_empty()) {
        print(table::rows(&schema, &unprinted)?)?;
        if left == 0 {
            console.note(format_args!("the first {} rows; `--all` shows every one", options.limit));
        }
    }
    if reading.is_some()
        && options.step.as_deref() == Some(READER)
        && run.report().counters(READER).rejected > 0
    {
        console.note(format_args!("some rows do not fit; `--step {READER}.errors` shows them"));
    }
    Ok(())
}

/// If the name is that of a file of data, a definition that reads it and goes on past bad rows.
fn reading(path: &Path) -> Option<String> {
    let path = path.to_str()?;
    let (_, extension) = Compression::split(path).0.rsplit_once('.')?;
    let kind = match &*extension.to_lowercase() {
        "csv" | "tsv" => "read_csv",
        "json" | "jsonl" | "ndjson" => "read_json",
        "xlsx" | "xlsm" | "xlsb" | "xls" | "ods" => "read_excel",
        "xml" => "read_xml",
        "parquet" => "read_parquet",
        "arrow" | "arrows" => "read_arrow",
        _ => return None,
    };
    let steps = json!([
        { "name": READER, kind: verbatim(path) },
        { "from": format!("{READER}.errors"), "select": {} },
    ]);
    Some(json!({ "steps": steps }).to_string())
}
