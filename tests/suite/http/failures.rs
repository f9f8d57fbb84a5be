//! Retries, limits and redirects.

use std::io::Write;
use std::sync::Arc;

use flate2::write::GzEncoder;
use samovar::ErrorKind;
use samovar::steps::Http;
use tokio::sync::Notify;

use super::server::{Server, echo, reply};
use super::{rejections, response, responses};
use crate::engine::support::{finishes, numbers};
use crate::files::assert_says;

#[tokio::test]
async fn only_idempotent_requests_are_tried_again() {
    let server = Server::new(|_| reply(503, &[], "")).await;
    let step = |method| Http::new(method, &server.url).retries(2).backoff("1ms");
    for (step, attempts) in
        [(step("GET"), 3), (step("PUT"), 3), (step("POST"), 1), (step("POST").idempotent(), 3)]
    {
        let before = server.lines().len();
        assert_says(response(step).await.unwrap_err(), &["503 Service Unavailable"]);
        assert_eq!(server.lines().len() - before, attempts);
    }
}

#[tokio::test]
async fn a_broken_connection_is_tried_again_and_a_refusal_is_not() {
    let server = Server::new(|request| match request.number {
        0 => Vec::new(),
        1 => b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhalf".to_vec(),
        2 => echo(request),
        _ => reply(403, &[], ""),
    })
    .await;
    let step = Http::get(&server.url).backoff("1ms").concurrency(1);
    let rejected = rejections(numbers(2), step).await;
    let description = format!("GET to {} failed: the status is 403 Forbidden", server.url);
    assert_eq!(rejected, [(description, "http_status".into())]);
    assert_eq!(server.lines().len(), 4);
}

#[tokio::test]
async fn retry_after_takes_the_place_of_the_backoff_up_to_a_limit() {
    let server = Server::new(|request| match request.number {
        0 => reply(429, &["Retry-After: 0"], ""),
        1 => reply(503, &["Retry-After: Sun, 06 Nov 1994 08:49:37 GMT"], ""),
        2 => echo(request),
        _ => reply(429, &["Retry-After: 90000"], ""),
    })
    .await;
    let step = Http::get(&server.url).backoff("1day").max_wait("1day");
    assert_eq!(response(step.clone()).await.unwrap(), "GET /");
    assert_says(response(step).await.unwrap_err(), &["429", "1day 1h", "`max_wait`"]);
    assert_eq!(server.lines().len(), 4);
}

#[tokio::test]
async fn a_server_that_never_answers_times_out_or_is_cancelled() {
    let asked = Arc::new(Notify::new());
    let tell = Arc::clone(&asked);
    let server = Server::awaiting(move |_| {
        tell.notify_one();
        std::future::pending()
    })
    .await;
    let run =
        numbers(1).step("call", Http::get(&server.url).timeout("1day")).execute().await.unwrap();
    asked.notified().await;
    run.kill_all_no_wait();
    assert_eq!(finishes(run.wait_until_finished()).await.unwrap_err().kind(), ErrorKind::Cancelled);

    let rejected = rejections(numbers(1), Http::get(&server.url).timeout("20ms").retries(0)).await;
    assert_eq!(rejected[0].1, "http_timeout");
}

fn gzipped(bytes: &[u8]) -> Vec<u8> {
    let mut gzip = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(bytes).unwrap();
    gzip.finish().unwrap()
}

#[tokio::test]
async fn a_compressed_body_is_read_whole_or_not_at_all() {
    let both = [gzipped(b"one, "), gzipped(b"two")].concat();
    let server = Server::new(move |request| {
        let len = [both.len(), 0, both.len() - 1][request.number];
        reply(200, &["Content-Encoding: gzip"], &both[..len])
    })
    .await;
    let step = Http::get(&server.url).retries(0);
    assert_eq!(response(step.clone()).await.unwrap(), "one, two");
    assert_eq!(response(step.clone()).await.unwrap(), "");
    assert_says(response(step).await.unwrap_err(), &["gzip is damaged"]);
    assert_eq!(server.requests()[0].headers["accept-encoding"], "gzip");
}

#[tokio::test]
async fn a_byte_order_mark_says_which_utf_16_a_body_has() {
    let bodies = [b"\xfe\xff\0h\0i", b"\xff\xfeh\0i\0"];
    let kind = ["Content-Type: text/plain; charset=UTF-16"];
    let server = Server::new(move |request| reply(200, &kind, bodies[request.number])).await;
    assert_eq!(responses(numbers(2), Http::get(&server.url)).await.unwrap(), ["hi", "hi"]);
}

#[tokio::test]
async fn the_size_limit_counts_inflated_bytes() {
    let small = gzipped(&[b'a'; 100_000]);
    let server = Server::new(move |_| reply(200, &["Content-Encoding: gzip"], &small)).await;
    assert_eq!(response(Http::get(&server.url).max_size(100_000)).await.unwrap().len(), 100_000);
    let rejected = rejections(numbers(1), Http::get(&server.url).max_size(99_999)).await;
    assert_eq!(rejected[0].1, "http_size");
    assert_eq!(server.lines().len(), 2);
}

#[tokio::test]
async fn another_server_gets_no_headers_after_a_redirect() {
    let other = Server::new(|request| match request.line.as_str() {
        "GET /there" => reply(302, &["Location: /end"], ""),
        _ => echo(request),
    })
    .await;
    let there = format!("Location: {}/there", other.url);
    let first = Server::new(move |request| match request.line.as_str() {
        "GET /here" => reply(307, &[&there], ""),
        _ => reply(301, &["Location: /here"], ""),
    })
    .await;
    let step = Http::get(&first.url).query("key", "k").header("X-Key", "k").login("ada", "k");
    assert_eq!(response(step).await.unwrap(), "GET /end");
    assert_eq!(first.requests()[1].headers["x-key"], "k");
    for request in other.requests() {
        let names = Vec::from_iter(request.headers.keys());
        assert_eq!(names, ["accept", "accept-encoding", "host", "user-agent"]);
    }
}

#[tokio::test]
async fn a_request_that_writes_follows_only_redirects_that_keep_its_meaning() {
    let other = Server::new(echo).await;
    let elsewhere = format!("Location: {}", other.url);
    let server = Server::new(move |request| match request.line.split_once(" /").unwrap().1 {
        "end" => reply(200, &[], [request.line.as_bytes(), &request.body].concat()),
        "away" => reply(307, &[&elsewhere], ""),
        status => reply(status.parse().unwrap(), &["Location: /end"], ""),
    })
    .await;
    let post = |path| response(Http::new("POST", format!("{}/{path}", server.url)).body("n"));
    assert_eq!(post("308").await.unwrap(), "POST /end1");
    assert_eq!(post("303").await.unwrap(), "GET /end");
    assert_eq!(post("301").await.unwrap_err().code(), Some("http_redirect"));
    assert_eq!(post("away").await.unwrap_err().code(), Some("http_redirect"));
    assert!(other.lines().is_empty());
}

#[tokio::test]
async fn a_loop_of_redirects_ends() {
    let server = Server::new(|_| reply(302, &["Location: /"], "")).await;
    assert_says(response(Http::get(&server.url)).await.unwrap_err(), &["more than 10 times"]);
}

#[tokio::test]
async fn no_secret_is_in_an_error_or_in_debug_output() {
    let server = Server::new(|request| match request.number {
        0 => reply(401, &[], format!("{request:?}")),
        _ => Vec::new(),
    })
    .await;
    let url = server.url.replace("//", "//ada:hush@") + "/hush?key=hush";
    let step = Http::get(url).header("X-Key", "hush").login("ada", "hush").retries(0);
    assert!(!format!("{step:?}").contains("hush"));
    let bad_header = step.clone().header("X-Key", "hush\n");
    for step in [step.clone(), step, bad_header, Http::get("http://ada:hush@:hush/")] {
        let error = responses(numbers(1), step).await.unwrap_err();
        assert!(!error.to_string().contains("hush"), "{error}");
        assert!(std::error::Error::source(&error).is_none());
    }
}

#[cfg(feature = "cli")]
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn no_part_of_a_request_is_logged_at_any_level() {
    let server = Server::new(|request| match request.number {
        0 => reply(307, &["Location: /oolong?again"], ""),
        1 => reply(503, &[], format!("{request:?}")),
        _ => echo(request),
    })
    .await;
    let folder = crate::files::Folder::job(&format!(
        "steps: [generate: 1, http: {{ url: '{}/oolong', method: PUT, query: {{ key: oolong }},
           headers: {{ X-Key: oolong }}, user: me, password: oolong, form: {{ key: oolong }} }}]",
        server.url
    ));
    let log = folder.samovar("run job.yaml --log-level trace").with_code(0).stderr;
    let login = server.requests()[0].headers["authorization"].replace("Basic ", "");
    assert!(log.contains("INFO") && !log.contains("oolong") && !log.contains(&login), "{log}");
}
