//! Kettle's steps that make requests.

use samovar::kettle::Project;
use samovar::steps::Select;
use samovar::{Result, Transformation};

use super::server::{Server, reply};
use crate::files::assert_says;

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/kettle/web");

/// The body and the status of each response.
async fn answers(kind: &str, server: &Server) -> Result<Vec<(String, i64)>> {
    let file: Transformation = Project::new().load(format!("{FOLDER}/{kind}.ktr"))?;
    file.set_var("server", &server.url)
        .step("kept", Select::keep(["answer", "status"]))
        .collect()
        .await
}

#[tokio::test]
async fn http_gets_and_fails_only_if_it_is_not_authorised() {
    let server = Server::new(|_| reply(404, &[], "none")).await;
    assert_eq!(answers("HTTP", &server).await.unwrap(), [("none".into(), 404)]);
    let [request] = &server.requests()[..] else { panic!("one request") };
    assert_eq!(request.line, "GET /find?v={1}&text=a+b%26c");
    assert_eq!(request.headers["x-token"], "t1");
    // ada:password
    assert_eq!(request.headers["authorization"], "Basic YWRhOnBhc3N3b3Jk");

    let server = Server::new(|_| reply(401, &[], "")).await;
    assert_says(answers("HTTP", &server).await.unwrap_err(), &["step `get`", "401"]);
}

#[tokio::test]
async fn http_post_sends_a_form_or_a_field() {
    let server = Server::new(|_| reply(201, &[], "made")).await;
    assert_eq!(answers("HTTPPOST", &server).await.unwrap(), [("made".into(), 201)]);
    let [form, entity] = &server.requests()[..] else { panic!("two requests") };
    assert_eq!((&*form.line, &*form.body), ("POST /form?t=t1", &b"text=a+b%26c"[..]));
    assert_eq!(form.headers["x-token"], "t1");
    assert_eq!((&*entity.headers["content-type"], &*entity.body), ("text/xml", &b"<x/>"[..]));
}

#[tokio::test]
async fn rest_takes_its_method_from_a_field_and_any_status_for_an_answer() {
    let server = Server::new(|_| reply(503, &[], "later")).await;
    assert_eq!(answers("Rest", &server).await.unwrap(), [("later".into(), 503)]);
    let [request] = &server.requests()[..] else { panic!("one request") };
    assert_eq!((&*request.line, &*request.body), ("PUT /things?text=a+b%26c", &b"<x/>"[..]));
    assert_eq!(request.headers["content-type"], "application/json");
}
