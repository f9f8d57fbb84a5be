//! Listeners that follow two runs: one succeeds, and one meets an order that it cannot read.
//!
//! ```sh
//! cargo run --example listeners
//! ```

use samovar::steps::{GroupBy, ReadCsv};
use samovar::{Report, Result, Transformation, TransformationListener, Type, async_trait};

/// Its methods are async, so it could as well write to a database.
struct AuditLog;

#[async_trait]
impl TransformationListener for AuditLog {
    async fn started(&self, report: &Report) -> Result<()> {
        println!("{}: started", report.name);
        Ok(())
    }

    async fn finished(&self, report: &Report) -> Result<()> {
        println!("{}: {:?}", report.name, report.status);
        Ok(())
    }
}

#[tokio::main]
async fn main() {
    let orders = ReadCsv::new("examples/data/orders-${month}.csv").field("quantity", Type::Integer);
    let items_sold = Transformation::new("items sold")
        .required_param("month")
        .step("orders", orders)
        .step("total", GroupBy::all().aggregate("items", "sum(quantity)"))
        .listener(AuditLog)
        .on_step_finished(|step| {
            println!("  {}: {:?} ({})", step.name, step.status, step.counters)
        });

    for month in ["2026-01", "2026-02"] {
        match items_sold.clone().set_param("month", month).collect::<i64>().await {
            Ok(items) => println!("{month}: {} items\n", items[0]),
            Err(error) => println!("{month}: {error}\n"),
        }
    }
}
