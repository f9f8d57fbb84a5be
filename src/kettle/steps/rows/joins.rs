//! Steps that put rows of several inputs side by side.

use serde_json::json;

use super::keys::{listed, with_sorting};
use super::sides::{Side, Sides, UNSORTED, beside};
use crate::error::Result;
use crate::kettle::assembly::Stream;
use crate::kettle::condition::Conditions;
use crate::kettle::field::{Field, Sorting};
use crate::kettle::lowering::Lowering;
use crate::kettle::steps::StepType;
use crate::kettle::value::Value;
use crate::kettle::xml::Xml;

pub const MERGE_JOIN: StepType =
    step_type!(["MergeJoin"], merge_join).side_inputs().notes(&[UNSORTED]);

pub const MULTIWAY_MERGE_JOIN: StepType =
    step_type!(["MultiwayMergeJoin"], multiway_merge_join).side_inputs().notes(&[UNSORTED]);

pub const JOIN_ROWS: StepType = step_type!(["JoinRows"], join_rows)
    .side_inputs()
    .harmless("directory prefix cache_size compare");

async fn merge_join(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    let kinds = [
        ("INNER", "inner"),
        ("LEFT OUTER", "left"),
        ("RIGHT OUTER", "right"),
        ("FULL OUTER", "full"),
    ];
    let kind = xml.choice("join_type", &kinds);
    let left = Side::new(step.take_input(xml.text("step1")).await?, &listed(xml, "keys_1/key"))?;
    let right = Side::new(step.take_input(xml.text("step2")).await?, &listed(xml, "keys_2/key"))?;
    // A hash join keeps the order only of its left side.
    let sides = Sides::new(step, [left, right], matches!(kind, "right" | "full")).await?;
    sides.join(step, kind).await.map(drop)
}

/// Among rows with one key the first input's change fastest, so it is joined last.
async fn multiway_merge_join(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    let kind = xml.choice("join_type", &[("INNER", "inner"), ("FULL OUTER", "full")]);
    let mut inputs = Vec::from_iter(xml.all("steps/step").iter().map(|it| it.text("")));
    if xml.has("number_input") {
        let names = (0..xml.number_or("number_input", 0)).map(|at| xml.given(&format!("step{at}")));
        inputs = names.map_while(|name| name).collect();
    }
    let mut sides = Vec::<Side>::new();
    let mut all = Stream::default();
    for (name, keys) in inputs.into_iter().zip(xml.all("keys/key")) {
        // An input whose hop is disabled is left out.
        if step.inputs.iter().any(|(from, _)| from.eq_ignore_ascii_case(name)) {
            let keys = Vec::from_iter(keys.text("").split_terminator(',').map(str::trim));
            let Side { stream, keys } = Side::new(step.take_input(name).await?, &keys)?;
            let places = Vec::from_iter(keys.iter().map(|it| stream.fields.position(&it.name)));
            let stream = beside(step, &all, stream).await?;
            let key = |(at, key): (Option<usize>, Field)| {
                at.and_then(|at| stream.fields.list.get(at).cloned()).unwrap_or(key)
            };
            let keys = places.into_iter().zip(keys).map(key).collect();
            all.fields.list.extend(stream.fields.list.iter().cloned());
            sides.push(Side { stream, keys });
        }
    }
    let Some(mut joined) = sides.pop() else { return step.merge_inputs().await };
    step.switch_to(joined.stream.clone()).await?;
    while let Some(side) = sides.pop() {
        let (mut keys, others) = (joined.keys.clone(), side.keys.clone());
        Sides::new(step, [joined, side], kind == "full").await?.join(step, kind).await?;
        if kind == "full" && !sides.is_empty() {
            for (rank, (key, other)) in keys.iter_mut().zip(others).enumerate() {
                let sql = format!("coalesce({}, {})", key.sql, other.to(key.kind)?.sql);
                let sorting = Sorting { rank: Some(rank), ..key.format.sorting };
                *key = step.temporary(Value { sql, ..with_sorting(key, sorting) }).await?;
            }
        }
        joined = Side { stream: step.stream().await?, keys };
    }
    step.keep(all.fields.names()).await
}

async fn join_rows(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    let mut inputs = Vec::from_iter(step.inputs.iter().map(|(name, _)| name.clone()));
    inputs.dedup();
    let main = xml.text("main");
    if let Some(main) = inputs.iter().position(|name| name.eq_ignore_ascii_case(main)) {
        inputs.swap(0, main);
    }
    let mut joined = step.take_input(&inputs[0]).await?;
    for name in &inputs[1..] {
        let mut table = step.take_input(name).await?;
        table.fields.forget_order();
        let table = beside(step, &joined, table).await?;
        step.switch_to(joined).await?;
        step.add("join", json!({ "table": table.port(), "type": "cross" })).await?;
        step.describe(table.fields.list);
        joined = step.stream().await?;
    }
    step.switch_to(joined).await?;
    match xml.all("compare/condition").first().filter(|it| !Conditions::is_empty(**it)) {
        Some(&condition) => {
            let sql = Conditions { fields: step.fields(), has_variables: false }.sql(condition)?;
            step.add("filter", json!(sql)).await
        }
        None => Ok(()),
    }
}
