//! `filter`, `flat_map` and `map` over serde structs: a label for each parcel of a shipped order.
//!
//! ```sh
//! cargo run --example typed
//! ```

use samovar::steps::{Limit, ReadCsv, filter, flat_map, map};
use samovar::{Result, Transformation};
use serde::{Deserialize, Serialize};

const ITEMS_IN_A_PARCEL: u32 = 4;

/// The file has more columns. Those that no step names are never parsed.
#[derive(Serialize, Deserialize)]
struct Order {
    order_id: u64,
    status: String,
    quantity: u32,
}

#[derive(Serialize, Deserialize)]
struct Parcel {
    order_id: u64,
    number: u32,
    of: u32,
}

fn pack(Order { order_id, quantity, .. }: Order) -> impl Iterator<Item = Parcel> {
    let of = quantity.div_ceil(ITEMS_IN_A_PARCEL);
    (1..=of).map(move |number| Parcel { order_id, number, of })
}

fn label(Parcel { order_id, number, of }: Parcel) -> String {
    format!("order {order_id}, parcel {number} of {of}")
}

#[tokio::main]
async fn main() -> Result<()> {
    let labels: Vec<String> = Transformation::new("labels")
        .step("orders", ReadCsv::new("examples/data/orders-2026-01.csv"))
        .step("shipped", filter(|order: &Order| order.status == "shipped"))
        .step("parcels", flat_map(pack))
        .step("labels", map(label))
        .step("one sheet", Limit::new(8))
        .collect()
        .await?;

    println!("{}", labels.join("\n"));
    Ok(())
}
