//! A step of your own, with state: it finds the days since each customer's previous order.
//!
//! ```sh
//! cargo run --example custom_step
//! ```

use std::collections::HashMap;

use chrono::NaiveDateTime;
use samovar::steps::{Filter, Limit, ReadCsv, Select, WriteCsv, custom};
use samovar::{Flow, Input, Output, Result, Step, Transformation, Type};

#[derive(Default)]
struct DaysAway {
    last_orders: HashMap<i64, NaiveDateTime>,
}

impl Step for DaysAway {
    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        let Some(row) = input.get_row() else { return Ok(Flow::NeedInput) };
        let ordered_at: NaiveDateTime = row.get("ordered_at")?;
        let previous = self.last_orders.insert(row.get("customer_id")?, ordered_at);
        output.put_row(row.with(previous.map(|previous| (ordered_at - previous).num_days())))?;
        Ok(Flow::Continue)
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    Transformation::new("customers who came back")
        .step("orders", ReadCsv::new("examples/data/orders-*.csv"))
        .step("gaps", custom(DaysAway::default).adds("days_away", Type::Integer).pure())
        .step("long gaps", Filter::new("days_away >= 14"))
        .step("first", Limit::new(5))
        .step("columns", Select::keep(["order_id", "customer_id", "days_away"]))
        .step("report", WriteCsv::new("-"))
        .run()
        .await?;
    Ok(())
}
