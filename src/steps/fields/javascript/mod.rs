mod kettle;
mod step;
mod surroundings;

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use self::kettle::Kettle;
use self::step::ScriptStep;
use self::surroundings::Surroundings;
use crate::error::{Error, Result};
use crate::row::{Type, types};
use crate::script::{self, DEFAULT_MEMORY, Program, Source, mentions};
use crate::step::{Binder, Bound, Reads, Spread, StepConfig};

/// Runs a script for each row.
///
/// The input fields that the script names are its variables, and each of `fields` gets the value
/// that the variable of that name has afterwards. `skip()` drops the row, and `emit({ … })` adds
/// one. A `var` keeps its value from row to row. A row for which the script throws goes to
/// `errors`, or else fails the run. The script can reach no file and no network.
///
/// ```
/// use samovar::Type;
/// use samovar::steps::JavaScript;
///
/// let running = JavaScript::new("total += quantity")
///     .start("var total = 0")
///     .field("total", Type::Integer);
/// ```
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct JavaScript {
    /// What runs for each row. `${…}` in it is JavaScript's, not a parameter.
    script: String,
    /// What runs before the first row.
    #[serde(default)]
    start: String,
    /// What runs after the last row.
    #[serde(default)]
    end: String,
    /// The fields that the script sets, with their types. A new one goes last; one that exists is
    /// replaced where it stands.
    #[serde(default)]
    fields: IndexMap<String, Type>,
    /// Texts, such as `${name}`, that the script finds in its object `variables`.
    #[serde(default)]
    variables: IndexMap<String, String>,
    /// Says that no row depends on an earlier one, so that a run can resume from a checkpoint.
    #[serde(default)]
    stateless: bool,
    /// The most memory that each copy's script may hold. By default, `512MiB`.
    memory_limit: Option<String>,
    /// Runs a script that was written for Kettle or Hop, with their helpers, some of which use
    /// files. `samovar convert` writes this.
    kettle: Option<Kettle>,
}

impl JavaScript {
    /// Runs `script` for each row.
    pub fn new(script: impl Into<String>) -> Self {
        Self { script: script.into(), ..Self::default() }
    }

    /// Sets what runs before the first row.
    #[must_use]
    pub fn start(self, script: impl Into<String>) -> Self {
        Self { start: script.into(), ..self }
    }

    /// Sets what runs after the last row.
    #[must_use]
    pub fn end(self, script: impl Into<String>) -> Self {
        Self { end: script.into(), ..self }
    }

    /// Declares a field that the script sets.
    #[must_use]
    pub fn field(mut self, name: impl Into<String>, kind: Type) -> Self {
        self.fields.insert(name.into(), kind);
        self
    }

    /// Gives the script a text, which may hold `${name}`, as `variables.name`.
    #[must_use]
    pub fn variable(mut self, name: impl Into<String>, text: impl Into<String>) -> Self {
        self.variables.insert(name.into(), text.into());
        self
    }

    /// Says that no row depends on an earlier one, so that a run can resume from a checkpoint.
    #[must_use]
    pub fn stateless(self) -> Self {
        Self { stateless: true, ..self }
    }

    /// Sets the most memory that each copy's script may hold.
    #[must_use]
    pub fn memory_limit(self, bytes: u64) -> Self {
        Self { memory_limit: Some(bytes.to_string()), ..self }
    }

    fn sources(&self) -> [Source; 3] {
        [("start script", &self.start), ("script", &self.script), ("end script", &self.end)].map(
            |(name, text)| match self.kettle {
                Some(_) => Source { name, text: script::kettle::translate(text) },
                None => Source { name, text: text.clone() },
            },
        )
    }

    fn memory(&self, binder: &Binder) -> Result<usize> {
        let Some(text) = binder.expand_some(self.memory_limit.as_deref())? else {
            return Ok(DEFAULT_MEMORY);
        };
        let size = text.parse::<bytesize::ByteSize>().ok().filter(|it| it.as_u64() >= 1 << 20);
        size.and_then(|it| it.as_u64().try_into().ok()).ok_or_else(|| {
            Error::invalid(format!("`{text}` is not a size of 1MiB or more")).about("memory_limit")
        })
    }

    fn program(&self, binder: &mut Binder, variables: Json) -> Result<Program> {
        let input = binder.input();
        let [start, script, end] = self.sources();
        let is_named = |at: &usize| mentions(&self.script, input.field(*at).name());
        let named = Vec::from_iter((0..input.fields().len()).filter(is_named));
        let (mut fields, mut given) = (input.fields().to_vec(), Vec::new());
        for (name, kind) in &self.fields {
            let position = input.index_of(name).unwrap_or(fields.len());
            fields.splice(position..fields.len().min(position + 1), [kind.field(name)]);
            given.push((position, Some(name.clone())));
        }
        let replaced = given.iter().map(|(at, _)| *at).filter(|at| *at < input.fields().len());
        binder.note_uses(0, replaced.chain(named.iter().copied()));
        Ok(Program {
            script,
            start,
            end,
            input,
            output: types::schema_of(fields)?,
            named,
            given,
            kettle: None,
            variables,
            has_error_hop: binder.has_error_hop,
            memory: self.memory(binder)?,
        })
    }
}

/// The variables may hold passwords.
impl fmt::Debug for JavaScript {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JavaScript").field("fields", &self.fields).finish_non_exhaustive()
    }
}

#[async_trait]
impl StepConfig for JavaScript {
    async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
        script::check(self.sources().into()).await?;
        let variables = binder.expand_each(&self.variables)?;
        let mut program = self.program(binder, json!(variables))?;
        let mut bound = Bound::new(Arc::clone(&program.output)).reads(Reads::NamedAndPassesTheRest);

        if let Some(kettle) = &self.kettle {
            bound = kettle.adapt(binder, &mut program, bound);
        }
        let surroundings = Surroundings::new(binder, variables, self.kettle.as_ref());
        let program = Arc::new(program);
        let bound =
            bound.stage(move || ScriptStep::new(Arc::clone(&program), surroundings.clone()));
        Ok(match self.stateless {
            true if bound.writes || bound.spread.is_some() => bound.resumable(),
            true => bound.resumable().spreads(Spread::Anywhere),
            false => bound
                .not_resumable("a script's variables cannot be saved, and it is not `stateless`"),
        })
    }
}
