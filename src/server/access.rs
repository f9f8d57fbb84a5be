//! Who is let in.

use std::net::IpAddr;

use axum::extract::{Request, State};
use axum::http::header::{self, HeaderValue};
use axum::http::uri::Authority;
use axum::http::{Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use subtle::ConstantTimeEq;

use super::Server;
use super::refusal::{Answer, LARGEST_BODY, Refusal};
use crate::error::{Error, Result};

pub(super) struct Access {
    token: String,
    /// The names that it answers to, besides `localhost`.
    hosts: Vec<String>,
}

/// 128 bits that cannot be guessed.
pub(super) fn random_word() -> String {
    format!("{:032x}", rand::random::<u128>())
}

impl Access {
    pub fn new(token: Option<String>, hosts: Vec<String>) -> Result<Self> {
        let token = token.unwrap_or_else(random_word);
        if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(Error::invalid("the token must be ASCII, without spaces, and not empty")
                .help("leave it out to have one made"));
        }
        Ok(Self { token, hosts })
    }

    pub fn token(&self) -> &str {
        &self.token
    }

    fn check(&self, request: &Request) -> Answer<()> {
        let header = |name| request.headers().get(name).map(|it| it.to_str().unwrap_or_default());
        let host = header("host").or(request.uri().authority().map(Authority::as_str));
        if host.is_some_and(|host| !self.answers_to(host)) {
            let advice = "the server does not answer to this host name; see `--allow-host`";
            return Err(Refusal::new(StatusCode::FORBIDDEN, advice));
        }

        let is_get = request.method() == Method::GET;
        let is_own = |origin: &str| {
            let authority = origin.strip_prefix("http://").or(origin.strip_prefix("https://"));
            authority
                .zip(host)
                .is_some_and(|(authority, host)| authority.eq_ignore_ascii_case(host))
        };
        // A link may lead here, since the page that has it learns nothing.
        let is_link = is_get && header("sec-fetch-dest") == Some("document");
        let is_foreign = matches!(header("sec-fetch-site"), Some("cross-site" | "same-site"));
        if is_foreign && !is_link || !header("origin").is_none_or(is_own) {
            return Err(Refusal::new(
                StatusCode::FORBIDDEN,
                "requests from other origins are refused",
            ));
        }

        let bearer = header("authorization").and_then(|it| it.split_once(' '));
        let bearer = bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        let query = request.uri().query().filter(|_| is_get).unwrap_or_default();
        let in_query =
            url::form_urlencoded::parse(query.as_bytes()).find(|(name, _)| name == "token");
        let given = bearer.map(|(_, token)| token.trim()).or(in_query.as_ref().map(|it| &*it.1));
        if !given.is_some_and(|it| it.as_bytes().ct_eq(self.token.as_bytes()).into()) {
            let advice = "the token is missing or wrong; send `Authorization: Bearer TOKEN`, or open \
                the page with `?token=TOKEN`";
            return Err(Refusal::new(StatusCode::UNAUTHORIZED, advice));
        }

        match header("content-length").and_then(|it| it.parse::<u64>().ok()) {
            Some(length) if length > LARGEST_BODY as u64 => Err(Refusal::too_large()),
            _ => Ok(()),
        }
    }

    /// An address is safe, since only a name can be made to lead here by someone else.
    fn answers_to(&self, host: &str) -> bool {
        let Ok(authority) = host.parse::<Authority>() else { return false };
        let (name, mut names) = (authority.host(), self.hosts.iter().map(String::as_str));
        name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
            || name.eq_ignore_ascii_case("localhost")
            || names.any(|it| it.eq_ignore_ascii_case(name))
    }
}

pub(super) async fn guard(State(server): State<Server>, request: Request, next: Next) -> Response {
    let mut response = match server.0.access.check(&request) {
        Ok(()) => next.run(request).await,
        Err(refusal) => refusal.into_response(),
    };
    for (name, value) in [
        (header::CACHE_CONTROL, "no-store"),
        (header::CONTENT_SECURITY_POLICY, "default-src 'none'; frame-ancestors 'none'"),
        // The page's address has the token in it.
        (header::REFERRER_POLICY, "same-origin"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::X_FRAME_OPTIONS, "DENY"),
    ] {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}
