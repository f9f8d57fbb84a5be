//! A chunk's values as columns, one column at a time.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::SchemaRef;

use super::FileChunk;
use super::object::Object;
use super::scan::Token;
use super::split::{Splitter, Table};
use crate::error::{Error, Result};
use crate::formats::chunks::Lines;
use crate::formats::{self, ColumnPlan, Records, Reject, strings};
use crate::row::format::quoted;
use crate::row::parse::Text;
use crate::row::{Type, Value, batch};

pub(crate) struct Parser {
    splitter: Splitter,
    /// The needed columns.
    schema: SchemaRef,
    columns: Columns,
}

struct Columns {
    plans: Arc<[ColumnPlan]>,
    positions: HashMap<Vec<u8>, usize>,
    wants_every_key: bool,
}

impl Parser {
    /// If it `wants_every_key`, a line with one that is not a column is rejected.
    pub fn new(plans: &Arc<[ColumnPlan]>, schema: &SchemaRef, wants_every_key: bool) -> Self {
        let keys = plans.iter().map(|plan| (plan.name.as_str(), plan.is_parsed()));
        let positions = plans.iter().map(|plan| plan.name.clone().into_bytes()).zip(0..).collect();
        Self {
            splitter: Splitter::new(keys, wants_every_key),
            schema: Arc::clone(schema),
            columns: Columns { plans: Arc::clone(plans), positions, wants_every_key },
        }
    }
}

impl formats::Parser<FileChunk> for Parser {
    fn has_more(&self, chunk: &FileChunk) -> bool {
        chunk.size() > 0
    }

    /// Takes a batch's worth of lines off the chunk. A rejected row has the whole line last.
    fn parse(
        &mut self,
        chunk: &mut FileChunk,
        lines: Option<&mut Vec<i64>>,
        reject: &mut Reject,
    ) -> Result<RecordBatch> {
        self.splitter.forget_strangers();
        let (table, text) = (self.splitter.split(&chunk.chunk), chunk.chunk.padded());
        let (mut arrays, mut misfit_rows) = (Vec::new(), Vec::new());
        // For the start of each bad line, the columns whose values do not fit.
        let mut bad: BTreeMap<usize, Vec<usize>> =
            table.broken.iter().map(|start| (*start, Vec::new())).collect();
        let parsed = self.columns.plans.iter().enumerate().filter(|(_, plan)| plan.is_parsed());
        for (slot, (position, plan)) in parsed.enumerate() {
            let mut failures = Vec::new();
            let array = column(plan, &table, slot, text, &mut failures);
            arrays.extend(plan.is_needed.then_some(array));
            for row in &failures {
                bad.entry(table.starts[*row] as usize).or_default().push(position);
            }
            misfit_rows.append(&mut failures);
        }
        let rows = batch::new(Arc::clone(&self.schema), arrays, table.starts.len())?;

        if let Some(numbers) = lines {
            let mut lines = Lines::new(chunk);
            let good =
                table.starts.iter().map(|it| *it as usize).filter(|it| !bad.contains_key(it));
            numbers.extend(good.map(|start| lines.line(start) as i64));
        }
        let mut lines = Lines::new(chunk);
        for (start, misfits) in bad {
            let (texts, errors) = self.columns.explain(text, start, &misfits);
            let place = lines.locate(start);
            let errors = errors.into_iter().map(|error| error.at(place.clone()));
            Error::all(errors).or_else(|error| reject(texts, error))?;
        }
        chunk.chunk.skip(table.len, table.lines as u64);
        if misfit_rows.is_empty() {
            return Ok(rows);
        }
        misfit_rows.sort_unstable();
        misfit_rows.dedup();
        batch::without(&rows, misfit_rows)
    }
}

impl Columns {
    /// The texts of a bad line, and its errors.
    fn explain(
        &self,
        text: &[u8],
        start: usize,
        misfits: &[usize],
    ) -> (Vec<Value<'static>>, Vec<Error>) {
        let string = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let object = Object::new(text, start);
        let (mut tokens, mut stranger) = (vec![Token::default(); self.plans.len()], None);
        for (key, token) in object.members.iter().rev() {
            match self.positions.get(&**key) {
                Some(position) => tokens[*position] = *token,
                None => stranger = Some(key).filter(|_| self.wants_every_key),
            }
        }
        let stranger = stranger.map(|key| {
            let key = string(key);
            Error::new(format!(
                "the key {} is not in the first lines, so it is not a field",
                quoted(&key)
            ))
            .in_field(key)
            .with_code("layout")
            .help("declare it under `fields`, or `select` the fields to keep")
        });
        let misfits = misfits.iter().map(|position| {
            let (plan, token) = (&self.plans[*position], tokens[*position]);
            match token.is_string(text) && !takes_strings(plan) {
                true => plan.wrong_string(&string(&token.content(text))),
                false => plan.misfit(&string(&token.content(text))),
            }
        });
        let errors = object.flaw.or(stranger).into_iter().chain(misfits).collect();
        let texts = tokens.iter().map(|it| (!it.is_null()).then(|| string(&it.content(text))));
        (texts.chain([Some(string(object.line))]).map(Value::from).collect(), errors)
    }
}

/// Whether a JSON string can be a value of the column. `"12"` is an integer only on request.
fn takes_strings(plan: &ColumnPlan) -> bool {
    plan.is_declared || matches!(plan.kind, Type::String | Type::Date | Type::Timestamp)
}

fn column(
    plan: &ColumnPlan,
    table: &Table,
    slot: usize,
    text: &[u8],
    failures: &mut Vec<usize>,
) -> ArrayRef {
    let (rows, kind, unquotes) = (table.starts.len(), plan.kind, takes_strings(plan));
    let respell = |token: Token| match kind {
        Type::String => token.content(text),
        _ if !unquotes && token.is_string(text) => token.raw(text).into(),
        _ => token.parsable(text),
    };
    let unusual = (0..rows).filter(|row| table.token(*row, slot).is_unusual());
    let respelled = unusual.map(|row| (row, respell(table.token(row, slot)))).collect();
    let shortest_unquoted = match kind {
        _ if !unquotes => usize::MAX,
        // Empty text parses as null, which `""` is only if the type is declared.
        Type::Date | Type::Timestamp if !plan.is_declared => 3,
        _ => 2,
    };
    let texts = Texts { text, respelled, shortest_unquoted };
    if kind != Type::String {
        return plan.parse_mixed(
            rows,
            #[inline(always)]
            |row| texts.get(row, table.token(row, slot)),
            |row| !table.token(row, slot).is_string(text),
            failures,
        );
    }
    let string = |row| {
        let token = table.token(row, slot);
        if token.is_null() {
            strings::Cell::Null
        } else {
            strings::Cell::InChunk(texts.get(row, token))
        }
    };
    // SAFETY: the lines of a table are UTF-8, tokens are cut at ASCII bytes, and what escapes stand
    // for comes from a `String`.
    #[expect(unsafe_code)]
    unsafe {
        strings::column(rows, string)
    }
}

/// One column's values as the parsers take them.
struct Texts<'a> {
    text: &'a [u8],
    /// The rows whose tokens are unusual, in order.
    respelled: Vec<(usize, Cow<'a, [u8]>)>,
    /// A shorter string keeps its quotes, and so does not fit.
    shortest_unquoted: usize,
}

impl Texts<'_> {
    #[inline(always)]
    fn get(&self, row: usize, token: Token) -> Text<'_> {
        if token.is_unusual() {
            return self.respelling(row);
        }
        let rest = &self.text[token.start()..];
        match rest {
            [b'"', rest @ ..] if token.len() >= self.shortest_unquoted => {
                Text { rest, len: token.len() - 2 }
            }
            _ => Text { rest, len: token.len() },
        }
    }

    #[cold]
    fn respelling(&self, row: usize) -> Text<'_> {
        Text::new(&self.respelled[self.respelled.partition_point(|(other, _)| *other < row)].1)
    }
}
