//! Brings the warnings that go to `tracing` into the log of the run that they are about.

use std::fmt::Debug;
use std::sync::Arc;

use tracing::field::{Field, Visit};
use tracing::span::{Attributes, Id};
use tracing::{Event, Span, Subscriber};
use tracing_subscriber::Registry;
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::registry::LookupSpan;

use crate::step::{Journal, Level};

/// These are in the log already.
const LOGGED: [&str; 2] = ["samovar::rows", "samovar::runs"];

/// A layer for the host's subscriber, with which the page's log also has what steps warn of, such as
/// a line of a file that was skipped.
///
/// ```
/// use tracing_subscriber::prelude::*;
///
/// tracing_subscriber::registry().with(samovar::server::Warnings).init();
/// ```
#[derive(Debug)]
pub struct Warnings;

/// What the spans of a watched run are extended with.
#[derive(Clone)]
struct Watched {
    journal: Arc<Journal>,
    subject: String,
}

/// Takes the first field, which is an event's message and a span's name.
#[derive(Default)]
struct First(Option<String>);

/// For all that a run does.
pub(super) fn span(run: u64, journal: &Arc<Journal>) -> Span {
    let span = tracing::error_span!(parent: None, "watched", run);
    span.with_subscriber(|(id, subscriber)| {
        let watched = Watched { journal: Arc::clone(journal), subject: String::new() };
        subscriber.downcast_ref::<Registry>()?.span(id)?.extensions_mut().replace(watched)
    });
    span
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Warnings {
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        let Some(span) = context.span(id) else { return };
        let watched = span.parent().and_then(|it| it.extensions().get::<Watched>().cloned());
        if let Some(mut watched) = watched {
            let mut first = First::default();
            attributes.record(&mut first);
            watched.subject = first.0.unwrap_or(watched.subject);
            span.extensions_mut().replace(watched);
        }
    }

    fn on_event(&self, event: &Event<'_>, context: Context<'_, S>) {
        let (level, target) = (*event.metadata().level(), event.metadata().target());
        if level == tracing::Level::WARN
            && target.starts_with("samovar")
            && !LOGGED.contains(&target)
            && let Some(span) = context.event_span(event)
            && let Some(watched) = span.extensions().get::<Watched>()
        {
            let mut first = First::default();
            event.record(&mut first);
            watched.journal.add(Level::Warn, &watched.subject, &first.0.unwrap_or_default());
        }
    }
}

impl Visit for First {
    fn record_str(&mut self, _: &Field, value: &str) {
        self.0.get_or_insert_with(|| value.to_owned());
    }

    fn record_debug(&mut self, _: &Field, value: &dyn Debug) {
        self.0.get_or_insert_with(|| format!("{value:?}"));
    }
}
