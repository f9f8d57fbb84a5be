//! Starting, following and controlling runs.

use reqwest::Method;
use serde_json::json;

use super::{Mounted, answer, checkpointed, endless, folder, short};
use crate::engine::support::finishes;
use crate::files::assert_says;

#[tokio::test]
async fn definitions_are_listed_with_their_parameters() {
    let folder = folder()
        .with("served/deep/broken.yml", "steps: [nonsense: 1]")
        .with("served/.hidden.yaml", "");
    let listed = Mounted::new(&folder).await.get("/definitions").await;
    let names =
        Vec::from_iter(listed.as_array().unwrap().iter().map(|it| it["definition"].clone()));
    assert_eq!(names, ["deep/broken.yml", "endless.yaml", "short.yaml"]);
    assert_says(&listed[0]["error"], &["nonsense"]);
    assert_eq!(listed[1]["params"][0]["default"], "********");
    assert_eq!(listed[2]["params"][0]["default"], "10");
}

#[tokio::test]
async fn a_run_is_seen_to_its_end() {
    let folder = folder();
    let server = Mounted::new(&folder).await;
    let run = server.start(json!({ "definition": "short.yaml", "params": { "rows": 30 } })).await;
    let ended = server.until_status(&run, "finished").await;
    assert_eq!(
        (&ended["hops"][0]["rows"], &ended["steps"][1]["written"]),
        (&json!(30), &json!(15))
    );
    assert_eq!(ended["samples"][0]["rows"][0], json!(["1"]));
    assert!(server.get(&run).await.get("samples").is_none());
    assert_says(server.text(&format!("{run}/events")).await, &["event: end"]);
    assert_says(
        server.text("/metrics").await,
        &[r#"runs_ended_total{definition="short.yaml",status="finished"} 1"#],
    );
    assert_eq!(server.post(&format!("{run}/pause"), json!({})).await.0, 409);
}

#[tokio::test]
async fn what_cannot_be_started_is_refused_by_name() {
    let folder = folder()
        .with("served/broken.yaml", "steps: [nonsense: 1]")
        .with("served/needy.yaml", "{ params: { day: ~ }, steps: [generate: 1] }");
    let server = Mounted::new(&folder).await;
    for (order, status, word) in [
        (json!({ "definition": "none.yaml" }), 404, "definition"),
        (json!({ "definition": "broken.yaml" }), 422, "nonsense"),
        (json!({ "definition": "needy.yaml" }), 400, "`day`"),
        (json!({ "definition": "short.yaml", "params": { "rowz": 1 } }), 400, "`rowz`"),
        (json!({ "definition": "short.yaml", "params": { "rows": [] } }), 400, "`rows`"),
        (json!({ "definition": "short.yaml", "speed": 1 }), 400, "`speed`"),
        (
            json!({ "definition": "short.yaml", "checkpoint_every": "soon" }),
            400,
            "`checkpoint_every`",
        ),
        (
            json!({ "definition": "short.yaml", "checkpoint_every": "1s", "from_savepoint": ".." }),
            404,
            "savepoint",
        ),
    ] {
        let (given, refusal) = server.post("/runs", order).await;
        assert_eq!(given, status, "{refusal}");
        assert_says(&refusal["error"], &[word]);
    }
    assert_eq!(server.get("/runs").await, json!([]));
}

#[tokio::test]
async fn a_run_is_paused_resumed_and_stopped() {
    let folder = folder();
    let server = Mounted::new(&folder).await;
    let run = server.start(endless()).await;
    server.until(&run, |it| it["bottleneck"] == "paced").await;
    assert_says(server.text("/metrics").await, &["samovar_step_rows_total{", r#"step="paced""#]);
    assert_eq!(server.post(&format!("{run}/savepoint"), json!({})).await.0, 409);
    assert_eq!(server.control(&run, "pause").await["status"], "paused");
    assert_eq!(server.control(&run, "resume").await["status"], "running");
    server.control(&run, "stop").await;
    server.until_status(&run, "finished").await;
}

#[tokio::test]
async fn runs_wait_for_their_turn_in_a_bounded_queue() {
    let folder = folder();
    let server = Mounted::with(&folder, |it| it.max_runs(1).max_queued(2)).await;
    let (first, second, third) =
        (server.start(endless()).await, server.start(endless()).await, server.start(short()).await);
    assert_eq!(server.get(&third).await["status"], "queued");
    assert_eq!(server.post("/runs", short()).await.0, 429);
    for run in [second, first] {
        server.control(&run, "cancel").await;
        server.until_status(&run, "cancelled").await;
    }
    server.until_status(&third, "finished").await;
}

#[tokio::test]
async fn a_savepoint_starts_another_run() {
    let folder = folder();
    let server = Mounted::new(&folder).await;
    let run = server.start(checkpointed()).await;
    let path = format!("{run}/savepoint");
    assert_eq!(server.post(&path, json!({ "path": "elsewhere" })).await.0, 400);
    let (_, saved) = server.post(&path, json!({ "stop": true })).await;
    assert_eq!(server.until_status(&run, "suspended").await["savepoints"][0], saved["savepoint"]);

    let mut order = checkpointed();
    order["from_savepoint"] = saved["savepoint"].clone();
    let other = server.start(order).await;
    server.control(&run, "resume").await;
    for run in [run, other] {
        server.until(&run, |it| it["checkpoints"]["restored_from"].is_u64()).await;
    }
    server.shut_down().await;
}

#[tokio::test]
async fn a_job_shows_and_pauses_the_transformation_that_it_runs() {
    let folder = folder().with("served/job.yaml", "entries: [{ name: load, run: endless.yaml }]");
    let server = Mounted::new(&folder).await;
    let run = server.start(json!({ "definition": "job.yaml" })).await;
    server.until(&run, |it| it["children"]["load"]["hops"][0]["rows"].as_u64() > Some(0)).await;
    assert_eq!(server.control(&run, "pause").await["status"], "paused");
    server.until(&run, |it| it["children"]["load"]["status"] == "paused").await;
    server.control(&run, "cancel").await;
    assert_eq!(server.until_status(&run, "cancelled").await["entries"][0]["status"], "stopped");
}

#[tokio::test]
async fn a_schedule_starts_runs_that_do_not_overlap_and_outlives_a_restart() {
    let folder = folder();
    let server = Mounted::new(&folder).await;
    for (key, value) in [
        ("cron", json!("61 * * * *")),
        ("timezone", json!("Mars")),
        ("params", json!({ "api_token": "x" })),
        ("speed", json!(1)),
    ] {
        let mut rule = json!({ "definition": "endless.yaml", "cron": "@daily" });
        rule[key] = value;
        assert_eq!(server.post("/schedules", rule).await.0, 400, "{key}");
    }
    let rule = json!({ "definition": "endless.yaml", "cron": "* * * * * *" });
    assert_eq!(server.post("/schedules", rule).await.0, 201);
    finishes(async { while server.get("/schedules").await[0]["skipped"].is_null() {} }).await;
    let runs = server.get("/runs").await;
    assert_eq!((runs.as_array().unwrap().len(), &runs[0]["schedule"]), (1, &json!(1)));
    server.shut_down().await;

    let server = Mounted::new(&folder).await;
    assert_eq!(answer(server.request(Method::DELETE, "/schedules/1")).await.0, 200);
    assert_eq!(server.get("/schedules").await, json!([]));
}

#[tokio::test]
async fn the_description_has_every_schema_that_it_names() {
    let folder = folder();
    let server = Mounted::new(&folder).await;
    let (text, description) =
        (server.text("/openapi.json").await, server.get("/openapi.json").await);
    assert!(description["paths"]["/api/runs/{id}/pause"]["post"].is_object());
    for reference in text.split(r##""$ref":"#"##).skip(1) {
        let pointer = reference.split('"').next().unwrap();
        assert!(description.pointer(pointer).is_some(), "{pointer}");
    }
}
