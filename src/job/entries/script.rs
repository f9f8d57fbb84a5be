use std::sync::Arc;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use crate::error::{Error, Result};
use crate::job::{Context, Entry};
use crate::row::{Row, Value};
use crate::script::{self, Evaluation, Source, kettle, mentions};
use crate::step::{Launch, Level, Reach, ResultRows};

/// A script cannot change the results.
const CHANGES: [&str; 5] =
    ["setRows", "setResult", "setNrErrors", "setExitStatus", "setResultFiles"];

/// Succeeds if the last statement of a script is true. Otherwise it takes the failure hop.
///
/// The script is JavaScript, with what Kettle gives one: `errors`, `lines_read` and the other
/// counters, `exit_status`, `rows`, `previous_result`, `parent_job` and `log`.
///
/// ```
/// let has_rows = samovar::job::entries::Script::new("rows.length > 0");
/// ```
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Script {
    /// The script, in which `${name}` is not replaced. It can ask `parent_job.getVariable('name')`.
    code: String,
}

impl Script {
    /// With this JavaScript.
    pub fn new(code: impl Into<String>) -> Self {
        Self { code: code.into() }
    }

    /// What the prelude is given. The larger parts are left out unless the script names them.
    async fn given(&self, context: &Context) -> Result<Json> {
        let (results, names) = (&context.results, |word| mentions(&self.code, word));
        let files =
            results.files.list().into_iter().map(|it| json!([it.path, it.kind.name(), it.origin]));
        Ok(json!({
            "name": context.name(),
            "job": context.execution.job.name,
            "succeeded": results.has_succeeded,
            "errors": u8::from(results.error.is_some()),
            "counters": results.counters,
            "exit_status": results.exit_status,
            "is_windows": cfg!(windows),
            "files": Vec::from_iter(files),
            "log": if names("getLogText") { results.log_text() } else { String::new() },
            "rows": if names("rows") || names("getRows") { rows(&results.rows).await? } else { Vec::new() },
        }))
    }
}

/// Each value as its name, its type, its data and its text.
async fn rows(rows: &ResultRows) -> Result<Vec<Json>> {
    let (batches, texts) = (rows.batches().await?, rows.texts().await?);
    let value = |((field, value), text): ((&arrow::datatypes::FieldRef, Value), Option<String>)| {
        let (kind, data) = match value {
            Value::Integer(it) => ("Integer", json!(it)),
            Value::Number(it) => ("Number", json!(it)),
            Value::Decimal { .. } => ("Number", json!(value.to_string().parse::<f64>().ok())),
            Value::Boolean(it) => ("Boolean", json!(it)),
            Value::Date(day) => ("Date", json!(format!("{day}T00:00:00"))),
            Value::Timestamp(_) => ("Date", json!(value)),
            _ => ("String", json!(value)),
        };
        json!([field.name(), kind, data, text])
    };
    let row = |(row, texts): (Row, Vec<_>)| {
        Json::from_iter(row.batch.schema_ref().fields().iter().zip(row).zip(texts).map(value))
    };
    Ok(batches.iter().flat_map(Row::all).zip(texts).map(row).collect())
}

#[async_trait]
impl Entry for Script {
    async fn run(&self, context: &mut Context) -> Result<bool> {
        let (frame, log) = (Arc::clone(context.frame()), context.results.log.clone());
        let subject = context.name().to_owned();
        let host = move |asked: &str, arguments: &[Json]| {
            let text = |at: usize| arguments.get(at).and_then(Json::as_str).unwrap_or_default();
            match asked {
                "getVariable" => return Ok(frame.get(text(0)).into()),
                "setVariable" => {
                    let reach = match text(2) {
                        "r" | "s" => Reach::Root,
                        "g" => Reach::Parent,
                        _ => Reach::Job,
                    };
                    frame.set(text(0), text(1), reach);
                }
                "say" => log.say(
                    serde_json::from_value(text(0).into()).unwrap_or(Level::Info),
                    &subject,
                    text(1),
                ),
                _ => return Err(Error::new(format!("a job's script cannot ask for `{asked}`"))),
            }
            Ok(Json::Null)
        };
        let (script, given) = (self.code.clone(), self.given(context).await?);
        let (prelude, library) =
            (include_str!("script.js"), Arc::clone(&context.execution.library));
        let paths = Box::new(move |path: &str| library.local_path(path));
        let evaluation = Evaluation { script, prelude, given, host: Box::new(host), paths };
        Ok(match evaluation.run(&context.cancellation_token()).await? {
            Json::Null | Json::Bool(false) => false,
            Json::Number(number) => number.as_f64() != Some(0.0),
            Json::String(text) => !text.is_empty(),
            _ => true,
        })
    }

    async fn check(&self, _: &mut Context) -> Result<()> {
        let changes =
            CHANGES.into_iter().filter(|it| kettle::uses(&self.code, it)).map(str::to_owned);
        let lacks = kettle::lacks(&self.code).await?.into_iter().chain(changes);
        Error::all(lacks.map(|it| Error::unsupported(format_args!("`{it}` in a job's script"))))?;
        script::check(vec![Source { name: "script", text: kettle::translate(&self.code) }]).await
    }
}
