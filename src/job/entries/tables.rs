//! Entries about whole tables.

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::database::{Access, Address, TableName, Url, run_alone};
use crate::error::Result;
use crate::job::{Context, Entry};
use crate::steps::strings;

/// Succeeds if a database has a table or a view. Otherwise it takes the failure hop.
///
/// ```
/// let is_set_up = samovar::job::entries::TableExists::new("${warehouse}", "orders");
/// ```
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TableExists {
    /// The database, as in `read_table`.
    url: Url,
    /// The table, as `name` or `schema.name`.
    table: String,
    /// Takes names as Kettle does.
    #[serde(default)]
    lenient: bool,
}

impl TableExists {
    /// Asks for this table.
    pub fn new(url: impl Into<String>, table: impl Into<String>) -> Self {
        Self { url: Url(url.into()), table: table.into(), lenient: false }
    }
}

#[async_trait]
impl Entry for TableExists {
    async fn run(&self, context: &mut Context) -> Result<bool> {
        let address = address(&self.url, context)?;
        let name = table_name(&context.expand(&self.table)?, &address, self.lenient)?;
        if address.is_missing() {
            return Ok(false);
        }
        let mut connection = address.connect(Access::Read).await?;
        let columns = name.columns(&mut *connection).await;
        connection.close().await;
        Ok(columns?.is_some())
    }

    async fn check(&self, context: &mut Context) -> Result<()> {
        table_name(&context.expand(&self.table)?, &address(&self.url, context)?, self.lenient)
            .map(drop)
    }
}

/// Empties tables in turn, each for good.
///
/// ```
/// let afresh = samovar::job::entries::Truncate::new("${warehouse}", ["staged_orders"]);
/// ```
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Truncate {
    /// The database, as in `read_table`.
    url: Url,
    /// The tables, each as `name` or `schema.name`.
    #[serde(default)]
    #[schemars(extend("type" = ["array", "string"]))]
    tables: Vec<String>,
    /// Whether each result row names one more: its first field the table, and a second the schema.
    #[serde(default)]
    from_rows: bool,
    /// Takes names as Kettle does.
    #[serde(default)]
    lenient: bool,
}

impl Truncate {
    /// Empties these tables.
    pub fn new(
        url: impl Into<String>,
        tables: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        Self { url: Url(url.into()), tables: strings(tables), from_rows: false, lenient: false }
    }

    async fn names(&self, context: &Context, address: &Address) -> Result<Vec<TableName>> {
        let mut names =
            self.tables.iter().map(|it| context.expand(it)).collect::<Result<Vec<_>>>()?;
        if self.from_rows {
            for row in context.results.rows.texts().await? {
                let part = |at: usize| row.get(at)?.as_deref().filter(|it| !it.is_empty());
                names.extend(
                    part(0).map(|table| {
                        part(1).map_or(table.to_owned(), |it| format!("{it}.{table}"))
                    }),
                );
            }
        }
        names.iter().map(|name| table_name(name, address, self.lenient)).collect()
    }
}

#[async_trait]
impl Entry for Truncate {
    async fn run(&self, context: &mut Context) -> Result<bool> {
        let address = address(&self.url, context)?;
        let names = self.names(context, &address).await?;
        let statements = Vec::from_iter(names.iter().flat_map(|name| name.emptying(true)));
        context.spawn(run_alone(address, statements, context.cancellation_token())).await?;
        Ok(true)
    }

    async fn check(&self, context: &mut Context) -> Result<()> {
        self.names(context, &address(&self.url, context)?).await.map(drop)
    }
}

pub(super) fn address(url: &Url, context: &Context) -> Result<Address> {
    Address::parse(&context.expand_code(&url.0)?)
}

pub(super) fn table_name(name: &str, address: &Address, is_lenient: bool) -> Result<TableName> {
    TableName::read(name, address.dialect, is_lenient)
}
