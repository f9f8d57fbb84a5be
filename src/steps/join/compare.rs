use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BinaryArray, RecordBatch, StringViewArray, new_null_array};
use arrow::compute::{concat_batches, interleave_record_batch};
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result, every};
use crate::row::{Row, Type, batch, conform, convert, types};
use crate::state::{CheckpointMode, Order};
use crate::step::{Binder, Bound, Context, Flow, Input, Output, Ports, Snapshot, Step, StepConfig};

const NEW: usize = 0;
const OLD: usize = 1;
const SIDES: [&str; 2] = ["new", "old"];

/// Compares its input with an older version of the same rows, and adds to each row whether it is
/// `new`, `changed`, `same` or `deleted`.
///
/// Both must be sorted by the keys, ascending, and have each key once; if not, the run fails. Nulls
/// are equal. A deleted row has the old values, and null in a field that only the input has.
///
/// ```
/// use samovar::steps::Compare;
///
/// let changes = Compare::new("yesterday", ["id"]);
/// ```
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Compare {
    /// The step or port that gives the old rows.
    with: String,
    /// The fields that identify a row.
    keys: Vec<String>,
    /// The fields in which a difference is a change. By default, all of the input's.
    fields: Option<Vec<String>>,
    /// The name of the added field.
    #[serde(default = "default_flag")]
    flag: String,
}

fn default_flag() -> String {
    "change".into()
}

impl Compare {
    /// Compares with the rows of this step or port.
    pub fn new(with: impl Into<String>, keys: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            with: with.into(),
            keys: crate::steps::strings(keys),
            fields: None,
            flag: default_flag(),
        }
    }

    /// Compares only these fields.
    #[must_use]
    pub fn fields(self, fields: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { fields: Some(crate::steps::strings(fields)), ..self }
    }

    /// Names the added field.
    #[must_use]
    pub fn flag(self, name: impl Into<String>) -> Self {
        Self { flag: name.into(), ..self }
    }
}

#[async_trait]
impl StepConfig for Compare {
    fn ports(&self) -> Ports {
        Ports::default().input(&self.with)
    }

    async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
        if self.keys.is_empty() {
            return Err(Error::invalid("`keys` is empty").about("keys"));
        }
        let (new, old) = (binder.input(), Arc::clone(&binder.inputs()[OLD]));
        let find = |names: &[String]| every(names.iter().map(|name| types::position(&new, name)));
        let keys = find(&self.keys)?;
        let compared =
            self.fields.as_deref().map_or(Ok((0..new.fields().len()).collect()), find)?;
        let in_old = types::positions(&old);
        let fields =
            every(new.fields().iter().zip(0..).map(|(field, at)| match in_old(field.name()) {
                Ok(position) => {
                    Ok((conform::common(field, &old.fields()[position])?, Some(position)))
                }
                Err(_) if !keys.contains(&at) && !compared.contains(&at) => {
                    Ok((Arc::clone(field), None))
                }
                Err(error) => Err(error.prefixed(format_args!("in `{}`", self.with))),
            }))?;
        let (fields, old_positions): (Vec<_>, Vec<_>) = fields.into_iter().unzip();
        let output =
            types::schema_of(fields.iter().cloned().chain([Type::String.field(&self.flag)]))?;
        let schema = types::schema_of(fields)?;
        let comparison = Arc::new(Comparison {
            positions: [(0..old_positions.len()).map(Some).collect(), old_positions],
            by_key: Order::ascending(&schema, keys.iter().copied())?,
            by_values: Order::ascending(&schema, compared)?,
            schema,
            keys,
        });
        let bound = Bound::new(output).outside_loops().single("it reads both sides in order");
        let bound = match binder.checkpoint_mode() {
            Some(CheckpointMode::AtLeastOnce) => {
                bound.not_resumable("in at-least-once mode rows come again, out of order")
            }
            _ => bound.resumable_as(format!("comparison on {}", self.keys.join(", "))),
        };
        Ok(bound.stage(move || CompareStep {
            comparison: Arc::clone(&comparison),
            cursors: Vec::new(),
        }))
    }
}

struct Comparison {
    /// What both sides are brought to.
    schema: SchemaRef,
    /// Where each side has each of those fields.
    positions: [Vec<Option<usize>>; 2],
    keys: Vec<usize>,
    by_key: Arc<Order>,
    by_values: Arc<Order>,
}

/// One side's batch. Its first row is the last of the batch before, to check the order against.
struct Cursor {
    rows: RecordBatch,
    keys: BinaryArray,
    values: BinaryArray,
    next: usize,
}

impl Cursor {
    fn key(&self) -> Option<&[u8]> {
        (self.next < self.keys.len()).then(|| self.keys.value(self.next))
    }
}

impl Comparison {
    fn cursor(&self, rows: RecordBatch, next: usize) -> Result<Cursor> {
        Ok(Cursor {
            keys: self.by_key.keys(&rows)?,
            values: self.by_values.keys(&rows)?,
            rows,
            next,
        })
    }

    /// The cursor that follows one that has been read to its end.
    fn advance(&self, side: usize, before: &Cursor, rows: &RecordBatch) -> Result<Cursor> {
        let columns = self.positions[side].iter().zip(self.schema.fields()).map(|(at, field)| {
            let Some(at) = *at else {
                return Ok(new_null_array(field.data_type(), rows.num_rows()));
            };
            convert::convert_all(
                rows.schema_ref().field(at),
                rows.column(at),
                Type::of(field.data_type())?,
            )
            .map_err(|error| error.in_field(field.name()))
        });
        let rows =
            batch::new(Arc::clone(&self.schema), columns.collect::<Result<_>>()?, rows.num_rows())?;
        let kept = before.next.min(1);
        let last = batch::compact(&before.rows.slice(before.next - kept, kept))?;
        let cursor = self.cursor(concat_batches(&self.schema, [&last, &rows])?, kept)?;
        let order = |row: usize| cursor.keys.value(row - 1).cmp(cursor.keys.value(row));
        let Some(index) = (1..cursor.keys.len()).find(|row| order(*row).is_ge()) else {
            return Ok(cursor);
        };
        let (problem, advice) = match order(index) {
            Ordering::Equal => ("comes twice", "add keys, or a `unique` step"),
            _ => ("is out of order", "add a `sort` step"),
        };
        let key = Row { batch: &cursor.rows.project(&self.keys)?, index }.to_string();
        Err(Error::new(format!("among the {} rows, the key ({key}) {problem}", SIDES[side]))
            .help(advice))
    }
}

struct CompareStep {
    comparison: Arc<Comparison>,
    cursors: Vec<Cursor>,
}

/// This is a stored format.
#[derive(Default, Serialize, Deserialize)]
struct Position {
    next: [usize; 2],
}

impl Step for CompareStep {
    async fn init(&mut self, context: &mut Context) -> Result<()> {
        let (restored, schema) = (context.restored(), &self.comparison.schema);
        let Position { next } = restored.get()?.unwrap_or_default();
        for side in [NEW, OLD] {
            let rows = match restored.rows(SIDES[side]).await?.pop() {
                Some(saved) => batch::restored(schema, &saved)?,
                None => RecordBatch::new_empty(Arc::clone(schema)),
            };
            self.cursors.push(self.comparison.cursor(rows, next[side])?);
        }
        Ok(())
    }

    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        for (side, cursor) in self.cursors.iter_mut().enumerate().filter(|it| it.1.key().is_none())
        {
            match input.port(side).get_batch() {
                Some(rows) => *cursor = self.comparison.advance(side, cursor, &rows)?,
                None if input.port(side).is_ended() => {}
                None => return Ok(Flow::NeedPort(side)),
            }
        }
        let [new, old] = &mut self.cursors[..] else { return Ok(Flow::Done) };
        let has_rows = |new: &Cursor, old: &Cursor| [new.key().is_some(), old.key().is_some()];
        let at_first = has_rows(new, old);
        if at_first == [false; 2] {
            return Ok(Flow::Done);
        }
        let (mut taken, mut flags) = (Vec::new(), Vec::new());
        while has_rows(new, old) == at_first {
            let order = match (new.key(), old.key()) {
                (Some(new), Some(old)) => new.cmp(old),
                (Some(_), None) => Ordering::Less,
                (None, _) => Ordering::Greater,
            };
            flags.push(match order {
                Ordering::Less => "new",
                Ordering::Greater => "deleted",
                Ordering::Equal if new.values.value(new.next) == old.values.value(old.next) => {
                    "same"
                }
                Ordering::Equal => "changed",
            });
            taken.push(if order.is_gt() { (OLD, old.next) } else { (NEW, new.next) });
            new.next += usize::from(order.is_le());
            old.next += usize::from(order.is_ge());
        }
        let (_, mut columns, rows) =
            interleave_record_batch(&[&new.rows, &old.rows], &taken)?.into_parts();
        columns.push(Arc::new(StringViewArray::from(flags)) as ArrayRef);
        output.put_columns(columns, rows)?;
        Ok(Flow::Continue)
    }

    async fn snapshot(&mut self, to: &mut Snapshot) -> Result<()> {
        SIDES.iter().zip(&self.cursors).for_each(|(name, it)| to.put_rows(name, it.rows.clone()));
        to.put(&Position { next: [NEW, OLD].map(|side| self.cursors[side].next) })
    }
}
