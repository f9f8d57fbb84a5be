//! What database steps ask while they are being bound.

use std::sync::Arc;

use arrow::datatypes::{FieldRef, Schema, SchemaRef};
use indexmap::IndexMap;

use crate::database::{
    Access, Address, Column, Dialect, NewTable, Session, Statement, Table, TableName, Url,
};
use crate::error::{Error, Result, every};
use crate::row::{Type, types};
use crate::step::Binder;

/// The run's one session with this database.
pub(super) fn session(binder: &Binder, url: &Url) -> Result<Arc<Session>> {
    let address = Address::parse(&binder.expand(&url.0).map_err(|it| it.about("url"))?)?;
    let (identity, is_checkpointed) = (address.identity(), binder.checkpoint_mode().is_some());
    Ok(binder.common(&identity, || Session::new(address, binder.store(), is_checkpointed)))
}

pub(super) fn name(binder: &Binder, text: &str, session: &Session) -> Result<TableName> {
    TableName::parse(&binder.expand(text)?, session.address.dialect).map_err(|it| it.about(text))
}

/// A user's statements, whose `?`s stand for these fields in turn.
pub(super) fn statements(
    binder: &Binder,
    sql: &[String],
    dialect: &Dialect,
    fields: usize,
) -> Result<Vec<Statement>> {
    let mut found = 0;
    let statements = every(sql.iter().map(|sql| {
        Statement::parse(sql, dialect, (fields > 0).then_some(&mut found), &|it| binder.expand(it))
    }))?;
    if found != fields {
        let error = Error::invalid(format!("the SQL has {found} `?` for {fields} parameters"));
        return Err(error.about("parameters").help("list a field once for each `?` that it fills"));
    }
    Ok(statements)
}

/// The columns of a query's result.
pub(super) async fn describe(
    binder: &mut Binder,
    session: &Session,
    query: &Statement,
) -> Result<Arc<Vec<Column>>> {
    let look = async {
        let mut connection = session.address.connect(Access::Read).await?;
        let columns = connection.describe_result(query).await;
        connection.close().await;
        columns
    };
    let columns = binder.inspect(look).await?;
    if columns.is_empty() {
        return Err(Error::invalid("the query gives no columns").help("use `execute_sql`"));
    }
    Ok(columns)
}

/// A table to read from.
pub(super) async fn readable(
    binder: &mut Binder,
    session: &Session,
    name: TableName,
) -> Result<Table> {
    let columns = describe(binder, session, &format!("SELECT * FROM {name}").into()).await;
    Ok(Table { name, columns: columns.map_err(|it| it.about("table"))?.to_vec(), can_load: false })
}

/// A table to write to. If there is none, `new` defines it, and the statement that makes it is
/// returned too.
pub(super) async fn writable(
    binder: &mut Binder,
    session: &Session,
    name: TableName,
    new: Option<NewTable>,
) -> Result<(Table, Option<String>)> {
    let look = async {
        if session.address.is_missing() {
            return Ok(None);
        }
        let mut connection = session.address.connect(Access::Read).await?;
        let table = async {
            let Some(columns) = name.columns(&mut *connection).await? else { return Ok(None) };
            let can_load = connection.can_load(&name).await?;
            Ok(Some(Table { name: name.clone(), columns, can_load }))
        };
        let table = table.await;
        connection.close().await;
        table
    };
    match (&*binder.inspect(look).await?, new) {
        (Some(table), _) => Ok((table.clone(), None)),
        (None, Some(new)) => {
            let (create, table) = new.define(&name);
            Ok((table, Some(create)))
        }
        (None, None) => Err(name.missing().help("make it first, or add `create: true`")),
    }
}

/// A field for each column, of the type that is declared for it if one is.
pub(super) fn fields(
    columns: &[Column],
    declared: &IndexMap<String, Type>,
) -> Result<Vec<FieldRef>> {
    let field = |it: &Column| it.kind.unwrap_or(Type::String).field(&it.name);
    let mut fields: Vec<FieldRef> = columns.iter().map(field).collect();
    let schema = Schema::new(fields.clone());
    every(declared.iter().map(|(name, kind)| {
        let at = types::position(&schema, name)?;
        fields[at] = kind.field(&columns[at].name);
        Ok(())
    }))?;
    Ok(fields)
}

/// The input's fields and then these. As in a join, one whose name is taken gets `_right`.
pub(super) fn extended(binder: &mut Binder, added: &[FieldRef]) -> Result<SchemaRef> {
    let input = binder.input();
    let added = added.iter().map(|field| match input.index_of(field.name()) {
        Ok(taken) => {
            binder.note_uses(0, [taken]);
            types::renamed(field, format!("{}_right", field.name()))
        }
        Err(_) => Arc::clone(field),
    });
    types::schema_of(input.fields().iter().cloned().chain(added))
}

/// The type of an input field.
pub(super) fn kind(binder: &Binder, position: usize) -> Result<Type> {
    Type::of(binder.input().field(position).data_type())
}

/// The builder methods of a step that has `parameters: Vec<String>` and `fields` with types.
macro_rules! parameter_and_type_builders {
    () => {
        /// Names the input field for the next `?`.
        #[must_use]
        pub fn parameter(mut self, field: impl Into<String>) -> Self {
            self.parameters.push(field.into());
            self
        }

        /// Declares the type of a field that the database gives.
        #[must_use]
        pub fn field(mut self, name: impl Into<String>, kind: crate::Type) -> Self {
            self.fields.insert(name.into(), kind);
            self
        }
    };
}
pub(super) use parameter_and_type_builders;

/// Fails for each option that is flagged, with the words that follow its name.
pub(super) fn refuse(
    mistakes: impl IntoIterator<Item = (bool, &'static str, &'static str)>,
) -> Result<()> {
    let mistakes = mistakes.into_iter().filter(|(is_made, ..)| *is_made);
    Error::all(mistakes.map(|(_, name, why)| Error::invalid(format!("`{name}` {why}")).about(name)))
}
