//! Steps that pick rows by their number, or by chance.

use serde_json::json;

use crate::error::Result;
use crate::kettle::field::Field;
use crate::kettle::lowering::Lowering;
use crate::kettle::steps::StepType;
use crate::kettle::value::Value;
use crate::kettle::xml::Xml;

pub const DETECT_EMPTY_STREAM: StepType =
    step_type!(["DetectEmptyStream"], detect_empty_stream).runs_without_input();

pub const RESERVOIR_SAMPLING: StepType = step_type!(["ReservoirSampling"], reservoir_sampling);

pub const SAMPLE_ROWS: StepType = step_type!(["SampleRows"], sample_rows);

/// Replaces the rows by one that has their count, and returns that field.
pub async fn count_rows(step: &mut Lowering<'_>) -> Result<Field> {
    let name = step.temporary_name();
    step.add("group_by", json!({ "aggregates": { &name: "count(*)" } })).await?;
    step.field(&name)
}

async fn detect_empty_stream(step: &mut Lowering<'_>, _: Xml<'_>) -> Result<()> {
    let fields = step.fields().list.clone();
    let count = count_rows(step).await?;
    step.add("filter", json!(format!("{} = 0", count.sql))).await?;
    for field in fields {
        step.set(&field.name, Value::null(field.kind).with_format(&field.format)).await?;
    }
    Ok(())
}

async fn reservoir_sampling(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    let seed = xml.number::<i64>("reservoir_sampling/seed|seed").unwrap_or(1);
    match xml.count::<i64>("reservoir_sampling/sample_size|sample_size").unwrap_or(100) {
        0 => Ok(()),
        ..0 => step.add("filter", json!("false")).await,
        rows => {
            step.add("sample", json!({ "rows": rows, "seed": seed, "like_kettle": true })).await
        }
    }
}

async fn sample_rows(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    let name = match xml.value("linenumfield") {
        name if name.is_empty() => step.temporary_name(),
        name => step.fields().free_name(&name),
    };
    step.add("sequence", json!({ "field": name })).await?;
    step.describe([Field::new(&name, Value::count(""))]);
    let line = Value::identifier(&name);

    // Kettle passes over any other part.
    let (mut singles, mut conditions) = (Vec::new(), Vec::new());
    for part in xml.value("linesrange").split(',') {
        match part.split_once("..").map(|(first, last)| (first.parse::<u32>(), last.parse::<u32>()))
        {
            Some((Ok(first), Ok(last))) => {
                conditions.push(format!("{line} between {first} and {last}"))
            }
            _ => singles.extend(part.parse::<u32>().ok().map(|it| it.to_string())),
        }
    }
    if !singles.is_empty() {
        conditions.push(format!("{line} in ({})", singles.join(", ")));
    }
    let condition =
        if conditions.is_empty() { "false".to_owned() } else { conditions.join(" or ") };
    step.add("filter", json!(condition)).await
}
