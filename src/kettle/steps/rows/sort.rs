//! Sorting rows, and merging sorted ones.

use serde_json::json;

use super::keys::{compared, mark, names, order};
use crate::error::Result;
use crate::kettle::field::{Field, Kind, Sorting};
use crate::kettle::lowering::Lowering;
use crate::kettle::steps::StepType;
use crate::kettle::value::Value;
use crate::kettle::xml::Xml;

pub const SORT_ROWS: StepType = step_type!(["SortRows"], sort_rows)
    .harmless(
        "directory prefix sort_prefix sort_size free_memory compress compress_variable \
        compress_variables",
    )
    .notes(&[
        "Text is ordered by code point, so characters past U+FFFF come after all others.",
        "A collator has the rules of Java's English locale.",
    ]);

pub const SORTED_MERGE: StepType = step_type!(["SortedMerge"], sorted_merge)
    .side_inputs()
    .notes(&["Of rows with equal keys, those of an earlier hop come first."]);

async fn sort_rows(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    let is_unique = xml.flag("unique_rows");
    let fields = xml.all("fields/field");
    // Hop has the option, but sorts all rows together.
    let presorted =
        fields.iter().filter(|it| it.flag("presorted") && !xml.is_hop()).map(|it| it.text("name"));
    let presorted = Vec::from_iter(presorted);
    let mut keys = Vec::new();
    if !presorted.is_empty() {
        // Each stretch of rows with equal presorted fields is sorted by itself.
        let (runs, name) = (compared(step, &presorted).await?, step.temporary_name());
        let options = json!({ "keys": names(&runs), "fields": { &name: "group_number()" } });
        step.add("neighbours", options).await?;
        keys.push(Field::new(name, Value::new("", Kind::Integer)));
    }
    if !fields.is_empty() {
        step.current.fields.forget_order();
    }
    for (rank, field) in fields.iter().enumerate() {
        let strength = field.number_or("collator_strength", 0).min(3);
        let sorting = Sorting {
            ignores_case: !field.flag_or("case_sensitive", true),
            collator: field.flag("collator_enabled").then_some(strength),
            is_descending: !field.flag_or("ascending", xml.is_hop()),
            rank: presorted.is_empty().then_some(rank),
        };
        // A sort converts its keys.
        let mut key = step.field(field.text("name"))?;
        key.value.format.read_lazily_as = None;
        mark(step, &key, sorting);
    }
    keys.extend(compared(step, &Vec::from_iter(fields.iter().map(|it| it.text("name")))).await?);
    if !keys.is_empty() {
        step.add("sort", json!(order(&keys))).await?;
    }
    match is_unique {
        true if keys.is_empty() => step.add("limit", json!(1)).await,
        true => step.add("unique", json!({ "keys": names(&keys), "consecutive": true })).await,
        false => Ok(()),
    }
}

async fn sorted_merge(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    let fields = xml.all("fields/field");
    let is_descending = Vec::from_iter(fields.iter().map(|it| !it.flag("ascending")));
    let fields = Vec::from_iter(fields.iter().map(|it| it.text("name")));
    if fields.is_empty() {
        return step.merge_inputs().await;
    }
    let streams = step.inputs.drain(..).map(|(_, stream)| stream).collect();
    let (mut inputs, mut keys) = (Vec::new(), Vec::<Field>::new());
    for stream in step.aligned(streams).await? {
        step.switch_to(stream).await?;
        for (name, &is_descending) in fields.iter().zip(&is_descending) {
            // What a sort has left on a field counts before what this step says.
            let field = step.field(name)?;
            if field.format.sorting.rank.is_none() {
                mark(step, &field, Sorting { is_descending, ..field.format.sorting });
            }
        }
        let own = compared(step, &fields).await?;
        if keys.is_empty() {
            keys.clone_from(&own);
        }
        // Temporary keys must have the same names in every input.
        let renamed = |field: &Field| {
            let key = own.iter().position(|it| it.name == field.name).map(|at| &keys[at]);
            (field.clone(), key.unwrap_or(field).name.clone())
        };
        step.select(step.fields().list.iter().map(renamed).collect()).await?;
        inputs.push(step.stream().await?.port().to_owned());
    }
    let options = json!({ "inputs": inputs, "keys": order(&keys), "allow_unsorted": true });
    step.add("merge_sorted", options).await
}
