//! Makes a client from the `AWS_…` variables.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use object_store::aws::AmazonS3Builder;
use object_store::{BackoffConfig, Certificate, ClientOptions, RetryConfig};
use tokio::runtime::Handle;

use super::{Bucket, Patience, Variable};
use crate::error::{Error, Result};

const KEY_ID: &str = "AWS_ACCESS_KEY_ID";
const SECRET_KEY: &str = "AWS_SECRET_ACCESS_KEY";
const TOKEN: &str = "AWS_SESSION_TOKEN";
const SKIP_SIGNATURE: &str = "AWS_SKIP_SIGNATURE";
const WEB_IDENTITY: [&str; 2] = ["AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_ROLE_ARN"];
const TASK_ROLE: [&str; 1] = ["AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"];
const POD_IDENTITY: [&str; 2] =
    ["AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"];
const NO_METADATA: &str = "AWS_EC2_METADATA_DISABLED";
/// In the order of their precedence.
const ENDPOINTS: [&str; 3] = ["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"];
const REGIONS: [&str; 2] = ["AWS_REGION", "AWS_DEFAULT_REGION"];
const CA_BUNDLE: &str = "AWS_CA_BUNDLE";
const MAX_ATTEMPTS: &str = "AWS_MAX_ATTEMPTS";
/// What `object_store` takes as it is.
const OTHERS: [&str; 5] = [
    "AWS_ROLE_SESSION_NAME",
    "AWS_VIRTUAL_HOSTED_STYLE_REQUEST",
    "AWS_REQUEST_PAYER",
    "AWS_SERVER_SIDE_ENCRYPTION",
    "AWS_SSE_KMS_KEY_ID",
];

/// The variables that are set and not empty.
struct Settings(BTreeMap<&'static str, String>);

/// It contacts nothing. Blocks.
pub(super) fn connect(bucket: &str, variable: &Variable, patience: Patience) -> Result<Bucket> {
    let settings = Settings::read(variable);
    let (timeout, retry_timeout) = match patience {
        Patience::Short => (Duration::from_secs(30), Duration::from_secs(60)),
        Patience::Long => (Duration::from_secs(300), Duration::from_secs(600)),
    };
    let (init_backoff, max_backoff) = (Duration::from_millis(300), Duration::from_secs(5));
    let backoff = BackoffConfig { init_backoff, max_backoff, ..BackoffConfig::default() };
    let retries = RetryConfig { backoff, max_retries: settings.attempts()? - 1, retry_timeout };
    let endpoint = settings.endpoint()?;
    let is_plain = endpoint.is_some_and(|it| it.starts_with("http://"));
    let options = ClientOptions::new().with_timeout(timeout).with_allow_http(is_plain);
    let options =
        settings.certificates()?.into_iter().fold(options, ClientOptions::with_root_certificate);

    let mut builder = AmazonS3Builder::new().with_bucket_name(bucket).with_retry(retries);
    builder = endpoint
        .into_iter()
        .fold(builder.with_client_options(options), AmazonS3Builder::with_endpoint);
    builder = settings.region()?.into_iter().fold(builder, AmazonS3Builder::with_region);
    for name in settings.credentials()?.iter().chain(&OTHERS) {
        if let Some(value) = settings.header(name)? {
            builder =
                builder.with_config(name.to_lowercase().parse().map_err(Error::caused_by)?, value);
        }
    }
    let store = builder.build().map_err(|why| Error::invalid(format!("cannot use S3: {why}")))?;
    let secrets = [SECRET_KEY, TOKEN].iter().filter_map(|name| settings.0.get(name).cloned());
    Ok(Bucket { store: Arc::new(store), secrets: secrets.collect(), runtime: Handle::current() })
}

impl Settings {
    /// Settings that belong together come all from the transformation or all from the environment,
    /// so that one's key is never sent with the other's token.
    fn read(variable: &Variable) -> Self {
        let keys = [KEY_ID, SECRET_KEY, TOKEN, SKIP_SIGNATURE, NO_METADATA];
        let credentials = [&keys[..], &WEB_IDENTITY, &TASK_ROLE, &POD_IDENTITY].concat();
        let singles = OTHERS.chunks(1).chain([&[CA_BUNDLE][..], &[MAX_ATTEMPTS]]);
        let mut values = BTreeMap::new();
        for group in [&credentials[..], &ENDPOINTS, &REGIONS].into_iter().chain(singles) {
            let is_own = group.iter().any(|name| variable(name).is_some());
            for &name in group {
                let value = if is_own { variable(name) } else { std::env::var(name).ok() };
                let value = value.map(|it| it.trim().to_owned()).filter(|it| !it.is_empty());
                values.extend(value.map(|value| (name, value)));
            }
        }
        Self(values)
    }

    fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    fn header(&self, name: &str) -> Result<Option<&str>> {
        match self.get(name) {
            Some(value) if value.contains(char::is_control) => {
                Err(Error::invalid(format!("`{name}` has a control character")))
            }
            value => Ok(value),
        }
    }

    /// The variables that say who we are. Given none, `object_store` asks the instance's metadata
    /// service, so that takes the user's word.
    fn credentials(&self) -> Result<&'static [&'static str]> {
        let says = |name, word| self.get(name).is_some_and(|it| it.eq_ignore_ascii_case(word));
        if says(SKIP_SIGNATURE, "true") {
            return Ok(&[SKIP_SIGNATURE]);
        }
        let kinds: [&'static [&'static str]; 4] =
            [&[KEY_ID, SECRET_KEY, TOKEN], &WEB_IDENTITY, &TASK_ROLE, &POD_IDENTITY];
        for names in kinds {
            let Some(given) = names.iter().find(|name| self.get(name).is_some()) else { continue };
            return match names.iter().find(|name| **name != TOKEN && self.get(name).is_none()) {
                Some(missing) => {
                    Err(Error::new(format!("`{given}` is set, but `{missing}` is not")))
                }
                None => Ok(names),
            };
        }
        if says(NO_METADATA, "false") {
            return Ok(&[]);
        }
        Err(Error::new("there are no credentials for S3").help(format!(
            "set `{KEY_ID}` and `{SECRET_KEY}` (profiles are not read); or `{SKIP_SIGNATURE}=true` \
             for a public bucket; or `{NO_METADATA}=false` to use the role of an EC2 instance"
        )))
    }

    fn endpoint(&self) -> Result<Option<&str>> {
        let Some((name, text)) = ENDPOINTS.iter().find_map(|name| Some((name, self.get(name)?)))
        else {
            return Ok(None);
        };
        let is_plain = |url: url::Url| {
            url.username().is_empty() && url.password().is_none() && url.query().is_none()
        };
        let is_web = text.starts_with("https://") || text.starts_with("http://");
        if is_web
            && text.bytes().all(|it| it.is_ascii_graphic())
            && text.parse().is_ok_and(is_plain)
        {
            return Ok(Some(text));
        }
        Err(Error::invalid(format!("`{name}` is not a plain URL")).help(
            "write one like `https://storage.example.com:9000`, without a user or a password",
        ))
    }

    /// It becomes part of the server's name.
    fn region(&self) -> Result<Option<&str>> {
        let is_plain =
            |text: &str| text.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_".contains(&it));
        match REGIONS.iter().find_map(|name| Some((name, self.get(name)?))) {
            Some((name, text)) if !is_plain(text) => {
                Err(Error::invalid(format!("`{name}` is not the name of a region")))
            }
            region => Ok(region.map(|(_, text)| text)),
        }
    }

    fn attempts(&self) -> Result<usize> {
        let attempts = self.get(MAX_ATTEMPTS).map_or(Some(10), |it| it.parse().ok());
        let wrong = || Error::invalid(format!("`{MAX_ATTEMPTS}` must be a number above zero"));
        attempts.filter(|it| *it > 0).ok_or_else(wrong)
    }

    fn certificates(&self) -> Result<Vec<Certificate>> {
        let Some(path) = self.get(CA_BUNDLE) else { return Ok(Vec::new()) };
        let name = format!("{path}, which `{CA_BUNDLE}` names");
        let pem = std::fs::read(path).map_err(|why| Error::io("read", &name, why))?;
        Certificate::from_pem_bundle(&pem).map_err(|why| Error::io("read", &name, why.into()))
    }
}
