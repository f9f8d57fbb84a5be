//! The running half of `http`.

use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow::array::{ArrayRef, RecordBatch};
use reqwest::header::{ACCEPT_ENCODING, HeaderMap, HeaderValue};
use reqwest::redirect::Policy;
use reqwest::{Certificate, Client};
use tokio::task::spawn_blocking;

use super::exchange::{Answer, Rules, root_cause};
use super::request::RequestPlan;
use super::template::Values;
use crate::error::{Error, Result};
use crate::row::{Row, Value};
use crate::step::{Input, Output, Snapshot};
use crate::steps::calls::Caller;

/// What the copies of a step share.
pub(super) struct Plan {
    pub request: RequestPlan,
    pub rules: Rules,
    /// What each field that the step adds holds.
    pub parts: Vec<Part>,
    pub ca_file: Option<String>,
    pub is_preview: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Part {
    Status,
    Headers,
    Time,
    Text,
    Bytes,
}

impl Plan {
    /// Blocks, to read certificates.
    fn client(&self) -> Result<Client> {
        let mut client = Client::builder()
            .user_agent(concat!("samovar/", env!("CARGO_PKG_VERSION")))
            .default_headers(HeaderMap::from_iter([(
                ACCEPT_ENCODING,
                HeaderValue::from_static("gzip"),
            )]))
            .no_gzip()
            .redirect(Policy::none());
        if let Some(path) = &self.ca_file {
            let text = std::fs::read(path).map_err(|why| Error::io("read", path, why))?;
            let found = Certificate::from_pem_bundle(&text).ok().filter(|it| !it.is_empty());
            let none = || Error::new(format!("{path} holds no certificate in PEM format"));
            client = client.tls_certs_only(found.ok_or_else(none)?);
        }
        client.build().map_err(|why| Error::new(root_cause(why)).prefixed("cannot set up TLS"))
    }

    fn values(&self, mut answer: Answer, took: Duration) -> Result<Vec<Value<'static>>> {
        let value = |part: &Part| match part {
            Part::Status => Ok(i64::from(answer.status.as_u16()).into()),
            Part::Headers => Ok(answer.headers_as_json().into()),
            Part::Time => Ok((took.as_millis() as i64).into()),
            Part::Text => answer.text().map(Value::from),
            Part::Bytes => Ok(std::mem::take(&mut answer.body).into()),
        };
        self.parts.iter().map(value).collect()
    }
}

pub(super) struct Requester {
    plan: Arc<Plan>,
    client: Option<Client>,
    /// A batch, the values of the expressions for it, and how many of its rows have been called.
    rows: Option<(RecordBatch, Vec<ArrayRef>, usize)>,
}

impl Requester {
    pub fn new(plan: &Arc<Plan>) -> Self {
        Self { plan: Arc::clone(plan), client: None, rows: None }
    }
}

impl Caller for Requester {
    /// A row, and the values that are added to it.
    type Answer = (RecordBatch, usize, Result<Vec<Value<'static>>>);

    async fn init(&mut self) -> Result<()> {
        let plan = Arc::clone(&self.plan);
        self.client = Some(spawn_blocking(move || plan.client()).await??);
        Ok(())
    }

    fn next(
        &mut self,
        input: &mut Input,
        output: &mut Output,
    ) -> Result<Option<impl Future<Output = Self::Answer> + Send + 'static + use<>>> {
        while self.rows.as_ref().is_none_or(|(rows, _, called)| *called == rows.num_rows()) {
            let Some(rows) = input.get_batch() else { return Ok(None) };
            let (rows, columns) =
                output.isolate(rows, |rows| self.plan.request.expressions.evaluate(rows))?;
            self.rows = Some((rows, columns, 0));
        }
        let (Some((rows, columns, called)), Some(client)) = (&mut self.rows, self.client.clone())
        else {
            return Err(Error::new("the step has not been initialised"));
        };
        let (plan, rows, row) = (Arc::clone(&self.plan), rows.clone(), *called);
        *called += 1;
        let request = plan.request.request(Values { columns, row }, &client);
        let call = async move {
            let request = request.map_err(|error| error.with_code("http_request"))?;
            if plan.is_preview && !request.method().is_safe() {
                return Ok(vec![Value::Null; plan.parts.len()]);
            }
            let start = Instant::now();
            plan.values(plan.rules.answer(&client, &request).await?, start.elapsed())
        };
        Ok(Some(async move { (rows, row, call.await) }))
    }

    fn put(&self, answers: impl Iterator<Item = Self::Answer>, output: &mut Output) -> Result<()> {
        for (rows, index, added) in answers {
            let row = Row { batch: &rows, index };
            match added {
                Ok(added) => output.put_row(row.into_iter().chain::<Vec<Value>>(added))?,
                Err(error) => output.put_error(row, error)?,
            }
        }
        Ok(())
    }

    fn snapshot(&self, to: &mut Snapshot) -> Result<()> {
        if let Some((rows, _, called)) = &self.rows {
            to.put_unread(0, rows.slice(*called, rows.num_rows() - called));
        }
        Ok(())
    }
}
