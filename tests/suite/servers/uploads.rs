//! What becomes of uploads when a run ends early, against a server that only pretends to be S3.

use std::collections::BTreeSet;

use samovar::{CancellationToken, ErrorKind, Transformation};

use super::s3::signed;
use crate::engine::support::finishes;
use crate::files::assert_says;
use crate::http::server::{Request, Server, reply};

fn is_start(request: &Request) -> bool {
    request.line.contains("?uploads")
}

fn is_completion(request: &Request) -> bool {
    request.line.starts_with("POST") && !is_start(request)
}

/// An upload's id is the number of the request that starts it.
fn as_s3_would(request: &Request) -> Vec<u8> {
    let result = |name, content: String| format!("<{name}>{content}</{name}>");
    let body = if is_start(request) {
        result("InitiateMultipartUploadResult", result("UploadId", request.number.to_string()))
    } else if is_completion(request) {
        result("CompleteMultipartUploadResult", result("ETag", "whole".into()))
    } else {
        String::new()
    };
    reply(200, &["ETag: part"], body)
}

fn aborted(server: &Server) -> BTreeSet<usize> {
    let aborts = server.lines().into_iter().filter(|line| line.starts_with("DELETE"));
    aborts.map(|line| line.rsplit_once("uploadId=").unwrap().1.parse().unwrap()).collect()
}

fn writing(options: &str, server: &Server) -> Transformation {
    let yaml = format!("steps: [generate: 3, write_csv: {{ path: 's3://b/out', {options} }}]");
    signed(Transformation::parse(&yaml).unwrap(), &server.url)
}

/// A server that cancels the run just before it answers a request.
async fn cancelling(is_the_one: fn(&Request) -> bool) -> (Server, Transformation) {
    let cancel = CancellationToken::new();
    let token = cancel.clone();
    let server = Server::new(move |request| {
        if is_the_one(request) {
            token.cancel();
        }
        as_s3_would(request)
    })
    .await;
    let job = writing("", &server).cancelled_by(cancel);
    (server, job)
}

#[tokio::test]
async fn an_upload_that_starts_as_the_run_is_cancelled_is_aborted() {
    let (server, job) = cancelling(is_start).await;
    assert_eq!(finishes(job.run()).await.unwrap_err().kind(), ErrorKind::Cancelled);
    assert_eq!(aborted(&server), [0].into());
}

#[tokio::test]
async fn a_run_that_has_replaced_an_object_does_not_claim_to_be_cancelled() {
    let (server, job) = cancelling(is_completion).await;
    finishes(job.run()).await.unwrap();
    assert_eq!(aborted(&server), [].into());
}

#[tokio::test]
async fn an_upload_that_is_gone_does_not_keep_the_others_from_being_aborted() {
    let server = Server::new(|request| match is_start(request) {
        true => as_s3_would(request),
        false => reply(404, &[], "<Error><Code>NoSuchUpload</Code></Error>"),
    })
    .await;
    let failed = finishes(writing("parts: { by: [n] }", &server).run()).await;
    assert_says(failed.unwrap_err(), &["NoSuchUpload"]);
    let started = server.requests().into_iter().filter(is_start).map(|request| request.number);
    let started = BTreeSet::from_iter(started);
    assert_eq!((started.len(), aborted(&server)), (3, started));
}

#[cfg(feature = "cli")]
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn no_key_is_logged_at_any_level() {
    let server = Server::new(|request| match request.number {
        // A real one can quote the request too.
        0 => reply(503, &[], format!("<Error>{:?}</Error>", request.headers)),
        _ => as_s3_would(request),
    })
    .await;
    let folder = crate::files::Folder::job(&format!(
        "vars: {{ AWS_ENDPOINT_URL: '{}', AWS_ACCESS_KEY_ID: me, AWS_SECRET_ACCESS_KEY: oolong,
                 AWS_SESSION_TOKEN: sencha }}\nsteps: [generate: 1, write_csv: 's3://b/out']",
        server.url
    ));
    let log = folder.samovar("run job.yaml --log-level trace").with_code(0).stderr;
    assert!(log.contains("INFO") && !log.contains("oolong") && !log.contains("sencha"), "{log}");
}
