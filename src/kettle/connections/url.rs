//! From what JDBC is told to a native URL.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::definition::Definition;
use super::{System, password};
use crate::error::{Error, Result};
use crate::kettle::xml::{Xml, unset_variable, unsupported, verbatim};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// Drivers' options that only tune them, or that ask for what we do anyway.
const HARMLESS: &str = "allowloadlocalinfile allowmultiqueries allowpublickeyretrieval \
    assumeminserverversion autoreconnect binarytransfer busy_timeout cacheprepstmts \
    characterencoding charactersetresults charset connecttimeout connectiontimezone \
    date_string_format defaultfetchsize defaultrowfetchsize enabledtlsprotocols \
    failoverreadonly interactiveclient jdbccomplianttruncation logintimeout loglevel \
    maxallowedpacket maxreconnects nettimeoutforstreamingresults preparethreshold \
    prepstmtcachesize prepstmtcachesqllimit protocolversion rewritebatchedinserts \
    rewritebatchedstatements servertimezone sockettimeout sslfactory stringtype tcpkeepalive \
    usecompression usecursorfetch usejdbccomplianttimezoneshift uselegacydatetimecode \
    useoldaliasmetadatabehavior useserverprepstmts usetimezone useunicode \
    verifyservercertificate zerodatetimebehavior";

/// Two templates, and between them what must not be shown.
#[derive(Default)]
pub struct Url {
    pub system: System,
    pub before: String,
    pub secret: String,
    pub after: String,
}

type Options = Vec<(String, String)>;

impl System {
    /// By Kettle's type, or by the scheme of a URL.
    fn named(name: &str) -> Self {
        match &*name.to_lowercase() {
            "postgresql" | "postgres" | "greenplum" | "redshift" | "cockroachdb" => Self::Postgres,
            "mysql" | "mariadb" | "infobright" | "infinidb" => Self::MySql,
            "sqlite" => Self::Sqlite,
            _ => Self::Other,
        }
    }
}

impl Url {
    /// One that the user has given. The SQL for each new session still holds for the same system.
    pub fn redirected(xml: Xml, url: &str, definition: Option<&Definition>) -> Self {
        let system = System::named(url.split(':').next().unwrap_or_default());
        let mut url = url.to_owned();
        let own =
            definition.filter(|it| System::named(&it.kind) == system && system != System::Other);
        let sql = own.map(|it| xml.substitute(it.attribute("SQL_CONNECT"))).unwrap_or_default();
        if !sql.trim().is_empty() && !url.contains("on_connect=") {
            url += &format!(
                "{}on_connect={}",
                if url.contains('?') { '&' } else { '?' },
                escaped(&sql)
            );
        }
        let whole = |secret: &str| Self { system, secret: secret.to_owned(), ..Self::default() };
        match url.rsplit_once('@').filter(|_| system != System::Sqlite) {
            _ if system == System::Other || url.contains("password=") => whole(&url),
            Some((login, place)) if let Some((at, _)) = login.match_indices(':').nth(1) => Self {
                before: verbatim(&login[..=at]),
                after: verbatim(&format!("@{place}")),
                ..whole(&login[at + 1..])
            },
            _ => Self { before: verbatim(&url), ..whole("") },
        }
    }

    /// The message of an error that is not known yet follows the connection's name.
    pub fn defined(xml: Xml, definition: &Definition) -> Result<Self> {
        let need = |what: String| Err(Error::not_known_yet(what));
        let mut it = definition.clone();
        match &*it.access.to_uppercase() {
            "JNDI" => return need("is not in simple-jndi/jdbc.properties".into()),
            "ODBC" => return need("goes through ODBC".into()),
            _ if it.has_tunnel => return need("goes through an SSH tunnel".into()),
            _ if !it.url.is_empty() => it.take_url(xml)?,
            _ => {}
        }
        let system = System::named(&it.kind);
        if system == System::Other {
            return need(format!("is to {}, for which there is no driver but ODBC", it.kind));
        }
        if it.attribute("IS_CLUSTERED") == "Y" {
            return Err(unsupported("a clustered connection"));
        }
        let prefix = format!("EXTRA_OPTION_{}.", definition.kind);
        let options = definition.attributes.iter().filter_map(|(code, value)| {
            Some((code.strip_prefix(&prefix)?.to_owned(), value.clone()))
        });
        let options = it.native_options(xml, options.collect())?;
        if system == System::Sqlite {
            known(xml, &it.database);
            let before = format!("sqlite:{}{options}", xml.path_of(&it.database));
            return Ok(Self { system, before, ..Self::default() });
        }
        let scheme = if system == System::Postgres { "postgres" } else { "mysql" };
        let secret = escaped(&password(xml, &it.password));
        let colon = if secret.is_empty() { "" } else { ":" };
        let host = match it.host.trim() {
            "" => "localhost".to_owned(),
            host if host.starts_with('[') => verbatim(host),
            host => part(xml, host),
        };
        let port = match it.port.trim() {
            "" | "-1" => String::new(),
            port => format!(":{}", part(xml, port)),
        };
        Ok(Self {
            system,
            before: format!("{scheme}://{}{colon}", part(xml, &it.user)),
            secret,
            after: format!("@{host}{port}/{}{options}", part(xml, &it.database)),
        })
    }
}

impl Definition {
    /// Fills in the parts of its JDBC URL. Its options stay after the database's name.
    fn take_url(&mut self, xml: Xml) -> Result<()> {
        let url = xml.substitute(&self.url);
        let Some((kind, rest)) = url.trim().strip_prefix("jdbc:").and_then(|it| it.split_once(':'))
        else {
            return Err(Error::not_known_yet("has no JDBC URL"));
        };
        self.kind = kind.to_owned();
        self.database = rest.to_owned();
        (self.host, self.port) = Default::default();
        if let Some(rest) = rest.strip_prefix("//").filter(|_| kind != "sqlite") {
            let (server, database) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
            if server.contains([',', '@']) {
                return Err(Error::not_known_yet("has a JDBC URL that names no single host"));
            }
            let (host, port) =
                server.rsplit_once(':').filter(|it| !it.1.ends_with(']')).unwrap_or((server, ""));
            (self.host, self.port) = (host.to_owned(), port.to_owned());
            self.database = database.trim_start_matches('/').to_owned();
        }
        Ok(())
    }

    /// The end of a native URL. People also write a driver's options after the database's name.
    fn native_options(&mut self, xml: Xml, mut given: Options) -> Result<String> {
        if let Some((database, options)) = self.database.clone().split_once('?') {
            let options = options.split('&').filter_map(|it| it.split_once('='));
            let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
            given.extend(options.map(|(name, value)| (name.to_owned(), decoded(value))));
            self.database = database.to_owned();
        }
        // Kettle writes the first of these for an option without a value.
        given.retain(|(_, value)| !["><EMPTY><", ""].contains(&value.trim()));
        let has = |name: &str, wanted: &str| {
            given.iter().any(|it| it.0.eq_ignore_ascii_case(name) && it.1.ends_with(wanted))
        };
        let (mut options, mut sql) = (indexmap::IndexMap::new(), Vec::new());
        for (name, text) in &given {
            let value = || xml.substitute(text);
            let mut tls = |mode: &str| _ = options.entry("sslmode").or_insert(mode.to_owned());
            match &*name.to_lowercase() {
                "user" => self.user.clone_from(text),
                "password" => self.password.clone_from(text),
                "ssl" | "usessl" if value() == "false" => tls("disable"),
                "requiressl" if value() == "false" => {}
                "ssl" if has("sslfactory", "NonValidatingFactory") => tls("require"),
                "ssl" => tls("verify-full"),
                "usessl" | "requiressl" if has("verifyServerCertificate", "true") => {
                    tls("verify-full")
                }
                "usessl" | "requiressl" => tls("require"),
                "sslmode" => _ = options.insert("sslmode", tls_mode(&value())),
                "sslrootcert" => _ = options.insert("sslrootcert", xml.local_path_of(text)),
                "applicationname" => _ = options.insert("application_name", value()),
                "options" => _ = options.insert("options", value()),
                "currentschema" | "searchpath" => {
                    sql.push(format!("SET search_path TO {}", value()))
                }
                "sessionvariables" => sql.push(format!("SET {}", value())),
                "foreign_keys" | "journal_mode" | "synchronous" => {
                    sql.push(format!("PRAGMA {name} = {}", value()))
                }
                lower if HARMLESS.split_whitespace().any(|it| it == lower) => {}
                // It may be the rest of a password that has `&` in it.
                _ if has("password", "") => return Err(unsupported("an option of the connection")),
                _ => return Err(unsupported(format_args!("the connection's option `{name}`"))),
            }
        }
        sql.push(xml.substitute(self.attribute("SQL_CONNECT")));
        sql.retain(|it| !it.trim().is_empty());
        options.extend((!sql.is_empty()).then(|| ("on_connect", sql.join(";"))));
        let marks = std::iter::once('?').chain(std::iter::repeat('&'));
        let options = options.iter().zip(marks);
        Ok(options
            .map(|((name, value), mark)| format!("{mark}{name}={}", escaped(value)))
            .collect())
    }
}

/// libpq's word for PostgreSQL's or MySQL's.
fn tls_mode(mode: &str) -> String {
    match &*mode.to_lowercase() {
        "disabled" => "disable",
        "preferred" | "allow" => "prefer",
        "required" | "trust" => "require",
        "verify_ca" => "verify-ca",
        "verify_identity" => "verify-full",
        other => other,
    }
    .to_owned()
}

/// A template for a part of a URL. Variables stay only if their values need no escapes.
fn part(xml: Xml, text: &str) -> String {
    let value = known(xml, text);
    if escaped(&value) == value { xml.template_of(text) } else { escaped(&xml.substitute(text)) }
}

/// The text's value. No database can be found by a variable that has none.
fn known(xml: Xml, text: &str) -> String {
    let value = xml.scope().substitute(text).unwrap_or_default();
    value.unset.iter().for_each(|name| xml.report("", unset_variable(name)));
    value.text
}

fn escaped(text: &str) -> String {
    utf8_percent_encode(text, ESCAPED).to_string()
}
