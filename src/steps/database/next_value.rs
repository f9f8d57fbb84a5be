use std::sync::Arc;

use arrow::datatypes::Schema;
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use super::binding;
use super::builders::option_builders;
use super::scripting::Calling;
use super::working::Frame;
use crate::database::{Statement, TableName, Url};
use crate::error::{Error, Result};
use crate::row::{Type, types};
use crate::step::{Binder, Bound, StepConfig};

/// Adds to each row the next value of a sequence in PostgreSQL or MariaDB.
///
/// Values are never given twice, but a run that fails or resumes leaves gaps.
///
/// ```
/// use samovar::steps::NextValue;
///
/// let numbered = NextValue::new("${database}", "invoice_numbers", "invoice");
/// ```
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NextValue {
    /// The database, as in `read_table`.
    url: Url,
    /// The sequence, as `name` or `schema.name`.
    sequence: String,
    /// The name of the new field.
    field: String,
    /// Takes the name as Kettle does.
    #[serde(default)]
    lenient: bool,
}

impl NextValue {
    /// Adds `field`, with values of `sequence`.
    pub fn new(
        url: impl Into<String>,
        sequence: impl Into<String>,
        field: impl Into<String>,
    ) -> Self {
        Self {
            url: Url(url.into()),
            sequence: sequence.into(),
            field: field.into(),
            lenient: false,
        }
    }

    option_builders!(lenient);
}

#[async_trait]
impl StepConfig for NextValue {
    async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
        let session = binding::session(binder, &self.url)?;
        let name = binding::name(binder, &self.sequence, &session, self.lenient)?;
        let field = Type::Integer.field(&self.field);
        let output = types::schema_of(binder.input().fields().iter().chain([&field]).cloned())?;
        let work = Calling {
            statements: vec![query(&name)?],
            is_alone: false,
            found: Arc::new(Schema::new([field])),
            output: Arc::clone(&output),
        };
        Ok(Frame::new(session, output, work).writes(Arc::default()).bind(binder))
    }
}

/// The query for a sequence's next value.
pub(super) fn query(sequence: &TableName) -> Result<Statement> {
    let Some(next_value) = sequence.dialect.next_value else {
        return Err(Error::invalid(format!(
            "there are no sequences with {}",
            sequence.dialect.name
        ))
        .help("use `sequence`, `generated` in `write_table`, or `execute_sql` with `fields`"));
    };
    Ok(format!("SELECT {}", next_value(&sequence.to_string())).into())
}
