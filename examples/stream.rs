//! A `Stream` in and a `Stream` out: alarms from a sensor, each as soon as its reading arrives.
//!
//! ```sh
//! cargo run --example stream
//! ```

use std::time::Duration;

use samovar::steps::{Compute, Filter, from_stream};
use samovar::{Result, Transformation};
use serde::{Deserialize, Serialize};
use tokio_stream::{Stream, StreamExt};

#[derive(Serialize, Deserialize)]
struct Reading {
    tick: u32,
    fahrenheit: f64,
}

#[derive(Serialize, Deserialize)]
struct Alarm {
    tick: u32,
    celsius: f64,
}

fn sensor() -> impl Stream<Item = Reading> {
    let reading = |tick| Reading { tick, fahrenheit: 180.0 + 3.0 * f64::from(tick) };
    tokio_stream::iter(0..12).map(reading).throttle(Duration::from_millis(50))
}

#[tokio::main]
async fn main() -> Result<()> {
    let mut alarms = Transformation::new("alarms")
        .step("readings", from_stream(sensor()))
        .step("metric", Compute::new().field("celsius", "(fahrenheit - 32) / 1.8"))
        .step("too hot", Filter::new("celsius > 95"))
        .stream::<Alarm>()
        .await?;

    while let Some(Alarm { tick, celsius }) = alarms.try_next().await? {
        println!("tick {tick}: {celsius:.1} °C");
    }
    Ok(())
}
