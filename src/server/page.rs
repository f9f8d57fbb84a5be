//! The page, as one document. A report is the same document with a run in it.

use axum::http::header;
use axum::response::{Html, IntoResponse, Response};
use serde_json::{Value, json};

use super::access::random_word;
use super::view::View;
use crate::error::{Error, Result};

const STYLE: &str = include_str!("page/style.css");
/// One script, which the last part sets going.
const SCRIPT: &str = concat!(
    include_str!("page/dom.js"),
    include_str!("page/icons.js"),
    include_str!("page/layout.js"),
    include_str!("page/graph.js"),
    include_str!("page/chart.js"),
    include_str!("page/panels.js"),
    include_str!("page/run.js"),
    include_str!("page/home.js"),
    include_str!("page/app.js"),
);

/// A document, and the policy under which only its own script and style count.
struct Page {
    html: String,
    policy: String,
}

impl Page {
    /// `source` is what its script may connect to.
    fn new(data: &Value, source: &str) -> Self {
        let nonce = random_word();
        let policy = format!(
            "default-src 'none'; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; \
            connect-src {source}; img-src data:; base-uri 'none'; form-action 'none'; \
            require-trusted-types-for 'script'"
        );
        // In JSON these can only be inside strings. Without them, no text can end the element.
        let data = data.to_string().replace('<', r"\u003c").replace('>', r"\u003e");
        let html = format!(
            include_str!("page/index.html"),
            policy = policy,
            nonce = nonce,
            style = STYLE,
            data = data,
            script = SCRIPT
        );
        Self { html, policy }
    }
}

impl IntoResponse for Page {
    fn into_response(self) -> Response {
        let policy = self.policy + "; frame-ancestors 'none'";
        ([(header::CONTENT_SECURITY_POLICY, policy)], Html(self.html)).into_response()
    }
}

/// `only` is the run of a server that has no other.
pub(super) fn live(only: Option<u64>) -> Response {
    Page::new(&json!({ "only": only }), "'self'").into_response()
}

fn with_run(view: View) -> Result<Page> {
    let run = serde_json::to_value(view.without_controls()).map_err(Error::caused_by)?;
    Ok(Page::new(&json!({ "report": run }), "'none'"))
}

pub(super) fn served_report(view: View) -> Result<Response> {
    with_run(view).map(Page::into_response)
}

#[cfg(feature = "cli")]
pub(super) fn report(view: View) -> Result<String> {
    with_run(view).map(|page| page.html)
}
