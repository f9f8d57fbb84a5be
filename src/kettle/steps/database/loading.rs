//! Steps that add rows to a table.

use serde_json::{Value as Json, json};

use super::keys::is_same;
use super::target::{FROM_ROW, Target, column, listed, new_field};
use crate::error::Result;
use crate::kettle::connections::System;
use crate::kettle::field::Kind;
use crate::kettle::lowering::Lowering;
use crate::kettle::native::merged;
use crate::kettle::steps::StepType;
use crate::kettle::value::Value;
use crate::kettle::xml::Xml;

pub const TABLE_OUTPUT: StepType = step_type!(["TableOutput"], table_output)
    .harmless("use_batch always_drop_and_recreate add_columns drop_columns change_column_types")
    .lacks(&[("auto_update_table_structure", "changing the table's columns")])
    .notes(&[
        "A commit includes what the other steps have written to the same database.",
        "A MySQL table that cannot roll back, such as MyISAM's, is refused.",
        "If no hop leads to it, it does not truncate its table.",
        "A `DATE` column keeps no time of day, even in SQLite.",
        "The generated key is the `AUTO_INCREMENT` column, or else the table's first.",
        "A row whose error is ignored may leave the step before or after its neighbours.",
    ]);

pub const PG_BULK_LOADER: StepType = step_type!(["PGBulkLoader"], pg_bulk_loader)
    .harmless("PsqlPath enclosure delimiter stop_on_error")
    .lacks(&[("dbname_override|db_override", "another database than the connection's")])
    .notes(&["It needs no `psql`, and a row that is refused always fails the run."]);

pub const MYSQL_BULK_LOADER: StepType = step_type!(["MySQLBulkLoader"], mysql_bulk_loader)
    .harmless("fifo_file_name encoding loadCharSet enclosure delimiter escape_char bulk_size local")
    .notes(&["It needs no named pipe. Without `ignore`, a row that is refused fails the run, even with `local`."]);

async fn table_output(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    let (mut target, all) = (Target::read(xml), step.fields().names());
    let fields = xml.all("fields/field");
    let mut pairs =
        Vec::from_iter(fields.iter().map(|it| (it.text("stream_name"), it.text("column_name"))));
    let (name_field, keeps_name) = (xml.value("tablename_field"), xml.flag("tablename_in_table"));
    let (has_name, ignores_errors) = (xml.flag("tablename_in_field"), xml.flag("ignore_errors"));
    if !xml.flag("specify_fields") {
        let written = all.iter().filter(|it| !has_name || keeps_name || !is_same(it, &name_field));
        pairs = written.map(|it| (&**it, &**it)).collect();
    }
    let key = new_field(step, xml, "return_field", Value::new("", Kind::Integer));
    let key = Some(xml.flag("return_keys")).filter(|it| *it).and(key);
    let when = if xml.flag("only_when_have_rows") { "any_row" } else { "first_row" };
    let (table, truncates) = (target.table(""), xml.flag("truncate"));

    let place = match partition(step, xml)? {
        _ if has_name => {
            let name = step.field(&name_field)?.value;
            json!({ "table_field": target.table_field(step, "schema", FROM_ROW, name).await? })
        }
        Some(date) => {
            let table = format!("{}_{FROM_ROW}", xml.template("table"));
            json!({ "table_field": target.table_field(step, "schema", &table, date).await? })
        }
        None => merged(json!({ "table": table }), truncation(truncates, when)),
    };
    let fields = listed(target.pairs(step, &pairs).await?);
    let options = json!({
        "fields": (fields != json!(step.fields().names())).then_some(fields),
        "new_key": key.as_ref().map(|it| &it.name),
        "commit_every": target.commit_size(0),
    });
    if !ignores_errors || step.has_error_hop() {
        return target.add_with(step, "write_table", merged(place, options), key).await;
    }
    // The rows that are refused go on with the others.
    let input = step.stream().await?.fields;
    step.errors =
        Some(json!({ "count": null, "description": null, "fields": null, "codes": null }));
    target.add_with(step, "write_table", merged(place, options), key).await?;
    let mut refused = step.port("errors");
    (step.errors, step.rejected) = Default::default();
    step.assembly.ports.insert(refused.port().to_owned(), input.clone());
    refused.fields = input;
    let written = step.stream().await?;
    step.merge(vec![written, refused]).await
}

/// The end of the name of each row's table, if there is one for each day or month.
fn partition(step: &Lowering, xml: Xml) -> Result<Option<Value>> {
    let (field, is_daily) = (xml.value("partitioning_field"), xml.flag("partitioning_daily"));
    let has_period = xml.flag("partitioning_monthly") || is_daily;
    if !xml.flag("partitioning_enabled") || !has_period || field.is_empty() {
        return Ok(None);
    }
    let (date, mask) =
        (step.field(&field)?.to(Kind::Date)?, if is_daily { "yyyyMMdd" } else { "yyyyMM" });
    Ok(Some(Value::new(format!("format_timestamp({}, '{mask}')", date.sql), Kind::String)))
}

fn truncation(truncates: bool, when: &str) -> Json {
    if truncates { json!({ "truncate": true, "truncate_when": when }) } else { json!({}) }
}

/// A bulk loader writes text, so Kettle rounds nothing. `dates` is the tag and the word that drop a
/// time of day. It returns a field and a column for each.
async fn mapping<'a>(
    step: &mut Lowering<'_>,
    xml: Xml<'a>,
    dates: [&str; 2],
) -> Result<Vec<(String, &'a str)>> {
    let mut pairs = Vec::<(String, &str)>::new();
    for it in xml.all("mapping|fields/field") {
        // These two tags have each other's names.
        let name = it.text("stream_name");
        let mut field = step.field(it.given("field_name").unwrap_or(name))?;
        if it.text(dates[0]) == dates[1] && matches!(field.kind, Kind::Date | Kind::Timestamp) {
            field = step
                .temporary(Value::new(format!("date_trunc('day', {})", field.sql), Kind::Date))
                .await?;
        } else if pairs.iter().any(|it| it.0 == field.name) {
            field = step.temporary(field.value).await?;
        }
        pairs.push((field.name, column(name)));
    }
    Ok(pairs)
}

async fn load(
    step: &mut Lowering<'_>,
    target: &Target<'_>,
    pairs: Vec<(String, &str)>,
    more: Json,
) -> Result<()> {
    let fields = listed(pairs.into_iter().map(|(field, column)| (field, column.into())).collect());
    let options =
        json!({ "table": target.table(""), "fields": fields, "commit_every": target.commits(0) });
    target.add_with(step, "write_table", merged(options, more), None).await
}

async fn pg_bulk_loader(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    let (target, truncates) =
        (Target::read(xml), xml.value("load_action").eq_ignore_ascii_case("truncate"));
    let pairs = mapping(step, xml, ["date_mask", "DATE"]).await?;
    load(step, &target, pairs, truncation(truncates, "any_row")).await
}

async fn mysql_bulk_loader(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    let (target, pairs) =
        (Target::read(xml), mapping(step, xml, ["field_format_ok", "DATE"]).await?);
    let (verb, end) = match (xml.flag("replace"), xml.flag("ignore"), target.connection.system) {
        (false, false, _) => return load(step, &target, pairs, json!({})).await,
        (true, ..) => ("REPLACE", ""),
        (.., System::MySql | System::Other) => ("INSERT IGNORE", ""),
        _ => ("INSERT", " ON CONFLICT DO NOTHING"),
    };
    let (fields, columns): (Vec<_>, Vec<_>) =
        pairs.into_iter().map(|(field, it)| (field, target.connection.in_sql(it))).unzip();
    let (table, marks) =
        (target.connection.in_sql(&target.table("")), vec!["?"; fields.len()].join(", "));
    let sql = format!("{verb} INTO {table} ({}) VALUES ({marks}){end}", columns.join(", "));
    let options = json!({ "sql": sql, "when": "each_row", "parameters": fields, "splice": true, "commit_every": target.commits(0) });
    target.add(step, "execute_sql", options).await
}
