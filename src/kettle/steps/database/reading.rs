//! Steps that run a query.

use std::path::Path;

use serde_json::json;

use super::target::Target;
use crate::database::{Token, tokens};
use crate::definition::read_text;
use crate::error::{Error, Result};
use crate::kettle::field::{Format, Kind};
use crate::kettle::lowering::Lowering;
use crate::kettle::native::{flag, merged};
use crate::kettle::steps::StepType;
use crate::kettle::xml::Xml;

pub const TABLE_INPUT: StepType = step_type!(["TableInput"], table_input)
    .runs_without_input()
    .side_inputs()
    .harmless("lazy_conversion_active cached_row_meta_active row-meta validate_specified_fields")
    .notes(&[
        "A `TIME` column is a String, and a column with a time zone is in UTC.",
        "A `numeric` without a size is rounded to 16 decimals. MySQL's zero date is null.",
        "Without a step to take parameters from, it does not see what the same run writes.",
    ]);

pub const DB_JOIN: StepType = step_type!(["DBJoin"], db_join).harmless("cache cache_size");

pub const DYNAMIC_SQL_ROW: StepType = step_type!(["DynamicSQLRow"], dynamic_sql_row)
    .harmless("query_only_on_change")
    .lacks(&[("replace_vars", "replacing variables in a row's SQL")]);

async fn table_input(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    let mut target = Target::read(xml);
    let (mut sql, mut names) = (query_text(xml), Vec::new());
    if xml.flag("use_named_parameters") {
        (sql, names) = with_question_marks(&sql, &target);
    }
    let (lookup, is_for_each) = (xml.given("lookup"), xml.flag("execute_each_row"));
    let query = target.query(&sql, xml.flag("variables_active"));
    let limit = xml.count_of::<u64>(&xml.value("limit")).filter(|it| *it > 0);
    let (fields, has_fields) = (xml.all("fields/field"), xml.flag("specify_fields"));
    let fields = Vec::from_iter(
        fields.into_iter().map(|it| (it.value("name"), Kind::read(it, "type"), Format::read(it))),
    );

    // Hop takes the rows of every hop. Kettle takes those of the step that is named, or none.
    let has_input = match lookup {
        _ if xml.is_hop() && step.has_input => step.merge_inputs().await.map(|()| true)?,
        Some(name) if step.inputs.iter().any(|it| it.0.eq_ignore_ascii_case(name)) => {
            let input = step.take_input(name).await?;
            step.switch_to(input).await.map(|()| true)?
        }
        _ => false,
    };
    step.inputs.clear();
    if has_input {
        let names = if names.is_empty() { step.fields().names() } else { names };
        let parameters = target.send_all(step, &names).await?;
        let input = step.stream().await?;
        let options = json!({ "input": input.port(), "parameters": parameters, "once": flag(!is_for_each), "limit": limit });
        target.add(step, "read_table", merged(query, options)).await?;
    } else {
        target.add(step, "read_table", query).await?;
        if let Some(limit) = limit {
            step.add("limit", json!(limit)).await?;
        }
    }
    target.retype(step, 0).await?;
    if has_fields {
        let mut kept = Vec::new();
        for (name, kind, format) in fields {
            let field = step
                .set(&name, step.field(&name)?.parse(kind, &format)?.with_format(&format))
                .await?;
            kept.push((field, name));
        }
        step.select(kept).await?;
    }
    Ok(())
}

/// Hop may keep it in a file.
fn query_text(xml: Xml) -> String {
    let sql = xml.text("sql");
    let Some(path) = xml.given("sql_from_file") else { return sql.to_owned() };
    read_text(Path::new(&xml.local_path_of(path))).unwrap_or_else(|error| {
        xml.report("sql_from_file", Error::not_known_yet(error.message()));
        String::new()
    })
}

/// The SQL with a `?` for each of Hop's `{field}`s, and those fields.
fn with_question_marks(sql: &str, target: &Target) -> (String, Vec<String>) {
    let (mut text, mut names, mut copied) = (String::new(), Vec::new(), 0);
    for (token, at) in tokens(sql, target.connection.syntax()) {
        if token == Token::Other
            && at.start >= copied
            && let Some((name, _)) =
                sql[at.start..].strip_prefix('{').and_then(|it| it.split_once('}'))
        {
            text += &format!("{}?", &sql[copied..at.start]);
            copied = at.end + name.len() + 1;
            names.push(name.trim().to_owned());
        }
    }
    (text + &sql[copied..], names)
}

async fn db_join(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    let mut target = Target::read(xml);
    let names = Vec::from_iter(xml.all("parameter/field").iter().map(|it| it.text("name")));
    let query = target.query(xml.text("sql"), xml.flag("replace_vars"));
    let options = json!({ "parameters": target.send_all(step, &names).await? });
    join(step, xml, &target, merged(query, options)).await
}

async fn dynamic_sql_row(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    let target = Target::read(xml);
    let options = json!({ "query_field": step.field(xml.text("sql_fieldname"))?.name });
    join(step, xml, &target, merged(target.query(xml.text("sql"), true), options)).await
}

async fn join(
    step: &mut Lowering<'_>,
    xml: Xml<'_>,
    target: &Target<'_>,
    options: serde_json::Value,
) -> Result<()> {
    let first = step.fields().list.len();
    let limit = Some(xml.number_or("rowlimit", 0_u64)).filter(|it| *it > 0);
    let more = json!({ "type": xml.flag("outer_join").then_some("left"), "limit": limit });
    target.add(step, "join_query", merged(options, more)).await?;
    target.retype(step, first).await
}
