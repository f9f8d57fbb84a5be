//! Steps that make rows wait.

use serde_json::json;

use crate::error::{Error, Result};
use crate::kettle::assembly::Stream;
use crate::kettle::field::Kind;
use crate::kettle::lowering::Lowering;
use crate::kettle::steps::StepType;
use crate::kettle::xml::Xml;

pub const APPEND: StepType = step_type!(["Append"], append).side_inputs();

pub const PRIORITIZE_STREAMS: StepType = step_type!(["PrioritizeStreams"], append).side_inputs();

pub const BLOCKING_STEP: StepType =
    step_type!(["BlockingStep", "BlockingTransform"], blocking_step)
        .harmless("directory prefix cache_size compress");

pub const BLOCK_UNTIL_STEPS_FINISH: StepType =
    step_type!(["BlockUntilStepsFinish", "BlockUntilTransformsFinish"], block_until_steps_finish);

pub const DELAY: StepType = step_type!(["Delay"], delay);

const UNITS: [(&str, f64); 4] =
    [("seconds", 1.0), ("milliseconds", 0.001), ("minutes", 60.0), ("hours", 3600.0)];

async fn append(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    let mut streams = Vec::new();
    for name in ["head_name", "tail_name", "steps/step/name"].into_iter().flat_map(|it| xml.all(it))
    {
        // A step that nothing feeds has no rows to add.
        if step.inputs.iter().any(|(from, _)| from.eq_ignore_ascii_case(name.text(""))) {
            streams.push(step.take_input(name.text("")).await?);
        }
    }
    let streams = step.aligned(streams).await?;
    let Some(first) = streams.first() else {
        return Err(Error::invalid("it does not name the steps that it reads"));
    };
    step.switch_to(first.clone()).await?;
    step.add("append", json!(Vec::from_iter(streams.iter().map(Stream::port)))).await
}

async fn blocking_step(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    if !xml.flag("pass_all_rows") {
        let last = super::counting::is_last(step).await?;
        return step.add("filter", json!(last.sql)).await;
    }
    let input = step.stream().await?;
    step.add("hold", json!([input.port()])).await
}

async fn block_until_steps_finish(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    let transformation = step.whole.name.strip_suffix(xml.text("name")).unwrap_or_default();
    let mut until = indexmap::IndexSet::new();
    for awaited in xml.all("steps/step") {
        let name = format!("{transformation}{}", awaited.text("name"));
        let copy = format!("{name}.{}", awaited.number_or("CopyNr", 0));
        let is_it =
            |other: &&str| other.eq_ignore_ascii_case(&name) || other.eq_ignore_ascii_case(&copy);
        match step.assembly.parts.iter().map(|part| &*part.name).find(is_it) {
            Some(name) => _ = until.insert(name.to_owned()),
            None if step.assembly.unchecked.contains(&name) => {}
            None => {
                return Err(Error::invalid(format!("it waits for `{name}`, which does not run")));
            }
        }
    }
    match until.is_empty() {
        true => Ok(()),
        false => step.add("hold", json!(until)).await,
    }
}

async fn delay(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    xml.ignore("timeout scaletime_field");
    let amount = match xml.given("timeout_field") {
        Some(name) => step.field(name)?.to(Kind::Number)?.sql,
        None => xml.number::<i64>("timeout").unwrap_or(0).to_string(),
    };
    let unit = UNITS.iter().find(|(name, _)| *name == xml.text("scaletime")).unwrap_or(&UNITS[0]);
    let unit = match xml.flag("scaletime_from_field") {
        true => {
            let field = step.field(xml.text("scaletime_field"))?.to(Kind::String)?.sql;
            let cases = UNITS.map(|(name, seconds)| format!("when '{name}' then {seconds:?}"));
            format!("case lower(trim({field})) {} else 1.0 end", cases.join(" "))
        }
        false => unit.1.to_string(),
    };
    step.add("delay", json!(format!("{amount} * {unit}"))).await
}
