//! An interpreter with limits, on a thread of its own.

use std::cell::RefCell;
use std::pin::Pin;
use std::task::Poll;

use rquickjs::context::EvalOptions;
use rquickjs::function::Rest;
use rquickjs::{Coerced, Context, Ctx, Exception, FromJs, Function, IntoJs, Runtime, Value};
use serde_json::Value as Json;
use tokio::sync::oneshot;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::error::{Error, Result, catch_panic_now};

pub(crate) const DEFAULT_MEMORY: usize = 512 << 20;
/// The thread has twice as much, for Rust's frames and for those that QuickJS does not measure.
const STACK: usize = 8 << 20;
/// What the stack of an exception calls the library.
const LIBRARY: &str = "library";
const BASE: &str = include_str!("base.js");
/// The code of an error after which the script cannot go on.
const FATAL: &str = "script limit";

/// What the library's `host(name, ...arguments)` calls. An error becomes an exception.
/// Every host is asked to `say` a text at a level.
pub(crate) type Host = Box<dyn FnMut(&str, &[Json]) -> Result<Json> + Send>;

/// A script, and what messages call it.
#[derive(Clone)]
pub(crate) struct Source {
    pub name: &'static str,
    pub text: String,
}

/// The result of an engine's thread. Dropping it ends the script.
pub(crate) struct Running<T> {
    result: oneshot::Receiver<Result<T>>,
    stop: DropGuard,
}

impl<T> Running<T> {
    pub fn stop(&self) {
        self.stop.token().cancel();
    }
}

impl<T> Future for Running<T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut std::task::Context<'_>) -> Poll<Result<T>> {
        Pin::new(&mut self.result).poll(cx).map(|it| it.map_err(Error::caused_by)?)
    }
}

/// Runs `work` in a new engine. Once `kill` is cancelled, loops and regular expressions throw what
/// no script can catch.
pub(super) fn start<T: Send + 'static>(
    memory: usize,
    kill: &CancellationToken,
    work: impl for<'js> FnOnce(&Engine<'js>) -> Result<T> + Send + 'static,
) -> Result<Running<T>> {
    let (stop, span) = (kill.child_token(), tracing::Span::current());
    let (sender, result) = oneshot::channel();
    let stopped = stop.clone();
    let run = move || {
        let runtime = Runtime::new().map_err(Error::caused_by)?;
        let context = Context::full(&runtime).map_err(Error::caused_by)?;
        runtime.set_memory_limit(memory);
        runtime.set_max_stack_size(STACK);
        let asked = stopped.clone();
        runtime.set_interrupt_handler(Some(Box::new(move || asked.is_cancelled())));
        let result = context.with(|ctx| work(&Engine::new(ctx, memory)));
        result.map_err(|error| if stopped.is_cancelled() { Error::cancelled() } else { error })
    };
    let thread = std::thread::Builder::new().name("samovar-script".into()).stack_size(2 * STACK);
    // Nothing may be waiting for the result any more.
    let thread = thread.spawn(move || _ = sender.send(span.in_scope(|| catch_panic_now(run))));
    thread.map_err(|why| Error::io("start a thread for", "the script", why))?;
    Ok(Running { result, stop: stop.drop_guard() })
}

/// Finds the syntax errors of scripts, and runs nothing.
pub(crate) async fn check(sources: Vec<Source>) -> Result<()> {
    let work = move |engine: &Engine| {
        Error::all(sources.iter().filter_map(|source| engine.parse(source).err()))
    };
    start(DEFAULT_MEMORY, &CancellationToken::new(), work)?.await
}

/// A function that scripts can call must never call back into them: rquickjs measures the stack
/// afresh for each call from Rust, so a recursion through it would have no limit.
pub(super) struct Engine<'js> {
    pub ctx: Ctx<'js>,
    memory: usize,
}

impl<'js> Engine<'js> {
    pub fn new(ctx: Ctx<'js>, memory: usize) -> Self {
        Self { ctx, memory }
    }

    /// Runs the parts of a library as the body of one function, which has `host` and `given`.
    pub fn load<T: FromJs<'js>>(&self, parts: &[&str], host: Host, given: Value<'js>) -> Result<T> {
        let text = format!("(function (host, given) {{ 'use strict'; {BASE}{} }})", parts.concat());
        let library: Function = self.run(&Source { name: LIBRARY, text })?;
        let host = RefCell::new(host);
        let call = move |ctx: Ctx<'js>, name: String, arguments: Rest<Value<'js>>| {
            let arguments = arguments.iter().map(to_json).collect::<rquickjs::Result<Vec<_>>>()?;
            let result = host.borrow_mut()(&name, &arguments);
            from_json(&ctx, &result.map_err(|it| Exception::throw_message(&ctx, it.message()))?)
        };
        self.caught(Function::new(self.ctx.clone(), call).and_then(|it| library.call((it, given))))
    }

    /// Gives the value of the last statement.
    pub fn run<T: FromJs<'js>>(&self, source: &Source) -> Result<T> {
        self.caught(self.eval(source.name, &source.text))
    }

    /// Fails if the syntax is wrong. It runs nothing, but declares the script's variables.
    pub fn parse(&self, source: &Source) -> Result<()> {
        // In a block, as it will be for rows, what it declares cannot clash with other scripts.
        let _ = self.eval::<Value>(source.name, &format!("throw 0; {{ {}\n}}", source.text));
        match Some(self.ctx.catch()).filter(|thrown| !thrown.is_number()) {
            Some(thrown) => Err(Error::invalid(self.error(&thrown).message())),
            None => Ok(()),
        }
    }

    pub fn caught<T>(&self, result: rquickjs::Result<T>) -> Result<T> {
        result.map_err(|error| match error {
            rquickjs::Error::Exception => self.error(&self.ctx.catch()),
            other => Error::caused_by(other),
        })
    }

    /// What a script has thrown, with the line.
    pub fn error(&self, thrown: &Value<'js>) -> Error {
        let text = thrown.get::<Coerced<String>>().map(|it| it.0);
        let text = text.map_err(|_| self.ctx.catch()).unwrap_or_else(|_| "an exception".into());
        // With no room for an error either, QuickJS throws null. A script that has been ended gets
        // here too, but that error is replaced.
        if text == "InternalError: out of memory"
            || thrown.is_null()
            || thrown.is_uncatchable_error()
        {
            let limit = bytesize::ByteSize(self.memory as u64);
            return Error::new(format!("the script needs more than {limit} of memory"))
                .with_code(FATAL)
                .help("keep less from row to row, or raise the step's `memory_limit`");
        }
        let stack = thrown.as_exception().and_then(Exception::stack).unwrap_or_default();
        let text = text.strip_prefix("Error: ").unwrap_or(&text);
        let error = match stack.lines().find_map(place) {
            Some((name, line)) => Error::new(format!("line {line} of the {name}: {text}")),
            None => Error::new(text),
        };
        match text.starts_with("TypeError") && text.to_lowercase().contains("bigint") {
            true => error.help("an integer beyond 2^53 is a BigInt, so write `id + 1n`"),
            false => error,
        }
    }

    fn eval<T: FromJs<'js>>(&self, name: &str, text: &str) -> rquickjs::Result<T> {
        let mut options = EvalOptions::default();
        (options.strict, options.filename) = (false, Some(name.to_owned()));
        self.ctx.eval_with_options(text, options)
    }
}

pub(super) fn is_fatal(error: &Error) -> bool {
    error.code() == Some(FATAL)
}

/// The script and the line in a frame such as `at f (start script:3:14)`.
fn place(frame: &str) -> Option<(&str, &str)> {
    let place = frame.trim().trim_start_matches("at ").trim_end_matches(')');
    let mut parts = place.rsplit('(').next()?.split(':');
    Some((parts.next().filter(|name| name.ends_with("script"))?, parts.next()?))
}

pub(super) fn to_json(value: &Value) -> rquickjs::Result<Json> {
    if let Some(text) = value.as_string() {
        return text.to_string_lossy().map(Json::from);
    }
    if let Some(number) = value.as_number() {
        return Ok(value.as_int().map_or(number.into(), Json::from));
    }
    let text = value.ctx().json_stringify(value)?.map(|it| it.to_string()).transpose()?;
    Ok(text.and_then(|it| serde_json::from_str(&it).ok()).unwrap_or_default())
}

pub(super) fn from_json<'js>(ctx: &Ctx<'js>, value: &Json) -> rquickjs::Result<Value<'js>> {
    match value {
        Json::String(text) => text.as_str().into_js(ctx),
        Json::Number(number) => number.as_f64().into_js(ctx),
        other => ctx.json_parse(other.to_string()),
    }
}
