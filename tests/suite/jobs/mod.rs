//! Jobs, and the steps that talk to them.

mod children;
#[cfg(feature = "cli")]
mod command_line;
#[cfg(feature = "sqlite")]
mod databases;
mod files;
mod hops;
mod resuming;
#[cfg(feature = "cli")]
mod secrets;

use std::sync::{Arc, Mutex};

use samovar::job::{Context, Entry};
use samovar::{Error, Result, async_trait};

/// What a job's entries have done, in order.
#[derive(Clone, Default)]
struct Trace(Arc<Mutex<Vec<String>>>);

impl Trace {
    /// An entry that adds its text.
    fn note(&self, text: &str) -> Note {
        Note { trace: self.clone(), text: text.to_owned(), failures: 0 }
    }

    /// The same, which fails until the trace has had that text more than so many times.
    fn failing(&self, text: &str, failures: usize) -> Note {
        Note { failures, ..self.note(text) }
    }

    fn text(&self) -> String {
        self.0.lock().unwrap().join(" ")
    }
}

struct Note {
    trace: Trace,
    text: String,
    failures: usize,
}

#[async_trait]
impl Entry for Note {
    async fn run(&self, context: &mut Context) -> Result<bool> {
        let (text, mut trace) = (context.expand(&self.text)?, self.trace.0.lock().unwrap());
        let earlier = trace.iter().filter(|it| **it == text).count();
        trace.push(text);
        if earlier < self.failures { Err(Error::new("not yet")) } else { Ok(true) }
    }
}
