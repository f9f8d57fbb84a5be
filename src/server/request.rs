//! Reads the parts of a request, so that what is wrong with one is answered in JSON.

use axum::body::Bytes;
use axum::extract::{FromRequest, FromRequestParts, Path, Query, Request};
use axum::http::StatusCode;
use axum::http::request::Parts;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::refusal::{Answer, Refusal};

/// A JSON body, whatever its type is said to be. None counts as `{}`.
pub(super) struct Body<T>(pub T);

impl<S: Send + Sync, T: DeserializeOwned> FromRequest<S> for Body<T> {
    type Rejection = Refusal;

    async fn from_request(request: Request, state: &S) -> Answer<Self> {
        let bytes =
            Bytes::from_request(request, state).await.map_err(|why| match why.status() {
                StatusCode::PAYLOAD_TOO_LARGE => Refusal::too_large(),
                _ => Refusal::bad(why),
            })?;
        let read = serde_json::from_slice(if bytes.is_empty() { b"{}" } else { &bytes[..] });
        read.map(Self).map_err(|why| Refusal::bad(format!("the body is not right: {why}")))
    }
}

/// The `{id}` of a path, whose prefix may have parameters of the host's.
#[derive(Deserialize)]
pub(super) struct Id {
    pub id: u64,
}

impl<S: Send + Sync> FromRequestParts<S> for Id {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Answer<Self> {
        let path = Path::from_request_parts(parts, state).await;
        path.map(|Path(id)| id).map_err(|_| Refusal::missing("id"))
    }
}

/// `?details=true`
#[derive(Deserialize)]
pub(super) struct Depth {
    #[serde(default)]
    pub details: bool,
}

impl<S: Send + Sync> FromRequestParts<S> for Depth {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Answer<Self> {
        Query::try_from_uri(&parts.uri).map(|Query(depth)| depth).map_err(Refusal::bad)
    }
}
