//! The database steps. Each case is written once, and runs on every kind of database.

/// Makes a test of each function for each kind of database.
macro_rules! on_every_database {
    ($($case:ident),* $(,)?) => {
        #[cfg(feature = "sqlite")]
        on_every_database!(@tests sqlite, Sqlite, [cfg(test)], $($case)*);
                #[cfg(all(feature = "odbc", feature = "postgres"))]
        on_every_database!(@tests servers_odbc, Odbc, [ignore = "needs PostgreSQL and its ODBC driver"], $($case)*);
        on_the_servers!($($case),*);
    };
    (@tests $module:ident, $kind:ident, [$attribute:meta], $($case:ident)*) => {
        mod $module {$(
            #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
            #[$attribute]
            async fn $case() {
                let database = crate::databases::Database::new(crate::databases::Kind::$kind).await;
                crate::engine::support::finishes(super::$case(&database)).await;
                database.remove().await;
            }
        )*}
    };
}

macro_rules! on_the_servers {
    ($($case:ident),* $(,)?) => {
        #[cfg(feature = "postgres")]
        on_every_database!(@tests servers_postgres, Postgres, [ignore = "needs PostgreSQL"], $($case)*);
        #[cfg(feature = "mysql")]
        on_every_database!(@tests servers_mariadb, MariaDb, [ignore = "needs MariaDB"], $($case)*);
    };
}

mod dimensions;
mod interruptions;
mod leniency;
mod looking_up;
mod mistakes;
#[cfg(any(feature = "mysql", feature = "postgres"))]
mod pooling;
mod reading;
mod resuming;
#[cfg(any(feature = "mysql", feature = "postgres"))]
mod sessions;
mod transactions;
mod values;
mod writing;

#[cfg(all(feature = "cli", feature = "sqlite"))]
mod command_line;
#[cfg(all(feature = "cli", any(feature = "mysql", feature = "postgres")))]
mod kettle;
#[cfg(all(feature = "cli", unix))]
mod kills;
mod log_tables;
#[cfg(all(feature = "mysql", feature = "postgres"))]
mod servers;

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use samovar::steps::{ExecuteSql, ReadTable};
use samovar::{Report, Transformation};

use crate::engine::support::table;
use crate::files::Folder;
use crate::servers::{LOGIN, MARIADB, PASSWORD, POSTGRES, Shared};

#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(dead_code)] // It depends on the features.
pub enum Kind {
    Sqlite,
    Postgres,
    MariaDb,
    /// PostgreSQL again.
    Odbc,
}

/// An empty database for one test.
pub struct Database {
    pub kind: Kind,
    pub url: String,
    pub folder: Folder,
    /// The statement that removes it.
    removal: Option<String>,
    _server: Option<Shared>,
}

impl Database {
    pub async fn new(kind: Kind) -> Self {
        let server = match kind {
            Kind::Sqlite => None,
            Kind::Postgres | Kind::Odbc => Some(POSTGRES.shared().await),
            Kind::MariaDb => Some(MARIADB.shared().await),
        };
        let database = Self::on(kind, server.as_deref().unwrap_or_default()).await;
        Self { _server: server, ..database }
    }

    /// For a test that holds the server itself.
    pub async fn on(kind: Kind, server: &str) -> Self {
        static MADE: AtomicU32 = AtomicU32::new(0);
        let name = format!("test_{}_{}", std::process::id(), MADE.fetch_add(1, Relaxed));
        let folder = Folder::new();
        let (url, removal) = match kind {
            Kind::Sqlite => (format!("sqlite:{}", folder.path("test.db").display()), None),
            Kind::Postgres => (
                format!("{server}?application_name={name}&options=-csearch_path%3D{name}"),
                Some(format!("DROP SCHEMA IF EXISTS {name} CASCADE")),
            ),
            Kind::Odbc => {
                let port = server.rsplit([':', '/']).nth(1).unwrap();
                let url = format!(
                    "odbc:Driver=PostgreSQL Unicode;Server=localhost;Port={port};Database=samovar;\
                     Uid={LOGIN};Pwd={PASSWORD};BoolsAsChar=0;UseDeclareFetch=1;\
                     ConnSettings=SET search_path TO {name}"
                );
                (url, Some(format!("DROP SCHEMA IF EXISTS {name} CASCADE")))
            }
            Kind::MariaDb => (
                format!("{}/{name}", server.rsplit_once('/').unwrap().0),
                Some(format!("DROP SCHEMA IF EXISTS {name}")),
            ),
        };
        if let Some(removal) = &removal {
            let create = ExecuteSql::new(server, removal).then(format!("CREATE SCHEMA {name}"));
            Transformation::new("test").step("create", create).run().await.unwrap();
        }
        let database = Self { kind, url, folder, removal, _server: None };
        if kind == Kind::Odbc {
            database.execute(&["CREATE DOMAIN blob AS bytea"]).await;
        }
        database
    }

    pub async fn remove(self) {
        if let Some(removal) = &self.removal {
            self.execute(&[removal]).await;
        }
    }

    /// The one of three for SQLite, PostgreSQL and MariaDB.
    pub fn pick<T>(&self, [sqlite, postgres, mariadb]: [T; 3]) -> T {
        match self.kind {
            Kind::Sqlite => sqlite,
            Kind::Postgres | Kind::Odbc => postgres,
            Kind::MariaDb => mariadb,
        }
    }

    /// Its URL with one more option.
    pub fn url_with(&self, option: &str) -> String {
        format!("{}{}{option}", self.url, if self.url.contains('?') { '&' } else { '?' })
    }

    /// Its URL, for a session that waits so long for a lock.
    pub fn impatient(&self, seconds: u32) -> String {
        match self.kind {
            Kind::Odbc => format!("{};pqopt={{options=-clock_timeout={seconds}s}}", self.url),
            _ => self.url_with(&format!("lock_timeout={seconds}")),
        }
    }

    pub async fn execute(&self, sql: &[&str]) {
        let step =
            sql[1..].iter().fold(ExecuteSql::new(&self.url, sql[0]), |it, sql| it.then(*sql));
        Transformation::new("test").step("sql", step).run().await.unwrap();
    }

    /// The rows of a query, each joined by commas.
    pub async fn rows(&self, query: &str) -> Vec<String> {
        let read = Transformation::new("test").step("read", ReadTable::query(&self.url, query));
        table(&read).await.split_off(1)
    }

    /// A transformation in which `$db` stands for the option `url`.
    pub fn load(&self, steps: &str) -> Transformation {
        let yaml = format!("steps:{}", steps.replace("$db", "url: '${db}'"));
        self.folder.load(&yaml).unwrap().set_var("db", &self.url)
    }

    pub async fn run(&self, steps: &str) -> Report {
        self.load(steps).run().await.unwrap()
    }

    /// Fills a table `numbers` whose key `n` counts from 1.
    pub async fn numbers(&self, count: u64) {
        self.run(&format!(
            " [generate: {count}, write_table: {{ $db, table: numbers, create: true, keys: [n] }}]"
        ))
        .await;
    }
}
