//! A request for each row.

mod exchange;
mod request;
mod step;
mod template;

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use self::exchange::Rules;
use self::request::RequestPlan;
use self::step::{Part, Plan, Requester};
use super::TimeSpan;
use super::calls::CallStep;
use crate::error::{Error, Result};
use crate::row::{Type, types};
use crate::step::{Binder, Bound, Reads, Setting, Sql, StepConfig};

const MOST_CONCURRENT: u64 = 1024;

/// Makes an HTTP request for each row, and adds the response to it.
///
/// In the method, the URL, and the values of `query`, `headers` and `form`, `{expression}` stands
/// for a row's value, and `{{` for a brace. Rows keep their order. A row whose request fails goes
/// to `errors`, or else fails the run.
///
/// ```
/// use samovar::steps::Http;
///
/// let profiles = Http::get("https://api.example.com/users/{user_id}")
///     .header("Authorization", "Bearer ${env.API_TOKEN}")
///     .accept([404])
///     .status_field("status");
/// let alerts = Http::new("POST", "https://api.example.com/alerts").json("text", "message");
/// ```
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(extend("required" = ["url"]))]
#[must_use]
pub struct Http {
    /// Such as `https://api.example.com/users/{id}`. A row's values are escaped, and cannot
    /// change the host. A URL that is only `{expression}` is taken from the row as it is.
    #[schemars(skip_serializing_if = "String::is_empty")]
    url: String,
    /// The method.
    method: String,
    /// Parameters that are added to the URL. One that has a null in it is left out.
    query: IndexMap<String, String>,
    /// The request's headers. One that has a null in it is left out.
    headers: IndexMap<String, String>,
    /// The user for basic authentication.
    user: Option<String>,
    /// That user's password.
    password: Option<String>,
    /// An expression that gives the body, as text or bytes.
    body: Option<Sql>,
    /// Sends a JSON object that has these members, each the value of an expression.
    json: IndexMap<String, Sql>,
    /// Sends a form that has these fields.
    form: IndexMap<String, String>,
    /// The field for the response's body; null leaves it out.
    body_field: Option<String>,
    /// Whether that field holds bytes rather than text.
    binary: bool,
    /// A field for the status code.
    status_field: Option<String>,
    /// A field for the response's headers, as a JSON object with names in lower case.
    headers_field: Option<String>,
    /// A field for the milliseconds that the request took, with its retries.
    time_field: Option<String>,
    /// The statuses, besides 200 to 299, that are answers rather than failures.
    accept: Vec<u16>,
    /// Of the statuses from 400 on, only these are failures.
    fail_on: Option<Vec<u16>>,
    /// How many requests each copy has under way at most. By default, 8.
    concurrency: Setting<u64>,
    /// How long one attempt may take, to the end of the body. By default, `30s`.
    timeout: Setting<TimeSpan>,
    /// The largest response, after decompression.
    max_size: String,
    /// How often an idempotent request is tried again. By default, 3.
    retries: Setting<u64>,
    /// The longest wait before the first retry; it then doubles. By default, `500ms`.
    backoff: Setting<TimeSpan>,
    /// The longest wait before any retry. A request fails if its `Retry-After` is longer. By
    /// default, `1m`.
    max_wait: Setting<TimeSpan>,
    /// Whether a POST or PATCH does no harm if it is sent twice, and so may be tried again.
    idempotent: bool,
    /// A PEM file of the certificates to trust, in place of the system's.
    ca_file: Option<String>,
}

impl Default for Http {
    fn default() -> Self {
        Self {
            url: String::new(),
            method: "GET".into(),
            query: IndexMap::new(),
            headers: IndexMap::new(),
            user: None,
            password: None,
            body: None,
            json: IndexMap::new(),
            form: IndexMap::new(),
            body_field: Some("response".into()),
            binary: false,
            status_field: None,
            headers_field: None,
            time_field: None,
            accept: Vec::new(),
            fail_on: None,
            concurrency: 8.into(),
            timeout: "30s".into(),
            max_size: "16MiB".into(),
            retries: 3.into(),
            backoff: "500ms".into(),
            max_wait: "1m".into(),
            idempotent: false,
            ca_file: None,
        }
    }
}

impl Http {
    /// Makes a request with this method.
    pub fn new(method: impl Into<String>, url: impl Into<String>) -> Self {
        Self { method: method.into(), url: url.into(), ..Self::default() }
    }

    /// Makes a GET request.
    pub fn get(url: impl Into<String>) -> Self {
        Self::new("GET", url)
    }

    /// Adds a parameter to the URL.
    pub fn query(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.query.insert(name.into(), value.into());
        self
    }

    /// Sets a header.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.insert(name.into(), value.into());
        self
    }

    /// Uses basic authentication.
    pub fn login(self, user: impl Into<String>, password: impl Into<String>) -> Self {
        Self { user: Some(user.into()), password: Some(password.into()), ..self }
    }

    /// Sends the value of an expression.
    pub fn body(self, expression: impl Into<Sql>) -> Self {
        Self { body: Some(expression.into()), ..self }
    }

    /// Sends a JSON object, and adds a member to it.
    pub fn json(mut self, name: impl Into<String>, expression: impl Into<Sql>) -> Self {
        self.json.insert(name.into(), expression.into());
        self
    }

    /// Sends a form, and adds a field to it.
    pub fn form(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.form.insert(name.into(), value.into());
        self
    }

    /// Renames the field for the response's body; `None` leaves it out.
    pub fn body_field(self, name: Option<&str>) -> Self {
        Self { body_field: name.map(str::to_owned), ..self }
    }

    /// Keeps the response's body as bytes.
    pub fn binary(self) -> Self {
        Self { binary: true, ..self }
    }

    /// Adds a field for the status code.
    pub fn status_field(self, name: impl Into<String>) -> Self {
        Self { status_field: Some(name.into()), ..self }
    }

    /// Adds a field for the response's headers, as a JSON object.
    pub fn headers_field(self, name: impl Into<String>) -> Self {
        Self { headers_field: Some(name.into()), ..self }
    }

    /// Takes these statuses as answers too.
    pub fn accept(self, statuses: impl IntoIterator<Item = u16>) -> Self {
        Self { accept: statuses.into_iter().collect(), ..self }
    }

    /// Sets how many requests each copy has under way at most.
    pub fn concurrency(self, requests: impl Into<Setting<u64>>) -> Self {
        Self { concurrency: requests.into(), ..self }
    }

    /// Sets how long one attempt may take.
    pub fn timeout(self, time: impl Into<Setting<TimeSpan>>) -> Self {
        Self { timeout: time.into(), ..self }
    }

    /// Sets the largest response.
    pub fn max_size(self, bytes: u64) -> Self {
        Self { max_size: bytes.to_string(), ..self }
    }

    /// Sets how often an idempotent request is tried again.
    pub fn retries(self, retries: impl Into<Setting<u64>>) -> Self {
        Self { retries: retries.into(), ..self }
    }

    /// Sets the longest wait before the first retry.
    pub fn backoff(self, time: impl Into<Setting<TimeSpan>>) -> Self {
        Self { backoff: time.into(), ..self }
    }

    /// Sets the longest wait before any retry.
    pub fn max_wait(self, time: impl Into<Setting<TimeSpan>>) -> Self {
        Self { max_wait: time.into(), ..self }
    }

    /// Lets a POST or PATCH be tried again.
    pub fn idempotent(self) -> Self {
        Self { idempotent: true, ..self }
    }

    /// Trusts only the certificates in this PEM file.
    pub fn ca_file(self, path: impl Into<String>) -> Self {
        Self { ca_file: Some(path.into()), ..self }
    }
}

#[async_trait]
impl StepConfig for Http {
    async fn bind(&self, binder: &mut Binder) -> Result<Bound> {
        if self.url.is_empty() {
            return Err(Error::invalid("`url` is missing"));
        }
        let limit @ 1..=MOST_CONCURRENT = binder.setting(&self.concurrency)? else {
            let why = format!("`concurrency` must be from 1 to {MOST_CONCURRENT}");
            return Err(Error::invalid(why).about("concurrency"));
        };
        let body =
            if self.binary { (Part::Bytes, Type::Binary) } else { (Part::Text, Type::String) };
        let added = [
            (&self.status_field, (Part::Status, Type::Integer)),
            (&self.headers_field, (Part::Headers, Type::String)),
            (&self.time_field, (Part::Time, Type::Integer)),
            (&self.body_field, body),
        ];
        let (parts, fields): (Vec<_>, Vec<_>) = (added.into_iter())
            .filter_map(|(name, (part, kind))| Some((part, kind.field(name.as_ref()?))))
            .unzip();
        let schema = types::schema_of(binder.input().fields().iter().cloned().chain(fields))
            .map_err(|error| error.help("give the response's fields other names"))?;
        let plan = Arc::new(Plan {
            request: RequestPlan::bind(self, binder)?,
            rules: Rules::bind(self, binder)?,
            parts,
            ca_file: binder.expand_some(self.ca_file.as_deref())?,
            is_preview: binder.is_preview(),
        });
        let writes = plan.request.may_write() && !plan.is_preview;
        let bound = Bound::new(schema)
            .reads(Reads::NamedAndPassesTheRest)
            .resumable()
            .stage(move || CallStep::new(Requester::new(&plan), limit as usize, true));
        Ok(if writes { bound.writes() } else { bound })
    }
}

/// Any part of a request may be a secret.
impl fmt::Debug for Http {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Http").field("method", &self.method).finish_non_exhaustive()
    }
}
