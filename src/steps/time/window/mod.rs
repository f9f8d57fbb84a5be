//! Aggregates over stretches of event time.

mod fixed;
mod grid;
mod panes;
mod session;
mod sessions;
mod top;

use std::sync::Arc;

use arrow::datatypes::FieldRef;
use async_trait::async_trait;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use self::fixed::FixedStep;
use self::grid::Grid;
use self::session::{SessionPlan, SessionStep};
use self::top::Ranking;
pub use self::top::Top;
use super::field::{LatePort, TimeField, unmarked};
use super::{TimeSpan, TimeUnit};
use crate::error::{Error, Result};
use crate::row::types;
use crate::step::{Binder, Bound, Ports, Reads, Setting, Share, Sql, StepConfig};
use crate::steps::keyed::Grouping;
use crate::steps::strings;

/// Gives one row for each window of event time and key: `window_start`, `window_end`, the keys,
/// then the aggregates.
///
/// A window fires when the watermark reaches its end, or when the input ends. Windows come in
/// order of time, and their rows in order of key. A row that belongs to a window that has fired
/// goes to the port `late`; if no step reads that, the run fails.
///
/// ```
/// use samovar::steps::{Top, Window};
///
/// let busiest = Window::sliding("10m", "1m")
///     .keys(["country", "page"])
///     .aggregate("hits", "count(*)")
///     .top(Top::new(3, ["hits desc"]).per(["country"]));
/// ```
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Window {
    /// Windows of this length, end to end, counted from 1970.
    tumbling: Option<Setting<TimeSpan>>,
    /// Windows of this length that overlap. It needs `every`.
    sliding: Option<Setting<TimeSpan>>,
    /// How often a sliding window starts.
    every: Option<Setting<TimeSpan>>,
    /// A window for each run of a key's rows, which ends after this long without one.
    session: Option<Setting<TimeSpan>>,
    /// The fields whose values make a group.
    keys: Vec<String>,
    /// New fields, each an expression over aggregates and keys.
    aggregates: IndexMap<String, Sql>,
    /// The field that holds event time. By default, that of the `watermark` or `window` before.
    time: Option<String>,
    /// What an integer time counts, from 1970.
    unit: Option<TimeUnit>,
    /// Keep only the first rows of each window, as in `{ rows: 3, by: [hits desc], per: [country] }`.
    top: Option<Top>,
}

impl Window {
    /// Windows of this length, end to end.
    pub fn tumbling(length: impl Into<Setting<TimeSpan>>) -> Self {
        Self { tumbling: Some(length.into()), ..Self::default() }
    }

    /// Windows of this length, one of which starts `every` so often.
    pub fn sliding(
        length: impl Into<Setting<TimeSpan>>,
        every: impl Into<Setting<TimeSpan>>,
    ) -> Self {
        Self { sliding: Some(length.into()), every: Some(every.into()), ..Self::default() }
    }

    /// Windows that end once a key has had no row for as long as `gap`.
    pub fn session(gap: impl Into<Setting<TimeSpan>>) -> Self {
        Self { session: Some(gap.into()), ..Self::default() }
    }

    /// Groups by these fields.
    #[must_use]
    pub fn keys(self, keys: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { keys: strings(keys), ..self }
    }

    /// Adds a field, such as `sum(net)`.
    #[must_use]
    pub fn aggregate(mut self, name: impl Into<String>, expression: impl Into<Sql>) -> Self {
        self.aggregates.insert(name.into(), expression.into());
        self
    }

    /// Takes event time from this field.
    #[must_use]
    pub fn time(self, field: impl Into<String>) -> Self {
        Self { time: Some(field.into()), ..self }
    }

    /// Says what an integer time counts.
    #[must_use]
    pub fn unit(self, unit: TimeUnit) -> Self {
        Self { unit: Some(unit), ..self }
    }

    /// Keeps only the first rows of each window.
    #[must_use]
    pub fn top(self, top: Top) -> Self {
        Self { top: Some(top), ..self }
    }

    fn kind(&self, binder: &Binder, time: &TimeField) -> Result<Kind> {
        let length = |setting: &Setting<TimeSpan>, name: &str| {
            let micros = setting.positive(binder, name)?;
            if micros % time.unit == 0 {
                return Ok(micros);
            }
            let (unit, field) = (TimeSpan::from_micros(time.unit), time.field.name());
            Err(Error::invalid(format!(
                "`{name}` is not a multiple of {unit}, the unit of `{field}`"
            ))
            .about(name))
        };
        match (&self.tumbling, &self.sliding, &self.every, &self.session) {
            (Some(size), None, None, None) => {
                let size = length(size, "tumbling")?;
                Grid::new(size, size).map(Kind::Fixed)
            }
            (None, Some(size), Some(every), None) => {
                Grid::new(length(size, "sliding")?, length(every, "every")?).map(Kind::Fixed)
            }
            (None, None, None, Some(_)) if self.top.is_some() => {
                Err(Error::invalid("`top` ranks the rows of a window, and a session has only one")
                    .about("top")
                    .help("rank the sessions in a second `window`"))
            }
            (None, None, None, Some(gap)) => Ok(Kind::Session { gap: length(gap, "session")? }),
            _ => Err(Error::invalid("it is not clear what kind of window this is")
                .help("give either `tumbling`, or `sliding` and `every`, or `session`")),
        }
    }
}

enum Kind {
    Fixed(Grid),
    Session { gap: i64 },
}

/// What every kind of window needs.
struct Plan {
    time: TimeField,
    grouping: Arc<Grouping>,
    ranking: Option<Arc<Ranking>>,
    /// The keys by which rows are divided between copies.
    shared_by: Vec<FieldRef>,
    late: LatePort,
}

#[async_trait]
impl StepConfig for Window {
    fn ports(&self) -> Ports {
        Ports::default().output(LatePort::NAME)
    }

    async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
        let time = TimeField::bind(binder, 0, self.time.as_deref(), self.unit)?;
        let kind = self.kind(binder, &time)?;
        let grouping = Grouping::bind(binder, &self.keys, &self.aggregates)?;
        let ranking = self.top.as_ref().map(|top| top.bind(binder, &grouping)).transpose()?;
        let shared_by = ranking.as_ref().map_or(&grouping.key_fields, |it| &it.per).clone();

        let bounds = [time.marked("window_start"), unmarked(&time.marked("window_end"))];
        let results = grouping.results.fields().iter().map(|field| unmarked(field));
        let bound = Bound::new(types::schema_of(bounds.into_iter().chain(results))?)
            .reads(Reads::Named)
            .diverts(0, 1)
            .outside_loops();
        let bound = match (shared_by.is_empty(), &kind) {
            (true, _) if ranking.is_some() => {
                bound.single("without `per`, each would rank only its share")
            }
            (true, _) => bound.single("without keys, each would total only its share"),
            (false, Kind::Fixed(_)) => bound.shares([Share::Keys(shared_by.clone())]),
            (false, Kind::Session { .. }) => bound.shares([Share::packed(shared_by.clone())]),
        };
        let mut shape = format!("{} in {}", grouping.shape, time.field.name());
        if ranking.is_some() {
            // It decides which copy has which groups.
            let names = Vec::from_iter(shared_by.iter().map(|field| field.name().as_str()));
            shape += &format!(" per ({})", names.join(", "));
        }
        let late = LatePort::new(binder, 1, LatePort::NAME);
        let plan = Arc::new(Plan { time, grouping, ranking, shared_by, late });
        Ok(match kind {
            Kind::Fixed(grid) => bound
                .resumable_as(format!("windows of {}us every {}us: {shape}", grid.size, grid.slide))
                .stage(move || FixedStep::new(&plan, grid)),
            Kind::Session { gap } => {
                let own = SessionPlan::bind(binder, &plan, &self.aggregates, gap)?;
                bound
                    .resumable_as(format!("{}: {shape}", own.shape(&plan)?))
                    .stage(move || SessionStep::new(&plan, &own))
            }
        })
    }
}
