//! `samovar serve`, `run --monitor` and `run --report FILE.html`.

use std::process::Stdio;

use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::{Child, ChildStderr, Command};

use super::{Client, checkpointed, endless, folder, has_checkpoint};
use crate::engine::support::finishes;
use crate::files::{Folder, assert_says};

/// The binary, once it has said where its page is.
struct Listening {
    process: Child,
    client: Client,
    errors: BufReader<ChildStderr>,
}

impl Listening {
    async fn new(folder: &Folder, arguments: &str) -> Self {
        let mut command = Command::from(folder.command(arguments));
        command.env_remove("SAMOVAR_TOKEN").stderr(Stdio::piped()).kill_on_drop(true);
        let mut process = command.spawn().unwrap();
        let (mut errors, mut line) =
            (BufReader::new(process.stderr.take().unwrap()), String::new());
        while !line.contains("?token=") {
            line.clear();
            assert!(finishes(errors.read_line(&mut line)).await.unwrap() > 0);
        }
        let (base, token) = line.split_whitespace().last().unwrap().split_once("/?token=").unwrap();
        assert!(base.starts_with("http://127.0.0.1:") && token.len() == 32, "{line}");
        Self { client: Client::new(base, token), process, errors }
    }

    /// Its exit code, and the rest of standard error.
    async fn ended(mut self) -> (Option<i32>, String) {
        let mut rest = String::new();
        finishes(self.errors.read_to_string(&mut rest)).await.unwrap();
        (self.process.wait().await.unwrap().code(), rest)
    }
}

#[cfg(unix)]
#[tokio::test]
async fn the_server_resumes_after_a_crash_and_stops_at_a_signal() {
    let (folder, serve) = (folder(), "serve served --listen 127.0.0.1:0 --log-level debug");
    let mut first = Listening::new(&folder, serve).await;
    let (plain, saved) =
        (first.client.start(endless()).await, first.client.start(checkpointed()).await);
    first.client.until(&saved, has_checkpoint).await;
    first.process.kill().await.unwrap();

    let second = Listening::new(&folder, serve).await;
    assert_eq!(second.client.get(&plain).await["status"], "failed");
    second.client.until(&saved, |it| it["checkpoints"]["restored_from"].is_u64()).await;
    let (token, id) = (second.client.token.clone(), second.process.id().unwrap() as i32);
    nix::sys::signal::kill(nix::unistd::Pid::from_raw(id), nix::sys::signal::SIGTERM).unwrap();
    let (code, log) = second.ended().await;
    assert!(code == Some(0) && !log.contains(&token), "{log}");
    assert_eq!(folder.json("served/.samovar/runs/2/record.json")["status"], "suspended");
}

#[tokio::test]
async fn a_monitor_controls_its_one_run() {
    let folder = folder();
    let monitor = Listening::new(&folder, "run served/endless.yaml --monitor").await;
    monitor.client.until("/runs/1", |it| it["hops"][0]["rows"].as_u64() > Some(0)).await;
    assert_eq!(monitor.client.post("/runs", json!({ "definition": "short.yaml" })).await.0, 404);
    monitor.client.control("/runs/1", "stop").await;
    assert_eq!(monitor.ended().await.0, Some(0));
    folder.samovar("run served/short.yaml --token tea").with_code(2);
}

#[test]
fn a_report_is_one_page_with_warnings_and_without_markup_or_secrets() {
    let yaml = "
        params: { password: ~ }
        steps:
          - name: </script><b>
            generate: 3
          - compute: { key: '${password}' }
          - read_json: { path: empty.jsonl, paths: { absent: $.absent } }
          - log: {}";
    let folder = Folder::job(yaml).with("empty.jsonl", "{\"a\": 1}\n");
    folder.samovar("run job.yaml -p password=oolong --report run.html").with_code(0);
    let page = folder.read("run.html");
    assert_says(
        &page,
        &[r"\u003c/script\u003e\u003cb\u003e", "connect-src 'none'", r#""level":"warn""#],
    );
    assert!(!page.contains("oolong") && !page.contains("</script><b>"));

    folder.samovar("run missing.yaml --report run.html").with_code(7);
    assert_says(folder.read("run.html"), &[r#""status":"failed""#, "missing.yaml"]);
}
