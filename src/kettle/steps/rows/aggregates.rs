//! Kettle's aggregates as SQL, and the native step that computes them.

use serde_json::{Map, Value as Json};

use super::keys::{comparable, names, unranked};
use crate::error::Result;
use crate::kettle::field::{Field, Fields, Kind};
use crate::kettle::lowering::Lowering;
use crate::kettle::value::{Value, scale};
use crate::kettle::xml::Xml;

/// What Kettle gives for a statistic of too few values.
const NOT_A_NUMBER: &str = "0.0 / 0.0";

#[derive(Clone)]
pub enum Aggregate {
    Sum,
    Average,
    Min,
    Max,
    /// Whether nulls count.
    First(bool),
    Last(bool),
    CountRows,
    CountValues,
    CountDistinct,
    /// With the function and the percentage.
    Percentile(&'static str, f64),
    Deviation,
    SampleDeviation,
    /// With the separator.
    Concat(Value),
    ConcatDistinct(Value),
}

/// How aggregates treat nulls, and which rows they take.
#[derive(Clone, Default)]
pub struct Rules {
    nulls_are_zero: bool,
    null_is_least: bool,
    filter: Option<String>,
}

/// What is summed in place of `value`.
pub fn numeric(value: &Value) -> Result<Value> {
    match value.kind {
        Kind::Integer | Kind::BigNumber => Ok(value.clone()),
        _ => value.to(Kind::Number),
    }
}

/// In the type of the sum, so that of integers is cut.
pub fn average(sum: &Value, count: &str) -> Value {
    let sql = match sum.kind {
        Kind::BigNumber => {
            format!("decimal_divide({}, nullif({count}, 0), {})", sum.sql, scale(sum.kind.native()))
        }
        _ => format!("({} / nullif({count}, 0))", sum.sql),
    };
    Value::new(sql, sum.kind)
}

impl Rules {
    pub fn read(xml: Xml) -> Self {
        Self {
            nulls_are_zero: xml.switch("AGGREGATION_ALL_NULLS_ARE_ZERO").unwrap_or(false),
            null_is_least: xml.switch("AGGREGATION_MIN_NULL_IS_VALUED").unwrap_or(false),
            filter: None,
        }
    }

    pub fn only(&self, condition: String) -> Self {
        Self { filter: Some(condition), ..self.clone() }
    }

    /// A result that is one of the values has their format; any other has none.
    pub fn apply(&self, aggregate: &Aggregate, value: &Value) -> Result<Value> {
        let call = |name: &str, argument: &str| self.call(&format!("{name}({argument})"), None);
        let number = || value.to(Kind::Number).map(|it| it.sql);
        let one_of_them = |sql| Value { sql, ..unranked(value) };
        let (known, text) =
            (value.nulled().sql, || value.to(Kind::String).map(|it| it.nulled().sql));
        let count = call("count", &known);
        let is_known = format!("{known} is not null");
        // Text may be compared by something other than itself.
        let key = Some(comparable(value).sql).filter(|key| *key != known);
        let extreme = |name, direction| match &key {
            Some(key) => {
                let first = format!("first_value({known} order by {key} {direction})");
                self.call(&first, Some(&is_known))
            }
            None => call(name, &known),
        };
        let end = |name: &str, takes_null: bool| {
            let call = format!("{name}({})", value.sql);
            one_of_them(self.call(&call, (!takes_null).then_some(&is_known)))
        };
        Ok(match aggregate {
            Aggregate::Sum | Aggregate::Average => {
                let Value { sql, kind, .. } = numeric(value)?;
                let sum = call("sum", &sql);
                match aggregate {
                    Aggregate::Sum => Value::new(sum, kind),
                    _ => average(&Value::new(sum, kind), &count),
                }
            }
            Aggregate::Min if self.null_is_least => {
                let (rows, least) = (call("count", "*"), extreme("min", "asc"));
                one_of_them(format!("case when {count} = {rows} then {least} end"))
            }
            Aggregate::Min => one_of_them(extreme("min", "asc")),
            Aggregate::Max => one_of_them(extreme("max", "desc")),
            Aggregate::First(takes_null) => end("first_value", *takes_null),
            Aggregate::Last(takes_null) => end("last_value", *takes_null),
            Aggregate::CountRows => Value::new(call("count", "*"), Kind::Integer),
            Aggregate::CountValues => Value::new(count, Kind::Integer),
            Aggregate::CountDistinct => {
                Value::new(call("count", &format!("distinct {known}")), Kind::Integer)
            }
            Aggregate::Percentile(function, percent) => {
                let sql = call(function, &format!("{}, {:?}", number()?, percent / 100.0));
                Value::new(format!("coalesce({sql}, {NOT_A_NUMBER})"), Kind::Number)
            }
            Aggregate::Deviation => Value::new(call("stddev_pop", &number()?), Kind::Number),
            Aggregate::SampleDeviation => {
                let sql = call("stddev", &number()?);
                let sql = format!("case when {count} = 1 then {NOT_A_NUMBER} else {sql} end");
                Value::new(sql, Kind::Number)
            }
            Aggregate::Concat(between) => Value::new(
                call("string_agg", &format!("{}, {}", text()?, between.sql)),
                Kind::String,
            ),
            Aggregate::ConcatDistinct(between) => {
                let arguments = format!("distinct {0}, {1} order by {0}", text()?, between.sql);
                Value::new(call("string_agg", &arguments), Kind::String)
            }
        })
    }

    /// A result, with zero for null if the variable asks for that.
    pub fn finished(&self, value: Value) -> Value {
        match value.kind {
            Kind::Integer | Kind::Number | Kind::BigNumber if self.nulls_are_zero => {
                Value { sql: format!("coalesce({}, 0)", value.sql), ..value }
            }
            _ => value,
        }
    }

    fn call(&self, call: &str, condition: Option<&str>) -> String {
        match Vec::from_iter(self.filter.as_deref().into_iter().chain(condition)).join(" and ") {
            filter if filter.is_empty() => call.to_owned(),
            filter => format!("{call} filter (where {filter})"),
        }
    }
}

/// What a group has for an input field: its key, or else the value in its last row.
pub fn carried(field: &Field, keys: &[Field]) -> (String, Value) {
    let sql = match keys.iter().any(|key| key.name == field.name) {
        true => field.sql.clone(),
        false => format!("last_value({})", field.sql),
    };
    (field.name.clone(), Value { sql, ..field.value.clone() })
}

/// Adds a `group_by` with these `options`. It gives `outputs`, each a key or an aggregate.
pub async fn group(
    step: &mut Lowering<'_>,
    keys: &[Field],
    outputs: Vec<(String, Value)>,
    mut options: Json,
) -> Result<()> {
    let mut native = Fields { list: keys.to_vec(), is_open: false };
    let (mut aggregates, mut selected) = (Map::new(), Vec::new());
    for (name, value) in outputs {
        let key = keys.iter().find(|key| key.sql == value.sql);
        let field =
            Field::new(key.map_or(native.free_name(&name), |it| it.name.clone()), value.clone());
        if key.is_none() {
            aggregates.insert(field.name.clone(), value.sql.into());
        }
        native.set(field.clone());
        selected.push((field.name, name));
    }
    (options["keys"], options["aggregates"]) = (names(keys).into(), aggregates.into());
    step.add("group_by", options).await?;
    step.describe(native.list);
    let selected = selected.into_iter().map(|(native, name)| Ok((step.field(&native)?, name)));
    step.select(selected.collect::<Result<_>>()?).await
}
