//! Runs a script for each row.
//!
//! The script is compiled once, as the body of a loop at the top level, so that its `var`s are
//! global. The loop takes cells from an [`Exchange`] and gives it those of the new rows.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use arrow::array::{RecordBatch, UInt32Array};
use arrow::datatypes::{Schema, SchemaRef};
use chrono::{DateTime, Datelike};
use rquickjs::function::Rest;
use rquickjs::{Ctx, Function, IntoJs, Object, Value as Js};
use serde_json::{Value as Json, json};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::engine::{self, Engine, Host, Running, Source};
use super::{kettle, mentions};
use crate::error::{Error, Result};
use crate::row::{BatchBuilder, Type, Value, batch};

const LOOP: &str = include_str!("loop.js");
const PLAIN: &str = include_str!("plain.js");
/// Numbers hold every integer up to this.
const EXACT: u64 = (1 << 53) - 1;

pub(crate) struct Program {
    pub script: Source,
    pub start: Source,
    pub end: Source,
    pub input: SchemaRef,
    /// The input's fields, perhaps with other types, and then the new ones.
    pub output: SchemaRef,
    /// The positions of the input fields that are variables.
    pub named: Vec<usize>,
    /// The output fields that the script gives: each with its position, and the variable that has
    /// its value if there is one.
    pub given: Vec<(usize, Option<String>)>,
    /// What Kettle's library is told. With `None`, the script gets the plain one.
    pub kettle: Option<Json>,
    pub variables: Json,
    pub has_error_hop: bool,
    pub memory: usize,
}

/// What a script has made of some rows.
pub(crate) struct Piece {
    pub rows: RecordBatch,
    /// Each with its position in the batch that was sent last.
    pub rejected: Vec<(usize, Error)>,
    /// Whether it has finished with that batch, and waits for the next.
    pub wants_more: bool,
    /// Whether the script has asked for the whole run to stop.
    pub stops: bool,
}

impl Program {
    /// Starts the script. It ends once `batches` is closed, and waits while `pieces` is full.
    pub fn start(
        self: &Arc<Self>,
        host: Host,
        batches: mpsc::Receiver<RecordBatch>,
        pieces: mpsc::Sender<Piece>,
        batch_size: usize,
        kill: &CancellationToken,
    ) -> Result<Running<()>> {
        let fields = self.given.iter().map(|(at, _)| Arc::clone(&self.output.fields()[*at]));
        let schema = Arc::new(Schema::new(Vec::from_iter(fields)));
        let exchange = Exchange {
            program: Arc::clone(self),
            kinds: schema
                .fields()
                .iter()
                .map(|it| Type::of(it.data_type()))
                .collect::<Result<_>>()?,
            builder: BatchBuilder::new(Arc::clone(&schema), 0)?,
            schema,
            batches,
            pieces,
            batch_size,
            batch: RecordBatch::new_empty(Arc::clone(&self.input)),
            current: None,
            next: 0,
            sources: Vec::new(),
            spoilt: Vec::new(),
            rejected: Vec::new(),
            halt: None,
            stops: false,
        };
        let program = Arc::clone(self);
        engine::start(self.memory, kill, move |engine| program.run(engine, host, exchange))
    }

    fn run(&self, engine: &Engine, host: Host, exchange: Exchange) -> Result<()> {
        let exchange = Rc::new(RefCell::new(exchange));
        let given = engine.caught(self.given(engine, &exchange))?;
        let library = match self.kettle {
            Some(_) => [kettle::LIBRARY, kettle::STEP, LOOP],
            None => ["", PLAIN, LOOP],
        };
        let parts: Vec<String> = engine.load(&library, host, given.into_value())?;
        let [load, head, tail] = &parts[..] else { return Err(Error::new("the loop is missing")) };
        let around = |source: &Source, head: &str, tail: &str| {
            engine.run::<()>(&Source { text: format!("{head}{}\n{tail}", source.text), ..*source })
        };
        // Kettle's start script sees the first row. Without one, no script runs.
        if self.kettle.is_some() {
            let mut first = exchange.borrow_mut();
            if !first.advance() {
                return first.halt.take().unwrap_or(Ok(()));
            }
            first.next = 0;
        }
        around(&self.start, if self.kettle.is_some() { load } else { "" }, "")?;
        around(&self.script, head, tail)?;
        let halt = exchange.borrow_mut().halt.take();
        let stops = halt.is_some();
        halt.unwrap_or_else(|| around(&self.end, "", ""))?;
        exchange.borrow_mut().stops = stops;
        exchange.borrow_mut().send(false)
    }

    /// What the library is given: the fields, and the ways to the exchange.
    fn given<'js>(
        &self,
        engine: &Engine<'js>,
        exchange: &Rc<RefCell<Exchange>>,
    ) -> rquickjs::Result<Object<'js>> {
        let describe = |schema: &SchemaRef| {
            let kind = |it| Type::of(it).unwrap_or(Type::Null).to_string();
            let fields = schema.fields().iter();
            Vec::from_iter(
                fields.map(|it| json!({ "name": it.name(), "type": kind(it.data_type()) })),
            )
        };
        let plan = json!({
            "inputs": describe(&self.input),
            "outputs": describe(&self.output),
            "named": self.named,
            "results": self.given,
            "skips": mentions(&self.start.text, "skip") || mentions(&self.script.text, "skip"),
        "variables": self.variables,
            "kettle": self.kettle,
        });
        let ctx = &engine.ctx;
        let given: Object = engine::from_json(ctx, &plan)?.get()?;
        let [next, get, put, reject, halt] = [(); 5].map(|()| Rc::clone(exchange));
        let get = move |ctx: Ctx<'js>, position: usize| to_js(&ctx, get.borrow().cell(position));
        let put = move |ctx: Ctx<'js>, values: Rest<Js<'js>>| {
            // A text has no line, which here would be none of the script's.
            let Err(error) = put.borrow_mut().put(&values) else { return Ok(()) };
            Err(ctx.throw(error.message().into_js(&ctx)?))
        };
        let memory = self.memory;
        let reject = move |ctx: Ctx<'js>, thrown: Js<'js>| {
            let error = Engine::new(ctx, memory).error(&thrown);
            reject.borrow_mut().reject(error);
        };
        let halt = move |problem: Option<String>| {
            halt.borrow_mut().halt = Some(problem.map_or(Ok(()), |it| Err(Error::new(it))));
        };
        given.set("next", Function::new(ctx.clone(), move || next.borrow_mut().advance())?)?;
        given.set("get", Function::new(ctx.clone(), get)?)?;
        given.set("put", Function::new(ctx.clone(), put)?)?;
        given.set("reject", Function::new(ctx.clone(), reject)?)?;
        given.set("halt", Function::new(ctx.clone(), halt)?)?;
        Ok(given)
    }
}

/// The script's side of the channels.
struct Exchange {
    program: Arc<Program>,
    batches: mpsc::Receiver<RecordBatch>,
    pieces: mpsc::Sender<Piece>,
    batch_size: usize,
    batch: RecordBatch,
    /// The row that the script is at, and the one that follows.
    current: Option<usize>,
    next: usize,
    /// The fields that the script gives, and their values for the new rows.
    schema: SchemaRef,
    kinds: Vec<Type>,
    builder: BatchBuilder,
    /// For each new row, the one that it has its other fields from.
    sources: Vec<Option<u32>>,
    /// The new rows that were left unfinished.
    spoilt: Vec<usize>,
    rejected: Vec<(usize, Error)>,
    /// Why no more rows are to be read.
    halt: Option<Result<()>>,
    stops: bool,
}

impl Exchange {
    /// Goes to the next row, if there is one.
    fn advance(&mut self) -> bool {
        while self.halt.is_none() && self.next == self.batch.num_rows() {
            self.halt = self.send(true).err().map(Err);
            match self.batches.blocking_recv() {
                Some(batch) => (self.batch, self.next) = (batch, 0),
                // The end script is not for a run that has failed.
                None if self.pieces.is_closed() => self.halt = Some(Err(Error::cancelled())),
                None => {
                    self.current = self.current.filter(|_| self.program.kettle.is_some());
                    return false;
                }
            }
        }
        (self.current, self.next) = (Some(self.next), self.next + 1);
        self.halt.is_none()
    }

    fn cell(&self, position: usize) -> Value<'_> {
        cell(&self.batch, self.current, position)
    }

    /// Adds a row. Where a value is undefined, an input field stays as it is.
    fn put(&mut self, values: &[Js]) -> Result<()> {
        let fields = values.iter().zip(&self.program.given).zip(&self.kinds).enumerate();
        let mut pushed = fields.map(|(at, ((value, (position, _)), kind))| {
            let text = value.as_string().map(|it| it.clone().to_cstring());
            let text = text.transpose().map_err(Error::caused_by)?;
            let value = match &text {
                Some(text) => Value::String(String::from_utf8_lossy(text.as_bytes())),
                None if value.is_undefined() => cell(&self.batch, self.current, *position),
                None => from_js(value, *kind)?,
            };
            self.builder.push(at, &value)
        });
        let problem = pushed.by_ref().zip(self.schema.fields()).find_map(|(result, field)| {
            Some(result.err()?.prefixed(format_args!("the field `{}`", field.name())))
        });
        self.builder.end_row();
        self.spoilt.extend(problem.is_some().then_some(self.sources.len()));
        self.sources.push(self.current.map(|row| row as u32));
        // A batch that gives a row for each row stays whole.
        if self.builder.is_full(self.batch_size.max(self.batch.num_rows()) + 1) {
            self.send(false)?;
        }
        problem.map_or(Ok(()), Err)
    }

    fn reject(&mut self, error: Error) {
        let code = if self.program.kettle.is_some() { "SCR-001" } else { "script" };
        match self.current.filter(|_| self.program.has_error_hop && !engine::is_fatal(&error)) {
            Some(row) => self.rejected.push((row, error.with_code(code))),
            None => self.halt = Some(Err(error)),
        }
    }

    /// Hands over the rows so far.
    fn send(&mut self, wants_more: bool) -> Result<()> {
        let fresh = BatchBuilder::new(Arc::clone(&self.schema), self.sources.len())?;
        let given = std::mem::replace(&mut self.builder, fresh).finish()?;
        let sources = std::mem::take(&mut self.sources);
        let is_each_once = sources.iter().copied().eq((0..self.batch.num_rows() as u32).map(Some));
        let mut columns = match is_each_once {
            true => self.batch.columns().to_vec(),
            false => batch::take(&self.batch, &UInt32Array::from(sources))?.into_parts().1,
        };
        for ((position, _), column) in self.program.given.iter().zip(given.columns()) {
            columns.splice(*position..columns.len().min(position + 1), [Arc::clone(column)]);
        }
        let mut rows = batch::new(Arc::clone(&self.program.output), columns, given.num_rows())?;
        if !self.spoilt.is_empty() {
            rows = batch::without(&rows, self.spoilt.drain(..))?;
        }
        let rejected = std::mem::take(&mut self.rejected);
        let piece = Piece { rows, rejected, wants_more, stops: self.stops };
        self.pieces.blocking_send(piece).map_err(|_| Error::cancelled())
    }
}

/// Null where there is no such row or field.
fn cell(batch: &RecordBatch, row: Option<usize>, position: usize) -> Value<'_> {
    let place = batch.columns().get(position).zip(row.filter(|row| *row < batch.num_rows()));
    place.map_or(Value::Null, |(column, row)| Value::at(column, row))
}

/// What a number cannot hold exactly comes as text, of which the library makes an object.
fn to_js<'js>(ctx: &Ctx<'js>, value: Value) -> rquickjs::Result<Js<'js>> {
    let number = |value: f64| Ok(Js::new_number(ctx.clone(), value));
    match &value {
        Value::Null => Ok(Js::new_null(ctx.clone())),
        Value::Integer(value) if value.unsigned_abs() <= EXACT => number(*value as f64),
        Value::Integer(value) => Js::new_big_int(ctx.clone(), *value),
        Value::Number(value) => value.into_js(ctx),
        Value::Boolean(value) => value.into_js(ctx),
        Value::Date(day) => number(f64::from(day.to_epoch_days()) * 86_400_000.0),
        Value::Timestamp(time) if time.and_utc().timestamp_micros() % 1000 == 0 => {
            number(time.and_utc().timestamp_millis() as f64)
        }
        Value::Decimal { scale: 1.., .. } => {
            value.text(b'T').trim_end_matches('0').trim_end_matches('.').into_js(ctx)
        }
        _ => value.text(b'T').as_ref().into_js(ctx),
    }
}

/// The value of a number, a boolean or null for a field of a type.
fn from_js(value: &Js, kind: Type) -> Result<Value<'static>> {
    let Some(number) = value.as_number() else { return Ok(value.as_bool().into()) };
    match kind {
        Type::Number => Ok(number.into()),
        Type::Date | Type::Timestamp => DateTime::from_timestamp_millis(number as i64)
            .filter(|time| number.is_finite() && (1..=9999).contains(&time.year()))
            .map(|time| time.naive_utc().into())
            .ok_or_else(|| Error::new("the date is invalid, or outside the years 1 to 9999")),
        _ if number.is_finite() && number.abs() > EXACT as f64 => Err(Error::new(format!(
            "{number} is beyond 2^53 and may have lost digits; use a BigInt"
        ))),
        _ if number.fract() == 0.0 => Ok(Value::Integer(number as i64)),
        _ => Ok(number.into()),
    }
}
