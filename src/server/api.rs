//! The routes, and what each does.

use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, OriginalUri, State};
use axum::http::{Method, StatusCode, header};
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use axum::routing::{any, get};
use axum::{Extension, Json, Router, middleware};
use futures::{StreamExt, stream};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::Semaphore;

use super::catalog::Definition;
use super::live::{Live, refused};
use super::openapi::Routes;
use super::record::{self, Control, Order, Params, Record};
use super::refusal::{Answer, LARGEST_BODY, Refusal};
use super::request::{Body, Depth, Id};
use super::runner::Cause;
use super::runs::Known;
use super::schedules::{Rule, Schedule};
use super::view::{Shown, View};
use super::{Folder, Server, access, history, metrics, page, unblocked};
use crate::error::Error;

const MOST_STREAMS: usize = 256;
const MOST_SAVEPOINTS: usize = 1000;

type App = State<Server>;

#[derive(Serialize, JsonSchema)]
struct Health {
    /// `ok`
    status: &'static str,
    version: &'static str,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Nothing {}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Resumption {
    /// For a run that has ended, the values of its `withheld` parameters.
    #[serde(default, deserialize_with = "record::scalars")]
    params: Params,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Saving {
    /// Whether the run is suspended at the savepoint.
    #[serde(default)]
    stop: bool,
}

#[derive(Serialize, JsonSchema)]
struct Saved {
    /// Its name, for `from_savepoint`.
    savepoint: String,
    #[serde(flatten)]
    run: View,
}

#[rustfmt::skip]
fn routes() -> Routes {
    let control = |control| async move |State(it): App, Id { id }, _: Body<Nothing>| {
        it.control(id, control, Params::new()).await
    };
    Routes::new()
        .add(Method::GET, "/api/definitions", "List the definitions", definitions)
        .gives::<Vec<Definition>>(200)
        .add(Method::GET, "/api/runs", "List the runs, newest first", runs)
        .gives::<Vec<Record>>(200)
        .add(Method::POST, "/api/runs", "Start a run, or queue it", start)
        .takes::<Order>(true).gives::<View>(201)
        .add(Method::GET, "/api/runs/{id}", "Show a run", run)
        .takes_depth().gives::<View>(200)
        .add(Method::GET, "/api/runs/{id}/events", "Follow a run: `status`, `progress` and `end` each carry it", events)
        .takes_depth().gives_text("text/event-stream")
        .add(Method::GET, "/api/runs/{id}/report", "Get the page of a run as one file", report)
        .gives_text("text/html")
        .add(Method::POST, "/api/runs/{id}/pause", "Pause a run", control(Control::Pause))
        .gives::<View>(200)
        .add(Method::POST, "/api/runs/{id}/resume", "Resume a paused or suspended run, or a failed one with checkpoints", resume)
        .takes::<Resumption>(false).gives::<View>(200)
        .add(Method::POST, "/api/runs/{id}/stop", "End the sources and commit; in a job, start no more entries", control(Control::Stop))
        .gives::<View>(200)
        .add(Method::POST, "/api/runs/{id}/cancel", "Cancel a run, and commit nothing more", control(Control::Cancel))
        .gives::<View>(200)
        .add(Method::POST, "/api/runs/{id}/savepoint", "Take a savepoint", savepoint)
        .takes::<Saving>(false).gives::<Saved>(200)
        .add(Method::GET, "/api/savepoints", "List the names of the savepoints", savepoints)
        .gives::<Vec<String>>(200)
        .add(Method::GET, "/api/schedules", "List the schedules", schedules)
        .gives::<Vec<Schedule>>(200)
        .add(Method::POST, "/api/schedules", "Add a schedule", add_schedule)
        .takes::<Rule>(true).gives::<Schedule>(201)
        .add(Method::DELETE, "/api/schedules/{id}", "Remove a schedule", remove_schedule)
        .gives::<Schedule>(200)
        .add(Method::GET, "/api/health", "See whether the server takes runs", health)
        .gives::<Health>(200)
        .add(Method::GET, "/api/metrics", "Get metrics for Prometheus", metrics)
        .gives_text("application/openmetrics-text")
        .add(Method::GET, "/api/openapi.json", "Get this description", description)
        .gives::<Value>(200)
}

/// It has no fallback, which would clash with the host's.
pub(super) fn router<S: Clone + Send + Sync + 'static>(server: &Server) -> Router<S> {
    let wrong_method =
        async || Refusal::new(StatusCode::METHOD_NOT_ALLOWED, "the path has no such method");
    routes()
        .finish()
        .0
        .route("/", get(home))
        .method_not_allowed_fallback(wrong_method)
        .route("/api/{*rest}", any(async || Refusal::missing("path")))
        .route_layer(Extension(Arc::new(Semaphore::new(MOST_STREAMS))))
        .route_layer(DefaultBodyLimit::max(LARGEST_BODY))
        .route_layer(middleware::from_fn_with_state(server.clone(), access::guard))
        .with_state(server.clone())
}

async fn home(State(server): App) -> Response {
    let only = server.0.runs.live().first().filter(|_| server.0.folder.is_none()).map(|it| it.id());
    page::live(only)
}

async fn description() -> Json<Value> {
    Json(routes().finish().1)
}

async fn health(State(server): App) -> Answer<Json<Health>> {
    match &server.0.folder {
        Some(folder) if folder.runner.closing.is_cancelled() => Err(Refusal::closing()),
        _ => Ok(Json(Health { status: "ok", version: env!("CARGO_PKG_VERSION") })),
    }
}

async fn metrics(State(server): App) -> Answer<Response> {
    let text = metrics::text(&server.0.runs, server.0.folder.as_ref().map(|it| &it.runner.engine))?;
    Ok(([(header::CONTENT_TYPE, metrics::CONTENT_TYPE)], text).into_response())
}

async fn definitions(State(server): App) -> Answer<Json<Vec<Definition>>> {
    let catalog = Arc::clone(&server.folder()?.runner.catalog);
    Ok(Json(unblocked(move || Ok(catalog.list())).await?))
}

async fn runs(State(server): App) -> Json<Vec<Record>> {
    Json(server.0.runs.records())
}

async fn start(
    State(server): App,
    OriginalUri(uri): OriginalUri,
    Body(order): Body<Order>,
) -> Answer<Response> {
    let live = server.folder()?.runner.start(order, Cause::Request).await?;
    live.until(|status| status != record::State::Preparing).await;
    let location = [(header::LOCATION, format!("{}/{}", uri.path(), live.id()))];
    Ok((StatusCode::CREATED, location, Json(server.view_of(&live, false))).into_response())
}

async fn run(State(server): App, Id { id }: Id, depth: Depth) -> Answer<Json<View>> {
    server.view(id, depth.details).await.map(Json)
}

async fn report(State(server): App, Id { id }: Id) -> Answer<Response> {
    Ok(page::served_report(server.view(id, true).await?)?)
}

/// A slow reader misses some `progress`, but never the `end`.
async fn events(
    State(server): App,
    Extension(streams): Extension<Arc<Semaphore>>,
    Id { id }: Id,
    Depth { details }: Depth,
) -> Answer<Response> {
    let too_many = |_| Refusal::too_many(format!("at most {MOST_STREAMS} streams can be open"));
    let permit = streams.try_acquire_owned().map_err(too_many)?;
    let event = |name, view: &View| Event::default().event(name).json_data(view);
    let events = match server.0.runs.get(id)? {
        Known::Past(_) => stream::iter([event("end", &server.view(id, details).await?)]).boxed(),
        Known::Live(live) => {
            let start = (live.record.subscribe(), live, server, None, permit);
            stream::unfold(start, move |(mut changes, live, server, last, permit)| async move {
                match last {
                    Some(status) if record::State::has_ended(status) => return None,
                    Some(_) => changes.changed().await.ok()?,
                    None => {}
                }
                let view = server.view_of(&live, details);
                let name = match view.record.status {
                    status if status.has_ended() => "end",
                    status if last == Some(status) => "progress",
                    _ => "status",
                };
                Some((
                    event(name, &view),
                    (changes, live, server, Some(view.record.status), permit),
                ))
            })
            .boxed()
        }
    };
    Ok(Sse::new(events).keep_alive(KeepAlive::default()).into_response())
}

async fn resume(
    State(server): App,
    Id { id }: Id,
    Body(body): Body<Resumption>,
) -> Answer<Json<View>> {
    server.control(id, Control::Resume, body.params).await
}

async fn savepoint(
    State(server): App,
    Id { id }: Id,
    Body(body): Body<Saving>,
) -> Answer<Json<Saved>> {
    let live = match server.0.runs.get(id)? {
        Known::Live(live) => live,
        Known::Past(record) => return Err(refused(Control::Savepoint, &record)),
    };
    if server.0.folder.is_some()
        && savepoints(State(server.clone())).await?.len() >= MOST_SAVEPOINTS
    {
        let error =
            format!("there are {MOST_SAVEPOINTS} savepoints; delete some from the state folder");
        return Err(Refusal::too_many(error));
    }
    to_its_end(async move {
        let savepoint = live.savepoint(body.stop).await?;
        live.until(|status| status.has_ended() || !body.stop).await;
        server.0.runs.amend(id, |record| record.savepoints.push(savepoint.clone()));
        server.save(id).await?;
        Ok(Json(Saved { savepoint, run: server.view(id, false).await? }))
    })
    .await
}

async fn savepoints(State(server): App) -> Answer<Json<Vec<String>>> {
    Ok(Json(history::names_in(server.folder()?.runner.history.savepoints()).await?))
}

async fn schedules(State(server): App) -> Answer<Json<Vec<Schedule>>> {
    Ok(Json(server.folder()?.schedules.list().await))
}

async fn add_schedule(State(server): App, Body(rule): Body<Rule>) -> Answer<Response> {
    let schedule = to_its_end(async move { server.folder()?.schedules.add(rule).await }).await?;
    Ok((StatusCode::CREATED, Json(schedule)).into_response())
}

async fn remove_schedule(State(server): App, Id { id }: Id) -> Answer<Json<Schedule>> {
    to_its_end(async move { server.folder()?.schedules.remove(id).await }).await.map(Json)
}

/// For a change that must not be left half made if the client goes away.
async fn to_its_end<T: Send + 'static>(
    work: impl Future<Output = Answer<T>> + Send + 'static,
) -> Answer<T> {
    tokio::spawn(work).await.map_err(Error::from)?
}

impl Server {
    fn folder(&self) -> Answer<&Folder> {
        let error = "this server shows one run, and has no folder of definitions";
        self.0.folder.as_ref().ok_or_else(|| Refusal::new(StatusCode::NOT_FOUND, error))
    }

    /// Without a folder, what has ended cannot be taken up again.
    fn view_of(&self, live: &Live, has_details: bool) -> View {
        let view = live.view(has_details);
        let is_over = self.0.folder.is_none() && view.record.status.has_ended();
        if is_over { view.without_controls() } else { view }
    }

    async fn view(&self, id: u64, has_details: bool) -> Answer<View> {
        match self.0.runs.get(id)? {
            Known::Live(live) => Ok(self.view_of(&live, has_details)),
            Known::Past(record) => {
                let scene = history::read(self.folder()?.runner.history.scene(id)).await?;
                Ok(View::new(*record, Shown::stored(scene, has_details)))
            }
        }
    }

    async fn save(&self, id: u64) -> Answer<()> {
        match &self.0.folder {
            Some(folder) => Ok(folder.runner.save(id).await?),
            None => Ok(()),
        }
    }

    async fn control(self, id: u64, control: Control, params: Params) -> Answer<Json<View>> {
        to_its_end(async move {
            match (self.0.runs.get(id)?, control) {
                (Known::Live(_), _) if !params.is_empty() => {
                    return Err(Refusal::bad("`params` is only for a run that has ended"));
                }
                (Known::Live(live), _) => {
                    live.control(control).await?;
                    let ends = matches!(control, Control::Stop | Control::Cancel);
                    live.until(|status| status.has_ended() || !ends).await;
                    self.save(id).await?;
                }
                (Known::Past(record), Control::Resume) => {
                    let live = self.folder()?.runner.resume(*record, params).await?;
                    live.until(|status| status != record::State::Preparing).await;
                }
                (Known::Past(record), Control::Cancel) => {
                    self.folder()?.runner.abandon(&record).await?
                }
                (Known::Past(record), _) => return Err(refused(control, &record)),
            }
            self.view(id, false).await.map(Json)
        })
        .await
    }
}
