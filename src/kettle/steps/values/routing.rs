//! Steps that send each row one way or another.

use indexmap::IndexMap;
use serde_json::{Map, json};

use crate::error::{Error, Result};
use crate::kettle::assembly::Stream;
use crate::kettle::condition::Conditions;
use crate::kettle::field::{Format, Kind};
use crate::kettle::lowering::Lowering;
use crate::kettle::steps::StepType;
use crate::kettle::value::Value;
use crate::kettle::xml::Xml;

pub const FILTER_ROWS: StepType = step_type!(["FilterRows"], filter_rows)
    .notes(&["CONTAINS and STARTS WITH are false if the right side is null, where Kettle fails."]);

pub const SWITCH_CASE: StepType = step_type!(["SwitchCase"], switch_case)
    .notes(&["BigNumbers match by value, whatever zeros they are written with."]);

async fn filter_rows(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    let conditions = Conditions { fields: step.fields(), has_variables: xml.is_hop() };
    let condition = match xml.all("compare/condition").first() {
        Some(condition) => conditions.sql(*condition)?,
        None => conditions.any_of_keys(&xml.all("compare/key"))?,
    };
    filter(step, xml, condition).await
}

/// Sends the rows to the steps that are named for true and for false.
pub async fn filter(step: &mut Lowering<'_>, xml: Xml<'_>, condition: String) -> Result<()> {
    step.add("filter", json!({ "condition": condition })).await?;
    let streams = [step.stream().await?, step.port("false")];
    // A name that no step has counts as none, while a step without a hop gets no rows.
    let steps = xml.scope().document.root.all("step/name");
    let exists = |name: &&str| steps.iter().any(|it| it.text.eq_ignore_ascii_case(name));
    let targets = ["send_true_to", "send_false_to"].map(|path| xml.given(path).filter(exists));
    if targets == [None; 2] {
        return Ok(());
    }
    let main = streams[0].clone();
    let routes = targets.into_iter().zip(streams).filter_map(|(target, it)| Some((target?, it)));
    send(step, routes.collect(), main).await
}

async fn switch_case(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    let (kind, contains) = (Kind::read(xml, "case_value_type"), xml.flag("use_contains"));
    let kind = if contains { Kind::String } else { kind.or(Kind::String) };
    let text = |path| xml.given(path).map(str::to_owned);
    let format = Format {
        mask: text("case_value_format"),
        decimal: text("case_value_decimal"),
        grouping: text("case_value_group"),
        ..Format::default()
    };
    // The targets of each value, where `None` is null.
    let mut cases: IndexMap<Option<String>, Vec<&str>> = IndexMap::new();
    for case in xml.all("cases/case") {
        let (text, target) = (case.text("value"), case.text("target_step"));
        if !is_reader(step, target) {
            let error = Error::invalid(format!("no hop leads to `{target}`, a case's target"));
            return Err(case.located("", error.help("draw or enable the hop, or remove the case")));
        }
        let value = Value::constant(text, kind, &format)?;
        let targets = cases.entry((!text.trim().is_empty()).then_some(value.sql)).or_default();
        if !targets.contains(&target) {
            targets.push(target);
        }
    }
    let field = step.field(xml.text("fieldname"))?;
    let mut key = field.to(kind)?;
    if key.sql != field.sql {
        key = step.temporary(key).await?.value;
    }
    // Values that go the same way share a port, unless their order matters.
    let mut ports: Vec<(Vec<String>, Vec<&str>)> = Vec::new();
    let null_targets = cases.shift_remove(&None);
    for (value, targets) in cases {
        match ports.iter_mut().find(|port| !contains && port.1 == targets) {
            Some(port) => port.0.extend(value),
            None => ports.push((Vec::from_iter(value), targets)),
        }
    }
    let ports = ports.into_iter().map(|(values, targets)| match &values[..] {
        [value] if contains => (format!("contains({}, {value})", key.sql), targets),
        [value] => (format!("{} = {value}", key.sql), targets),
        _ => (format!("{} in ({})", key.sql, values.join(", ")), targets),
    });
    let ports = Vec::from_iter(ports.chain(null_targets.map(|it| (key.is_null(), it))));
    let name = |at: usize| format!("case_{}", at + 1);
    let options = ports.iter().enumerate().map(|(at, port)| (name(at), json!(port.0)));
    step.add("switch", Map::from_iter(options).into()).await?;
    let rest = step.stream().await?;
    let mut routes = Vec::from_iter(xml.given("default_target_step").map(|it| (it, rest.clone())));
    for (at, (_, targets)) in ports.into_iter().enumerate() {
        routes.extend(targets.into_iter().map(|target| (target, step.port(&name(at)))));
    }
    send(step, routes, rest).await
}

fn is_reader(step: &Lowering, name: &str) -> bool {
    step.readers.iter().any(|it| it.eq_ignore_ascii_case(name))
}

/// Sends each stream to its target. A step that is no target gets no rows. If there is none such,
/// `main` stays the output, which a preview shows.
async fn send(step: &mut Lowering<'_>, routes: Vec<(&str, Stream)>, main: Stream) -> Result<()> {
    let is_target = |name: &String| routes.iter().any(|it| it.0.eq_ignore_ascii_case(name));
    let has_others = !step.readers.iter().all(is_target);
    for (target, stream) in routes {
        if is_reader(step, target) {
            step.switch_to(stream).await?;
            step.send(target).await?;
        }
    }
    step.switch_to(main).await?;
    if has_others {
        // They still learn the fields.
        step.add("filter", json!({ "condition": "false" })).await?;
    }
    Ok(())
}
