//! What is safe by default.

use reqwest::Method;
use serde_json::json;

use super::{Mounted, SHORT, TOKEN, answer, folder, stored};
use crate::files::assert_says;

#[tokio::test]
async fn every_path_needs_the_token() {
    let folder = folder();
    let server = Mounted::new(&folder).await;
    for path in [
        "",
        "/api/health",
        "/api/metrics",
        "/api/runs/1/events",
        "/api/none",
        "?token=",
        "?token=tea",
    ] {
        assert_eq!(
            answer(server.http.get(format!("{}{path}", server.base))).await.0,
            401,
            "{path}"
        );
    }
    let in_address = format!("{}/api/runs?token={TOKEN}", server.base);
    assert_eq!(answer(server.http.get(&in_address)).await.0, 200);
    assert_eq!(answer(server.http.post(&in_address)).await.0, 401);
    assert_eq!(answer(server.request(Method::GET, "/none")).await.0, 404);
    assert_eq!(answer(server.request(Method::PUT, "/runs")).await.0, 405);

    let page = server.http.get(format!("{}?token={TOKEN}", server.base)).send().await.unwrap();
    let policy = page.headers()["content-security-policy"].to_str().unwrap();
    assert_says(policy, &["default-src 'none'", "script-src 'nonce-", "frame-ancestors 'none'"]);
}

#[tokio::test]
async fn other_origins_and_host_names_are_refused() {
    let folder = folder();
    let server = Mounted::with(&folder, |it| it.allow_host("etl.example")).await;
    for (header, value, status) in [
        ("origin", server.base.trim_end_matches("/etl"), 200),
        ("origin", "http://other.example", 403),
        ("origin", "http://127.0.0.1:1", 403),
        ("origin", "null", 403),
        ("sec-fetch-site", "cross-site", 403),
        ("host", "other.example", 403),
        ("host", "localhost.other.example", 403),
        ("host", "localhost:8000", 200),
        ("host", "[::1]:8000", 200),
        ("host", "etl.example", 200),
    ] {
        let request = server.request(Method::GET, "/health").header(header, value);
        assert_eq!(answer(request).await.0, status, "{header}: {value}");
    }
}

#[tokio::test]
async fn a_large_body_is_refused() {
    let folder = folder();
    let order = json!({ "definition": "short.yaml", "params": { "rows": "1".repeat(66_000) } });
    assert_eq!(Mounted::new(&folder).await.post("/runs", order).await.0, 413);
}

#[cfg(unix)]
#[tokio::test]
async fn nothing_outside_the_folder_runs() {
    let job = "{ params: { file: ~ }, entries: [run: '${file}'] }";
    let folder = folder().with("outside.yaml", SHORT).with("served/job.yaml", job);
    std::os::unix::fs::symlink(folder.path("outside.yaml"), folder.path("served/link.yaml"))
        .unwrap();
    let server = Mounted::new(&folder).await;
    assert!(!server.text("/definitions").await.contains("link.yaml"));
    for file in ["../outside.yaml", "link.yaml", folder.path("outside.yaml").to_str().unwrap()] {
        assert_eq!(server.post("/runs", json!({ "definition": file })).await.0, 404, "{file}");
        let run =
            server.start(json!({ "definition": "job.yaml", "params": { "file": file } })).await;
        assert_says(&server.until_status(&run, "failed").await["error"], &["outside the folder"]);
    }
}

#[tokio::test]
async fn secrets_are_nowhere_to_be_seen() {
    let child = "
        params: { password: ~, url: ~ }
        steps:
          - generate: 1
          - compute: { key: '${password}', address: '${url}' }
          - log: {}
          - compute: { number: CAST(key AS BIGINT) }
          - log: {}";
    let job = "{ params: { password: ~, url: ~ }, entries: [log: '${password}', run: child.yaml] }";
    let folder = folder().with("served/child.yaml", child).with("served/job.yaml", job);
    let server = Mounted::new(&folder).await;
    for definition in ["child.yaml", "job.yaml"] {
        let params = json!({ "password": "oolong-1", "url": "postgres://etl:oolong-2@db/tea" });
        let run = server.start(json!({ "definition": definition, "params": params })).await;
        let ended = server.until_status(&run, "failed").await;
        assert_says(&ended["error"], &["********"]);
        assert_says(&ended["log"], &["postgres://etl:********@db/tea"]);
        let report = server.text(&format!("{run}/report")).await;
        for text in [ended.to_string(), report, server.text("/runs").await, stored(&folder)] {
            assert!(!text.contains("oolong") && !text.contains(TOKEN), "{text}");
        }
    }
}
