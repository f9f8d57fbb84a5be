//! One of Kettle's entries as a native one.

use std::collections::HashSet;
use std::sync::{Arc, LazyLock};

use async_trait::async_trait;
use serde_json::json;

use super::ENTRIES;
use crate::error::{Error, Result};
use crate::job::{Context, Entry, Registry};
use crate::kettle::document::Element;
use crate::kettle::entries::{self, EntryType, Natives};
use crate::kettle::origin::File;
use crate::kettle::scope::{Scope, Values};
use crate::kettle::xml::{Notes, Reading, is_unsupported, unset_variable, unsupported};
use crate::sync::Lock;

static REGISTRY: LazyLock<Registry> = LazyLock::new(Registry::default);

/// What a variable is taken to be where it only has to stay one.
const ANY_VALUE: &str = "0";

pub(super) struct Lowered {
    pub file: File,
    pub position: usize,
    pub aborts: bool,
}

/// One entry, in the scope that it is lowered in.
pub(super) struct Source<'a> {
    pub element: &'a Element,
    pub scope: &'a Scope,
    /// As for [`Natives`].
    pub secrets: Option<Values>,
}

impl Source<'_> {
    pub fn kind(&self) -> Result<&'static EntryType> {
        let id = self.element.text("type");
        let error = || unsupported(format_args!("the entry type `{id}`"));
        entries::find(id).ok_or_else(|| error().at(self.scope.document.location(self.element)))
    }

    /// With the values of variables written in, but for those in `kept`.
    pub fn lower(&self, kind: &EntryType, kept: Values) -> (Natives, Notes) {
        let scope =
            if kept.is_empty() { self.scope.clone() } else { self.scope.with(kept.clone()) };
        let owner = Some(self.element.text("type")).filter(|it| !it.is_empty()).unwrap_or("a job");
        let reading = Reading { kept: Arc::new(kept), ..Reading::new(scope, owner) };
        let xml = reading.of(self.element);
        let mut natives = Natives { list: Vec::new(), secrets: self.secrets.clone() };
        kind.refuse_lacked(xml);
        match (kind.own.lower)(&mut natives, xml) {
            Ok(()) => kind.refuse_unread(xml, entries::COMMON),
            Err(error) => xml.report("", error),
        }
        (natives, std::mem::take(&mut *reading.notes.locked()))
    }

    /// Every variable stays one, whether it has a value or not, unless the entry needs its value.
    pub fn lower_keeping_variables(&self, kind: &EntryType) -> (Natives, Notes) {
        let known = self.scope.variables.keys().filter(|name| !name.starts_with("Internal."));
        let mut kept = Values::from_iter(known.map(|name| (name.clone(), ANY_VALUE.to_owned())));
        let mut fixed = HashSet::<String>::new();
        loop {
            let (natives, notes) = self.lower(kind, kept.clone());
            let before = kept.clone();
            fixed.extend(notes.fixed.iter().cloned());
            kept.extend(notes.unset.keys().map(|name| (name.clone(), ANY_VALUE.to_owned())));
            kept.retain(|name, _| !fixed.contains(name));
            if kept == before {
                return (natives, notes);
            }
        }
    }
}

pub(super) fn declare(natives: &Natives, source: &Source) -> Result<Vec<Arc<dyn Entry>>> {
    let location = source.scope.document.location(source.element);
    let declare = |(kind, options): &(&str, _)| match REGISTRY.names().any(|it| it == *kind) {
        true => REGISTRY.declare(&json!({ *kind: options }), &location),
        false => Err(unsupported(format_args!("in this build, the entry `{kind}`"))
            .help("build samovar with its default features")),
    };
    natives.list.iter().map(declare).collect()
}

impl Lowered {
    /// The native entries, unless the notes have problems.
    fn lower(&self, context: &Context) -> Result<(Vec<Arc<dyn Entry>>, Notes)> {
        let scope = self.file.scope_with(context.variables());
        let element = self.file.document.root.all(ENTRIES)[self.position];
        let source = Source { element, scope: &scope, secrets: None };
        let kind = source.kind()?;
        let (natives, mut notes) = match kind.own.keeps_variables {
            true => source.lower_keeping_variables(kind),
            false => source.lower(kind, Values::new()),
        };
        let declared = notes.problems.is_empty().then(|| declare(&natives, &source)).transpose();
        let entries = declared.map_err(|error| notes.problems.push(error)).ok().flatten();
        Ok((entries.unwrap_or_default(), notes))
    }
}

#[async_trait]
impl Entry for Lowered {
    async fn run(&self, context: &mut Context) -> Result<bool> {
        let (entries, notes) = self.lower(context)?;
        Error::all(notes.problems)?;
        for entry in entries {
            if !entry.run(context).await? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    async fn check(&self, context: &mut Context) -> Result<()> {
        let (entries, Notes { mut problems, unset, fixed, .. }) = self.lower(context)?;
        for entry in entries {
            problems.extend(entry.check(context).await.err());
        }
        // By the time that it runs, its variables may have other values.
        let is_guess = !unset.is_empty() || fixed.iter().any(|name| !name.starts_with("Internal."));
        let counts = |it: &Error| !is_guess || is_unsupported(it) || it.is_endless();
        let problems = problems.iter().flat_map(Error::problems).map(Error::alone);
        let (certain, doubtful): (Vec<_>, Vec<_>) = problems.partition(counts);
        context
            .needs
            .extend(unset.into_iter().map(|(name, place)| unset_variable(&name).at(place)));
        context.needs.extend(doubtful);
        Error::all(certain)
    }

    fn aborts(&self) -> bool {
        self.aborts
    }
}
