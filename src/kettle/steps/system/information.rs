//! Steps that add variables, dates and facts about the run as fields.

use serde_json::json;

use crate::error::Result;
use crate::kettle::field::{Format, Kind};
use crate::kettle::lowering::Lowering;
use crate::kettle::scope::argument;
use crate::kettle::steps::StepType;
use crate::kettle::surroundings::VERSION;
use crate::kettle::value::Value;
use crate::kettle::xml::Xml;

pub const GET_VARIABLE: StepType = step_type!(["GetVariable"], get_variable).runs_without_input();

pub const SYSTEM_INFO: StepType =
    step_type!(["SystemInfo"], system_info).runs_without_input().notes(&[
        "Figures about memory and the JVM, and the build date are refused.",
        "The job's batch ID is passed on whenever the job has a log table. The end of the job's date range is that of the transformation's.",
        "A week starts on Sunday, as in a JVM with an American locale.",
    ]);

/// In the machine's zone, and to the millisecond, as Java's dates are.
pub const STARTED: &str = "date_trunc('millisecond', local_time(now()))";
pub const NOW: &str = "date_trunc('millisecond', local_time(clock_time()))";

async fn get_variable(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    if !step.has_input {
        step.one_row().await?;
    }
    let fields = xml.all("fields/field");
    let value =
        |field: &Xml| xml.scope().substitute(field.text("variable")).unwrap_or_default().text;
    let longest = fields.iter().map(|it| value(it).encode_utf16().count() as u32).max();
    for field in fields {
        let (kind, mut format) = (Kind::read(field, "type").or(Kind::String), Format::read(field));
        format.length = format.length.or(longest.filter(|_| !xml.is_hop()));
        let text = match field.given("variable") {
            Some(text) => Value::template(&field.template_of(text)),
            None => Value::null(Kind::String),
        };
        step.append(field.text("name"), text.parse(kind, &format)?).await?;
    }
    Ok(())
}

async fn system_info(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    if !step.has_input {
        step.one_row().await?;
    }
    for field in xml.all("fields/field") {
        let what = field.text("type").to_lowercase();
        let known = period(&what).map(date).or_else(|| fact(step, xml, &what));
        match logged(step, &what).await?.or(known) {
            Some(value) => _ = step.append(field.text("name"), value).await?,
            None => field.refuse("type", format_args!("`{}`", field.text("type"))),
        }
    }
    Ok(())
}

/// What comes from the log table of the transformation or of its job.
async fn logged(step: &mut Lowering<'_>, what: &str) -> Result<Option<Value>> {
    let name = step.temporary_name();
    let (option, value) = match what.trim_start_matches("job ") {
        "batch id" => ("batch", Value::count(Value::identifier(&name))),
        "start date range" => ("since", date(Value::identifier(&name))),
        _ => return Ok(None),
    };
    let of_job = what.starts_with("job ").then_some(true);
    step.add("get_log_entry", json!({ option: name, "of_job": of_job })).await?;
    Ok(Some(value))
}

fn date(sql: impl Into<String>) -> Value {
    Value::new(sql, Kind::Date)
}

fn fact(step: &Lowering, xml: Xml, what: &str) -> Option<Value> {
    let document = &xml.scope().document;
    let text =
        |text: &str| if text.is_empty() { Value::null(Kind::String) } else { Value::text(text) };

    Some(match what {
        "system date (variable)" => date(NOW),
        "system date (fixed)" => date(STARTED),

        "end date range" | "job end date range" => date(STARTED),

        "copy of step" | "copy of transform" => Value::count(step.whole.copy.to_string()),
        "transformation name" | "pipeline name" => text(&document.name()),
        "transformation file name" | "pipeline file name" => text(&document.path.to_string_lossy()),
        "user modified" => text(document.root.text("info/modified_user")),
        "date modified" => Value::constant(
            document.root.text("info/modified_date"),
            Kind::Date,
            &Format::default(),
        )
        .ok()?,
        "hostname" | "hostname real" => Value::new("host_name()", Kind::String),
        "ip address" => Value::new("host_address()", Kind::String),
        "current pid" => Value::count("process_id()"),
        "available processors" => Value::count("processors()"),
        "kettle version" | "kettle build version" | "hop version" | "hop build version" => {
            text(xml.scope().get(VERSION)?)
        }
        "" => Value::null(Kind::None),
        _ => {
            let name = argument(what.strip_prefix("command line argument ")?.parse().ok()?);
            text(xml.scope().get(&name).unwrap_or_default())
        }
    })
}

/// The start or the end of a day, week, month, quarter or year, such as `last month end`.
fn period(what: &str) -> Option<String> {
    let words = Vec::from_iter(what.trim_end_matches(" us").split(' '));
    let (offset, unit, edge): (i32, _, _) = match &words[..] {
        ["yesterday", edge @ ..] => (-1, "day", edge),
        ["today", edge @ ..] => (0, "day", edge),
        ["tomorrow", edge @ ..] => (1, "day", edge),
        ["last" | "prev", unit, edge @ ..] => (-1, *unit, edge),
        ["this", unit, edge @ ..] => (0, *unit, edge),
        ["next", unit, edge @ ..] => (1, *unit, edge),
        _ => return None,
    };
    let (start, (count, length)) = match unit {
        // SQL's weeks start on Monday.
        "week" => (
            format!("date_trunc('week', {STARTED} + interval '1 day') - interval '1 day'"),
            (7, "day"),
        ),
        "quarter" => (format!("date_trunc('quarter', {STARTED})"), (3, "month")),
        "day" | "month" | "year" => (format!("date_trunc('{unit}', {STARTED})"), (1, unit)),
        _ => return None,
    };
    let (offset, less) = match edge {
        ["start"] => (offset, ""),
        ["end"] => (offset + 1, " - interval '1 millisecond'"),
        ["open", "end"] => (offset + 1, " - interval '1 day 1 millisecond'"),
        _ => return None,
    };
    Some(format!("({start} + interval '{} {length}'{less})", offset * count))
}
