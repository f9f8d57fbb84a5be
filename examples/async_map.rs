//! Asks a slow service about each row, four calls at a time: first in order, then as they end.
//!
//! ```sh
//! cargo run --example async_map
//! ```

use std::time::{Duration, Instant};

use samovar::steps::{Generate, MapAsync, map_async};
use samovar::{Result, Transformation};
use serde::{Deserialize, Serialize};

const CALLS_AT_ONCE: usize = 4;

#[derive(Serialize, Deserialize)]
struct Stock {
    product: u64,
    on_hand: u64,
}

/// Stands in for an HTTP request. Every fifth product is slow.
async fn ask_warehouse(product: u64) -> Stock {
    let delay = if product % 5 == 1 { 100 } else { 10 };
    tokio::time::sleep(Duration::from_millis(delay)).await;
    Stock { product, on_hand: product * 7 % 20 }
}

async fn take_stock(name: &str, ask: MapAsync<u64, Stock>) -> Result<()> {
    let start = Instant::now();
    let stock: Vec<Stock> = Transformation::new(name)
        .step("products", Generate::new(12))
        .step("stock", ask)
        .collect()
        .await?;

    let products: Vec<u64> = stock.iter().map(|stock| stock.product).collect();
    println!("{name}: {products:?} in {:.0?}", start.elapsed());
    Ok(())
}

#[tokio::main]
async fn main() -> Result<()> {
    take_stock("ordered", map_async(CALLS_AT_ONCE, ask_warehouse)).await?;
    take_stock("unordered", map_async(CALLS_AT_ONCE, ask_warehouse).unordered()).await
}
