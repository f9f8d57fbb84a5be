//! From a request to its answer: redirects, retries and limits.
//!
//! Errors name only a server's scheme, host and port. The rest of a URL may be a secret, and a
//! response may repeat one.

use std::io::Read;
use std::time::Duration;

use bytesize::ByteSize;
use chrono::{DateTime, Utc};
use flate2::read::MultiGzDecoder;
use humantime::format_duration;
use reqwest::header::{
    CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, HeaderMap, LOCATION, RETRY_AFTER,
};
use reqwest::{Client, Method, Request, Response, StatusCode};
use tokio::task::spawn_blocking;

use super::Http;
use crate::error::{Error, Result};
use crate::step::Binder;

const MOST_REDIRECTS: usize = 10;

pub(super) struct Rules {
    accepted: Vec<u16>,
    timeout: Duration,
    max_size: ByteSize,
    retries: u64,
    backoff: Duration,
    max_wait: Duration,
    is_idempotent: bool,
}

pub(super) struct Answer {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

struct Failure {
    error: Error,
    retry: Retry,
}

enum Retry {
    Never,
    AfterBackoff,
    After(Duration),
}

impl Rules {
    pub fn bind(config: &Http, binder: &Binder) -> Result<Self> {
        if let Some(status) = config.accept.iter().find(|it| !(200..600).contains(*it)) {
            return Err(Error::invalid(format!("{status} is not a status")).about("accept"));
        }
        Ok(Self {
            accepted: match &config.fail_on {
                Some(failures) => (400..600)
                    .filter(|it| !failures.contains(it))
                    .chain(config.accept.clone())
                    .collect(),
                None => config.accept.clone(),
            },
            timeout: config.timeout.duration(binder, "timeout")?,
            max_size: binder.setting(&config.max_size.as_str().into())?,
            retries: binder.setting(&config.retries)?,
            backoff: config.backoff.duration(binder, "backoff")?,
            max_wait: config.max_wait.duration(binder, "max_wait")?,
            is_idempotent: config.idempotent,
        })
    }

    pub async fn answer(&self, client: &Client, request: &Request) -> Result<Answer> {
        let may_repeat = self.is_idempotent || request.method().is_idempotent();
        let (mut attempts, mut backoff) = (0, self.backoff);
        let error = loop {
            attempts += 1;
            let attempt = tokio::time::timeout(self.timeout, self.attempt(client, request)).await;
            let Failure { error, retry } = match attempt {
                Ok(Ok(answer)) => return Ok(answer),
                Ok(Err(failure)) => failure,
                Err(_) => {
                    let why = format!("no whole answer came in {}", format_duration(self.timeout));
                    Failure::new("http_timeout", why, Retry::AfterBackoff)
                }
            };
            let wait = match retry {
                Retry::Never => break error,
                _ if !may_repeat || attempts > self.retries => break error,
                Retry::AfterBackoff => jittered(backoff.min(self.max_wait)),
                Retry::After(wait) if wait <= self.max_wait => wait,
                Retry::After(wait) => {
                    let wait = format_duration(wait);
                    break error.help(format!("it asks to wait {wait}, which is over `max_wait`"));
                }
            };
            tokio::time::sleep(wait).await;
            backoff = backoff.saturating_mul(2);
        };
        let (method, server) = (request.method(), request.url().origin().ascii_serialization());
        let times = if attempts > 1 { format!(" {attempts} times") } else { String::new() };
        Err(error.prefixed(format_args!("{method} to {server} failed{times}")))
    }

    async fn attempt(&self, client: &Client, first: &Request) -> Result<Answer, Failure> {
        let mut request = copy(first);
        for _ in 0..=MOST_REDIRECTS {
            let response = client.execute(copy(&request)).await?;
            let status = response.status();
            let retry = match status.as_u16() {
                code if status.is_success() || self.accepted.contains(&code) => {
                    return self.read(response).await;
                }
                301..=303 | 307 | 308 => {
                    request = redirected(request, &response)
                        .map_err(|why| Failure::new("http_redirect", why, Retry::Never))?;
                    continue;
                }
                408 | 429 | 500 | 502..=504 => {
                    retry_after(response.headers()).map_or(Retry::AfterBackoff, Retry::After)
                }
                _ => Retry::Never,
            };
            return Err(Failure::new("http_status", format!("the status is {status}"), retry));
        }
        let why = format!("it was redirected more than {MOST_REDIRECTS} times");
        Err(Failure::new("http_redirect", why, Retry::Never))
    }

    async fn read(&self, mut response: Response) -> Result<Answer, Failure> {
        let mut body = Vec::new();
        while let Some(piece) = response.chunk().await? {
            self.check_size(body.len() + piece.len())?;
            body.extend_from_slice(&piece);
        }
        let mut headers = std::mem::take(response.headers_mut());
        let coding = headers.get(CONTENT_ENCODING).map(|it| it.as_bytes().to_ascii_lowercase());
        if matches!(coding.as_deref(), Some(b"gzip" | b"x-gzip")) && !body.is_empty() {
            body = self.inflated(body).await?;
            headers.remove(CONTENT_ENCODING);
            headers.remove(CONTENT_LENGTH);
        }
        Ok(Answer { status: response.status(), headers, body })
    }

    /// reqwest would stop after the first member, and drop the others without a word.
    async fn inflated(&self, packed: Vec<u8>) -> Result<Vec<u8>, Failure> {
        let most = self.max_size.as_u64().saturating_add(1);
        let inflate = move || {
            let mut body = Vec::new();
            MultiGzDecoder::new(&packed[..]).take(most).read_to_end(&mut body).map(|_| body)
        };
        let body = spawn_blocking(inflate).await.unwrap_or_else(|why| Err(why.into()));
        let body = body.map_err(|why| {
            let why = format!("the response's gzip is damaged: {why}");
            Failure::new("http_connection", why, Retry::AfterBackoff)
        })?;
        self.check_size(body.len()).map(|()| body)
    }

    fn check_size(&self, size: usize) -> Result<(), Failure> {
        if size as u64 > self.max_size.as_u64() {
            let why = format!("the response is over the `max_size` of {}", self.max_size);
            return Err(Failure::new("http_size", why, Retry::Never));
        }
        Ok(())
    }
}

impl Answer {
    /// The body in the character set that its byte-order mark or else its type names, or UTF-8.
    pub fn text(&self) -> Result<String> {
        let kind = self.headers.get(CONTENT_TYPE).and_then(|it| it.to_str().ok());
        let mut parameters = kind.unwrap_or("").split(';').filter_map(|it| it.split_once('='));
        let charset = parameters.find(|(name, _)| name.trim().eq_ignore_ascii_case("charset"));
        let label = charset.map_or("UTF-8", |(_, label)| label.trim_matches([' ', '"']));
        let encoding = encoding_rs::Encoding::for_label(label.as_bytes());
        match encoding.map(|it| it.decode(&self.body)) {
            Some((text, _, false)) => Ok(text.into_owned()),
            _ => Err(Error::new(format!("the response is not text in {label}"))
                .with_code("http_text")
                .help("add `binary: true`")),
        }
    }

    /// A JSON object. The values of a header that comes several times are joined with commas.
    pub fn headers_as_json(&self) -> String {
        let members = self.headers.keys().map(|name| {
            let values = self.headers.get_all(name).iter();
            let values: Vec<_> = values.map(|it| String::from_utf8_lossy(it.as_bytes())).collect();
            (name.as_str(), values.join(", "))
        });
        serde_json::Value::from_iter(members).to_string()
    }
}

impl Failure {
    fn new(code: &'static str, why: impl std::fmt::Display, retry: Retry) -> Self {
        Self { error: Error::new(why).with_code(code), retry }
    }
}

impl From<reqwest::Error> for Failure {
    fn from(error: reqwest::Error) -> Self {
        Self::new("http_connection", root_cause(error), Retry::AfterBackoff)
    }
}

/// reqwest's own text says little more than that something failed.
pub(super) fn root_cause(error: reqwest::Error) -> String {
    let error: &dyn std::error::Error = &error.without_url();
    std::iter::successors(Some(error), |it| it.source()).last().unwrap_or(error).to_string()
}

fn copy(request: &Request) -> Request {
    request.try_clone().expect("a body in memory can be copied")
}

/// The request that follows a redirect. Any header may be a credential, and so may a body, so
/// another server gets neither.
fn redirected(mut request: Request, response: &Response) -> Result<Request, &'static str> {
    let location =
        response.headers().get(LOCATION).and_then(|it| str::from_utf8(it.as_bytes()).ok());
    let next = location.and_then(|it| request.url().join(it).ok());
    let next = next.ok_or("it was redirected without a valid location")?;
    if next.scheme() != "https" && next.scheme() != request.url().scheme() {
        return Err("it was redirected to a URL that is not https");
    }
    let is_same_server = next.origin() == request.url().origin();
    let only_reads = request.method().is_safe() && request.body().is_none();
    match response.status().as_u16() {
        _ if only_reads => {}
        303 => {
            (*request.method_mut(), *request.body_mut()) = (Method::GET, None);
            request.headers_mut().remove(CONTENT_TYPE);
        }
        307 | 308 if is_same_server => {}
        // A browser would go on with a GET, and so succeed without having written anything.
        _ => {
            return Err("it was redirected elsewhere, which a request that writes does not follow");
        }
    }
    if !is_same_server {
        request.headers_mut().clear();
    }
    *request.url_mut() = next;
    Ok(request)
}

/// The header holds seconds or a date.
fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get(RETRY_AFTER)?.to_str().ok()?;
    let until = || Some(DateTime::parse_from_rfc2822(text).ok()?.timestamp());
    let seconds = text.parse().ok().or_else(|| Some(until()? - Utc::now().timestamp()))?;
    Some(Duration::from_secs(u64::try_from(seconds).unwrap_or(0)))
}

/// From half of `wait` to all of it, so that requests that failed together do not return together.
fn jittered(wait: Duration) -> Duration {
    wait.mul_f64(rand::random_range(0.5..1.0))
}
