//! What outlives a server.

use samovar::server::Server;
use serde_json::{Value, json};

use super::{Mounted, checkpointed, endless, folder, has_checkpoint, short, stored};
use crate::files::assert_says;

fn is_restored(run: &Value) -> bool {
    run["status"] == "running" && run["checkpoints"]["restored_from"].is_u64()
}

#[tokio::test]
async fn the_history_is_bounded_and_ids_are_not_used_again() {
    let folder = folder();
    let server = Mounted::with(&folder, |it| it.history(2)).await;
    for _ in 0..3 {
        server.until_status(&server.start(short()).await, "finished").await;
    }
    let second = Server::builder(folder.path("served")).open().await;
    assert_says(second.unwrap_err(), &["another server"]);
    server.shut_down().await;
    assert!(!folder.path("served/.samovar/runs/1").exists());

    let server = Mounted::new(&folder).await;
    let runs = server.get("/runs").await;
    assert_eq!(Vec::from_iter(runs.as_array().unwrap().iter().map(|it| it["id"].clone())), [3, 2]);
    assert_eq!(server.get("/runs/2").await["steps"][0]["written"], 10);
    assert_eq!(server.start(short()).await, "/runs/4");
}

#[tokio::test]
async fn each_run_goes_on_if_it_can() {
    let folder = folder();
    let server = Mounted::with(&folder, |it| it.max_runs(4)).await;
    let mut secret = checkpointed();
    secret["params"] = json!({ "api_token": "oolong" });
    let (plain, saved) = (server.start(endless()).await, server.start(checkpointed()).await);
    let (paused, secret) = (server.start(checkpointed()).await, server.start(secret).await);
    let queued = server.start(short()).await;
    for run in [&saved, &paused, &secret] {
        server.until(run, has_checkpoint).await;
    }
    server.control(&paused, "pause").await;
    server.shut_down().await;
    assert!(!stored(&folder).contains("oolong"));

    let server = Mounted::new(&folder).await;
    assert_says(&server.until_status(&plain, "cancelled").await["error"], &["server stopped"]);
    server.until(&saved, is_restored).await;
    server.until_status(&queued, "finished").await;
    assert_eq!(server.get(&paused).await["status"], "suspended");
    assert_eq!(server.control(&paused, "cancel").await["status"], "cancelled");

    assert_says(&server.until_status(&secret, "suspended").await["error"], &["`api_token`"]);
    let resume = format!("{secret}/resume");
    assert_eq!(server.post(&resume, json!({})).await.0, 400);
    assert_eq!(server.post(&resume, json!({ "params": { "api_token": "oolong" } })).await.0, 200);
    server.until(&secret, is_restored).await;
    server.shut_down().await;
}

#[tokio::test]
async fn a_job_goes_on_at_the_entry_that_it_had_reached() {
    let job = "entries: [{ name: first, log: hello }, { name: load, run: endless.yaml }]";
    let folder = folder().with("served/job.yaml", job);
    let server = Mounted::new(&folder).await;
    let run = server.start(json!({ "definition": "job.yaml", "checkpoint_every": "20ms" })).await;
    server.until(&run, |it| has_checkpoint(&it["children"]["load"])).await;
    server.shut_down().await;

    let server = Mounted::new(&folder).await;
    let resumed = server.until(&run, |it| is_restored(&it["children"]["load"])).await;
    assert_eq!(resumed["entries"][0]["runs"], 0);
    server.shut_down().await;
}

#[tokio::test]
async fn a_run_outlives_the_savepoint_that_it_started_from() {
    let folder = folder();
    let server = Mounted::new(&folder).await;
    let first = server.start(checkpointed()).await;
    let (_, saved) = server.post(&format!("{first}/savepoint"), json!({ "stop": true })).await;
    let mut order = checkpointed();
    order["from_savepoint"] = saved["savepoint"].clone();
    let run = server.start(order).await;
    server.until(&run, |it| it["checkpoints"]["completed"].as_u64() > Some(0)).await;
    server.shut_down().await;

    std::fs::remove_dir_all(folder.path("served/.samovar/savepoints")).unwrap();
    let server = Mounted::new(&folder).await;
    server.until(&run, is_restored).await;
    server.shut_down().await;
}
