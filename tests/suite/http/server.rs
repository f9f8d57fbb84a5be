//! A web server on loopback, for one test.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

use crate::engine::support::Journal;

#[derive(Clone, Debug)]
pub struct Request {
    /// Such as `GET /users?page=2`.
    pub line: String,
    /// Names are in lower case.
    pub headers: BTreeMap<String, String>,
    pub body: Vec<u8>,
    /// How many requests came before it.
    pub number: usize,
}

pub struct Server {
    pub url: String,
    requests: Journal<Request>,
    _task: AbortOnDropHandle<()>,
}

impl Server {
    pub async fn new(answer: impl Fn(&Request) -> Vec<u8> + Send + Sync + 'static) -> Self {
        Self::awaiting(move |request| std::future::ready(answer(&request))).await
    }

    pub async fn awaiting<F: Future<Output = Vec<u8>> + Send>(
        answer: impl Fn(Request) -> F + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (requests, answer) = (Journal::new(), Arc::new(answer));
        let journal = requests.clone();
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            for number in 0.. {
                let mut stream = BufReader::new(listener.accept().await.unwrap().0);
                let (journal, answer) = (journal.clone(), Arc::clone(&answer));
                connections.spawn(async move {
                    let request = read(&mut stream, number).await?;
                    journal.add(request.clone());
                    stream.write_all(&answer(request).await).await.ok()
                });
            }
        });
        Self { url, requests, _task: AbortOnDropHandle::new(task) }
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.entries()
    }

    pub fn lines(&self) -> Vec<String> {
        self.requests().into_iter().map(|request| request.line).collect()
    }
}

async fn read(stream: &mut BufReader<TcpStream>, number: usize) -> Option<Request> {
    let mut lines = (&mut *stream).lines();
    let line = lines.next_line().await.ok()??.strip_suffix(" HTTP/1.1")?.to_owned();
    let mut headers = BTreeMap::new();
    while let Some((name, value)) = lines.next_line().await.ok()??.split_once(": ") {
        headers.insert(name.to_lowercase(), value.to_owned());
    }
    let mut body = vec![0; headers.get("content-length").map_or(0, |it| it.parse().unwrap())];
    stream.read_exact(&mut body).await.ok()?;
    Some(Request { line, headers, body, number })
}

pub fn reply(status: u16, headers: &[&str], body: impl AsRef<[u8]>) -> Vec<u8> {
    let (headers, body) =
        (String::from_iter(headers.iter().flat_map(|it| [it, "\r\n"])), body.as_ref());
    let head = format!(
        "HTTP/1.1 {status} -\r\nConnection: close\r\nContent-Length: {}\r\n{headers}\r\n",
        body.len()
    );
    [head.as_bytes(), body].concat()
}

/// Answers with the request's first line.
pub fn echo(request: &Request) -> Vec<u8> {
    reply(200, &[], &request.line)
}
