use std::sync::Arc;

use async_trait::async_trait;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::files;
use super::groups::Groups;
use super::handover::{Assignments, Handover, Notes};
use super::running::{FILES, OUTCOMES, Plan, ROWS, RunStep, Target};
use crate::error::{Error, Result};
use crate::row::{Type, types};
use crate::step::{Binder, Bound, Call, Inherit, Ports, Purpose, Setting, Sql, StepConfig};
use crate::steps::{TimeSpan, strings};

/// Runs a transformation or a job for each row or group of rows, and then passes the rows on.
///
/// The child reads the group with `get_rows`. The port `rows` gets what it leaves with `put_rows`,
/// `files` the files that it names, and `outcomes` the first row of each group. After a restore
/// from a checkpoint, the groups since that checkpoint are run again.
///
/// ```
/// use samovar::steps::RunChild;
///
/// let each_table = RunChild::new("copy.yaml").param("table", "table_name");
/// ```
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RunChild {
    /// A YAML, Kettle or Hop file. A relative path starts from the folder of this file.
    file: Option<String>,
    /// In place of `file`, the field that has the path. A new path starts a new group.
    file_field: Option<String>,
    /// Whether that path is taken as one of Kettle's, in which `${name}` is replaced.
    expand_file: bool,
    /// The most rows in a group, or 0 for no limit. By default 1, unless `by` or `every` is set.
    rows: Option<Setting<u64>>,
    /// A row starts a new group if it differs from the one before in these fields.
    by: Vec<String>,
    /// A group ends when it has been open this long.
    every: Option<Setting<TimeSpan>>,
    /// Parameters that the child declares, each with an expression over the group's first row.
    params: IndexMap<String, Sql>,
    /// The same for variables. One that the child declares as a parameter is given as that.
    vars: IndexMap<String, Sql>,
    /// Whether `params` and `vars` come from the group's last row instead.
    from_last_row: bool,
    /// What the child's other parameters are set to.
    inherit: Inherit,
    /// A child that takes longer is cancelled, and has failed.
    timeout: Option<Setting<TimeSpan>>,
    /// Whether to go on after a child has failed. One that is invalid always fails the run.
    tolerate_failures: bool,
    /// The fields of the port `rows`. They are found by name, or else by position.
    fields: IndexMap<String, Type>,
    /// The fields that the port `outcomes` adds, each with what it says of the child's run.
    outcomes: IndexMap<String, Measure>,
    /// As for `put_rows`.
    texts: IndexMap<String, Sql>,
    /// As for `put_rows`.
    notes: Notes,
}

/// What can be said of a child's run. Each count is the greatest that a step had.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Measure {
    /// True or false.
    Succeeded,
    /// 1 if it had an error.
    Errors,
    /// How long it took.
    Milliseconds,
    /// Rows read from a file or a server.
    Input,
    /// Rows written to a file or a server.
    Output,
    /// Rows taken from hops.
    Read,
    /// Rows put on hops.
    Written,
    /// Rows updated.
    Updated,
    /// Rows sent down an error hop.
    Rejected,
    /// That of its latest process.
    ExitStatus,
    /// What it logged.
    Log,
}

impl RunChild {
    /// Runs this file for each row.
    pub fn new(file: impl Into<String>) -> Self {
        Self { file: Some(file.into()), ..Self::default() }
    }

    /// Runs the file that each row names.
    pub fn from_field(field: impl Into<String>) -> Self {
        Self { file_field: Some(field.into()), ..Self::default() }
    }

    /// Puts up to this many rows in a group; with 0, any number.
    #[must_use]
    pub fn rows(self, rows: impl Into<Setting<u64>>) -> Self {
        Self { rows: Some(rows.into()), ..self }
    }

    /// Groups consecutive rows that are equal in these fields.
    #[must_use]
    pub fn by(self, fields: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { by: strings(fields), ..self }
    }

    /// Gives a parameter of the child the value of an expression.
    #[must_use]
    pub fn param(mut self, name: impl Into<String>, value: impl Into<Sql>) -> Self {
        self.params.insert(name.into(), value.into());
        self
    }

    /// Cancels a child that takes longer.
    #[must_use]
    pub fn timeout(self, timeout: impl Into<Setting<TimeSpan>>) -> Self {
        Self { timeout: Some(timeout.into()), ..self }
    }

    /// Goes on after a child has failed.
    #[must_use]
    pub fn tolerate_failures(self) -> Self {
        Self { tolerate_failures: true, ..self }
    }

    /// Declares a field of the port `rows`.
    #[must_use]
    pub fn field(mut self, name: impl Into<String>, kind: Type) -> Self {
        self.fields.insert(name.into(), kind);
        self
    }

    /// Adds a field to the port `outcomes`.
    #[must_use]
    pub fn outcome(mut self, name: impl Into<String>, measure: Measure) -> Self {
        self.outcomes.insert(name.into(), measure);
        self
    }

    async fn target(&self, binder: &mut Binder) -> Result<Target> {
        match (&self.file, &self.file_field) {
            (Some(file), None) => {
                let link = binder.link();
                let file = link.frame.beside(&binder.expand(file)?);
                let call = Call::new(&link.frame, &binder.store(), Purpose::OfflineCheck);
                link.launcher().check(&file, call).await?;
                Ok(Target::File(file))
            }
            (None, Some(field)) => binder.field(field).map(Target::Field),
            _ => Err(Error::invalid("give either `file` or `file_field`")),
        }
    }

    fn groups(&self, binder: &mut Binder, target: &Target) -> Result<Groups> {
        let (mut keys, _) = binder.keys(&self.by)?;
        let longest = self.every.as_ref().map(|it| it.duration(binder, "every")).transpose()?;
        let default = u64::from(keys.is_empty() && longest.is_none());
        let most_rows = match self.rows.as_ref().map_or(Ok(default), |it| binder.setting(it))? {
            0 => usize::MAX,
            rows => rows.try_into().unwrap_or(usize::MAX),
        };
        if let Target::Field(position) = target {
            keys.push(*position);
        }
        Ok(Groups { most_rows, keys, longest, store: binder.store(), unread: None, open: None })
    }
}

#[async_trait]
impl StepConfig for RunChild {
    fn ports(&self) -> Ports {
        Ports::default().output("outcomes").output("rows").output("files")
    }

    async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
        let target = self.target(binder).await?;
        let groups = self.groups(binder, &target)?;
        let measured = self.outcomes.iter().map(|(name, measure)| match measure {
            Measure::Succeeded => Type::Boolean.field(name),
            Measure::Log => Type::String.field(name),
            _ => Type::Integer.field(name),
        });
        let outcomes = types::schema_of(binder.input().fields().iter().cloned().chain(measured))?;
        let rows = types::schema_of(self.fields.iter().map(|(name, kind)| kind.field(name)))?;
        let link = binder.link();
        let call = Call::new(&link.frame, &binder.store(), binder.surroundings.purpose);
        let call = Call { commons: binder.surroundings.commons.clone(), ..call };
        let plan = Arc::new(Plan {
            target,
            params: Assignments::new(binder, &self.params)?,
            vars: Assignments::new(binder, &self.vars)?,
            uses_last_row: self.from_last_row,
            expands_file: self.expand_file,
            handover: Handover::new(binder, &self.texts, &self.notes)?,
            timeout: self.timeout.as_ref().map(|it| it.duration(binder, "timeout")).transpose()?,
            tolerates_failures: self.tolerate_failures,
            measures: self.outcomes.values().copied().collect(),
            rows: rows.clone(),
            call: Call { inherit: self.inherit, ..call },
            link,
        });
        let bound = Bound::new(binder.input()).stage(move || RunStep::new(&plan, groups.clone()));
        let bound = bound.port(OUTCOMES, outcomes).port(ROWS, rows).port(FILES, files::schema()?);
        Ok(bound.writes().blocking().resumable())
    }
}
