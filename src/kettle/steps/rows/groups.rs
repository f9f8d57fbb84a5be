//! Values over groups of rows.

use serde_json::{Map, json};

use super::aggregates::{Aggregate, Rules, average, carried, group, numeric};
use super::keys::{compared, listed, names, unranked};
use crate::error::{Error, Result};
use crate::kettle::field::{Field, Fields, Format, Kind};
use crate::kettle::lowering::Lowering;
use crate::kettle::steps::StepType;
use crate::kettle::value::Value;
use crate::kettle::xml::Xml;

const OVERFLOW: &str = "A sum of integers that overflows fails the run.";
const DISTINCT: &str = "CONCAT_DISTINCT orders numbers and dates by their text.";

pub const GROUP_BY: StepType = step_type!(["GroupBy"], group_by)
    .harmless("directory prefix ignore_aggregate field_ignore orderfield")
    .notes(&[OVERFLOW, DISTINCT]);

pub const MEMORY_GROUP_BY: StepType = step_type!(["MemoryGroupBy"], memory_group_by)
    .harmless("directory prefix all_rows ignore_aggregate field_ignore add_linenr linenr_fieldname")
    .notes(&[
        "Groups come sorted by key, not in the order of a hash table.",
        "Numbers are summed on all cores, so a sum's last digits can differ from Kettle's.",
        OVERFLOW,
        DISTINCT,
    ]);

pub const ANALYTIC_QUERY: StepType = step_type!(["AnalyticQuery"], analytic_query)
    .notes(&["It looks at most 100,000 rows back or ahead."]);

/// One line of a step's aggregates.
struct Line {
    name: String,
    subject: Value,
    function: Function,
}

#[expect(clippy::large_enum_variant, reason = "a step has only a few")]
enum Function {
    Whole(Aggregate),
    RunningSum,
    RunningAverage,
    MovingAverage(usize),
}

fn lines(step: &Lowering, xml: Xml) -> Result<Vec<Line>> {
    let mut lines = Vec::new();
    for line in xml.all("fields/field") {
        line.ignore("aggregate subject valuefield");
        let Some(function) = function(line) else { continue };
        let subject = match function {
            Function::Whole(Aggregate::CountRows) => Value::null(Kind::None),
            _ => step.field(line.text("subject"))?.value,
        };
        lines.push(Line { name: line.text("aggregate").to_owned(), subject, function });
    }
    Ok(lines)
}

fn function(line: Xml) -> Option<Function> {
    let separator = || Value::template(&line.template("valuefield"));
    let percentile = |function| {
        let percent = line.number("valuefield");
        if line.given("valuefield").is_none() || percent.is_some_and(|it| it <= 0.0 || it > 100.0) {
            line.report(
                "valuefield",
                Error::invalid("a percentile must be above 0, and at most 100"),
            );
        }
        Aggregate::Percentile(function, percent.unwrap_or(50.0))
    };
    Some(Function::Whole(match &*line.text("type").to_uppercase() {
        "" | "-" => return None,
        "SUM" => Aggregate::Sum,
        "AVERAGE" => Aggregate::Average,
        "MIN" => Aggregate::Min,
        "MAX" => Aggregate::Max,
        "FIRST" => Aggregate::First(false),
        "LAST" => Aggregate::Last(false),
        "FIRST_INCL_NULL" => Aggregate::First(true),
        "LAST_INCL_NULL" => Aggregate::Last(true),
        "COUNT_ANY" => Aggregate::CountRows,
        "COUNT_ALL" => Aggregate::CountValues,
        "COUNT_DISTINCT" => Aggregate::CountDistinct,
        "MEDIAN" => Aggregate::Percentile("percentile_exc", 50.0),
        "PERCENTILE" => percentile("percentile_exc"),
        "PERCENTILE_NEAREST_RANK" => percentile("percentile_disc"),
        "STD_DEV" => Aggregate::Deviation,
        "STD_DEV_SAMPLE" => Aggregate::SampleDeviation,
        "CONCAT_COMMA" => Aggregate::Concat(Value::text(", ")),
        "CONCAT_STRING" => Aggregate::Concat(separator()),
        "CONCAT_STRING_CRLF" => Aggregate::Concat(Value::text("\n")),
        "CONCAT_DISTINCT" => Aggregate::ConcatDistinct(separator()),
        "CUM_SUM" => return Some(Function::RunningSum),
        "CUM_AVG" => return Some(Function::RunningAverage),
        "MOVING_AVG" => {
            return Some(Function::MovingAverage(
                line.value("valuefield").parse().unwrap_or(1).max(1),
            ));
        }
        other => {
            line.refuse("type", format_args!("the aggregate `{other}`"));
            return None;
        }
    }))
}

impl Line {
    fn is_count(&self) -> bool {
        use Aggregate::{CountDistinct, CountRows, CountValues};
        matches!(self.function, Function::Whole(CountRows | CountValues | CountDistinct))
    }

    fn is_one_of_the_values(&self) -> bool {
        use Aggregate::{First, Last, Max, Min};
        matches!(self.function, Function::Whole(First(_) | Last(_) | Min | Max))
    }

    /// Its value for a whole group, which a running one does not have.
    fn whole(&self, rules: &Rules) -> Result<Value> {
        match &self.function {
            Function::Whole(aggregate) => rules.apply(aggregate, &self.subject),
            Function::MovingAverage(_) => Ok(Value::null(Kind::Number)),
            _ => Ok(Value::null(numeric(&self.subject)?.kind)),
        }
    }

    /// The same in GroupBy, which counts no distinct values as null.
    fn consecutive(&self, rules: &Rules) -> Result<Value> {
        let mut value = self.whole(rules)?;
        if matches!(self.function, Function::Whole(Aggregate::CountDistinct)) {
            value.sql = format!("nullif({}, 0)", value.sql);
        }
        Ok(rules.finished(value))
    }

    fn mask(&self) -> Format {
        Format { mask: self.subject.format.mask.clone(), ..Format::default() }
    }
}

/// The native option `row_if_empty`. Files from before the option give a row if they count.
fn row_if_empty(xml: Xml, lines: &[Line], keys: &[Field]) -> Option<bool> {
    let gives_a_row =
        xml.flag_or("give_back_row", !xml.is_hop() && lines.iter().any(Line::is_count));
    (gives_a_row != keys.is_empty()).then_some(gives_a_row)
}

async fn group_by(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    let (fields, input) = (listed(xml, "group/field/name"), step.fields().names());
    let keys = compared(step, &fields).await?;
    let (lines, rules) = (lines(step, xml)?, Rules::read(xml));
    let row_if_empty = row_if_empty(xml, &lines, &keys);
    let (numbers, number) = (xml.flag("add_linenr"), xml.given("linenr_fieldname"));
    if xml.flag("all_rows") {
        return on_each_row(step, input, &keys, &lines, &rules, number.filter(|_| numbers)).await;
    }
    let outputs = fields.iter().map(|name| Ok(carried(&step.field(name)?, &keys)));
    let mut outputs = outputs.collect::<Result<Vec<_>>>()?;
    for line in lines {
        let mut value = line.consecutive(&rules)?;
        if !line.is_count() && !line.is_one_of_the_values() {
            let Format { length, precision, .. } = line.subject.format;
            value.format = Format { length, precision, ..Format::default() };
        }
        outputs.push((line.name, value));
    }
    group(step, &keys, outputs, json!({ "consecutive": true, "row_if_empty": row_if_empty })).await
}

/// Gives the fields `input` of every row, then the aggregates, then the row's `number` in its group.
async fn on_each_row(
    step: &mut Lowering<'_>,
    input: Vec<String>,
    keys: &[Field],
    lines: &[Line],
    rules: &Rules,
    number: Option<&str>,
) -> Result<()> {
    let mut added = Added::to(step);
    let (mut aggregates, mut later) = (Map::new(), Vec::new());
    let mut order = input;
    for line in lines {
        let name = added.taken.free_name(&line.name);
        let format = Format { mask: line.mask().mask, ..Value::count("").format };
        let format = if line.is_count() { format } else { line.mask() };
        let subject = || numeric(&line.subject);
        let value = match line.function {
            Function::Whole(_) => {
                let value = line.consecutive(rules)?;
                aggregates.insert(name.clone(), value.sql.clone().into());
                value
            }
            Function::RunningSum | Function::RunningAverage => {
                let Value { sql, kind, .. } = subject()?;
                added.call(&name, format!("running_sum({sql})"));
                let sum = Field::new(&name, Value::new("", kind)).value;
                if matches!(line.function, Function::RunningAverage) {
                    let count = added.taken.free_name(&step.temporary_name());
                    added.call(&count, format!("running_count({sql})"));
                    let sum =
                        if kind == Kind::Integer { sum.to(Kind::Number)? } else { sum.clone() };
                    let average = average(&sum, &Value::identifier(&count));
                    later.push((name.clone(), average.with_format(&format)));
                }
                sum
            }
            Function::MovingAverage(rows) => {
                let sql = line.subject.to(Kind::Number)?.sql;
                added.call(&name, format!("moving_avg({sql}, {rows})"));
                let average = Value::identifier(&name);
                let sql = format!("case when {sql} is not null then {average} end");
                later.push((name.clone(), Value::new(sql, Kind::Number).with_format(&format)));
                Value::new("", Kind::Number)
            }
        };
        added.taken.set(Field::new(&name, value.with_format(&format)));
        order.push(name);
    }
    if let Some(name) = number {
        order.push(added.append(name, Value::count("row_number()")));
    }
    if !aggregates.is_empty() {
        let options = json!({
            "keys": names(keys), "consecutive": true, "keep_rows": true, "aggregates": aggregates,
        });
        step.add("group_by", options).await?;
    }
    added.finish(step, keys).await?;
    for (name, value) in later {
        step.set(&name, value).await?;
    }
    step.keep(order).await
}

/// The fields of a `neighbours` step that is still to be added.
struct Added {
    /// These and the input's.
    taken: Fields,
    calls: Map<String, serde_json::Value>,
}

impl Added {
    fn to(step: &Lowering) -> Self {
        Self { taken: step.fields().clone(), calls: Map::new() }
    }

    fn call(&mut self, name: &str, call: String) {
        self.calls.insert(name.to_owned(), call.into());
        self.taken.set(Field::new(name, Value::new("", Kind::Integer)));
    }

    /// Returns the name that the field gets.
    fn append(&mut self, name: &str, call: Value) -> String {
        let name = self.taken.append(name, call.clone());
        self.calls.insert(name.clone(), call.sql.into());
        name
    }

    async fn finish(self, step: &mut Lowering<'_>, keys: &[Field]) -> Result<()> {
        if !self.calls.is_empty() {
            step.add("neighbours", json!({ "keys": names(keys), "fields": self.calls })).await?;
        }
        step.describe(self.taken.list);
        Ok(())
    }
}

async fn memory_group_by(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    step.current.fields.forget_order();
    let (mut keys, mut outputs) = (Vec::<Field>::new(), Vec::new());
    for name in listed(xml, "group/field/name") {
        let key = step.key(name).await?;
        outputs.push((key.name.clone(), key.value.clone()));
        if keys.iter().all(|it| it.name != key.name) {
            keys.push(key);
        }
    }
    let (lines, rules) = (lines(step, xml)?, Rules::read(xml));
    let sums_numbers =
        xml.switch("COMPATIBILITY_MEMORY_GROUP_BY_SUM_AVERAGE_RETURN_NUMBER_TYPE").unwrap_or(false);
    let options = json!({ "row_if_empty": row_if_empty(xml, &lines, &keys) });
    for mut line in lines {
        let format = match line.function {
            _ if !xml.is_hop() => Format::default(),
            _ if line.is_count() => Format { mask: Some("0".into()), ..Format::default() },
            Function::Whole(Aggregate::Concat(_) | Aggregate::ConcatDistinct(_)) => {
                Format::default()
            }
            _ => line.mask(),
        };
        if sums_numbers
            && matches!(line.function, Function::Whole(Aggregate::Sum | Aggregate::Average))
        {
            line.subject = line.subject.to(Kind::Number)?;
        }
        let value = rules.finished(line.whole(&rules)?);
        outputs.push((line.name, value.with_format(&format)));
    }
    group(step, &keys, outputs, options).await
}

async fn analytic_query(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    let keys = compared(step, &listed(xml, "group/field/name")).await?;
    let mut added = Added::to(step);
    for line in xml.all("fields/field") {
        let direction = line.choice("type", &[("LEAD", 1), ("LAG", -1)]);
        let rows = direction * i64::from(line.number_or("valuefield", 0i32));
        let subject = step.field(line.text("subject"))?;
        let sql =
            format!("{}({}, {})", if rows < 0 { "lag" } else { "lead" }, subject.sql, rows.abs());
        added.append(line.text("aggregate"), Value { sql, ..unranked(&subject) });
    }
    added.finish(step, &keys).await
}
