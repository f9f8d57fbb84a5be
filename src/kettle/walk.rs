//! Lowers the steps of a transformation in order, and hands each one's rows to the next.
//!
//! Each copy of a step is lowered by itself, since it has variables and rows of its own.

mod routing;

use std::sync::Arc;

use serde_json::{Value as Json, json};

use self::routing::Spread;
use super::assembly::{Assembly, Part, Stream};
use super::document::Element;
use super::field::Fields;
use super::hops::{Graph, Vertex};
use super::lazy::Copied;
use super::lowering::{Lowering, check_size};
use super::options;
use super::scope::Scope;
use super::steps::{self, StepType};
use super::value::Rules;
use super::xml::{Reading, Xml, is_unsupported, unset_variable, unsupported};
use crate::definition::{Declaration, Whole};
use crate::error::{Error, Result};
use crate::sync::Lock;

pub(super) struct Walk<'a> {
    scope: &'a Scope,
    graph: Graph<'a>,
    /// What the names of its steps start with, in a mapping.
    prefix: String,
    spreads: Vec<Spread>,
    /// For each copy of each step, what it is sent and by which step.
    inboxes: Vec<Vec<Vec<(String, Stream)>>>,
    /// What leaves each copy of each step.
    pub outputs: Vec<(&'a str, Stream)>,
}

impl<'a> Walk<'a> {
    pub fn new(assembly: &mut Assembly, scope: &'a Scope, prefix: String) -> Result<Self> {
        let graph = Graph::new(&scope.document)?;
        let names = || graph.steps.iter().map(|step| step.name);
        let replaced = assembly.transformation.replacements.iter().filter(|_| prefix.is_empty());
        let unknown = replaced.filter(|it| !names().any(|name| *name == *it.name));
        Error::all(unknown.map(|it| it.blame(Error::unknown("step", &it.name, names()))))?;
        let reading = Reading::new(scope.clone(), "a transformation");
        options::read(assembly, reading.of(&scope.document.root), !prefix.is_empty());
        let mut spreads = vec![Spread::default(); graph.steps.len()];
        for &at in &graph.order {
            spreads[at] = Spread::read(reading.of(graph.steps[at].element));
        }
        assembly.take_notes(&reading, None, Ok(()));
        let inboxes = spreads.iter().map(|it| vec![Vec::new(); it.copies]).collect();
        Ok(Self { scope, graph, prefix, spreads, inboxes, outputs: Vec::new() })
    }

    /// The names of the steps of a type that will run.
    pub fn steps_of(&self, kind: &str) -> Vec<&'a str> {
        let steps = self.graph.order.iter().map(|at| &self.graph.steps[*at]);
        steps.filter(|it| it.element.text("type") == kind).map(|it| it.name).collect()
    }

    /// Sends rows from outside to the step `name`.
    pub fn feed(&mut self, name: &str, from: &str, stream: Stream) {
        if let Some(at) = self.graph.steps.iter().position(|it| it.name == name) {
            self.inboxes[at][0].push((from.to_owned(), stream));
        }
    }

    /// With `wanted`, only the steps that feed that one are lowered.
    pub async fn lower(&mut self, assembly: &mut Assembly, wanted: Option<&str>) -> Result<()> {
        let is_wanted = wanted.map(|name| self.graph.feeding(name)).transpose()?;
        let rules = Rules::of(self.scope)?;
        let mut order = self.graph.order.clone();
        order.retain(|at| is_wanted.as_ref().is_none_or(|it| it[*at]));
        let copied = Copied::of_inputs(&self.graph, &order);
        check_size(order.iter().map(|at| self.spreads[*at].copies).sum())?;
        for at in order {
            for copy in 0..self.spreads[at].copies {
                Arc::clone(&rules).during(self.lower_copy(assembly, at, copy, &copied)).await;
                // Every later copy would fail too, and tell each copy of its readers.
                check_size(assembly.parts.len())?;
            }
        }
        Ok(())
    }

    async fn lower_copy(
        &mut self,
        assembly: &mut Assembly,
        at: usize,
        copy: usize,
        copied: &[Copied],
    ) {
        let Vertex { element, name, errors, .. } = self.graph.steps[at];
        let (spread, id) = (&self.spreads[at], element.text("type"));
        let scope = self.scope.with(spread.variables(name, copy));
        let reading = Reading { kept: Arc::clone(&assembly.kept), ..Reading::new(scope, id) };
        let shown = format!("{}{name}", self.prefix);
        let mut inputs = std::mem::take(&mut self.inboxes[at][copy]);
        inputs
            .sort_by_key(|(from, _)| self.graph.steps[at].feeders.iter().position(|it| it == from));
        let is_blind = inputs.iter().any(|(_, stream)| stream.fields.is_open);
        let mut step = Lowering {
            first_part: assembly.parts.len(),
            assembly,
            reading: &reading,
            name: if spread.copies > 1 { format!("{shown}.{copy}") } else { shown.clone() },
            whole: Whole { name: shown.as_str().into(), copy },
            copies: spread.copies,
            readers: self.graph.steps[at]
                .readers
                .iter()
                .map(|it| self.graph.steps[*it].name.into())
                .collect(),
            has_input: !inputs.is_empty(),
            inputs,
            sent: Vec::new(),
            errors: errors.map(|(handling, _)| error_options(reading.of(handling))),
            rejected: Vec::new(),
            error_values: Vec::new(),
            rejects_whole_rows: false,
            copied: Copied::of_output(&self.graph.steps[at], copied),
            location: self.scope.document.location(element),
            current: Stream::default(),
            pending: Default::default(),
        };
        let replacements = &step.assembly.transformation.replacements;
        let lowered = match replacements.iter().rfind(|it| *it.name == shown).cloned() {
            Some(source) => step.replace_by(source).await,
            None => lower_step(&mut step, reading.of(element), &copied[at]).await,
        };
        let result = match lowered {
            Ok(input) => self.route(&mut step, at, &input).await,
            Err(error) => Err(error),
        };
        let is_unknown = result.is_err() || step.is_in_doubt();
        if is_unknown {
            step.current = Stream { ports: vec![step.name.clone()], fields: Fields::open() };
            for reader in self.graph.steps[at].all_readers() {
                let unknown = (name.to_owned(), step.current.clone());
                self.inboxes[reader].iter_mut().for_each(|inbox| inbox.push(unknown.clone()));
            }
        }
        let parts = &step.assembly.parts[step.first_part..];
        if is_unknown || parts.iter().any(|it| step.assembly.stream(it.name.clone()).fields.is_open)
        {
            step.assembly.unchecked.push(shown.clone());
        }
        // What is wrong with a step whose input is a guess may be the guess's fault.
        let is_guess = is_blind || step.is_in_doubt();
        let counts = |it: &Error| !is_guess || is_unsupported(it) || it.is_unknown();
        let result = result.or_else(|error| {
            Error::all(error.problems().filter(|it| counts(it)).map(Error::alone))
        });
        self.outputs.push((name, step.current));
        assembly.take_notes(&reading, Some((&shown, element)), result);
    }
}

impl Lowering<'_> {
    /// The first copy gives the source's rows. What the step is sent goes nowhere.
    async fn replace_by(&mut self, source: Declaration) -> Result<Fields> {
        if !source.is_source() {
            return Err(Error::invalid("a step of Kettle's can be replaced only by a source"));
        }
        self.errors = None;
        let part = Part {
            name: format!("{} #1", self.name),
            kind: "rows",
            options: Json::Null,
            from: Vec::new(),
            errors: None,
            distributes: false,
            whole: self.whole.clone(),
            location: self.location.clone(),
            declaration: Some(source),
        };
        if self.whole.copy == 0 {
            self.assembly.bind(&part, &Fields::default()).await?;
            self.current = self.assembly.stream(part.name.clone());
            self.assembly.parts.push(part);
        }
        Ok(Fields::default())
    }
}

/// Returns the fields of the step's main input, of which it needs the texts of those `copied`.
async fn lower_step<'a>(step: &mut Lowering<'_>, xml: Xml<'a>, copied: &Copied) -> Result<Fields> {
    xml.ignore("name");
    let id = xml.text("type");
    let kind: &StepType = steps::find(id)
        .ok_or_else(|| xml.located("type", unsupported(format_args!("the step type `{id}`"))))?;
    if !step.has_input && !kind.own.runs_without_input {
        step.errors = None;
        return Ok(Fields::default());
    }
    kind.refuse_lacked(xml);
    let table = xml.element.text("from");
    step.drop_texts_from(|from| copied.is_empty() || from.eq_ignore_ascii_case(table)).await?;
    if !kind.own.has_side_inputs {
        step.merge_inputs().await?;
    }
    let input = step.fields().clone();
    (kind.own.lower)(step, xml).await?;
    kind.refuse_unread(xml, steps::COMMON);
    Ok(input)
}

fn error_options(xml: Xml) -> Json {
    let name = |path| Some(xml.value(path)).filter(|name| !name.is_empty());
    let limit = |path| xml.number::<i64>(path).filter(|limit| *limit > 0);
    let mut options = json!({
        "count": name("nr_valuename"),
        "description": name("descriptions_valuename"),
        "fields": name("fields_valuename"),
        "codes": name("codes_valuename"),
    });
    for (option, path) in
        [("max", "max_errors"), ("max_percent", "max_pct_errors"), ("min_rows", "min_pct_rows")]
    {
        if let Some(limit) = limit(path) {
            options[option] = limit.into();
        }
    }
    options
}

impl Assembly {
    /// Takes what a reading has found, and blames `step` for it.
    fn take_notes(
        &mut self,
        reading: &Reading,
        step: Option<(&str, &Element)>,
        result: Result<()>,
    ) {
        let notes = std::mem::take(&mut *reading.notes.locked());
        let is_check = self.purpose.is_check();
        self.lacking.extend(notes.unset.keys().cloned());
        let unset = notes.unset.into_iter().filter(|_| is_check);
        let unset = unset.map(|(name, location)| unset_variable(&name).at(location));
        for error in notes.problems.into_iter().chain(result.err()).chain(unset) {
            for mut problem in error.problems().map(Error::alone) {
                if let Some((name, element)) = step {
                    problem = reading.of(element).located("", problem.in_step(name));
                }
                let list = if is_check && problem.is_unknown() {
                    &mut self.needs
                } else {
                    &mut self.problems
                };
                // Each copy of a step finds the same.
                if !list
                    .iter()
                    .any(|it| it.message() == problem.message() && it.step() == problem.step())
                {
                    list.push(problem);
                }
            }
        }
        self.fixed.extend(notes.fixed);
    }
}
