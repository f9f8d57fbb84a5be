//! More than one machine, as far as that shows without Spark or Kafka.

#[cfg(feature = "kafka")]
mod shards;
mod stages;

use std::fmt::Write;

use crate::files::Folder;

pub const ORDERS: usize = 20_000;

/// What the benchmark's jobs read, in `data`. Any order of adding its numbers gives the same sum.
pub fn orders() -> Folder {
    let mut orders = String::from(
        "order_id,customer_id,ordered_at,status,country,category,quantity,unit_price,discount,note\n",
    );
    let mut events = String::new();
    for n in 0..ORDERS {
        let status = ["shipped", "cancelled", "pending"][n % 7 % 3];
        let note = ["", "\"two\nlines, \"\"quoted\"\"\"", "leave it at the door"][n % 5 % 3];
        let (customer, day, discount) =
            (n * 7919 % 1500, 1 + n * 31 % 28, ["", "0.25", "0.5"][n % 3]);
        let (country, category, quantity, price) = (n % 11, n % 13, 1 + n % 9, n % 400);
        _ = writeln!(
            orders,
            "{n},{customer},2026-02-{day:02} 12:00:00,{status},C{country},家具{category},{quantity},\
             {price}.25,{discount},{note}"
        );
        _ = writeln!(
            events,
            r#"{{"order_id":{},"page":"/page/{}"}}"#,
            n * 13 % 30_011 / 2 * 2,
            n % 17
        );
    }
    let mut customers = String::from("customer_id,name,segment\n");
    (0..1400).for_each(|n| _ = writeln!(customers, "{n},Customer {n},segment {}", n % 3));
    let folder = Folder::new().with("data/orders.csv", orders).with("data/events.jsonl", events);
    folder.with("data/customers.csv", customers)
}

/// The same with one of the project's files, under its own name.
pub fn orders_and(file: &str) -> Folder {
    let text = std::fs::read(format!("{}/{file}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    orders().with(file.rsplit('/').next().unwrap(), text)
}
