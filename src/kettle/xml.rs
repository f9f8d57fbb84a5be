//! Reads a step's options, and keeps track of them, so that none is ignored without a word.

use std::collections::HashSet;
use std::fmt::Display;
use std::str::FromStr;
use std::sync::{Arc, Mutex};

use indexmap::IndexMap;

use super::count;
use super::document::{self, Element};
use super::scope::{Scope, Substituted, Values};
use super::value::is_true;
use crate::error::{Error, Location, Result};
use crate::row::format::quoted;
pub(super) use crate::step::verbatim;
use crate::sync::Lock;

/// "`what` is not supported". A survey counts the files with each message, so it should hold
/// nothing that is particular to one.
pub(super) fn unsupported(what: impl Display) -> Error {
    Error::unsupported(what)
}

pub(super) fn is_unsupported(error: &Error) -> bool {
    error.code() == Some(crate::error::UNSUPPORTED)
}

/// The reading of one step or entry.
pub(super) struct Reading {
    pub scope: Scope,
    /// The type, for messages.
    pub owner: String,
    /// When converting, the variables that can stay variables.
    pub kept: Arc<Values>,
    pub notes: Mutex<Notes>,
}

#[derive(Default)]
pub(super) struct Notes {
    /// The keys that were asked for.
    asked: HashSet<String>,
    /// Refusals, mistakes, and what is [not known yet](Error::not_known_yet).
    pub problems: Vec<Error>,
    /// The variables that were used and have no value, with their places.
    pub unset: IndexMap<String, Location>,
    /// The variables whose values were written into the steps.
    pub fixed: Vec<String>,
    /// The variables that the native steps use, with their values.
    pub passed: Values,
    /// Each path that is empty because a variable is, as a template, and that variable.
    pub empty_paths: Values,
}

/// An element of the step that is being read.
///
/// A `path` is a child's tag, `a/b` for a grandchild, or `a|b` for alternatives. Letter case does not
/// matter, and `step` also finds Hop's `transform`. What is missing is empty.
#[derive(Clone, Copy)]
pub(super) struct Xml<'a> {
    pub element: &'a Element,
    pub reading: &'a Reading,
}

impl Reading {
    pub fn new(scope: Scope, owner: &str) -> Self {
        Self { scope, owner: owner.to_owned(), kept: Arc::default(), notes: Mutex::default() }
    }

    pub fn of<'a>(&'a self, element: &'a Element) -> Xml<'a> {
        Xml { element, reading: self }
    }
}

impl<'a> Xml<'a> {
    pub fn scope(self) -> &'a Scope {
        &self.reading.scope
    }

    pub fn is_hop(self) -> bool {
        self.scope().document.is_hop()
    }

    /// Every element at `path`.
    pub fn all(self, path: &str) -> Vec<Self> {
        self.ignore(path);
        self.element.all(path).into_iter().map(|element| Self { element, ..self }).collect()
    }

    /// Whether there is an element, even an empty one. Old files lack what was added since.
    pub fn has(self, path: &str) -> bool {
        !self.all(path).is_empty()
    }

    /// The text as it is written.
    pub fn text(self, path: &str) -> &'a str {
        self.ignore(path);
        self.element.text(path)
    }

    /// The text, unless it is empty.
    pub fn given(self, path: &str) -> Option<&'a str> {
        Some(self.text(path)).filter(|text| !text.is_empty())
    }

    pub fn flag(self, path: &str) -> bool {
        self.flag_or(path, false)
    }

    pub fn flag_or(self, path: &str, default: bool) -> bool {
        self.ignore(path);
        self.element.flag(path).unwrap_or(default)
    }

    /// The text with its variables replaced. For a native option that takes variables itself, use
    /// [`template`](Self::template).
    pub fn value(self, path: &str) -> String {
        self.substitute(self.text(path))
    }

    /// Like [`value`](Self::value), for any text.
    pub fn substitute(self, text: &str) -> String {
        self.noted(self.scope().substitute(text)).text
    }

    /// The value of a variable, if it has one.
    pub fn variable(self, name: &str) -> Option<String> {
        self.scope().get(name).map(|_| self.substitute(&format!("${{{name}}}")))
    }

    /// Whether the variable `KETTLE_name`, or Hop's counterpart, is on. `None` if it has no value.
    pub fn switch(self, name: &str) -> Option<bool> {
        let name = format!("{}_{name}", self.scope().document.prefix());
        self.variable(&name).map(|it| is_true(&it))
    }

    /// The text for a native option that takes variables. A conversion keeps Kettle's in it.
    pub fn template(self, path: &str) -> String {
        self.template_of(self.text(path))
    }

    /// Like [`template`](Self::template), for any text.
    pub fn template_of(self, text: &str) -> String {
        let (marked, kept) = self.marked(text);
        self.unmarked(&self.noted(marked).text, kept)
    }

    /// A file or a folder on this machine, as a [`template`](Self::template).
    pub fn path(self, path: &str) -> String {
        self.path_of(self.text(path))
    }

    /// Like [`path`](Self::path), for any text.
    pub fn path_of(self, text: &str) -> String {
        let template = self.path_template(text);
        if let Ok(mut value) = self.scope().substitute(text)
            && value.text.trim().is_empty()
            && let Some(name) = value.used.pop()
        {
            self.reading.notes.locked().empty_paths.insert(template.clone(), name);
        }
        template
    }

    fn path_template(self, text: &str) -> String {
        let (marked, kept) = self.marked(text);
        let local = |text: &str| self.scope().project.local_path(text).ok();
        let with_values = |text: &str| {
            kept.iter().fold(text.to_owned(), |it, (name, value)| it.replace(&mark(name), value))
        };
        // Variables stay only if their values need no change.
        if let Ok(it) = &marked
            && let Some(path) = local(&it.text).filter(|_| it.unset.is_empty())
            && local(&with_values(&it.text)) == Some(with_values(&path))
        {
            self.noted(marked);
            return self.unmarked(&path, kept);
        }
        verbatim(&self.local_path_of(text))
    }

    /// A file or a folder on this machine, to be opened now.
    pub fn local_path_of(self, text: &str) -> String {
        let path = self.noted(self.scope().substitute(text));
        for name in &path.unset {
            self.report("", unset_variable(name));
        }
        let local = self.scope().project.local_path(&path.text);
        local.map_err(|error| self.report("", error)).unwrap_or(path.text)
    }

    /// A number, which may come from a variable. `None` if it is empty; other text is a mistake.
    pub fn number<T: FromStr>(self, path: &str) -> Option<T> {
        self.parsed(path, |text| text.parse().ok())
    }

    /// Like [`number`](Self::number), for a number of rows.
    pub fn count<T: FromStr>(self, path: &str) -> Option<T> {
        self.parsed(path, |text| self.count_of(text))
    }

    /// Hop takes `10k` and `1e4` too.
    pub fn count_of<T: FromStr>(self, text: &str) -> Option<T> {
        let of_hop = || count::parse(text).filter(|_| self.is_hop())?.to_string().parse().ok();
        text.trim().parse().ok().or_else(of_hop)
    }

    fn parsed<T>(self, path: &str, parse: impl Fn(&str) -> Option<T>) -> Option<T> {
        let value = self.noted(self.scope().substitute(self.text(path)));
        let number = parse(value.text.trim());
        match value.unset.first() {
            _ if number.is_some() || value.text.trim().is_empty() => {}
            Some(name) => self.report(path, unset_variable(name)),
            None => {
                let error = format!("<{path}> must be a number, but is {}", quoted(&value.text));
                self.report(path, Error::invalid(error));
            }
        }
        number
    }

    /// A number that Kettle reads without variables, and replaces by a default if it is none.
    pub fn number_or<T: FromStr>(self, path: &str, default: T) -> T {
        self.text(path).trim().parse().unwrap_or(default)
    }

    /// What the text stands for, whatever its letter case; for an empty one, the first choice.
    /// Several spellings are parted by `|`. Any other text is refused.
    pub fn choice<T: Copy>(self, path: &str, choices: &[(&str, T)]) -> T {
        let text = self.text(path).trim();
        let is_it = |words: &str| words.split('|').any(|word| word.eq_ignore_ascii_case(text));
        let found = choices.iter().find(|(words, _)| is_it(words));
        if found.is_none() && !text.is_empty() {
            self.refuse(path, format_args!("`{text}` for <{path}>"));
        }
        found.unwrap_or(&choices[0]).1
    }

    /// Says that the options at these paths, and all under them, do not matter here.
    pub fn ignore(self, paths: &str) {
        let tags = paths.split(['|', ' ']).filter_map(|path| path.rsplit('/').next());
        self.reading.notes.locked().asked.extend(tags.map(document::key));
    }

    /// Notes that "`what` in TYPE is not supported", and goes on, so that all is found at once.
    pub fn refuse(self, path: &str, what: impl Display) {
        self.report(path, unsupported(format_args!("{what} in {}", self.reading.owner)));
    }

    /// Notes a problem, and goes on. One that is [not known yet](Error::not_known_yet) fails a run,
    /// but for a check it is only a need.
    pub fn report(self, path: &str, error: Error) {
        self.reading.notes.locked().problems.push(self.located(path, error));
    }

    /// Gives an error the line of the element at `path`, or else of this one.
    pub fn located(self, path: &str, error: Error) -> Error {
        let element = self.element.all(path).first().copied().unwrap_or(self.element);
        error.map_problems(|it| it.located(|_| Some(self.scope().document.location(element))))
    }

    /// Whether there is anything at `path` but what Kettle writes for an option that is off.
    pub fn is_set(self, path: &str) -> bool {
        self.all(path).iter().any(|it| is_set(it.element))
    }

    /// Refuses each option that is set, that nothing has asked for, and that is not `harmless`.
    pub fn refuse_unread(self, harmless: &HashSet<String>) {
        for element in &self.element.children {
            let child = Self { element, ..self };
            if harmless.contains(&element.key) {
            } else if !element.children.is_empty() {
                child.refuse_unread(harmless);
            } else if is_set(element)
                && self.reading.notes.locked().asked.insert(element.key.clone())
            {
                child.refuse("", format_args!("the option <{}>", element.tag));
            }
        }
    }

    fn noted(self, substituted: Result<Substituted>) -> Substituted {
        let substituted = substituted.map_err(|error| self.report("", error)).unwrap_or_default();
        let location = self.scope().document.location(self.element);
        let mut notes = self.reading.notes.locked();
        notes.fixed.extend(substituted.used.iter().cloned());
        notes.unset.extend(substituted.unset.iter().map(|it| (it.clone(), location.clone())));
        substituted
    }

    /// The text with a [`mark`] for each variable that can stay, and those variables.
    fn marked(self, text: &str) -> (Result<Substituted>, Values) {
        let found = Mutex::new(Values::new());
        let marked = self.scope().substitute_but(text, &|name| {
            let value =
                self.reading.kept.get(name).filter(|it| Some(&***it) == self.scope().get(name))?;
            found.locked().insert(name.to_owned(), value.clone());
            Some(mark(name))
        });
        let found = found.locked().clone();
        (marked, found)
    }

    fn unmarked(self, text: &str, kept: Values) -> String {
        let with_names = |text: String, name| text.replace(&mark(name), &format!("${{{name}}}"));
        let text = kept.keys().fold(verbatim(text), |text, name| with_names(text, name));
        self.reading.notes.locked().passed.extend(kept);
        text
    }
}

pub(super) fn unset_variable(name: &str) -> Error {
    Error::not_known_yet(format!("the variable `{name}` has no value"))
        .help(format!("give it with `--var {name}=…`, or `set_var`"))
}

pub(super) fn empty_path(name: &str, scope: &Scope) -> Error {
    let is_parameter = scope.document.parameters().contains_key(name);
    let (what, option) = if is_parameter { ("parameter", "param") } else { ("variable", "var") };
    Error::not_known_yet(format!("the {what} `{name}` names no file"))
        .help(format!("give it with `--{option} {name}=…`, or `set_{option}`"))
}

/// XML cannot hold this character.
fn mark(name: &str) -> String {
    format!("\0{name}\0")
}

fn is_set(element: &Element) -> bool {
    let off = ["", "N", "false", "0", "0.0", "-1", "-", "none"];
    !off.iter().any(|it| element.text.trim().eq_ignore_ascii_case(it))
        || element.children.iter().any(is_set)
}
