//! Revenue by customer segment, as CSV on standard output: the built-in steps, declared in Rust.
//!
//! ```sh
//! cargo run --example builder
//! ```

use samovar::steps::{Compute, Filter, GroupBy, Lookup, ReadCsv, Sort, WriteCsv, for_each};
use samovar::{ErrorHop, Result, Transformation, Type};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
struct Reject {
    error_description: String,
}

#[tokio::main]
async fn main() -> Result<()> {
    let report = Transformation::new("revenue")
        .param("data", "examples/data")
        .step("customers", ReadCsv::new("${data}/customers.csv"))
        .step("orders", ReadCsv::new("${data}/orders-*.csv").field("quantity", Type::Integer))
        .errors(ErrorHop::default().max(10))
        .step("live", Filter::new("status <> 'cancelled'"))
        .step("named", Lookup::new("customers").key("customer_id").field("segment"))
        .step("priced", Compute::new().field("gross", "quantity * unit_price"))
        .step("totals", GroupBy::new(["segment"]).aggregate("revenue", "round(sum(gross), 2)"))
        .step("ranked", Sort::new(["revenue desc"]))
        .step("report", WriteCsv::new("-"))
        .step("rejects", for_each(|reject: Reject| eprintln!("{}", reject.error_description)))
        .from(["orders.errors"])
        .run()
        .await?;

    let orders = report.counters("orders");
    eprintln!("{} orders read, {} rejected", orders.input, orders.rejected);
    Ok(())
}
