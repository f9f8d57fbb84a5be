//! Expressions that have been compiled, so that a later run need not compile them again.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::sync::{Arc, Mutex};

use arrow::datatypes::SchemaRef;

use super::Scope;
use crate::error::Result;
use crate::sync::Lock;

const MOST_KEPT: usize = 4096;

/// Clones share it.
#[derive(Clone, Default)]
pub(crate) struct Memo(Arc<Mutex<foldhash::HashMap<Key, Arc<Kept>>>>);

/// An expression's text, and the fields of its input.
type Key = (String, SchemaRef);

struct Kept {
    compiled: Box<dyn Any + Send + Sync>,
    /// Each text with a variable in it, and what that gave.
    expansions: Vec<(String, String)>,
}

impl Scope<'_> {
    /// What `compile` gives. It is not called if it has been for the same `text`, fields and
    /// variables, unless it asked for the time.
    pub fn remembered<T: Any + Clone + Send + Sync>(
        self,
        text: &str,
        compile: impl FnOnce(Scope) -> Result<T>,
    ) -> Result<T> {
        let key = (text.to_owned(), Arc::clone(self.schema));
        let kept = self.memo.0.locked().get(&key).cloned();
        let holds =
            |(text, value): &(String, String)| (self.expand)(text).is_ok_and(|it| it == *value);
        if let Some(kept) = kept.filter(|it| it.expansions.iter().all(holds))
            && let Some(compiled) = kept.compiled.downcast_ref::<T>()
        {
            return Ok(compiled.clone());
        }

        let (expansions, has_asked_time) = (RefCell::new(Vec::new()), Cell::new(false));
        let expand = &|text: &str| {
            let value = (self.expand)(text)?;
            if text.contains("${") {
                expansions.borrow_mut().push((text.to_owned(), value.clone()));
            }
            Ok(value)
        };
        let now = &|| {
            has_asked_time.set(true);
            (self.now)()
        };
        let compiled = compile(Scope { expand, now, ..self })?;
        if !has_asked_time.get() {
            let kept = Kept { compiled: Box::new(compiled.clone()), expansions: expansions.take() };
            let mut all = self.memo.0.locked();
            if all.len() == MOST_KEPT {
                all.clear();
            }
            all.insert(key, Arc::new(kept));
        }
        Ok(compiled)
    }
}
