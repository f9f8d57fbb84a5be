//! What is sent, and what comes back.

use std::sync::Arc;

use samovar::steps::Http;
use samovar::{ErrorKind, Transformation};
use tokio::sync::{Barrier, Notify};

use super::server::{Server, echo, reply};
use super::{rejections, response, responses, texts};
use crate::engine::support::{finishes, numbers, sorted, table};
use crate::files::{assert_says, mistake};
use crate::recovery::support::{EXACTLY_ONCE, Ledger, in_memory, on_demand};

#[tokio::test]
async fn a_rows_values_stay_text_in_the_url() {
    let server = Server::new(echo).await;
    let step = Http::get("${base}/a/{text}/z?fixed={upper(text)}").query("q", "<{text}>");
    let input = texts(&[Some("../é?b=1&c#d %2e\\")]).set_var("base", &server.url);
    assert_eq!(
        responses(input, step).await.unwrap(),
        [
            "GET /a/..%2F%C3%A9%3Fb%3D1%26c%23d%20%252e%5C/z?fixed=..%2F%C3%89%3FB%3D1%26C%23D%20%252E%5C\
          &q=%3C..%2F%C3%A9%3Fb%3D1%26c%23d+%252e%5C%3E"
        ]
    );
}

#[tokio::test]
async fn a_value_that_would_name_another_resource_is_rejected() {
    let server = Server::new(echo).await;
    let input = texts(&[Some(".."), Some("."), Some(""), None, Some("7")]);
    let step = Http::new("DELETE", format!("{}/users/{{text}}", server.url));
    let rejected = rejections(input, step).await;
    assert_eq!(rejected.iter().filter(|(_, code)| code == "http_request").count(), 4);
    assert_eq!(server.lines(), ["DELETE /users/7"]);
}

#[tokio::test]
async fn the_url_and_the_method_can_come_from_the_row() {
    let server = Server::new(echo).await;
    let link = format!("{}/a/b?c=d", server.url);
    let step = Http::new("{'de' || 'lete'}", "{text}");
    assert_eq!(responses(texts(&[Some(&link)]), step).await.unwrap(), ["DELETE /a/b?c=d"]);
    let rejected = rejections(texts(&[Some("mailto:ada"), Some("/a")]), Http::get("{text}")).await;
    assert_says(&rejected[0].0, &["must start with http"]);
    assert_says(&rejected[1].0, &["not valid"]);
}

#[tokio::test]
async fn headers_hold_only_text_and_nulls_are_left_out() {
    let server = Server::new(echo).await;
    let step = Http::get(&server.url)
        .header("X-Text", "{{{text}}} {'}' || '${key}'}")
        .header("X-Key", "${key} $${key}")
        .query("text", "{text}")
        .login("ada", "${key}")
        .concurrency(1);
    let input = texts(&[Some("é"), None, Some("a\r\nX-More: 1")]).set_var("key", "{text}");
    let rejected = rejections(input, step).await;
    assert_says(&rejected[0].0, &["`x-text` cannot hold a line break"]);
    let [first, second] = &server.requests()[..] else { panic!("{:?}", server.lines()) };
    assert_eq!(first.headers["x-text"], "{é} }{text}");
    assert_eq!(first.headers["x-key"], "{text} ${key}");
    assert_eq!(first.headers["authorization"], "Basic YWRhOnt0ZXh0fQ==");
    assert_eq!((second.line.as_str(), second.headers.get("x-text")), ("GET /", None));
}

#[tokio::test]
async fn a_body_is_a_value_a_json_object_or_a_form() {
    let server = Server::new(|it| {
        reply(200, &[], [it.headers["content-type"].as_bytes(), b" ", &it.body].concat())
    })
    .await;
    let post = || Http::new("POST", &server.url);
    for (step, expected) in [
        (post().body("text"), "text/plain; charset=utf-8 \"a\" & b"),
        (post().body("text").header("Content-Type", "text/csv"), "text/csv \"a\" & b"),
        (
            post().json("z", "text").json("a", "1 + 1"),
            r#"application/json {"z":"\"a\" & b","a":2}"#,
        ),
        (post().form("t", "{text}"), "application/x-www-form-urlencoded t=%22a%22+%26+b"),
    ] {
        assert_eq!(responses(texts(&[Some("\"a\" & b")]), step).await.unwrap(), [expected]);
    }
}

#[tokio::test]
async fn the_status_and_the_headers_become_fields() {
    let server = Server::new(|_| reply(404, &["Link: a", "Link: b"], "none")).await;
    let step = Http::get(&server.url).accept([404]).status_field("status").headers_field("headers");
    let rows: Vec<(i64, i64, String, String)> =
        numbers(1).step("call", step).collect().await.unwrap();
    let headers = r#"{"connection":"close","content-length":"4","link":"a, b"}"#;
    assert_eq!(rows, [(1, 404, headers.into(), "none".into())]);
}

#[tokio::test]
async fn a_body_is_read_in_its_own_character_set_or_as_bytes() {
    let server = Server::new(|request| match request.line.as_str() {
        "GET /latin" => reply(200, &["Content-Type: text/plain; Charset=\"latin1\""], b"caf\xe9"),
        _ => reply(200, &[], b"caf\xe9"),
    })
    .await;
    assert_eq!(response(Http::get(format!("{}/latin", server.url))).await.unwrap(), "café");
    assert_says(response(Http::get(&server.url)).await.unwrap_err(), &["not text in UTF-8"]);
    let bytes = table(&numbers(1).step("call", Http::get(&server.url).binary())).await;
    assert_says(bytes.last().unwrap(), &["636166e9"]);
}

#[tokio::test]
async fn requests_overlap_up_to_the_limit_and_rows_keep_their_order() {
    // No request is answered before all four of its group have come.
    let group = Arc::new(Barrier::new(4));
    let server = Server::awaiting(move |request| {
        let group = Arc::clone(&group);
        async move {
            group.wait().await;
            echo(&request)
        }
    })
    .await;
    let step = Http::get(format!("{}/{{n}}", server.url)).concurrency(4);
    let found = responses(numbers(40).batch_size(7), step).await.unwrap();
    assert_eq!(found, Vec::from_iter((1..=40).map(|n| format!("GET /{n}"))));
    for (group, lines) in server.lines().chunks(4).enumerate() {
        assert_eq!(sorted(lines.to_vec()), sorted(found[group * 4..][..4].to_vec()));
    }
}

#[tokio::test]
async fn a_resumed_run_has_each_row_once_and_repeats_only_requests_since_the_checkpoint() {
    for mode in EXACTLY_ONCE {
        let reached = Arc::new(Notify::new());
        let tell = Arc::clone(&reached);
        let server = Server::new(move |request| {
            (request.number == 20).then(|| tell.notify_one());
            echo(request)
        })
        .await;
        let (ledger, storage) = (Ledger::default(), in_memory());
        let transformation = numbers(300)
            .batch_size(16)
            .step("call", Http::new("POST", format!("{}/{{n}}", server.url)).concurrency(3))
            .step("ledger", ledger.sink())
            .checkpoints(on_demand(&storage, mode));
        let run = transformation.execute().await.unwrap();
        reached.notified().await;
        run.checkpoint().await.unwrap();
        run.kill_all_no_wait();
        assert_eq!(run.wait_until_finished().await.unwrap_err().kind(), ErrorKind::Cancelled);
        finishes(transformation.run()).await.unwrap();
        assert_eq!(ledger.rows(), Vec::from_iter((1..=300).map(|n| format!("{n},POST /{n}"))));
        assert_eq!(server.lines().iter().filter(|line| *line == "POST /10").count(), 1);
    }
}

#[tokio::test]
async fn a_step_that_writes_gets_every_row_even_if_later_steps_want_few() {
    let server = Server::new(echo).await;
    let yaml = "steps: [generate: 50, http: { method: PUT, url: '${url}' }, limit: 1]";
    Transformation::parse(yaml)
        .unwrap()
        .set_var("url", &server.url)
        .batch_size(1)
        .run()
        .await
        .unwrap();
    assert_eq!(server.lines().len(), 50);
}

#[cfg(feature = "cli")]
#[tokio::test(flavor = "multi_thread")]
async fn a_preview_sends_only_requests_that_read() {
    let server = Server::new(echo).await;
    let folder = crate::files::Folder::job(&format!(
        "steps:
          - rows: [{{ verb: GET }}, {{ verb: POST }}, {{ verb: DELETE }}]
          - name: call
            http: {{ method: '{{verb}}', url: '{}' }}",
        server.url
    ));
    let shown = folder.samovar("preview job.yaml --step call --format csv").with_code(0).stdout;
    assert_eq!(shown, "verb,response\nGET,GET /\nPOST,\nDELETE,\n");
    assert_eq!(server.lines(), ["GET /"]);
}

#[tokio::test]
async fn mistakes_are_found_before_the_run() {
    for (options, words) in [
        ("method: GET", "`url` is missing"),
        ("url: example.com", "not valid"),
        ("url: 'https://example.com{n}'", "after the URL's host"),
        ("url: 'https://{n}.example.com/'", "after the URL's host"),
        ("url: 'https://example.com/{n'", "no closing"),
        ("url: 'https://example.com/{m}'", "`m`"),
        ("url: 'https://example.com', method: GOT", "not a method"),
        ("url: 'https://example.com', body: n", "has no body"),
        ("url: 'https://example.com', method: PUT, body: n, json: { a: n }", "only one of"),
        ("url: 'https://example.com', headers: { Content-Length: 1 }", "cannot be set"),
        ("url: 'https://example.com', concurrency: 0", "from 1 to"),
        ("url: 'https://example.com', body_field: n", "two fields"),
        ("url: 'https://example.com', max_size: big", "not valid"),
    ] {
        let error = mistake(&format!("steps: [generate: 1, http: {{ {options} }}]")).await;
        assert_eq!(error.kind(), ErrorKind::Invalid, "{error}");
        assert_says(error, &[words]);
    }
}
