//! The types of step that a YAML file can name.

use std::sync::Arc;

use indexmap::IndexMap;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::DeserializeOwned;

use super::yaml::Node;
use crate::error::Result;
use crate::step::StepConfig;

/// The types of step that YAML files can name. By default, the built-in ones.
///
/// ```
/// use samovar::step::{Binder, Bound, StepConfig};
/// use samovar::{Registry, Result, async_trait};
/// # use samovar::{Flow, Input, Output, Step};
/// # struct PageStep;
/// # impl Step for PageStep {
/// #     async fn process_row(&mut self, _: &mut Input, _: &mut Output) -> Result<Flow> { Ok(Flow::Done) }
/// # }
///
/// /// Pages whoever is on call.
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// #[serde(deny_unknown_fields)]
/// struct Page { team: String }
///
/// #[async_trait]
/// impl StepConfig for Page {
///     async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
///         Ok(Bound::new(binder.input()).stage(|| PageStep).writes())
///     }
/// }
///
/// let registry = Registry::default().register::<Page>("page");
/// let alerts = registry.parse("steps: [{generate: 1}, {page: {team: data}}]")?;
/// # Ok::<(), samovar::Error>(())
/// ```
#[derive(Clone)]
pub struct Registry {
    pub(crate) kinds: Kinds<dyn StepConfig>,
}

/// Types of step or of entry, by name.
pub(crate) type Kinds<T> = IndexMap<String, Kind<T>>;

pub(crate) struct Kind<T: ?Sized> {
    /// The option that a value other than a map stands for.
    pub short: Option<&'static str>,
    /// What follows the type's name in a file, for the reference.
    pub example: Option<&'static str>,
    pub load: fn(&Node) -> Result<Arc<T>>,
    pub schema: fn(&mut SchemaGenerator) -> Schema,
}

impl Registry {
    /// Lets files use `name` for steps that `C` configures. Its doc comments become its reference.
    #[must_use]
    pub fn register<C: StepConfig + DeserializeOwned + JsonSchema>(mut self, name: &str) -> Self {
        self.kinds.insert(name.to_owned(), Kind::of::<C>());
        self
    }

    /// The name of each type of step.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.kinds.keys().map(String::as_str)
    }
}

impl<T: ?Sized> Clone for Kind<T> {
    fn clone(&self) -> Self {
        Self { ..*self }
    }
}

impl Kind<dyn StepConfig> {
    pub(super) fn of<C: StepConfig + DeserializeOwned + JsonSchema>() -> Self {
        let load = |node: &Node| Ok(Arc::new(node.read::<C>()?) as _);
        Self { short: None, example: None, load, schema: C::json_schema }
    }
}
