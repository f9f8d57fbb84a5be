//! Declares a program's own [`Step`].

use std::sync::Arc;

use arrow::datatypes::FieldRef;
use async_trait::async_trait;

use crate::error::Result;
use crate::row::{Type, types};
use crate::step::{Binder, Bound, Ports, Step, StepConfig};

/// A step of your own: `make` is called once for each copy.
///
/// By default it has one input, puts out that input's fields, and is taken to
/// [write](Bound::writes) something.
///
/// ```
/// use samovar::steps::{Generate, custom};
/// use samovar::{Flow, Input, Output, Result, Step, Transformation, Type};
///
/// #[derive(Default)]
/// struct RunningTotal(i64);
///
/// impl Step for RunningTotal {
///     async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
///         let Some(row) = input.get_row() else { return Ok(Flow::NeedInput) };
///         self.0 += row.get::<i64>("n")?;
///         output.put_row(row.with(self.0))?;
///         Ok(Flow::Continue)
///     }
/// }
///
/// # #[tokio::main] async fn main() -> Result<()> {
/// let totals: Vec<(i64, i64)> = Transformation::new("totals")
///     .step("numbers", Generate::new(3))
///     .step("total", custom(RunningTotal::default).adds("total", Type::Integer))
///     .collect()
///     .await?;
/// assert_eq!(totals, [(1, 1), (2, 3), (3, 6)]);
/// # Ok(()) }
/// ```
pub fn custom<S: Step>(make: impl Fn() -> S + Send + Sync + 'static) -> Custom<S> {
    let (ports, added) = Default::default();
    Custom {
        make: Arc::new(make),
        ports,
        added,
        keeps_input: true,
        kind: Kind::Writes,
        is_resumable: false,
    }
}

/// The step that [`custom`] makes.
pub struct Custom<S> {
    make: Arc<dyn Fn() -> S + Send + Sync>,
    ports: Ports,
    added: Vec<FieldRef>,
    keeps_input: bool,
    kind: Kind,
    is_resumable: bool,
}

#[derive(Clone, Copy)]
enum Kind {
    Writes,
    Pure,
    Concurrent,
}

impl<S> Custom<S> {
    /// Adds a field after the others.
    #[must_use]
    pub fn adds(mut self, name: impl Into<String>, kind: Type) -> Self {
        self.added.push(kind.field(name));
        self
    }

    /// Puts out only the fields that it [`adds`](Self::adds).
    #[must_use]
    pub fn drops_input(self) -> Self {
        Self { keeps_input: false, ..self }
    }

    /// Makes it a source: it has no input, and is [`pure`](Self::pure).
    #[must_use]
    pub fn source(self) -> Self {
        self.ports(Ports::source()).pure()
    }

    /// Sets its inputs and outputs.
    #[must_use]
    pub fn ports(self, ports: Ports) -> Self {
        Self { ports, ..self }
    }

    /// Says that it changes nothing outside the run. It then ends early if no step wants more of
    /// its rows, is disposed as soon as it has ended, and is never asked to commit.
    #[must_use]
    pub fn pure(self) -> Self {
        Self { kind: Kind::Pure, ..self }
    }

    /// Says that it can [go on from a checkpoint](Bound::resumable).
    #[must_use]
    pub fn resumable(self) -> Self {
        Self { is_resumable: true, ..self }
    }

    /// Says that it is pure and treats each row by itself, so that it can run on all cores as a
    /// [concurrent stage](Bound::concurrent_stage).
    #[must_use]
    pub fn concurrent(self) -> Self {
        Self { kind: Kind::Concurrent, ..self }
    }
}

#[async_trait]
impl<S: Step> StepConfig for Custom<S> {
    fn ports(&self) -> Ports {
        self.ports.clone()
    }

    async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
        let input = binder.input();
        let kept = input.fields().iter().filter(|_| self.keeps_input);
        let bound = Bound::new(types::schema_of(kept.chain(&self.added).cloned())?);
        let bound = if self.is_resumable { bound.resumable() } else { bound };
        let make = Arc::clone(&self.make);
        let make = move || make();
        Ok(match self.kind {
            Kind::Writes => bound.stage(make).writes(),
            Kind::Pure => bound.stage(make),
            Kind::Concurrent => bound.concurrent_stage(make),
        })
    }
}
