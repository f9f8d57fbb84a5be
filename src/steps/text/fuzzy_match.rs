mod search;

use std::sync::Arc;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use super::Likeness;
use crate::error::{Error, Result, every};
use crate::row::{Type, types};
use crate::step::{Binder, Bound, Ports, Reads, Setting, Share, Spread, StepConfig};
use crate::steps::join::{LEFT, Pairs, RIGHT};
use crate::steps::string_field;
use search::{Gathering, Search, Searching};

/// Adds fields from the table row whose text is most like the input row's.
///
/// Of rows that are equally like it, the first counts. Without a match, or for a null, the added
/// fields are null. The whole table is read first and must fit the memory limit, and each input
/// row is compared with all of it.
///
/// ```
/// use samovar::steps::{FuzzyMatch, Likeness};
///
/// let placed = FuzzyMatch::new("cities", "city", "name")
///     .measure(Likeness::JaroWinkler)
///     .min(0.8)
///     .field_as("name", "known_city")
///     .score("likeness");
/// ```
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FuzzyMatch {
    /// The step or port that gives the table.
    table: String,
    /// The input's field that has the text.
    compare: String,
    /// The table's field that it is compared with.
    with: String,
    /// How they are compared.
    #[serde(default)]
    measure: Likeness,
    /// Compare them in lower case.
    #[serde(default)]
    ignore_case: bool,
    /// The lowest distance or similarity that is a match.
    min: Option<Setting<f64>>,
    /// The highest distance or similarity that is a match.
    max: Option<Setting<f64>>,
    /// The table's fields to add: a list, or a map of `table field: new name`.
    #[serde(default)]
    fields: Pairs,
    /// The name of one more field, for the distance or the similarity.
    score: Option<String>,
    /// Give a row for each of up to this many matches, the best first. By default, 1.
    matches: Option<Setting<u64>>,

    /// Give one row, whose added fields list the matches with this text between them.
    separator: Option<String>,
}

impl FuzzyMatch {
    /// Compares the input's field `compare` with the field `with` of the step or port `table`.
    pub fn new(table: impl Into<String>, compare: &str, with: &str) -> Self {
        Self { table: table.into(), compare: compare.into(), with: with.into(), ..Self::default() }
    }

    /// Sets how texts are compared.
    #[must_use]
    pub fn measure(self, measure: Likeness) -> Self {
        Self { measure, ..self }
    }

    /// Compares texts in lower case.
    #[must_use]
    pub fn ignore_case(self) -> Self {
        Self { ignore_case: true, ..self }
    }

    /// Sets the lowest distance or similarity that is a match.
    #[must_use]
    pub fn min(self, score: impl Into<Setting<f64>>) -> Self {
        Self { min: Some(score.into()), ..self }
    }

    /// Sets the highest distance or similarity that is a match.
    #[must_use]
    pub fn max(self, score: impl Into<Setting<f64>>) -> Self {
        Self { max: Some(score.into()), ..self }
    }

    /// Adds this field of the table.
    #[must_use]
    pub fn field(self, name: &str) -> Self {
        self.field_as(name, name)
    }

    /// Adds this field of the table under a new name.
    #[must_use]
    pub fn field_as(mut self, name: &str, new_name: &str) -> Self {
        self.fields.push(name, new_name);
        self
    }

    /// Adds a field for the distance or the similarity.
    #[must_use]
    pub fn score(self, name: impl Into<String>) -> Self {
        Self { score: Some(name.into()), ..self }
    }

    /// Gives a row for each of up to this many matches, the best first.
    #[must_use]
    pub fn matches(self, most: impl Into<Setting<u64>>) -> Self {
        Self { matches: Some(most.into()), ..self }
    }

    /// Gives one row, whose added fields list the matches with this text between them.
    #[must_use]
    pub fn separator(self, text: impl Into<String>) -> Self {
        Self { separator: Some(text.into()), ..self }
    }
}

#[async_trait]
impl StepConfig for FuzzyMatch {
    fn ports(&self) -> Ports {
        Ports::default().input(&self.table)
    }

    async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
        let texts =
            [string_field(binder, LEFT, &self.compare)?, string_field(binder, RIGHT, &self.with)?];
        let fields = every(self.fields.0.iter().map(|(name, _)| binder.field_on(RIGHT, name)))?;
        let bound = |it: &Option<_>, or| it.as_ref().map_or(Ok(or), |it| binder.setting(it));
        let scores = bound(&self.min, 0.0)?..=bound(&self.max, f64::INFINITY)?;
        let most = self.matches.as_ref().map_or(Ok(1), |it| binder.setting(it))?;
        if most == 0 {
            return Err(Error::invalid("`matches` must be at least 1").about("matches"));
        }

        let table = Arc::clone(&binder.inputs()[RIGHT]);
        let added = fields.iter().zip(&self.fields.0);
        let added = added.map(|(at, (_, name))| types::renamed(table.field(*at), name));
        let score = if self.measure.is_distance() { Type::Integer } else { Type::Number };
        let added = added.chain(self.score.iter().map(|name| score.field(name)));
        let lists = self.separator.is_some();
        let added = added.map(|it| if lists { Type::String.field(it.name()) } else { it });
        let schema = types::schema_of(binder.input().fields().iter().cloned().chain(added))
            .map_err(|error| error.help("give the table's field a new name under `fields`"))?;

        let search = Arc::new(Search {
            texts,
            table,
            fields,
            measure: self.measure,
            ignores_case: self.ignore_case,
            scores,
            most: usize::try_from(most).unwrap_or(usize::MAX),

            gives_score: self.score.is_some(),
            separator: binder.expand_some(self.separator.as_deref())?,
        });
        let store = binder.store();
        Ok(Bound::new(schema)
            .reads(Reads::NamedAndPassesTheRest)
            .shares([Share::Any, Share::All])
            .resumable_as("fuzzy match")
            .spreads(Spread::Joined { legs: None, may_broadcast: true })
            .stage(move || Gathering::new(&search, &store))
            .concurrent_stage(Searching::default))
    }
}
