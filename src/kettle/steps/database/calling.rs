//! Steps that run statements, procedures and sequences.

use serde_json::{Map, Value as Json, json};

use super::pasting::pasted;
use super::target::{Target, new_field, temporary_names};
use crate::database::{Statement, Token, tokens};
use crate::error::{Error, Result};
use crate::kettle::assembly::Stream;
use crate::kettle::connections::System;
use crate::kettle::field::{Field, Kind};
use crate::kettle::lowering::Lowering;
use crate::kettle::native::{flag, merged};
use crate::kettle::steps::StepType;
use crate::kettle::value::Value;
use crate::kettle::xml::{Xml, verbatim};

pub const EXEC_SQL: StepType = step_type!(["ExecSQL"], exec_sql).runs_without_input().notes(&[
    "A row's value cannot become SQL. It is bound or quoted; a string for a `?` outside quotes must be names or numbers, parted by commas.",
    "SQL that runs once and has fields for its counts runs with the other steps, not before them.",
    "With unique connections, SQL that runs once and does more than change rows is committed at once.",
]);

pub const EXEC_SQL_ROW: StepType = step_type!(["ExecSQLRow"], exec_sql_row)
    .harmless("commit")
    .lacks(&[("sqlFromfile", "SQL from files")])
    .notes(&["Each row's statements are committed at once."]);

pub const DB_PROC: StepType = step_type!(["DBProc"], db_proc)
    .notes(&["Through ODBC, a procedure can have no result and no `OUT` arguments."]);

/// The native `counts`, and the fields that it adds.
fn counts(step: &Lowering, xml: Xml) -> (Json, Vec<Field>) {
    let tags = [
        ("update", "update_field"),
        ("insert", "insert_field"),
        ("delete", "delete_field"),
        ("select", "read_field"),
    ];
    let (mut counts, mut fields) = (Map::new(), Vec::new());
    for (verb, path) in tags {
        if let Some(field) = new_field(step, xml, path, Value::count("")) {
            counts.insert(verb.into(), json!(field.name));
            fields.push(field);
        }
    }
    (counts.into(), fields)
}

pub fn are_plain(statements: &[String]) -> bool {
    statements.iter().all(|it| Statement::from(it.clone()).is_plain())
}

async fn exec_sql(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    let mut target = Target::read(xml);
    let (text, has_variables) = (xml.text("sql"), xml.flag("replace_variables"));
    let (is_for_each, is_single) = (xml.flag("execute_each_row"), xml.flag("single_statement"));
    let (binds, quotes) = (xml.flag("set_params"), xml.flag("quoteString"));
    let names = Vec::from_iter(xml.all("arguments/argument").iter().map(|it| it.text("name")));
    let statements = target.connection.script(xml, text, has_variables, is_single);
    let mut options = json!({ "sql": statements, "splice": true });
    if !is_for_each || !step.has_input {
        step.switch_to(Stream::default()).await?;
    }
    let (counts, added) = counts(step, xml);
    if is_for_each && !step.has_input {
        return Ok(());
    }
    if !is_for_each {
        if added.is_empty() && !statements.is_empty() {
            let when = if target.is_transactional() && are_plain(&statements) {
                "start"
            } else {
                "before"
            };
            target
                .add(step, "execute_sql", merged(options.take(), json!({ "when": when })))
                .await?;
            step.switch_to(Stream::default()).await?;
        }
        step.one_row().await?;
    } else if binds {
        // Each statement starts again with the first argument.
        let sent = target.send_all(step, &names).await?;
        let marks = |it: &String| {
            tokens(it, target.connection.syntax()).filter(|it| it.0 == Token::Question).count()
        };
        options["parameters"] =
            statements.iter().flat_map(|it| sent.iter().take(marks(it)).cloned()).collect();
    } else if !names.is_empty() && text.contains('?') {
        let script = if has_variables { xml.template_of(text) } else { verbatim(text) };
        let arguments =
            names.iter().map(|it| Ok(step.field(it)?.value)).collect::<Result<Vec<_>>>()?;
        options = pasted(step, &target.connection, &script, &arguments, quotes, is_single).await?;
    }
    if options.is_null() || statements.is_empty() {
        return Ok(());
    }
    let more = json!({ "when": "each_row", "counts": counts, "commit_every": target.commits(1) });
    target.add_with(step, "execute_sql", merged(options, more), added).await
}

async fn exec_sql_row(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    let (target, (counts, added)) = (Target::read(xml), counts(step, xml));
    let options = json!({
        "sql_field": step.field(xml.text("sql_field"))?.name,
        "whole": flag(xml.flag_or("sendOneStatement", true)),
        "when": "each_row",
        "counts": counts,
        "commit_every": target.commits(1),
    });
    target.add_with(step, "execute_sql", options, added).await
}

struct Argument<'a> {
    name: &'a str,
    kind: Kind,
    is_in: bool,
    is_out: bool,
}

async fn db_proc(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    let (mut target, procedure) = (Target::read(xml), xml.template("procedure"));
    let directions = [("IN", (true, false)), ("OUT", (false, true)), ("INOUT", (true, true))];
    let arguments = Vec::from_iter(xml.all("lookup/arg").into_iter().map(|it| {
        let (is_in, is_out) = it.choice("direction", &directions);
        Argument { name: it.text("name"), kind: Kind::read(it, "type"), is_in, is_out }
    }));
    let kind = Kind::read(xml, "result/type");
    let result =
        xml.given("result/name").map(|name| Argument { name, kind, is_in: false, is_out: true });
    let commits = target.commits(xml.flag_or("auto_commit", true).into());
    let (sql, sent) = call(xml, target.connection.system, &procedure, &arguments, result.is_some());

    let results = Vec::from_iter(result.iter().chain(&arguments).filter(|it| it.is_out));
    let parameters = target.send_all(step, &sent).await?;
    let names = temporary_names(step, results.len());
    let kinds = || results.iter().map(|it| it.kind.or(Kind::String));
    let fields =
        Map::from_iter(names.iter().cloned().zip(kinds().map(|it| it.native().to_string().into())));
    let options = json!({ "sql": sql, "splice": true, "when": "each_row", "parameters": parameters, "fields": fields, "commit_every": commits });
    target.add(step, "execute_sql", options).await?;
    for ((result, name), kind) in results.iter().zip(&names).zip(kinds()) {
        let value = Value::new(Value::identifier(name), kind);
        match result.is_in {
            true => {
                step.set(result.name, value.with_format(&step.field(result.name)?.format)).await?
            }
            false => step.append(result.name, value).await?,
        };
    }
    Ok(())
}

/// What the driver would make of JDBC's call, and the fields for its `?`s.
fn call<'a>(
    xml: Xml,
    system: System,
    procedure: &str,
    arguments: &[Argument<'a>],
    has_result: bool,
) -> (Vec<String>, Vec<&'a str>) {
    let sent = |is_out: Option<bool>| {
        let sent = arguments
            .iter()
            .filter(move |it| it.is_in && is_out.is_none_or(|out| it.is_out == out));
        Vec::from_iter(sent.map(|it| it.name))
    };
    let marks = vec!["?"; sent(None).len()].join(", ");
    let sql = match system {
        System::Postgres => format!("SELECT * FROM {procedure}({marks})"),
        System::MySql if !has_result => {
            // Results come back through the session's variables.
            let variables =
                arguments.iter().enumerate().map(|(at, it)| (format!("@samovar_{at}"), it));
            let outs = || variables.clone().filter(|(_, it)| it.is_out);
            let mut sql = Vec::from_iter(
                outs().filter(|it| it.1.is_in).map(|it| format!("SET {} = ?", it.0)),
            );
            let list =
                variables.clone().map(|(name, it)| if it.is_out { name } else { "?".into() });
            sql.push(format!("CALL {procedure}({})", Vec::from_iter(list).join(", ")));
            let outs = Vec::from_iter(outs().map(|it| it.0));
            sql.extend((!outs.is_empty()).then(|| format!("SELECT {}", outs.join(", "))));
            return (sql, [sent(Some(true)), sent(Some(false))].concat());
        }
        System::MySql | System::Sqlite => format!("SELECT {procedure}({marks})"),
        System::Other => {
            if has_result || arguments.iter().any(|it| it.is_out) {
                let need = "a procedure's results need a connection to PostgreSQL or MySQL";
                xml.report("procedure", Error::not_known_yet(need));
            }
            format!("{{call {procedure}({marks})}}")
        }
    };
    (vec![sql], sent(None))
}

/// Adds the field `name`, with the values of the sequence that a Sequence step names.
pub async fn next_value(step: &mut Lowering<'_>, xml: Xml<'_>, name: &str) -> Result<()> {
    let target = Target::read(xml);
    let sequence = target.connection.table(xml, &xml.template("schema"), &xml.template("seqname"));
    let field = Field::new(name, Value::new("", Kind::Integer));
    target
        .add_with(step, "next_value", json!({ "sequence": sequence, "field": name }), [field])
        .await
}
