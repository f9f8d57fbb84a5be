//! The page, in a headless Chromium that is driven by WebDriver.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures::FutureExt;
use serde_json::{Value, json};

use super::CHROMEDRIVER;
use crate::engine::support::finishes;
use crate::files::Folder;
use crate::serving::{Mounted, answer, folder};

const MARKUP: &str = "<img src=x onerror=alert(1)>";

const PIPELINE: &str = r#"
params: { text: ~, rows: 1000000000 }
batch_size: 10
steps:
  - generate: ${rows}
  - throttle: 500
  - name: <img src=x onerror=alert(1)>
    compute: { note: "${text}" }
  - log: { rows: 1 }
"#;

struct Browser {
    http: reqwest::Client,
    session: String,
}

impl Browser {
    /// Closes it afterwards, whatever happens.
    async fn with(test: impl AsyncFnOnce(&Self)) {
        let driver = CHROMEDRIVER.shared().await;
        let mut flags = vec![
            "--headless",
            "--disable-gpu",
            "--disable-quic",
            "--no-first-run",
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-sync",
            "--window-size=1440,1200",
        ];
        // Chromium does not start as root with its sandbox.
        flags.extend((whoami::username().unwrap() == "root").then_some("--no-sandbox"));
        let wanted = json!({ "goog:chromeOptions": { "args": flags }, "goog:loggingPrefs": { "browser": "ALL" } });
        let http = reqwest::Client::builder().no_proxy().build().unwrap();
        let mut browser = Self { http, session: format!("{}/session", driver.url) };
        let session = browser.call("", json!({ "capabilities": { "alwaysMatch": wanted } })).await;
        browser.session += &format!("/{}", session["sessionId"].as_str().unwrap());
        let outcome = AssertUnwindSafe(test(&browser)).catch_unwind().await;
        browser.http.delete(&browser.session).send().await.unwrap();
        outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
    }

    async fn call(&self, path: &str, body: Value) -> Value {
        let request = self.http.post(format!("{}{path}", self.session)).body(body.to_string());
        let (status, mut answer) = answer(request).await;
        assert_eq!(status, 200, "{path}: {answer}");
        answer["value"].take()
    }

    /// The text of the first element that matches, once there is one and its text is as wanted.
    async fn text(&self, selector: &str, is_wanted: impl Fn(&str) -> bool) -> String {
        let script = "return document.querySelector(arguments[0])?.textContent";
        let mut polls = tokio::time::interval(Duration::from_millis(50));
        finishes(async {
            loop {
                polls.tick().await;
                let text = self
                    .call("/execute/sync", json!({ "script": script, "args": [selector] }))
                    .await;
                if let Some(text) = text.as_str().filter(|it| is_wanted(it)) {
                    return text.to_owned();
                }
            }
        })
        .await
    }

    async fn act(&self, selector: &str, action: &str, body: Value) {
        self.text(selector, |_| true).await;
        let found =
            self.call("/element", json!({ "using": "css selector", "value": selector })).await;
        let element = found.as_object().unwrap().values().next().unwrap().as_str().unwrap();
        self.call(&format!("/element/{element}/{action}"), body).await;
    }

    async fn click(&self, selector: &str) {
        self.act(selector, "click", json!({})).await;
    }

    /// The markup is shown in the picture, the rows and the log, and has made no element. Nothing
    /// has been fetched from elsewhere, refused by the policy, or thrown.
    async fn assert_markup_is_text(&self) {
        self.text(".picture", |it| it.contains(MARKUP)).await;
        for tab in ["Steps", "Rows", "Log", "Parameters"] {
            self.click(&format!("[data-tab={tab}]")).await;
            let panel = if tab == "Rows" { ".sample tbody" } else { ".panel" };
            self.text(panel, |it| it.contains(MARKUP)).await;
            let script = json!({ "script": "return document.images.length", "args": [] });
            assert_eq!(self.call("/execute/sync", script).await, 0);
        }
        assert_eq!(self.call("/se/log", json!({ "type": "browser" })).await, json!([]));
    }
}

#[tokio::test]
#[ignore = "needs ChromeDriver"]
async fn the_page_starts_shows_pauses_and_cancels_a_run() {
    let folder = folder().with("served/markup.yaml", PIPELINE);
    let server = Mounted::new(&folder).await;
    Browser::with(async |browser| {
        browser
            .call("/url", json!({ "url": format!("{}?token={}", server.base, server.token) }))
            .await;
        browser.click("[data-key='markup.yaml'] .run").await;
        browser.act("[name='param.text']", "value", json!({ "text": MARKUP })).await;
        browser.click("[type=submit]").await;

        let rows = "[data-tile='Rows out'] b";
        let first = browser.text(rows, |it| it != "0").await;
        browser.text(rows, |it| it != first).await;
        browser.click("button.pause").await;
        browser.text("#status", |it| it == "paused").await;
        assert_eq!(server.get("/runs/1").await["status"], "paused");
        browser.assert_markup_is_text().await;
        browser.click("button.cancel").await;
        browser.text("#status", |it| it == "cancelled").await;
    })
    .await;
}

#[tokio::test]
#[ignore = "needs ChromeDriver"]
async fn a_report_opens_without_a_server() {
    let folder = Folder::job(PIPELINE);
    let mut run = folder.command("run job.yaml --report run.html -p rows=5 -p");
    assert!(run.arg(format!("text={MARKUP}")).output().unwrap().status.success());
    Browser::with(async |browser| {
        browser
            .call("/url", json!({ "url": format!("file://{}", folder.path("run.html").display()) }))
            .await;
        browser.text("#status", |it| it == "finished").await;
        browser.assert_markup_is_text().await;
    })
    .await;
}
