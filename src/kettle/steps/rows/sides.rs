//! Joining two streams by keys, as Kettle's merges do.

use serde_json::{Map, json};

use super::keys::{comparable, held, order, unranked, with_sorting};
use crate::error::Result;
use crate::kettle::assembly::Stream;
use crate::kettle::field::{Field, Kind, Sorting};
use crate::kettle::lowering::Lowering;
use crate::kettle::value::Value;

/// What the steps that use this say of it.
pub const UNSORTED: &str = "Inputs that no SortRows step has sorted by the keys are hashed or \
    sorted first, so no match is missed. If rows lose their order after such a step, the run fails.";

/// One input of a join.
pub struct Side {
    pub stream: Stream,
    pub keys: Vec<Field>,
}

/// Two sides whose keys a native step can compare.
pub struct Sides {
    pub sides: [Side; 2],
    is_sorted: bool,
}

impl Side {
    pub fn new(stream: Stream, keys: &[&str]) -> Result<Self> {
        let keys = keys.iter().map(|name| stream.fields.get(name)).collect::<Result<_>>()?;
        Ok(Self { stream, keys })
    }
}

impl Sides {
    /// The first side says how keys are compared. Keys without a partner do not count.
    pub async fn new(step: &mut Lowering<'_>, mut sides: [Side; 2], sorts: bool) -> Result<Self> {
        let pairs = Vec::from_iter(sides[0].keys.iter().zip(&sides[1].keys));
        let was_sorted = pairs.iter().enumerate().all(|(rank, (left, right))| {
            let sorting = left.format.sorting;
            let is_alike = match left.kind {
                Kind::String => sorting == right.format.sorting,
                _ => sorting.is_descending == right.format.sorting.is_descending,
            };
            is_alike
                && left.kind == right.kind
                && [sorting.rank, right.format.sorting.rank] == [Some(rank); 2]
        });
        let rules =
            Vec::from_iter(pairs.iter().map(|(left, right)| match (left.kind, right.kind) {
                (Kind::Integer, Kind::Number) => (Kind::Number, left.format.sorting),
                (kind, other) => (kind.or(other), left.format.sorting),
            }));
        for side in &mut sides {
            step.switch_to(side.stream.clone()).await?;
            side.keys = native_keys(step, &side.keys, &rules).await?;
            if sorts && !was_sorted {
                step.current.fields.forget_order();
                step.add("sort", json!(order(&side.keys))).await?;
            }
            side.stream = step.stream().await?;
        }
        Ok(Self { sides, is_sorted: sorts || was_sorted })
    }

    /// Makes the joined rows the current stream. Returns what the second side's fields are called there.
    pub async fn join(self, step: &mut Lowering<'_>, kind: &str) -> Result<Vec<String>> {
        let [mut left, right] = self.sides;
        let before = right.stream.fields.clone();
        let table = beside(step, &left.stream, right.stream).await?;
        let names = table.fields.names();
        let renamed = |key: &Field| {
            before.position(&key.name).and_then(|at| names.get(at)).unwrap_or(&key.name).clone()
        };

        let pairs = left
            .keys
            .iter()
            .zip(&right.keys)
            .map(|(key, other)| (key.name.clone(), json!(renamed(other))));
        let options = json!({
            "table": table.port(),
            "keys": Map::from_iter(pairs),
            "type": kind,
            "nulls_match": true,
            "keep_keys": true,
            "method": self.is_sorted.then_some("merge"),
            "sorted_by": self.is_sorted.then(|| order(&left.keys)),
        });
        if matches!(kind, "right" | "full") {
            left.stream.fields.forget_order();
        }
        step.switch_to(left.stream).await?;
        step.add("join", options).await?;
        if !(self.is_sorted && matches!(kind, "inner" | "right")) {
            step.describe(table.fields.list.iter().map(|it| Field::new(&it.name, unranked(it))));
        }
        Ok(names)
    }
}

/// Each key has the type and is compared in the way that its rule says.
async fn native_keys(
    step: &mut Lowering<'_>,
    fields: &[Field],
    rules: &[(Kind, Sorting)],
) -> Result<Vec<Field>> {
    let mut keys = Vec::<Field>::new();
    for (field, (kind, sorting)) in fields.iter().zip(rules) {
        let value = comparable(&with_sorting(&field.to(*kind)?, *sorting));
        let key = match keys.iter().any(|it| it.name == field.name) {
            true => step.temporary(value).await?,
            false => held(step, field, value).await?,
        };
        keys.push(Field::new(&key.name, with_sorting(&key, *sorting)));
    }
    if keys.is_empty() {
        keys.push(step.temporary(Value::new("1", Kind::Integer)).await?);
    }
    Ok(keys)
}

/// `table`, with the names that its fields get after those of `first`.
pub async fn beside(step: &mut Lowering<'_>, first: &Stream, table: Stream) -> Result<Stream> {
    let mut taken = first.fields.clone();
    let renamed = Vec::from_iter(
        table
            .fields
            .list
            .iter()
            .map(|field| (field.clone(), taken.append(&field.name, field.value.clone()))),
    );
    step.switch_to(table).await?;
    step.select(renamed).await?;
    step.stream().await
}
