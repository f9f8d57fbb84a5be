//! An axum service that streams an upload through a transformation, and the result back.
//!
//! ```sh
//! cargo run --example upload
//! curl --no-buffer --data-binary @examples/data/orders-2026-02.csv 'localhost:3000/orders?least=500'
//! ```
//!
//! A client that reads slowly is read from slowly, and one that disconnects cancels its run.

use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::{Query, State};
use axum::http::{StatusCode, header::CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use samovar::steps::{Compute, Filter, ReadCsv, Select, WriteJson};
use samovar::{Engine, ErrorKind, Transformation};
use tokio::net::TcpListener;

#[derive(serde::Deserialize)]
struct Options {
    least: Option<f64>,
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let engine = Engine::new().max_runs(64).memory_limit(256 << 20);
    let large_orders = Transformation::new("large orders")
        .required_param("least")
        .step("upload", ReadCsv::new("-"))
        .step("priced", Compute::new().field("net", "round(quantity * unit_price, 2)"))
        .step("large", Filter::new("net >= ${least}"))
        .step("columns", Select::keep(["order_id", "net"]))
        .step("response", WriteJson::new("-"))
        .engine(&engine)
        .on_finished(|report| println!("{:?}: {}", report.status, report.counters("upload")));

    let address = std::env::args().nth(1).unwrap_or_else(|| "127.0.0.1:3000".to_owned());
    let listener = TcpListener::bind(address).await?;
    println!("listening on {}", listener.local_addr()?);
    let app = Router::new().route("/orders", post(orders)).with_state(large_orders);
    let shutdown = async move {
        _ = tokio::signal::ctrl_c().await;
        engine.shutdown(Duration::from_secs(10)).await;
    };
    Ok(axum::serve(listener, app).with_graceful_shutdown(shutdown).await?)
}

async fn orders(
    State(large_orders): State<Transformation>,
    Query(options): Query<Options>,
    upload: Body,
) -> Response {
    let large_orders = large_orders.set_param("least", options.least.unwrap_or(0.0));
    match large_orders.pipe(upload.into_data_stream()).await {
        // A later error breaks the response off, so the client cannot take it for whole.
        Ok(lines) => {
            ([(CONTENT_TYPE, "application/jsonl")], Body::from_stream(lines)).into_response()
        }
        Err(error) if error.kind() == ErrorKind::Cancelled => {
            StatusCode::SERVICE_UNAVAILABLE.into_response()
        }
        Err(error) => (StatusCode::BAD_REQUEST, format!("{error}\n")).into_response(),
    }
}
