//! What database steps ask while they are being bound.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::datatypes::{FieldRef, Schema, SchemaRef};
use indexmap::IndexMap;

use crate::database::{
    Access, Address, Column, Dialect, Limit, NewTable, Session, Statement, Table, TableName, Url,
};
use crate::error::{Error, Result, every};
use crate::row::{Type, types};
use crate::step::{Binder, Setting};

/// The run's one session with this database.
pub(super) fn session(binder: &Binder, url: &Url) -> Result<Arc<Session>> {
    let mut address = Address::parse(&binder.expand(&url.0).map_err(|it| it.about("url"))?)?;
    address.pool.clone_from(&binder.surroundings.commons.pool);
    let (identity, is_checkpointed) = (address.identity(), binder.checkpoint_mode().is_some());
    Ok(binder.common(&identity, || Session::new(address, binder.store(), is_checkpointed)))
}

pub(super) fn name(
    binder: &Binder,
    text: &str,
    session: &Session,
    is_lenient: bool,
) -> Result<TableName> {
    TableName::read(&binder.expand(text)?, session.address.dialect, is_lenient)
        .map_err(|it| it.about(text))
}

/// How a user's SQL is read.
#[derive(Clone, Copy)]
pub(super) struct Reader {
    pub dialect: &'static Dialect,
    pub splices: bool,
    pub is_lenient: bool,
}

impl Reader {
    /// Statements, and how many `?`s they have if they can have any.
    pub fn read(
        self,
        binder: &Binder,
        sql: &[String],
        has_fields: bool,
    ) -> Result<(Vec<Statement>, usize)> {
        let (mut found, expand) = (0, |text: &str| binder.expand(text));
        let statements = every(sql.iter().map(|sql| {
            let fields = has_fields.then_some(&mut found);
            let statement = match self.splices {
                true => Statement::parse(&expand(sql)?, self.dialect, fields, None),
                false => Statement::parse(sql, self.dialect, fields, Some(&expand)),
            };
            Ok(Statement { is_lenient: self.is_lenient, ..statement? })
        }))?;
        Ok((statements, found))
    }

    /// A query, whose `?`s stand for so many fields in turn.
    pub fn query(self, binder: &Binder, sql: &str, fields: usize) -> Result<Statement> {
        let query = self.statements(binder, &[sql.to_owned()], fields)?.remove(0);
        query.check().map(|()| query)
    }

    /// Statements, whose `?`s stand for so many fields in turn.
    pub fn statements(
        self,
        binder: &Binder,
        sql: &[String],
        fields: usize,
    ) -> Result<Vec<Statement>> {
        let (statements, found) = self.read(binder, sql, fields > 0)?;
        if found != fields {
            let error = Error::invalid(format!("the SQL has {found} `?` for {fields} parameters"));
            return Err(error
                .about("parameters")
                .help("list a field once for each `?` that it fills"));
        }
        Ok(statements)
    }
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
        let table = name.table(&mut *connection).await;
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
    is_lenient: bool,
) -> Result<Vec<FieldRef>> {
    let mut fields: Vec<FieldRef> = match is_lenient {
        true => numbered(&[], columns.iter().map(lenient_field)),
        false => columns.iter().map(|it| it.kind.unwrap_or(Type::String).field(&it.name)).collect(),
    };
    let schema = Schema::new(fields.clone());
    every(declared.iter().map(|(name, kind)| {
        let at = types::position(&schema, name)?;
        fields[at] = kind.field(schema.field(at).name());
        Ok(())
    }))?;
    Ok(fields)
}

/// A field with the length that Kettle gives the column.
fn lenient_field(column: &Column) -> FieldRef {
    let (kind, length) = match (column.kind.unwrap_or(Type::String), column.limit) {
        (Type::Decimal { .. }, Limit::Wide(None)) => {
            (Type::Decimal { precision: 38, scale: 16 }, None)
        }
        (kind @ Type::Decimal { precision, .. }, _) => (kind, Some(precision.into())),
        (kind, Limit::Characters(length) | Limit::Padded(length)) => (kind, Some(length)),
        (kind, Limit::Bits(16)) => (kind, Some(4)),
        (kind, Limit::Bits(_)) => (kind, Some(9)),
        (kind, _) => (kind, (kind == Type::Integer).then_some(15)),
    };
    let field = kind.field(&column.name);
    length.map_or_else(|| Arc::clone(&field), |length| types::with_length(&field, length))
}

/// Each field whose name is taken, in any letter case, gets `_1`, or else `_2` and so on.
fn numbered(before: &[FieldRef], fields: impl Iterator<Item = FieldRef>) -> Vec<FieldRef> {
    let mut taken: HashSet<String> = before.iter().map(|it| it.name().to_lowercase()).collect();
    let renamed = fields.map(|field| {
        let others = (1..).map(|number| format!("{}_{number}", field.name()));
        let mut names = std::iter::once(field.name().clone()).chain(others);
        types::renamed(&field, names.find(|it| taken.insert(it.to_lowercase())).unwrap_or_default())
    });
    renamed.collect()
}

/// The input's fields and then these. As in a join, one whose name is taken gets `_right`, unless
/// the step is lenient.
pub(super) fn extended(
    binder: &mut Binder,
    added: &[FieldRef],
    is_lenient: bool,
) -> Result<SchemaRef> {
    let input = binder.input();
    if is_lenient {
        let added = numbered(binder.full_inputs[0].fields(), added.iter().cloned());
        return types::schema_of(input.fields().iter().cloned().chain(added));
    }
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

/// After how many rows a step commits, if it does. With checkpoints, only those commit.
pub(super) fn commit_every(binder: &Binder, rows: Option<&Setting<u64>>) -> Result<Option<usize>> {
    let rows = rows.map(|it| binder.setting(it)).transpose()?;
    let rows = rows.map(|it| usize::try_from(it).ok().filter(|it| *it > 0).unwrap_or(usize::MAX));
    Ok(rows.filter(|_| binder.checkpoint_mode().is_none()))
}

/// Fails for each option that is flagged, with the words that follow its name.
pub(super) fn refuse(
    mistakes: impl IntoIterator<Item = (bool, &'static str, &'static str)>,
) -> Result<()> {
    let mistakes = mistakes.into_iter().filter(|(is_made, ..)| *is_made);
    Error::all(mistakes.map(|(_, name, why)| Error::invalid(format!("`{name}` {why}")).about(name)))
}
