//! From a row to its request.

use arrow::array::{ArrayRef, RecordBatch};
use indexmap::IndexMap;
use reqwest::header::{CONTENT_LENGTH, CONTENT_TYPE, HeaderName, HeaderValue, TRANSFER_ENCODING};
use reqwest::{Client, Method, Request};
use url::form_urlencoded;

use super::Http;
use super::template::{Template, UrlTemplate, Values};
use crate::error::{Error, Result, every};
use crate::row::Value;
use crate::step::{Binder, Expr, Sql};

/// Every expression in a step's settings. They are evaluated a batch at a time.
#[derive(Default)]
pub(super) struct Expressions(Vec<Expr>);

impl Expressions {
    /// Returns its number.
    pub fn add(&mut self, sql: &Sql, binder: &mut Binder) -> Result<usize> {
        self.0.push(binder.expression(sql)?);
        Ok(self.0.len() - 1)
    }

    pub fn evaluate(&self, rows: &RecordBatch) -> Result<Vec<ArrayRef>> {
        self.0.iter().map(|expr| expr.evaluate(rows)).collect()
    }

    fn templates(
        &mut self,
        texts: &IndexMap<String, String>,
        binder: &mut Binder,
    ) -> Result<Named> {
        every(texts.iter().map(|(name, text)| {
            let template = Template::bind(text, binder, self);
            Ok((name.clone(), template.map_err(|it| it.prefixed(format_args!("in `{name}`")))?))
        }))
    }
}

type Named = Vec<(String, Template)>;

pub(super) struct RequestPlan {
    pub expressions: Expressions,
    method: Template,
    url: UrlTemplate,
    query: Named,
    headers: Vec<(HeaderName, Template)>,
    login: Option<(String, Option<String>)>,
    body: Body,
}

/// Values are given by the numbers of their expressions.
enum Body {
    None,
    Value(usize),
    Json(Vec<(String, usize)>),
    Form(Named),
}

impl RequestPlan {
    pub fn bind(config: &Http, binder: &mut Binder) -> Result<Self> {
        let mut expressions = Expressions::default();
        let method = Template::bind(&config.method, binder, &mut expressions)?;
        method.constant().map(parse_method).transpose().map_err(|it| mistake(&it, "method"))?;
        let url = UrlTemplate::new(Template::bind(&config.url, binder, &mut expressions)?)
            .map_err(|error| error.about("url"))?;
        let query = expressions.templates(&config.query, binder)?;
        let headers = expressions.templates(&config.headers, binder)?.into_iter();
        let headers = every(headers.map(|(name, template)| bind_header(&name, template)))?;
        let password = binder.expand_some(config.password.as_deref())?;
        let login = match (&config.user, password) {
            (None, Some(_)) => return Err(Error::invalid("`password` needs a `user`")),
            (None, None) => None,
            (Some(user), password) => Some((binder.expand(user)?, password)),
        };
        let body = Body::bind(config, binder, &mut expressions)?;
        let plan = Self { expressions, method, url, query, headers, login, body };
        if !plan.may_write() && !matches!(plan.body, Body::None) {
            return Err(Error::invalid("a request that only reads has no body")
                .about("method")
                .help("add `method: POST`"));
        }
        Ok(plan)
    }

    pub fn may_write(&self) -> bool {
        !self.method.constant().is_some_and(|it| parse_method(it).is_ok_and(|it| it.is_safe()))
    }

    pub fn request(&self, values: Values, client: &Client) -> Result<Request> {
        let method = parse_method(&self.method.text(values).unwrap_or_default())?;
        let mut url = self.url.url(values)?;
        for (name, value) in pairs(&self.query, values) {
            url.query_pairs_mut().append_pair(name, &value);
        }
        let mut request = client.request(method, url);
        if let Some((user, password)) = &self.login {
            request = request.basic_auth(user, password.as_ref());
        }
        for (name, value) in pairs(&self.headers, values) {
            request = request.header(name, header_value(name, &value)?);
        }
        let mut request = request.build().map_err(|why| Error::new(why.without_url()))?;
        if let Some((kind, bytes)) = self.body.encode(values)? {
            request.headers_mut().entry(CONTENT_TYPE).or_insert(HeaderValue::from_static(kind));
            *request.body_mut() = Some(bytes.into());
        }
        Ok(request)
    }
}

impl Body {
    fn bind(config: &Http, binder: &mut Binder, expressions: &mut Expressions) -> Result<Self> {
        match (&config.body, config.json.is_empty(), config.form.is_empty()) {
            (None, true, true) => Ok(Self::None),
            (Some(sql), true, true) => expressions.add(sql, binder).map(Self::Value),
            (None, false, true) => {
                let member =
                    |(name, sql): (&String, _)| Ok((name.clone(), expressions.add(sql, binder)?));
                every(config.json.iter().map(member)).map(Self::Json)
            }
            (None, true, false) => expressions.templates(&config.form, binder).map(Self::Form),
            _ => Err(Error::invalid("give only one of `body`, `json` and `form`")),
        }
    }

    /// Its media type and its bytes.
    fn encode(&self, values: Values) -> Result<Option<(&'static str, Vec<u8>)>> {
        Ok(match self {
            Self::None => None,
            Self::Value(number) => match values.get(*number) {
                Value::Null => None,
                Value::Binary(bytes) => Some(("application/octet-stream", bytes.into())),
                other => Some(("text/plain; charset=utf-8", other.text(b'T').as_bytes().into())),
            },
            Self::Json(members) => {
                let object: IndexMap<_, _> =
                    members.iter().map(|(name, number)| (name, values.get(*number))).collect();
                Some(("application/json", serde_json::to_vec(&object).map_err(Error::new)?))
            }
            Self::Form(fields) => {
                let mut form = form_urlencoded::Serializer::new(String::new());
                let text = form.extend_pairs(pairs(fields, values)).finish();
                Some(("application/x-www-form-urlencoded", text.into()))
            }
        })
    }
}

/// Those that are not null.
fn pairs<'a, Name>(
    templates: &'a [(Name, Template)],
    values: Values<'a>,
) -> impl Iterator<Item = (&'a Name, String)> {
    templates.iter().filter_map(move |(name, template)| Some((name, template.text(values)?)))
}

fn parse_method(text: &str) -> Result<Method> {
    const KNOWN: [&str; 7] = ["GET", "HEAD", "OPTIONS", "POST", "PUT", "PATCH", "DELETE"];
    let known = KNOWN.into_iter().find(|known| known.eq_ignore_ascii_case(text));
    known.and_then(|it| it.parse().ok()).ok_or_else(|| {
        let advice = format!("choose from {}", KNOWN.join(", "));
        Error::new(format!("{} is not a method; {advice}", Value::from(text).quoted()))
    })
}

fn bind_header(name: &str, template: Template) -> Result<(HeaderName, Template)> {
    let header = match HeaderName::try_from(name) {
        Ok(header) if header != CONTENT_LENGTH && header != TRANSFER_ENCODING => header,
        _ => return Err(Error::invalid(format!("`{name}` cannot be set as a header")).about(name)),
    };
    if let Some(text) = template.constant() {
        header_value(&header, text).map_err(|error| mistake(&error, name))?;
    }
    Ok((header, template))
}

fn header_value(name: &HeaderName, text: &str) -> Result<HeaderValue> {
    let mut value = HeaderValue::from_bytes(text.as_bytes()).map_err(|_| {
        Error::new(format!("the header `{name}` cannot hold a line break or a control character"))
    })?;
    value.set_sensitive(true);
    Ok(value)
}

/// What would be wrong with every row is wrong with the step.
fn mistake(error: &Error, option: &str) -> Error {
    Error::invalid(error.message()).about(option)
}
