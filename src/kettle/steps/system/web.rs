//! Steps that make an HTTP request for each row.

use serde_json::{Map, Value as Json, json};

use crate::error::Result;
use crate::kettle::connections::password;
use crate::kettle::field::Kind;
use crate::kettle::lowering::Lowering;
use crate::kettle::native::NULL;
use crate::kettle::steps::StepType;
use crate::kettle::xml::Xml;

const HARMLESS: &str = "closeIdleConnectionsTime connectionTimeout proxyPort preemptive \
    non_preemptive_basic_auth trustStorePassword retryDelayMs maxPagesLoops streamingFormat";
const PROXY: (&str, &str) =
    ("proxyHost", "a proxy other than that of `HTTP_PROXY` and `HTTPS_PROXY`");
const TRUSTING: (&str, &str) = ("ignoreSsl", "trusting any certificate");
const NOTES: &[&str] = &[
    "A response is decoded by its own `Content-Type`, or as UTF-8, and a body is sent in UTF-8. Another encoding is refused.",
    "A header or a parameter whose value is null is left out.",
];

pub const HTTP: StepType =
    step_type!(["HTTP"], http).harmless(HARMLESS).lacks(&[PROXY, TRUSTING]).notes(NOTES);

pub const HTTP_POST: StepType = step_type!(["HTTPPOST"], http_post)
    .harmless(HARMLESS)
    .lacks(&[
        PROXY,
        TRUSTING,
        ("postafile", "posting a file"),
        ("multipartupload", "a multipart upload"),
    ])
    .notes(NOTES);

pub const REST: StepType = step_type!(["Rest"], rest)
    .runs_without_input()
    .harmless(HARMLESS)
    .lacks(&[
        PROXY,
        TRUSTING,
        ("trustStoreFile", "a Java trust store"),
        ("matrixParameters", "a matrix parameter"),
        ("connection_name", "a REST connection"),
        ("paginationEnabled", "paging"),
        ("streamingEnabled", "streaming"),
    ])
    .notes(NOTES);

const MEDIA_TYPES: [(&str, &str); 9] = [
    ("TEXT PLAIN", "text/plain"),
    ("XML", "application/xml"),
    ("JSON", "application/json"),
    ("OCTET STREAM", "application/octet-stream"),
    ("XHTML", "application/xhtml+xml"),
    ("FORM URLENCODED", "application/x-www-form-urlencoded"),
    ("ATOM XML", "application/atom+xml"),
    ("SVG XML", "application/svg+xml"),
    ("TEXT XML", "text/xml"),
];

async fn http(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    let query = pairs(step, xml.all("lookup/arg"), "parameter", "name")?;
    let headers = pairs(step, xml.all("lookup/header"), "parameter", "name")?;
    request(step, xml, json!({ "query": query, "headers": headers, "fail_on": [401] })).await
}

async fn http_post(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    let (headers, form) = xml.all("lookup/arg").into_iter().partition(|it| it.flag("header"));
    let mut headers = pairs(step, headers, "parameter", "name")?;
    let mut form = pairs(step, form, "parameter", "name")?;
    let body =
        xml.given("requestEntity").map(|name| text_of(step, &xml.substitute(name))).transpose()?;
    let media_type = xml.given("contentType").map_or("text/xml".into(), |it| xml.template_of(it));
    if body.is_some() {
        form.clear();
        set_media_type(&mut headers, &media_type);
    }
    let query = pairs(step, xml.all("lookup/query"), "parameter", "name")?;
    let options = json!({ "method": "POST", "query": query, "headers": headers, "form": form, "body": body, "fail_on": [401] });
    request(step, xml, options).await
}

async fn rest(step: &mut Lowering<'_>, xml: Xml<'_>) -> Result<()> {
    if !step.has_input {
        step.one_row().await?;
    }
    xml.ignore("method methodFieldName retryStatusCode retryMethod");
    let method = match xml.flag("dynamicMethod") {
        true => format!("{{{}}}", text_of(step, &xml.value("methodFieldName"))?),
        false => xml.given("method").map_or("GET".into(), |it| xml.substitute(it)),
    };
    let media_type = xml.choice("applicationType", &MEDIA_TYPES);
    let mut headers = pairs(step, xml.all("headers/header"), "name", "field")?;
    let body = xml.given("bodyField").filter(|_| !["GET", "HEAD", "OPTIONS"].contains(&&*method));
    let body = body.map(|name| text_of(step, &xml.substitute(name))).transpose()?;
    if body.is_some() {
        set_media_type(&mut headers, media_type);
    }
    if xml.is_set("retryTimes") {
        xml.refuse("retryTimes", "retrying");
    }
    let query = pairs(step, xml.all("parameters/parameter"), "name", "field")?;
    let options = json!({ "method": method, "query": query, "headers": headers, "body": body, "fail_on": "[]" });
    request(step, xml, options).await
}

/// Adds what the three types share to `options`, and the response's fields in Kettle's order.
async fn request(step: &mut Lowering<'_>, xml: Xml<'_>, mut options: Json) -> Result<()> {
    xml.ignore("url urlField");
    xml.choice("encoding", &[("UTF-8|UTF8", ())]);
    options["url"] = match xml.flag("urlInField") {
        true => format!("{{{}}}", text_of(step, &xml.value("urlField"))?),
        false => without_fields(&xml.template("url")),
    }
    .into();
    let password = password(xml, xml.text("httpPassword"));
    if let Some(user) = xml.given("httpLogin") {
        options["user"] = xml.template_of(user).into();
        options["password"] =
            step.secret(&format!("{} password", step.whole.name), &password).into();
    }
    let timeout = xml.number::<i64>("socketTimeout|readTimeout").filter(|it| *it > 0);
    options["timeout"] = timeout.map_or("1d".into(), |it| format!("{it}ms")).into();
    // A server may count on getting each request once, and in order.
    (options["concurrency"], options["retries"]) = (1.into(), 0.into());
    options["binary"] = json!(xml.flag("result/binary").then_some(true));
    options["body_field"] = NULL.into();

    let mut fields = step.fields().clone();
    let added = [
        ("name", "body_field"),
        ("code", "status_field"),
        ("response_time", "time_field"),
        ("response_header", "headers_field"),
    ];
    for (tag, option) in added {
        if let Some(name) = xml.given(&format!("result/{tag}")) {
            options[option] = fields.claim(&xml.substitute(name)).into();
        }
    }
    step.add("http", options).await?;
    step.keep(fields.names()).await
}

fn text_of(step: &Lowering, field: &str) -> Result<String> {
    Ok(step.field(field)?.to(Kind::String)?.sql)
}

/// Names, each with the template for a field's text.
fn pairs(step: &Lowering, all: Vec<Xml>, name: &str, field: &str) -> Result<Map<String, Json>> {
    let mut pairs = Map::new();
    for it in all {
        let value = format!("{{{}}}", text_of(step, &it.value(field))?);
        if pairs.insert(it.value(name), value.into()).is_some() {
            it.refuse(name, "giving a parameter or a header twice");
        }
    }
    Ok(pairs)
}

fn set_media_type(headers: &mut Map<String, Json>, media_type: &str) {
    if !headers.keys().any(|name| name.eq_ignore_ascii_case("content-type")) {
        headers.insert("Content-Type".into(), media_type.into());
    }
}

/// A template in which a brace that belongs to no variable stands for itself.
fn without_fields(template: &str) -> String {
    let mut is_in_variable = false;
    let mut escaped = String::new();
    for char in template.chars() {
        match char {
            '{' if escaped.ends_with('$') => is_in_variable = true,
            '}' if is_in_variable => is_in_variable = false,
            '{' | '}' => escaped.push(char),
            _ => {}
        }
        escaped.push(char);
    }
    escaped
}
