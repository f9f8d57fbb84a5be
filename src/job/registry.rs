//! The types of entry that a YAML file can name.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use super::Entry;
use super::entries::{Abort, Condition, Log, Run, Variables, Wait};
use super::yaml::{EntryOptions, FileOptions};
use crate::definition::yaml::Node;
use crate::definition::{self, Kind, Kinds, reference};
use crate::error::{Error, Result};

/// The types of entry that a job's file can name, and of step that its children can. By default,
/// the built-in ones.
///
/// ```
/// use samovar::job::{Context, Entry, Registry};
/// use samovar::{Result, async_trait};
///
/// /// Pages whoever is on call.
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct Page { team: String }
///
/// #[async_trait]
/// impl Entry for Page {
///     async fn run(&self, _: &mut Context) -> Result<bool> { Ok(true) }
/// }
///
/// let job = Registry::default().register::<Page>("page").parse("entries: [page: {team: data}]")?;
/// # Ok::<(), samovar::Error>(())
/// ```
#[derive(Clone)]
pub struct Registry {
    pub(super) kinds: Kinds<dyn Entry>,
    pub(super) steps: definition::Registry,
}

impl Default for Registry {
    fn default() -> Self {
        Self { kinds: Kinds::new(), steps: definition::Registry::default() }
            .builtin::<Run>("run", "file", "{ file: load.yaml, params: { day: '${day}' } }")
            .builtin::<Variables>("variables", None, "{ set: { stage: loading }, reach: root }")
            .builtin::<Condition>("condition", "test", "rows > 0 and '${mode}' = 'full'")
            .with_files()
            .builtin::<Wait>("wait", "time", "30s")
            .builtin::<Log>("log", "message", "loaded ${day}")
            .builtin::<Abort>("abort", "message", "the export is missing")
            .with_scripts()
            .with_databases()
            .builtin::<super::entries::Shell>(
                "shell",
                "script",
                r#"{ script: 'gzip "$1"', args: ['${row.path}'] }"#,
            )
            .with_mail()
    }
}

impl Registry {
    /// Lets files use `name` for entries of this type. Its doc comments become its reference.
    #[must_use]
    pub fn register<E: Entry + DeserializeOwned + JsonSchema>(mut self, name: &str) -> Self {
        self.kinds.insert(name.to_owned(), kind::<E>());
        self
    }

    /// Has the job's children read with these types of step.
    #[must_use]
    pub fn steps(self, steps: definition::Registry) -> Self {
        Self { steps, ..self }
    }

    /// The name of each type of entry.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.kinds.keys().map(String::as_str)
    }

    /// The reference for a type of entry, in Markdown.
    pub fn reference(&self, name: &str) -> Result<String> {
        let unknown = || Error::unknown("type of entry", name, self.names());
        Ok(reference::page(name, self.kinds.get(name).ok_or_else(unknown)?))
    }

    /// The JSON Schema of a job's file, for editors.
    pub fn json_schema(&self) -> serde_json::Value {
        let (file, entry) = (FileOptions::json_schema, EntryOptions::json_schema);
        reference::json_schema(file, "entries", entry, &self.kinds)
    }

    #[cfg(not(feature = "database"))]
    fn with_databases(self) -> Self {
        self
    }

    #[cfg(feature = "database")]
    fn with_databases(self) -> Self {
        use super::entries::{Query, Statements, TableExists, Truncate};
        self.builtin::<Statements>("sql", "url", "{ url: sqlite:shop.db, file: tables.sql }")
            .builtin::<Query>(
                "query",
                None,
                "{ url: sqlite:shop.db, table: orders, test: read > 0 }",
            )
            .builtin::<TableExists>("table_exists", None, "{ url: sqlite:shop.db, table: orders }")
            .builtin::<Truncate>("truncate", None, "{ url: sqlite:shop.db, tables: [orders] }")
    }

    fn with_scripts(self) -> Self {
        let registry = self;
        #[cfg(feature = "kettle")]
        let registry =
            registry.builtin::<super::entries::Script>("script", "code", "rows.length > 0");
        registry
    }

    fn with_mail(self) -> Self {
        let registry = self;
        #[cfg(feature = "mail")]
        let registry = registry.builtin::<super::entries::Mail>(
            "mail",
            None,
            "{ server: smtp.example.com, from: etl@example.com, to: data@example.com, subject: late }",
        );
        registry
    }

    fn with_files(self) -> Self {
        use super::entries::{
            AddFiles, CompareFiles, CopyFiles, CreateFolder, DeleteFiles, TestFiles, Unzip,
            WaitForFile, WriteFile, Zip,
        };
        self.builtin::<TestFiles>("test_files", "path", "{ path: inbox, test: files > 0 }")
            .builtin::<WaitForFile>("wait_for_file", "path", "{ path: inbox/ready, at_most: 2h }")
            .builtin::<CompareFiles>("compare_files", None, "{ path: new.csv, with: old.csv }")
            .builtin::<AddFiles>("add_files", "path", "out/report.xlsx")
            .builtin::<CopyFiles>("copy_files", None, "{ path: inbox, to: done, remove: true }")
            .builtin::<DeleteFiles>("delete_files", "path", "{ path: work, folder: true }")
            .builtin::<CreateFolder>("create_folder", "path", "out/reports")
            .builtin::<WriteFile>("write_file", "path", "{ path: out/ready, text: done }")
            .builtin::<Zip>("zip", None, "{ path: out, to: out.zip }")
            .builtin::<Unzip>("unzip", None, "{ path: orders.zip, to: work }")
    }

    fn builtin<E: Entry + DeserializeOwned + JsonSchema>(
        mut self,
        name: &str,
        short: impl Into<Option<&'static str>>,
        example: &'static str,
    ) -> Self {
        let kind = Kind { short: short.into(), example: Some(example), ..kind::<E>() };
        self.kinds.insert(name.to_owned(), kind);
        self
    }
}

fn kind<E: Entry + DeserializeOwned + JsonSchema>() -> Kind<dyn Entry> {
    let load = |node: &Node| Ok(Arc::new(node.read::<E>()?) as _);
    Kind { short: None, example: None, load, schema: E::json_schema }
}
