//! How to reach a cluster, as librdkafka's properties.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;
use rdkafka::config::{ClientConfig, RDKafkaLogLevel};
use rdkafka::error::KafkaError;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::error::{Error, Result};
use crate::row::format::quoted;
use crate::step::{Binder, Setting};
use crate::steps::TimeSpan;

/// The properties that cannot be passed through, under all their names, and why.
const RESERVED: [(&[&str], &str); 7] = [
    (&["bootstrap.servers", "metadata.broker.list"], "use `brokers`"),
    (
        &[
            "security.protocol",
            "sasl.mechanism",
            "sasl.mechanisms",
            "sasl.username",
            "sasl.password",
        ],
        "use `tls`, `user`, `password` and `mechanism`",
    ),
    (&["message.timeout.ms", "delivery.timeout.ms"], "use `timeout`"),
    (&["auto.offset.reset"], "use `start` and `skip_lost`"),
    (
        &["enable.auto.commit", "auto.commit.enable", "enable.partition.eof"],
        "the step keeps its own offsets, in the checkpoint",
    ),
    (
        &["acks", "request.required.acks", "enable.idempotence", "transactional.id"],
        "without its own setting, the step could lose or repeat messages",
    ),
    (&["plugin.library.paths"], "plug-ins are not loaded"),
];

/// How a Kafka step logs in to its brokers, and how long it waits for them.
///
/// ```
/// use samovar::steps::{KafkaConnection, SaslMechanism};
///
/// let connection = KafkaConnection::new()
///     .login("etl", "${env.KAFKA_PASSWORD}")
///     .mechanism(SaslMechanism::ScramSha512)
///     .property("compression.type", "zstd");
/// ```
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[must_use]
pub struct KafkaConnection {
    /// The user for SASL.
    user: Option<String>,
    /// That user's password.
    password: Option<String>,
    /// How the password is proven. By default, `PLAIN`.
    mechanism: Option<SaslMechanism>,
    /// Whether to use TLS. By default, if there is a user or any of the three files.
    tls: Option<bool>,
    /// A PEM file of the certificates to trust, in place of the system's.
    ca_file: Option<String>,
    /// A PEM file of the client's certificate.
    cert_file: Option<String>,
    /// A PEM file of that certificate's key.
    key_file: Option<String>,
    /// How long the brokers may be away before the run fails. By default, `1m`.
    timeout: Option<Setting<TimeSpan>>,
    /// Other properties of librdkafka.
    properties: IndexMap<String, String>,
}

/// How a password is proven to a Kafka broker.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum SaslMechanism {
    /// It is sent as it is.
    #[serde(rename = "PLAIN")]
    Plain,
    /// By a challenge, with SHA-256.
    #[serde(rename = "SCRAM-SHA-256")]
    ScramSha256,
    /// By a challenge, with SHA-512.
    #[serde(rename = "SCRAM-SHA-512")]
    ScramSha512,
}

/// A topic, and how to reach it.
pub(super) struct Topic {
    pub name: String,
    pub brokers: String,
    pub timeout: Duration,
    config: ClientConfig,
}

impl KafkaConnection {
    /// Without TLS or a log-in.
    pub fn new() -> Self {
        Self::default()
    }

    /// Logs in with SASL, over TLS.
    pub fn login(self, user: impl Into<String>, password: impl Into<String>) -> Self {
        Self { user: Some(user.into()), password: Some(password.into()), ..self }
    }

    /// Sets how the password is proven.
    pub fn mechanism(self, mechanism: SaslMechanism) -> Self {
        Self { mechanism: Some(mechanism), ..self }
    }

    /// Turns TLS on or off.
    pub fn tls(self, tls: bool) -> Self {
        Self { tls: Some(tls), ..self }
    }

    /// Trusts only the certificates in this PEM file.
    pub fn ca_file(self, path: impl Into<String>) -> Self {
        Self { ca_file: Some(path.into()), ..self }
    }

    /// Shows the brokers a certificate. Both paths are of PEM files.
    pub fn certificate(self, cert_file: impl Into<String>, key_file: impl Into<String>) -> Self {
        Self { cert_file: Some(cert_file.into()), key_file: Some(key_file.into()), ..self }
    }

    /// Sets how long the brokers may be away.
    pub fn timeout(self, time: impl Into<Setting<TimeSpan>>) -> Self {
        Self { timeout: Some(time.into()), ..self }
    }

    /// Sets a property of librdkafka.
    pub fn property(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.properties.insert(name.into(), value.into());
        self
    }

    /// Checks the settings, and connects to nothing.
    pub(super) fn bind(&self, brokers: &str, topic: &str, binder: &Binder) -> Result<Arc<Topic>> {
        let (brokers, name) = (binder.expand(brokers)?, binder.expand(topic)?);
        let is_legal = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
        if !(1..250).contains(&name.len()) || !name.bytes().all(is_legal) {
            return Err(Error::invalid(format!("{} is not the name of a topic", quoted(&name)))
                .about(topic)
                .help("a name has only letters, digits, `.`, `_` and `-`"));
        }
        if brokers.trim().is_empty() || brokers.contains(['/', '@']) {
            return Err(
                Error::invalid("`brokers` must be like host:9092,other:9092").about("brokers")
            );
        }
        let timeout = self.timeout.clone().unwrap_or("1m".into()).duration(binder, "timeout")?;
        let mut config = ClientConfig::new();
        config.set_log_level(RDKafkaLogLevel::Debug).set("bootstrap.servers", &brokers);
        self.secure(&mut config, binder)?;
        for (name, value) in &self.properties {
            // librdkafka also knows a topic's properties with this prefix.
            let plain = name.trim_start_matches("topic.");
            if let Some((_, why)) = RESERVED.iter().find(|(names, _)| names.contains(&plain)) {
                let error = Error::invalid(format!("the property `{name}` cannot be set"));
                return Err(error.about(name).help(*why));
            }
            config.set(name, binder.expand(value)?);
        }
        config.create_native_config().map_err(|error| match error {
            // The error's own text has the value.
            KafkaError::ClientConfig(_, why, name, _) => Error::invalid(why).about(name),
            _ => Error::invalid("a setting of the connection holds a null character"),
        })?;
        Ok(Arc::new(Topic { name, brokers, timeout, config }))
    }

    fn secure(&self, config: &mut ClientConfig, binder: &Binder) -> Result<()> {
        let has_files = self.ca_file.is_some() || self.cert_file.is_some();
        let uses_tls = self.tls.unwrap_or(has_files || self.user.is_some());
        let mistakes = [
            (self.user.is_some() != self.password.is_some(), "`user` and `password` go together"),
            (self.user.is_none() && self.mechanism.is_some(), "`mechanism` needs a `user`"),
            (
                self.cert_file.is_some() != self.key_file.is_some(),
                "`cert_file` and `key_file` go together",
            ),
            (has_files && !uses_tls, "a certificate needs `tls`"),
        ];
        Error::all(
            mistakes.iter().filter(|it| it.0).map(|it| Error::invalid(it.1).about("connection")),
        )?;
        let protocols =
            if self.user.is_some() { ["sasl_plaintext", "sasl_ssl"] } else { ["plaintext", "ssl"] };
        config.set("security.protocol", protocols[usize::from(uses_tls)]);
        if self.user.is_some() {
            let mechanism = match self.mechanism {
                None | Some(SaslMechanism::Plain) => "PLAIN",
                Some(SaslMechanism::ScramSha256) => "SCRAM-SHA-256",
                Some(SaslMechanism::ScramSha512) => "SCRAM-SHA-512",
            };
            config.set("sasl.mechanism", mechanism);
        }
        // The OpenSSL that is built in does not know where this system keeps its certificates.
        if cfg!(unix) && uses_tls && !self.properties.contains_key("ssl.ca.pem") {
            config.set("ssl.ca.location", "probe");
        }
        for (name, option) in [
            ("sasl.username", &self.user),
            ("sasl.password", &self.password),
            ("ssl.ca.location", &self.ca_file),
            ("ssl.certificate.location", &self.cert_file),
            ("ssl.key.location", &self.key_file),
        ] {
            if let Some(value) = option {
                config.set(name, binder.expand(value)?);
            }
        }
        Ok(())
    }
}

impl Topic {
    /// The user's properties, and these where the user has set none.
    pub fn config(&self, defaults: &[(&str, &str)]) -> ClientConfig {
        let mut config = self.config.clone();
        let shared = [("client.id", "samovar"), ("allow.auto.create.topics", "false")];
        for (name, value) in shared.iter().chain(defaults) {
            if config.get(name).is_none() {
                config.set(*name, *value);
            }
        }
        config
    }

    /// A numeric property that the user has set.
    pub fn number(&self, name: &str) -> Option<u64> {
        self.config.get(name)?.parse().ok()
    }
}

/// A property may be a secret too.
impl fmt::Debug for KafkaConnection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KafkaConnection").field("user", &self.user).finish_non_exhaustive()
    }
}
