//! Where a database is. No message or `Debug` output here shows a password.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::time::timeout;

use super::dialect::Place;
use super::pool::PATIENCE;
use super::{Connection, Dialect, Lease, Pool};
use crate::error::{Error, NO_TABLE, Result};

const DIALECTS: &[&Dialect] = &[
    #[cfg(feature = "sqlite")]
    &super::sqlite::DIALECT,
    #[cfg(feature = "postgres")]
    &super::postgres::DIALECT,
    #[cfg(feature = "mysql")]
    &super::mysql::DIALECT,
    #[cfg(feature = "odbc")]
    &super::odbc::DIALECT,
];

/// A URL as the user wrote it.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(transparent)]
#[schemars(inline, description = "")]
pub(crate) struct Url(pub String);

impl fmt::Debug for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Url(…)")
    }
}

/// What a connection is for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Access {
    Read,
    Write,
    /// Also makes the database, if it is a file.
    Create,
}

/// A URL that has been checked.
#[derive(Clone)]
pub(crate) struct Address {
    pub dialect: &'static Dialect,
    /// A file, a name on a server, or a connection string, which may hold a password.
    pub(super) database: String,
    pub(super) host: String,
    pub(super) port: u16,
    pub(super) user: String,
    pub(super) password: Option<String>,
    options: BTreeMap<String, String>,
    /// Zero for no limit.
    pub(super) lock_timeout: Duration,
    pub(super) connect_timeout: Duration,
    pub(super) tls: Tls,
    pub pool: Option<Pool>,
}

/// libpq's `sslmode`, from the least careful to the most.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Tls {
    Disable,
    Prefer,
    Require,
    VerifyAuthority,
    VerifyName,
}

/// The options of every database that is reached over the network.
const SERVER_OPTIONS: &[&str] =
    &["connect_timeout", "password", "sslcert", "sslkey", "sslmode", "sslrootcert", "user"];

impl Address {
    pub fn parse(url: &str) -> Result<Self> {
        Self::parse_parts(url).map_err(|error| error.about("url"))
    }

    fn parse_parts(url: &str) -> Result<Self> {
        let (scheme, rest) = url.split_once(':').unwrap_or_default();
        let Some(&dialect) = DIALECTS.iter().find(|it| it.schemes.contains(&scheme)) else {
            let known: Vec<_> = DIALECTS.iter().map(|it| it.example).collect();
            return Err(Error::invalid("`url` names no kind of database that this build has")
                .help(format!("write it like `{}`", known.join("` or `"))));
        };
        let mut address = Self {
            dialect,
            database: String::new(),
            host: String::new(),
            port: 0,
            user: String::new(),
            password: None,
            options: BTreeMap::new(),
            lock_timeout: Duration::ZERO,
            connect_timeout: Duration::ZERO,
            tls: Tls::Prefer,
            pool: None,
        };
        let (place, mut options) = rest.split_once('?').unwrap_or((rest, ""));
        match dialect.place {
            Place::File => address.database = place.strip_prefix("//").unwrap_or(place).to_owned(),
            Place::Server(port) => address.read_server(rest, place, port)?,
            Place::Source => (address.database, options) = (rest.to_owned(), ""),
        }
        address.read_options(options)?;
        Ok(address)
    }

    fn read_server(&mut self, whole: &str, place: &str, usual_port: u16) -> Result<()> {
        let malformed = || {
            Error::invalid(format!("`url` is not like `{}`", self.dialect.example))
                .help("in a name or a password, write @ / ? # % as %40 %2F %3F %23 %25")
        };
        // After such a character, a piece of the password would pass for another part.
        let mut past_host =
            whole.trim_start_matches('/').chars().skip_while(|it| !"/?".contains(*it));
        if whole.contains('#') || past_host.any(|it| it == '@') || !place.starts_with("//") {
            return Err(malformed());
        }
        let url = url::Url::parse(&format!("database:{place}")).map_err(|_| malformed())?;
        self.host = decoded(url.host_str().unwrap_or_default().trim_matches(['[', ']']))?;
        self.port = url.port().unwrap_or(usual_port);
        self.user = decoded(url.username())?;
        self.password = url.password().map(decoded).transpose()?;
        self.database = decoded(url.path().trim_start_matches('/'))?;
        Ok(())
    }

    fn read_options(&mut self, options: &str) -> Result<()> {
        let server = SERVER_OPTIONS.iter().filter(|_| self.dialect.is_server());
        let known =
            server.chain(self.dialect.options).chain(&["lock_timeout", "on_connect"]).copied();
        for option in options.split('&').filter(|it| !it.is_empty()) {
            let (name, value) = option.split_once('=').unwrap_or((option, ""));
            if !known.clone().any(|it| it == name) {
                // It may be the rest of a password that has `&` in it.
                let name = if self.options.contains_key("password") { "…" } else { name };
                return Err(Error::unknown("URL option", name, known));
            }
            self.options.insert(name.to_owned(), decoded(value)?);
        }
        self.password = self.options.remove("password").or(self.password.take());
        self.user = self.options.remove("user").unwrap_or_else(|| self.user.clone());
        self.host = self.options.remove("host").unwrap_or_else(|| self.host.clone());
        self.lock_timeout = self.seconds("lock_timeout", 60)?;
        self.connect_timeout = self.seconds("connect_timeout", 30)?;
        self.tls = self.read_tls()?;
        if self.dialect.is_server() && self.host.is_empty() {
            return Err(Error::invalid("`url` has no host")
                .help(format!("write it like `{}`", self.dialect.example)));
        }
        if self.dialect.place == Place::File && ["", ":memory:"].contains(&self.database.as_str()) {
            return Err(Error::invalid("`url` names no file")
                .help(format!("write it like `{}`", self.dialect.example)));
        }
        Ok(())
    }

    fn read_tls(&self) -> Result<Tls> {
        const MODES: [(&str, Tls); 5] = [
            ("disable", Tls::Disable),
            ("prefer", Tls::Prefer),
            ("require", Tls::Require),
            ("verify-ca", Tls::VerifyAuthority),
            ("verify-full", Tls::VerifyName),
        ];
        let is_system = self.option("sslrootcert") == Some("system");
        let name =
            self.option("sslmode").unwrap_or(if is_system { "verify-full" } else { "prefer" });
        let Some((_, mode)) = MODES.into_iter().find(|(known, _)| *known == name) else {
            return Err(Error::unknown("sslmode", name, MODES.map(|it| it.0)));
        };
        if self.option("sslcert").is_some() != self.option("sslkey").is_some() {
            return Err(Error::invalid("`sslcert` and `sslkey` go together"));
        }
        // Anyone can get a certificate from a public authority, for a name of their own.
        let trusts_anyone = mode == Tls::VerifyAuthority && self.authority().is_none();
        if trusts_anyone || is_system && mode != Tls::VerifyName {
            return Err(Error::invalid(format!("`sslmode={name}` needs a file as `sslrootcert`"))
                .help("for a public authority, use `sslmode=verify-full`"));
        }
        Ok(mode)
    }

    fn seconds(&self, name: &str, default: u16) -> Result<Duration> {
        let seconds = self.option(name).map_or(Ok(default), str::parse);
        let seconds = seconds
            .map_err(|_| Error::invalid(format!("`{name}` must be from 0 to 65535 seconds")))?;
        Ok(Duration::from_secs(seconds.into()))
    }

    pub(super) fn option(&self, name: &str) -> Option<&str> {
        self.options.get(name).map(String::as_str)
    }

    /// The file of the authorities that the server's certificate must come from.
    pub(super) fn authority(&self) -> Option<PathBuf> {
        self.option("sslrootcert").filter(|it| *it != "system").map(PathBuf::from)
    }

    /// Steps whose addresses have the same identity share a session. It must not be shown.
    pub fn identity(&self) -> String {
        let path = std::path::Path::new(&self.database);
        match self.dialect.place {
            Place::Server(_) => format!("{self} as {} with {:?}", self.user, self.options),
            Place::File if let Ok(path) = crate::formats::resolved(path) => {
                path.display().to_string()
            }
            _ => self.database.clone(),
        }
    }

    /// Whether it is a file that has not been made yet.
    pub fn is_missing(&self) -> bool {
        self.dialect.place == Place::File && matches!(std::fs::exists(&self.database), Ok(false))
    }

    /// Takes a connection from the pool if one there still answers, and else makes one.
    pub async fn connect(&self, access: Access) -> Result<Lease> {
        let home = self.pool.clone().map(|pool| (pool, (self.identity(), self.password.clone())));
        if let Some(mut connection) = home.as_ref().and_then(|(pool, login)| pool.take(login))
            && let Ok(Ok(())) = timeout(PATIENCE, self.configure(&mut *connection, access)).await
        {
            return Ok(Lease { connection, home });
        }
        Ok(Lease { connection: self.open(access).await?, home })
    }

    async fn configure(&self, connection: &mut dyn Connection, access: Access) -> Result<()> {
        connection.configure(self, access).await?;
        match self.option("on_connect") {
            Some(sql) => connection.run(sql).await,
            None => Ok(()),
        }
    }

    async fn open(&self, access: Access) -> Result<Box<dyn Connection>> {
        let connecting = async {
            let mut connection = (self.dialect.connect)(self, access).await?;
            self.configure(&mut *connection, access).await.map(|()| connection)
        };
        let connected = if self.dialect.is_server() && !self.connect_timeout.is_zero() {
            let silent =
                |_| Error::new(format!("no answer in {} seconds", self.connect_timeout.as_secs()));
            timeout(self.connect_timeout, connecting).await.map_err(silent).flatten()
        } else {
            connecting.await
        };
        connected.map_err(|error| {
            let error = if self.is_missing() { error.with_code(NO_TABLE) } else { error };
            error.prefixed(format_args!("cannot open {self}")).about("url")
        })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { dialect, host, port, database, .. } = self;
        match dialect.place {
            Place::File => f.write_str(database),
            Place::Server(_) => write!(f, "{}://{host}:{port}/{database}", dialect.schemes[0]),
            Place::Source => f.write_str("the ODBC data source"),
        }
    }
}

fn decoded(text: &str) -> Result<String> {
    let text = percent_decode_str(text).decode_utf8();
    Ok(text.map_err(|_| Error::invalid("`url` has a % escape that is not UTF-8"))?.into_owned())
}
