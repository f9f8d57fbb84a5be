//! The values of some lines as columns, one column at a time.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::SchemaRef;

use super::files::Chunk;
use super::keys::{Keys, Origin, Paths};
use super::lines::{Copies, Lined};
use super::nested::Nested;
use super::object::Object;
use super::scan::Token;
use super::split::{Splitter, Table};
use crate::error::Result;
use crate::formats::walked::{Bad, Extract, Extracted, Flaw, Span};
use crate::formats::{self, ColumnPlan, Records, Reject, strings};
use crate::row::parse::Text;
use crate::row::{Type, Value, batch};

pub(crate) struct Parser {
    splitter: Splitter,
    /// The needed columns.
    schema: SchemaRef,
    /// The position and the slot of each column that is parsed.
    parsed: Vec<(usize, usize)>,
    columns: Columns,
    copies: Copies,
}

/// What it takes to say what is wrong with a line.
struct Columns {
    plans: Arc<[ColumnPlan]>,
    origins: Vec<Origin>,
    keys: Keys,
    /// For a row that has a slot for every key.
    nested: Nested,
    paths: usize,
    wants_every_key: bool,
}

impl Parser {
    /// If it `wants_every_key`, a record with one that is not a column is rejected.
    pub fn new(
        plans: &Arc<[ColumnPlan]>,
        schema: &SchemaRef,
        paths: &Paths,
        wants_every_key: bool,
    ) -> Self {
        let (keys, origins) = Keys::new(plans.iter().map(|plan| plan.name.as_str()), paths);
        let parsed = || (0..plans.len()).filter(|position| plans[*position].is_parsed());
        let wanted = Vec::from_iter(parsed().map(|position| origins[position]));
        let splitter = Splitter::new(&keys, paths, &wanted, wants_every_key);
        let nested = Nested::new(paths, wanted.iter().filter_map(Origin::path), |it| keys.head(it));
        let parsed = parsed().map(|it| (it, splitter.slot(origins[it]))).collect();
        let (plans, paths) = (Arc::clone(plans), paths.len());
        let columns = Columns { plans, origins, keys, nested, paths, wants_every_key };
        Self { splitter, schema: Arc::clone(schema), parsed, columns, copies: Copies::default() }
    }

    /// Takes a batch's worth of the lines, which are those of `original` or copies of its records.
    /// Also returns their length.
    fn take(&mut self, lined: Lined, original: &[u8]) -> Result<(Extracted, usize)> {
        let (table, text) = (self.splitter.split(lined), lined.padded);
        // For the start of each bad line, the columns whose values do not fit.
        let mut misfits: BTreeMap<usize, Vec<usize>> =
            table.broken.iter().map(|start| (*start, Vec::new())).collect();
        let mut arrays = Vec::new();
        for (position, slot) in &self.parsed {
            let (plan, mut failures) = (&self.columns.plans[*position], Vec::new());
            let array = column(plan, &table, *slot, text, &mut failures);
            arrays.extend(plan.is_needed.then_some(array));
            for row in failures {
                misfits.entry(table.starts[row] as usize).or_default().push(*position);
            }
        }
        let rows = batch::new(Arc::clone(&self.schema), arrays, table.starts.len())?;
        let bad = misfits.into_iter().map(|(start, misfits)| {
            let object = Object::new(text, start);
            let record = &original[lined.origin(start)..][..object.line.len()];
            let (mut texts, flaws) = self.columns.explain(text, start, object, &misfits);
            texts.push(String::from_utf8_lossy(record).into_owned().into());
            let flaws = flaws.into_iter().map(|Flaw(at, error)| Flaw(lined.origin(at), error));
            let row = table.starts.binary_search(&(start as u32)).ok();
            Bad { row, texts, flaws: flaws.collect() }
        });
        let (bad, starts) = (bad.collect(), lined.origins(table.starts));
        Ok((Extracted { taken: table.lines, rows, starts, bad }, table.len))
    }
}

impl Extract for Parser {
    type Note = ();

    fn extract(&mut self, text: &[u8], records: &[Span<()>]) -> Result<Extracted> {
        let mut copies = std::mem::take(&mut self.copies);
        let taken = self.take(copies.of(text, records, self.splitter.most_lines()), text);
        self.copies = copies;
        Ok(taken?.0)
    }
}

impl formats::Parser<Chunk> for Parser {
    fn parse(
        &mut self,
        chunk: &mut Chunk,
        lines: Option<&mut Vec<i64>>,
        reject: &mut Reject,
    ) -> Result<RecordBatch> {
        let chunk = match chunk {
            Chunk::Lines(lines) => &mut lines.chunk,
            Chunk::Found(found) => return self.parse(found, lines, reject),
        };
        let (extracted, len) = self.take(Lined::of(chunk), chunk.text())?;
        let taken = extracted.taken as u64;
        let rows = extracted.deliver(chunk, lines, reject);
        chunk.skip(len, taken);
        rows
    }

    fn has_more(&self, chunk: &Chunk) -> bool {
        match chunk {
            Chunk::Lines(lines) => lines.size() > 0,
            Chunk::Found(found) => self.has_more(found),
        }
    }
}

impl Columns {
    /// The text of each column in a bad line, and its flaws.
    fn explain(
        &mut self,
        text: &[u8],
        start: usize,
        object: Object,
        misfits: &[usize],
    ) -> (Vec<Value<'static>>, Vec<Flaw>) {
        let string = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let mut flaw = object.flaw.filter(|_| {
            self.nested.other_value(text, start).is_none() || str::from_utf8(object.line).is_err()
        });
        let (mut keys, mut found) =
            (vec![None; self.keys.len()], vec![Token::default(); self.paths]);
        for pair in &object.members {
            match self.keys.find(&pair.key).map(|key| &mut keys[key]) {
                Some(value @ None) => *value = Some(pair.value),
                _ if flaw.is_some() => {}
                Some(Some(_)) => flaw = Some(pair.repeated()),
                None if self.wants_every_key => {
                    flaw = Some(Flaw::stranger(pair.offset, "key", &string(&pair.key)));
                }
                None => {}
            }
        }
        let keys = Vec::from_iter(keys.into_iter().map(Option::unwrap_or_default));
        let flaw = flaw.or_else(|| {
            self.nested.fill(text, start, &keys, &mut found).err().map(|it| Flaw(start, it))
        });
        let token = |origin: &Origin| match *origin {
            Origin::Key(key) => keys[key],
            Origin::Path(path) => found[path],
        };
        let misfits = misfits.iter().map(|position| {
            let (plan, token) = (&self.plans[*position], token(&self.origins[*position]));
            let error = match token.is_string(text) && !takes_strings(plan) {
                true => plan.wrong_string(&string(&token.content(text))),
                false => plan.misfit(&string(&token.content(text))),
            };
            Flaw(token.start(), error)
        });
        let texts = self.origins.iter().map(token);
        let texts = texts.map(|it| (!it.is_null()).then(|| string(&it.content(text))).into());
        (texts.collect(), flaw.into_iter().chain(misfits).collect())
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
