//! Chunks of a columnar file as rows of the step's types.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{DataType, SchemaRef};

use super::files::Chunk;
use super::values::Values;
use crate::error::{Error, Result};
use crate::formats::{ColumnPlan, Parser, Reject};
use crate::row::{Type, Value, batch, convert};

#[derive(Clone)]
pub(crate) struct Converter {
    pub plans: Arc<[ColumnPlan]>,
    /// The needed columns.
    pub schema: SchemaRef,
}

/// What is wrong with each bad row of a chunk.
type Misfits = BTreeMap<usize, Vec<Error>>;

impl Parser<Chunk> for Converter {
    fn parse(
        &mut self,
        chunk: &mut Chunk,
        lines: Option<&mut Vec<i64>>,
        reject: &mut Reject,
    ) -> Result<RecordBatch> {
        let all = (0..self.plans.len()).map(|at| chunk.column(at)).collect::<Result<Vec<_>>>()?;
        let (mut columns, mut misfits) = (Vec::new(), Misfits::new());
        for (plan, values) in self.plans.iter().zip(&all).filter(|(plan, _)| plan.is_parsed()) {
            let column = chunk.guard(|| {
                let unread = || Error::new("its type cannot be read").in_field(&plan.name);
                column(plan, values.as_ref().ok_or_else(unread)?, &mut misfits)
            })?;
            columns.extend(plan.is_needed.then_some(column));
        }
        let rows = batch::new(Arc::clone(&self.schema), columns, chunk.len())?;
        if let Some(lines) = lines {
            let first = chunk.location(0).line as i64;
            let good = (0..chunk.len()).filter(|row| !misfits.contains_key(row));
            lines.extend(good.map(|row| first + row as i64));
        }
        if misfits.is_empty() {
            return Ok(rows);
        }
        let texts = all.iter().map(|values| values.as_ref().map(|it| it.texts(b' ')).transpose());
        let texts = chunk.guard(|| texts.collect::<Result<Vec<_>>>())?;
        let good = batch::without(&rows, misfits.keys().copied())?;
        for (row, errors) in misfits {
            let cells = texts.iter().map(|texts| {
                let texts = texts.as_ref().filter(|texts| texts.is_valid(row));
                Value::from(texts.map(|texts| texts.value(row).to_owned()))
            });
            if let Err(error) = Error::all(errors.into_iter().map(|it| it.at(chunk.location(row))))
            {
                reject(cells.collect(), error)?;
            }
        }
        Ok(good)
    }
}

fn column(plan: &ColumnPlan, values: &Values, misfits: &mut Misfits) -> Result<ArrayRef> {
    // A number that nobody asked for must not round, and a plan's reading of text sees to that.
    let may_round = plan.kind == Type::Number && !plan.is_declared;
    let is_read = match values.array.data_type() {
        DataType::Null => false,
        _ if plan.mask.is_some() => true,
        stored if may_round => !stored.is_floating(),
        _ => values.is_text() && plan.kind != Type::String,
    };
    // The shortest text of 0.1 in 32 bits is 0.1, and that of the same value in 64 has 17 digits.
    let is_narrow = *values.array.data_type() == DataType::Float32 && plan.kind != Type::Number;
    let stored =
        if is_read || is_narrow { Arc::new(values.texts(b' ')?) } else { values.at_home()? };
    let mut failures = Vec::new();
    let converted = if is_read {
        let texts = stored.as_string_view();
        let text = convert::cells(texts);
        match values.is_text() {
            true => plan.parse(texts.len(), text, &mut failures),
            false => plan.parse_mixed(texts.len(), text, |_| true, &mut failures),
        }
    } else {
        convert::convert(&Type::String.field(""), &stored, plan.kind, &mut failures)?
    };
    for row in failures {
        let error = plan.misfit(&Value::at(&stored, row).to_string());
        misfits.entry(row).or_default().push(match plan.kind {
            Type::Date | Type::Timestamp if values.is_time() => error.help(
                "a date has no time of day, a timestamp has no digits after the microseconds, and \
                 their years are 1 to 9999; to keep the value, declare a string under `fields`",
            ),
            _ if !plan.is_declared => error.help("declare a type that holds it under `fields`"),
            _ => error,
        });
    }
    Ok(converted)
}
