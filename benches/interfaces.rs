//! Some cases of `benches/breadth` through Rust's interfaces, for `benches/peers/breadth.py` to time.
//!
//! `interfaces Typed|Row CASE INPUT.csv OUTPUT.csv`

use std::collections::HashMap;

use samovar::steps::{Keyed, ReadCsv, Select, WriteCsv, custom, filter, map, process};
use samovar::{Error, Flow, Input, Output, Result, Row, Step, Time, Transformation, Type, Value};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
struct Line {
    order_id: i64,
    quantity: i64,
    status: String,
}

#[derive(Serialize, Deserialize)]
struct Priced {
    order_id: i64,
    quantity: i64,
    unit_price: f64,
}

#[derive(Serialize, Deserialize)]
struct Gross {
    order_id: i64,
    gross: f64,
}

#[derive(Serialize, Deserialize)]
struct Contact {
    order_id: i64,
    email: String,
}

#[derive(Serialize, Deserialize)]
struct Sale {
    customer_id: i64,
    unit_price: f64,
}

#[derive(Serialize, Deserialize)]
struct Total {
    customer_id: i64,
    n: i64,
    total: f64,
}

fn typed(case: &str, orders: Transformation) -> Option<Transformation> {
    let gross =
        |it: Priced| Gross { order_id: it.order_id, gross: it.quantity as f64 * it.unit_price };
    let upper = |it: Contact| Contact { email: it.email.trim().to_uppercase(), ..it };
    let add = |sale: Sale, key: &mut Keyed<i64, (i64, f64), Total>| {
        if key.peek().is_none() {
            key.set_timer(Time::MAX);
        }
        let (n, total) = key.state();
        (*n, *total) = (*n + 1, *total + sale.unit_price);
        Ok(())
    };
    let totals = process(|sale: &Sale| sale.customer_id, add).on_timer(|_, key| {
        let (n, total) = *key.state();
        key.emit(Total { customer_id: *key.key(), n, total });
        Ok(())
    });
    Some(match case {
        "filter" => orders
            .step("some", filter(|it: &Line| it.quantity > 10 && it.status != "cancelled"))
            .step("columns", Select::keep(["order_id", "quantity"])),
        "compute" => orders.step("gross", map(gross)),
        "upper" => orders.step("upper", map(upper)),
        "group_by" => orders.step("totals", totals),
        _ => return None,
    })
}

/// Gives each row to a function.
struct EachRow<F>(F);

impl<F: Fn(Row, &mut Output) -> Result<()> + Send + 'static> Step for EachRow<F> {
    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        let Some(row) = input.get_row() else { return Ok(Flow::NeedInput) };
        self.0(row, output).map(|()| Flow::Continue)
    }
}

#[derive(Default)]
struct Totals(HashMap<i64, (i64, f64)>);

impl Step for Totals {
    async fn process_row(&mut self, input: &mut Input, output: &mut Output) -> Result<Flow> {
        if let Some(row) = input.get_row() {
            let (n, total) = self.0.entry(row.get("customer_id")?).or_default();
            (*n, *total) = (*n + 1, *total + row.get::<f64>("unit_price")?);
            return Ok(Flow::Continue);
        }
        if input.is_ended() {
            for (customer, (n, total)) in self.0.drain() {
                output.put_row([customer.into(), n.into(), total.into()])?;
            }
        }
        Ok(Flow::NeedInput)
    }
}

fn by_rows(case: &str, orders: Transformation) -> Option<Transformation> {
    type Work = fn(Row, &mut Output) -> Result<()>;
    let (field, kind, work): (_, _, Work) = match case {
        "filter" => ("quantity", Type::Integer, |row, output| {
            let quantity: i64 = row.get("quantity")?;
            if quantity > 10 && row.get::<&str>("status")? != "cancelled" {
                output.put_row([row.value(0), quantity.into()])?;
            }
            Ok(())
        }),
        "compute" => ("gross", Type::Number, |row, output| {
            let gross = row.get::<i64>("quantity")? as f64 * row.get::<f64>("unit_price")?;
            output.put_row([row.value(0), gross.into()])
        }),
        "upper" => ("email", Type::String, |row, output| {
            let email = row.get::<&str>("email")?.trim().to_uppercase();
            output.put_row([row.value(0), Value::from(email)])
        }),
        "group_by" => {
            let totals = custom(Totals::default).drops_input().adds("customer_id", Type::Integer);
            let totals = totals.adds("n", Type::Integer).adds("total", Type::Number);
            return Some(orders.step("totals", totals.pure()));
        }
        _ => return None,
    };
    let step = custom(move || EachRow(work)).drops_input().adds("order_id", Type::Integer);
    Some(orders.step("rows", step.adds(field, kind).concurrent()))
}

#[tokio::main]
async fn main() -> Result<()> {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    // `cargo bench` runs every benchmark, with other arguments.
    let [interface, case, input, output] = &arguments[..] else { return Ok(()) };
    let orders = Transformation::new(case).step("input", ReadCsv::new(input));
    let job = if interface == "Typed" { typed(case, orders) } else { by_rows(case, orders) };
    let job = job.ok_or_else(|| Error::new(format!("there is no case `{case}`")))?;
    job.step("result", WriteCsv::new(output)).run().await.map(drop)
}
