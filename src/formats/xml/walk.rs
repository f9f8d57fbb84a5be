//! The serial part of reading: walks from tag to tag outside the records, and leaps over them.

use std::sync::{Arc, OnceLock};

use super::evaluate::{Context, is_named, several_matches};
use super::markup::{self, DEEPEST, Markup, Skipper};
use super::selection::{Outer, Pattern, Selection};
use super::tree::{self, Tree, malformed};
use super::xpath::{Reading, Test};
use crate::error::{Error, Result};
use crate::formats::walked::{Flaw, Span, Walk};
use crate::row::format::quoted;

/// How much text records wait for a value that comes after them.
const LOOK_AHEAD: usize = 16 << 20;

/// What an [`Outer`] path gives. It may be set after a record that needs it has been found.
type Shared = Arc<OnceLock<Result<Option<String>>>>;

/// For each outer path, its value around one record.
#[derive(Clone, Default)]
pub(crate) struct Around(Option<Arc<[Shared]>>);

impl Around {
    pub(super) fn get(&self, path: usize) -> Result<Option<&str>> {
        let value = self.0.as_ref().and_then(|values| values[path].get());
        value.map_or(Ok(None), |it| it.as_ref().map(Option::as_deref).map_err(Error::clone))
    }
}

pub(crate) struct Walker {
    selection: Arc<Selection>,
    at: usize,
    /// The document, and then each element that `at` is in.
    open: Vec<Open>,
    /// Those of the open elements, one after another.
    names: Vec<u8>,
    states: Vec<State>,
    /// The routes that end at the last start tag.
    arrived: Vec<Route>,
    /// The start tag at `at` and its length, while the end of its element is looked for.
    holding: Option<(Markup, usize, Skipper)>,
    found: Vec<Span<Around>>,
    /// The end of the furthest record.
    reach: usize,
    /// The text can be cut here: no record before it is cut, or waits for a value.
    settled: usize,
}

#[derive(Default)]
struct Open {
    name_start: usize,
    states_start: usize,
    /// For each outer path, what it gives from here. Empty if no record can be inside.
    slots: Vec<Slot>,
    /// That of the records among its children.
    around: Around,
}

#[derive(Default)]
struct Slot {
    value: Shared,
    is_used: bool,
    /// Whether records have gone on without the value.
    is_missed: bool,
}

/// A step that the children of an open element are tested against.
struct State {
    route: Route,
    step: usize,
    /// For each of the step's conditions, how many children have come to it.
    counts: Vec<usize>,
}

#[derive(Clone, Copy, PartialEq)]
enum Route {
    Records,
    Outer { path: usize, from: usize },
}

impl Route {
    fn pattern(self, selection: &Selection) -> &Pattern {
        match self {
            Self::Records => &selection.records,
            Self::Outer { path, .. } => &selection.outer[path].pattern,
        }
    }
}

impl State {
    fn new(route: Route, step: usize) -> Self {
        Self { route, step, counts: Vec::new() }
    }
}

impl Walker {
    pub fn new(selection: &Arc<Selection>) -> Self {
        let outer = selection.outer.iter().enumerate();
        let from_document = outer.filter(|(_, it)| !it.pattern.walked.is_empty());
        let routes = from_document.map(|(path, _)| Route::Outer { path, from: 0 });
        let slots = selection.outer.iter().map(|_| Slot::default()).collect();
        Self {
            selection: Arc::clone(selection),
            at: 0,
            open: vec![Open { slots, ..Open::default() }],
            names: Vec::new(),
            states: routes.chain([Route::Records]).map(|it| State::new(it, 0)).collect(),
            arrived: Vec::new(),
            holding: None,
            found: Vec::new(),
            reach: 0,
            settled: 0,
        }
    }

    /// Passes one piece of markup or one record; `false` if the text ends first.
    fn advance(&mut self, selection: &Selection, text: &[u8]) -> Result<bool> {
        if let Some((kind, tag_len, skipper)) = &mut self.holding {
            let Some(len) = skipper.len(&text[self.at..]) else { return Ok(false) };
            let (kind, tag_len) = (*kind, *tag_len);
            self.holding = None;
            self.arrive(selection, &text[self.at..][..len], kind, tag_len)?;
            return Ok(true);
        }
        let rest = &text[self.at..];
        let len = rest.iter().position(|byte| *byte == b'<').unwrap_or(rest.len());
        if self.open.len() == 1 && !markup::is_blank(&rest[..len]) {
            self.at += rest.len() - rest.trim_ascii_start().len();
            let stray = quoted(String::from_utf8_lossy(&rest[..len.min(400)]).trim());
            return Err(malformed(format!("{stray} is outside the root element")));
        }
        self.at += len;
        let Some((kind, end)) = markup::markup(text, self.at) else { return Ok(false) };
        let tag = &text[self.at..end];
        match kind {
            Markup::Start | Markup::Empty => {
                self.enter(selection, tag)?;
                let needs_content = self.arrived.iter().any(|route| match route {
                    Route::Records => true,
                    Route::Outer { path, .. } => !selection.outer[*path].is_in_tag,
                });
                match needs_content {
                    true => self.holding = Some((kind, tag.len(), Skipper::new(kind, tag.len()))),
                    false => self.arrive(selection, tag, kind, tag.len())?,
                }
                return Ok(true);
            }
            Markup::End if self.open.len() == 1 => {
                let tag = quoted(&String::from_utf8_lossy(tag));
                return Err(malformed(format!("{tag} closes nothing")));
            }
            Markup::End => {
                tree::check_end(tag, self.innermost_name())?;
                self.leave();
            }
            Markup::Doctype => check_doctype(tag)?,
            Markup::Broken => return Err(tree::broken(&text[self.at..])),
            Markup::Cdata | Markup::Aside => {}
        }
        self.at = end;
        Ok(true)
    }

    /// Opens an element, and moves each state of its parent that it passes one step on.
    fn enter(&mut self, selection: &Selection, tag: &[u8]) -> Result<()> {
        if self.open.len() > DEEPEST {
            return Err(tree::too_deep());
        }
        let (name, states_start) = (markup::name(tag), self.states.len());
        let mut tree = Tree::default();
        self.arrived.clear();
        for position in self.open[self.open.len() - 1].states_start..states_start {
            let State { route, step: index, ref mut counts } = self.states[position];
            let steps = &route.pattern(selection).walked;
            let step = &steps[index];
            let mut passes = matches!(&step.test, Test::Element(test) if is_named(name, test));
            if passes && !step.predicates.is_empty() {
                tree.read(tag).map_err(|Flaw(_, error)| error)?;
                counts.resize(step.predicates.len(), 0);
                passes = step.predicates.iter().zip(counts).all(|(predicate, count)| {
                    *count += 1;
                    tree.passes(predicate, Context { node: 0, position: *count, last: 0 })
                });
            }
            for next in [step.is_deep.then_some(index), passes.then_some(index + 1)] {
                let is_same = |it: &State| it.route == route && Some(it.step) == next;
                match next.filter(|_| !self.states[states_start..].iter().any(is_same)) {
                    Some(next) if next == steps.len() => self.arrived.push(route),
                    Some(next) => self.states.push(State::new(route, next)),
                    None => {}
                }
            }
        }
        let first = &selection.records.walked[0];
        if let (1, false, Test::Element(test)) = (self.open.len(), first.is_deep, &first.test)
            && !is_named(name, test)
        {
            let (root, test) =
                (quoted(&String::from_utf8_lossy(name)), test.trim_start_matches(':'));
            return Err(Error::new(format!(
                "the root element is {root}, and `records` starts with `{test}`"
            ))
            .with_code("layout")
            .help("start it with the root's name, or with `//` to search the whole document"));
        }
        let mut slots = Vec::new();
        if self.states[states_start..].iter().any(|state| state.route == Route::Records) {
            slots.resize_with(selection.outer.len(), Slot::default);
            for (path, outer) in selection.outer.iter().enumerate() {
                let route = Route::Outer { path, from: self.open.len() };
                match outer.levels {
                    Some(_) if outer.pattern.walked.is_empty() => self.arrived.push(route),
                    Some(_) => self.states.push(State::new(route, 0)),
                    None => {}
                }
            }
        }
        let name_start = self.names.len();
        self.open.push(Open { name_start, states_start, slots, around: Around::default() });
        self.names.extend_from_slice(name);
        Ok(())
    }

    /// Gives the element at `at`, or only its start tag, to the routes that end there.
    fn arrive(
        &mut self,
        selection: &Selection,
        element: &[u8],
        kind: Markup,
        tag_len: usize,
    ) -> Result<()> {
        for route in &self.arrived {
            if let Route::Outer { path, from } = *route {
                self.open[from].slots[path].fill(&selection.outer[path], element)?;
            }
        }
        let is_record = self.arrived.contains(&Route::Records);
        if is_record {
            let around = self.around(selection);
            self.found.push((self.at..self.at + element.len(), around));
            self.reach = self.reach.max(self.at + element.len());
        }
        let has_states = self.open[self.open.len() - 1].states_start < self.states.len();
        if kind == Markup::Empty || is_record && !has_states {
            self.at += element.len();
            self.leave();
        } else {
            self.at += tag_len;
        }
        Ok(())
    }

    /// For the element that was opened last.
    fn around(&mut self, selection: &Selection) -> Around {
        let depth = self.open.len() - 1;
        if self.open[depth - 1].around.0.is_none() && !selection.outer.is_empty() {
            let values = selection.outer.iter().enumerate().map(|(path, outer)| {
                let from = outer.levels.map_or(Some(0), |levels| depth.checked_sub(levels));
                from.map_or_else(Shared::default, |from| {
                    let slot = &mut self.open[from].slots[path];
                    slot.is_used = true;
                    Arc::clone(&slot.value)
                })
            });
            let around = Around(Some(values.collect()));
            self.open[depth - 1].around = around;
        }
        self.open[depth - 1].around.clone()
    }

    fn leave(&mut self) {
        if let Some(open) = self.open.pop() {
            self.names.truncate(open.name_start);
            self.states.truncate(open.states_start);
        }
    }

    fn innermost_name(&self) -> &[u8] {
        &self.names[self.open[self.open.len() - 1].name_start..]
    }

    /// The slots whose records would like to wait for them.
    fn awaited(&mut self) -> impl Iterator<Item = &mut Slot> {
        let slots = self.open.iter_mut().flat_map(|open| &mut open.slots);
        slots.filter(|slot| slot.is_used && !slot.is_missed && slot.value.get().is_none())
    }
}

impl Walk for Walker {
    type Note = Around;

    const ADVICE: &str = "check that its tags are closed, or choose smaller `records`";

    fn walk(&mut self, text: &[u8], is_all: bool) -> Result<(), Flaw> {
        let selection = Arc::clone(&self.selection);
        loop {
            let has_advanced = self.advance(&selection, text).map_err(|it| Flaw(self.at, it))?;
            if self.at >= self.reach && self.awaited().next().is_none() {
                self.settled = self.at;
            }
            if !has_advanced {
                break;
            }
        }
        if is_all && (self.open.len() > 1 || self.at < text.len()) {
            let what = match self.open.len() {
                1 => "a tag or a comment".into(),
                _ => quoted(&format!("<{}>", String::from_utf8_lossy(self.innermost_name()))),
            };
            let error = malformed(format!("{what} is never closed"));
            return Err(Flaw(self.at, error.help("check whether the text is cut short")));
        }
        if is_all || self.at - self.settled >= LOOK_AHEAD {
            self.awaited().for_each(|slot| slot.is_missed = true);
            self.settled = self.at;
        }
        Ok(())
    }

    fn take(&mut self) -> (usize, Vec<Span<Around>>) {
        let len = std::mem::take(&mut self.settled);
        let later = self.found.split_off(self.found.partition_point(|(it, _)| it.start < len));
        let taken = std::mem::replace(&mut self.found, later);
        self.found.iter_mut().for_each(|(span, _)| *span = span.start - len..span.end - len);
        (self.at, self.reach) = (self.at - len, self.reach.saturating_sub(len));
        (len, taken)
    }
}

impl Slot {
    fn fill(&mut self, outer: &Outer, element: &[u8]) -> Result<()> {
        let (mut tree, mut found) = (Tree::default(), Vec::new());
        let value = tree.read(element).map_err(|Flaw(_, error)| error).and_then(|()| {
            tree.select(&outer.pattern.held, 0, &mut found);
            Ok(tree.reading(outer.reading, &found)?.map(String::from))
        });
        // An element's own start tag has no second chance.
        if value.is_ok() && found.is_empty() && !outer.pattern.walked.is_empty() {
            return Ok(());
        }
        match self.value.set(value) {
            Ok(()) if self.is_missed => {
                Err(Error::new("its value comes more than 16 MiB after a record that needs it")
                    .in_field(&outer.field)
                    .help("read the value with a step of its own, and join the two"))
            }
            Err(_) if outer.reading == Reading::Only && self.is_used => {
                Err(several_matches().in_field(&outer.field))
            }
            Err(_) if outer.reading == Reading::Only => {
                self.value = Arc::new(Err(several_matches()).into());
                Ok(())
            }
            _ => Ok(()),
        }
    }
}

/// A DTD is never applied, so one that would add attributes to the records is refused.
pub(super) fn check_doctype(doctype: &[u8]) -> Result<()> {
    let gives_default = |start: usize| {
        let declaration = doctype[start..].split(|byte| *byte == b'>').next().unwrap_or_default();
        declaration.iter().any(|byte| matches!(byte, b'"' | b'\''))
    };
    if memchr::memmem::find_iter(doctype, "<!ATTLIST").any(gives_default) {
        return Err(Error::new("the DTD gives attributes default values, which is not supported")
            .help("remove the DOCTYPE, and fill the gaps with `coalesce`"));
    }
    Ok(())
}
